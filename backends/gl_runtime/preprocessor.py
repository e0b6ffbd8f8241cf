"""A GLSL preprocessor with `#include`, built on the C preprocessor pcpp.

It records where each line and token came from, so that compiler errors and coverage can point at
the text that the author wrote.
"""

import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pcpp  # type: ignore[import-untyped]

from ..languages import GLSL
from .errors import CompileError
from .source import Origin, Source, Variant

_DEFAULT_VERSION = "#version 430"  # the first version with compute shaders
_DEEPEST_INCLUDE = 64  # deeper nesting is taken for a cycle
_FILES_KEPT = 64
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
# Matches two characters that could be read as one token if nothing separated them.
_ONE_TOKEN = re.compile(r"\w\w|[-+*/%<>=!&|^]{2}")


class Piece(NamedTuple):
    """A token of the preprocessed text, or of a file."""

    offset: int  # in its line of the preprocessed text; 0 in a file
    text: str
    written_at: int  # its offset in the file, or in the macro that it came from
    macros: tuple[str, ...] = ()  # the macros that it was expanded from


class Expansion(NamedTuple):
    """A preprocessed source, with the tokens that lead back to what the author wrote."""

    source: Source
    pieces: list[list[Piece]]  # the tokens of each line of the source
    written: dict[Origin, list[Piece]]  # the tokens of each line of the original files


def preprocess(variant: Variant, extensions: frozenset[str]) -> Expansion:
    """Expand a shader's includes, conditionals and macros. Raise CompileError if that fails.

    `extensions` are the device's, each of which GLSL defines as a macro.
    """
    preprocessor = _Preprocessor(variant, extensions)
    with preprocessor.on_file_open(False, variant.path) as file:
        preprocessor.parse(file.read(), variant.path)
    try:
        lines = list(_lines(iter(preprocessor.token, None)))
    except (LookupError, AttributeError, AssertionError, RecursionError, ValueError) as error:
        # pcpp assumes that a directive is well formed, and fails in many ways if it is not.
        directive = getattr(preprocessor, "lastdirective", None)
        place = f"{directive.source}:{directive.lineno}" if directive else variant.path
        log = f"{place}: error: this directive, or a macro, is malformed"
        raise CompileError(variant.path, log) from error
    if not preprocessor.has_version:
        lines.insert(0, (Origin(variant.path, 1), [Piece(0, _DEFAULT_VERSION, 0)]))

    original_texts = [*preprocessor.texts.values(), "\n".join(text for _, text in variant.defines)]
    source = Source(
        text="".join(f"{_line_text(pieces)}\n" for _, pieces in lines),
        origins=tuple(origin for origin, _ in lines),
        files=tuple(preprocessor.texts),
        names=frozenset().union(*map(_names_in, original_texts)),
    )
    return Expansion(source, [pieces for _, pieces in lines], preprocessor.written)


class _Token:
    """Stands for a token of pcpp's, and is quicker to copy."""

    type: str
    value: str
    lexpos: int

    def __init__(self, attributes: dict[str, Any]) -> None:
        self.__dict__ = attributes.copy()

    def __copy__(self) -> "_Token":
        return _Token(self.__dict__)


class _Line(NamedTuple):
    tokens: list[_Token]
    is_directive: bool


@lru_cache(_FILES_KEPT)
def _lexed(text: str, path: str) -> tuple[list[_Line], dict[Origin, list[Piece]]]:
    """Return a file's lines for pcpp, and its pieces. Both are the same for any defines."""
    lines = []
    written: dict[Origin, list[Piece]] = {}
    lexer = pcpp.Preprocessor()
    for tokens in lexer.group_lines(text, path):
        for index, token in enumerate(tokens):
            # pcpp reads 0.5f as 0 . 5 f, and would expand a macro or a parameter that is named f.
            before = [earlier.type for earlier in tokens[max(index - 2, 0) : index]]
            in_number = before[-1:] == ["CPP_INTEGER"] or before == ["CPP_INTEGER", "CPP_DOT"]
            if token.type == "CPP_ID" and in_number:
                token.type = "CPP_FLOAT"
            written.setdefault(_origin_of(token), []).append(Piece(0, token.value, token.lexpos))
        code = [token for token in tokens if token.type not in (*lexer.t_WS, *lexer.t_COMMENT)]
        is_directive = bool(code) and code[0].value == "#"
        lines.append(_Line([_Token(vars(token)) for token in tokens], is_directive))
    return lines, written


