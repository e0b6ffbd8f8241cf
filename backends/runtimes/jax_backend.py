"""The `jax` backend: JAX under `jit`, with `vjp` for the gradients.

`--set device=gpu` picks a platform. Most of its methods are made from the table in `jax_ops.py`.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

# This keeps XLA to one thread. XLA reads it as its first device starts.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")

import jax
import numpy as np
from jax import numpy as jnp

from ...reference import ChannelPool, Concat
from ...reference.arrays import DTYPES, Array, Shape
from ..base import Backend
from ..errors import Unavailable
from ..library_profiles import JAX
from .jax_ops import OPS, WITHOUT_GRADIENT, channel_pool, why_not
from .methods import as_method
from .onnx_backend import concat_limit

Function = Callable[..., jax.Array]

# The most inputs of concat. With a thousand, compiling its gradient can outlast a timeout.
_MOST_INPUTS = 300


def _forward(function: Function) -> Callable[..., Array]:
    """Return the backend's method for an op, given its JAX function."""
    return as_method(lambda self, arrays, p: self._run(partial(function, p=p), *arrays))


def _backward(function: Function) -> Callable[..., Any]:
    """Return the backend's method for an op's gradient, given the op's JAX function."""

    def method(self: "Jax", arrays: list[Array], p: Any) -> Any:
        *inputs, dy = arrays
        cotangents = self._gradient(lambda xs: function(*xs, p=p), tuple(inputs), dy)
        # JAX gives the dtype float0 to the gradient of an index or a condition, which has none.
        gradients = tuple(array for array in cotangents if array.dtype != jax.dtypes.float0)
        return gradients if len(gradients) > 1 else gradients[0]

    return as_method(method)


class Jax(Backend):
    dtypes = DTYPES
    layouts = ("BCW", "BWC", "BCHW", "BHWC", "BCDHW", "BDHWC")
    profiles = (JAX,)
    max_cases = 10_000  # every shape is compiled
    sources = ()  # the kernels are in a binary

    def __init__(self, device: str = "cpu") -> None:
        try:
            self._device = jax.devices(device)[0]
        except RuntimeError as error:
            raise Unavailable(f"jax has no device {device}: {error}") from error

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        return len(shapes) <= _MOST_INPUTS and why_not(op, p, shapes) is None

    def environment(self) -> dict[str, str]:
        device = f"{self._device.platform} ({self._device.device_kind})"
        return {"jax": jax.__version__, "device": device} | concat_limit(_MOST_INPUTS)

    channel_pool = _forward(channel_pool)

    def channel_unpool(self, x: Array, y: Array, dy: Array, p: ChannelPool) -> Array:
        return np.asarray(self._gradient(partial(channel_pool, p=p), x, dy))

    def concat(self, xs: Sequence[Array], p: Concat) -> Array:
        return np.asarray(self._run(partial(jnp.concatenate, axis=p.axis), xs))

    def concat_backward(self, xs: Sequence[Array], dy: Array, p: Concat) -> Any:
        return self._gradient(partial(jnp.concatenate, axis=p.axis), tuple(xs), dy)

    def _gradient(self, function: Function, x: Any, dy: Array) -> Any:
        """Return the gradient with respect to `x`, which is an array or a tuple of arrays."""
        return self._run(lambda x, dy: jax.vjp(function, x)[1](dy)[0], x, dy)

    def _run(self, function: Function, *arguments: Any) -> Any:
        """Compile and run a function on the device, and return its results as numpy arrays."""
        # Without x64, JAX narrows float64 and int64 to 32 bits.
        with jax.enable_x64(True), jax.default_device(self._device):
            return jax.tree.map(np.array, jax.jit(function)(*arguments))


for _op, _function in OPS.items():
    setattr(Jax, _op, _forward(_function))
    if _op not in WITHOUT_GRADIENT:
        setattr(Jax, f"{_op}_backward", _backward(_function))
