"""The built-in backends' pools over boxes, made from their gather, scatter-add and other kernels.

This module works out which cells each bin reads. The kernels see x and the output as *tables*, (1,
position, channel), where a position runs over the items or boxes, then H, then W.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..reference import Roi
from ..reference.arrays import Array, Shape, require_shape, spatial_size
from .broadcasting import Rule
from .reducing import ReducingBackend, over_rows


class Links(NamedTuple):
    """Says that bin `bins[i]` reads cell `cells[i]` with the weight `weights[i]`."""

    bins: Array
    cells: Array
    weights: Array


class BoxingBackend(ReducingBackend):
    """Implements `roi_max_pool`, `roi_align` and their gradients."""

    def roi_max_pool(self, x: Array, boxes: Array, p: Roi) -> Array:
        shape = p.require_arrays(x, boxes)
        y = _as_table(np.zeros(shape, x.dtype), p)
        for bins, cells in _by_size(_links(x, boxes, p, interpolates=False)):
            y[0, bins] = self.adaptive_max_pool(self._rows(x, cells, p), over_rows(p.profile))[:, 0]
        return _from_table(y, shape, p)

    def roi_max_pool_backward(self, x: Array, boxes: Array, dy: Array, p: Roi) -> Array:
        require_shape("dy", dy, p.require_arrays(x, boxes))
        gradients = _as_table(dy, p)
        shares = [gradients[0, :0]]
        targets = [np.zeros(0, np.int64)]
        for bins, cells in _by_size(_links(x, boxes, p, interpolates=False)):
            rows = self._rows(x, cells, p)
            dx = self.adaptive_max_pool_backward(
                rows, gradients[0, bins, None], over_rows(p.profile)
            )
            shares.append(dx.reshape(cells.size, rows.shape[2]))
            targets.append(cells.ravel())
        positions = _as_table(x, p).shape[1]
        dx = self._scatter_add(np.concatenate(shares)[None], np.concatenate(targets), positions)
        return _from_table(dx, x.shape, p)

    def roi_align(self, x: Array, boxes: Array, p: Roi) -> Array:
        shape = p.require_arrays(x, boxes)
        bins, cells, weights = _links(x, boxes, p, interpolates=True)
        return self._weighted_sums(x, cells, weights, bins, shape, p)

    def roi_align_backward(self, x: Array, boxes: Array, dy: Array, p: Roi) -> Array:
        require_shape("dy", dy, p.require_arrays(x, boxes))
        bins, cells, weights = _links(x, boxes, p, interpolates=True)
        return self._weighted_sums(dy, bins, weights, cells, x.shape, p)

    def _rows(self, x: Array, cells: Array, p: Roi) -> Array:
        """Return x's values at a (bin, tap) table of positions, as (bin, tap, channel)."""
        table = _as_table(x, p)
        return self._gather(table, cells.ravel()).reshape(*cells.shape, table.shape[2])

    def _weighted_sums(
        self, x: Array, sources: Array, weights: Array, targets: Array, shape: Shape, p: Roi
    ) -> Array:
        """Return an array of `shape` that has the sums of x's weighted `sources` at `targets`."""
        dtype = np.float32 if x.itemsize == 2 else x.dtype
        values = self._gather(_as_table(x, p).astype(dtype), sources)
        terms = self._apply(Rule.MUL, values, weights[:, None].astype(dtype))
        positions = shape[0] * math.prod(spatial_size(shape, p.layout))
        return _from_table(self._scatter_add(terms, targets, positions), shape, p).astype(x.dtype)


def _as_table(array: Array, p: Roi) -> Array:
    moved = array.transpose([p.layout.index(axis) for axis in "BHWC"])
    return moved.reshape(1, math.prod(moved.shape[:3]), moved.shape[3])


def _from_table(table: Array, shape: Shape, p: Roi) -> Array:
    moved = table.reshape([shape[p.layout.index(axis)] for axis in "BHWC"])
    return moved.transpose(["BHWC".index(axis) for axis in p.layout])


def _links(x: Array, boxes: Array, p: Roi, interpolates: bool) -> Links:
    """Return the links of all boxes. Within a bin, the cells come in row-major order."""
    height, width = spatial_size(x.shape, p.layout)
    along = _samples if interpolates else _whole_cells
    parts = [Links(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for number, (item, x1, y1, x2, y2) in enumerate(boxes.astype(np.float64).tolist()):
        down = along(y1 * p.scale, y2 * p.scale, p.size[0], height, p)
        across = along(x1 * p.scale, x2 * p.scale, p.size[1], width, p)
        bins = np.add.outer((number * p.size[0] + down.bins) * p.size[1], across.bins)
        cells = np.add.outer((int(item) * height + down.cells) * width, across.cells)
        parts.append(
            Links(bins.ravel(), cells.ravel(), np.outer(down.weights, across.weights).ravel())
        )
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


def _whole_cells(first: float, last: float, bins: int, cells: int, p: Roi) -> Links:
    """Return the links of a maximum along one axis."""
    start, end = (math.trunc(value + math.copysign(0.5, value)) for value in (first, last))
    length = max(end - start + 1, 1)
    edges = np.arange(bins + 1) * length
    lows = np.clip(start + edges[:-1] // bins, 0, cells)
    counts = np.clip(start + (edges[1:] + bins - 1) // bins, 0, cells) - lows
    owners = np.repeat(np.arange(bins), counts)
    taps = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return Links(owners, lows[owners] + taps, np.ones(len(owners)))


def _samples(first: float, last: float, bins: int, cells: int, p: Roi) -> Links:
    """Return the links of a mean along one axis: two for each sample that is near the plane."""
    length = last - first if p.aligned else max(last - first, 1)
    count = p.samples or max(math.ceil(length / bins), 0)
    numbers = np.arange(bins * count)
    positions = first - p.aligned / 2 + (numbers + 0.5) * (length / max(len(numbers), 1))
    is_near = (positions >= -1) & (positions <= cells)
    positions = positions[is_near].clip(0, cells - 1)
    below = positions.astype(np.int64)
    above = np.minimum(below + 1, cells - 1)
    weights = np.append(1 - (positions - below), positions - below) / max(count, 1)
    return Links(np.tile(numbers[is_near] // max(count, 1), 2), np.append(below, above), weights)


def _by_size(links: Links) -> Iterator[tuple[Array, Array]]:
    """Yield the bins that have the same number of cells, and a (bin, tap) table of those cells."""
    cells = links.cells[np.argsort(links.bins, kind="stable")]
    bins, counts = np.unique(links.bins, return_counts=True)
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts):
        yield bins[counts == count], cells[starts[counts == count, None] + np.arange(count)]