@lru_cache(_FILES_KEPT)
def _names_in(text: str) -> frozenset[str]:
    return frozenset(_IDENTIFIER.findall(GLSL.comment.sub(" ", text)))


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    """pcpp, adapted to GLSL. pcpp calls `group_lines` and the `on_` methods."""

    def __init__(self, variant: Variant, extensions: frozenset[str]) -> None:
        super().__init__()
        self.texts: dict[str, str] = {}  # each file that was read, by path
        self.written: dict[Origin, list[Piece]] = {}
        self.has_version = False
        self._path = variant.path
        self.extensions = extensions
        self.rewrite_paths: list[object] = []  # origins stay absolute
        self.path = [*variant.include_dirs, str(Path(variant.path).parent)]
        self.temp_path = [str(Path(variant.path).parent)]
        self.define("__VERSION__ 430")
        if variant.is_for_vulkan:
            self.define("VULKAN 100")
        for name, text in variant.defines:
            self.define(f"{name} {text}")

    def group_lines(self, text: str, path: str) -> Iterator[list[Any]]:
        """Yield the tokens of each line of a file, and record them in `self.written`."""
        lines, written = _lexed(text, path)
        is_hidden = False
        for line in lines:
            if is_hidden and not line.is_directive:
                continue
            tokens = [token.__copy__() for token in line.tokens]
            yield tokens
            # pcpp deletes the code of a line that a false `#if` hides. Only a directive ends that.
            is_hidden = not line.is_directive and len(tokens) < len(line.tokens)
        self.written |= written

    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        """Open a file for pcpp, and keep its text."""
        if self.include_depth > _DEEPEST_INCLUDE:
            self.on_error(self.lastdirective.source, self.lastdirective.lineno, "#include cycle")
        self.texts[path] = Path(path).read_text("utf-8-sig", errors="replace")
        return io.StringIO(self.texts[path] + "\n")

    def on_error(self, path: str, line: int, message: str) -> None:
        raise CompileError(self._path, f"{path}:{line}: error: {message[:300]}")

    def on_unknown_macro_in_defined_expr(self, token: Any) -> bool:
        return token.value in self.extensions

    def on_unknown_macro_in_expr(self, name: str) -> int:
        return int(name in self.extensions)

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *_: object) -> bool | None:
        """Handle a directive that pcpp lacks. Return True to drop it, or None to keep it."""
        text = "".join(token.value for token in tokens)
        if directive.value == "error":
            self.on_error(directive.source, directive.lineno, f"#error {text}")
        if directive.value == "version":
            self._define_version(*text.split())
        # After a #line, the driver's line numbers would no longer index the origins.
        return True if directive.value == "line" else None

    def _define_version(self, number: str = "", profile: str = "core", *_: str) -> None:
        """Define the macros that GLSL derives from a `#version` line."""
        self.has_version = True
        self.define(f"__VERSION__ {number}")
        self.define(f"GL_{profile}_profile 1")
        if profile == "es":
            self.define("GL_ES 1")
            self.define("GL_FRAGMENT_PRECISION_HIGH 1")


def _lines(tokens: Iterable[Any]) -> Iterator[tuple[Origin, list[Piece]]]:
    """Yield the origin and the tokens of each line that holds code.

    A macro's expansion belongs to the line that uses the macro.
    """
    line: list[Any] = []
    for token in tokens:
        is_blank = not token.value.strip()
        has_new_origin = (
            bool(line)
            and not is_blank
            and line[0].value != "#"
            and _origin_of(token) != _origin_of(line[0])
        )
        if line and (has_new_origin or token.value == "\n"):
            yield _origin_of(line[0]), _pieces(line)
            line = []
        if line or not is_blank:
            line.append(token)
    if line:
        yield _origin_of(line[0]), _pieces(line)


def _origin_of(token: Any) -> Origin:
    return Origin(token.source, token.lineno)


def _pieces(tokens: list[Any]) -> list[Piece]:
    """Return the tokens of a line that are not blank, each with its offset in the line."""
    pieces = []
    text = ""
    end = None  # where the previous token ended in its file or macro
    for token in tokens:
        # With PAD defined as -1, a-PAD must not become a--1.
        if token.lexpos != end and _ONE_TOKEN.fullmatch(text[-1:] + token.value[:1]):
            text += " "
        if token.value.strip():
            macros = tuple(getattr(token, "expanded_from", ()))
            pieces.append(Piece(len(text), token.value, token.lexpos, macros))
        text += token.value
        end = token.lexpos + len(token.value)
    return pieces


def _line_text(pieces: list[Piece]) -> str:
    """Return the line that has each token at its offset."""
    text = ""
    for piece in pieces:
        text = text.ljust(piece.offset) + piece.text
    return text
