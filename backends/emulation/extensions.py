"""Stands in for torch's `load_inline` and `load`, and wraps the calls of what they load.

While the GPU is emulated, an extension's CUDA is built as host C++ and linked to the emulated
device, which checks each memory access. So before each call, the device is told which memory the
tensors have. Each call is also noted in the ledger, the record that shows whether a kernel ran.
"""

import ctypes
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any, NamedTuple

import torch

from ..evidence import kinds, ledger
from ..native_runtime import cuda_device
from ..native_runtime.cuda_device import Space
from ..paths import locate_all
from .extension_builds import Sources, build_extension, with_python_line_numbers
from .tensor_places import is_on_host, is_reachable, mark_on_host, tensors_among, tensors_in

Texts = str | Iterable[str] | None


class _Extension(NamedTuple):
    library: ctypes.CDLL
    has_kernels: bool  # whether it has a `__global__` function
    moves_tensors: bool  # whether its C++ may move tensors between the devices, unseen by us


_loaded: list[_Extension] = []
_extension_by_op: dict[str, _Extension] = {}  # for the ops that extensions add to torch.ops
_is_guarding = False


def load_inline(
    name: str,
    cpp_sources: Texts = None,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: Texts = None,
    **options: Any,
) -> ModuleType | str:
    """Build and load an extension from strings, as torch's function of this name does."""
    caller = sys._getframe(1).f_code.co_filename
    cuda, cpp = (
        [with_python_line_numbers(text, caller) for text in _as_list(texts)]
        for texts in (cuda_sources, cpp_sources)
    )
    if functions is not None:
        bindings = "".join(f'm.def("{function}", {function}); ' for function in _as_list(functions))
        cpp.append(f'#line 1 "bindings"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {bindings}}}')
    joined = ("\n".join(cuda),) if cuda else ()
    return _load(Sources(name, joined, tuple(cpp), _flags(options), caller, (caller,)))


def load(name: str, sources: Texts, **options: Any) -> ModuleType | str:
    """Build and load an extension from files, as torch's function of this name does."""
    caller = sys._getframe(1).f_code.co_filename
    return load_files(name, locate_all(_as_list(sources), caller), caller, options)


def load_files(
    name: str, files: tuple[str, ...], caller: str, options: dict[str, Any]
) -> ModuleType | str:
    """Build and load an extension from absolute paths, for the Python file `caller`."""
    cuda = tuple(f"#include {json.dumps(file)}" for file in files if file.endswith(".cu"))
    cpp = tuple(f"#include {json.dumps(file)}" for file in files if not file.endswith(".cu"))
    return _load(Sources(name, cuda, cpp, _flags(options), caller, files))


def any_has_kernels() -> bool:
    """Return whether this process has loaded an extension that has a CUDA kernel."""
    return any(extension.has_kernels for extension in _loaded)


@contextmanager
def guarding_tensors() -> Iterator[None]:
    """Make new tensors inside the block come poisoned, and end at a guard page.

    The allocator is part of each extension's library, so this takes effect only once one is loaded.
    """
    _set_guarding(True)
    try:
        yield
    finally:
        _set_guarding(False)


def call_op(name: str, op: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
    """Call an op of torch.ops, which an extension may have added."""
    if name not in _extension_by_op:
        return op(*arguments, **named)
    return _call(_extension_by_op[name], name.partition("::")[2], op, *arguments, **named)


def declare(tensor: Any, space: Space, name: str) -> None:
    """Tell the emulated device who may touch a tensor's memory, and its name for reports."""
    storage = tensor.untyped_storage()
    cuda_device.declare(
        storage, storage.data_ptr(), storage.nbytes(), tensor.element_size(), space, name
    )


def _set_guarding(is_on: bool) -> None:
    """Switch torch's allocator to the guarding one or back, and remember that for later loads."""
    global _is_guarding
    _is_guarding = is_on
    if _loaded:
        _loaded[0].library.poolcert_guard_tensors(is_on)


def _as_list(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(map(str, texts or ()))


def _flags(options: dict[str, Any]) -> tuple[str, ...]:
    """Return the user's defines and include folders. Other flags only tune the code."""
    given = (*_as_list(options.get("extra_cflags")), *_as_list(options.get("extra_cuda_cflags")))
    folders = (
        f"-I{os.path.abspath(path)}" for path in _as_list(options.get("extra_include_paths"))
    )
    kept = (flag for flag in given if flag.startswith(("-D", "-U", "-I")))
    # Our header has pybind11, which needs all of Python's API.
    return (*(flag for flag in kept if "Py_LIMITED_API" not in flag), *folders)


@cache  # A torch module may load its extension each time that it is constructed.
def _load(sources: Sources) -> ModuleType | str:
    """Build and load an extension, and return its module, with each function wrapped.

    Return the library's path instead if the extension only adds ops to torch.ops.
    """
    built = build_extension(sources)
    earlier_ops = set(torch._C._dispatch_get_all_op_names())
    library = ctypes.CDLL(built.path)
    extension = _Extension(library, cuda_device.register(library), built.moves_tensors)
    _loaded.append(extension)
    _set_guarding(_is_guarding)
    for op in set(torch._C._dispatch_get_all_op_names()) - earlier_ops:
        name = op.partition(".")[0]  # without the overload
        _extension_by_op[name] = extension
        kinds.extension_names.add(f"torch.ops.{name.replace('::', '.')}")
    if not hasattr(library, f"PyInit_{sources.name}"):
        return built.path
    spec = importlib.util.spec_from_file_location(sources.name, built.path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name, function in inspect.getmembers(module, inspect.isbuiltin):
        setattr(module, name, wraps(function)(partial(_call, extension, name, function)))
    return module


def _call(
    extension: _Extension, name: str, function: Callable[..., Any], /, *arguments: Any, **named: Any
) -> Any:
    """Call an extension's function, and note the evidence that its code ran.

    If the extension has CUDA kernels, only their launches are evidence, and the device reports
    those. Otherwise the call itself is.
    """
    run = partial(function, *arguments, **named)
    if extension.has_kernels:
        for number, argument in enumerate((*arguments, *named.values()), 1):
            for tensor in tensors_in(argument):
                space = Space.HOST if is_on_host(tensor) else Space.DEVICE
                if extension.moves_tensors or (space is Space.HOST and is_reachable(tensor)):
                    space = Space.MANAGED
                declare(tensor, space, f"argument {number} of {name}()")
        with cuda_device.calling(knows_all_memory=_is_guarding):
            return ledger.noting_errors(name, run)
    result = ledger.launch(name, run)
    inputs = tensors_among(arguments, named)
    if inputs and all(map(is_on_host, inputs)):
        for tensor in tensors_in(result):
            mark_on_host(tensor)
    return result
