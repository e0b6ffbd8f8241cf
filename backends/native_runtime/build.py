"""Compiles and links a recipe into a shared library, and finds out which files that reads.

A `Recipe` has the sources and flags of a `Library` or of a torch extension. Builds are cached, and
a stale one would certify code that is no longer there. So much of this file is about noticing
everything that a build depends on.
"""

import glob
import hashlib
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..languages import CUDA, LANGUAGES, Language
from ..paths import stamps, with_includes
from ..reading.files import is_installed
from . import cuda, cuda_syntax, toolchain
from .cache import CONTENTS, Entry, cache_folder, cached, key_of
from .recipe import Recipe, Rest, is_binary

_DEFAULT_OPTIMISATION = "-O2"  # unless a project has a command of its own
_DEFAULT_FLAGS = ("-fPIC", "-g")  # -g changes no code, and gives a crash its line
# Without this flag, a call to the kernel's own `index` or `round` would reach the C library's.
_OWN_SYMBOLS_FIRST = ("-Wl,-Bsymbolic",) if sys.platform == "linux" else ()
# Matches one word of a make rule, in which a space may be escaped.
_PREREQUISITE = re.compile(r"(?:\\ |\S)+")
# Matches the files that a compiler or a linker may find by searching a folder.
_FINDABLE = re.compile(r"\.(a|so|dylib|s?mod|h|hh|hpp|hxx|cuh|inc|inl)$")
_LIBRARY = "library.so"
# The flags that decide what code means. gcc may refuse the others of a project that uses clang.
_FOR_ANY_COMPILER = re.compile(
    r"-[DIUOi].*|-std=.*|-pthread|-m(arch=.*|avx.*|sse.*|ssse3|fma|f16c|bmi2?)"
    r"|-f(no-)?(openmp|exceptions|rtti|wrapv|(un)?signed-char|short-enums|ms-extensions)"
)
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )([^'\s]+)")
# These environment variables change what a compiler or a linker finds.
_SEARCH_PATH_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX", "LD_RUN_PATH"),
)


class Build(NamedTuple):
    library: Path  # beside it, the nth file of `Recipe.units` was compiled to n.o
    files: tuple[str, ...]  # the sources and their headers
    inputs: tuple[str, ...]  # all else that was read, such as archives and system headers


# This process's builds, each with the stamps that its files had. They save a look at the cache.
_recent: dict[Recipe, tuple[object, Build]] = {}


def build(recipe: Recipe) -> Build:
    """Return the build of a recipe, from the cache if nothing that it read has changed.

    Raises Unavailable without a compiler, and LibraryError if compiling or linking fails.
    """
    if recipe in _recent:
        stamp, built = _recent[recipe]
        if stamp == stamps([*built.files, *built.inputs]):
            return built
    files = _sources_and_headers(recipe)

    def build_into(work: Path) -> set[str]:
        if recipe.commands:
            compiled = compile_only(recipe)
            shutil.copytree(compiled.folder, work, dirs_exist_ok=True, ignore=lambda *_: [CONTENTS])
            inputs = set(compiled.inputs)
        else:
            inputs = _compile(recipe, work)
        return (inputs | _link(recipe, work)).difference(files)

    folder, inputs = cached(_cache_key(recipe, files), build_into)
    built = Build(folder / _LIBRARY, files, tuple(inputs))
    _recent[recipe] = stamps([*files, *inputs]), built
    return built


def compile_only(recipe: Recipe) -> Entry:
    """Return a folder with a recipe's objects, which does not depend on the rest of its project."""
    recipe = recipe._replace(rest=Rest())
    key = key_of("objects", _cache_key(recipe, _sources_and_headers(recipe)))
    return cached(key, partial(_compile, recipe))


def undefined_symbols(recipe: Recipe) -> set[str]:
    """Return the symbols that nothing would define if a recipe's objects were linked."""
    objects = compile_only(recipe).folder
    command = [*_link_command(recipe, objects), "-Wl,-z,defs,--no-demangle", "-o", os.devnull]

    def build_into(work: Path) -> list[str]:
        log = toolchain.attempt(command, "the library does not link", work).stderr
        (work / "undefined").write_text(" ".join(_UNDEFINED.findall(log)))
        return list(filter(os.path.isfile, recipe.binaries))

    key = key_of(command, _findable_files(recipe), os.environ.get("LIBRARY_PATH"))
    return set((cached(key, build_into).folder / "undefined").read_text().split())


def _sources_and_headers(recipe: Recipe) -> tuple[str, ...]:
    """Return the source files and the headers that they include, apart from the system's.

    Raises Unavailable if CUDA code includes a library that cannot be emulated.
    """
    texts = [path for path in recipe.sources if not is_binary(path)]
    files = with_includes(texts, recipe.include_dirs)
    for path, language in recipe.units:
        if language is CUDA:
            for file in files:
                cuda.require_no_library(Path(file).read_text("utf-8-sig", "replace"))
        if language.compiler and language.compiler.lists_headers:
            files += _headers(path, language, recipe)
    return tuple(dict.fromkeys(files))


def _headers(path: str, language: Language, recipe: Recipe) -> list[str]:
    """Ask the compiler for a file's headers, since only it knows what a macro or flag includes."""
    command = [*_compile_command(recipe, path, language), "-MM", "-MT", "rule", path]
    with tempfile.TemporaryDirectory() as folder:
        rule = toolchain.run(command, f"{os.path.basename(path)} does not compile", folder)
    return prerequisites(rule)


def prerequisites(rule: str) -> list[str]:
    """Return the files that a make rule names, as a compiler writes it for -MM or -MD."""
    names = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in _PREREQUISITE.findall(rule))
    return _existing_files(names)


