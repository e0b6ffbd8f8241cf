"""The mean or the maximum of each window, and the mean's adjoint.

Unless a tuned path suits, each takes a pass along each axis.
Arrays are framed: (plane, the pooled axes, lane).
"""

import functools
from typing import Any

import numpy as np

from ...reference.arrays import Array
from .blocks import Pass, blocks
from .folding import fold
from .jit import NO_OFFSETS, read_only
from .many_lanes import fold_lanes, suits_many_lanes
from .small_windows import fold_small_windows
from .tables import Tables, longest, transposed
from .vectors import WIDE
from .wide_windows import slide_maxima, suits_wide_windows


def max_windows(x: Array, tables: Tables, lowest: float, y: Array) -> None:
    """NaN propagates, and an empty window gives `lowest`."""
    empty = x.dtype.type(lowest)
    if suits_wide_windows(x, tables):
        is_done = _slide_blocks(x, tables, y)
    else:
        is_done = _fold_at_once(x, tables, empty, y)
    if is_done:
        return
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, _, passes in bands:
            _fold_block(x[planes, cells], passes, empty, y[planes, windows])


def mean_windows(x: Array, tables: Tables, y: Array) -> None:
    """Each window's sum over its divisor."""
    if _fold_at_once(x, tables, None, y):
        return
    divisors = _divisors(tables, x)
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, _, passes in bands:
            sums = y[planes, windows]
            _fold_block(x[planes, cells], passes, None, sums)
            sums /= divisors[windows]


def spread_windows(dy: Array, tables: Tables, dx: Array) -> None:
    """Give each window's dy over its divisor to each of its cells."""
    # A cell adds up the windows that hold it, just as a window adds up its cells.
    holders, share_a_divisor = zip(*map(transposed, tables, dx.shape[1:]), strict=True)
    if all(share_a_divisor) and _fold_at_once(dy, holders, None, dx) and _sums_fit(dy, holders):
        return
    divisors = _divisors(tables, dy)
    for planes, bands in blocks(dy.shape, holders):
        for windows, cells, _, passes in bands:
            shares = dy[planes, windows] / divisors[windows]
            _fold_block(read_only(shares), passes, None, dx[planes, cells])


def _sums_fit(dy: Array, holders: Tables) -> bool:
    """A tuned path adds before it divides. Far below where that overflows, a square does."""
    return max(map(longest, holders)) < 2 or bool(np.isfinite(np.vdot(dy, dy)))


def _fold_at_once(x: Array, tables: Tables, lowest: Any, y: Array) -> bool:
    """Whether a tuned path gave y its means or, with `lowest`, its maxima."""
    if suits_many_lanes(x, tables):
        blank = np.float32(0) if lowest is None else lowest
        return fold_lanes(x, tables[0], tables[1], blank, y.ravel(), NO_OFFSETS)
    return fold_small_windows(x, tables, lowest, y)


def _slide_blocks(x: Array, tables: Tables, y: Array) -> bool:
    """Whether the tuned path for wide windows gave y its maxima."""
    is_done = True
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, some, _ in bands:
            is_done &= slide_maxima(x[planes, cells], some, y[planes, windows].ravel(), NO_OFFSETS)
    return is_done


def _fold_block(x: Array, passes: list[Pass], lowest: Any, y: Array) -> None:
    cells = x.ravel()
    for boxes, size in passes[:-1]:
        folded = np.empty(size, x.dtype)
        fold(cells, None, boxes, lowest, folded, None)
        cells = read_only(folded)
    fold(cells, None, passes[-1].boxes, lowest, y.ravel(), None)


def _divisors(tables: Tables, x: Array) -> Array:
    """For a plane of windows over x."""
    products = functools.reduce(np.multiply.outer, [table["divisor"] for table in tables])
    # numpy is slow to broadcast along a short last axis.
    divisors: Array = np.empty((*products.shape, x.shape[-1] if x.shape[-1] < WIDE else 1), x.dtype)
    divisors[...] = products[..., None]
    return divisors
