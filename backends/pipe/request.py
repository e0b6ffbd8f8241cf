"""A call as the bytes that a program reads. This is a stored format."""

import dataclasses
import itertools
import math
import struct
from collections.abc import Iterator, Sequence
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
FIELDS = (
    *dict.fromkeys(
        one.name for kind in _PARAMETERS for one in dataclasses.fields(kind) if one.repr
    ),
    *("bytes", "arrays", "rank", "elements", "batch", "channels", "input_size", "output_size"),
    *("empty_windows", "requantizes", "range"),
)


_SENT = frozenset(FIELDS) - {"profile"}

Value = tuple[float, ...] | str


class Slot(NamedTuple):
    dtype: str
    shape: Shape

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * as_dtype(self.dtype).itemsize


class Call(NamedTuple):
    op: str
    fields: dict[str, Value]
    inputs: list[Slot]
    outputs: list[Slot]

    def encoded(self, arrays: Sequence[Array], at_end: bool = True) -> bytes:
        counts = len(self.fields), len(self.inputs), len(self.outputs)
        parts = [struct.pack("<32s4I", self.op.encode(), *counts, at_end)]
        parts += map(_field, self.fields, self.fields.values())
        for dtype, shape in (*self.inputs, *self.outputs):
            parts.append(struct.pack(f"<32s{1 + len(shape)}I", dtype.encode(), len(shape), *shape))
        head = b"".join(parts)
        return b"".join(
            [struct.pack("<2I", CALL, len(head)), head, *(one.tobytes() for one in arrays)]
        )


@lru_cache(maxsize=1024)  # asked for as a case is planned, and again as it runs
def call_of(op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> Call:
    """`shapes` are those of the forward op's arrays."""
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
    fields = {name: value for name in vars(p) if (value := parameter(p, name)) is not None}
    fields |= {
        "bytes": (sum(one.bytes for one in (*inputs, *outputs)),),
        "arrays": (len(inputs) + len(outputs),),
        "rank": tuple(len(one.shape) for one in inputs),
        "elements": tuple(math.prod(one.shape) for one in inputs),
    }
    return Call(op, fields | dict(_of_planes(p, inputs[0], result)), inputs, outputs)


def _of_planes(p: Any, x: Slot, y: Slot) -> Iterator[tuple[str, Value]]:
    if layout := getattr(p, "layout", ""):
        yield from (("batch", x.shape[:1]), ("channels", (x.shape[layout.index("C")],)))
        yield "input_size", spatial_size(x.shape, layout)
        yield "output_size", spatial_size(y.shape, layout)
    if isinstance(p, ref.Pool):
        yield "empty_windows", (any(axis.has_empty_window() for axis in p.axes(x.shape)),)
    if isinstance(p, ref.QuantizedPool):
        yield "requantizes", ((p.rescale, p.out_zero_point) != (1, p.zero_point),)
        yield "range", p.clamp or integer_range(x.dtype)


def parameter(p: Any, name: str) -> Value | None:
    """The field of that name, if it is one of the op's parameters."""
    value = vars(p).get(name) if name in _SENT else None
    if isinstance(value, tuple):
        return tuple(itertools.chain(*value)) if value and isinstance(value[0], tuple) else value
    return value if value is None or isinstance(value, str) else (value,)


@lru_cache(maxsize=4096)
def _field(name: str, value: Value) -> bytes:
    if isinstance(value, str):
        count = len(value) // 8 + 1
        return struct.pack(f"<32s2I{8 * count}s", name.encode(), _TEXT, count, value.encode())
    kind, code = (_DOUBLE, "d") if name in _DOUBLES else (_INTEGER, "q")
    return struct.pack(f"<32s2I{len(value)}{code}", name.encode(), kind, len(value), *value)
