"""A source file as the rows of its page: highlighted code beside its counts."""

from dataclasses import dataclass

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import (
    Comment,
    Keyword,
    Name,
    Number,
    Operator,
    String,
    _TokenType,
    is_token_subtype,
)
from pygments.util import ClassNotFound

from .record import Line, SourceFile
from .totals import line_state, lines_set_aside

# The first that holds a token gives its class in source.css.
_CLASSES = (
    (Comment.Preproc, "k"),
    (Comment, "c"),
    (String.Doc, "c"),
    (String, "s"),
    (Number, "n"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Decorator, "f"),
    (Name.Builtin, "f"),
)


@dataclass
class Row:
    number: int
    code: Markup
    line: Line | None = None  # None for a line that cannot run, such as a comment
    state: str = ""
    starts_gap: bool = False  # the "next gap" button of the page stops here


def listing(source: SourceFile) -> list[Row]:
    """Return a row for each line of a source file, with the line's counts and state."""
    rows = {number: Row(number, code) for number, code in enumerate(_highlighted(source), 1)}
    lines = source.lines if source.unmeasured is None else []
    aside = lines_set_aside(source)
    previous = "covered"
    for line in sorted(lines, key=lambda line: line.line):
        row = rows.setdefault(line.line, Row(line.line, Markup()))  # a record may lack the text
        row.line = line
        row.state = "unentered" if line.line in aside else line_state(line)
        # Lines that never ran belong to the gap above them: often the branch that guards them.
        continues = previous in ("partial", "uncovered")
        row.starts_gap = row.state == "partial" or (row.state == "uncovered" and not continues)
        previous = row.state
    return list(rows.values())


def _highlighted(source: SourceFile) -> list[Markup]:
    """Return each line of the source as HTML with syntax colours."""
    if not source.text:
        return []
    lines: list[list[str]] = [[]]
    for token, text in _lexer(source.language).get_tokens(source.text):
        # Not splitlines(): a form feed starts no new line for a compiler.
        first, *others = (_span(token, piece) for piece in text.split("\n"))
        lines[-1].append(first)
        lines += ([piece] for piece in others)
    return [Markup("".join(pieces)) for pieces in lines[:-1]]  # Pygments ends with a line end


def _lexer(language: str) -> Lexer:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return get_lexer_by_name("text", stripnl=False)


def _span(token: _TokenType, text: str) -> str:
    style = next((style for parent, style in _CLASSES if is_token_subtype(token, parent)), None)
    return f'<span class="{style}">{escape(text)}</span>' if style and text else escape(text)
