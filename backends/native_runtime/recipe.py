"""What a library is built from, with no path left that depends on the working directory."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ...reference.errors import invalid
from ..paths import Location, locate, locate_all

Flags = str | Iterable[Location]

_SUFFIXES = {
    "c": ".c",
    "cpp": ".cc .cpp .cxx .c++",
    "fortran": ".f .for .ftn .f77 .f90 .f95 .f03 .f08",
    "header": ".h .hh .hpp .hxx .inc .inl",
    "binary": ".o .a .so .dylib",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_FLAG_WITH_PATH = re.compile(r"(-I|-L|-isystem|-iquote|-include)(.*)")
# The libraries of the languages themselves, which do no kernel's work.
_RUNTIMES = re.compile(r"-l(m|mvec|c|dl|rt|pthread|atomic|g?omp|gfortran|quadmath|(std)?c\+\+)")

COMPILED = ("c", "cpp", "fortran")


class Recipe(NamedTuple):
    sources: tuple[str, ...]
    flags: tuple[str, ...]

    @classmethod
    def of(cls, sources: Location | Iterable[Location], flags: Flags, caller: str) -> "Recipe":
        paths = locate_all(sources, caller)
        for path in paths:
            if kind_of(path) is None:
                raise invalid("sources", path, "does not have a suffix of C, C++ or Fortran")
        if not any(kind_of(path) in COMPILED for path in paths):
            raise invalid("sources", list(paths), "must name a C, C++ or Fortran file")
        return cls(paths, tuple(_anchored(_words(flags), caller)))

    @property
    def units(self) -> list[tuple[str, str]]:
        """Each file to compile, with its language."""
        return [(path, kind) for path in self.sources if (kind := kind_of(path)) in COMPILED]

    @property
    def include_dirs(self) -> tuple[str, ...]:
        return tuple(flag[2:] for flag in self.flags if flag.startswith("-I"))

    @property
    def binaries(self) -> list[str]:
        return [word for word in (*self.sources, *self.flags) if kind_of(word) == "binary"]

    @property
    def linked(self) -> tuple[str, ...]:
        """The code that comes without source."""
        named = (flag for flag in self.flags if flag[:2] == "-l" and not _RUNTIMES.fullmatch(flag))
        return (*map(os.path.basename, self.binaries), *named)


def kind_of(path: str) -> str | None:
    suffix = "" if path.startswith("-") else os.path.splitext(path)[1]
    return "cpp" if suffix == ".C" else _KINDS.get(suffix.lower())


def _words(flags: Flags) -> Iterator[str]:
    if isinstance(flags, str):
        yield from shlex.split(flags)
        return
    for flag in (os.fspath(one) for one in flags):
        # "-O2 -g" is two flags, but the space in "-DSUM=a + b" or "-Imy folder" is part of one.
        several = re.fullmatch(r"-\S+(\s+-\S+)+|-[DIL]\s+\S+", flag)
        yield from flag.split() if several else [flag]


def _anchored(words: Iterator[str], caller: str) -> Iterator[str]:
    """The compiler runs in the cache, so the paths in flags are made absolute."""
    for word in words:
        match = _FLAG_WITH_PATH.fullmatch(word)
        option, path = (match[1], match[2] or next(words, "")) if match else ("", word)
        if option or kind_of(path) == "binary":
            with suppress(FileNotFoundError):
                path = locate(path, caller)
        yield option + path
