"""A CUDA device for torch that is really the CPU. torch is itself again after each call."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.overrides import TorchFunctionMode
from torch.utils import cpp_extension

from ..base import Unavailable
from ..errors import describe_error
from . import extensions

_GPU, _CPU = torch.device("cuda", 0), torch.device("cpu")
_CUDA_VERSION = "12.8"
# How torch says that some part of torch.cuda looked for a real device.
_NO_REAL_GPU = ("Torch not compiled with CUDA", "Found no NVIDIA driver", "No CUDA GPUs")
_UNINITIALIZED = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)
_ANSWERS: dict[Any, Callable[..., Any]] = {
    torch.Tensor.is_cuda.__get__: lambda tensor: True,
    torch.Tensor.is_cpu.__get__: lambda tensor: False,
    torch.Tensor.device.__get__: lambda tensor: _GPU,
    torch.Tensor.cuda: lambda tensor, *device, **options: tensor,
}
_PROPERTIES = SimpleNamespace(
    name="emulated", major=8, minor=0, multi_processor_count=4, total_memory=1 << 33
)
_CUDA_MODULE: dict[str, Any] = {
    "is_available": lambda: True,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "set_device": lambda device: None,
    "synchronize": lambda device=None: None,
    "device": lambda device: nullcontext(),
    "get_device_properties": lambda device=None: _PROPERTIES,
    "get_device_capability": lambda device=None: (_PROPERTIES.major, _PROPERTIES.minor),
    "get_device_name": lambda device=None: _PROPERTIES.name,
}


class _OnTheCpu(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), named: Any = None
    ) -> Any:
        if function in _ANSWERS:
            return _ANSWERS[function](*arguments, **named or {})
        if function is torch.Tensor.to or function is torch._C._nn._parse_to:
            arguments = [_CPU if _is_gpu(one) else one for one in arguments]
        named = {key: _CPU if _is_gpu(one) else one for key, one in (named or {}).items()}
        with _using_cuda_kernels(function):
            result = function(*arguments, **named)
        if function in _UNINITIALIZED and result.is_floating_point():
            result.detach().fill_(math.nan)  # so that an element that is never written shows
        return result


@contextmanager
def _using_cuda_kernels(function: object) -> Iterator[None]:
    """Make an op from torch.library run its CUDA kernel, though its tensors are the CPU's."""
    is_op = isinstance(function, OpOverload | OpOverloadPacket)
    if not is_op or str(function).startswith(("aten.", "prim")):
        yield
        return
    packet: Any = getattr(function, "overloadpacket", function)
    overloads = [getattr(packet, name) for name in packet.overloads()]
    with torch.library._scoped_library(overloads[0].namespace, "IMPL") as library:
        for op in overloads:
            if op.has_kernel_for_dispatch_key(torch.DispatchKey.CUDA):
                kernel = partial(_call_kernel, torch.library.get_kernel(op, "CUDA"))
                with warnings.catch_warnings(action="ignore"):  # about replacing the CPU's kernel
                    library.impl(op, kernel, "CPU", with_keyset=True, allow_override=True)
        yield


def _call_kernel(kernel: Any, keys: Any, *arguments: Any, **named: Any) -> Any:
    # torch turns a mode off while that mode handles a call.
    with torch._C._EnableTorchFunction(), _OnTheCpu():
        return kernel.call_boxed(keys, *arguments, **named)


def _is_gpu(argument: object) -> bool:
    return isinstance(argument, str | torch.device) and str(argument).startswith("cuda")


@contextmanager
def emulated_gpu() -> Iterator[None]:
    with ExitStack() as stack:
        enter = stack.enter_context
        enter(mock.patch.multiple(torch.cuda, **_CUDA_MODULE))
        enter(
            mock.patch.multiple(
                cpp_extension, load_inline=extensions.load_inline, load=extensions.load
            )
        )
        enter(mock.patch.object(torch.version, "cuda", torch.version.cuda or _CUDA_VERSION))
        enter(extensions.guarding_tensors())
        if "triton" in sys.modules:
            from .triton_interpreter import checked_interpreter

            enter(checked_interpreter())
        enter(_OnTheCpu())
        try:
            yield
        except (AssertionError, RuntimeError) as error:
            if not str(error).startswith(_NO_REAL_GPU):
                raise
            cause = describe_error(error)
            raise Unavailable(f"it needs a part of CUDA that is not emulated: {cause}") from error
