"""Which ONNX node each op is, and which cases ONNX cannot state.

`NODES`, at the end, has a function for each op, which takes its arrays and its parameters `p`.
Nothing here imports onnx, so these tables can be read where it is not installed.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...reference import (
    Adaptive,
    Broadcast,
    Concat,
    Elementwise,
    Gather,
    GatherElements,
    Mask,
    Pad,
    Permute,
    Pool,
    QuantizedElementwise,
    QuantizedPool,
    Reduce,
    Reshape,
    Roi,
    Scatter,
    Slice,
    Tile,
    Trim,
    Unpool,
)
from ...reference.arrays import FLOATS, Array, Shape
from ..errors import Unsupported
from ..spellings import BROADCASTS, REDUCTIONS, names_in
from .trims import TRIMS, as_slice

CHANNELS_FIRST = ("BCW", "BCHW", "BCDHW")
ELEMENTWISE = names_in("onnx", BROADCASTS)
REDUCING = names_in("onnx", REDUCTIONS)
MICROSOFT = "com.microsoft"  # the domain of onnxruntime's own operators
_INT64 = np.iinfo(np.int64)


class Node(NamedTuple):
    """A node with its input arrays, in the node's order. The last output is the op's answer."""

    op_type: str
    inputs: dict[str, Array]
    attributes: dict[str, Any]
    constants: Sequence[str] = ()  # the inputs that a model would hold as initializers
    outputs: Sequence[str] = ("y",)
    domain: str = ""


def node_for(op: str, arrays: Sequence[Array], p: Any) -> Node:
    """Return the node for one call of an op. Raises Unsupported if ONNX has none."""
    if reason := why_not(op, p, [array.shape for array in arrays], arrays[0].dtype.name):
        raise Unsupported(reason)
    return NODES[op](*arrays, p=p)


def why_not(op: str, p: Any, shapes: Sequence[Shape], dtype: str) -> str | None:
    """Return why ONNX has no node for this case, or None if it has one."""
    if op not in NODES:
        return f"ONNX has no operator for {op}"
    if isinstance(p, Pool | Adaptive | Unpool):
        return _why_no_pooling(op, p, dtype)
    if isinstance(p, Roi) and p.layout != "BCHW":
        return "ONNX pools with the channels first"
    if isinstance(p, QuantizedElementwise) and (p.clamp or dtype == "int16"):
        return "QLinearAdd and QLinearMul take bytes, and have no clamp"
    if op == ("broadcast_remainder" if dtype in FLOATS else "broadcast_fmod"):
        return "Mod is fmod for floats, and the remainder for integers"
    if isinstance(p, Pad) and p.mode == "symmetric":
        return "Pad has no symmetric mode"
    if isinstance(p, Reshape) and p.order != "C":
        return "Reshape is row-major"
    if isinstance(p, Mask) and (p.mask is None or dtype == "bfloat16"):
        return "Compress needs a mask, and takes no bfloat16"
    if isinstance(p, Slice) and p.step < 0 and (p.start or 0) < -p.length_in(shapes[0]):
        return "Slice moves a start that is before the first element onto it, unlike numpy"
    return None


def _why_no_pooling(op: str, p: Pool | Adaptive | Unpool, dtype: str) -> str | None:
    if p.layout not in CHANNELS_FIRST:
        return "ONNX pools with the channels first"
    if dtype not in FLOATS and not (isinstance(p, Pool) and dtype in ("int8", "uint8")):
        return f"ONNX has no {op} of {dtype}"
    if isinstance(p, QuantizedPool) and (p.clamp or max(p.dilation) > 1):
        return "QLinearAveragePool has no clamp and no dilation"
    if isinstance(p, Adaptive) and max(p.size) > 1:
        return "ONNX has global pooling, but no other adaptive size"
    if isinstance(p, Pool) and min(map(min, p.pads)) < 0:
        return "ONNX takes no negative pad"
    if isinstance(p, Pool) and op == "lp_pool" and p.norm % 1:
        return "LpPool takes an integer norm"
    return None


def plane_starts(shape: Sequence[int]) -> Array:
    """Return the flat index at which each plane of an array of this shape starts.

    ONNX's indices count from the start of the array, and poolcert's from the start of the plane.
    """
    planes = np.arange(shape[0] * shape[1], dtype=np.int64) * math.prod(shape[2:])
    return planes.reshape(shape[0], shape[1], *(1 for _ in shape[2:]))


def _window_attributes(p: Pool) -> dict[str, Any]:
    attributes: dict[str, Any] = {"kernel_shape": p.kernel, "strides": p.stride}
    if p.auto_pad:
        attributes["auto_pad"] = p.auto_pad.upper()
    else:
        before, after = zip(*p.pads, strict=True)
        attributes["pads"] = before + after
    if max(p.dilation) > 1:
        attributes["dilations"] = p.dilation
    if p.ceil_mode:
        attributes["ceil_mode"] = 1
    return attributes


def _avg_pool(x: Array, p: Pool) -> Node:
    return Node(
        "AveragePool", {"x": x}, _window_attributes(p) | {"count_include_pad": p.count_include_pad}
    )


def _max_pool(x: Array, p: Pool) -> Node:
    return Node("MaxPool", {"x": x}, _window_attributes(p))


def _max_pool_indices(x: Array, p: Pool) -> Node:
    return Node("MaxPool", {"x": x}, _window_attributes(p), outputs=("y", "indices"))


def _lp_pool(x: Array, p: Pool) -> Node:
    return Node("LpPool", {"x": x}, _window_attributes(p) | {"p": p.norm})


def _max_unpool(x: Array, indices: Array, p: Unpool) -> Node:
    """Return a MaxUnpool node, with the indices counted as ONNX does."""
    if (indices < 0).any():
        raise Unsupported("MaxUnpool takes no index of -1")
    # Runtimes disagree on what indices count in when `output_shape` is given. So the size is
    # stated through a window of stride 1 that pools it to the size of x.
    growth = [new - old for new, old in zip(p.size, x.shape[2:], strict=True)]
    window = {
        "kernel_shape": tuple(abs(extra) + 1 for extra in growth),
        "strides": (1,) * len(growth),
        "pads": tuple(max(-extra, 0) for extra in growth) * 2,
    }
    flat = indices + plane_starts(p.output_shape(x.shape))
    return Node("MaxUnpool", {"x": x, "indices": flat}, window)


def _global_pool(op_type: str, x: Array, p: Adaptive) -> Node:
    return Node(op_type, {"x": x}, {})


def _concat(*xs: Array, p: Concat) -> Node:
    return Node("Concat", {f"x{number}": x for number, x in enumerate(xs)}, {"axis": p.axis})


def _strided_slice(x: Array, p: Slice) -> Node:
    """Return a Slice node. ONNX has no open end, so an extreme integer stands for one."""
    first, past_last = (0, _INT64.max) if p.step > 0 else (-1, _INT64.min)
    start = first if p.start is None else p.start
    stop = past_last if p.stop is None else p.stop
    ends = _int64_inputs(starts=[start], ends=[stop], axes=[p.axis], steps=[p.step])
    return Node("Slice", {"x": x, **ends}, {}, tuple(ends))


def _trim(op: str, x: Array, p: Trim) -> Node:
    return _strided_slice(x, as_slice(op, p, x.shape))


def _gather(x: Array, p: Gather) -> Node:
    return Node("Gather", {"x": x, **_int64_inputs(indices=p.indices)}, {"axis": p.axis})


def _unpack_indices(x: Array, p: Scatter) -> Node:
    """Return a ScatterElements node that adds `x` into zeros, with an index for each element."""
    along_axis = np.array(p.indices, np.int64).reshape(p.resized((1,) * x.ndim, len(p.indices)))
    inputs = {
        "zeros": np.zeros(p.output_shape(x.shape), x.dtype),
        "indices": np.broadcast_to(along_axis, x.shape).copy(),
        "x": x,
    }
    return Node("ScatterElements", inputs, {"axis": p.axis, "reduction": "add"}, ["indices"])


def _pack_mask(x: Array, p: Mask) -> Node:
    return Node("Compress", {"x": x, "mask": np.array(p.mask, bool)}, {"axis": p.axis}, ["mask"])


def _reshape(x: Array, p: Reshape) -> Node:
    return Node("Reshape", {"x": x, **_int64_inputs(shape=p.shape)}, {"allowzero": 1}, ["shape"])


def _broadcast_to(x: Array, p: Broadcast) -> Node:
    return Node("Expand", {"x": x, **_int64_inputs(shape=p.shape)}, {}, ["shape"])


def _elementwise(op_type: str, *arrays: Array, p: Elementwise) -> Node:
    names = ("condition", "a", "b") if len(arrays) == 3 else ("a", "b")
    if arrays[0].dtype == bool:
        op_type = op_type.removeprefix("Bitwise")
    return Node(op_type, dict(zip(names, arrays, strict=True)), {})


def _fmod(a: Array, b: Array, p: Elementwise) -> Node:
    return Node("Mod", {"a": a, "b": b}, {"fmod": 1})


def _reduce(op_type: str, x: Array, p: Reduce) -> Node:
    if op_type == "ArgMax":
        return Node(op_type, {"x": x}, {"axis": p.axes[0], "keepdims": p.keepdims})
    inputs = {"x": x, **_int64_inputs(axes=p.axes)}
    return Node(op_type, inputs, {"keepdims": p.keepdims}, ["axes"])


def _roi_max_pool(x: Array, boxes: Array, p: Roi) -> Node:
    return Node(
        "MaxRoiPool", {"x": x, "rois": boxes}, {"pooled_shape": p.size, "spatial_scale": p.scale}
    )


def _roi_align(x: Array, boxes: Array, p: Roi) -> Node:
    inputs = {"x": x, "rois": boxes[:, 1:].copy(), "batch_indices": boxes[:, 0].astype(np.int64)}
    attributes = {
        "output_height": p.size[0],
        "output_width": p.size[1],
        "spatial_scale": p.scale,
        "sampling_ratio": p.samples,
        "coordinate_transformation_mode": "half_pixel" if p.aligned else "output_half_pixel",
    }
    return Node("RoiAlign", inputs, attributes)


def _quantized_broadcast(op_type: str, a: Array, b: Array, p: QuantizedElementwise) -> Node:
    def units(name: str) -> dict[str, Array]:
        dtypes = {f"{name}_scale": np.dtype(np.float32), f"{name}_zero_point": a.dtype}
        return {field: np.array(getattr(p, field), dtype) for field, dtype in dtypes.items()}

    inputs = {"a": a, **units("a"), "b": b, **units("b"), **units("out")}
    constants = [name for name in inputs if name not in ("a", "b")]
    return Node(op_type, inputs, {}, constants, domain=MICROSOFT)


def _pad(x: Array, p: Pad) -> Node:
    settings = _int64_inputs(pads=[pair[side] for side in (0, 1) for pair in p.pads])
    if p.mode == "constant":
        settings["value"] = p.filling(x).reshape(())
    return Node("Pad", {"x": x, **settings}, {"mode": p.mode}, tuple(settings))


def _transpose(x: Array, p: Permute) -> Node:
    return Node("Transpose", {"x": x}, {"perm": p.order} if p.order else {})


def _tile(x: Array, p: Tile) -> Node:
    return Node("Tile", {"x": x, **_int64_inputs(repeats=p.repeats)}, {}, ["repeats"])


def _gather_elements(x: Array, indices: Array, p: GatherElements) -> Node:
    return Node("GatherElements", {"x": x, "indices": indices}, {"axis": p.axis})


def _quantized_avg_pool(x: Array, p: QuantizedPool) -> Node:
    """Return onnxruntime's QLinear pool, in its global form if one window covers the plane."""
    units = {
        "x_scale": np.array(p.rescale, np.float32),
        "x_zero_point": np.array(p.zero_point, x.dtype),
        "y_scale": np.array(1, np.float32),
        "y_zero_point": np.array(p.out_zero_point, x.dtype),
    }
    is_global = p.kernel == x.shape[2:] and not (p.auto_pad or any(map(any, p.pads)))
    op_type = "QLinearGlobalAveragePool" if is_global else "QLinearAveragePool"
    window = {} if is_global else _avg_pool(x, p).attributes
    return Node(op_type, {"x": x, **units}, window, tuple(units), domain=MICROSOFT)


