"""`Library`, which builds C, C++, CUDA or Fortran and loads it as ctypes functions.

A `Recipe` holds the sources and flags of a build. Each call into a library is noted in the ledger,
which is the suite's evidence that the user's kernel ran.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ..reference.errors import invalid
from . import device, hooks
from .errors import Unavailable
from .evidence import ledger
from .evidence.watchers import library_paths
from .languages import CUDA
from .native_runtime import cuda_device, cuda_library, project, real_gpu, sanitizers
from .native_runtime.arguments import convert_arguments
from .native_runtime.build import build
from .native_runtime.errors import LibraryError
from .native_runtime.recipe import Flags, Recipe
from .native_runtime.signatures import packed, unpacked
from .paths import Location, locate_all, places_for
from .reading.files import is_installed

# A file that a build reads from these folders is the system's or poolcert's, and not the user's.
_SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib", "/lib", str(Path(__file__).parent))

# The gcov probe sets this in a worker that measures coverage. It returns the path of a build with
# counters to load instead, or None if the kernel is not measured.
probe: Callable[[Recipe, hooks.Kernel], Path | None] | None = None


class Library:
    """Builds `sources`, which may be globs. Each function is an attribute, as in ctypes.CDLL.

    A relative path, in `flags` too, is looked for beside the calling file, then in the working
    directory. Builds are cached by content, so a Library is cheap to make anywhere.

    With `compile_commands`, the path of a project's compile_commands.json, each source is compiled
    as the project does it, and the rest of the project is linked. `target` names the targets to
    prefer, where several have one source or define one function. `glue` are further files that the
    project does not have.
    """

    def __init__(
        self,
        sources: Location | Iterable[Location],
        flags: Flags | None = None,
        *,
        compile_commands: Location | None = None,
        target: str | Iterable[str] = (),
        glue: Location | Iterable[Location] = (),
    ) -> None:
        caller = sys._getframe(1).f_code.co_filename
        with ledger.building():
            glue_files = locate_all(glue, caller, globs=True)
            files = [*locate_all(sources, caller, globs=True), *glue_files]
            recipe = Recipe.of(files, flags or (), caller)
            if compile_commands is not None:
                database = project.find_database(compile_commands, caller)
                targets = [target] if isinstance(target, str) else list(target)
                recipe = project.with_project(recipe, database, glue_files, targets)
            elif target:
                raise invalid("target", target, "needs compile_commands")
            self._load(recipe, caller)

    def __repr__(self) -> str:
        return f"Library({list(self._recipe.sources)}, flags={list(self._recipe.flags)})"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Any:
        if name not in self._functions:
            try:
                function = self._loaded[name]
            except AttributeError:
                raise AttributeError(self._why_missing(name)) from None
            function._origin = self, name
            self._functions[name] = function
        return self._functions[name]

    def __getstate__(self) -> tuple[Any, ...]:
        """Return the recipe and the declared signatures, from which another process can load it."""
        signatures = {
            name: packed([function.argtypes, function.restype])
            for name, function in self._functions.items()
        }
        return self._recipe, self._caller, signatures

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        recipe, caller, signatures = state
        self._load(recipe, caller)
        for name, signature in signatures.items():
            self[name].argtypes, self[name].restype = unpacked(signature)

    def _load(self, recipe: Recipe, caller: str) -> None:
        """Build the recipe unless it is cached, load it, and adapt its functions' calls."""
        self._recipe = recipe
        self._caller = caller
        self._functions: dict[str, Any] = {}
        path = loadable(recipe, caller)
        try:
            self._loaded: Any = ctypes.CDLL(path)
        except OSError as error:
            cause = str(error).removeprefix(f"{path}: ")
            raise LibraryError(
                f"the library of {self._source_names()} does not load: {cause}"
            ) from None
        library_paths.add(path)
        # Each CDLL has its own class for its functions, so these patches affect no other library.
        setattr(self._loaded._FuncPtr, "__reduce__", _reduce_function)  # noqa: B010
        convert_arguments(self._loaded._FuncPtr)
        _note_calls(self._loaded, is_cuda=CUDA in dict(recipe.units).values())

    def _source_names(self) -> str:
        return ", ".join(map(os.path.basename, self._recipe.sources))

    def _why_missing(self, name: str) -> str:
        """Return the message for a missing function, with advice on how to export one."""
        compilers = dict.fromkeys(language.compiler for _, language in self._recipe.units)
        advice = "; ".join(
            compiler.export_advice.format(name) for compiler in compilers if compiler
        )
        return f"no function {name!r} in {self._source_names()}; {advice}"


def loadable(
    recipe: Recipe,
    caller: str,
    written_in: tuple[str, ...] = (),
    for_nvcc: cuda_library.ForNvcc | None = None,
) -> str:
    """Build a recipe for the chosen device, record its kernel, and return the path to load.

    `caller` is the Python file that asked for the build. If the source was extracted from other
    files, `written_in` names those files. `for_nvcc` is given for a torch extension, whose CUDA is
    built here only for the emulation.
    """
    recipe = sanitizers.without(recipe) if probe else sanitizers.loadable(recipe)
    languages = [language for _, language in recipe.units]
    linked = recipe.linked
    if CUDA not in languages:
        built = build(recipe)
    elif (chosen_device := device.choose(not for_nvcc and real_gpu.can_run(recipe))) == "emulated":
        recipe = cuda_library.linked_to_the_device(recipe)
        built = cuda_library.checked_build(recipe, for_nvcc, written_in)
    elif chosen_device == "cuda":
        built = real_gpu.build(recipe)
    else:
        raise Unavailable("CUDA needs a GPU or its emulation, and --device cpu was given")
    folders = [os.path.dirname(caller), *recipe.search_dirs]
    user_inputs = tuple(
        file
        for file in built.inputs
        if file in recipe.binaries or any(map(Path(file).is_relative_to, folders))
        if not (is_installed(file) or file.startswith(_SYSTEM_FOLDERS))
    )
    user_inputs += recipe.rest.files
    files = written_in or built.files
    searched = tuple(place for name in recipe.named_dirs for place in places_for(name, caller))
    kernel = hooks.Kernel(
        caller,
        languages[0].name,
        files,
        linked=linked,
        inputs=user_inputs,
        searched=searched,
    )
    hooks.kernels.add(kernel)
    counted_build = probe(recipe, kernel) if probe else None
    return str(counted_build or built.library)


def _note_calls(library: Any, is_cuda: bool) -> None:
    """Wrap a library's functions so that each call is noted as evidence that a kernel ran.

    In emulated CUDA only the launch of a kernel is evidence, and not the call of a host function.
    """
    plain_call = library._FuncPtr.__call__
    is_on_gpu = is_cuda and real_gpu.is_for_it(library)
    has_emulated_kernels = is_cuda and cuda_device.register(library)

    def call(function: Any, *arguments: Any) -> Any:
        run = partial(plain_call, function, *arguments)
        if is_on_gpu and function.__name__.startswith("poolcert_"):
            return run()  # These helpers are poolcert's, and `call_on_gpu` itself calls them.
        if is_on_gpu:
            run = partial(real_gpu.call_on_gpu, library, arguments, run)
        if not has_emulated_kernels:
            return ledger.launch(function.__name__, run)
        on_device = partial(cuda_library.call_on_device, function, arguments, run)
        return ledger.noting_errors(function.__name__, on_device)

    library._FuncPtr.__call__ = call


def _reduce_function(function: Any) -> tuple[Any, ...]:
    """Pickle a function as its library and name, since its address differs in each process."""
    return Library.__getitem__, function._origin
