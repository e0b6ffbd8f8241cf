"""What a library is built from, with no path left that depends on the working directory."""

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
Flags = Words | Mapping[str, Words]  # by language

_FLAG_WITH_PATH = re.compile(r"(-I|-L|-isystem|-iquote|-idirafter|-include|@)(.*)")
# The libraries of the languages themselves, which do no kernel's work.
_RUNTIMES = re.compile(
    r"-l(m|mvec|c|dl|rt|pthread|atomic|g?omp|gfortran|quadmath|(std)?c\+\+|c10|torch_\w+)"
)


class Recipe(NamedTuple):
    sources: tuple[str, ...]
    flags: tuple[str, ...]
    by_language: tuple[tuple[str, tuple[str, ...]], ...] = ()
    needs_gcc: bool = False  # whatever compiler the environment names

    @classmethod
    def of(cls, sources: Location | Iterable[Location], flags: Flags, caller: str) -> "Recipe":
        paths = in_module_order(locate_all(sources, caller, globs=True))
        for path in paths:
            if not (_compiled_as(path) or languages_of(path, headers=True) or is_binary(path)):
                raise invalid("sources", path, "does not have a suffix of C, C++, CUDA or Fortran")
        if not any(map(_compiled_as, paths)):
            raise invalid("sources", list(paths), "must name a C, C++, CUDA or Fortran file")
        given = dict(flags) if isinstance(flags, Mapping) else {"all": flags}
        names = ["all", *(name for name, one in LANGUAGES.items() if one.compiler)]
        words = {
            one_of("flags", name, names): tuple(_anchored(_words(own), caller))
            for name, own in given.items()
        }
        return cls(paths, words.pop("all", ()), tuple(words.items()))

    def flags_for(self, language: Language | None) -> tuple[str, ...]:
        """Without a language, those for the linker."""
        return (*self.flags, *dict(self.by_language).get(language.name if language else "", ()))

    @property
    def units(self) -> list[tuple[str, Language]]:
        """Each file to compile, with its language."""
        return [(path, one) for path in self.sources if (one := _compiled_as(path))]

    @property
    def every_flag(self) -> tuple[str, ...]:
        return (*self.flags, *(flag for _, own in self.by_language for flag in own))

    @property
    def include_dirs(self) -> tuple[str, ...]:
        return tuple(flag[2:] for flag in self.every_flag if flag.startswith("-I"))

    @property
    def search_dirs(self) -> tuple[str, ...]:
        """The folders that the flags name for headers and libraries."""
        matches = filter(None, map(_FLAG_WITH_PATH.fullmatch, self.every_flag))
        return tuple(match[2] for match in matches if os.path.isdir(match[2]))

    @property
    def binaries(self) -> list[str]:
        return [word for word in (*self.sources, *self.flags) if is_binary(word)]

    @property
    def linked(self) -> tuple[str, ...]:
        """The code that comes without source."""
        named = (flag for flag in self.flags if flag[:2] == "-l" and not _RUNTIMES.fullmatch(flag))
        return (*map(os.path.basename, self.binaries), *named)


def is_binary(word: str) -> bool:
    return not word.startswith("-") and word.lower().endswith((".o", ".a", ".so", ".dylib"))


def _compiled_as(path: str) -> Language | None:
    return next((language for language in languages_of(path) if language.compiler), None)


def _words(flags: Words) -> Iterator[str]:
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
        if option or is_binary(path):
            with suppress(FileNotFoundError):
                path = locate(path, caller)
        yield option + path
