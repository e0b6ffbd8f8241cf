"""Passes arrays to and from a torch callable under test, on the device that the run has chosen.

The device is the CPU, a real GPU or the emulated one.
"""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ...reference.arrays import Array, as_dtype
from .. import library_profiles
from ..emulation.surroundings import torchs_device, with_torchs_device
from ..evidence import ledger
from ..evidence.kinds import COMPILED, Kind
from ..standalone import answer_source, tensor_source
from .array_kinds import Function, NoGradient, NumpyArrays
from .usage import Usage


class TorchArrays(NumpyArrays):
    """torch's tensors. `NumpyArrays` says what each method is for."""

    module = "torch"
    profile = library_profiles.TORCH

    def emulates(self) -> bool:
        self.library  # noqa: B018 - it raises if torch is not installed
        return torchs_device() == "emulated"

    def running(self, kernels: Sequence[Kind]) -> AbstractContextManager[Any]:
        return with_torchs_device(kernels)

    def as_function(self, target: Any) -> Function:
        """Return `target`, or for an autograd.Function, a function with its `forward`'s signature.

        Such a class is called through `apply`, which takes no keywords.
        """
        if self.library.autograd.Function not in getattr(target, "__mro__", ()):
            return target  # type: ignore[no-any-return]
        parameters = list(inspect.signature(target.forward).parameters.values())
        # Unless the class overrides `setup_context`, its `forward` takes the context first.
        if target.setup_context is self.library.autograd.Function.setup_context:
            parameters = parameters[1:]
        signature = inspect.Signature(parameters)

        def apply(*arguments: Any, **named: Any) -> Any:
            bound = signature.bind(*arguments, **named)
            bound.apply_defaults()
            return target.apply(*bound.args)

        apply.__signature__ = signature  # type: ignore[attr-defined]
        return apply

    def on_its_device(self, instance: Any) -> Any:
        is_module = isinstance(instance, self.library.nn.Module)
        return instance.cuda() if is_module and self._has_gpu_now() else instance

    def _has_gpu_now(self) -> bool:
        """Return whether torch sees a GPU. It sees the emulated GPU only inside `running`."""
        return torchs_device() != "cpu" and bool(self.library.cuda.is_available())

    def inference(self, is_on: bool) -> AbstractContextManager[Any]:
        return self.library.no_grad() if is_on else nullcontext()

    def can_fork(self, kernels: Sequence[Kind]) -> bool:
        # CUDA does not survive a fork, and each fork would take seconds to start torch.compile's
        # compiler again.
        return torchs_device() != "cuda" and COMPILED not in kernels

    def misses_custom_backward(self, y: Any) -> bool:
        """Return whether the autograd graph behind `y` has no user-written `backward`."""
        nodes = [y.grad_fn] if y.grad_fn else []
        seen = set(nodes)
        for node in nodes:
            if isinstance(node, self.library.autograd.function.BackwardCFunction):
                return False
            parents = {parent for parent, _ in node.next_functions if parent is not None} - seen
            seen |= parents
            nodes += parents
        return True

    def after_fork(self) -> None:
        self.library.set_num_threads(1)  # OpenMP would wait for threads that the fork lacks.

    def wrap(self, array: Array) -> Any:
        """Return a tensor with the array's strides, which lies where it does in its storage."""
        whole = array.base
        if not (isinstance(whole, np.ndarray) and whole.flags.c_contiguous and array.size):
            return self._on_the_device(array)
        offset = (array.ctypes.data - whole.ctypes.data) // array.itemsize
        strides = [stride // array.itemsize for stride in array.strides]
        return self._on_the_device(whole).as_strided(array.shape, strides, offset).detach()

    def _on_the_device(self, array: Array) -> Any:
        # torch cannot convert numpy's bfloat16, so the bits travel as int16.
        if array.dtype.name == "bfloat16":
            tensor = self.library.from_numpy(array.view(np.int16)).view(self.library.bfloat16)
        else:
            tensor = self.library.from_numpy(array)
        if self.emulates():
            from ..emulation.torch_device import as_input

            return as_input(tensor)
        return tensor.cuda() if torchs_device() == "cuda" else tensor

    def unwrap(self, result: Any) -> Any:
        if not self.library.is_tensor(result):
            return result
        if result.is_cpu and self._has_gpu_now():
            ledger.note_hazard("error", "returned a tensor on the CPU for inputs on the GPU")
        if result.dtype == self.library.bfloat16:
            return result.view(self.library.int16).numpy(force=True).view(as_dtype("bfloat16"))
        return result.numpy(force=True)

    def gradients(self, function: Function, arrays: Sequence[Array], dy: Array) -> Sequence[Any]:
        tensors = list(map(self.wrap, arrays))
        autograd = self.library.autograd
        inputs = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]
        y = function(*tensors)
        if not y.requires_grad:
            raise NoGradient("autograd does not reach its input")
        # Given edges and not tensors, autograd runs a custom backward with the emulation still on.
        output, *edges = map(autograd.graph.get_gradient_edge, (y, *inputs))
        return list(autograd.grad([output], edges, [self.wrap(dy)]))

    def standalone(
        self, call: str, arrays: Mapping[str, Array], inputs: Sequence[str], usage: Usage
    ) -> str:
        placed = ""
        if torchs_device() != "cpu" and not usage.on_the_cpu:
            placed = ".to('cuda' if torch.cuda.is_available() else 'cpu')"
        lines = ["import torch"]
        lines += [
            f"{name} = {tensor_source(name, array)}{placed}" for name, array in arrays.items()
        ]
        if usage.inference and not inputs:
            lines.append("torch.set_grad_enabled(False)")
        return "\n".join([*lines, answer_source(call, inputs, [*arrays.values()][-1])])


TORCH = TorchArrays()
