"""A call as the bytes that a program reads. This is a stored format."""

import dataclasses
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ... import reference as ref
from ...reference.arrays import Array, Shape, as_dtype, integer_range, spatial_size

CALL, COUNTS = 1, 2
_INTEGER, _DOUBLE, _TEXT = 1, 2, 3
_DOUBLES = ("norm", "rescale", "value")
_PARAMETERS = [
    one for one in vars(ref).values() if dataclasses.is_dataclass(one) and one is not ref.Profile
]
_SENT = dict.fromkeys(
    one.name
    for kind in _PARAMETERS
    for one in dataclasses.fields(kind)
    if one.repr and one.name != "profile"
)

Value = tuple[float, ...] | str


class Slot(NamedTuple):
    dtype: str
    shape: Shape

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * as_dtype(self.dtype).itemsize


class Call:
    """`shapes` are those of the forward op's arrays. A field is worked out only when asked for."""

    def __init__(self, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> None:
        takes_several = isinstance(p, ref.Concat | ref.Elementwise | ref.GatherElements)
        result = Slot(dtype, p.output_shape(shapes if takes_several else shapes[0]))
        inputs = [Slot(dtype, shape) for shape in shapes]
        if isinstance(p, ref.Unpool | ref.GatherElements):
            inputs[1] = Slot("int64", shapes[1])
        if len(shapes) == 3 and isinstance(p, ref.Elementwise):
            inputs[0] = Slot("bool", shapes[0])
        outputs = [result._replace(dtype="int64") if op == "max_pool_indices" else result]
        if op.endswith("_backward") or op == "channel_unpool":
            outputs = [one for one in inputs if one.dtype == dtype]
            inputs += [result] * (2 if op == "channel_unpool" else 1)
        self.op, self.p, self.inputs, self.outputs = op, p, inputs, outputs
        self.x, self.y = inputs[0], result

    def field(self, name: str) -> Value | None:
        if name not in _DERIVED:
            return parameter(self.p, name)
        needed, derive = _DERIVED[name]
        return derive(self) if not needed or hasattr(self.p, needed) else None

    def encoded(self, arrays: Sequence[Array], at_end: bool = True) -> bytes:
        named = ((name, self.field(name)) for name in (*vars(self.p), *_DERIVED))
        fields = [_field(name, value) for name, value in named if value is not None]
        counts = len(fields), len(self.inputs), len(self.outputs)
        parts = [struct.pack("<32s4I", self.op.encode(), *counts, at_end), *fields]
        for dtype, shape in (*self.inputs, *self.outputs):
            parts.append(struct.pack(f"<32s{1 + len(shape)}I", dtype.encode(), len(shape), *shape))
        head = b"".join(parts)
        return b"".join(
            [struct.pack("<2I", CALL, len(head)), head, *(one.tobytes() for one in arrays)]
        )


def _has_empty_windows(call: Call) -> Value:
    return (any(axis.has_empty_window() for axis in call.p.axes(call.x.shape)),)


# The fields that are no parameters, each with an attribute of the parameters that have it.
_DERIVED: dict[str, tuple[str, Callable[[Call], Value]]] = {
    "bytes": ("", lambda c: (sum(one.bytes for one in c.inputs + c.outputs),)),
    "arrays": ("", lambda c: (len(c.inputs) + len(c.outputs),)),
    "rank": ("", lambda c: tuple(len(one.shape) for one in c.inputs)),
    "elements": ("", lambda c: tuple(math.prod(one.shape) for one in c.inputs)),
    "batch": ("layout", lambda c: c.x.shape[:1]),
    "channels": ("layout", lambda c: (c.x.shape[c.p.layout.index("C")],)),
    "input_size": ("layout", lambda c: spatial_size(c.x.shape, c.p.layout)),
    "output_size": ("layout", lambda c: spatial_size(c.y.shape, c.p.layout)),
    "empty_windows": ("dilation", _has_empty_windows),
    "requantizes": (
        "rescale",
        lambda c: ((c.p.rescale, c.p.out_zero_point) != (1, c.p.zero_point),),
    ),
    "range": ("rescale", lambda c: c.p.clamp or integer_range(c.x.dtype)),
}
FIELDS = (*_SENT, *_DERIVED)


def parameter(p: Any, name: str) -> Value | None:
    """The field of that name, if it is one of the op's parameters."""
    value = vars(p).get(name) if name in _SENT else None
    while isinstance(value, tuple) and value and isinstance(value[0], tuple):
        value = tuple(itertools.chain(*value))
    return value if value is None or isinstance(value, str | tuple) else (value,)


@lru_cache(maxsize=4096)
def _field(name: str, value: Value) -> bytes:
    if isinstance(value, str):
        count = len(value) // 8 + 1
        return struct.pack(f"<32s2I{8 * count}s", name.encode(), _TEXT, count, value.encode())
    kind, code = (_DOUBLE, "d") if name in _DOUBLES else (_INTEGER, "q")
    return struct.pack(f"<32s2I{len(value)}{code}", name.encode(), kind, len(value), *value)
