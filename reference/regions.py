"""Pools over regions of interest, as ONNX's MaxRoiPool and RoiAlign and torchvision have them.

Each box is cut into *bins*, one for each output. `boxes.py` says where they lie, and which are *in
doubt* because a kernel may round a coordinate the other way. Those are not judged. Each `expect_`
function returns all the answers that are right for the op of the same name.
"""

import math
from dataclasses import replace

import numpy as np

from .arrays import Array, Shape, require_shape, spatial_axes
from .boxes import Bins, Weights, bins_of, spans_of, weights_of
from .expected import UNJUDGED, Expected
from .maxima import expect_max, expect_max_backward
from .roi_params import Roi
from .rounding import STORE_UNITS, Precision, precision
from .windows import NO_CELL, Windows

# A term of roi_align is a product of two weights and a value, over the number of samples.
_TERM_UNITS = 4


def roi_max_pool(x: Array, boxes: Array, p: Roi) -> Array:
    """Return the largest cell of each bin of each box, or 0 for a bin outside the plane."""
    return expect_roi_max_pool(x, boxes, p).answer()


def roi_max_pool_backward(x: Array, boxes: Array, dy: Array, p: Roi) -> Array:
    """Return dx, for which each bin gives its dy to its largest cell."""
    return expect_roi_max_pool_backward(x, boxes, dy, p).answer()


def roi_align(x: Array, boxes: Array, p: Roi) -> Array:
    """Return the mean of the bilinear samples in each bin of each box."""
    return expect_roi_align(x, boxes, p).answer()


def roi_align_backward(x: Array, boxes: Array, dy: Array, p: Roi) -> Array:
    """Return dx, for which each bin shares its dy among the cells that its samples read."""
    return expect_roi_align_backward(x, boxes, dy, p).answer()


def expect_roi_max_pool(x: Array, boxes: Array, p: Roi) -> Expected:
    shape = p.require_arrays(x, boxes)
    if 0 in shape:
        return Expected(np.zeros(shape), x.dtype)
    bins = _BinWindows(x, boxes, p)
    maxima = expect_max(x, bins, p.profile)
    is_empty = bins.for_each_channel(bins.is_empty)

    def is_a_maximum(got: Array) -> Array:
        return np.asarray(~is_empty & ~maxima.wrong(got))

    value = np.where(is_empty, x.dtype.type(0), maxima.value)
    bound = np.where(bins.for_each_channel(bins.in_doubt), UNJUDGED, 0)
    return Expected(value, x.dtype, bound, also=is_a_maximum)


def expect_roi_max_pool_backward(x: Array, boxes: Array, dy: Array, p: Roi) -> Expected:
    require_shape("dy", dy, p.require_arrays(x, boxes))
    if not dy.size:
        return Expected(np.zeros(x.shape), x.dtype)
    bins = _BinWindows(x, boxes, p)
    expected = expect_max_backward(x, dy, bins, p.profile)
    if not bins.in_doubt.any():
        return expected
    # Tied cells are judged a whole channel at a time, and a channel takes in every box.
    return replace(expected, bound=np.full(x.shape, UNJUDGED))


class _BinWindows(Windows):
    """The bins of all boxes, as windows over planes that each hold one channel of every item."""

    def __init__(self, x: Array, boxes: Array, p: Roi) -> None:
        items, rows, columns = zip(*spans_of(x, boxes, p), strict=True)
        row_bins, column_bins = (
            Bins(*np.stack(list(map(bins_of, spans)), 1)) for spans in (rows, columns)
        )
        self._items = np.array(items)
        self._row_taps = _taps(row_bins)
        self._column_taps = _taps(column_bins)
        self.is_empty = _outer_or(
            row_bins.start >= row_bins.stop, column_bins.start >= column_bins.stop
        )
        self.in_doubt = _outer_or(row_bins.in_doubt > 0, column_bins.in_doubt > 0)
        # The first box's tables tell the base class how many windows and taps there are.
        tables = [self._items[:, None], self._row_taps[0], self._column_taps[0]]
        super().__init__(x.shape, (0, *spatial_axes(p.layout)), tables)

    def cells(self, rows: slice) -> Array:
        numbers = np.arange(*rows.indices(self.is_empty.size))
        box, row, column = np.unravel_index(numbers, self.outputs)
        _, height, width = (self.shape[axis] for axis in self.axes)
        down = self._row_taps[box, row][:, :, None]
        across = self._column_taps[box, column][:, None, :]
        cells = (self._items[box, None, None] * height + down) * width + across
        is_real = (down != NO_CELL) & (across != NO_CELL)
        return np.where(is_real, cells, NO_CELL).reshape(len(numbers), -1)

    def for_each_channel(self, per_bin: Array) -> Array:
        """Return a (box, row, column) array in the output's shape."""
        channels = math.prod(self.output_shape) // per_bin.size
        return self.from_planes(np.tile(per_bin.ravel(), (channels, 1)), self.output_shape)


