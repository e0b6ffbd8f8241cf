"""Makes a backend from any namespace of the Python Array API standard.

Each op is a line of Python in the standard's own terms, with the namespace as `xp`. The backend
runs that line, and a finding's standalone script shows it.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...reference import Gather, GatherElements, Profile, Reduce, Reshape, Slice, Tile
from ...reference.arrays import DTYPES, Array, Shape
from ...reference.signatures import POSITIONS
from ..base import Backend
from ..errors import OverLimit, Unsupported, is_in_a_project, says_unsupported
from ..evidence import ledger
from ..evidence.holdings import kinds_in_module
from ..evidence.kinds import Kind
from ..open_sizes import omits_defaults
from ..spellings import BROADCASTS, REDUCTIONS, names_in
from ..standalone import import_source
from .methods import as_method


class _Call(NamedTuple):
    function: str  # of the namespace, or "" for indexing
    arguments: Callable[[Any, str], str]  # gives their text, from `p` and that of the arrays


def _reducing(p: Reduce, x: str) -> str:
    return f"{x}, {_axis_argument(p)}, keepdims={p.keepdims}"


def _axis_argument(p: Reduce) -> str:
    return f"axis={p.axes if p.axes[1:] else p.axes[0]}"


def _reducing_by_default(p: Reduce, x: str, rank: int) -> str:
    """Return the arguments of a reduction, without those that have the standard's default."""
    text = x if len(p.axes) == rank else f"{x}, {_axis_argument(p)}"
    return text + ", keepdims=True" * p.keepdims


def _slicing(p: Slice, x: str) -> str:
    kept = f"slice({p.start}, {p.stop}, {p.step})"
    others = "slice(None), " * (p.axis if p.axis >= 0 else -1 - p.axis)
    return f"{x}[{others}{kept}, ...]" if p.axis >= 0 else f"{x}[..., {kept}, {others}]"


_CALLS = {
    **{
        op: _Call(name, lambda p, arrays: arrays)
        for op, name in names_in("numpy", BROADCASTS).items()
    },
    **{op: _Call(name, _reducing) for op, name in names_in("numpy", REDUCTIONS).items()},
    "concat": _Call("concat", lambda p, arrays: f"[{arrays}], axis={p.axis}"),
    "reshape": _Call("reshape", lambda p, x: f"{x}, {p.shape}"),
    "broadcast_to": _Call("broadcast_to", lambda p, x: f"{x}, {p.shape}"),
    "permute_axes": _Call("permute_dims", lambda p, x: f"{x}, {p.order}"),
    "tile_axes": _Call("tile", lambda p, x: f"{x}, {p.repeats}"),
    "pack_indices": _Call(
        "take", lambda p, x: f"{x}, xp.asarray({list(p.indices)}), axis={p.axis}"
    ),
    "gather_elements": _Call("take_along_axis", lambda p, arrays: f"{arrays}, axis={p.axis}"),
    "strided_slice": _Call("", _slicing),
}
del _CALLS["broadcast_fmod"]  # numpy has it, and the standard does not.
_KEEPS_FLOATS = "2023.12"  # From this version on, a sum of floats has their dtype.
_TAKES_NUMBERS = "2024.12"  # From this one on, an operand may be a Python number.
_MOST_INPUTS = 300  # of concat
_UNTESTED = (
    "type promotion; sums of 8- and 16-bit integers; empty axes; argmax over several axes; "
    "concat without an axis; a Python number that a trial call raises on, or that changes the dtype"
)


