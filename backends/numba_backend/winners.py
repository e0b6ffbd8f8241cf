"""Finds the cell that wins each window of a max pool, for its indices and its gradient.

Arrays are (plane, the pooled axes, lane), and `tables` list the windows along each axis. The work
is cut into blocks: groups of planes, or bands of one plane. A winner is known by its offset in its
block. Offsets are in (D, H, W) order, so the least of those that tie is the first.
"""

import math

import numpy as np

from ...reference.arrays import Array
from .blocks import Band, Pass, blocks
from .folding import NO_CELL, fold
from .jit import NO_VALUES, compiled, read_only, unsigned
from .many_lanes import fold_lanes, suits_many_lanes
from .reductions import max_windows
from .tables import Tables
from .vectors import prefetch
from .whole_planes import search_rows, suits_long_rows
from .wide_windows import slide_maxima, suits_wide_windows

# Gradients are added in batches of this many, and between them a little more of dx is cleared.
_BATCH = 32
_AHEAD = 512  # how many cells ahead of the clearing to prefetch
_CACHE_LINE = 16  # how many float32 cells one prefetch brings


class _WinnerSearch:
    """Finds the winners in each block of one input, by a tuned kernel where one suits."""

    def __init__(self, x: Array, tables: Tables, ignore_nan: bool) -> None:
        self._ignore_nan = ignore_nan
        self._suits_long_rows = suits_long_rows(x, tables)
        self._suits_many_lanes = suits_many_lanes(x, tables)
        self._suits_wide_windows = suits_wide_windows(x, tables)
        self._offsets: Array = np.empty(0, np.uint32)  # 0, 1, 2, ..., reused from block to block

    def winners(self, block: Array, band: Band) -> Array:
        """Return the offset in `block` of each window's winner, or NO_CELL for an empty window."""
        # The conversion raises for a block that is too large, whose offsets would wrap around.
        np.uint32(block.size)
        if self._suits_long_rows or self._suits_many_lanes or self._suits_wide_windows:
            winners = np.empty(band.passes[-1].size, np.uint32)
            if self._try_tuned(block, band.tables, winners):
                return winners
        cells = block.ravel()
        best, winners = self._maxima(cells, band.passes)
        # The kernel finds no winner for a maximum that is NaN. So if there is one, search again
        # among the cells' ranks, which have no NaN.
        if math.isnan(best.max(initial=0)):
            return self._maxima(self._ranks(cells), band.passes)[1]
        return winners

    def _try_tuned(self, block: Array, tables: Tables, winners: Array) -> bool:
        """Fill `winners` by a tuned kernel. Return False if there may be a NaN, which spoils it."""
        if self._suits_long_rows:
            return search_rows(block, NO_VALUES, winners)
        if self._suits_many_lanes:
            return fold_lanes(block, tables[0], tables[1], np.float32(-np.inf), NO_VALUES, winners)
        return slide_maxima(block, tables, np.empty(len(winners), np.float32), winners)

    def _maxima(self, cells: Array, passes: list[Pass]) -> tuple[Array, Array]:
        """Return each window's maximum and its winner's offset, by the general kernel."""
        if len(self._offsets) < len(cells):
            self._offsets = np.arange(len(cells), dtype=np.uint32)
        origins = self._offsets
        lowest = cells.dtype.type(0)  # Any number will do: an empty window is known by NO_CELL.
        for boxes, size in passes:
            best = np.empty(size, cells.dtype)
            winners = np.empty(size, np.uint32)
            fold(read_only(cells), origins, boxes, lowest, best, winners)
            cells = best
            origins = winners
        return cells, origins

    def _ranks(self, cells: Array) -> Array:
        """Return numbers that sort as the cells do, with NaN highest or, if ignored, lowest."""
        ranks = np.unique(cells, return_inverse=True)[1].astype(np.float64)
        return np.where(np.isnan(cells) & self._ignore_nan, -1.0, ranks)


def max_ignoring_nan(x: Array, tables: Tables, lowest: float, y: Array) -> None:
    """Fill y with each window's maximum, in which NaN loses to every number.

    An empty window gives `lowest`.
    """
    search = _WinnerSearch(x, tables, ignore_nan=True)
    for planes, bands in blocks(x.shape, tables):
        for band in bands:
            block = x[planes, band.cells]
            winners = search.winners(block, band)
            maxima = y[planes, band.windows].ravel()
            has_winner = winners != NO_CELL
            maxima.fill(lowest)
            maxima[has_winner] = block.ravel()[winners[has_winner]]


