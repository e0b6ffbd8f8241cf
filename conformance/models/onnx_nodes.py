"""What an ONNX node asks of a kernel, in any opset, with ONNX's defaults."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx

from ...reference import Adaptive, Broadcast, Concat, Gather, Mask, Pool, Reshape, Slice, Trim
from ...reference.arrays import Shape
from ...reference.errors import integer, integers, one_of
from ...reference.pool_params import Unpool
from .layer import Call, Unusable
from .onnx_tensors import Tensors, domain_of, text_of

_LAYOUTS = {3: "BCW", 4: "BCHW", 5: "BCDHW"}
_AUTO_PADS = {"NOTSET": None, "VALID": None, "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
_REQUIRED: Any = object()


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    tensors: Tensors

    @property
    def shape(self) -> Shape:
        """That of the first input."""
        return self.tensors.shape(next(iter(self.proto.input), ""))

    @property
    def layout(self) -> str:
        if len(self.shape) not in _LAYOUTS:
            raise Unusable(f"its input has {len(self.shape)} axes, and pooling takes 3 to 5")
        return _LAYOUTS[len(self.shape)]

    def setting(self, name: str, default: Any = _REQUIRED, position: int | None = None) -> Any:
        """An attribute, or the constant input at `position` that later opsets have in its place."""
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return onnx.helper.get_attribute_value(attribute)
        if position is not None and any(self.proto.input[position : position + 1]):
            return self.tensors.values(self.proto.input[position], name).tolist()
        if default is _REQUIRED:
            raise Unusable(f"it has no {name!r}")
        return default

    def sizes(self, name: str, default: Any = _REQUIRED, position: int | None = None) -> Shape:
        return integers(name, self.setting(name, default, position))


def is_of_interest(node: Node) -> bool:
    kind = text_of(node.proto.op_type)
    if kind in _REDUCTIONS:
        return _reduces_planes(node)
    return kind in _TRANSLATIONS or kind in _WITHOUT_AN_OP or "Pool" in kind


def calls_of(node: Node) -> Iterator[Call]:
    kind = text_of(node.proto.op_type)
    if domain := domain_of(node.proto):
        raise Unusable(f"it is from the domain {domain!r}")
    if kind not in _TRANSLATIONS:
        raise Unusable(f"poolcert has no op like {kind}")
    try:
        yield from _TRANSLATIONS[kind](node)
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
}
_WITHOUT_AN_OP = {"GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND", "Tile"}
_WITHOUT_AN_OP |= {"Transpose", "Pad", "DepthToSpace", "SpaceToDepth", "RoiAlign"}
