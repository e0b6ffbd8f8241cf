"""The patches that make each kind of kernel report its launches to the ledger.

The ledger is the record of one call under test, from which the judge learns that a kernel ran. Each
`watch_` function belongs to a `Kind` in kinds.py, and returns whether such code is compiled in this
process. A patch stays for the life of the process, and changes nothing outside a call under test.
"""

import ctypes
import fcntl
import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial, wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .. import hooks
from ..errors import is_in_a_project
from ..native_runtime.source_lines import library_and_offset
from . import ledger

ONNXRUNTIME = "onnxruntime"  # what a session's run is called in a ledger
_SIMULATED = "numba.cuda ran in its simulator, which looks for no race and compiles nothing"
_INDEX_TYPES = (np.int32, np.int64)
_CPU_PROVIDER = "CPUExecutionProvider"
_RECOMPILE_LIMIT = (
    "torch.compile reached its limit on recompiling, after which new calls run eagerly; raise "
    "torch._dynamo.config.recompile_limit and accumulated_recompile_limit, and give --time"
)

library_paths: set[str] = set()  # the file of each Library that this process has loaded

# For each numba function, by name: whether it has only ever been given sizes and arrays of indices.
# Such a function is a helper and not the kernel, so no call is required to run it.
is_helper: dict[str, bool] = {}


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Patch `owner.name` so that each call becomes `wrapper(original, *args, **named)`."""
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **named: wrapper(original, *args, **named)))


@cache
def watch_triton() -> bool:
    """Report each launch of a Triton kernel, and its grid if it is interpreted."""

    def run(original: Any, kernel: Any, /, *args: Any, **named: Any) -> Any:
        start = partial(original, kernel, *args, **named)
        if named.get("warmup"):  # A warm-up only compiles the kernel.
            return start()
        return ledger.launch(kernel.fn.__name__, start)

    def set_grid(original: Any, builder: Any, *blocks: int) -> None:
        ledger.note_grid(*blocks)
        original(builder, *blocks)

    if find_spec("triton"):  # Without Triton the kernel cannot run, which the cases will show.
        interpreter = import_module("triton.runtime.interpreter")
        wrap(import_module("triton.runtime.jit").JITFunction, "run", run)
        wrap(interpreter.InterpretedFunction, "run", run)
        wrap(interpreter.InterpreterBuilder, "set_grid_dim", set_grid)
    return True


def _possible_arrays(arguments: tuple[Any, ...]) -> Iterator[Any]:
    """Yield each argument that is not None, an integer or a string, inside tuples too.

    Any other object may hold an array.
    """
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _possible_arrays(argument)
        elif not (argument is None or isinstance(argument, int | str | np.integer)):
            yield argument


@cache
def watch_numba() -> bool:
    """Report each call of a numba function on an array, and bypass numba's cache on disk."""

    def call(original: Any, function: Any, *args: Any, **named: Any) -> Any:
        start = partial(original, function, *args, **named)
        name = function.__name__
        arrays = list(_possible_arrays((*args, *named.values())))
        if is_helper.get(name, True):
            is_helper[name] = all(getattr(array, "dtype", None) in _INDEX_TYPES for array in arrays)
        return ledger.launch(name, start) if arrays else start()

    def load(original: Any, cache: Any, *args: Any) -> Any:
        """Load none of the user's functions from numba's cache during a call under test.

        The cache holds the values that globals once had, and misses edits to other files.
        """
        is_users = is_in_a_project(cache._py_func.__code__.co_filename)
        return None if is_users and ledger.is_open() else original(cache, *args)

    def save(original: Any, cache: Any, *args: Any) -> None:
        """Let one worker write at a time, or the index may give a signature another's code."""
        with ExitStack() as stack:
            with suppress(OSError):  # Some file systems have no locks.
                source = stack.enter_context(open(cache._py_func.__code__.co_filename, "rb"))
                fcntl.flock(source, fcntl.LOCK_EX)
            original(cache, *args)

    if not find_spec("numba") or import_module("numba").config.DISABLE_JIT:
        return False
    wrap(import_module("numba.core.registry").CPUDispatcher, "__call__", call)
    wrap(import_module("numba.core.caching").Cache, "load_overload", load)
    wrap(import_module("numba.core.caching").Cache, "save_overload", save)
    return True


@cache
def watch_numba_cuda() -> bool:
    """Report each launch of a numba.cuda kernel, on a GPU or in numba's simulator."""

    def launch(original: Any, kernel: Any, *args: Any, **named: Any) -> Any:
        start = partial(original, kernel, *args, **named)
        # Only a kernel calls a device function, so such a call is no launch.
        is_device_function = getattr(kernel, "_device", False)
        return start() if is_device_function else ledger.launch(kernel.py_func.__name__, start)

    def simulate(*args: Any, **named: Any) -> Any:
        hooks.emulated.add(_SIMULATED)
        hooks.emulated_calls += 1
        return launch(*args, **named)

    if find_spec("numba") and import_module("numba").config.ENABLE_CUDASIM:
        wrap(import_module("numba.cuda.simulator.kernel").FakeCUDAKernel, "__call__", simulate)
    elif find_spec("numba"):
        wrap(import_module("numba.cuda.dispatcher").CUDADispatcher, "call", launch)
    return True