def find_winners(x: Array, tables: Tables, ignore_nan: bool, indices: Array) -> None:
    """Fill `indices` with each winner's position in its plane, or -1 for an empty window."""
    search = _WinnerSearch(x, tables, ignore_nan)
    lanes = x.shape[-1]
    line_size = math.prod(x.shape[2:-1])  # the positions in one step of the first pooled axis
    for planes, bands in blocks(x.shape, tables):
        for band in bands:
            winners = search.winners(x[planes, band.cells], band).astype(np.int64)
            positions = (winners // lanes + band.cells.start * line_size) % (x.shape[1] * line_size)
            indices[planes, band.windows].ravel()[:] = np.where(winners == NO_CELL, -1, positions)


def send_to_winners(x: Array, dy: Array, tables: Tables, ignore_nan: bool, dx: Array) -> None:
    """Fill dx with the maximum's gradient, in which each window's dy goes to its winner.

    dx is cleared band by band. Bands may overlap, so a band must keep what the previous one added.
    """
    search = _WinnerSearch(x, tables, ignore_nan)
    line_size = math.prod(x.shape[2:])  # the elements in one step of the first pooled axis
    for planes, bands in blocks(x.shape, tables):
        cleared = 0
        for band in bands:
            cells = band.cells
            winners = search.winners(x[planes, cells], band)
            dx[planes, cleared : cells.start] = 0
            in_use = max(cleared - cells.start, 0) * line_size
            _add_at(dy[planes, band.windows].ravel(), winners, dx[planes, cells].ravel(), in_use)
            cleared = max(cleared, cells.stop)
        dx[planes, cleared:] = 0


def send_to_ties(x: Array, dy: Array, tables: Tables, dx: Array) -> None:
    """Fill dx with a gradient in which each window's dy goes to every cell equal to its maximum.

    A cell equals the maximum exactly if it ties in the pass along each axis. So this handles the
    first pooled axis, and recurses for the others.
    """
    table, *later_tables = tables
    outer = len(x)
    inner = math.prod(x.shape[2:])
    cells = x.reshape(outer, x.shape[1], inner)
    best = np.empty((outer, len(table), inner), x.dtype)
    max_windows(cells, (table,), -np.inf, best)
    best = read_only(best)
    if later_tables:
        lines = outer * len(table)
        shares = np.empty((lines, *x.shape[2:]), x.dtype)
        send_to_ties(
            best.reshape(shares.shape), dy.reshape(lines, *dy.shape[2:]), later_tables, shares
        )
        dy = read_only(shares)
    dx.fill(0)
    _add_where_equal(cells, best, dy.reshape(best.shape), table, dx.reshape(cells.shape))


@compiled
def _add_at(dy: Array, winners: Array, dx: Array, cleared: int) -> None:
    """Do dx[winners] += dy, clearing dx from offset `cleared` on before anything is added there.

    Clearing keeps just ahead of adding. The additions then find their cells in the cache, and run
    while the next cells are on their way from memory.
    """
    pace = max(len(dx) - cleared, 0) * _BATCH // max(len(dy), 1) + 1
    for start in range(0, len(dy), _BATCH):
        stop = min(start + _BATCH, len(dy))
        needed = np.uint32(0)
        for window in range(start, stop):
            needed = max(needed, np.uint32(winners[unsigned(window)] + 1))  # NO_CELL wraps to 0
        ahead = min(max(cleared + pace, int(needed)), len(dx))
        for cell in range(cleared, ahead, _CACHE_LINE):
            prefetch(dx, cell + _AHEAD)
        for cell in range(cleared, ahead):
            dx[unsigned(cell)] = 0
        cleared = ahead
        for window in range(start, stop):
            if winners[unsigned(window)] != NO_CELL:
                dx[winners[unsigned(window)]] += dy[unsigned(window)]


@compiled
def _add_where_equal(x: Array, best: Array, dy: Array, table: Array, dx: Array) -> None:
    """Add each window's dy to dx at those of its cells where x equals the window's `best`."""
    for outer in range(len(x)):
        for number in range(len(table)):
            window = table[number]
            for tap in range(window["count"]):
                cell = unsigned(window["first"] + tap * window["step"])
                for inner in range(x.shape[2]):
                    if x[outer, cell, inner] == best[outer, number, inner]:
                        dx[outer, cell, inner] += dy[outer, number, inner]