class ArrayApi(Backend):
    """The base of the classes that `array_api_adapter` makes."""

    # The standard leaves subnormals to the implementation.
    profiles = (Profile("array_api", subnormals="flush"),)
    namespace: ClassVar[ModuleType]

    def __init__(self) -> None:
        self._sample = self.namespace.asarray(np.ones(1, np.float32))
        self._takes_a_number = cache(self._try_a_number)

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        """Return whether the standard specifies the call."""
        if isinstance(p, Reshape):
            return p.order == "C"
        if isinstance(p, Gather):
            return bool(p.indices)
        if isinstance(p, GatherElements):
            return p.resized(shapes[0]) == p.resized(shapes[1])
        if isinstance(p, Slice):
            length = p.length_in(shapes[0])
            last = length if p.step > 0 else length - 1
            return all(end is None or -length <= end <= last for end in (p.start, p.stop))
        return len(shapes) <= _MOST_INPUTS

    def environment(self) -> dict[str, str]:
        xp = self.namespace
        version = getattr(xp, "__array_api_version__", "")
        taken_for = f"a namespace of the Array API {version}".strip()
        about = {"taken for": taken_for, "not tested": _UNTESTED}
        return about | {xp.__name__: str(getattr(xp, "__version__", ""))}

    def _answer(self, op: str, arrays: Sequence[Array], p: Any) -> Array:
        if op in POSITIONS and np.isnan(arrays[0]).any():
            raise OverLimit("the standard does not say where the maximum is among NaNs")
        if not _CALLS[op].function and not self._has_own_indexing():
            raise Unsupported("its arrays have no indexing of their own")
        xp = self.namespace
        try:
            inputs = {f"x{number}": xp.asarray(array) for number, array in enumerate(arrays)}
            if any(
                _as_numpy(x).dtype != array.dtype
                for x, array in zip(inputs.values(), arrays, strict=True)
            ):
                raise Unsupported(f"asarray does not keep {arrays[-1].dtype}")
            operands = self._operands(op, list(inputs), arrays)
            y = eval(_expression(op, operands, arrays, p, xp), {"xp": xp, **inputs})
            answer = _as_numpy(y)
        except Exception as error:
            if says_unsupported(error):
                raise Unsupported(str(error)) from error
            raise
        if isinstance(y, np.ndarray) and not isinstance(self._sample, np.ndarray):
            ledger.fall_back("it returned an array of numpy's, and not one of its own")
        # The standard lets an implementation choose its type for indices.
        return answer.astype(np.int64) if op in POSITIONS and answer.dtype.kind in "iu" else answer

    def _operands(self, op: str, texts: Sequence[str], arrays: Sequence[Array]) -> list[str]:
        """Return the texts of the operands. In half of the calls, one of rank 0 is a number."""
        texts = list(texts)
        for index, other in ((-1, -2), (-2, -1)) if op in BROADCASTS else ():
            is_due = arrays[index].ndim == 0 < arrays[other].ndim and omits_defaults(
                [arrays[other]]
            )
            if is_due and self._takes_a_number(op, tuple(x.dtype for x in arrays), index):
                value = arrays[index].item()
                texts[index] = repr(value) if math.isfinite(value) else f"float('{value}')"
        return texts

    def _try_a_number(self, op: str, dtypes: Sequence[Any], index: int) -> bool:
        """Return whether a Python number as this operand gives the dtype that an array does."""
        xp = self.namespace
        if getattr(xp, "__array_api_version__", "") < _TAKES_NUMBERS:
            return False
        function = getattr(xp, _CALLS[op].function)
        with suppress(Exception), ledger.unjudged():
            operands = [xp.asarray(np.ones(1, dtype)) for dtype in dtypes]
            usual = _as_numpy(function(*operands))
            operands[index] = np.ones((), dtypes[index]).item()
            return bool(_as_numpy(function(*operands)).dtype == usual.dtype)
        return False

    def _has_own_indexing(self) -> bool:
        indexing = getattr(type(self._sample), "__getitem__", None)
        return indexing is not None and (
            self.namespace is np or indexing is not np.ndarray.__getitem__
        )

    def _may_lack(self, op: str) -> bool:
        return True

    @classmethod
    def _kernel_kinds(cls, op: str, p: Any, shapes: Sequence[Shape]) -> tuple[Kind, ...]:
        function = _CALLS[op].function
        return kinds_in_module(cls.namespace, function) if function else ()

    def _standalone(
        self, op: str, names: Sequence[str], arrays: Sequence[Array], p: Any, usage: int
    ) -> str:
        lines, module = import_source(self.namespace)
        operands = self._operands(op, [f"xp.asarray({name})" for name in names], arrays)
        expression = _expression(op, operands, arrays, p, self.namespace)
        return f"{lines}\nxp = {module}\ny = {expression}\ngot = {_to_numpy_source(self._sample)}"


def _expression(
    op: str, names: Sequence[str], arrays: Sequence[Array], p: Any, xp: ModuleType
) -> str:
    function, arguments = _CALLS[op]
    text = arguments(p, ", ".join(names))
    if isinstance(p, Reduce) and omits_defaults(arrays):
        text = _reducing_by_default(p, names[0], arrays[0].ndim)
    if isinstance(p, Tile) and omits_defaults(arrays):
        text = f"{names[0]}, {tuple(dropwhile(lambda count: count == 1, p.repeats)) or p.repeats}"
    # Older versions of the standard add floats in the default dtype, unless they are told one.
    if op == "sum_axes" and getattr(xp, "__array_api_version__", _KEEPS_FLOATS) < _KEEPS_FLOATS:
        text += f", dtype=xp.{arrays[0].dtype}"
    return f"xp.{function}({text})" if function else text


def _to_numpy_source(y: Any) -> str:
    """Return the expression that turns `y`, an array of the namespace, into one of numpy's."""
    if hasattr(y, "todense"):  # A sparse array refuses to become dense unasked.
        return "np.asarray(y.todense())"
    has_only_dlpack = hasattr(y, "__dlpack__") and not hasattr(y, "__array__")
    return "np.from_dlpack(y)" if has_only_dlpack else "np.asarray(y)"


def _as_numpy(y: Any) -> Array:
    return np.asarray(eval(_to_numpy_source(y), {"np": np, "y": y}))


def is_array_api(module: ModuleType) -> bool:
    """Return whether a module says that it follows the standard, or has its core functions."""
    has_core = all(hasattr(module, name) for name in ("broadcast_to", "float32", "reshape"))
    says_so = hasattr(module, "__array_api_version__")
    return callable(getattr(module, "asarray", None)) and (says_so or has_core)


def array_api_adapter(namespace: ModuleType) -> type[ArrayApi]:
    """Return the backend for a namespace, with the ops and dtypes that it has names for."""
    is_users = is_in_a_project(getattr(namespace, "__file__", None) or "")
    ops = [
        op for op, call in _CALLS.items() if not call.function or hasattr(namespace, call.function)
    ]
    dtypes = [dtype for dtype in DTYPES if dtype not in ("float16", "bfloat16")]
    members = {
        "__module__": namespace.__name__,
        "name": namespace.__name__,
        "namespace": namespace,
        "dtypes": [dtype for dtype in dtypes if hasattr(namespace, dtype)] or dtypes,
        "sources": None if is_users else (),
        **{op: _method(op) for op in ops},
    }
    return type("Namespace", (ArrayApi,), members)


def _method(op: str) -> Callable[..., Array]:
    """Return the backend's method for an op. The inputs of concat come in one list."""
    return as_method(
        lambda self, arrays, p: self._answer(op, arrays[0] if op == "concat" else arrays, p)
    )
