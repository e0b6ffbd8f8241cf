"""Encodes one call of an op as the request that a backend's program reads.

A request has named fields: the op's parameters, and derived values such as the number of channels.
A program may set limits on any of them. Users' programs read this format (docs/protocol.md), so it
must stay compatible.
"""

import dataclasses
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ... import reference as ref
from ...reference.arrays import Array, Shape, as_dtype, integer_range, spatial_size
from ...reference.signatures import result_dtype

# The kinds of request: to run an op, or to send the coverage counts.
CALL, COUNTS = 1, 2
# The types of a field.
_INTEGER, _DOUBLE, _TEXT = 1, 2, 3
# All other numeric fields are integers.
_DOUBLE_FIELDS = ("norm", "rescale", "value", "scale", "a_scale", "b_scale", "out_scale")
_PARAMETER_CLASSES = [
    member
    for member in vars(ref).values()
    if dataclasses.is_dataclass(member) and member is not ref.Profile
]
# The names of the parameters that are sent, as an ordered set.
_PARAMETER_FIELDS = dict.fromkeys(
    field.name
    for parameter_class in _PARAMETER_CLASSES
    for field in dataclasses.fields(parameter_class)
    if field.repr and field.name != "profile"
)

# The value of a field.
Value = tuple[float, ...] | str


class Slot(NamedTuple):
    """The dtype and shape of an input or an output."""

    dtype: str
    shape: Shape

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * as_dtype(self.dtype).itemsize


class Call:
    """One call of an op, without its values: the parameters, and a slot for each array.

    `shapes` are those of the forward op's arrays. `x` is the slot of the forward op's first input,
    and `y` that of its result. A field is computed only when it is asked for.
    """

    def __init__(self, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> None:
        result = Slot(dtype, p.output_shape_for(shapes))
        inputs = [Slot(dtype, shape) for shape in shapes]
        if isinstance(p, ref.Unpool | ref.GatherElements):
            inputs[1] = Slot("int64", shapes[1])
        if len(shapes) == 3 and isinstance(p, ref.Elementwise):
            inputs[0] = Slot("bool", shapes[0])
        outputs = [result._replace(dtype=result_dtype(op, dtype))]
        if op.endswith("_backward") or op == "channel_unpool":
            with_gradient = inputs[:1] if isinstance(p, ref.Roi) else inputs
            outputs = [slot for slot in with_gradient if slot.dtype == dtype]
            if op == "channel_unpool":
                inputs.append(result)  # y
            inputs.append(result)  # dy
        self.op = op
        self.p = p
        self.inputs = inputs
        self.outputs = outputs
        self.x = inputs[0]
        self.y = result

    def field(self, name: str) -> Value | None:
        """Return the value of a field, or None if this call does not have the field."""
        if name not in _DERIVED_FIELDS:
            return parameter(self.p, name)
        required_attribute, derive = _DERIVED_FIELDS[name]
        if required_attribute and not hasattr(self.p, required_attribute):
            return None
        return derive(self)

    def encoded(self, arrays: Sequence[Array], at_end: bool = True) -> bytes:
        """Return the request for this call on the inputs `arrays`.

        `at_end` asks the program to put each array at the end of its memory.
        """
        named = ((name, self.field(name)) for name in (*vars(self.p), *_DERIVED_FIELDS))
        fields = [_encode_field(name, value) for name, value in named if value is not None]
        counts = len(fields), len(self.inputs), len(self.outputs)
        parts = [struct.pack("<32s4I", self.op.encode(), *counts, at_end), *fields]
        for dtype, shape in (*self.inputs, *self.outputs):
            parts.append(struct.pack(f"<32s{1 + len(shape)}I", dtype.encode(), len(shape), *shape))
        header = b"".join(parts)
        return b"".join(
            [struct.pack("<2I", CALL, len(header)), header, *(array.tobytes() for array in arrays)]
        )


def _has_empty_windows(call: Call) -> Value:
    """Return the `empty_windows` field: whether some window holds only padding."""
    return (any(axis.has_empty_window() for axis in call.p.axes(call.x.shape)),)


# The fields that are computed from a call. A call has the field only if its parameters have the
# attribute that is named here; "" stands for every call.
_DERIVED_FIELDS: dict[str, tuple[str, Callable[[Call], Value]]] = {
    "bytes": ("", lambda call: (sum(slot.bytes for slot in call.inputs + call.outputs),)),
    "arrays": ("", lambda call: (len(call.inputs) + len(call.outputs),)),
    "rank": ("", lambda call: tuple(len(slot.shape) for slot in call.inputs)),
    "elements": ("", lambda call: tuple(math.prod(slot.shape) for slot in call.inputs)),
    "batch": ("layout", lambda call: call.x.shape[:1]),
    "channels": ("layout", lambda call: (call.x.shape[call.p.layout.index("C")],)),
    "input_size": ("layout", lambda call: spatial_size(call.x.shape, call.p.layout)),
    "output_size": ("layout", lambda call: spatial_size(call.y.shape, call.p.layout)),
    "empty_windows": ("dilation", _has_empty_windows),
    "requantizes": (
        "rescale",
        lambda call: ((call.p.rescale, call.p.out_zero_point) != (1, call.p.zero_point),),
    ),
    "range": ("clamp", lambda call: call.p.clamp or integer_range(call.x.dtype)),
}
FIELDS = (*_PARAMETER_FIELDS, *_DERIVED_FIELDS)


def parameter(p: Any, name: str) -> Value | None:
    """Return the parameter `name` as a field's value, flattened, or None if the op lacks it."""
    value = vars(p).get(name) if name in _PARAMETER_FIELDS else None
    while isinstance(value, tuple) and value and isinstance(value[0], tuple):
        value = tuple(itertools.chain(*value))
    return value if value is None or isinstance(value, str | tuple) else (value,)


@lru_cache(maxsize=4096)
def _encode_field(name: str, value: Value) -> bytes:
    """Return a field's bytes: its name, its type, a count, and that many 8-byte values."""
    if isinstance(value, str):
        count = len(value) // 8 + 1
        return struct.pack(f"<32s2I{8 * count}s", name.encode(), _TEXT, count, value.encode())
    kind, code = (_DOUBLE, "d") if name in _DOUBLE_FIELDS else (_INTEGER, "q")
    return struct.pack(f"<32s2I{len(value)}{code}", name.encode(), kind, len(value), *value)