def _taps(bins: Bins) -> Array:
    """Return a (box, bin, tap) table of positions, in which the shorter bins end in NO_CELL."""
    positions = bins.start[..., None] + np.arange((bins.stop - bins.start).max(initial=1))
    return np.where(positions < bins.stop[..., None], positions, NO_CELL)


def _outer_or(rows: Array, columns: Array) -> Array:
    return np.asarray(rows[..., :, None] | columns[..., None, :])


def expect_roi_align(x: Array, boxes: Array, p: Roi) -> Expected:
    """Return the right means. Kernels multiply cells by a weight of 0, so x has to be finite."""
    shape = p.require_arrays(x, boxes)
    rounding = precision(x.dtype, p.profile)
    planes = _channels_first(x, p)
    sums = _WeightedSums(_channels_first(np.empty(shape), p).shape, rounding)
    for box, (item, *spans) in enumerate(spans_of(x, boxes, p)):
        rows, columns = (weights_of(span, p) for span in spans)
        terms = 4 * rows.samples * columns.samples
        sums.add(box, planes[item], (rows.exact, columns.exact), (rows.most, columns.most), terms)
        sums.error[box][:, _outer_or(rows.in_doubt, columns.in_doubt)] = UNJUDGED
    return sums.expected(x.dtype, p)


def expect_roi_align_backward(x: Array, boxes: Array, dy: Array, p: Roi) -> Expected:
    require_shape("dy", dy, p.require_arrays(x, boxes))
    rounding = precision(x.dtype, p.profile)
    gradients = _channels_first(dy, p)
    sums = _WeightedSums(_channels_first(x, p).shape, rounding)
    for box, (item, *spans) in enumerate(spans_of(x, boxes, p)):
        rows, columns = (weights_of(span, p) for span in spans)
        terms = 4 * np.outer(_samples_near(rows), _samples_near(columns))
        exact = rows.exact.T, columns.exact.T
        sums.add(item, gradients[box], exact, (rows.most.T, columns.most.T), terms)
        if rows.in_doubt.any() or columns.in_doubt.any():
            sums.error[item] = UNJUDGED
    return sums.expected(x.dtype, p)


def _samples_near(weights: Weights) -> Array:
    """Return, for each cell, at most how many samples read it."""
    return np.asarray(np.count_nonzero(weights.most, axis=0) * weights.samples)


class _WeightedSums:
    """Adds up planes that are weighted along both axes, and the error that each sum may have."""

    def __init__(self, shape: Shape, rounding: Precision) -> None:
        self._rounding = rounding
        self.total = np.zeros(shape)
        self.error = np.zeros(shape)
        self._magnitude = np.zeros(shape)
        self._terms = np.zeros(shape)

    def add(
        self,
        index: int,
        planes: Array,
        exact: tuple[Array, Array],
        most: tuple[Array, Array],
        terms: Array | int,
    ) -> None:
        """Add rows @ planes @ columns.T to entry `index`, for the `exact` rows and columns."""
        is_finite = np.isfinite(planes)
        planes = np.where(is_finite, planes, 0)
        sizes = np.abs(planes)
        with np.errstate(all="ignore"):
            magnitude = most[0] @ sizes @ most[1].T
            self.total[index] += exact[0] @ planes @ exact[1].T
            self.error[index] += magnitude - exact[0] @ sizes @ exact[1].T
            if self._rounding.flushes:
                self.error[index] += most[0] @ (sizes * self._rounding.flushable(sizes)) @ most[1].T
        if not is_finite.all():
            self.total[index][exact[0] @ ~is_finite @ exact[1].T > 0] = np.nan
            self.error[index][~is_finite.all((1, 2))] = UNJUDGED
        self._magnitude[index] += magnitude
        self._terms[index] += terms * (magnitude > 0)

    def expected(self, dtype: np.dtype[np.generic], p: Roi) -> Expected:
        rounding = self._rounding
        per_term = _TERM_UNITS * rounding.summed.unit + rounding.division
        relative = (
            per_term + STORE_UNITS * rounding.stored.unit + self._terms * rounding.summed.unit
        )
        with np.errstate(all="ignore"):
            error = self.error + relative * self._magnitude
            bound = rounding.bound(self.total, error, self._terms, self._magnitude * self._terms)
        bound[self.error == UNJUDGED] = UNJUDGED
        return Expected(_in_layout(self.total, p), dtype, _in_layout(bound, p))


def _channels_first(array: Array, p: Roi) -> Array:
    """Return an array of p's layout as float64 in BCHW."""
    return array.transpose([p.layout.index(axis) for axis in "BCHW"]).astype(np.float64)


def _in_layout(array: Array, p: Roi) -> Array:
    return array.transpose(["BCHW".index(axis) for axis in p.layout])
