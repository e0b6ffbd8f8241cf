"""Builds, cached by content. A folder appears in the cache only when its build is whole."""

import atexit
import hashlib
import os
import platform
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import platformdirs

from ..languages import CUDA, LANGUAGES, Language
from ..paths import remove_unused, stamps, with_includes
from . import cuda, toolchain
from .recipe import Recipe, is_binary

_DEFAULT_FLAGS = ("-O2", "-fPIC", "-g")  # -g changes no code, and gives a crash its line
# Without it, a call to the kernel's own `index` or `round` would reach the C library's.
_OWN_SYMBOLS_FIRST = ("-Wl,-Bsymbolic",) if sys.platform == "linux" else ()
_PREREQUISITE = re.compile(r"(?:\\ |\S)+")
_LIBRARY = "library.so"


class Build(NamedTuple):
    library: Path  # beside it, the nth file of `Recipe.units` was compiled to n.o
    files: tuple[str, ...]  # the sources and their headers


_recent: dict[Recipe, tuple[object, Build]] = {}


def build(recipe: Recipe) -> Build:
    """Raises Unavailable without a compiler, and LibraryError if it fails."""
    if recipe in _recent:
        stamp, built = _recent[recipe]
        if stamp == stamps([*built.files, *recipe.binaries]):
            return built
    files = _files(recipe)
    stamp = stamps([*files, *recipe.binaries])
    folder = cache_folder() / _key(recipe, files)
    if not (folder / _LIBRARY).exists():
        _build_into(folder, recipe)
    with suppress(OSError):
        os.utime(folder)
    _recent[recipe] = stamp, Build(folder / _LIBRARY, files)
    return _recent[recipe][1]


def _files(recipe: Recipe) -> tuple[str, ...]:
    texts = [path for path in recipe.sources if not is_binary(path)]
    files = with_includes(texts, recipe.include_dirs)
    for path, language in recipe.units:
        for file in files if language is CUDA else ():
            cuda.require_no_library(Path(file).read_text(errors="replace"))
        if language.compiler and language.compiler.lists_headers:
            files += _headers(path, language, recipe)
    return tuple(dict.fromkeys(files))


def _headers(path: str, language: Language, recipe: Recipe) -> list[str]:
    """Only the compiler knows what a macro or a flag includes."""
    command = [*_compiler(recipe, language), "-MM", "-MT", "rule", path]
    with tempfile.TemporaryDirectory() as folder:
        rule = toolchain.run(command, f"{os.path.basename(path)} does not compile", folder)
    names = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in _PREREQUISITE.findall(rule))
    return [os.path.normpath(name) for name in names if name[0] == "/" and os.path.isfile(name)]


def _key(recipe: Recipe, files: tuple[str, ...]) -> str:
    compilers = [toolchain.compiler(language, recipe.needs_gcc) for _, language in recipe.units]
    versions = stamps(command[0] for command in compilers)
    # Machines that share a home folder need not share a processor.
    host = platform.node() if any("=native" in flag for flag in recipe.flags) else ""
    digest = hashlib.sha256(repr((recipe, files, compilers, versions, host)).encode())
    for file in (
        *files,
        *filter(os.path.isfile, recipe.binaries),
        __file__,
        cuda.__file__,
        *cuda.OWN_FILES,
    ):
        digest.update(hashlib.sha256(Path(file).read_bytes()).digest())
    return digest.hexdigest()[:32]


def _build_into(folder: Path, recipe: Recipe) -> None:
    remove_unused(folder.parent)
    with tempfile.TemporaryDirectory(dir=folder.parent) as private:
        work = Path(private, "build")
        work.mkdir()
        _compile_and_link(recipe, work)
        try:
            work.rename(folder)
        except OSError:
            # Another worker was faster, or a cleaner has left half of an old build.
            if not (folder / _LIBRARY).exists():
                shutil.rmtree(folder)
                work.rename(folder)


def _compile_and_link(recipe: Recipe, work: Path) -> None:
    objects = [f"{number}.o" for number in range(len(recipe.units))]
    for (path, language), output in zip(recipe.units, objects, strict=True):
        command, failure = _compiler(recipe, language), f"{os.path.basename(path)} does not compile"
        if language is CUDA:
            # After the preprocessor, since a launch may lie in a header or a macro.
            text = cuda.as_host_code(
                toolchain.run([*command, *cuda.PREPROCESS, path], failure, work)
            )
            (work / (path := "host.ii")).write_text(text, encoding="utf-8")
            command, failure = [*command, "-x", "c++-cpp-output"], f"{failure} in emulation"
        toolchain.run([*command, "-c", path, "-o", output], failure, work)
        (work / "host.ii").unlink(missing_ok=True)

    *others, driver = (one for one in LANGUAGES.values() if one in dict(recipe.units).values())
    runtimes = [*(one.compiler.runtime for one in others if one.compiler), "-lm"]
    binaries = [path for path in recipe.sources if is_binary(path)]
    run_paths = [f"-Wl,-rpath,{flag[2:]}" for flag in recipe.flags if flag.startswith("-L")]
    options = [*recipe.flags_for(None), *runtimes, *run_paths, *_OWN_SYMBOLS_FIRST]
    command = [
        *toolchain.compiler(driver, recipe.needs_gcc),
        "-shared",
        *objects,
        *binaries,
        *options,
    ]
    toolchain.run([*command, "-o", _LIBRARY], "the library does not link", work)


def _compiler(recipe: Recipe, language: Language) -> list[str]:
    own = (cuda.empty_headers(cache_folder() / "cuda"), *cuda.FLAGS) if language is CUDA else ()
    given = (flag for flag in recipe.flags_for(language) if not is_binary(flag))
    return [*toolchain.compiler(language, recipe.needs_gcc), *_DEFAULT_FLAGS, *own, *given]


def cache_folder() -> Path:
    folder = platformdirs.user_cache_path("poolcert") / "libraries"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else _stand_in_cache()


@cache
def _stand_in_cache() -> Path:
    folder = tempfile.mkdtemp(prefix="poolcert-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
