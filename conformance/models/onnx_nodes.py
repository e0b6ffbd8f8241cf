"""Translates an ONNX node into calls of poolcert's ops, in any opset and with ONNX's defaults.

`_TRANSLATIONS`, at the end, has a generator for each type of node. It yields every op that could do
the node's work or a step of it, since a backend may have only some of them.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...backends.runtimes.onnx_nodes import ELEMENTWISE, REDUCING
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
    Reduce,
    Reshape,
    Roi,
    Slice,
    Tile,
    Trim,
)
from ...reference.arrays import Shape
from ...reference.errors import integer, one_of
from ...reference.pool_params import Unpool
from ...reference.roi_params import BOX_COLUMNS
from .layer import Call, Unusable
from .onnx_node import Node
from .onnx_quantized import plain_kind, quantized_calls
from .onnx_tensors import domain_of, text_of

_OPEN_BOXES = 8
_LAST_OPSET_WITH_AXIS = 6  # Later ones broadcast as numpy does.
# ONNX's values of auto_pad, and poolcert's for the same rule.
_AUTO_PADS = {"NOTSET": None, "VALID": None, "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}


def is_of_interest(node: Node) -> bool:
    """Return whether a node is a pooling or shape layer, even one that poolcert cannot test."""
    kind = text_of(node.proto.op_type)
    return (plain_kind(node) or kind) in _TRANSLATIONS or kind in _WITHOUT_AN_OP or "Pool" in kind


def calls_of(node: Node) -> Iterator[Call]:
    """Yield the calls that do a node's work. Raises Unusable, with the reason, if none can."""
    kind = plain_kind(node) or text_of(node.proto.op_type)
    domain = domain_of(node.proto)
    if domain and not plain_kind(node):
        raise Unusable(f"it is from the domain {domain!r}")
    if kind not in _TRANSLATIONS:
        raise Unusable(f"poolcert has no op like {kind}")
    try:
        calls = list(_TRANSLATIONS[kind](node))
        if not domain:  # a QLinear node gives only quantised calls
            yield from calls
        yield from quantized_calls(node, calls)
    except (ValueError, TypeError) as error:
        raise Unusable(f"it is not a valid {kind}: {error}") from None


def _pool_params(node: Node, **extra: Any) -> Pool:
    """Return the window that a pooling node's attributes describe, with `extra` parameters."""
    layout = node.layout
    rank = len(node.shape) - 2
    rule = one_of("auto_pad", text_of(node.setting("auto_pad", "")) or "NOTSET", _AUTO_PADS)
    pads = node.sizes("pads", ()) if rule == "NOTSET" else ()
    return Pool(
        node.sizes("kernel_shape"),
        node.sizes("strides", ()) or 1,
        list(zip(pads[:rank], pads[rank:], strict=True)) or 0,
        node.sizes("dilations", ()) or 1,
        # SAME fixes the number of outputs, so it leaves nothing to round.
        ceil_mode=bool(node.setting("ceil_mode", 0)) and not _AUTO_PADS[rule],
        auto_pad=_AUTO_PADS[rule],
        layout=layout,
        **extra,
    )


def _average_pool(node: Node) -> Iterator[Call]:
    p = _pool_params(node, count_include_pad=bool(node.setting("count_include_pad", 0)))
    yield Call("avg_pool", p, (node.shape,))


def _max_pool(node: Node) -> Iterator[Call]:
    yield Call("max_pool", _pool_params(node), (node.shape,))
    if any(node.proto.output[1:]):
        yield Call("max_pool_indices", _pool_params(node), (node.shape,))


def _lp_pool(node: Node) -> Iterator[Call]:
    yield Call("lp_pool", _pool_params(node, norm=node.setting("p", 2)), (node.shape,))


def _global_pool(op: str, node: Node) -> Iterator[Call]:
    """Yield a global pool as an adaptive one, and as one window over the whole plane.

    Many kernels have only the sliding op.
    """
    layout = node.layout
    if op != "lp_pool":
        yield Call(f"adaptive_{op}", Adaptive(1, layout), (node.shape,))
    p = Pool(node.shape[2:], 1, norm=node.setting("p", 2), layout=layout)
    yield Call(op, p, (node.shape,))


def _reduction(op: str, node: Node) -> Iterator[Call]:
    """Yield a reduction. One over all spatial axes is how PyTorch exports a global pool."""
    rank = len(node.shape)
    if op == "argmax_axis":
        axes: Shape = (node.setting("axis", 0),)
    else:
        axes = node.sizes("axes", (), position=1)
    if not (axes or rank) or (not axes and node.setting("noop_with_empty_axes", 0)):
        raise Unusable("it reduces no axis")
    p = Reduce(axes or range(rank), bool(node.setting("keepdims", 1)))
    if op in _AS_POOLS and rank in (4, 5) and p.axes_in(node.shape) == tuple(range(2, rank)):
        yield from _global_pool(_AS_POOLS[op], node)
    yield Call(op, p, (node.shape,))


def _roi_max_pool(node: Node) -> Iterator[Call]:
    p = Roi(node.sizes("pooled_shape"), node.setting("spatial_scale", 1.0))
    yield Call("roi_max_pool", p, (node.shape, _boxes_shape(node)))


