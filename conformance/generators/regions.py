"""Cases for the pools over regions of interest, whose boxes are an array and not a parameter.

The classes implement `Family`, and `family.py` explains its methods. A case is built from knobs,
its named settings, and a trait is a named fact about it. The knob `size` has the plane's cells, and
`outputs` a box's bins.
"""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from ...reference import Roi
from ...reference.arrays import Array, Shape, spatial_size
from ...reference.boxes import Span, bins_of, spans_of, weights_of
from ...reference.roi_params import BOX_COLUMNS, ROI_LAYOUTS
from . import planes
from .family import (
    Cut,
    Dice,
    Family,
    Knobs,
    Operand,
    Shapes,
    Sources,
    Variation,
    fitted,
    replaced,
    setting,
)

# Every float type holds these scales.
_SCALES = (1.0, 0.5, 0.25, 0.0625, 2.0, 0.75, 0.3125)
# A box is drawn again this often, at most, while a kernel might round one of its coordinates the
# other way.
_REDRAWS = 20
_FARTHEST = 2.0**15  # No coordinate is larger, so that float16 holds each.
# Besides its cells, each box costs as much as this many.
_WORK_PER_BOX = 60
# Each layer is given as its network, the channels, the plane, the boxes, the bins and the scale.
_LAYERS = (
    ("Fast R-CNN", 512, (38, 50), 16, (7, 7), 0.0625),
    ("Faster R-CNN", 256, (13, 13), 32, (6, 6), 0.0625),
    ("Mask R-CNN", 256, (50, 68), 8, (14, 14), 0.0625),
    ("Mask R-CNN", 256, (100, 136), 4, (7, 7), 0.25),
)
_TAME_PLACES = ("inside", "inside", "inside", "whole", "small")
_ANY_PLACES = (*_TAME_PLACES, "before", "past", "around", "outside", "edge", "empty", "inverted")


