"""The languages that kernels are written in: how each is built, counted and read."""

import os
import re
from typing import Literal, NamedTuple


class Compiler(NamedTuple):
    variable: str  # of the environment, which picks one
    usual: tuple[str, ...]
    exporting: str  # what makes a function visible to ctypes
    runtime: str = "-lm"  # needed where another language's compiler links
    lists_headers: bool = True  # gfortran would need the modules, and torch's headers take seconds


class Language(NamedTuple):
    name: str  # in result.json, and for Pygments
    title: str
    probe: Literal["python", "glsl", "gcov"]
    suffixes: str
    headers: str = ""
    compiler: Compiler | None = None
    comment: re.Pattern[str] = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
    markers: tuple[str, ...] = ("//", "/*")  # they start a comment that may exclude lines
    ignores_case: bool = False
    # Code that no variant compiled is outlined by its braces, or else by this pattern for a line.
    statement: re.Pattern[str] | None = None
    inert: tuple[str, ...] = ()  # words that start a statement which never runs
    # gcov gives counts to clean-up code on these lines, and to the compiler's own branches.
    no_code: re.Pattern[str] = re.compile(r"[\s{};]*(//.*|/\*.*\*/\s*)?")
    hidden_branches: bool = False


_INERT = ("static", "typedef", "using", "constexpr", "static_assert", "_Static_assert")
_CC = Compiler("CC", ("gcc", "cc", "clang"), "it must not be static")
_CXX = Compiler("CXX", ("g++", "c++", "clang++"), 'C++ needs extern "C"', "-lstdc++")
_FC = Compiler("FC", ("gfortran",), 'Fortran needs bind(C, name="{}")', lists_headers=False)

PYTHON = Language("python", "Python", "python", ".py")
GLSL = Language("glsl", "GLSL", "glsl", ".glsl .comp")
# In a library of several languages, the last of these links.
_ROWS = (
    PYTHON,
    GLSL,
    Language("c", "C", "gcov", ".c", ".h .inc .inl", _CC, inert=_INERT),
    Language("cpp", "C++", "gcov", ".C .cc .cpp .cxx .c++", ".hh .hpp .hxx", _CXX, inert=_INERT),
    Language(
        "cuda", "CUDA", "gcov", ".cu", ".cuh", _CXX._replace(lists_headers=False), inert=_INERT
    ),
    Language(
        *("fortran", "Fortran", "gcov", ".f .for .ftn .f77 .f90 .f95 .f03 .f08", ".inc", _FC),
        comment=re.compile(r"![^\n]*"),
        markers=("!", "//", "/*"),
        ignores_case=True,
        statement=re.compile(
            r"(?i)\s*(?!.*::)((call|do|if|select|return|exit|cycle)\b|[\w%]+\s*(\(.*\))?\s*=)"
        ),
        no_code=re.compile(r"(?i)\s*end\s*((sub)?module|subroutine|function|procedure)\b[^=]*"),
        hidden_branches=True,
    ),
)
LANGUAGES = {language.name: language for language in _ROWS}
CUDA = LANGUAGES["cuda"]


def languages_of(path: str, headers: bool = False) -> list[Language]:
    """Those that have this file's suffix, for a source or else for a header."""
    suffix = "" if path.startswith("-") else os.path.splitext(path)[1]
    known = [(one, (one.headers if headers else one.suffixes).split()) for one in _ROWS]
    return [one for form in (suffix, suffix.lower()) for one, some in known if form in some]
