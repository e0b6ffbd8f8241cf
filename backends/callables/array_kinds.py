"""The kinds of array that a callable takes. Each imports its library when it is first used."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from ...reference import Profile
from ...reference.arrays import Array
from ...reference.profiles import PROFILES
from ..errors import Unavailable
from ..evidence.kinds import Kind
from ..library_profiles import JAX

Function = Callable[..., Any]


class NoGradient(Exception):
    def __str__(self) -> str:
        return "autograd does not reach its input"


class NumpyArrays:
    module = "numpy"
    profile = Profile("canonical")

    @cached_property
    def library(self) -> Any:
        try:
            return importlib.import_module(self.module)
        except ModuleNotFoundError as error:
            raise Unavailable(f"{error.name} is not installed") from error

    def emulates(self) -> bool:
        """Whether the code is shown a GPU that is not there."""
        return False

    def running(self, kernels: Sequence[Kind]) -> AbstractContextManager[Any]:
        """Surrounds the import and each call of code that holds these kinds of kernel."""
        return nullcontext()

    def as_function(self, target: Function) -> Function:
        """Return what is to be called in place of a class that is never instantiated."""
        return target

    def on_its_device(self, instance: Any) -> Any:
        """Return an instance of a class under test, with its weights where the inputs are."""
        return instance

    def inference(self, is_on: bool) -> AbstractContextManager[Any]:
        return nullcontext()

    def can_fork(self, kernels: Sequence[Kind]) -> bool:
        """Whether the library still works in a copy of this process, which has no threads."""
        return type(self) is NumpyArrays

    def misses_custom_backward(self, y: Any) -> bool:
        """Whether the gradient of `y` is known to come from the library's own rules alone."""
        return False

    def after_fork(self) -> None:
        """Called in such a copy."""

    def wrap(self, array: Array) -> Any:
        return array

    def unwrap(self, result: Any) -> Any:
        return np.asarray(result) if hasattr(result, "__array__") else result

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        """Return those of the float arrays."""
        raise NoGradient


class KerasArrays(NumpyArrays):
    profile = PROFILES["keras"]


class JaxArrays(NumpyArrays):
    module = "jax"
    profile = JAX

    def wrap(self, array: Array) -> Any:
        return self.library.numpy.array(array)

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        every = self.library.vjp(function, *map(self.wrap, arrays))[1](self.wrap(dy))
        return [one for one, array in zip(every, arrays, strict=True) if array.dtype.kind != "b"]


class FlaxArrays(JaxArrays):
    # Its maximum pads with -inf, so a window of -inf alone may give its gradient to no cell.
    profile = Profile("flax", half_sums="native", subnormals="flush", max_start="neg_inf")


class TinygradArrays(NumpyArrays):
    module = "tinygrad"
    profile = PROFILES["tinygrad"]

    def wrap(self, array: Array) -> Any:
        return self.library.Tensor(array.copy())

    def unwrap(self, result: Any) -> Any:
        return result.numpy()

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        inputs = list(map(self.wrap, arrays))
        return list(function(*inputs).gradient(*inputs, gradient=self.wrap(dy)))


KINDS = {"numpy": NumpyArrays(), "keras": KerasArrays(), "tinygrad": TinygradArrays()}
KINDS |= {"jax": JaxArrays(), "flax": FlaxArrays()}
