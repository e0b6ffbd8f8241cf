"""The `torch` backend: PyTorch's functional ops, with autograd for the gradients.

`--set device=cuda` picks a device, and `--set engine=qnnpack` the quantised kernels. Most of its
methods are made from the tables in `torch_ops.py`.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from ...reference import Concat
from ...reference.arrays import DTYPES, Array, Shape
from ..base import Backend
from ..errors import Unavailable, Unsupported
from ..library_profiles import TORCH
from .methods import as_method
from .torch_ops import OPS, WITHOUT_GRADIENT, why_not

Function = Callable[..., Tensor]


def _forward(function: Function) -> Callable[..., Array]:
    """Return the backend's method for an op, given its torch function."""
    return as_method(lambda self, arrays, p: self._apply(function, p, *arrays))


def _backward(function: Function) -> Callable[..., Any]:
    """Return the backend's method for an op's gradient, given the op's torch function."""

    def method(self: "Torch", arrays: list[Array], p: Any) -> Any:
        *inputs, dy = arrays
        gradients = self._gradients(partial(function, p=p), inputs, dy, p)
        return gradients if len(gradients) > 1 else gradients[0]

    return as_method(method)


class Torch(Backend):
    dtypes = DTYPES
    layouts = ("BCW", "BWC", "BCHW", "BHWC", "BCDHW", "BDHWC")
    profiles = (TORCH,)
    strided = True
    sources = ()  # the kernels are in a binary

    def __init__(self, device: str = "cpu", engine: str = "") -> None:
        quantized = torch.backends.quantized
        if engine and engine not in quantized.supported_engines:
            raise Unavailable(
                f"torch has no engine {engine}, only {', '.join(quantized.supported_engines)}"
            )
        self._device = torch.device(device)
        try:
            torch.empty(1, device=self._device)
        except (AssertionError, RuntimeError, ImportError) as error:
            reason = str(error).splitlines()[0]
            raise Unavailable(f"torch has no device {device}: {reason}") from error
        # Both settings belong to the process, so `close` restores them.
        self._threads_before = torch.get_num_threads()
        self._engine_before = quantized.engine
        quantized.engine = engine or self._engine_before
        torch.set_num_threads(1)

    def close(self) -> None:
        torch.set_num_threads(self._threads_before)
        torch.backends.quantized.engine = self._engine_before

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        return why_not(op.removesuffix("_backward"), p, shapes, dtype) is None

    def environment(self) -> dict[str, str]:
        device = str(self._device)
        if self._device.type == "cuda":
            device += f" ({torch.cuda.get_device_name(self._device)})"
        elif self._device.type == "cpu":
            device += f" ({torch.backends.cpu.get_cpu_capability()})"
        engine = torch.backends.quantized.engine
        return {"torch": str(torch.__version__), "device": device, "quantised engine": engine}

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
        """Return the gradient with respect to each floating-point input."""
        tensors = [self._tensor(x, p) for x in xs]
        inputs = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]
        with _refusing_missing_kernels():
            gradients = torch.autograd.grad(function(*tensors), inputs, self._tensor(dy, p))
        return tuple(_array(gradient, p) for gradient in gradients)

    def _tensor(self, array: Array, p: Any) -> Tensor:
        """Return an array as a tensor on the device, with the channels second.

        The strides are kept, so channels-last data is a channels_last tensor, as in a model.
        """
        if min(array.strides, default=0) < 0:
            raise Unsupported("a tensor has no negative strides")
        with warnings.catch_warnings(action="ignore"):  # about read-only arrays
            if array.dtype == ml_dtypes.bfloat16:
                tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
            else:
                tensor = torch.from_numpy(array)
        return (tensor.movedim(-1, 1) if _is_channels_last(p) else tensor).to(self._device)


for _op, _function in (OPS | WITHOUT_GRADIENT).items():
    setattr(Torch, _op, _forward(_function))
for _op, _function in OPS.items():
    setattr(Torch, f"{_op}_backward", _backward(_function))


@contextmanager
def _refusing_missing_kernels() -> Iterator[None]:
    """Turn torch's error for a missing kernel into a refusal.

    `supports` cannot know of these, since the dtypes that an op has kernels for depend on the
    device.
    """
    try:
        yield
    except NotImplementedError as error:
        raise Unsupported(str(error)) from error


def _array(tensor: Tensor, p: Any) -> Array:
    """Return a tensor as a numpy array in the case's layout. This undoes `Torch._tensor`."""
    tensor = (tensor.movedim(1, -1) if _is_channels_last(p) else tensor).cpu()
    if tensor.dtype == torch.bfloat16:
        values: Array = tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return values
    return np.asarray(tensor.numpy())


def _is_channels_last(p: Any) -> bool:
    return getattr(p, "layout", "").endswith("C")
