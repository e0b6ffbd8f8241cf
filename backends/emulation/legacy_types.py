"""Stands in for torch.cuda.FloatTensor and its relatives on the emulated GPU.

Older torch code calls these types to make tensors, and tests tensors against them.
"""

from typing import Any

import torch

_NAMES = ("Half", "BFloat16", "Float", "Double", "Bool", "Byte", "Char", "Short", "Int", "Long")


class LegacyType(type):
    """The metaclass of such a type, which answers both `isinstance` and a call."""

    on_cpu: Any  # the same type for the CPU

    def __instancecheck__(cls, tensor: Any) -> bool:
        return bool(torch.is_tensor(tensor) and tensor.is_cuda and tensor.dtype == cls.on_cpu.dtype)

    def __call__(cls, *arguments: Any, **named: Any) -> Any:
        return cls.on_cpu(*arguments).cuda()


TYPES = {
    f"{name}Tensor": LegacyType(f"{name}Tensor", (), {"on_cpu": getattr(torch, f"{name}Tensor")})
    for name in _NAMES
}


def named_by(argument: Any) -> LegacyType | None:
    """Return the CUDA type that an argument of `Tensor.type` names, or None."""
    if isinstance(argument, str) and argument.startswith("torch.cuda."):
        return TYPES.get(argument.removeprefix("torch.cuda."))
    return argument if isinstance(argument, LegacyType) else None