@cache
def watch_torch_compile() -> bool:
    """Report each run of a compiled graph, and a fallback once torch stops recompiling."""

    def compile_graph(original: Any, *args: Any) -> Any:
        compiled = ledger.noting_errors("torch.compile", partial(original, *args))
        return lambda *inputs: ledger.launch("the compiled graph", partial(compiled, *inputs))

    def check_limit(original: Any, *args: Any) -> Any:
        is_exceeded, limit = original(*args)
        if is_exceeded:
            ledger.fall_back(_RECOMPILE_LIMIT, is_for_good=True)
        return is_exceeded, limit

    if find_spec("torch"):
        graphs = import_module("torch._dynamo.output_graph").OutputGraph
        wrap(graphs, "call_user_compiler", compile_graph)
        wrap(import_module("torch._dynamo.convert_frame"), "exceeds_recompile_limit", check_limit)
        # Graphs that were compiled before the patch would not report, so they are discarded.
        import_module("torch._dynamo").reset()
    return True


@cache
def watch_extensions() -> bool:
    """Report each call into an extension that torch itself builds, or has already loaded.

    The emulation watches the extensions that it builds.
    """

    def load(original: Any, *args: Any, **named: Any) -> Any:
        return _watched_extension(original(*args, **named))

    if find_spec("torch"):
        builder = import_module("torch.utils.cpp_extension")
        wrap(builder, "_import_module_from_library", load)
        # torch keeps the names of the extensions that it has loaded, and not the modules.
        if names := tuple(builder.JIT_EXTENSION_VERSIONER.entries):
            modules = (tracked for tracked in gc.get_objects() if type(tracked) is ModuleType)
            for module in modules:
                if Path(vars(module).get("__file__") or "").name.startswith(names):
                    _watched_extension(module)
    return True


def _watched_extension(module: Any) -> Any:
    """Make a call of any of a native module's functions count as a launch."""

    def call(original: Any, *args: Any, **named: Any) -> Any:
        return ledger.launch(original.__name__, partial(original, *args, **named))

    if isinstance(module, ModuleType):
        for name, _ in inspect.getmembers(module, inspect.isbuiltin):
            wrap(module, name, call)
    return module


@cache
def watch_providers() -> bool:
    """Report each run of an onnxruntime session, and a fallback if its provider is not used.

    onnxruntime silently gives the CPU each node that the chosen provider does not take.
    """
    if not find_spec("onnxruntime"):
        return True
    runtime = import_module("onnxruntime")

    def start(
        original: Any,
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        *args: Any,
        **named: Any,
    ) -> None:
        # A list of all available providers chooses none of them.
        has_chosen = providers and list(providers) != runtime.get_available_providers()
        chosen = providers[0] if has_chosen else _CPU_PROVIDER
        session.poolcert_fallback = fallback_reason(
            chosen, partial(original, session, path_or_bytes)
        )
        if session.poolcert_fallback:
            ledger.fall_back(session.poolcert_fallback, is_foreign=True)
        original(session, path_or_bytes, sess_options, providers, *args, **named)

    def fallback_reason(provider: Any, load: Callable[..., None]) -> str:
        """Return why `provider` would not run the whole model, or "" if it would."""
        name = provider if isinstance(provider, str) else provider[0]
        if name == _CPU_PROVIDER or not ledger.is_judged():
            return ""
        if name not in runtime.get_available_providers():
            return f"onnxruntime has no {name}"
        strict = runtime.SessionOptions()
        strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            load(strict, [provider], enable_fallback=False)
        except Exception as error:
            # Any other error is raised again when the session itself is loaded.
            if "fallback to CPU EP" in str(error) or "NOT_IMPLEMENTED" in str(error):
                return f"{name} does not take the node, and would leave it to the CPU"
        return ""

    def run(original: Any, session: Any, *args: Any, **named: Any) -> Any:
        if (reason := getattr(session, "poolcert_fallback", "")) and ledger.is_judged():
            ledger.fall_back(reason, is_foreign=True)
            raise RuntimeError(reason)  # A crash on the CPU would not be the provider's fault.
        return ledger.launch(ONNXRUNTIME, partial(original, session, *args, **named))

    wrap(runtime.InferenceSession, "__init__", start)
    for method in ("run", "run_with_ort_values", "run_with_iobinding"):
        wrap(runtime.InferenceSession, method, run)
    return True


_watched_prototypes: set[type] = set()


def watch_pointers() -> bool:
    """Report each call through a ctypes function pointer that points into a Library.

    A Library reports only calls of its own attributes. This function is not cached, since each new
    prototype is a new class to patch.
    """

    def call(original: Any, pointer: Any, *args: Any) -> Any:
        start = partial(original, pointer, *args)
        return ledger.launch("a function pointer", start) if _is_in_a_library(pointer) else start()

    for prototype in set(ctypes._c_functype_cache.values()) - _watched_prototypes:  # type: ignore[attr-defined]
        wrap(prototype, "__call__", call)
        _watched_prototypes.add(prototype)
    return True


def _is_in_a_library(pointer: Any) -> bool:
    location = library_and_offset(ctypes.cast(pointer, ctypes.c_void_p).value or 0)
    return location is not None and location[0] in library_paths
