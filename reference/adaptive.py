"""Adaptive pooling, in which the number of windows is given, and their sizes follow from it.

Along an axis of n cells with m outputs, window o covers [floor(o * n / m), ceil((o + 1) * n / m)).
Each `expect_` function returns all the answers that are right for the op of the same name.
"""

import numpy as np

from .arrays import Array, Shape, spatial_axes
from .expected import Expected
from .maxima import expect_max, expect_max_backward, expect_winners
from .pool_params import Adaptive
from .sums import count_taps, expect_sum, expect_sum_backward
from .windows import NO_CELL, Windows


def adaptive_avg_pool(x: Array, p: Adaptive) -> Array:
    """Return the mean of each window."""
    return expect_adaptive_avg_pool(x, p).answer()


def adaptive_avg_pool_backward(x: Array, dy: Array, p: Adaptive) -> Array:
    """Return dx, for which each window shares its dy equally among its cells."""
    return expect_adaptive_avg_pool_backward(x, dy, p).answer()


def adaptive_max_pool(x: Array, p: Adaptive) -> Array:
    """Return the largest cell of each window."""
    return expect_adaptive_max_pool(x, p).answer()


def adaptive_max_pool_indices(x: Array, p: Adaptive) -> Array:
    """Return each winner's row-major position in its (D, H, W) plane."""
    return expect_adaptive_max_pool_indices(x, p).answer()


def adaptive_max_pool_backward(x: Array, dy: Array, p: Adaptive) -> Array:
    """Return dx, for which each window gives its dy to its largest cell."""
    return expect_adaptive_max_pool_backward(x, dy, p).answer()


def expect_adaptive_avg_pool(x: Array, p: Adaptive) -> Expected:
    windows = _windows(x.shape, p)
    return expect_sum(x, windows, _cell_counts(windows), p.profile)


def expect_adaptive_avg_pool_backward(x: Array, dy: Array, p: Adaptive) -> Expected:
    windows = _windows(x.shape, p)
    return expect_sum_backward(x, dy, windows, _cell_counts(windows), p.profile)


def expect_adaptive_max_pool(x: Array, p: Adaptive) -> Expected:
    return expect_max(x, _windows(x.shape, p), p.profile)


def expect_adaptive_max_pool_indices(x: Array, p: Adaptive) -> Expected:
    return expect_winners(x, _windows(x.shape, p), p.profile)


def expect_adaptive_max_pool_backward(x: Array, dy: Array, p: Adaptive) -> Expected:
    return expect_max_backward(x, dy, _windows(x.shape, p), p.profile)


def _windows(shape: Shape, p: Adaptive) -> Windows:
    p.output_shape(shape)  # This raises if the shape is invalid.
    axes = spatial_axes(p.layout)
    taps = [adaptive_taps(shape[axis], outputs) for axis, outputs in zip(axes, p.size, strict=True)]
    return Windows(shape, axes, taps)


def adaptive_taps(cells: int, outputs: int) -> Array:
    """Return a (window, tap) table of positions along one axis.

    Windows differ in length, so the rows of the shorter ones end in NO_CELL.
    """
    window = np.arange(outputs)[:, None]
    start = window * cells // outputs
    stop = -(-(window + 1) * cells // outputs)
    position = start + np.arange((stop - start).max())
    return np.where(position < stop, position, NO_CELL)


def _cell_counts(windows: Windows) -> Array:
    return count_taps([taps != NO_CELL for taps in windows.taps])
