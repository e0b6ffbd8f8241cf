"""The kinds of array that a callable takes. Each imports its library when it is first used."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from ...reference import Profile
from ...reference.arrays import Array
from ..base import Unavailable

Function = Callable[..., Any]


class NumpyArrays:
    module = "numpy"
    profile = Profile("canonical")

    @cached_property
    def library(self) -> Any:
        try:
            return importlib.import_module(self.module)
        except ModuleNotFoundError as error:
            raise Unavailable(f"{error.name} is not installed") from error

    def running(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def wrap(self, array: Array) -> Any:
        return array

    def unwrap(self, result: Any) -> Any:
        return np.asarray(result) if hasattr(result, "__array__") else result

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        """Those of the float arrays. Empty if the library cannot differentiate the function."""
        return ()


class KerasArrays(NumpyArrays):
    profile = Profile("keras", nan="any", half_sums="native", subnormals="flush")


class JaxArrays(NumpyArrays):
    module = "jax"
    profile = Profile("jax", half_sums="native", subnormals="flush")

    def wrap(self, array: Array) -> Any:
        return self.library.numpy.array(array)

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        every = self.library.vjp(function, *map(self.wrap, arrays))[1](self.wrap(dy))
        return [one for one, array in zip(every, arrays, strict=True) if array.dtype.kind == "f"]


class TinygradArrays(NumpyArrays):
    module = "tinygrad"
    profile = Profile(
        "tinygrad", last_window="drop_all", nan="any", ties="split", empty_window="unspecified"
    )

    def wrap(self, array: Array) -> Any:
        return self.library.Tensor(array.copy())

    def unwrap(self, result: Any) -> Any:
        return result.numpy()

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        inputs = list(map(self.wrap, arrays))
        return list(function(*inputs).gradient(*inputs, gradient=self.wrap(dy)))


class TorchArrays(NumpyArrays):
    module = "torch"
    profile = Profile("torch", empty_window="unspecified", half_sums="native")

    @cached_property
    def has_gpu(self) -> bool:
        return bool(self.library.cuda.device_count())

    def running(self) -> AbstractContextManager[Any]:
        if self.has_gpu:
            return nullcontext()
        from ..emulation.torch_device import emulated_gpu

        return emulated_gpu()

    def wrap(self, array: Array) -> Any:
        tensor = self.library.from_numpy(array)
        return tensor.cuda() if self.has_gpu else tensor

    def unwrap(self, result: Any) -> Any:
        return result.numpy(force=True) if self.library.is_tensor(result) else result

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        tensors, autograd = list(map(self.wrap, arrays)), self.library.autograd
        inputs = [one.requires_grad_() for one in tensors if one.is_floating_point()]
        if not (y := function(*tensors)).requires_grad:
            return ()
        # Given edges and not tensors, autograd runs a custom backward with the emulation still on.
        output, *edges = map(autograd.graph.get_gradient_edge, (y, *inputs))
        return list(autograd.grad([output], edges, [self.wrap(dy)]))


_JAX = JaxArrays()
TORCH = TorchArrays()
KINDS = {"numpy": NumpyArrays(), "keras": KerasArrays(), "tinygrad": TinygradArrays()}
KINDS |= {"jax": _JAX, "flax": _JAX, "torch": TORCH}
