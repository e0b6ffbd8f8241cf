"""The reductions of the built-in backends, each of which is one of their pools over whole rows.

An array is seen as *rows*, (outer, reduced cell, inner), which to a pool is the layout BWC.
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from ..reference import Adaptive, Profile, Reduce, SumPool
from ..reference.arrays import Array, Shape, is_float, require_shape
from .broadcasting import BroadcastingBackend


class ReducingBackend(BroadcastingBackend):
    """Implements every reduction on top of a subclass's pools."""

    @abstractmethod
    def sum_pool(self, x: Array, p: SumPool) -> Array: ...

    @abstractmethod
    def adaptive_avg_pool(self, x: Array, p: Adaptive) -> Array: ...

    @abstractmethod
    def adaptive_avg_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array: ...

    @abstractmethod
    def adaptive_max_pool(self, x: Array, p: Adaptive) -> Array: ...

    @abstractmethod
    def adaptive_max_pool_indices(self, x: Array, p: Adaptive) -> Array: ...

    @abstractmethod
    def adaptive_max_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array: ...

    def sum_axes(self, x: Array, p: Reduce) -> Array:
        length = p.cells_in(x.shape)
        if is_float(x.dtype) and length:
            sums = self.sum_pool(as_rows(x, p), SumPool(length, layout="BWC"))
            return sums.reshape(p.output_shape(x.shape))
        return self._sum_without_a_pool(x, p)

    def _sum_without_a_pool(self, x: Array, p: Reduce) -> Array:
        """Return a sum of integers, or of rows with no cells. A pool takes neither."""
        rows = as_rows(x, p)
        sums = self._scatter_add(rows, np.zeros(rows.shape[1], np.int64), 1)
        return sums.reshape(p.output_shape(x.shape))

    def sum_axes_backward(self, x: Array, dy: Array, p: Reduce) -> Array:
        def repeated(rows: Array, dy: Array, _: Adaptive) -> Array:
            return self._gather(dy, np.zeros(rows.shape[1], np.int64))

        return _backward(repeated, x, dy, p)

    def mean_axes(self, x: Array, p: Reduce) -> Array:
        return _forward(self.adaptive_avg_pool, x, p)

    def mean_axes_backward(self, x: Array, dy: Array, p: Reduce) -> Array:
        return _backward(self.adaptive_avg_pool_backward, x, dy, p)

    def max_axes(self, x: Array, p: Reduce) -> Array:
        return _forward(self.adaptive_max_pool, x, p)

    def max_axes_backward(self, x: Array, dy: Array, p: Reduce) -> Array:
        return _backward(self.adaptive_max_pool_backward, x, dy, p)

    def min_axes(self, x: Array, p: Reduce) -> Array:
        return _flipped(self.max_axes(_flipped(x), p))

    def min_axes_backward(self, x: Array, dy: Array, p: Reduce) -> Array:
        return self.max_axes_backward(_flipped(x), dy, p)

    def argmax_axis(self, x: Array, p: Reduce) -> Array:
        p.require_one_axis()
        return _forward(self.adaptive_max_pool_indices, x, p)


def over_rows(profile: Profile) -> Adaptive:
    """Return the parameters of a pool with one window over each row."""
    return Adaptive(1, "BWC", profile)


def _forward(pool: Callable[[Array, Adaptive], Array], x: Array, p: Reduce) -> Array:
    return pool(as_rows(x, p), over_rows(p.profile)).reshape(p.output_shape(x.shape))


def _backward(
    pool: Callable[[Array, Array, Adaptive], Array], x: Array, dy: Array, p: Reduce
) -> Array:
    require_shape("dy", dy, p.output_shape(x.shape))
    rows = as_rows(x, p)
    dx = pool(rows, dy.reshape(len(rows), 1, rows.shape[2]), over_rows(p.profile))
    order = _order(x.shape, p)
    return dx.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def _order(shape: Shape, p: Reduce) -> list[int]:
    """Return the axes, with the reduced ones together where the last of them is."""
    axes = p.axes_in(shape)
    outer = [axis for axis in range(axes[-1]) if axis not in axes]
    return [*outer, *axes, *range(axes[-1] + 1, len(shape))]


def as_rows(x: Array, p: Reduce) -> Array:
    """Return x as rows. That takes a copy if a kept axis lies between two reduced ones."""
    axes = p.axes_in(x.shape)
    moved = x.transpose(_order(x.shape, p))
    outer = math.prod(moved.shape[: axes[-1] + 1 - len(axes)])
    return moved.reshape(outer, p.cells_in(x.shape), math.prod(x.shape[axes[-1] + 1 :]))


def _flipped(x: Array) -> Array:
    """Return values in the opposite order, so that a maximum finds the minimum."""
    return np.asarray(-x if is_float(x.dtype) else ~x)
