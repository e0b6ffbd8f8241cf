"""Builds an extension that a setup.py declares, when its module is imported and is not there.

A project with a `CUDAExtension` cannot be installed without CUDA. So while the GPU is emulated, an
import hook finds the project's setup.py, reads the extension's sources from it, and builds them for
the emulation.
"""

import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from io import StringIO
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import setuptools  # type: ignore[import-untyped]
from torch.utils import cpp_extension

from ..errors import is_in_a_project
from ..evidence import kinds
from . import extensions, patches

_IMPORTLIB = os.path.dirname(importlib.__file__)
_BACKENDS = str(Path(__file__).parents[1])
_PROJECT_DEPTH = 4  # how many folders above the importing file a setup.py may lie


class _Finder(MetaPathFinder, Loader):
    """The import hook. It comes last, so a module that is really installed wins."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for script in _scripts_near(_importing_file()):
            # A script runs only if it seems to have this module.
            if _may_declare(script, name) and (declared := _declared_in(script).get(name)):
                return ModuleSpec(name, self, origin=str(script), loader_state=declared)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        declared = spec.loader_state
        script = Path(str(spec.origin))
        flags = declared.extra_compile_args
        if isinstance(flags, dict):  # by compiler, as in {"cxx": [...], "nvcc": [...]}
            flags = [flag for compiler_flags in flags.values() for flag in compiler_flags]
        flags = [*flags, *(f"-D{name}={value or 1}" for name, value in declared.define_macros)]
        kinds.extension_names.add(spec.name)
        built = extensions.load_files(
            spec.name.rpartition(".")[2],
            tuple(str(script.parent / source) for source in declared.sources),
            str(script),
            {
                "extra_cflags": flags,
                "extra_include_paths": [script.parent / folder for folder in declared.include_dirs],
            },
        )
        return built if isinstance(built, ModuleType) else ModuleType(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Nothing is left to do: `create_module` has loaded the extension."""


@contextmanager
def building_on_import() -> Iterator[None]:
    """Inside the block, let an import build an extension that a nearby setup.py declares."""
    finder = _Finder()
    sys.meta_path.append(finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def _importing_file() -> str:
    """Return the file whose import is being resolved.

    If poolcert itself imports the module, as the backend to test, return a made-up file in the
    working directory, so that the search for a setup.py starts there.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(("<", __file__, _IMPORTLIB)):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    return str(Path("target").absolute()) if file.startswith(_BACKENDS) else file


@cache
def _scripts_near(file: str) -> list[Path]:
    """Return each setup.py in a folder above a user's file, or in a folder beside that file."""
    if not is_in_a_project(file):
        return []
    above = (folder / "setup.py" for folder in Path(file).parents[:_PROJECT_DEPTH])
    return [*filter(Path.is_file, above), *sorted(Path(file).parent.glob("*/setup.py"))]


def _may_declare(script: Path, module: str) -> bool:
    """Return whether a script's text mentions both torch's extensions and the module's name."""
    text = script.read_bytes()
    return b"cpp_extension" in text and module.rpartition(".")[2].encode() in text


@cache
def _declared_in(script: Path) -> dict[str, Any]:
    """Return a setup.py's torch extensions by name.

    The script is run with a `setup` that builds nothing and only notes them.
    """
    declared: dict[str, Any] = {}

    def setup(**options: Any) -> None:
        declared.update((extension.name, extension) for extension in options.get("ext_modules", ()))

    def declare(name: str, sources: list[str], *rest: Any, **options: Any) -> Any:
        defaults: dict[str, Any] = {
            "include_dirs": [],
            "define_macros": [],
            "extra_compile_args": [],
        }
        return SimpleNamespace(name=name, sources=sources, **defaults | options)

    stand_ins: patches.Patches = [
        (setuptools, {"setup": setup}),
        (cpp_extension, {"CUDAExtension": declare, "CppExtension": declare}),
        (cpp_extension, {"CUDA_HOME": cpp_extension.CUDA_HOME or "emulated"}),
        (sys, {"argv": [script.name, "build_ext"]}),
    ]
    with patches.applied(stand_ins), chdir(script.parent), redirect_stdout(StringIO()):
        runpy.run_path(script.name, run_name="__main__")
    return {
        name: extension
        for name, extension in declared.items()
        if isinstance(extension, SimpleNamespace)
    }
