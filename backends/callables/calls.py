"""Calls a function or module under test as the API that it imitates would be called.

A case has numpy arrays and parameters, `p`. This module turns them into the library's arrays and
the API's arguments, and turns the result back. "Promises" are what the callable's source declares,
such as a `backward`. The ledger records whether a kernel ran, or a fallback answered.
"""

import inspect
import re
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...reference import Roi
from ...reference.arrays import Array, Shape, is_float
from ...reference.signatures import POSITIONS
from .. import hooks
from ..errors import LoadError, Unsupported, place_of
from ..evidence import ledger
from .api_model import REQUIRED, Api
from .array_kinds import KINDS
from .promises import Promises
from .torch_arrays import TORCH
from .usage import Usage

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
# Matches a check that an array is contiguous, or its message, but not the error of torch's `view`.
_ASKS_FOR_CONTIGUITY = re.compile(r"contiguous(?! subspaces)", re.IGNORECASE)
# A module is not called first on a changed copy of an array with more elements than this.
_MOST_COPIED = 1 << 22


class Call(NamedTuple):
    """The arguments after the arrays, and how the callable is used."""

    named: dict[str, Any]
    usage: Usage


class Caller:
    """Calls one callable as one API.

    Making a Caller raises LoadError if the callable's signature does not fit the API.
    """

    def __init__(self, name: str, target: Callable[..., Any], api: Api, promises: Promises) -> None:
        self.api = api.named_for(target)
        self.promises = promises
        self.kind = TORCH if api.library == "torch" else KINDS[api.library]
        self.target = self.kind.as_function(target)
        self.is_class = inspect.isclass(self.target)
        self.name = name if self.target is target else f"{name}.apply"
        self.parameters: dict[str, inspect.Parameter] = {}  # those after the arrays
        self.through_kwargs: list[str] = []  # the API's arguments that go to its **kwargs
        self.last_operand: inspect.Parameter | None = None  # if its signature shows one
        self.has_out = api.has_out and not self.is_class
        self._takes_other_shapes = bool(api.layout) and len(api.shapes) == 1
        self._read_signature()

    def arguments(self, op: str, p: Any, tuples: Collection[str]) -> dict[str, Any]:
        """Return a value for each of the API's arguments that the callable has.

        A size that is equal on all axes is passed as one number, unless `tuples` names it.
        """
        named = {}
        for name, argument in self.api.arguments.items():
            if name in self.parameters:
                value = argument.value(p)
                is_one_number = argument.per_axis and len(set(value)) == 1 and name not in tuples
                named[name] = value[0] if is_one_number else value
        for variant, (name, value) in self.api.variants.items():
            if name not in self.parameters:
                continue
            if variant == op.removesuffix("_backward"):
                named[name] = value(p)
            elif self.parameters[name].default is inspect.Parameter.empty:
                named[name] = None
        return named

    def call(
        self, op: str, arrays: Sequence[Any], p: Any, call: Call, out: Array | None = None
    ) -> Any:
        """Run an op on numpy arrays and return numpy arrays, as a backend's method does."""
        is_list = self.api.op == "concat"
        inputs = [*arrays[0], *arrays[1:]] if is_list else list(arrays)
        dy = inputs.pop() if op.endswith("_backward") else None
        try:
            with (
                nullcontext() if call.usage.on_the_cpu else self.kind.running(self.promises.kernels)
            ):
                if dy is None:
                    y = self._forward(op, inputs, p, call, out)
                    has_int32_indices = op in POSITIONS and getattr(y, "dtype", None) == np.int32
                    return y.astype(np.int64) if has_int32_indices else y
                function = self._as_array_function(op, inputs, p, call)
                if isinstance(p, Roi):  # The boxes have no gradient.
                    function = partial(_with_boxes, function, self.kind.wrap(inputs.pop()))
                gradients = tuple(map(self.kind.unwrap, self._gradients(function, inputs, dy)))
                return gradients[0] if len(gradients) == 1 and not is_list else gradients
        except NotImplementedError as error:
            raise Unsupported(str(error)) from error
        except Exception as error:
            if _refuses_a_view(error, [*inputs, dy, out]):
                raise Unsupported(f"it asks for contiguous arrays ({place_of(error)})") from error
            raise

    def _forward(self, op: str, inputs: list[Any], p: Any, call: Call, out: Array | None) -> Any:
        """Return the callable's result. What it writes to `out`, or in place, is in that array."""
        if self.api.is_in_place:
            inputs[0] = out = _writable(inputs[0])
        # An output that is also an input must be the very same object.
        arrays = {id(array): array for array in (*inputs, out) if isinstance(array, np.ndarray)}
        wrapped = {key: self.kind.wrap(array) for key, array in arrays.items()}
        if out is not None and not self.api.is_in_place:
            call = call._replace(named={**call.named, "out": wrapped[id(out)]})
        function = self._as_array_function(op, inputs, p, call)
        with self.kind.inference(call.usage.inference):
            result = function(*(wrapped.get(id(value), value) for value in inputs))
            if out is None:
                return self.kind.unwrap(result)
            written = self.kind.unwrap(wrapped[id(out)])
            if written.shape == out.shape and not np.may_share_memory(written, out):
                out[...] = written  # A real GPU has worked on a copy.
            return out if self.api.is_in_place else self.kind.unwrap(result)

    def call_source(self, op: str, p: Any, shapes: Sequence[Shape], call: Call) -> str:
        """Return the call as the user would write it."""
        named = [f"{key}={value!r}" for key, value in call.named.items()]
        if self.api.op == "concat":
            arrays = "xs"
        elif self._needs_abs(p):
            arrays = "abs(x)"
        elif isinstance(p, Roi):
            arrays = "x, boxes"
        elif self.api.op == "broadcast_prelu":
            arrays = "a, b.reshape(-1)"
        else:
            arrays = {1: "x", 2: "a, b"}.get(len(shapes), "condition, a, b")
        is_inference = call.usage.inference and self.api.library == "torch"
        if self.is_class:
            mode = ".eval()" if is_inference else ""
            text = f"{self.name}({', '.join(named)}){mode}({arrays})"
        else:
            text = f"{self.name}({', '.join([arrays, *named])})"
        if is_inference and not op.endswith("_backward"):
            text += " under torch.no_grad()"
        if call.usage.on_the_cpu:
            text += ", with tensors on the CPU"
        if self.is_class and call.usage.earlier:
            earlier = call.usage.earlier if self._takes_other_shapes else "other values"
            text += f", after a call of the same instance on {earlier}"
        return text

    def standalone(
        self,
        op: str,
        names: Sequence[str],
        arrays: Sequence[Array],
        p: Any,
        call: Call,
        prefix: str,
    ) -> str:
        """Return Python that makes the call on numpy's arrays, and leaves the answer in `got`.

        `prefix` is the name of the callable's module, with a dot.
        """
        is_backward = op.endswith("_backward")
        inputs = list(names[:-1] if is_backward else names)
        operands = ", ".join(f"abs({name})" if self._needs_abs(p) else name for name in inputs)
        if self.api.op == "concat":
            operands = f"[{operands}]"
        elif self.api.op == "broadcast_prelu":
            operands += ".reshape(-1)"
        named = dict(call.named)
        words = [repr(value) for value in self._take_positional(named)]
        words += [f"{key}={value!r}" for key, value in named.items()]
        target = prefix + self.name
        if self.is_class:
            mode = ".eval()" if call.usage.inference and hasattr(self.target, "eval") else ""
            text = f"{target}({', '.join(words)}){mode}({operands})"
        else:
            text = f"{target}({', '.join([operands, *words])})"
        if op == self.api.indices:
            text += "[1]"
        elif self.api.indices or self.api.op == "min_axes":
            text = f"(y[0] if isinstance(y := {text}, (tuple, list)) else y)"
        differentiated = inputs[:1] if isinstance(p, Roi) else inputs
        floats = [
            name
            for name, array in zip(differentiated, arrays, strict=False)
            if is_float(array.dtype)
        ]
        return self.kind.standalone(
            text, dict(zip(names, arrays, strict=True)), floats if is_backward else (), call.usage
        )

    def _take_positional(self, named: dict[str, Any]) -> list[Any]:
        """Remove from `named` the arguments that must go by position, and return their values."""
        return [
            named.pop(name, parameter.default)
            for name, parameter in self.parameters.items()
            if parameter.kind is parameter.POSITIONAL_ONLY
        ]

    def _gradients(self, function: Callable[..., Any], inputs: list[Array], dy: Array) -> Any:
        """Return the inputs' gradients, and note a fallback if its own `backward` is bypassed."""
        promises = self.promises

        def forward(*arrays: Any) -> Any:
            y = function(*arrays)
            if promises.has_backward and self.kind.misses_custom_backward(y):
                ledger.fall_back("its own backward did not run, and autograd answered")
            return y

        differentiate = partial(self.kind.gradients, forward, inputs, dy)
        # With no kernel to show a launch, the `backward` itself is the code that has to run.
        if promises.has_backward and not (promises.kernels or promises.backward_kernels):
            return ledger.launch("backward", differentiate)
        return differentiate()

    def _as_array_function(
        self, op: str, inputs: list[Array], p: Any, call: Call
    ) -> Callable[..., Any]:
        """Return the callable as a function of its arrays alone, with one result.

        If the usage asks for an earlier call of the same instance, that call is made here.
        """
        apply = self._with_arguments(call)
        is_small = max(map(np.size, inputs)) <= _MOST_COPIED
        has_earlier_call = self.is_class and call.usage.earlier and is_small
        if has_earlier_call and not self._survives_earlier_call(apply, inputs, call.usage):
            # The error may have spoiled the first instance.
            apply = self._with_arguments(call)

        def function(*arrays: Any) -> Any:
            result = apply(*map(abs, arrays)) if self._needs_abs(p) else apply(*arrays)
            if op.endswith("_backward") and self.promises.backward_kernels:
                # The forward launches are no evidence that the backward kernel ran.
                ledger.start_over()
            if isinstance(result, tuple | list):
                return result[1] if op == self.api.indices else result[0]
            if op == self.api.indices:
                raise TypeError("it returned one array, and not a pair with the indices")
            return result

        return function

    def _with_arguments(self, call: Call) -> Callable[..., Any]:
        """Return a function of the arrays that passes on the call's other arguments.

        A class is instantiated with those arguments here, once.
        """
        named = dict(call.named)
        positional = self._take_positional(named)

        def array_arguments(arrays: Sequence[Any]) -> Sequence[Any]:
            return [list(arrays)] if self.api.op == "concat" else self.api.operands(*arrays)

        if not self.is_class:
            return lambda *arrays: self.target(*array_arguments(arrays), *positional, **named)
        instance = self.kind.on_its_device(self.target(*positional, **named))
        if call.usage.inference and hasattr(instance, "eval"):
            instance.eval()
        return lambda *arrays: instance(*array_arguments(arrays))

    def _survives_earlier_call(
        self, module: Callable[..., Any], inputs: list[Array], usage: Usage
    ) -> bool:
        """Call the instance on other inputs first, and return whether it raised nothing.

        That call is not judged: other cases are there to find what goes wrong in it.
        """
        earlier = [
            usage.earlier_input(np.asarray(array), self._takes_other_shapes) for array in inputs
        ]
        if isinstance(self.api.sample, Roi):  # Other boxes might name no batch item.
            earlier[1] = inputs[1]
        try:
            with ledger.unjudged(), self.kind.inference(usage.inference):
                module(*map(self.kind.wrap, earlier))
        except Exception:
            return False
        return True

    def _needs_abs(self, p: Any) -> bool:
        """Return whether the callable must be given `abs(x)` to compute the norm.

        torch's lp_pool takes no absolute value, which matters unless the power is even.
        """
        return self.api.op == "lp_pool" and p.norm % 2 != 0

    def _read_signature(self) -> None:
        """Fill in `parameters` and `through_kwargs`, or raise LoadError if they do not fit."""
        api = self.api
        names = [*api.arguments, *(name for name, _ in api.variants.values() if name)]
        try:
            declared = list(inspect.signature(self.target).parameters.values())
        except ValueError:  # A builtin has no signature, so it is given the API's arguments.
            self.parameters = {name: _always_passed(name) for name in names}
            return
        if self.is_class:
            array_count = 0  # The arrays go to the instance, and not to the constructor.
        elif api.op == "concat":
            array_count = 1  # The arrays come in one list.
        else:
            array_count = len(api.shapes)
        self.parameters = {
            parameter.name: parameter
            for parameter in declared[array_count:]
            if parameter.kind not in _VARIADIC
        }
        self.has_out &= "out" in self.parameters
        if 0 < array_count <= len(declared):
            self.last_operand = declared[array_count - 1]
        for name, parameter in self.parameters.items():
            if name not in names and parameter.default is parameter.empty:
                rule = f"{api.name} has only {', '.join(names) or 'its arrays'}"
                raise LoadError(f"{self.name} needs the argument {name!r}, and {rule}")
        if api.is_aten and any(
            parameter.kind is parameter.VAR_POSITIONAL for parameter in declared
        ):
            self.parameters = {
                name: inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY, default=None)
                for name in names
            }
        # A caller can pass any of the API's arguments to **kwargs, and gets no error for it.
        elif any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared):
            self.through_kwargs = [name for name in names if name not in self.parameters]
            self.parameters |= {name: _always_passed(name) for name in self.through_kwargs}
        for name, argument in api.arguments.items():
            if argument.default is REQUIRED and not (name in self.parameters or argument.readings):
                raise LoadError(f"{self.name} has no argument {name!r}, which {api.name} needs")


def _with_boxes(function: Callable[..., Any], boxes: Any, x: Any) -> Any:
    return function(x, boxes)


def _writable(array: Array) -> Array:
    """Return an input that the call may overwrite: itself, or a copy if its elements repeat."""
    if 0 in array.strides:
        return array.copy()
    if arena := hooks.arena():
        arena.allow_writing(array)
    return array


def _refuses_a_view(error: Exception, arguments: Sequence[Any]) -> bool:
    """Return whether an error comes from a check for contiguity that one of the arguments fails."""
    if all(value.flags.c_contiguous for value in arguments if isinstance(value, np.ndarray)):
        return False
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    text = f"{line} {error}" if isinstance(error, AssertionError) else str(error)
    return bool(_ASKS_FOR_CONTIGUITY.search(text))


def _always_passed(name: str) -> inspect.Parameter:
    """Return a keyword parameter whose default equals no value, so that it is always passed."""
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=object())
