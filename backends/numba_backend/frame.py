"""The arrangements in which kernels see arrays.

Axes before the pooled ones are the planes, and axes after them the lanes. So channels-first has
one lane, channels-last has one for each channel, and neither is copied.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...reference.arrays import Array, Shape, require_shape, with_sizes
from .jit import read_only
from .tables import ONE_CELL


class Planes:
    """Arrays as (plane, position, lane), where a position counts along neighbouring `axes`."""

    def __init__(self, shape: Shape, axes: Shape) -> None:
        first, stop = min(axes), max(axes) + 1
        # Indices and ties follow the order of `axes`, which in BWHC is not that of memory.
        self._order = (*range(first), *axes, *range(stop, len(shape)))
        self._axes = axes
        self._planes = math.prod(shape[:first])
        self._lanes = math.prod(shape[stop:])

    def read(self, array: Array, dtype: type) -> Array:
        """An array as a kernel's input. It is copied only if its dtype or strides demand it."""
        dense: Array = np.ascontiguousarray(array.transpose(self._order), dtype)
        return read_only(dense.reshape(self._framed(array.shape)))

    def fill(self, result: Array, dtype: type, kernel: Callable[..., None], *args: object) -> Array:
        """Have `kernel(*args, out)` compute `result`, in place if its dtype and strides allow."""
        target, framed = result.transpose(self._order), self._framed(result.shape)
        if target.dtype == dtype and target.flags.c_contiguous:
            kernel(*args, target.reshape(framed))
            return result
        out: Array = np.empty(framed, dtype)
        kernel(*args, out)
        with np.errstate(over="ignore"):
            target[...] = out.reshape(target.shape)
        return result

    def _framed(self, shape: Shape) -> Shape:
        return (self._planes, math.prod(map(shape.__getitem__, self._axes)), self._lanes)


class Frame(Planes):
    """Arrays as (plane, depth, height, width, lane), with a table of windows for each axis."""

    def __init__(self, shape: Shape, axes: Shape, tables: Sequence[Array]) -> None:
        super().__init__(shape, axes)
        missing = 3 - len(axes)
        self.tables = (ONE_CELL,) * missing + tuple(tables)
        self.output_shape = with_sizes(shape, axes, list(map(len, tables)))
        self._leading = (self._planes,) + (1,) * missing

    def read_gradient(self, dy: Array, dtype: type) -> Array:
        require_shape("dy", dy, self.output_shape)
        return self.read(dy, dtype)

    def per_window(self, dtype: type) -> Array:
        """A working array with an element for each window."""
        return np.empty(self._framed(self.output_shape), dtype)

    def _framed(self, shape: Shape) -> Shape:
        return (*self._leading, *map(shape.__getitem__, self._axes), self._lanes)
