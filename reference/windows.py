"""`Windows`, the primitive under every pooling op.

An array is seen as *planes*: the pooled axes, flattened in (D, H, W) order, for each position on
the other axes. A *cell* is one element of a plane. A window is a row of *taps*, each of which is
the position of a cell, or NO_CELL where it falls outside the input. Ops are written for a block of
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
# This is the offset of a tap that misses the input on one axis. The tap's position then stays
# negative, whatever the other axes add.
_FAR_BELOW_ZERO = -(1 << 60)
# A block holds about this many taps, which limits the size of an op's temporary arrays.
_TAPS_PER_BLOCK = 1 << 16

Arrays = tuple[Array, ...]


class Block(NamedTuple):
    """A batch of windows over a batch of planes, with the values under their taps."""

    rows: slice  # which windows
    cells: Array  # (window, tap): a position in the plane, or NO_CELL
    real: Array  # (window, tap): whether the tap is on a cell
    values: Array  # (plane, window, tap): floats as float64; 0 where the tap is on no cell


class Windows:
    """The windows over an input of a given shape, and the means to compute over them.

    `taps` has a (window, tap) table of positions for each of the pooled `axes`. A negative entry
    means that the tap is on no cell.
    """

    def __init__(self, shape: Shape, axes: Sequence[int], taps: Sequence[Array]) -> None:
        self.shape = shape
        self.axes = tuple(axes)
        self.taps = tuple(taps)
        self.outputs = tuple(len(table) for table in taps)
        self.output_shape = with_sizes(shape, axes, self.outputs)
        self._window_count = math.prod(self.outputs)
        self._taps_per_window = math.prod(table.shape[1] for table in taps)
        self._axis_order = (*(axis for axis in range(len(shape)) if axis not in axes), *axes)

    def cells(self, rows: slice) -> Array:
        """Return a (window, tap) table of positions in a plane, for these windows.

        Windows, taps and positions are all numbered in row-major order.
        """
        coordinates = np.unravel_index(np.arange(*rows.indices(self._window_count)), self.outputs)
        # The table is built as (tap, window), adding one axis at a time from the innermost.
        cells = np.zeros((1, len(coordinates[0])), np.int64)
        step = 1
        per_axis = list(zip(self.axes, self.taps, coordinates, strict=True))
        for axis, taps, window in reversed(per_axis):
            offsets = np.where(taps < 0, _FAR_BELOW_ZERO, taps * step).T.take(window, axis=1)
            cells = (offsets[:, None] + cells).reshape(-1, len(window))
            step *= self.shape[axis]
        return np.maximum(cells, NO_CELL).T

    def reduce(self, x: Array, op: Callable[..., Arrays], *per_window: Array) -> Arrays:
        """Apply `op` to every window of x, and return its results shaped like the output.

        `op` takes a block and returns (plane, window) arrays. Each of `per_window` is shaped like
        the output, and `op` also gets the part of it that belongs to the block.
        """
        planes = self.to_planes(x)
        extras = [self.to_planes(extra) for extra in per_window]
        results = _Assembly((len(planes), self._window_count))
        for group in self._plane_groups(planes):
            for block in self.blocks(planes[group]):
                parts = op(block, *(extra[group, block.rows] for extra in extras))
                results.put((group, block.rows), parts)
        return tuple(self.from_planes(result, self.output_shape) for result in results.arrays)

    def spread(
        self,
        x: Array,
        dy: Array,
        terms: Callable[[Block, Array], Arrays],
        finish: Callable[..., Arrays],
    ) -> Arrays:
        """Send terms from the windows back to their cells, and return arrays shaped like x.

        This is the adjoint of `reduce`. Each (plane, window, tap) array of `terms(block, dy)` is
        summed onto the cells under the taps, and `finish` turns those sums into the results.
        """
        require_shape("dy", dy, self.output_shape)
        planes, gradients = self.to_planes(x), self.to_planes(dy)
        results = _Assembly(planes.shape)
        for group in self._plane_groups(planes):
            sums: Array | float = 0.0
            for block in self.blocks(planes[group]):
                gradient = gradients[group, block.rows, None].astype(np.float64)
                sums = sums + _add_onto_cells(terms(block, gradient), block, planes.shape[1])
            results.put((group,), finish(*np.asarray(sums)))
        return tuple(self.from_planes(result, self.shape) for result in results.arrays)

    def blocks(self, planes: Array) -> Iterator[Block]:
        """Yield all the windows over these planes, a block at a time."""
        step = max(_TAPS_PER_BLOCK // self._taps_per_window, 1)
        wide = np.float64 if is_float(planes.dtype) else planes.dtype
        # NO_CELL indexes the last column, which stays 0.
        readable = np.zeros((len(planes), planes.shape[1] + 1), wide)
        readable[:, :-1] = planes
        for first in range(0, self._window_count, step):
            rows = slice(first, first + step)
            cells = self.cells(rows)
            # numpy reduces many times faster if the longer axis is the contiguous one.
            if len(cells) > self._taps_per_window:
                values = readable.take(cells.T, axis=1).swapaxes(1, 2)
            else:
                cells = np.ascontiguousarray(cells)
                values = readable.take(cells, axis=1)
            yield Block(rows, cells, cells != NO_CELL, values)

    def to_planes(self, array: Array) -> Array:
        """Return an array shaped like the input or the output as (plane, position in plane)."""
        cells = math.prod(array.shape[axis] for axis in self.axes)
        return array.transpose(self._axis_order).reshape(-1, cells)

    def from_planes(self, planes: Array, shape: Shape) -> Array:
        """Undo `to_planes` for an array whose shape was `shape`."""
        back = [self._axis_order.index(axis) for axis in range(len(shape))]
        return planes.reshape([shape[axis] for axis in self._axis_order]).transpose(back)

    def _plane_groups(self, planes: Array) -> Iterator[slice]:
        """Yield slices of as many planes as fit in a block, and at least one slice.

        That slice is empty for an empty batch, so that an op still runs and gives its results'
        dtypes.
        """
        step = max(
            _TAPS_PER_BLOCK // max(self._window_count * self._taps_per_window, planes.shape[1]), 1
        )
        return (slice(first, first + step) for first in range(0, max(len(planes), 1), step))


def pool_windows(shape: Shape, p: Pool) -> Windows:
    """Return the sliding windows that `p` lays over an input of this shape."""
    return Windows(shape, spatial_axes(p.layout), list(map(Axis.taps, p.axes(shape))))


def _add_onto_cells(terms: Arrays, block: Block, plane_size: int) -> Array:
    """Sum each (plane, window, tap) array onto the taps' cells, giving (array, plane, cell)."""
    planes = len(block.values)
    # Taps on no cell add to a spare column.
    column = np.where(block.real, block.cells, plane_size)
    target = (np.arange(planes)[:, None, None] * (plane_size + 1) + column.T).ravel()
    sums = [np.bincount(target, term.mT.ravel(), planes * (plane_size + 1)) for term in terms]
    return np.array(sums).reshape(len(terms), planes, plane_size + 1)[:, :, :-1]


class _Assembly:
    """Puts whole arrays together from the parts that the blocks give."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.arrays: Arrays = ()

    def put(self, where: tuple[slice, ...], parts: Arrays) -> None:
        """Store each part in its array. The first call makes the arrays, with the parts' dtypes."""
        self.arrays = self.arrays or tuple(np.empty(self.shape, part.dtype) for part in parts)
        for array, part in zip(self.arrays, parts, strict=True):
            array[where] = part