def _int64_inputs(**values: Any) -> dict[str, Array]:
    return {name: np.array(value, np.int64) for name, value in values.items()}


NODES: dict[str, Callable[..., Node]] = {
    "avg_pool": _avg_pool,
    "max_pool": _max_pool,
    "max_pool_indices": _max_pool_indices,
    "lp_pool": _lp_pool,
    "max_unpool": _max_unpool,
    "adaptive_avg_pool": partial(_global_pool, "GlobalAveragePool"),
    "adaptive_max_pool": partial(_global_pool, "GlobalMaxPool"),
    "concat": _concat,
    **{op: partial(_trim, op) for op in TRIMS},
    "strided_slice": _strided_slice,
    "index": _gather,
    "pack_indices": _gather,
    "unpack_indices": _unpack_indices,
    "pack_mask": _pack_mask,
    "reshape": _reshape,
    "broadcast_to": _broadcast_to,
    **{op: partial(_elementwise, op_type) for op, op_type in ELEMENTWISE.items()},
    "broadcast_fmod": _fmod,
    **{op: partial(_reduce, op_type) for op, op_type in REDUCING.items()},
    "roi_max_pool": _roi_max_pool,
    "roi_align": _roi_align,
    "pad_axes": _pad,
    "permute_axes": _transpose,
    "tile_axes": _tile,
    "gather_elements": _gather_elements,
    "quantized_avg_pool": _quantized_avg_pool,
    "quantized_add": partial(_quantized_broadcast, "QLinearAdd"),
    "quantized_mul": partial(_quantized_broadcast, "QLinearMul"),
}
