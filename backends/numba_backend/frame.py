"""Converts arrays of any layout to and from the arrangement that the kernels work on.

Axes before the pooled ones are joined as the planes, and axes after them as the lanes. So
channels-first has one lane, channels-last has one for each channel, and neither needs a copy. An
array in this arrangement is called "framed".
"""

import math
from collections.abc import Callable

import numpy as np

from ...reference.arrays import Array, Shape, require_shape, with_sizes
from .boxes import VECTOR
from .jit import read_only
from .tables import Tables, longest


class Planes:
    """Shows arrays as (plane, position, lane), where a position runs over all pooled `axes`."""

    def __init__(self, shape: Shape, axes: Shape, axes_to_lanes: int = 0) -> None:
        """`axes` must be neighbours in `shape`.

        The last `axes_to_lanes` axes before them become lanes too, at the cost of a copy.
        """
        first = min(axes) - axes_to_lanes
        stop = max(axes) + 1
        lane_axes = (*range(first, min(axes)), *range(stop, len(shape)))
        # Indices and ties follow the order of `axes`, which in BWHC is not that of memory.
        self._order = (*range(first), *axes, *lane_axes)
        self._axes = axes
        self._planes = math.prod(shape[:first])
        self._lanes = math.prod(map(shape.__getitem__, lane_axes))

    def read(self, array: Array, dtype: type) -> Array:
        """Return an array as a kernel's input, copying only if its dtype or strides demand it."""
        dense: Array = np.ascontiguousarray(array.transpose(self._order), dtype)
        return read_only(dense.reshape(self._framed_shape(array.shape)))

    def fill(self, result: Array, dtype: type, kernel: Callable[..., None], *args: object) -> Array:
        """Have `kernel(*args, out)` compute `result`, in place if its dtype and strides allow."""
        target = result.transpose(self._order)
        framed = self._framed_shape(result.shape)
        if target.dtype == dtype and target.flags.c_contiguous:
            kernel(*args, target.reshape(framed))
            return result
        out: Array = np.empty(framed, dtype)
        kernel(*args, out)
        with np.errstate(over="ignore"):
            # This is a copy. An assignment would walk in the order of `target`, which is 3 times as
            # slow for a transpose.
            np.positive(out.reshape(target.shape), out=target, casting="unsafe")
        return result

    def _framed_shape(self, shape: Shape) -> Shape:
        return (self._planes, math.prod(map(shape.__getitem__, self._axes)), self._lanes)


class Frame(Planes):
    """Shows arrays as (plane, the pooled axes, lane), with a table of windows for each axis."""

    def __init__(self, shape: Shape, axes: Shape, tables: Tables, axes_to_lanes: int = 0) -> None:
        super().__init__(shape, axes, axes_to_lanes)
        self._shape = shape
        self.tables = tables
        self.output_shape = with_sizes(shape, axes, list(map(len, tables)))

    def for_winners(self) -> "Frame":
        """Return the frame in which to search for winners, which may have the channels as lanes."""
        moves_channels = _is_mostly_edges(self._shape, self._axes, self.tables)
        return Frame(self._shape, self._axes, self.tables, axes_to_lanes=int(moves_channels))

    def read_gradient(self, dy: Array, dtype: type) -> Array:
        """Check that dy has the output's shape, and return it as a kernel's input."""
        require_shape("dy", dy, self.output_shape)
        return self.read(dy, dtype)

    def _framed_shape(self, shape: Shape) -> Shape:
        return (self._planes, *map(shape.__getitem__, self._axes), self._lanes)


def _is_mostly_edges(shape: Shape, axes: Shape, tables: Tables) -> bool:
    """Return whether the windows are so wide for their rows that the channels should be lanes.

    Along the last axis of memory, the windows that an edge cuts short do not vectorise. Across
    enough lanes, every window does. A plane with a single window has a path of its own.
    """
    if axes[-1] != len(shape) - 1 or shape[min(axes) - 1] < VECTOR or max(map(len, tables)) == 1:
        return False
    return longest(tables[-1]) ** 2 > 2 * shape[-1]
