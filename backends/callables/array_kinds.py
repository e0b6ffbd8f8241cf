"""The kinds of array that a callable under test takes, one class for each library.

Each class converts between numpy's arrays and the library's, takes gradients, and names the
library's profile (its answer to each convention). It imports the library on first use. torch's
class is in torch_arrays.py.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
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
from .usage import Usage

Function = Callable[..., Any]


class NoGradient(Exception):
    """The library cannot differentiate the callable. The message says why."""


class NumpyArrays:
    """numpy's arrays. It is also the base of the other kinds, which override what differs."""

    module = "numpy"
    profile = Profile("canonical")

    @cached_property
    def library(self) -> Any:
        """Import and return the library. Raises Unavailable if it is not installed."""
        try:
            return importlib.import_module(self.module)
        except ModuleNotFoundError as error:
            raise Unavailable(f"{error.name} is not installed") from error

    def emulates(self) -> bool:
        """Return whether the code under test runs on an emulated GPU."""
        return False

    def running(self, kernels: Sequence[Kind]) -> AbstractContextManager[Any]:
        """Return the context for each call of code that holds these kinds of kernel."""
        return nullcontext()

    def as_function(self, target: Function) -> Function:
        """Return `target`, or the function to call if it is a class that is never instantiated."""
        return target

    def on_its_device(self, instance: Any) -> Any:
        """Return an instance of a class under test, with its weights where the inputs are."""
        return instance

    def inference(self, is_on: bool) -> AbstractContextManager[Any]:
        """Return a context in which, if `is_on`, the library records no gradients."""
        return nullcontext()

    def can_fork(self, kernels: Sequence[Kind]) -> bool:
        """Return whether the library works in a fork of this process, which lacks its threads."""
        return type(self) is NumpyArrays

    def misses_custom_backward(self, y: Any) -> bool:
        """Return whether the gradient of `y` is known to bypass every user-written `backward`."""
        return False

    def after_fork(self) -> None:
        """Prepare the library for use in a fork of this process."""

    def wrap(self, array: Array) -> Any:
        """Return a numpy array as one of the library's."""
        return array

    def unwrap(self, result: Any) -> Any:
        """Return a callable's result as a numpy array, or unchanged if it is no array."""
        return np.asarray(result) if hasattr(result, "__array__") else result

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        """Return the gradient of each float input, given `dy`, the gradient of the output."""
        raise NoGradient(f"{self.module} has no autograd")

    def standalone(
        self, call: str, arrays: Mapping[str, Array], inputs: Sequence[str], usage: Usage
    ) -> str:
        """Return Python that leaves in `got` the result of a call, or the gradients of `inputs`."""
        return f"got = np.asarray({call})"


class KerasArrays(NumpyArrays):
    profile = PROFILES["keras"]


class JaxArrays(NumpyArrays):
    module = "jax"
    profile = JAX

    def wrap(self, array: Array) -> Any:
        return self.library.numpy.array(array)

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        _, backward = self.library.vjp(function, *map(self.wrap, arrays))
        pairs = zip(backward(self.wrap(dy)), arrays, strict=True)
        return [gradient for gradient, array in pairs if array.dtype.kind != "b"]

    def standalone(
        self, call: str, arrays: Mapping[str, Array], inputs: Sequence[str], usage: Usage
    ) -> str:
        lines = ["import jax", *(f"{name} = jax.numpy.array({name})" for name in arrays)]
        names = ", ".join(inputs)
        gradients = f"jax.vjp(lambda {names}: {call}, {names})[1](dy){'[0]' * (len(inputs) == 1)}"
        return "\n".join(
            [*lines, f"got = jax.tree.map(np.asarray, {gradients if inputs else call})"]
        )


class FlaxArrays(JaxArrays):
    # flax's maximum pads with -inf, so a window of only -inf may give its gradient to no cell.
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

    def standalone(
        self, call: str, arrays: Mapping[str, Array], inputs: Sequence[str], usage: Usage
    ) -> str:
        lines = ["import tinygrad", *(f"{name} = tinygrad.Tensor({name})" for name in arrays)]
        answer = f"{call}.gradient({inputs[0]}, gradient=dy)[0]" if inputs else call
        return "\n".join([*lines, f"got = {answer}.numpy()"])


# By the first part of an API's name.
KINDS = {
    "numpy": NumpyArrays(),
    "keras": KerasArrays(),
    "tinygrad": TinygradArrays(),
    "jax": JaxArrays(),
    "flax": FlaxArrays(),
}
