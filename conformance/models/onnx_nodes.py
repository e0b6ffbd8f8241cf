"""What an ONNX node asks of a kernel, in any opset, with ONNX's defaults."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...backends.runtimes.onnx_nodes import ELEMENTWISE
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
    Reshape,
    Slice,
    Tile,
    Trim,
)
from ...reference.arrays import Shape
from ...reference.errors import integer, one_of
from ...reference.pool_params import Unpool
from .layer import Call, Unusable
from .onnx_node import Node
from .onnx_quantized import plain_kind, quantized_calls
from .onnx_tensors import domain_of, text_of

_AUTO_PADS = {"NOTSET": None, "VALID": None, "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}


def is_of_interest(node: Node) -> bool:
    kind = text_of(node.proto.op_type)
    if kind in _REDUCTIONS:
        return _reduces_planes(node)
    return kind in _TRANSLATIONS or kind in _WITHOUT_AN_OP or "Pool" in kind


def calls_of(node: Node) -> Iterator[Call]:
    kind = plain_kind(node) or text_of(node.proto.op_type)
    if (domain := domain_of(node.proto)) and not plain_kind(node):
        raise Unusable(f"it is from the domain {domain!r}")
    if kind not in _TRANSLATIONS:
        raise Unusable(f"poolcert has no op like {kind}")
    try:
        calls = list(_TRANSLATIONS[kind](node))
        yield from () if domain else calls
        yield from quantized_calls(node, calls)
    except (ValueError, TypeError) as error:
        raise Unusable(f"it is not a valid {kind}: {error}") from None


def _window(node: Node, **more: Any) -> Pool:
    layout, rank = node.layout, len(node.shape) - 2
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
        **more,
    )


def _average_pool(node: Node) -> Iterator[Call]:
    p = _window(node, count_include_pad=bool(node.setting("count_include_pad", 0)))
    yield Call("avg_pool", p, (node.shape,))


def _max_pool(node: Node) -> Iterator[Call]:
    yield Call("max_pool", _window(node), (node.shape,))
    if any(node.proto.output[1:]):
        yield Call("max_pool_indices", _window(node), (node.shape,))


def _lp_pool(node: Node) -> Iterator[Call]:
    yield Call("lp_pool", _window(node, norm=node.setting("p", 2)), (node.shape,))


def _global_pool(op: str, node: Node) -> Iterator[Call]:
    """In both ways, since many kernels have only the sliding op."""
    layout = node.layout
    if op != "lp_pool":
        yield Call(f"adaptive_{op}", Adaptive(1, layout), (node.shape,))
    p = Pool(node.shape[2:], 1, norm=node.setting("p", 2), layout=layout)
    yield Call(op, p, (node.shape,))


def _reduces_planes(node: Node) -> bool:
    """This is how PyTorch exports global pooling."""
    try:
        axes, rank = node.sizes("axes", (), 1), len(node.shape)
    except (Unusable, ValueError):
        return False
    return rank > 3 and {axis % rank for axis in axes} == set(range(2, rank))


def _max_unpool(node: Node) -> Iterator[Call]:
    p = _window(node)
    axes = zip(node.shape[2:], p.kernel, p.stride, p.pads, strict=True)
    natural = [(cells - 1) * stride + kernel - sum(pads) for cells, kernel, stride, pads in axes]
    size = node.sizes("output_shape", (), 2)[2:] or natural
    yield Call("max_unpool", Unpool(size, p.layout), (node.shape, node.shape))


def _concat(node: Node) -> Iterator[Call]:
    shapes = tuple(map(node.tensors.shape, node.proto.input))
    yield Call("concat", Concat(node.setting("axis", 1)), shapes)


def _slice(node: Node) -> Iterator[Call]:
    """One axis after another."""
    shape, starts, ends = (
        node.shape,
        node.sizes("starts", position=1),
        node.sizes("ends", position=2),
    )
    axes = node.sizes("axes", range(len(starts)), 3)
    steps = node.sizes("steps", [1] * len(starts), 4)
    if not starts:
        raise Unusable("it slices no axis")
    for start, end, step, axis in zip(starts, ends, steps, axes, strict=True):
        length = Slice(axis=axis).length_in(shape)
        # ONNX moves a start from before the axis onto its first cell, even going backwards.
        p = Slice(
            max(start, -length), end if -length <= end <= length else _far(end, step), step, axis
        )
        yield from _slices(p, shape)
        shape = p.output_shape(shape)


def _far(end: int, step: int) -> int | None:
    """Exporters write the largest integer for an open end."""
    return None if (end > 0) == (step > 0) else end


def _split(node: Node) -> Iterator[Call]:
    axis, parts = node.setting("axis", 0), integer("outputs", len(node.proto.output), minimum=1)
    length = Slice(axis=axis).length_in(node.shape)
    sizes = node.sizes("split", (), 1) or [-(-length // parts)] * parts
    for start, stop in itertools.pairwise([0, *itertools.accumulate(sizes)]):
        yield from _slices(Slice(start, min(stop, length), 1, axis), node.shape)


def _slices(p: Slice, shape: Shape) -> Iterator[Call]:
    """The slice, and the trims that do the same."""
    yield Call("strided_slice", p, (shape,))
    kept, length = p.positions(shape), p.length_in(shape)
    ends = {("slice_left", "rtrim"): kept.start == 0, ("slice_right", "ltrim"): kept.stop == length}
    for (keep, drop), reached in ends.items():
        if reached and p.step == 1:
            yield Call(keep, Trim(len(kept), p.axis), (shape,))
            yield Call(drop, Trim(length - len(kept), p.axis), (shape,))


def _gather(node: Node) -> Iterator[Call]:
    p = Gather(node.setting("indices", position=1), node.setting("axis", 0))
    yield Call("index", p, (node.shape,))
    if np.ndim(p.indices) == 1:
        yield Call("pack_indices", p, (node.shape,))


def _compress(node: Node) -> Iterator[Call]:
    axis, mask = node.setting("axis", None), node.setting("condition", position=1)
    shape = (math.prod(node.shape),) if axis is None else node.shape
    length = Slice(axis=axis or 0).length_in(shape)
    if len(mask) < length:
        raise Unusable("its condition is shorter than the axis")
    yield Call("pack_mask", Mask(mask[:length], axis or 0), (shape,))


def _reshape(node: Node) -> Iterator[Call]:
    shape, sizes = node.shape, list(node.sizes("shape", position=1))
    if not node.setting("allowzero", 0):
        sizes[: len(shape)] = [new or old for new, old in zip(sizes, shape, strict=False)]
    yield Call("reshape", Reshape(sizes), (shape,))


def _regroup(node: Node) -> Iterator[Call]:
    """For the nodes that only merge, add or drop axes."""
    shape, result = node.shape, node.tensors.shape(next(iter(node.proto.output), ""))
    yield Call("reshape", Reshape(result), (shape,))


def _expand(node: Node) -> Iterator[Call]:
    # It broadcasts both ways: a 1 in the target keeps the input's size.
    shape = np.broadcast_shapes(node.shape, node.sizes("shape", position=1))
    yield Call("broadcast_to", Broadcast(shape), (node.shape,))


def _elementwise(op: str, node: Node) -> Iterator[Call]:
    """Max and Min take any number of inputs, one after another."""
    shapes = tuple(map(node.tensors.shape, node.proto.input))
    count = 3 if op == "broadcast_where" else 2
    if len(shapes) < count:
        raise Unusable(f"it has fewer than {count} inputs")
    while len(shapes) >= count:
        yield Call(op, Elementwise(), shapes[:count])
        shapes = (Elementwise().output_shape(shapes[:count]), *shapes[count:])


def _pad(node: Node) -> Iterator[Call]:
    pads, rank = node.sizes("pads", position=1), len(node.shape)
    axes = [Slice(axis=axis).axis_in(node.shape) for axis in node.sizes("axes", range(rank), 3)]
    pairs = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    mode, value = text_of(node.setting("mode", "constant")), node.setting("value", 0, 2)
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


_REDUCTIONS = {"ReduceMean": "avg_pool", "ReduceMax": "max_pool"}
_GLOBALS = {"GlobalAveragePool": "avg_pool", "GlobalMaxPool": "max_pool", "GlobalLpPool": "lp_pool"}
_TRANSLATIONS: dict[str, Callable[[Node], Iterator[Call]]] = {
    "AveragePool": _average_pool,
    "MaxPool": _max_pool,
    "LpPool": _lp_pool,
    **{kind: partial(_global_pool, op) for kind, op in (_GLOBALS | _REDUCTIONS).items()},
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
    "Pad": _pad,
    "Transpose": _transpose,
    "Tile": _tile,
    "GatherElements": _gather_elements,
}
_WITHOUT_AN_OP = {"GatherND", "Scatter", "ScatterElements", "ScatterND"}
_WITHOUT_AN_OP |= {"DepthToSpace", "SpaceToDepth", "RoiAlign"}