class _Boxing(Family[Roi]):
    """What the generators of both pools share."""

    params = Roi
    has_layout = True
    layouts = ROI_LAYOUTS
    floors: ClassVar[Mapping[str, int]] = {"boxes": 1, "outputs": 1, **planes.FLOORS}
    options: Mapping[str, tuple[object, ...]] = {"scale": _SCALES}
    traits: ClassVar[Mapping[str, str]] = {
        **planes.TRAITS,
        "no_boxes": "no box",
        "several_boxes": "more than one box",
        "scaled": "a scale other than 1",
        "unequal_outputs": "output sizes that differ between axes",
        "later_item": "a box in another batch item than the first",
        "box_outside": "a box that reaches outside the plane",
        "box_wholly_outside": "a box with no part in the plane",
        "small_box": "a box that is narrower or lower than a cell",
        "empty_box": "a box of no width or no height",
        "inverted_box": "a box that ends before it starts",
        "box_between_cells": "a coordinate that is no integer, once it is scaled",
        "box_at_half": "a coordinate halfway between two integers, once it is scaled",
    }

    @abstractmethod
    def _reads(self, span: Span, p: Roi) -> tuple[Array, Array]:
        """Return a (bin, cell) mask of what is read along an axis, and which bins are in doubt."""

    def _takes_inverted_boxes(self, p: Roi) -> bool:
        return True

    def draw(self, dice: Dice, layout: str) -> Knobs:
        size = tuple(cells + dice.between(0, 5) for cells in planes.draw_size(dice, 2))
        bins = dice.pick((1, 2, 2, 3, 4, 7))
        outputs = (bins, bins if dice.chance(0.5) else dice.between(1, 5))
        boxes = dice.between(6, 12) if dice.chance(0.05) else dice.pick((1, 1, 2, 2, 3, 4))
        scale = dice.pick(_SCALES) if dice.chance(0.6) else 1.0
        frame = planes.draw_planes(dice, boxes * (math.prod(size) + 4 * math.prod(outputs)))
        return {**frame, "size": size, "outputs": outputs, "boxes": boxes, "scale": scale}

    def build(self, knobs: Knobs) -> tuple[Roi, Shapes]:
        sampling = {name: knobs[name] for name in ("samples", "aligned") if name in knobs}
        p = Roi(
            fitted(knobs["outputs"], 2, 1),
            knobs["scale"],
            **sampling,
            layout=knobs["layout"],
            profile=knobs["profile"],
        )
        return p, (planes.shape_of(knobs), (knobs["boxes"], BOX_COLUMNS))

    def knobs(self, p: Roi, shapes: Shapes) -> Knobs:
        own = {"outputs": p.size, "boxes": shapes[1][0], "scale": p.scale}
        return planes.knobs_of(shapes[0], p.layout) | own

    def traits_of(self, p: Roi, shapes: Shapes) -> Mapping[str, object]:
        return {
            **planes.traits_of(shapes[0], p.layout),
            "no_boxes": shapes[1][0] == 0,
            "several_boxes": shapes[1][0] > 1,
            "scaled": p.scale != 1,
            "unequal_outputs": len(set(p.size)) > 1,
        }

    def array_traits(self, arrays: list[Array], p: Roi) -> Mapping[str, object]:
        x, boxes, *_ = arrays
        corners = boxes[:, 1:].astype(np.float64) * p.scale
        first = corners[:, :2]
        last = corners[:, 2:]
        end = np.array(spatial_size(x.shape, p.layout)[::-1]) - 1
        return {
            "later_item": boxes[:, 0].astype(np.float64).any(),
            "box_outside": (corners < 0).any() or (np.maximum(first, last) > end).any(),
            "box_wholly_outside": (last < 0).any() or (first > end).any(),
            "small_box": (last - first < 1).any(),
            "empty_box": (last == first).any(),
            "inverted_box": (last < first).any(),
            "box_between_cells": (corners % 1).any(),
            "box_at_half": (corners % 1 == 0.5).any(),
        }

    def operands(self, p: Roi, shapes: Shapes, dtype: str, backward: bool) -> list[Operand]:
        return [Operand("x", shapes[0], dtype), Operand("boxes", shapes[1], dtype, derived=True)]

    def forward_shapes(self, shapes: Sequence[Shape], backward: bool) -> Shapes:
        return tuple(shapes[:2])

    def is_degenerate(self, shapes: Shapes, output: Shape) -> bool:
        return 0 in output

    def degenerate(self) -> Iterable[Variation]:
        return setting(boxes=0), setting(channels=0)

    def cut(self, p: Roi, shapes: Shapes, backward: bool) -> Cut | None:
        return None

    def terms(self, p: Roi, shapes: Shapes) -> int:
        return max(4 * self._samples_per_box(p, shapes), shapes[1][0] * math.prod(p.size))

    def work(self, p: Roi, shapes: Shapes, output: Shape) -> int:
        x, (boxes, _) = shapes
        per_box = x[p.layout.index("C")] * self._samples_per_box(p, shapes) + _WORK_PER_BOX
        return math.prod(x) + boxes * per_box

    def overhead(self, shapes: Shapes) -> int:
        return shapes[1][0]  # Each box is drawn and pooled on its own.

    def _samples_per_box(self, p: Roi, shapes: Shapes) -> int:
        """Return about how many positions a box as large as the plane has in each channel."""
        pairs = zip(spatial_size(shapes[0], p.layout), p.size, strict=True)
        return math.prod(max(cells, bins * max(p.samples, 1)) for cells, bins in pairs)

    def rungs(self, size: int) -> Iterator[Variation]:
        yield from planes.rungs(size, _cheaper)
        yield lambda knobs: (small | {"boxes": size} for small in _cheaper(knobs))
        yield partial(_with_many_bins, size)

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        large = knobs | planes.draw_large(knobs, dice)
        yield large | {"boxes": dice.between(5, 40)}
        yield large

    def layers(self) -> Iterator[tuple[str, Knobs]]:
        for network, channels, size, boxes, outputs, scale in _LAYERS:
            yield (
                network,
                {
                    "channels": channels,
                    "size": size,
                    "boxes": boxes,
                    "outputs": outputs,
                    "scale": scale,
                },
            )

    def adjusted(self, arrays: list[Array], p: Roi, seed: int, backward: bool) -> list[Array]:
        """Draw the boxes. In half of the cases, they all lie inside the plane."""
        x, boxes, *dy = arrays
        dice = Dice(seed, "boxes")
        places = _ANY_PLACES if dice.chance(0.5) else _TAME_PLACES
        drawn = np.zeros_like(boxes)
        for number in range(len(boxes)):
            drawn[number] = self._draw_box(x, p, places, dice)
        return [x, drawn, *dy]

    def _draw_box(self, x: Array, p: Roi, places: Sequence[str], dice: Dice) -> Array:
        """Draw a box of which no bin is in doubt, if one turns up."""
        item = dice.pick((len(x) - 1, dice.between(0, len(x) - 1), dice.between(0, len(x) - 1)))
        box = np.zeros((1, BOX_COLUMNS), x.dtype)
        box[0, 0] = item
        height, width = spatial_size(x.shape, p.layout)
        for axis, (cells, columns) in enumerate(((height, [2, 4]), (width, [1, 3]))):
            for _ in range(_REDRAWS):
                ends = np.array(_draw_ends(cells, dice.pick(places), dice)) / p.scale
                box[0, columns] = ends.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
                box = self.settle([x, box], p)[1]
                ((_, *spans),) = spans_of(x, box, p)
                if not self._reads(spans[axis], p)[1].any():
                    break
        return np.asarray(box[0])

    def settle(self, arrays: list[Array], p: Roi) -> list[Array]:
        """Make each box finite, and make it name a batch item."""
        x, boxes, *dy = arrays
        values = np.nan_to_num(boxes.astype(np.float64)).clip(-_FARTHEST, _FARTHEST)
        items = np.floor(values[:, 0])
        values[:, 0] = np.where((items >= 0) & (items < len(x)), items, 0)
        if not self._takes_inverted_boxes(p):
            values[:, 3:] = np.maximum(values[:, 1:3], values[:, 3:])
        return [x, values.astype(boxes.dtype), *dy]

    def sources(self, arrays: list[Array], p: Roi, index: Shape) -> Sources | None:
        x, boxes = arrays
        box, channel, row, column = (index[p.layout.index(axis)] for axis in "BCHW")
        ((item, rows, columns),) = spans_of(x, boxes[box : box + 1], p)
        plane = x.transpose([p.layout.index(axis) for axis in "BCHW"])[item, channel]
        is_read = np.outer(self._reads(rows, p)[0][row], self._reads(columns, p)[0][column])
        return Sources(f"channel {channel} of item {item}", plane, is_read)