def _roi_align(node: Node) -> Iterator[Call]:
    if text_of(node.setting("mode", "avg")) != "avg":
        raise Unusable("poolcert has RoiAlign only in avg mode")
    # Opset 16 brought the shift by half a cell.
    default = "half_pixel" if node.tensors.opset >= 16 else "output_half_pixel"
    p = Roi(
        (node.setting("output_height", 1), node.setting("output_width", 1)),
        node.setting("spatial_scale", 1.0),
        max(node.setting("sampling_ratio", 0), 0),
        aligned=text_of(node.setting("coordinate_transformation_mode", default)) == "half_pixel",
    )
    yield Call("roi_align", p, (node.shape, _boxes_shape(node)))


def _boxes_shape(node: Node) -> Shape:
    """Return the shape of the boxes. How many there are is often known only at run time."""
    rois = next(iter(node.proto.input[1:]), "")
    counts = node.tensors.shape(rois)[:1] if node.tensors.has_shape(rois) else ()
    return *(counts or (_OPEN_BOXES,)), BOX_COLUMNS


def _max_unpool(node: Node) -> Iterator[Call]:
    p = _pool_params(node)
    axes = zip(node.shape[2:], p.kernel, p.stride, p.pads, strict=True)
    default_size = [
        (cells - 1) * stride + kernel - sum(pads) for cells, kernel, stride, pads in axes
    ]
    size = node.sizes("output_shape", (), position=2)[2:] or default_size
    yield Call("max_unpool", Unpool(size, p.layout), (node.shape, node.shape))


def _concat(node: Node) -> Iterator[Call]:
    shapes = tuple(map(node.tensors.shape, node.proto.input))
    yield Call("concat", Concat(node.setting("axis", 1)), shapes)


def _slice(node: Node) -> Iterator[Call]:
    """Yield a slice for each axis in turn, since poolcert's op slices one axis."""
    shape = node.shape
    starts = node.sizes("starts", position=1)
    ends = node.sizes("ends", position=2)
    axes = node.sizes("axes", range(len(starts)), position=3)
    steps = node.sizes("steps", [1] * len(starts), position=4)
    if not starts:
        raise Unusable("it slices no axis")
    for start, end, step, axis in zip(starts, ends, steps, axes, strict=True):
        length = Slice(axis=axis).length_in(shape)
        stop = end if -length <= end <= length else _open_end(end, step)
        # ONNX moves a start from before the axis onto its first cell, even going backwards.
        p = Slice(max(start, -length), stop, step, axis)
        yield from _slice_calls(p, shape)
        shape = p.output_shape(shape)


def _open_end(end: int, step: int) -> int | None:
    """Return None for an end beyond the axis in the step's direction, or else that end.

    Exporters write the largest integer for an open end.
    """
    return None if (end > 0) == (step > 0) else end


