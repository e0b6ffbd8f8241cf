"""Which of LiteRT's builtin operators each op is, and which cases those cannot state.

`litert_backend.py` builds a model from each `Operator`. In each function, `p` is the op's
parameters.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...reference import (
    Elementwise,
    Pad,
    Permute,
    Pool,
    QuantizedElementwise,
    QuantizedPool,
    Reduce,
    Tile,
)
from ...reference.arrays import Array, integer_range
from ..spellings import BROADCASTS, REDUCTIONS, names_in

_RELU6_LIMIT = 6.0
_ARITHMETIC_DTYPES = ("float32", "int32", "int64")
# The ops that take other dtypes than those. Most arithmetic on narrow integers is quantised.
_DTYPES = {
    "broadcast_where": (*_ARITHMETIC_DTYPES, "int8", "uint8"),
    "broadcast_floor_div": ("float32", "int32", "int8"),
    "broadcast_and": ("bool",),
    "broadcast_or": ("bool",),
    "broadcast_xor": ("int32", "int8", "uint8"),
    "argmax_axis": ("float32", "int32", "int8", "uint8"),
}
# These are the values of the schema's enums Padding and ActivationFunctionType.
_SAME, _VALID = 0, 1
_NO_ACTIVATION, _RELU, _RELU6 = 0, 1, 3
_INT64 = 4  # in the enum TensorType


class Operator(NamedTuple):
    """One builtin operator with its arrays, in the names of LiteRT's schema."""

    name: str
    inputs: Sequence[Array]
    constants: Sequence[Array] = ()  # further inputs, which are stored in the model
    options: str = ""  # the name of the schema's table for this operator's options
    settings: Mapping[str, int] = {}  # the fields of that table
    units: Sequence[tuple[float, int]] = ()  # the scale and zero point of each input and the output


def why_not(op: str, p: Any, dtype: str) -> str | None:
    """Return why LiteRT has no operator for this case, or None if it has one."""
    if isinstance(p, Pool):
        return _why_no_pool(op, p, dtype)
    if isinstance(p, QuantizedElementwise):
        if dtype == "int16" and (p.a_zero_point or p.b_zero_point or p.out_zero_point):
            return "in int16 every zero point is 0"
        is_relu = p.clamp in (None, (p.out_zero_point, integer_range(dtype)[1]))
        return None if is_relu else "a clamp is a ReLU"
    if isinstance(p, Elementwise | Reduce) and dtype not in _DTYPES.get(op, _ARITHMETIC_DTYPES):
        return f"the operator has no kernel for plain {dtype}"
    if op == "argmax_axis" and p.keepdims:
        return "ARG_MAX drops its axis"
    if isinstance(p, Pad) and (p.mode in ("edge", "wrap") or min(map(min, p.pads), default=0) < 0):
        return "padding is constant or mirrored, and never negative"
    if isinstance(p, Pad) and p.mode == "constant" and len(p.pads) > 5:
        return "PADV2 takes five axes at most"
    return None


def _why_no_pool(op: str, p: Pool, dtype: str) -> str | None:
    is_padded = any(map(any, p.pads))
    if p.ceil_mode or max(p.dilation) > 1 or (is_padded and p.auto_pad != "same_upper"):
        return "a pool is SAME or VALID, and not dilated"
    if is_padded and p.count_include_pad and "max" not in op:
        return "padding never counts"
    if not isinstance(p, QuantizedPool):
        return None if dtype == "float32" else "integers are pooled as quantised values"
    if (p.rescale, p.out_zero_point) != (1, p.zero_point) or (dtype == "int16" and p.zero_point):
        return "input and output have one scale and zero point, which is 0 in int16"
    if p.clamp and not p.clamp[0] == p.zero_point < p.clamp[1]:
        return "a clamp is a ReLU or a ReLU6"
    return None


def _pool(name: str, x: Array, p: Pool) -> Operator:
    settings = dict(zip(("filterHeight", "filterWidth"), p.kernel, strict=True))
    settings |= dict(zip(("strideH", "strideW"), p.stride, strict=True))
    settings["padding"] = _SAME if p.auto_pad == "same_upper" else _VALID
    return Operator(name, [x], (), "Pool2DOptions", settings)


def _quantized_pool(name: str, x: Array, p: QuantizedPool) -> Operator:
    """Return a quantised pool, whose clamp becomes a fused ReLU or ReLU6.

    The scale is chosen so that a ReLU6 ends where the clamp does.
    """
    low, high = p.clamp or (0, 1)
    if not p.clamp:
        activation = _NO_ACTIVATION
    elif high == integer_range(x.dtype.name)[1]:
        activation = _RELU
    else:
        activation = _RELU6
    operator = _pool(name, x, p)
    settings = {**operator.settings, "fusedActivationFunction": activation}
    units = (_RELU6_LIMIT / (high - low), p.zero_point)
    return operator._replace(settings=settings, units=[units, units])


def _elementwise(name: str, *arrays: Array, p: Elementwise) -> Operator:
    options = f"{name.title()}Options" if name in ("ADD", "SUB", "MUL", "DIV") else ""
    return Operator(name, arrays, (), options)


def _quantized_broadcast(name: str, a: Array, b: Array, p: QuantizedElementwise) -> Operator:
    """Return a quantised sum or product, whose clamp becomes a fused ReLU."""
    settings = {"fusedActivationFunction": _RELU if p.clamp else _NO_ACTIVATION}
    if name == "ADD":
        settings["potScaleInt16"] = False
    units = (
        (p.a_scale, p.a_zero_point),
        (p.b_scale, p.b_zero_point),
        (p.out_scale, p.out_zero_point),
    )
    return _elementwise(name, a, b, p=p)._replace(settings=settings, units=units)


def _reduce(name: str, x: Array, p: Reduce) -> Operator:
    axes = np.array(p.axes, np.int32)
    if name == "ARG_MAX":
        return Operator(name, [x], [axes], "ArgMaxOptions", {"outputType": _INT64})
    return Operator(name, [x], [axes], "ReducerOptions", {"keepDims": p.keepdims})


def _pad(x: Array, p: Pad) -> Operator:
    pads = np.array(p.pads, np.int32).reshape(-1, 2)
    if p.mode == "constant":
        return Operator("PADV2", [x], [pads, p.filling(x)])
    return Operator(
        "MIRROR_PAD", [x], [pads], "MirrorPadOptions", {"mode": int(p.mode == "symmetric")}
    )


def _transpose(x: Array, p: Permute) -> Operator:
    return Operator("TRANSPOSE", [x], [np.array(p.order, np.int32)])


def _tile(x: Array, p: Tile) -> Operator:
    return Operator("TILE", [x], [np.array(p.repeats, np.int32)])


OPERATORS: dict[str, Callable[..., Operator]] = {
    "avg_pool": partial(_pool, "AVERAGE_POOL_2D"),
    "max_pool": partial(_pool, "MAX_POOL_2D"),
    "l2_pool": partial(_pool, "L2_POOL_2D"),
    "quantized_avg_pool": partial(_quantized_pool, "AVERAGE_POOL_2D"),
    "quantized_max_pool": partial(_quantized_pool, "MAX_POOL_2D"),
    **{op: partial(_elementwise, name) for op, name in names_in("litert", BROADCASTS).items()},
    "quantized_add": partial(_quantized_broadcast, "ADD"),
    "quantized_mul": partial(_quantized_broadcast, "MUL"),
    **{op: partial(_reduce, name) for op, name in names_in("litert", REDUCTIONS).items()},
    "pad_axes": _pad,
    "permute_axes": _transpose,
    "tile_axes": _tile,
}
