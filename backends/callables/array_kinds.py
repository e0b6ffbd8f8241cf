"""The kinds of array that a callable takes. Each imports its library when it is first used."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from ...reference import Profile
from ...reference.arrays import Array, as_dtype
from ..base import Unavailable
from ..evidence.watchers import COMPILED, Kind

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

    def emulates(self, kernels: Sequence[Kind]) -> bool:
        """Whether code that holds these kinds of kernel is shown a GPU that is not there."""
        return False

    def running(self, kernels: Sequence[Kind]) -> AbstractContextManager[Any]:
        """Surrounds the import and each call of code that holds these kinds of kernel."""
        return nullcontext()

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
    profile = Profile("keras", nan="any", half_sums="native", subnormals="flush")


class JaxArrays(NumpyArrays):
    module = "jax"
    profile = Profile("jax", half_sums="native", subnormals="flush")

    def wrap(self, array: Array) -> Any:
        return self.library.numpy.array(array)

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        every = self.library.vjp(function, *map(self.wrap, arrays))[1](self.wrap(dy))
        return [one for one, array in zip(every, arrays, strict=True) if array.dtype.kind != "b"]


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

    def emulates(self, kernels: Sequence[Kind]) -> bool:
        # torch.compile does not work on the emulated GPU, and needs none.
        return not self.has_gpu and tuple(kernels) != (COMPILED,)

    def running(self, kernels: Sequence[Kind]) -> AbstractContextManager[Any]:
        if not self.emulates(kernels):
            return nullcontext()
        from ..emulation.torch_device import emulated_gpu

        return emulated_gpu()

    def inference(self, is_on: bool) -> AbstractContextManager[Any]:
        return self.library.no_grad() if is_on else nullcontext()

    def can_fork(self, kernels: Sequence[Kind]) -> bool:
        # Each copy would start the compiler again, which takes seconds.
        return not self.has_gpu and COMPILED not in kernels

    def misses_custom_backward(self, y: Any) -> bool:
        nodes = [y.grad_fn] if y.grad_fn else []
        seen = set(nodes)
        for node in nodes:
            if isinstance(node, self.library.autograd.function.BackwardCFunction):
                return False
            earlier = {one for one, _ in node.next_functions if one is not None} - seen
            seen |= earlier
            nodes += earlier
        return True

    def after_fork(self) -> None:
        self.library.set_num_threads(1)  # OpenMP would wait for threads that were not copied

    def wrap(self, array: Array) -> Any:
        if array.dtype.name == "bfloat16":
            tensor = self.library.from_numpy(array.view(np.int16)).view(self.library.bfloat16)
        else:
            tensor = self.library.from_numpy(array)
        return tensor.cuda() if self.has_gpu else tensor

    def unwrap(self, result: Any) -> Any:
        if not self.library.is_tensor(result):
            return result
        if result.dtype == self.library.bfloat16:
            return result.view(self.library.int16).numpy(force=True).view(as_dtype("bfloat16"))
        return result.numpy(force=True)

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        tensors, autograd = list(map(self.wrap, arrays)), self.library.autograd
        inputs = [one.requires_grad_() for one in tensors if one.is_floating_point()]
        if not (y := function(*tensors)).requires_grad:
            raise NoGradient
        # Given edges and not tensors, autograd runs a custom backward with the emulation still on.
        output, *edges = map(autograd.graph.get_gradient_edge, (y, *inputs))
        return list(autograd.grad([output], edges, [self.wrap(dy)]))


_JAX = JaxArrays()
TORCH = TorchArrays()
KINDS = {"numpy": NumpyArrays(), "keras": KerasArrays(), "tinygrad": TinygradArrays()}
KINDS |= {"jax": _JAX, "flax": _JAX, "torch": TORCH}
