"""The `torch` backend: PyTorch's functional ops, with autograd for the gradients.

`--set device=cuda` picks a device, and `--set engine=qnnpack` the quantised kernels. `--set
import=mine` first imports a module, which may add a device, kernels or a compiler, and `--set
compile=NAME` runs each op through that compiler. The methods are made from `torch_ops.py`.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from ...reference import Concat
from ...reference.arrays import DTYPES, Array, Shape, is_float
from .. import open_sizes
from ..base import Backend
from ..errors import Unavailable, Unsupported
from ..evidence import ledger
from ..evidence.holdings import kinds_of_op
from ..evidence.kinds import Kind
from ..library_profiles import TORCH
from ..standalone import answer_source, import_source, tensor_source
from .methods import as_method
from .torch_extensions import Compiler, import_watched
from .torch_ops import OPS, WITHOUT_GRADIENT, why_not
from .torch_source import Recording

Function = Callable[..., Tensor]
_FUNCTIONS = OPS | WITHOUT_GRADIENT


def _method(op: str) -> Callable[..., Any]:
    """Return the backend's method for an op or its gradient."""

    def method(self: "Torch", arrays: list[Any], p: Any) -> Any:
        is_list = isinstance(p, Concat)
        answers = self._answers(op, [*arrays[0], *arrays[1:]] if is_list else arrays, p)
        return answers if answers[1:] or op == "concat_backward" else answers[0]

    return as_method(method)