def _existing_files(names: Iterable[str]) -> list[str]:
    """Return the names that are absolute paths of existing files, normalised."""
    return [os.path.normpath(name) for name in names if name[:1] == "/" and os.path.isfile(name)]


def _findable_files(recipe: Recipe) -> list[str]:
    """Return the files in the user's search folders, since a new one may hide an older one."""
    folders = (folder for folder in recipe.search_dirs if not is_installed(folder))
    patterns = (os.path.join(folder, "*") for folder in map(glob.escape, folders))
    listed = sorted(file for pattern in patterns for file in glob.glob(pattern))
    return [file for file in listed if _FINDABLE.search(file)]


def _cache_key(recipe: Recipe, files: tuple[str, ...]) -> str:
    """Return a hash of all that is known to affect a build before it is made."""
    compilers = [compiler_for(recipe, path, language) for path, language in recipe.units]
    versions = stamps(command[0] for command in compilers)
    # Machines that share a home folder need not share a processor.
    host = platform.node() if any("=native" in flag for flag in recipe.every_flag) else ""
    findable = _findable_files(recipe)
    search = [os.environ.get(name) for name in _SEARCH_PATH_VARIABLES], findable
    digest = hashlib.sha256(repr((recipe, files, compilers, versions, host, search)).encode())
    # No tool lists these among the files that it read.
    unlisted = [file for file in findable if file.endswith((".mod", ".smod"))]
    fortran = [path for path, language in recipe.units if language.name == "fortran"]
    unlisted += with_includes(fortran, recipe.search_dirs)
    unlisted += _existing_files(flag[1:] for flag in recipe.every_flag if flag.startswith("@"))
    for file in (
        *files,
        *filter(os.path.isfile, recipe.binaries),
        *unlisted,
        __file__,
        *cuda.OWN_FILES,
    ):
        digest.update(hashlib.sha256(Path(file).read_bytes()).digest())
    return digest.hexdigest()[:32]


