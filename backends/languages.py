"""The languages that kernels are written in, with what is needed to build and measure each."""

import os
import re
from typing import Literal, NamedTuple


class Compiler(NamedTuple):
    """How to find and use the compiler of a language."""

    variable: str  # the environment variable that names a compiler, such as CC
    usual: tuple[str, ...]  # the programs to look for if that variable is not set
    export_advice: str  # how to make a function visible to ctypes; {} stands for its name
    runtime: str = "-lm"  # the flag to add when another language's compiler does the linking
    # Whether to ask the compiler which headers a source includes. gfortran would need the compiled
    # modules for that, and for CUDA, torch's headers take seconds.
    lists_headers: bool = True


class Language(NamedTuple):
    """What the builder and the coverage probes need to know about a language."""

    name: str  # in result.json, and for Pygments
    title: str  # in messages
    probe: Literal["python", "glsl", "gcov"]  # the instrumenter that measures its coverage
    suffixes: str  # of source files, separated by spaces
    headers: str = ""  # the suffixes of header files
    compiler: Compiler | None = None
    comment: re.Pattern[str] = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
    markers: tuple[str, ...] = ("//", "/*")  # how a comment that excludes lines may start
    ignores_case: bool = False
    # Matches a line that holds a statement, in code that the preprocessor left out of every build.
    # If this is None, such statements are found from the braces.
    statement: re.Pattern[str] | None = None
    inert: tuple[str, ...] = ()  # words that start a statement which never runs
    # Matches a line without code. gcov still counts the compiler's clean-up code on such a line.
    no_code: re.Pattern[str] = re.compile(r"[\s{};]*(//.*|/\*.*\*/\s*)?")
    hidden_branches: bool = False  # whether gcov reports branches that the compiler has added


_INERT = ("static", "typedef", "using", "constexpr", "static_assert", "_Static_assert")
_CC = Compiler("CC", ("gcc", "cc", "clang"), "it must not be static")
_CXX = Compiler("CXX", ("g++", "c++", "clang++"), 'C++ needs extern "C"', "-lstdc++")
_FC = Compiler(
    "FC", ("gfortran",), 'Fortran needs bind(C, name="{}")', "-lgfortran", lists_headers=False
)

PYTHON = Language("python", "Python", "python", ".py")
GLSL = Language("glsl", "GLSL", "glsl", ".glsl .comp")
# The order matters: a library in several languages is linked by the compiler of the last one.
_ROWS = (
    PYTHON,
    GLSL,
    Language("c", "C", "gcov", ".c", ".h .inc .inl", _CC, inert=_INERT),
    Language("cpp", "C++", "gcov", ".C .cc .cpp .cxx .c++", ".hh .hpp .hxx", _CXX, inert=_INERT),
    Language(
        "cuda", "CUDA", "gcov", ".cu", ".cuh", _CXX._replace(lists_headers=False), inert=_INERT
    ),
    Language(
        name="fortran",
        title="Fortran",
        probe="gcov",
        suffixes=".f .for .ftn .f77 .f90 .f95 .f03 .f08",
        headers=".inc",
        compiler=_FC,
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
    """Return the languages whose source files, or with `headers` whose headers, have this suffix.

    Exact matches come before matches in lower case, so `.C` is C++ first. A language may be listed
    twice. A compiler flag has no language.
    """
    suffix = "" if path.startswith("-") else os.path.splitext(path)[1]
    return [
        language
        for spelling in (suffix, suffix.lower())
        for language in _ROWS
        if spelling in (language.headers if headers else language.suffixes).split()
    ]
