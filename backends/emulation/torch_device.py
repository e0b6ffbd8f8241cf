"""Gives torch a CUDA device that is really the CPU, so that code for a GPU runs without one.

`emulated_gpu` patches torch, and Triton once it is imported, for the length of an import or a call.
Afterwards both are as they were.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils import cpp_extension

from .. import device
from ..native_runtime.cuda_device import Space
from . import extensions, patches, setup_builds, tensor_places, torch_cuda
from .tensor_places import Places, is_on_host, mark_on_gpu, mark_on_host, tensors_among

# What `torch.version.cuda` says if torch was built for the CPU. The emulation's C++ headers name
# the same version.
_CUDA_VERSION = "12.8"
# An op's kernels under these keys run with tensors on the GPU.
_GPU_KEYS = (torch.DispatchKey.CUDA, torch.DispatchKey.CompositeExplicitAutograd)
_original_from_numpy = torch.from_numpy
_original_compile = torch.compile


class _Emulation:
    """The patches of one `emulated_gpu` block: `start` applies them and `stack` undoes them."""

    def __init__(self, has_triton: bool) -> None:
        self.has_triton = has_triton
        self.mode = Places(self.is_strict, self._call)
        self.stack = ExitStack()

    def is_strict(self) -> bool:
        """Return whether to keep tensors on the CPU and on the GPU apart, as real torch does.

        Unless the user asked for emulation, that takes a kernel for a GPU, since code without one
        may have been written for the CPU.
        """
        return self.has_triton or extensions.any_has_kernels() or device.was_asked("emulated")

    def start(self) -> None:
        self.stack.enter_context(patches.applied(_PATCHES))
        self.stack.enter_context(extensions.guarding_tensors())
        self.stack.enter_context(setup_builds.building_on_import())
        self.stack.callback(tensor_places.addressed.clear)
        self.stack.enter_context(patches.once_imported("triton", self._emulate_triton))
        self.stack.enter_context(self.mode)

    def _emulate_triton(self) -> None:
        from .triton_device import emulated_triton

        self.stack.enter_context(emulated_triton())

    def _call(self, function: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        """Carry out a torch function. A custom op gets its CUDA kernel for tensors on the GPU."""
        is_op = isinstance(function, OpOverload | OpOverloadPacket)
        if not is_op or str(function).startswith(("aten.", "prim")):
            return function(*arguments, **named)
        packet: Any = getattr(function, "overloadpacket", function)
        tensors = tensors_among(arguments, named)
        with ExitStack() as stack:
            if not (self.is_strict() and tensors and all(map(is_on_host, tensors))):
                stack.enter_context(self._using_gpu_kernels(packet))
            return extensions.call_op(packet._qualified_op_name, function, arguments, named)

    @contextmanager
    def _using_gpu_kernels(self, packet: Any) -> Iterator[None]:
        """Make an op from torch.library run its CUDA kernel, though its tensors are the CPU's."""
        overloads = [getattr(packet, name) for name in packet.overloads()]
        with torch.library._scoped_library(overloads[0].namespace, "IMPL") as library:
            for op in overloads:
                if any(map(op.has_kernel_for_dispatch_key, _GPU_KEYS)):
                    kernel = partial(self._call_kernel, torch.library.get_kernel(op, "CUDA"))
                    # torch warns that this replaces the CPU's kernel.
                    with warnings.catch_warnings(action="ignore"):
                        library.impl(op, kernel, "CPU", with_keyset=True, allow_override=True)
            yield

    def _call_kernel(self, kernel: Any, keys: Any, *arguments: Any, **named: Any) -> Any:
        """Run a custom op's CUDA kernel with the tracking of devices turned on again."""
        # torch turns a mode off while that mode handles a call.
        with torch._C._EnableTorchFunction(), self.mode:
            return kernel.call_boxed(keys, *arguments, **named)


_current: _Emulation | None = None


@contextmanager
def emulated_gpu(has_triton: bool) -> Iterator[None]:
    """Let torch see the emulated GPU inside the block. A nested use changes nothing.

    `has_triton` says that the code holds a Triton kernel.
    """
    global _current
    if _current:
        yield
        return
    _current = _Emulation(has_triton)
    try:
        with _current.stack:
            _current.start()
            yield
    finally:
        _current = None


def as_input(tensor: Any) -> Any:
    """Put a case's input on the GPU without a copy, so that a change to it can be seen."""
    extensions.declare(tensor, Space.MANAGED, "an input")
    return mark_on_gpu(tensor)


def _compile_for_the_cpu(function: Any = None, **options: Any) -> Any:
    """Stand in for torch.compile, whose compiler would look for the real GPU."""
    if function is None:
        return partial(_compile_for_the_cpu, **options)
    if _current and _current.is_strict():
        # A compiled graph cannot hold an emulated kernel, and that kernel is what is judged.
        return function
    compiled = _without_emulation(_original_compile)(function, **options)
    if isinstance(compiled, torch.nn.Module):
        compiled.forward = _without_emulation(compiled.forward)
        return compiled
    return _without_emulation(compiled)


def _without_emulation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function`, wrapped so that the emulation is suspended while it runs."""

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        global _current
        if (emulation := _current) is None:
            return function(*arguments, **named)
        emulation.stack.close()
        _current = None
        try:
            return function(*arguments, **named)
        finally:
            _current = emulation
            emulation.start()

    return call


_PATCHES: patches.Patches = [
    (torch.cuda, torch_cuda.CUDA_MODULE),
    (torch.cuda.nvtx, torch_cuda.NVTX_MODULE),
    (torch.version, {"cuda": torch.version.cuda or _CUDA_VERSION}),
    (
        torch,
        {
            "compile": _compile_for_the_cpu,
            "from_numpy": lambda array: mark_on_host(_original_from_numpy(array)),
        },
    ),
    (cpp_extension, {"load_inline": extensions.load_inline, "load": extensions.load}),
]