def _compile(recipe: Recipe, work: Path) -> set[str]:
    """Compile the nth unit to n.o in `work`, and return the files that the compilers have read."""
    inputs: set[str] = set()
    for number, (path, language) in enumerate(recipe.units):
        command = _compile_command(recipe, path, language)
        failure = f"{os.path.basename(path)} does not compile"
        # gfortran lists nothing for a file that it does not preprocess.
        listing = [] if language.name == "fortran" else ["-MD", "-MF", "read.d"]
        if language is CUDA:
            # CUDA's syntax is rewritten after preprocessing, as a launch may lie in a header or
            # macro.
            preprocess = [*command, cuda.DEVICE_PASS, *listing, *cuda.PREPROCESS, path]
            text = cuda_syntax.as_host_code(toolchain.run(preprocess, failure, work))
            if cuda_syntax.has_kernels(text):
                command += cuda.checking_flags(command)
            path = "host.ii"
            (work / path).write_text(text, encoding="utf-8")
            command += ["-x", "c++-cpp-output"]
            failure += " in emulation"
            listing = []
        toolchain.run([*command, *listing, "-c", path, "-o", f"{number}.o"], failure, work)
        if (rule := work / "read.d").exists():
            inputs.update(prerequisites(os.fsdecode(rule.read_bytes())))
            rule.unlink()
        (work / "host.ii").unlink(missing_ok=True)
    return _outside_the_cache(inputs)


def _link(recipe: Recipe, work: Path) -> set[str]:
    """Link the objects in `work`, and return the files that the linker has read."""
    # With -t twice, the linker prints each file, and each member of an archive in brackets.
    command = [*_link_command(recipe, Path()), "-Wl,-t,-t", "-o", _LIBRARY]
    trace = toolchain.run(command, "the library does not link", work)
    return _outside_the_cache(_existing_files(re.split(r"[()\n]", trace)))


def _outside_the_cache(files: Iterable[str]) -> set[str]:
    """Leave out the files in the cache, since a build's key already determines them."""
    return {file for file in files if not Path(file).is_relative_to(cache_folder())}


def _link_command(recipe: Recipe, folder: Path) -> list[str]:
    """Return the command, without an output, that links the recipe's objects in `folder`."""
    # The compiler of the last language in the table links, and is given the others' runtimes.
    used = dict(recipe.units).values()
    *others, driver = (language for language in LANGUAGES.values() if language in used)
    runtimes = [*(language.compiler.runtime for language in others if language.compiler), "-lm"]
    first_file = next(path for path, language in recipe.units if language is driver)
    return [
        *compiler_for(recipe, first_file, driver),
        "-shared",
        *recipe.rest.first,
        *(str(folder / f"{number}.o") for number in range(len(recipe.units))),
        *(path for path in recipe.rest.objects if path not in recipe.rest.first),
        *filter(is_binary, recipe.sources),
        *recipe.flags_for(None),
        *recipe.rest.flags,
        *runtimes,
        *(f"-Wl,-rpath,{flag[2:]}" for flag in recipe.flags if flag.startswith("-L")),
        *_OWN_SYMBOLS_FIRST,
    ]


def compiler_for(recipe: Recipe, path: str, language: Language) -> list[str]:
    """Return the command that starts a file's compiler: the project's, or else the usual one."""
    command = recipe.command_for(path)
    if command and command.compiler and not recipe.needs_gcc:
        return [toolchain.program(command.compiler)]
    return toolchain.compiler(language, recipe.needs_gcc)


def _compile_command(recipe: Recipe, path: str, language: Language) -> list[str]:
    """Return the compiler and its flags for one file. The user's flags come last, and win."""
    language_flags: tuple[str, ...] = ()
    if language is CUDA:
        language_flags = (cuda.empty_headers(cache_folder() / "cuda"), *cuda.FLAGS)
    if language.name in ("c", "cpp"):
        # gcc takes a precompiled header however old it is, but only for the first file to be
        # included. So an empty file is included first.
        language_flags += ("-include", os.devnull)
    user_flags = (flag for flag in recipe.flags_for(language) if not is_binary(flag))
    command = recipe.command_for(path)
    project_flags = command.flags if command else (_DEFAULT_OPTIMISATION,)
    if recipe.needs_gcc:
        project_flags = tuple(filter(_FOR_ANY_COMPILER.fullmatch, project_flags))
    return [
        *compiler_for(recipe, path, language),
        *language_flags,
        *project_flags,
        *_DEFAULT_FLAGS,
        *user_flags,
    ]