class Torch(Backend):
    dtypes = DTYPES
    layouts = ("BCW", "BWC", "BCHW", "BHWC", "BCDHW", "BDHWC")
    profiles = (TORCH,)
    strided = True
    sources = ()  # the kernels are in a binary

    def __init__(
        self, device: str = "cpu", engine: str = "", compile: str = "", **more: str
    ) -> None:
        # `import` is a keyword of Python's, and so cannot be the name of an argument.
        location = more.pop("import", "")
        super().__init__(**more)
        self._module: ModuleType | None
        self._module, kernels = import_watched(location) if location else (None, 0)
        self._compiler = Compiler(compile, self._module) if compile else None
        self._compiler_name = compile
        self._tests_added_kernels = bool(location) and not compile and device == "cpu"
        if self._tests_added_kernels and not kernels:
            raise Unavailable(
                f"importing {location} has registered no Python kernel for an aten op, so nothing "
                "would show that its code ran; give --set device=NAME or --set compile=NAME too"
            )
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
        about = {"torch": str(torch.__version__), "device": device, "quantised engine": engine}
        imported = f", after importing {self._module.__name__}" if self._module else ""
        if self._compiler:
            about["taken for"] = f"torch.compile with the backend {self._compiler_name}{imported}"
        elif self._module:
            about["taken for"] = f"torch{imported}"
        if "taken for" in about:
            about["not tested"] = "type promotion; alpha; graphs of more than one op"
        return about

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        # This class calls torch.compile only on request, and then asks for the evidence itself.
        subclasses = cls.__mro__[: cls.__mro__.index(Torch)]
        return kinds_of_op(subclasses, op) if subclasses else ()

    def _may_lack(self, op: str) -> bool:
        is_untraceable = bool(self._compiler) and op.startswith("quantized_")
        return is_untraceable or bool(self._module and not self._compiler)

    def _compiles_slowly(self) -> bool:
        return bool(self._compiler)

    def _answers(self, op: str, arrays: Sequence[Array], p: Any) -> tuple[Array, ...]:
        """Return the op's result, or for a backward op the gradient of each float input."""
        function = partial(_FUNCTIONS[op.removesuffix("_backward")], p=p)
        if self._compiler:
            return self._compiled_answers(self._compiler, op, function, arrays, p)
        try:
            return self._run(op, function, arrays, p)
        finally:
            if self._tests_added_kernels and not ledger.has_run():
                raise Unsupported("torch's own kernels would answer")

    def _run(
        self, op: str, function: Function, arrays: Sequence[Array], p: Any
    ) -> tuple[Array, ...]:
        tensors = [self._tensor(array, p) for array in arrays]
        with _refusing_missing_kernels():
            if not op.endswith("_backward"):
                return (_array(function(*tensors), p),)
            dy = tensors.pop()
            inputs = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]
            gradients = torch.autograd.grad(function(*tensors), inputs, dy)
        return tuple(_array(gradient, p) for gradient in gradients)

    def _compiled_answers(
        self, compiler: Compiler, op: str, function: Function, arrays: Sequence[Array], p: Any
    ) -> tuple[Array, ...]:
        """Run the op in torch itself, to write down its calls, and then through the compiler."""
        if op.startswith("quantized_"):
            raise Unsupported("torch.compile takes no quantised tensors")
        recorded = _Recorded(function)
        try:
            ledger.note_hosts_answer("torch", self._run(op, recorded, arrays, p))
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported(f"torch itself raises {type(error).__name__}") from error
        inputs = arrays[:-1] if op.endswith("_backward") else arrays
        is_open = open_sizes.has_open_sizes(inputs, p) and inputs is arrays
        if is_open:
            ledger.note_remark(open_sizes.remark(inputs))
            # Other cases are there to find what goes wrong in this call.
            with suppress(Exception), ledger.unjudged():
                compiler.run(
                    recorded.source,
                    [self._tensor(open_sizes.enlarged(array), p) for array in inputs],
                    is_open,
                )
        answers = self._run(
            op, lambda *tensors: compiler.run(recorded.source, tensors, is_open), arrays, p
        )
        if not ledger.has_run():
            ledger.fall_back("torch.compile gave the compiler no graph")
        return answers

    def _standalone(
        self, op: str, names: Sequence[str], arrays: Sequence[Array], p: Any, usage: int
    ) -> str:
        is_backward = op.endswith("_backward")
        inputs = list(names[:-1] if is_backward else names)
        recorded = _Recorded(partial(_FUNCTIONS[op.removesuffix("_backward")], p=p), inputs)
        with suppress(Exception):  # An error may be the finding.
            self._run(op, recorded, arrays, p)
        lines = ["import torch"]
        module_lines, module = import_source(self._module) if self._module else ("", "")
        lines += [module_lines, recorded.source]
        if op.startswith("quantized_"):
            lines.append(f"torch.backends.quantized.engine = {torch.backends.quantized.engine!r}")
        moved, back = (".movedim(-1, 1)", ".movedim(1, -1)") if _is_channels_last(p) else ("", "")
        placed = "" if self._device.type == "cpu" else f".to({str(self._device)!r})"
        if self._compiler:
            is_open = not is_backward and open_sizes.has_open_sizes(arrays, p)
            name = self._compiler_name
            backend = repr(name) if self._compiler.is_registered else f"{module}.{name}"
            lines.append(f"f = torch.compile(f, backend={backend}, dynamic={is_open})")
            if is_open:
                larger = (
                    tensor_source(open_sizes.enlarged_source(name, array), array) + moved + placed
                    for name, array in zip(names, arrays, strict=True)
                )
                lines.append(f"f({', '.join(larger)})  # another shape first")
        for name, array in zip(names, arrays, strict=True):
            lines.append(f"{name} = {tensor_source(name, array)}{moved}{placed}")
        floats = [
            name for name, array in zip(inputs, arrays, strict=False) if is_float(array.dtype)
        ]
        call = f"f({', '.join(inputs)})"
        lines.append(answer_source(call, floats if is_backward else (), arrays[-1], back))
        return "\n".join(filter(None, lines))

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


for _op in (*_FUNCTIONS, *(f"{op}_backward" for op in OPS)):
    setattr(Torch, _op, _method(_op))


class _Recorded:
    """A function of tensors that keeps, in `source`, the calls of torch that it last made."""

    def __init__(self, function: Function, names: Sequence[str] = ()) -> None:
        self._function = function
        self._names = names
        self.source = ""

    def __call__(self, *tensors: Tensor) -> Tensor:
        names = self._names or [f"x{number}" for number in range(len(tensors))]
        result = None
        try:
            with Recording(dict(zip(names, tensors, strict=True))) as recording:
                result = self._function(*tensors)
                return result
        finally:
            self.source = recording.function_source(result)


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
