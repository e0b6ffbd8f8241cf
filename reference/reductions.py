"""Reductions, each of which is a pool with one window over the whole of some axes.

They have the bounds and the tie rules of any window. Each `expect_` function returns all the
answers that are right for the op of the same name.
"""

import numpy as np

from .array_params import Reduce
from .arrays import Array, Shape, integer_range, is_float, require_float, require_shape
from .errors import one_of
from .expected import UNJUDGED, Expected
from .maxima import expect_max, expect_max_backward, expect_winners
from .sums import expect_sum, expect_sum_backward
from .windows import NO_CELL, Windows

SUMMED_INTEGERS = ("int32", "int64")


def sum_axes(x: Array, p: Reduce) -> Array:
    """Return the sum over the axes. That of nothing is 0."""
    return expect_sum_axes(x, p).answer()


def sum_axes_backward(x: Array, dy: Array, p: Reduce) -> Array:
    """Return dx, for which each cell gets the dy of its sum."""
    return expect_sum_axes_backward(x, dy, p).answer()


def mean_axes(x: Array, p: Reduce) -> Array:
    """Return the sum over the axes, divided by the number of cells."""
    return expect_mean_axes(x, p).answer()


def mean_axes_backward(x: Array, dy: Array, p: Reduce) -> Array:
    """Return dx, for which each cell gets the dy of its mean over the number of cells."""
    return expect_mean_axes_backward(x, dy, p).answer()


def max_axes(x: Array, p: Reduce) -> Array:
    """Return the largest cell over the axes."""
    return expect_max_axes(x, p).answer()


def max_axes_backward(x: Array, dy: Array, p: Reduce) -> Array:
    """Return dx, for which each dy goes to the largest cell."""
    return expect_max_axes_backward(x, dy, p).answer()


def min_axes(x: Array, p: Reduce) -> Array:
    """Return the smallest cell over the axes."""
    return expect_min_axes(x, p).answer()


def min_axes_backward(x: Array, dy: Array, p: Reduce) -> Array:
    """Return dx, for which each dy goes to the smallest cell."""
    return expect_min_axes_backward(x, dy, p).answer()


def argmax_axis(x: Array, p: Reduce) -> Array:
    """Return the position of the largest cell along one axis."""
    return expect_argmax_axis(x, p).answer()


def expect_sum_axes(x: Array, p: Reduce) -> Expected:
    if not is_float(x.dtype):
        return _integer_sum(x, p)
    shape = p.output_shape(x.shape)
    if not x.size:
        return Expected(np.zeros(shape), x.dtype)
    return expect_sum(x, _window(x, p), np.array([1]), p.profile).reshaped(shape)


def expect_mean_axes(x: Array, p: Reduce) -> Expected:
    require_float("x", x)
    shape = p.output_shape(x.shape)
    if not x.size:
        return _of_nothing(shape, x.dtype)
    return expect_sum(x, _window(x, p), np.array([p.cells_in(x.shape)]), p.profile).reshaped(shape)


def expect_max_axes(x: Array, p: Reduce) -> Expected:
    shape = p.output_shape(x.shape)
    if not x.size:
        return _of_nothing(shape, x.dtype)
    return expect_max(x, _window(x, p), p.profile).reshaped(shape)


def expect_min_axes(x: Array, p: Reduce) -> Expected:
    maxima = expect_max_axes(flipped(x), p)
    return maxima.reshaped(maxima.value.shape, flipped)


def expect_argmax_axis(x: Array, p: Reduce) -> Expected:
    p.require_one_axis()
    shape = p.output_shape(x.shape)
    if not x.size:
        return _of_nothing(shape, np.dtype(np.int64))
    winners = expect_winners(x, _window(x, p), p.profile).reshaped(shape)
    # Where the profile lets no cell win, a pool gives NO_CELL. An argmax may give the first cell.
    first_cell = np.where(winners.value == NO_CELL, 0, winners.value)

    def stands_for_no_cell(got: Array) -> Array:
        return np.asarray((got == 0) & ~winners.wrong(np.full(shape, NO_CELL)))

    return Expected(first_cell, winners.dtype, also=stands_for_no_cell, others=(winners,))


def expect_sum_axes_backward(x: Array, dy: Array, p: Reduce) -> Expected:
    return _shared_equally(x, dy, p, divisor=1)


def expect_mean_axes_backward(x: Array, dy: Array, p: Reduce) -> Expected:
    return _shared_equally(x, dy, p, divisor=p.cells_in(x.shape))


def expect_max_axes_backward(x: Array, dy: Array, p: Reduce) -> Expected:
    require_shape("dy", dy, p.output_shape(x.shape))
    if not x.size:
        return Expected(x, x.dtype)
    window = _window(x, p)
    return expect_max_backward(x, dy.reshape(window.output_shape), window, p.profile)


def expect_min_axes_backward(x: Array, dy: Array, p: Reduce) -> Expected:
    return expect_max_axes_backward(flipped(x), dy, p)


def flipped(x: Array) -> Array:
    """Return x with its order reversed: -x, or for integers ~x, which cannot overflow."""
    return np.asarray(-x if is_float(x.dtype) else ~x)


def _window(x: Array, p: Reduce) -> Windows:
    axes = p.axes_in(x.shape)
    return Windows(x.shape, axes, [np.arange(x.shape[axis])[None] for axis in axes])


def _of_nothing(shape: Shape, dtype: np.dtype[np.generic]) -> Expected:
    """Return an answer of which only the shape and the dtype are judged."""
    return Expected(np.zeros(shape, dtype), dtype, np.full(shape, UNJUDGED))


def _shared_equally(x: Array, dy: Array, p: Reduce, divisor: int) -> Expected:
    require_shape("dy", dy, p.output_shape(x.shape))
    if not x.size:
        return Expected(x, x.dtype)
    window = _window(x, p)
    dy = dy.reshape(window.output_shape)
    return expect_sum_backward(x, dy, window, np.array([divisor]), p.profile)


def _integer_sum(x: Array, p: Reduce) -> Expected:
    """Return an exact sum, which is not judged where it would wrap around.

    It has x's dtype, as in ONNX, or is widened to int64, as in numpy and torch.
    """
    low, high = integer_range(one_of("x.dtype", x.dtype.name, SUMMED_INTEGERS))
    axes = p.axes_in(x.shape)
    roughly = x.sum(axes, np.float64, keepdims=p.keepdims)
    wraps = (roughly < low) | (roughly > high)
    value = np.asarray(x.sum(axes, np.int64, keepdims=p.keepdims))
    bound = np.where(wraps, UNJUDGED, 0) if wraps.any() else None
    return Expected(value, x.dtype, bound, wider_dtype="int64")