def _split(node: Node) -> Iterator[Call]:
    axis = node.setting("axis", 0)
    parts = integer("outputs", len(node.proto.output), minimum=1)
    length = Slice(axis=axis).length_in(node.shape)
    sizes = node.sizes("split", (), position=1) or [-(-length // parts)] * parts
    for start, stop in itertools.pairwise([0, *itertools.accumulate(sizes)]):
        yield from _slice_calls(Slice(start, min(stop, length), 1, axis), node.shape)


def _slice_calls(p: Slice, shape: Shape) -> Iterator[Call]:
    """Yield the slice and, if it keeps one end of the axis, the two trims that do the same."""
    yield Call("strided_slice", p, (shape,))
    kept = p.positions(shape)
    length = p.length_in(shape)
    if p.step == 1 and kept.start == 0:
        yield Call("slice_left", Trim(len(kept), p.axis), (shape,))
        yield Call("rtrim", Trim(length - len(kept), p.axis), (shape,))
    if p.step == 1 and kept.stop == length:
        yield Call("slice_right", Trim(len(kept), p.axis), (shape,))
        yield Call("ltrim", Trim(length - len(kept), p.axis), (shape,))


def _gather(node: Node) -> Iterator[Call]:
    p = Gather(node.setting("indices", position=1), node.setting("axis", 0))
    yield Call("index", p, (node.shape,))
    if np.ndim(p.indices) == 1:
        yield Call("pack_indices", p, (node.shape,))


def _compress(node: Node) -> Iterator[Call]:
    axis = node.setting("axis", None)  # without an axis, ONNX flattens the input
    mask = node.setting("condition", position=1)
    shape = (math.prod(node.shape),) if axis is None else node.shape
    length = Slice(axis=axis or 0).length_in(shape)
    if len(mask) < length:
        raise Unusable("its condition is shorter than the axis")
    yield Call("pack_mask", Mask(mask[:length], axis or 0), (shape,))


def _reshape(node: Node) -> Iterator[Call]:
    shape = node.shape
    sizes = list(node.sizes("shape", position=1))
    if not node.setting("allowzero", 0):  # a size of 0 then means the input's size
        sizes[: len(shape)] = [new or old for new, old in zip(sizes, shape, strict=False)]
    yield Call("reshape", Reshape(sizes), (shape,))


def _regroup(node: Node) -> Iterator[Call]:
    """Yield a reshape to the inferred output shape, for a node that merges, adds or drops axes."""
    shape = node.shape
    output_shape = node.tensors.shape(next(iter(node.proto.output), ""))
    yield Call("reshape", Reshape(output_shape), (shape,))


def _expand(node: Node) -> Iterator[Call]:
    # Expand broadcasts both ways: a 1 in the target keeps the input's size.
    shape = np.broadcast_shapes(node.shape, node.sizes("shape", position=1))
    yield Call("broadcast_to", Broadcast(shape), (node.shape,))


def _elementwise(op: str, node: Node) -> Iterator[Call]:
    """Yield a broadcast op, or a chain of them for Max and Min, which take any number of inputs."""
    # A QLinear node has a scale and a zero point after each operand.
    operands = node.proto.input[0:4:3] if plain_kind(node) else node.proto.input
    shapes = tuple(map(node.tensors.shape, operands))
    count = 3 if op == "broadcast_where" else 2
    if len(shapes) < count:
        raise Unusable(f"it has fewer than {count} inputs")
    if node.tensors.opset <= _LAST_OPSET_WITH_AXIS and len(shapes) == 2:
        shapes = shapes[0], _aligned_by_axis(node, *shapes)
    while len(shapes) >= count:
        yield Call(op, Elementwise(), shapes[:count])
        shapes = (Elementwise().output_shape(shapes[:count]), *shapes[count:])


def _aligned_by_axis(node: Node, a: Shape, b: Shape) -> Shape:
    """Return b's shape with ones after it, so that it starts at the node's `axis` of a.

    Without an axis, b ends where a does. The slopes of an old PRelu are one for each channel.
    """
    has_channels = node.proto.op_type == "PRelu" and len(b) == 1 < len(a)
    axis = node.setting("axis", 1 if has_channels else None)
    if axis is None or not b:
        return b
    return b + (1,) * (len(a) - Slice(axis=axis).axis_in(a) - len(b))


def _modulo(node: Node) -> Iterator[Call]:
    return _elementwise(
        "broadcast_fmod" if node.setting("fmod", 0) else "broadcast_remainder", node
    )


def _pad(node: Node) -> Iterator[Call]:
    pads = node.sizes("pads", position=1)
    rank = len(node.shape)
    given_axes = node.sizes("axes", range(rank), position=3)
    axes = [Slice(axis=axis).axis_in(node.shape) for axis in given_axes]
    # ONNX lists the pads before every axis, and then the pads after every axis.
    pairs = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    mode = text_of(node.setting("mode", "constant"))
    value = node.setting("value", 0, position=2)
    p = Pad([pairs.get(axis, (0, 0)) for axis in range(rank)], mode, np.asarray(value).item())
    yield Call("pad_axes", p, (node.shape,))


def _transpose(node: Node) -> Iterator[Call]:
    order = node.sizes("perm", range(len(node.shape))[::-1])
    yield Call("permute_axes", Permute(order), (node.shape,))


def _tile(node: Node) -> Iterator[Call]:
    yield Call("tile_axes", Tile(node.sizes("repeats", position=1)), (node.shape,))


def _gather_elements(node: Node) -> Iterator[Call]:
    shapes = tuple(map(node.tensors.shape, node.proto.input))
    yield Call("gather_elements", GatherElements(node.setting("axis", 0)), shapes)


_AS_POOLS = {"mean_axes": "avg_pool", "max_axes": "max_pool"}
_GLOBAL_POOLS = {
    "GlobalAveragePool": "avg_pool",
    "GlobalMaxPool": "max_pool",
    "GlobalLpPool": "lp_pool",
}
_TRANSLATIONS: dict[str, Callable[[Node], Iterator[Call]]] = {
    "AveragePool": _average_pool,
    "MaxPool": _max_pool,
    "LpPool": _lp_pool,
    **{kind: partial(_global_pool, op) for kind, op in _GLOBAL_POOLS.items()},
    **{kind: partial(_reduction, op) for op, kind in REDUCING.items()},
    "MaxRoiPool": _roi_max_pool,
    "RoiAlign": _roi_align,
    "MaxUnpool": _max_unpool,
    "Concat": _concat,
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "Compress": _compress,
    "Reshape": _reshape,
    **dict.fromkeys(("Flatten", "Squeeze", "Unsqueeze"), _regroup),
    "Expand": _expand,
    **{kind: partial(_elementwise, op) for op, kind in ELEMENTWISE.items()},
    **{kind: partial(_elementwise, f"broadcast_{kind.lower()}") for kind in ("And", "Or", "Xor")},
    "Mod": _modulo,
    "Pad": _pad,
    "Transpose": _transpose,
    "Tile": _tile,
    "GatherElements": _gather_elements,
}
# These shape layers have no op in poolcert. They are listed as untested rather than passed over.
_WITHOUT_AN_OP = {"GatherND", "Scatter", "ScatterElements", "ScatterND"}
_WITHOUT_AN_OP |= {"DepthToSpace", "SpaceToDepth"}
