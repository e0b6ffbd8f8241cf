"""The patches that make each kind of kernel report its launches.

A patch stays for the life of the process, and changes nothing outside a call under test.
"""

import ctypes
import gc
import inspect
from collections.abc import Callable, Iterator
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

library_paths: set[str] = set()  # of each Library that this process has loaded


# By name, whether a numba function has only ever been given sizes and arrays of indices.
is_helper: dict[str, bool] = {}


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Send calls of a function or method to `wrapper`, which gets the original first."""
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **named: wrapper(original, *args, **named)))


@cache
def watch_triton() -> bool:
    def run(original: Any, kernel: Any, /, *args: Any, **named: Any) -> Any:
        start = partial(original, kernel, *args, **named)
        return start() if named.get("warmup") else ledger.launch(kernel.fn.__name__, start)

    def set_grid(original: Any, builder: Any, *blocks: int) -> None:
        ledger.note_grid(*blocks)
        original(builder, *blocks)

    if find_spec("triton"):  # without it the kernel cannot run, which the cases will show
        interpreter = import_module("triton.runtime.interpreter")
        _wrap(import_module("triton.runtime.jit").JITFunction, "run", run)
        _wrap(interpreter.InterpretedFunction, "run", run)
        _wrap(interpreter.InterpreterBuilder, "set_grid_dim", set_grid)
    return True


def _arrays_in(arguments: tuple[Any, ...]) -> Iterator[Any]:
    """Yield all but the settings, since any other object may hold an array."""
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _arrays_in(argument)
        elif not (argument is None or isinstance(argument, int | str | np.integer)):
            yield argument


@cache
def watch_numba() -> bool:
    def call(original: Any, function: Any, *args: Any, **named: Any) -> Any:
        start = partial(original, function, *args, **named)
        name, arrays = function.__name__, list(_arrays_in((*args, *named.values())))
        if is_helper.get(name, True):
            is_helper[name] = all(getattr(one, "dtype", None) in _INDEX_TYPES for one in arrays)
        return ledger.launch(name, start) if arrays else start()

    def load(original: Any, cache: Any, *args: Any) -> Any:
        """numba's cache holds the values that globals had, and misses edits to other files."""
        is_users = is_in_a_project(cache._py_func.__code__.co_filename)
        return None if is_users and ledger.is_open() else original(cache, *args)

    if not find_spec("numba") or import_module("numba").config.DISABLE_JIT:
        return False
    _wrap(import_module("numba.core.registry").CPUDispatcher, "__call__", call)
    _wrap(import_module("numba.core.caching").Cache, "load_overload", load)
    return True


@cache
def watch_numba_cuda() -> bool:
    def launch(original: Any, kernel: Any, *args: Any, **named: Any) -> Any:
        start = partial(original, kernel, *args, **named)
        is_helper = getattr(kernel, "_device", False)  # which only a kernel calls
        return start() if is_helper else ledger.launch(kernel.py_func.__name__, start)

    def simulate(*args: Any, **named: Any) -> Any:
        hooks.emulated.add(_SIMULATED)
        hooks.emulated_calls += 1
        return launch(*args, **named)

    if find_spec("numba") and import_module("numba").config.ENABLE_CUDASIM:
        _wrap(import_module("numba.cuda.simulator.kernel").FakeCUDAKernel, "__call__", simulate)
    elif find_spec("numba"):
        _wrap(import_module("numba.cuda.dispatcher").CUDADispatcher, "call", launch)
    return True


@cache
def watch_torch_compile() -> bool:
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
        _wrap(graphs, "call_user_compiler", compile_graph)
        _wrap(import_module("torch._dynamo.convert_frame"), "exceeds_recompile_limit", check_limit)
        import_module("torch._dynamo").reset()  # what was compiled before would not report
    return True


@cache
def watch_extensions() -> bool:
    """For those that torch itself builds. The emulation watches the ones that it builds."""

    def load(original: Any, *args: Any, **named: Any) -> Any:
        return _watched_extension(original(*args, **named))

    if find_spec("torch"):
        builder = import_module("torch.utils.cpp_extension")
        _wrap(builder, "_import_module_from_library", load)
        # torch keeps the names of the extensions that it has loaded, and not the modules.
        if names := tuple(builder.JIT_EXTENSION_VERSIONER.entries):
            for module in (one for one in gc.get_objects() if type(one) is ModuleType):
                if Path(vars(module).get("__file__") or "").name.startswith(names):
                    _watched_extension(module)
    return True


def _watched_extension(module: Any) -> Any:
    """Make a call of any of a native module's functions count as a launch."""

    def call(original: Any, *args: Any, **named: Any) -> Any:
        return ledger.launch(original.__name__, partial(original, *args, **named))

    if isinstance(module, ModuleType):
        for name, _ in inspect.getmembers(module, inspect.isbuiltin):
            _wrap(module, name, call)
    return module


@cache
def watch_providers() -> bool:
    """onnxruntime gives the CPU each node that the chosen provider does not take, in silence."""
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
        # To list all of them is to choose none.
        has_chosen = providers and list(providers) != runtime.get_available_providers()
        chosen = providers[0] if has_chosen else _CPU_PROVIDER
        session.poolcert_fallback = why_not_on(chosen, partial(original, session, path_or_bytes))
        if session.poolcert_fallback:
            ledger.fall_back(session.poolcert_fallback, is_foreign=True)
        original(session, path_or_bytes, sess_options, providers, *args, **named)

    def why_not_on(provider: Any, load: Callable[..., None]) -> str:
        name = provider if isinstance(provider, str) else provider[0]
        if name == _CPU_PROVIDER or not ledger.is_judged():
            return ""
        if name not in runtime.get_available_providers():
            return f"onnxruntime has no {name}"
        strict = runtime.SessionOptions()
        strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            load(strict, [provider], enable_fallback=False)
        except Exception as error:  # any other one comes back when the session itself is loaded
            if "fallback to CPU EP" in str(error) or "NOT_IMPLEMENTED" in str(error):
                return f"{name} does not take the node, and would leave it to the CPU"
        return ""

    def run(original: Any, session: Any, *args: Any, **named: Any) -> Any:
        if (reason := getattr(session, "poolcert_fallback", "")) and ledger.is_judged():
            ledger.fall_back(reason, is_foreign=True)
            raise RuntimeError(reason)  # a crash on the CPU would not be the provider's
        return ledger.launch(ONNXRUNTIME, partial(original, session, *args, **named))

    _wrap(runtime.InferenceSession, "__init__", start)
    for method in ("run", "run_with_ort_values", "run_with_iobinding"):
        _wrap(runtime.InferenceSession, method, run)
    return True


_watched_prototypes: set[type] = set()


def watch_pointers() -> bool:
    """A Library reports calls of its own functions. These are calls through a pointer into one."""

    def call(original: Any, pointer: Any, *args: Any) -> Any:
        start = partial(original, pointer, *args)
        return ledger.launch("a function pointer", start) if _is_in_a_library(pointer) else start()

    for prototype in set(ctypes._c_functype_cache.values()) - _watched_prototypes:  # type: ignore[attr-defined]
        _wrap(prototype, "__call__", call)
        _watched_prototypes.add(prototype)
    return True


def _is_in_a_library(pointer: Any) -> bool:
    found = library_and_offset(ctypes.cast(pointer, ctypes.c_void_p).value or 0)
    return found is not None and found[0] in library_paths