class BoxMaxima(_Boxing):
    """Generates roi_max_pool."""

    two_cells: ClassVar = {"outputs": (2, 8), "boxes": 2}

    def _reads(self, span: Span, p: Roi) -> tuple[Array, Array]:
        start, stop, in_doubt = bins_of(span)
        cells = np.arange(span.cells)
        return (start[:, None] <= cells) & (cells < stop[:, None]), in_doubt


class BoxMeans(_Boxing):
    """Generates roi_align."""

    floors: ClassVar = {**_Boxing.floors, "samples": 0}
    options: Mapping[str, tuple[object, ...]] = {**_Boxing.options, "aligned": (True, False)}
    traits: ClassVar = {
        **_Boxing.traits,
        "fixed_samples": "a given number of samples in each bin",
        "unaligned": "coordinates that are not shifted by half a cell",
    }

    def _reads(self, span: Span, p: Roi) -> tuple[Array, Array]:
        weights = weights_of(span, p)
        return weights.exact > 0, weights.in_doubt

    def _takes_inverted_boxes(self, p: Roi) -> bool:
        """Return False for aligned boxes, of which many kernels assert that none is inverted."""
        return not p.aligned

    def draw(self, dice: Dice, layout: str) -> Knobs:
        sampling = {"samples": dice.pick((0, 0, 0, 1, 2, 2, 3, 4)), "aligned": not dice.chance(0.4)}
        return super().draw(dice, layout) | sampling

    def knobs(self, p: Roi, shapes: Shapes) -> Knobs:
        return super().knobs(p, shapes) | {"samples": p.samples, "aligned": p.aligned}

    def traits_of(self, p: Roi, shapes: Shapes) -> Mapping[str, object]:
        return {
            **super().traits_of(p, shapes),
            "fixed_samples": p.samples,
            "unaligned": not p.aligned,
        }

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        """Yield sizes at which samples fall exactly on the ends of the plane, and many samples."""
        for outputs, samples in itertools.product([(1, 1), (2, 2), (4, 1), (1, 4)] * 8, (1, 2)):
            yield setting(outputs=outputs, samples=samples, scale=1.0, boxes=6, channels=1)
        for samples in (5, 8, 9, 17):
            yield setting(samples=samples, outputs=(1, 2), channels=1)


def _draw_ends(cells: int, place: str, dice: Dice) -> tuple[float, float]:
    """Draw where a box starts and ends along an axis, in cells."""
    steps_per_cell = dice.pick((1, 2, 2, 4, 8, 1000, 1000))

    def between(low: int, high: int) -> float:
        return dice.between(low * steps_per_cell, high * steps_per_cell) / steps_per_cell

    first, last = sorted((between(0, cells - 1), between(0, cells - 1)))
    before = -between(0, 4)
    past = cells - 1 + between(0, 4)
    return {
        "inside": (first, last),
        "whole": (0, cells - 1),
        "small": (first, min(first + between(0, 1) * 0.75, cells - 1)),
        "before": (before, last),
        "past": (first, past),
        "around": (before, past),
        "outside": dice.pick(((before - 3, before - 1), (past + 1, past + 3))),
        "edge": dice.pick(((-2, 0), (-1, 0), (cells - 1, cells + 1), (cells, cells + 1))),
        "empty": (first, first),
        "inverted": (last + 1, first),
    }[place]


def _cheaper(knobs: Knobs) -> Iterator[Knobs]:
    """Yield cheap versions of the case, for when one dimension is to be made large."""
    few = {"batch": 1, "size": (2, 3), "outputs": (1, 2), "boxes": 2}
    yield knobs | few | {"channels": 1}
    yield knobs | few | {"channels": 1, "boxes": 1, "size": (1, 1), "outputs": (1, 1)}
    yield knobs | few


def _with_many_bins(bins: int, knobs: Knobs) -> Iterator[Knobs]:
    for small in _cheaper(knobs):
        yield small | {"outputs": replaced(small["outputs"], knobs["seed"] % 2, bins)}
