"""Reads compile_commands.json, the list of compiler calls that CMake, Meson and Bear write."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..languages import LANGUAGES, Language
from .errors import LibraryError
from .recipe import compiled_as

HOW_TO_WRITE = (
    "configure CMake with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, run `meson setup`, "
    "or run `bear -- make -B`"
)

ASSEMBLY = (".s", ".S", ".sx")

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
# These flags say what the compiler writes, or turn a warning into an error. Our builds choose both.
_DROPPED = re.compile(
    r"-c|-MM?D|-MP|-Werror.*|-fPI[CE]|-fpi[ce]|-fno-pi[ce]|-fdiagnostics-color.*|-f\w+-prefix-map=.*"
)
# An object that was built with one of these needs more than a plain link, so they are dropped too.
_NOT_PLAIN = re.compile(
    r"-flto.*|-fsanitize.*|--coverage|-fprofile-(arcs|generate.*)|-ftest-coverage"
)
_DROPPED_WITH_VALUE = ("-o", "-MF", "-MT", "-MQ")
# Fortran's -J names the folder to write modules to, which is searched for them too.
_WITH_PATH = re.compile(r"(-I|-J|-isystem|-iquote|-idirafter|-include|-imacros|--sysroot=)(.*)")
_MAKES_PRECOMPILED_HEADER = re.compile(r"-x ?c(\+\+)?-header\b")
_CLANGS_PRECOMPILED_HEADER = re.compile(
    r"-Xclang -include-pch -Xclang ('[^']*'|\S+) -Xclang -include -Xclang"
)
_EXPORTS = re.compile(r"-D\w+_EXPORTS")  # CMake defines this for a shared library
# The folder that holds the objects of one target: name.dir for CMake, and name.p for Meson.
_TARGET_FOLDER = re.compile(r".*?/[^/]+\.(dir|p)(?=/)")


class _Record(msgspec.Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []
    output: str = ""


class Entry(NamedTuple):
    """How a project compiles one file. Every path is absolute."""

    file: str
    language: Language
    compiler: str
    flags: tuple[str, ...]
    output: str  # the object file
    is_linkable: bool  # whether that file can go into a shared library as it is
    target: str  # the folder of the library or program that this is built for, or "" if unknown
    target_name: str  # its name in CMake or Meson, or else the object file as the command gives it

    @property
    def code_identity(self) -> tuple[str, ...]:
        """Return the file, compiler and flags, without those that only name the target.

        Two entries that agree in these give the same code, as for a static and a shared library.
        """
        own_folder = f"-I{self.target}"
        flags = (flag for flag in self.flags if flag != own_folder and not _EXPORTS.fullmatch(flag))
        return self.file, self.compiler, *flags


def read_entries(database: str) -> list[Entry]:
    """Return the entries for C, C++, CUDA, Fortran and assembly, or raise LibraryError."""
    try:
        records = msgspec.json.decode(Path(database).read_text("utf-8-sig"), type=list[_Record])
        return [entry for record in records if (entry := _entry(record, database))]
    except (OSError, ValueError, msgspec.DecodeError) as error:
        problem = f"{database} is not a database of compile commands ({error})"
        raise LibraryError(f"{problem}; to write one, {HOW_TO_WRITE}") from None


def _entry(record: _Record, database: str) -> Entry | None:
    folder = os.path.join(os.path.dirname(database), record.directory)

    def absolute(path: str) -> str:
        return os.path.realpath(os.path.join(folder, path))

    file = absolute(record.file)
    command = shlex.join(_expanded(record.arguments or shlex.split(record.command), folder))
    if _MAKES_PRECOMPILED_HEADER.search(command):
        return None
    # The header itself is included in place of its precompiled form, which may be out of date.
    words = shlex.split(_CLANGS_PRECOMPILED_HEADER.sub("-include", command))
    while words and os.path.basename(words[0]) in _LAUNCHERS:
        words.pop(0)
    language = _language_of(file)
    if not (language and words):
        return None

    output = record.output or Path(file).with_suffix(".o").name
    flags = []
    rest = iter(words[1:])
    for word in rest:
        if word in _DROPPED_WITH_VALUE:
            value = next(rest, "")
            if word == "-o":  # CMake's own "output" may be relative to another folder
                output = value
        elif match := _WITH_PATH.fullmatch(word):
            flags.append(_with_absolute_path(match[1], match[2] or next(rest, ""), folder))
        elif not (
            _DROPPED.fullmatch(word) or _NOT_PLAIN.fullmatch(word) or _is_input(word, folder)
        ):
            flags.append(word)
    if language.name == "fortran":
        flags.append(f"-I{absolute('.')}")  # where modules are written by default
    compiler = os.path.join(folder, words[0]) if "/" in words[0] else words[0]
    is_pic = not {"-fPIC", "-fpic"}.isdisjoint(words)
    is_linkable = is_pic and not any(map(_NOT_PLAIN.fullmatch, words))
    target = match[0] if (match := _TARGET_FOLDER.match(absolute(output))) else ""
    name = Path(target).stem or output
    return Entry(
        file, language, compiler, tuple(flags), absolute(output), is_linkable, target, name
    )


def _language_of(path: str) -> Language | None:
    """Return a source's language. C's compiler assembles too, and needs no other runtime for it."""
    return LANGUAGES["c"] if path.endswith(ASSEMBLY) else compiled_as(path)


def _expanded(words: Sequence[str], folder: str) -> Iterator[str]:
    """Yield the words, with the contents of each response file in place of its `@name`."""
    for word in words:
        if word.startswith("@") and (file := Path(folder, word[1:])).is_file():
            yield from shlex.split(file.read_text())
        else:
            yield word


def _with_absolute_path(option: str, path: str, folder: str) -> str:
    """Return an option and its path as one word that means the same in any folder."""
    absolute = os.path.realpath(os.path.join(folder, path))
    if option in ("-include", "-imacros") and not os.path.exists(absolute):
        return option + path  # the compiler finds it among the include folders
    return ("-I" if option == "-J" else option) + absolute


def _is_input(word: str, folder: str) -> bool:
    """Return whether a word names a source file. One command may compile several."""
    return bool(_language_of(word)) and os.path.isfile(os.path.join(folder, word))
