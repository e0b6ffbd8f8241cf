"""Turns the sources and flags that a user gives to `Library` into a `Recipe` for building it.

Paths are made absolute, so that a recipe means the same in any process and working directory.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from ...reference.errors import invalid, one_of
from ..languages import LANGUAGES, Language, languages_of
from ..paths import Location, locate, locate_all
from .fortran_order import in_module_order

Words = str | Iterable[Location]
Flags = Words | Mapping[str, Words]  # A mapping has the flags of each language, or of "all".

_FLAG_WITH_PATH = re.compile(r"(-I|-L|-isystem|-iquote|-idirafter|-include|@)(.*)")
# Matches the libraries of the languages and of torch, which do no kernel's work.
_RUNTIMES = re.compile(
    r"-l(m|mvec|c|dl|rt|pthread|atomic|g?omp|gfortran|quadmath|(std)?c\+\+|c10|torch_\w+)"
)


class Command(NamedTuple):
    """How a project compiles one of its files."""

    compiler: str  # "" for the usual one of the file's language
    flags: tuple[str, ...]


class Rest(NamedTuple):
    """The rest of a project, which is linked to the named files and is not measured."""

    objects: tuple[str, ...] = ()
    # Those of the objects that the project links before the named files. Where several have an
    # inline function, the linker takes the first.
    first: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # for the linker
    files: tuple[str, ...] = ()  # what the objects were made from
    called: tuple[str, ...] = ()  # the sources among those that the named files refer to


class Recipe(NamedTuple):
    """What a shared library is built from."""

    sources: tuple[str, ...]  # files to compile, headers, and binaries to link
    flags: tuple[str, ...]  # for every compiler, and the linker
    by_language: tuple[tuple[str, tuple[str, ...]], ...] = ()  # more flags, by a language's name
    needs_gcc: bool = False  # whether to ignore a compiler that the environment names
    commands: tuple[tuple[str, Command], ...] = ()  # by path, for the files of a project
    rest: Rest = Rest()

    @classmethod
    def of(cls, sources: Location | Iterable[Location], flags: Flags, caller: str) -> "Recipe":
        """Check a user's sources and flags, and return their recipe.

        `caller` is the Python file that gave them. A relative path is first looked for beside it.
        """
        paths = in_module_order(locate_all(sources, caller, globs=True))
        for path in paths:
            if not (compiled_as(path) or languages_of(path, headers=True) or is_binary(path)):
                raise invalid("sources", path, "does not have a suffix of C, C++, CUDA or Fortran")
        if not any(map(compiled_as, paths)):
            raise invalid("sources", list(paths), "must name a C, C++, CUDA or Fortran file")
        flags_by_name = dict(flags) if isinstance(flags, Mapping) else {"all": flags}
        names = ["all", *(name for name, language in LANGUAGES.items() if language.compiler)]
        words = {
            one_of("flags", name, names): tuple(
                _with_absolute_paths(_split_flags(language_flags), caller)
            )
            for name, language_flags in flags_by_name.items()
        }
        return cls(paths, words.pop("all", ()), tuple(words.items()))

    def flags_for(self, language: Language | None) -> tuple[str, ...]:
        """Return the flags for a language's compiler, or with None for the linker."""
        return (*self.flags, *dict(self.by_language).get(language.name if language else "", ()))

    def command_for(self, path: str) -> Command | None:
        """Return the project's own way to compile a file, if it has one."""
        return dict(self.commands).get(path)

    @property
    def units(self) -> list[tuple[str, Language]]:
        """Each file to compile, with its language."""
        return [(path, language) for path in self.sources if (language := compiled_as(path))]

    @property
    def every_flag(self) -> tuple[str, ...]:
        of_files = (flag for _, command in self.commands for flag in command.flags)
        return (*of_files, *self.flags, *(flag for _, flags in self.by_language for flag in flags))

    @property
    def include_dirs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(flag[2:] for flag in self.every_flag if flag.startswith("-I")))

    @property
    def named_dirs(self) -> tuple[str, ...]:
        """The folders that the flags name for headers and libraries, even if they do not exist."""
        matches = filter(None, map(_FLAG_WITH_PATH.fullmatch, self.every_flag))
        return tuple(match[2] for match in matches if not os.path.isfile(match[2]))

    @property
    def search_dirs(self) -> tuple[str, ...]:
        return tuple(filter(os.path.isdir, self.named_dirs))

    @property
    def binaries(self) -> list[str]:
        """The object files and libraries that are named among the sources or the flags."""
        return [word for word in (*self.sources, *self.flags) if is_binary(word)]

    @property
    def linked(self) -> tuple[str, ...]:
        """The names of the code that comes without source: binaries and `-l` libraries."""
        named = (flag for flag in self.flags if flag[:2] == "-l" and not _RUNTIMES.fullmatch(flag))
        return (*map(os.path.basename, self.binaries), *named)


def is_binary(word: str) -> bool:
    """Return whether a source or a flag is the path of an object file or a library."""
    return not word.startswith("-") and word.lower().endswith((".o", ".a", ".so", ".dylib"))


def compiled_as(path: str) -> Language | None:
    """Return the language that compiles a file, or None for a header or any other file."""
    return next((language for language in languages_of(path) if language.compiler), None)


def _split_flags(flags: Words) -> Iterator[str]:
    """Yield each flag as one word, from a string as a shell would take it or from a list."""
    if isinstance(flags, str):
        yield from shlex.split(flags)
        return
    for entry in flags:
        flag = os.fspath(entry)
        # "-O2 -g" is two flags, but the space in "-DSUM=a + b" or "-Imy folder" is part of one.
        several = re.fullmatch(r"-\S+(\s+-\S+)+|-[DIL]\s+\S+", flag)
        yield from flag.split() if several else [flag]


def _with_absolute_paths(words: Iterator[str], caller: str) -> Iterator[str]:
    """Yield the flags with their paths made absolute, since the compiler runs in the cache.

    An option and its path, as in `-I include`, become one word.
    """
    for word in words:
        match = _FLAG_WITH_PATH.fullmatch(word)
        option = match[1] if match else ""
        path = (match[2] or next(words, "")) if match else word
        if option or is_binary(path):
            with suppress(FileNotFoundError):
                path = locate(path, caller)
        yield option + path
