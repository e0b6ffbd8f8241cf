"""The numba backend's mean and maximum of each window, and the mean's gradient.

Arrays are (plane, the pooled axes, lane), and `tables` list the windows along each pooled axis.
Each function first tries a tuned path, a kernel for common windows. The general path cuts the array
into blocks that fit the cache, and makes one pass along each axis of a block.
"""

import math
from typing import Any

import numpy as np

from ...reference.arrays import Array
from .blocks import Pass, blocks
from .folding import fold
from .jit import NO_OFFSETS, read_only
from .many_lanes import fold_lanes, suits_many_lanes
from .plane_lanes import fold_plane_lanes
from .small_windows import fold_small_windows
from .tables import Tables, longest, transposed, window_divisors
from .vectors import WIDE
from .whole_planes import covers_planes, mean_planes, search_rows, suits_long_rows
from .wide_windows import slide_maxima, suits_wide_windows


def max_windows(x: Array, tables: Tables, lowest: float, y: Array) -> None:
    """Fill y with each window's maximum. NaN propagates, and an empty window gives `lowest`."""
    empty_value = x.dtype.type(lowest)
    if suits_long_rows(x, tables):
        is_done = search_rows(x, y.ravel(), NO_OFFSETS)
    elif suits_wide_windows(x, tables):
        is_done = _try_wide_windows(x, tables, y)
    else:
        is_done = _try_tuned(x, tables, empty_value, y)
    if is_done:
        return
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, _, passes in bands:
            _fold_block(x[planes, cells], passes, empty_value, y[planes, windows])


def mean_windows(x: Array, tables: Tables, y: Array) -> None:
    """Fill y with each window's sum over its divisor."""
    if covers_planes(x, tables):
        mean_planes(x, math.prod(table["divisor"][0] for table in tables), y)
        return
    if _try_tuned(x, tables, None, y):
        return
    divisors = _divisors(tables, x)
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, _, passes in bands:
            sums = y[planes, windows]
            _fold_block(x[planes, cells], passes, None, sums)
            sums /= divisors[windows]


def spread_windows(dy: Array, tables: Tables, dx: Array) -> None:
    """Fill dx with the mean's gradient: each cell of a window gets its dy over its divisor."""
    # A cell adds up the windows that hold it, just as a window adds up its cells.
    holders, share_a_divisor = zip(*map(transposed, tables, dx.shape[1:]), strict=True)
    if all(share_a_divisor) and _try_tuned(dy, holders, None, dx) and _cannot_overflow(dy, holders):
        return
    divisors = _divisors(tables, dy)
    for planes, bands in blocks(dy.shape, holders):
        for windows, cells, _, passes in bands:
            shares = dy[planes, windows] / divisors[windows]
            _fold_block(read_only(shares), passes, None, dx[planes, cells])


def _cannot_overflow(dy: Array, holders: Tables) -> bool:
    """Return whether the sums of a tuned path, which adds before it divides, were safe.

    They were if no cell lies in two windows, or if the sum of the squares of dy is finite, since a
    square overflows long before a sum does.
    """
    return max(map(longest, holders)) < 2 or bool(np.isfinite(np.vdot(dy, dy)))


def _try_tuned(x: Array, tables: Tables, lowest: Any, y: Array) -> bool:
    """Try the tuned paths that give both means and maxima, and return whether one filled y.

    y gets means if `lowest` is None, or else maxima.
    """
    identity = np.float32(0) if lowest is None else lowest
    if suits_many_lanes(x, tables):
        return fold_lanes(x, tables[0], tables[1], identity, y.ravel(), NO_OFFSETS)
    return fold_small_windows(x, tables, lowest, y) or fold_plane_lanes(x, tables, identity, y)


def _try_wide_windows(x: Array, tables: Tables, y: Array) -> bool:
    """Run the tuned path for wide windows, and return whether y's maxima can be trusted."""
    is_done = True
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, band_tables, _ in bands:
            is_done &= slide_maxima(
                x[planes, cells], band_tables, y[planes, windows].ravel(), NO_OFFSETS
            )
    return is_done


def _fold_block(x: Array, passes: list[Pass], lowest: Any, y: Array) -> None:
    """Fill y by running a block's passes in turn: sums if `lowest` is None, or else maxima."""
    cells = x.ravel()
    for boxes, size in passes[:-1]:
        folded = np.empty(size, x.dtype)
        fold(cells, None, boxes, lowest, folded, None)
        cells = read_only(folded)
    fold(cells, None, passes[-1].boxes, lowest, y.ravel(), None)


def _divisors(tables: Tables, x: Array) -> Array:
    """Return the divisor of each window of one plane, shaped to broadcast over the lanes of x."""
    products = window_divisors(tables)
    # numpy is slow to broadcast along a short last axis.
    divisors: Array = np.empty((*products.shape, x.shape[-1] if x.shape[-1] < WIDE else 1), x.dtype)
    divisors[...] = products[..., None]
    return divisors
