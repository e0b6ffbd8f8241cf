"""A CUDA device for torch that is really the CPU. torch is itself again after each call."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import cpp_extension

from . import extensions

_GPU, _CPU = torch.device("cuda", 0), torch.device("cpu")
_UNINITIALIZED = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)
_ANSWERS: dict[Any, Callable[..., Any]] = {
    torch.Tensor.is_cuda.__get__: lambda tensor: True,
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
        result = function(*arguments, **named)
        if function in _UNINITIALIZED and result.is_floating_point():
            result.detach().fill_(math.nan)  # so that an element that is never written shows
        return result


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
        enter(extensions.guarding_tensors())
        if "triton" in sys.modules:
            from .triton_interpreter import checked_interpreter

            enter(checked_interpreter())
        enter(_OnTheCpu())
        yield
