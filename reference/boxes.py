"""Where the bins of a box lie along one axis of a plane, for the pools over regions of interest.

A coordinate is rounded, or leaves the plane, at certain points. A kernel that computes it in floats
may land on the other side of such a point. Where that can happen, a bin is *in doubt*.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, spatial_size
from .roi_params import Roi
from .rounding import precision

# A sample's position takes about this many roundings, each as large as the box's coordinates allow.
_COORDINATE_UNITS = 12
_FLOAT32_UNIT = 2.0**-24


class Span(NamedTuple):
    """A box along one axis of the plane, in cells."""

    first: float
    last: float
    bins: int
    cells: int  # of the plane
    unit: float  # the rounding error of the float type in which a kernel may compute coordinates
    types: tuple[np.dtype[Any], ...]  # all the float types in which it may
    is_scale_exact: bool  # whether they all hold the scale

    @property
    def error(self) -> float:
        """Return how far a kernel's coordinate may be from the exact one."""
        return _COORDINATE_UNITS * self.unit * (abs(self.first) + abs(self.last) + 1)

    @property
    def margin(self) -> float:
        """Return how near a point of discontinuity is too near. It allows for float32 at least."""
        return self.error * max(_FLOAT32_UNIT / self.unit, 1)

    def holds(self, *values: float) -> bool:
        """Return whether these values, and sums of them as large as the box, never round."""
        reach = abs(self.first) + abs(self.last) + 1
        step = 2.0 ** math.ceil(math.log2(reach * max(self.unit, _FLOAT32_UNIT)))
        return self.is_scale_exact and all(value % step == 0 for value in values)

    def misrounds(self, rounded: Callable[[Array], Array], length: float, steps: Array) -> Array:
        """Mark where `rounded(steps * (length / bins))` in floats may not be the exact value."""
        exact = rounded(steps * length / self.bins)
        wrong = np.zeros(steps.shape, bool)
        for dtype in self.types:
            number = dtype.type
            reciprocal = number(1) / number(self.bins)
            for bin_size in (number(length) / number(self.bins), number(length) * reciprocal):
                wrong |= rounded((steps.astype(dtype) * bin_size).astype(np.float64)) != exact
        return wrong


def spans_of(x: Array, boxes: Array, p: Roi) -> Iterator[tuple[int, Span, Span]]:
    """Yield the batch item of each box, and its spans along H and along W."""
    rounding = precision(x.dtype, p.profile)
    types = (np.dtype(np.float32), np.dtype(np.float64))
    if rounding.summed.unit > 2 * _FLOAT32_UNIT:
        types += (x.dtype,)  # type: ignore[assignment]
    is_scale_exact = all(float(dtype.type(p.scale)) == p.scale for dtype in types)
    # Most kernels take the scale as a float32, whatever they compute in.
    unit = max(rounding.summed.unit, 0 if is_scale_exact else _FLOAT32_UNIT)
    height, width = spatial_size(x.shape, p.layout)
    for item, x1, y1, x2, y2 in boxes.astype(np.float64).tolist():
        shared = unit, types, is_scale_exact
        rows = Span(y1 * p.scale, y2 * p.scale, p.size[0], height, *shared)
        columns = Span(x1 * p.scale, x2 * p.scale, p.size[1], width, *shared)
        yield int(item), rows, columns


class Bins(NamedTuple):
    """For each bin of a maximum, the cells from `start` up to `stop`, which may be none."""

    start: Array
    stop: Array
    in_doubt: Array


def bins_of(span: Span) -> Bins:
    """Return the bins of `roi_max_pool`, which cut the box as an adaptive pool cuts a plane.

    The box runs from the cell nearest to its first end to that nearest to its last, both included.
    """
    first, last = (int(math.copysign(abs(end) + 0.5, end)) for end in (span.first, span.last))
    length = max(last - first + 1, 1)
    steps = np.arange(span.bins + 1)
    start = first + steps[:-1] * length // span.bins
    stop = first - (-steps[1:] * length // span.bins)
    is_near_a_half = any(
        abs(end % 1 - 0.5) <= span.margin and not span.holds(end) for end in (span.first, span.last)
    )
    in_doubt = span.misrounds(np.floor, length, steps[:-1]) | is_near_a_half
    in_doubt |= span.misrounds(np.ceil, length, steps[1:])
    return Bins(start.clip(0, span.cells), stop.clip(0, span.cells), in_doubt)


class Weights(NamedTuple):
    """For each bin of `roi_align` and each cell, the cell's share in the bin's mean."""

    exact: Array
    most: Array  # what a kernel's error in the coordinates may raise that to
    in_doubt: Array  # for each bin
    samples: int  # in each bin


def weights_of(span: Span, p: Roi) -> Weights:
    """Return the weights with which evenly spaced samples interpolate between cells.

    A sample more than one cell outside the plane is 0. One less far out reads the edge.
    """
    length = span.last - span.first if p.aligned else max(span.last - span.first, 1)
    bin_size = length / span.bins
    samples = p.samples or max(math.ceil(bin_size), 0)
    is_count_in_doubt = False
    if not p.samples and abs(bin_size - round(bin_size)) <= span.margin:
        is_exact = span.holds(span.first, span.last) or span.first == span.last
        is_count_in_doubt = not is_exact or bool(span.misrounds(np.ceil, length, np.ones(1)))
        is_count_in_doubt &= p.aligned or round(bin_size) > 0
    spacing = bin_size / max(samples, 1)
    numbers = np.arange(span.bins * samples).reshape(span.bins, samples)
    positions = span.first - 0.5 * p.aligned + (numbers + 0.5) * spacing

    to_the_nearer_end = np.minimum(np.abs(positions + 1), np.abs(positions - span.cells))
    in_doubt = np.asarray((to_the_nearer_end <= span.margin).any(1))
    # Only a division by a power of two is exact however a kernel does it.
    if (span.bins * samples).bit_count() == 1 and span.holds(span.first, span.last, spacing / 2):
        in_doubt[:] = False
    is_inside = (positions >= -1) & (positions <= span.cells)
    exact = np.zeros((span.bins, span.cells))
    most = np.zeros((span.bins, span.cells))
    clamped = positions.clip(0, span.cells - 1)
    bins = np.arange(span.bins)[:, None]
    # A sample reads the two cells around it, and through its error perhaps the next on one side.
    for offset in (-1, 0, 1, 2):
        cell = np.floor(clamped).astype(np.int64) + offset
        closeness = np.where(
            is_inside & (cell >= 0) & (cell < span.cells), 1 - np.abs(cell - clamped), -np.inf
        )
        where = bins, cell.clip(0, span.cells - 1)
        np.add.at(exact, where, np.maximum(closeness, 0) / max(samples, 1))
        np.add.at(most, where, np.maximum(closeness + span.error, 0) / max(samples, 1))
    return Weights(exact, most, in_doubt | is_count_in_doubt, samples)
