"""Which of LiteRT's builtin operators each op is, and which cases those cannot state.

`litert_backend.py` builds a model from each `Operator`. In each function, `p` is the op's
parameters.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...reference import Elementwise, Pad, Permute, Pool, QuantizedPool, Tile
from ...reference.arrays import Array, integer_range

_RELU6_LIMIT = 6.0
_ARITHMETIC_DTYPES = ("float32", "int32", "int64")
# These are the values of the schema's enums Padding and ActivationFunctionType.
_SAME, _VALID = 0, 1
_NO_ACTIVATION, _RELU, _RELU6 = 0, 1, 3


class Operator(NamedTuple):
    """One builtin operator with its arrays, in the names of LiteRT's schema."""

    name: str
    inputs: Sequence[Array]
    constants: Sequence[Array] = ()  # further inputs, which are stored in the model
    options: str = ""  # the name of the schema's table for this operator's options
    settings: Mapping[str, int] = {}  # the fields of that table
    units: tuple[float, int] | None = None  # the scale and zero point of input and output


def why_not(op: str, p: Any, dtype: str) -> str | None:
    """Return why LiteRT has no operator for this case, or None if it has one."""
    if isinstance(p, Pool):
        return _why_no_pool(op, p, dtype)
    if isinstance(p, Elementwise) and op != "broadcast_where" and dtype not in _ARITHMETIC_DTYPES:
        return "arithmetic on narrow integers is quantised"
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
    return operator._replace(settings=settings, units=(_RELU6_LIMIT / (high - low), p.zero_point))


def _elementwise(name: str, options: str, *arrays: Array, p: Elementwise) -> Operator:
    return Operator(name, arrays, (), options)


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
    "broadcast_add": partial(_elementwise, "ADD", "AddOptions"),
    "broadcast_sub": partial(_elementwise, "SUB", "SubOptions"),
    "broadcast_mul": partial(_elementwise, "MUL", "MulOptions"),
    "broadcast_div": partial(_elementwise, "DIV", "DivOptions"),
    "broadcast_maximum": partial(_elementwise, "MAXIMUM", ""),
    "broadcast_minimum": partial(_elementwise, "MINIMUM", ""),
    "broadcast_where": partial(_elementwise, "SELECT_V2", ""),
    "pad_axes": _pad,
    "permute_axes": _transpose,
    "tile_axes": _tile,
}
