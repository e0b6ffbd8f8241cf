"""The cell that wins each window, and the gradients that go to it. Arrays are framed.

A winner is known by its offset in its block. Offsets are in (D, H, W) order, so the least of those
that tie is the first.
"""

import math
from functools import cache

import numpy as np

from ...reference.arrays import Array
from .blocks import Pass, blocks
from .folding import NO_CELL, fold
from .jit import compiled, read_only, unsigned
from .reductions import max_windows
from .tables import Tables


class _Search:
    def __init__(self, ignore_nan: bool) -> None:
        self._ignore_nan = ignore_nan
        self._offsets = cache(_offsets)  # most blocks have one size

    def winners(self, block: Array, passes: list[Pass]) -> Array:
        cells = block.ravel()
        best, where = self._maxima(cells, passes)
        # The kernel only passes NaN on. Where one turns up, search again among the cells' ranks.
        if math.isnan(best.max(initial=0)):
            return self._maxima(self._ranks(cells), passes)[1]
        return where

    def _maxima(self, cells: Array, passes: list[Pass]) -> tuple[Array, Array]:
        origins, lowest = self._offsets(len(cells)), cells.dtype.type(0)
        for boxes, size in passes:
            best, where = np.empty(size, cells.dtype), np.empty(size, np.uint32)
            fold(read_only(cells), origins, boxes, lowest, best, where)
            cells, origins = best, where
        return cells, origins

    def _ranks(self, cells: Array) -> Array:
        """Numbers in the order of the cells, with NaN at the top or, if ignored, at the bottom."""
        ranks = np.unique(cells, return_inverse=True)[1].astype(np.float64)
        return np.where(np.isnan(cells) & self._ignore_nan, -1.0, ranks)


def _offsets(count: int) -> Array:
    # The conversion raises for a block that is too large, where arange would wrap around.
    return np.arange(np.uint32(count), dtype=np.uint32)


def max_ignoring_nan(x: Array, tables: Tables, lowest: float, y: Array) -> None:
    search = _Search(ignore_nan=True)
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, passes in bands:
            where = search.winners(x[planes, cells], passes)
            maxima, found = y[planes, windows].ravel(), where != NO_CELL
            maxima.fill(lowest)
            maxima[found] = x[planes, cells].ravel()[where[found]]


def find_winners(x: Array, tables: Tables, ignore_nan: bool, indices: Array) -> None:
    """Each winner's position in its plane, or -1."""
    search, lanes, line = _Search(ignore_nan), x.shape[-1], math.prod(x.shape[2:-1])
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, passes in bands:
            where = search.winners(x[planes, cells], passes).astype(np.int64)
            positions = (where // lanes + cells.start * line) % (x.shape[1] * line)
            indices[planes, windows].ravel()[:] = np.where(where == NO_CELL, -1, positions)


def send_to_winners(x: Array, dy: Array, tables: Tables, ignore_nan: bool, dx: Array) -> None:
    search = _Search(ignore_nan)
    for planes, bands in blocks(x.shape, tables):
        cleared = 0
        for cells, windows, passes in bands:
            where = search.winners(x[planes, cells], passes)
            # Cleared only now, the cells are in the cache for the additions.
            dx[planes, cleared : cells.stop] = 0
            cleared = max(cleared, cells.stop)
            _add_at(dy[planes, windows].ravel(), where, dx[planes, cells].ravel())
        dx[planes, cleared:] = 0


def send_to_ties(x: Array, dy: Array, tables: Tables, dx: Array) -> None:
    """Add each window's dy to every cell that equals its maximum.

    A cell does so exactly if it ties in the pass along each axis.
    """
    table, *others = tables
    outer, inner = len(x), math.prod(x.shape[2:])
    cells, best = x.reshape(outer, x.shape[1], inner), np.empty((outer, len(table), inner), x.dtype)
    max_windows(cells, (table,), -np.inf, best)
    best = read_only(best)
    if others:
        lines = outer * len(table)
        shares = np.empty((lines, *x.shape[2:]), x.dtype)
        send_to_ties(best.reshape(shares.shape), dy.reshape(lines, *dy.shape[2:]), others, shares)
        dy = read_only(shares)
    dx.fill(0)
    _add_where_equal(cells, best, dy.reshape(best.shape), table, dx.reshape(cells.shape))


@compiled
def _add_at(dy: Array, where: Array, dx: Array) -> None:
    for window in range(len(dy)):
        if where[window] != NO_CELL:
            dx[unsigned(where[window])] += dy[window]


@compiled
def _add_where_equal(x: Array, best: Array, dy: Array, table: Array, dx: Array) -> None:
    for outer in range(len(x)):
        for number in range(len(table)):
            window = table[number]
            for tap in range(window["count"]):
                cell = window["first"] + tap * window["step"]
                for inner in range(x.shape[2]):
                    if x[outer, cell, inner] == best[outer, number, inner]:
                        dx[outer, cell, inner] += dy[outer, number, inner]
