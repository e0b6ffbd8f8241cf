"""The window primitive under every pooling op.

An array is seen as planes: the pooled axes, flattened in (D, H, W) order, for each position on
the other axes. A window is a row of positions in its plane. Ops are written for a block of
windows at a time, so that memory stays proportional to the input.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, Shape, is_float, require_shape, spatial_axes, with_sizes
from .geometry import Axis
from .pool_params import Pool

NO_CELL = -1
_FAR_BELOW_ZERO = -(1 << 60)  # a position stays negative if any axis adds this
_TAPS_PER_BLOCK = 1 << 16

Arrays = tuple[Array, ...]


class Block(NamedTuple):
    """Some windows of some planes."""

    rows: slice  # which windows
    cells: Array  # (window, tap): a position in the plane, or NO_CELL
    real: Array  # (window, tap): whether the tap is on a cell
    values: Array  # (plane, window, tap): floats as float64; 0 where the tap is on no cell


class Windows:
    """`taps` has, for each of the pooled `axes`, a (window, tap) table; negative is no cell."""

    def __init__(self, shape: Shape, axes: Sequence[int], taps: Sequence[Array]) -> None:
        self.shape = shape
        self.axes = tuple(axes)
        self.taps = tuple(taps)
        self.outputs = tuple(len(table) for table in taps)
        self.output_shape = with_sizes(shape, axes, self.outputs)
        self._count = math.prod(self.outputs)
        self._taps_each = math.prod(table.shape[1] for table in taps)
        self._order = (*(axis for axis in range(len(shape)) if axis not in axes), *axes)

    def cells(self, rows: slice) -> Array:
        """The positions that these windows cover, in row-major order."""
        windows = np.unravel_index(np.arange(*rows.indices(self._count)), self.outputs)
        cells, step = np.zeros((1, len(windows[0])), np.int64), 1
        for axis, taps, window in [*zip(self.axes, self.taps, windows, strict=True)][::-1]:
            offsets = np.where(taps < 0, _FAR_BELOW_ZERO, taps * step).T.take(window, axis=1)
            cells = (offsets[:, None] + cells).reshape(-1, len(window))
            step *= self.shape[axis]
        return np.maximum(cells, NO_CELL).T

    def reduce(self, x: Array, op: Callable[..., Arrays], *per_window: Array) -> Arrays:
        """Arrays shaped like the output, from `op(block, *per_window)` of (plane, window) ones."""
        planes, extras = self.to_planes(x), [self.to_planes(extra) for extra in per_window]
        results = _Assembly((len(planes), self._count))
        for some in self._plane_groups(planes):
            for block in self.blocks(planes[some]):
                parts = op(block, *(extra[some, block.rows] for extra in extras))
                results.put((some, block.rows), parts)
        return tuple(self.from_planes(result, self.output_shape) for result in results.arrays)

    def spread(
        self,
        x: Array,
        dy: Array,
        terms: Callable[[Block, Array], Arrays],
        finish: Callable[..., Arrays],
    ) -> Arrays:
        """The adjoint of `reduce`: arrays shaped like the input.

        Each (plane, window, tap) array of `terms(block, dy)` is summed onto the cells under the
        taps, and `finish` turns those sums into the results.
        """
        require_shape("dy", dy, self.output_shape)
        planes, gradients = self.to_planes(x), self.to_planes(dy)
        results = _Assembly(planes.shape)
        for some in self._plane_groups(planes):
            sums: Array | float = 0.0
            for block in self.blocks(planes[some]):
                gradient = gradients[some, block.rows, None].astype(np.float64)
                sums = sums + _add_onto_cells(terms(block, gradient), block, planes.shape[1])
            results.put((some,), finish(*np.asarray(sums)))
        return tuple(self.from_planes(result, self.shape) for result in results.arrays)

    def blocks(self, planes: Array) -> Iterator[Block]:
        step = max(_TAPS_PER_BLOCK // self._taps_each, 1)
        wide = np.float64 if is_float(planes.dtype) else planes.dtype
        # NO_CELL indexes the last column, which stays 0.
        readable = np.zeros((len(planes), planes.shape[1] + 1), wide)
        readable[:, :-1] = planes
        for first in range(0, self._count, step):
            rows = slice(first, first + step)
            cells = self.cells(rows)
            # numpy reduces many times faster if the longer axis is the contiguous one.
            if len(cells) > self._taps_each:
                values = readable.take(cells.T, axis=1).swapaxes(1, 2)
            else:
                cells = np.ascontiguousarray(cells)
                values = readable.take(cells, axis=1)
            yield Block(rows, cells, cells != NO_CELL, values)

    def to_planes(self, array: Array) -> Array:
        cells = math.prod(array.shape[axis] for axis in self.axes)
        return array.transpose(self._order).reshape(-1, cells)

    def from_planes(self, planes: Array, shape: Shape) -> Array:
        back = [self._order.index(axis) for axis in range(len(shape))]
        return planes.reshape([shape[axis] for axis in self._order]).transpose(back)

    def _plane_groups(self, planes: Array) -> Iterator[slice]:
        step = max(_TAPS_PER_BLOCK // max(self._count * self._taps_each, planes.shape[1]), 1)
        return (slice(first, first + step) for first in range(0, max(len(planes), 1), step))


def pool_windows(shape: Shape, p: Pool) -> Windows:
    return Windows(shape, spatial_axes(p.layout), list(map(Axis.taps, p.axes(shape))))


def _add_onto_cells(terms: Arrays, block: Block, cells: int) -> Array:
    planes = len(block.values)
    # Taps on no cell add to a spare column.
    column = np.where(block.real, block.cells, cells)
    target = (np.arange(planes)[:, None, None] * (cells + 1) + column.T).ravel()
    sums = [np.bincount(target, term.mT.ravel(), planes * (cells + 1)) for term in terms]
    return np.array(sums).reshape(len(terms), planes, cells + 1)[:, :, :-1]


class _Assembly:
    """Whole arrays, put together from the parts that the blocks give."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.arrays: Arrays = ()

    def put(self, where: tuple[slice, ...], parts: Arrays) -> None:
        self.arrays = self.arrays or tuple(np.empty(self.shape, part.dtype) for part in parts)
        for array, part in zip(self.arrays, parts, strict=True):
            array[where] = part
