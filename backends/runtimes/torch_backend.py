"""PyTorch's functional ops, with autograd for the gradients. `--set device=cuda` picks a device."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from ...reference import Concat, Profile, Unpool
from ...reference.arrays import DTYPES, Array, Shape
from ..base import Backend, Unavailable, Unsupported
from .torch_ops import OPS, max_pool_indices, max_unpool, why_not

Function = Callable[..., Tensor]


def _forward(function: Function) -> Callable[["Torch", Array, Any], Array]:
    return lambda self, x, p: self._apply(function, p, x)


def _backward(function: Function) -> Callable[["Torch", Array, Array, Any], Array]:
    return lambda self, x, dy, p: self._gradients(partial(function, p=p), [x], dy, p)[0]


class Torch(Backend):
    dtypes = DTYPES
    layouts = ("BCW", "BWC", "BCHW", "BHWC", "BCDHW", "BDHWC")
    # Its notes on numerical accuracy promise no wider accumulator for these ops.
    profiles = (Profile("torch", empty_window="unspecified", half_sums="native"),)
    strided = True
    sources = ()  # the kernels are in a binary

    def __init__(self, device: str = "cpu") -> None:
        self._device = torch.device(device)
        try:
            torch.empty(1, device=self._device)
        except (AssertionError, RuntimeError, ImportError) as error:
            reason = str(error).splitlines()[0]
            raise Unavailable(f"torch has no device {device}: {reason}") from error
        self._threads = torch.get_num_threads()
        torch.set_num_threads(1)

    def close(self) -> None:
        torch.set_num_threads(self._threads)

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        return why_not(op.removesuffix("_backward"), p, shapes, dtype) is None

    def environment(self) -> dict[str, str]:
        device = str(self._device)
        if self._device.type == "cuda":
            device += f" ({torch.cuda.get_device_name(self._device)})"
        elif self._device.type == "cpu":
            device += f" ({torch.backends.cpu.get_cpu_capability()})"
        return {"torch": str(torch.__version__), "device": device}

    max_pool_indices = _forward(max_pool_indices)

    def max_unpool(self, x: Array, indices: Array, p: Unpool) -> Array:
        return self._apply(max_unpool, p, x, indices)

    def max_unpool_backward(self, x: Array, indices: Array, dy: Array, p: Unpool) -> Array:
        unpool = partial(max_unpool, indices=self._tensor(indices, p), p=p)
        return self._gradients(unpool, [x], dy, p)[0]

    def concat(self, xs: Sequence[Array], p: Concat) -> Array:
        return _array(torch.cat([self._tensor(x, p) for x in xs], p.axis), p)

    def concat_backward(self, xs: Sequence[Array], dy: Array, p: Concat) -> tuple[Array, ...]:
        return self._gradients(lambda *tensors: torch.cat(tensors, p.axis), xs, dy, p)

    def _apply(self, function: Function, p: Any, *arrays: Array) -> Array:
        with _refusing_missing_kernels():
            return _array(function(*(self._tensor(array, p) for array in arrays), p=p), p)

    def _gradients(
        self, function: Function, xs: Sequence[Array], dy: Array, p: Any
    ) -> tuple[Array, ...]:
        inputs = [self._tensor(x, p).requires_grad_() for x in xs]
        with _refusing_missing_kernels():
            gradients = torch.autograd.grad(function(*inputs), inputs, self._tensor(dy, p))
        return tuple(_array(gradient, p) for gradient in gradients)

    def _tensor(self, array: Array, p: Any) -> Tensor:
        """The same memory, so channels-last data is a channels_last tensor, as in a model."""
        if min(array.strides, default=0) < 0:
            raise Unsupported("a tensor has no negative strides")
        with warnings.catch_warnings(action="ignore"):  # about read-only arrays
            if array.dtype == ml_dtypes.bfloat16:
                tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
            else:
                tensor = torch.from_numpy(array)
        return (tensor.movedim(-1, 1) if _is_channels_last(p) else tensor).to(self._device)


for _op, _function in OPS.items():
    setattr(Torch, _op, _forward(_function))
    setattr(Torch, f"{_op}_backward", _backward(_function))


@contextmanager
def _refusing_missing_kernels() -> Iterator[None]:
    """Which types an op has kernels for depends on the device."""
    try:
        yield
    except NotImplementedError as error:
        raise Unsupported(str(error)) from error


def _array(tensor: Tensor, p: Any) -> Array:
    tensor = (tensor.movedim(1, -1) if _is_channels_last(p) else tensor).cpu()
    if tensor.dtype == torch.bfloat16:
        values: Array = tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return values
    return np.asarray(tensor.numpy())


def _is_channels_last(p: Any) -> bool:
    return getattr(p, "layout", "").endswith("C")
