"""A tuned path for float32 planes with one lane: windows of 2×2 or 3×3 cells, in a single pass.

A vector holds neighbouring cells of a row. A window's rows are folded first, and the result is then
shifted against itself in registers. Cells past an edge are read, and masked.

`divisors` is None for maxima. These drop NaN, so a `probe` adds up all cells to tell of any.
"""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, inlined, plain, unsigned
from .tables import Tables, longest
from .vectors import NARROW, Vector, has_nan, load, prefetch, select, splat, spliced, store

# The kernels and strides along a row that have a loop.
_LOOPS = ((2, 2), (3, 2), (3, 1))
# How many cells ahead to prefetch. The processor loses track of several short rows.
_AHEAD = 2048

# A kernel, a stride, and where the first window's first tap is.
Pattern = tuple[int, int, int]
# x; the first tap of a row of windows; the distance to their next row; whether they have a third;
# a mask for each cell from that tap on; and what a masked cell becomes.
Source = tuple[Array, int, int, bool, Array, Vector]


def fold_small_windows(x: Array, tables: Tables, lowest: Any, y: Array) -> bool:
    """Means if `lowest` is None, else maxima. False if y is still to be computed."""
    if x.shape[3:] != (1,) or x.dtype != np.float32:
        return False
    rows, columns = tables
    kernel, stride, origin, start, stop = _as_sliding(columns)
    if (kernel, stride) not in _LOOPS or longest(rows) not in (2, 3):
        return False
    masks = np.zeros(stride * (len(columns) + 2 * NARROW), np.int32)
    masks[start - origin : stop - origin] = -1
    blank, divisors = lowest, None
    if lowest is None:
        blank, divisors = np.float32(0), np.ones(len(columns) + NARROW, np.float32)
        divisors[:-NARROW] = columns["divisor"]
    return _fold(x, rows, columns, (kernel, stride, origin), masks, blank, divisors, y.ravel())


@compiled
def _as_sliding(columns: Array) -> tuple[int, int, int, int, int]:
    """The windows' pattern, and the range of cells that cuts them short. Zeros if there is none."""
    if len(columns) < 3:
        return 0, 0, 0, 0, 0
    second, last = columns[1], columns[len(columns) - 1]
    kernel, stride = second["count"], columns[2]["first"] - second["first"]
    origin = second["first"] - stride
    start, stop = columns[0]["first"], last["first"] + last["count"]
    for number in range(len(columns)):
        window, tap = columns[number], origin + number * stride
        first = max(tap, start)
        count = min(tap + kernel, stop) - first
        if (window["first"] != first) | (window["count"] != count) | (window["step"] > 1):
            return 0, 0, 0, 0, 0
    return kernel, stride, origin, start, stop


@compiled
def _fold(
    x: Array,
    rows: Array,
    columns: Array,
    pattern: Pattern,
    masks: Array,
    blank: float,
    divisors: Any,
    y: Array,
) -> bool:
    """A row's last vector spoils the start of the next row, which is written after it."""
    planes, height, width, _ = x.shape
    kernel, stride, origin = pattern
    outputs = len(columns)
    last_read, last_write = x.size - len(masks), len(y) - outputs - NARROW
    probe, to = splat(np.float32(0), NARROW), plain(0)
    for plane in range(planes):
        for number in range(len(rows)):
            row, column = rows[number], plain(0)
            count, down = row["count"], row["step"] * width
            top = (plane * height + row["first"]) * width + origin
            source = (x, top, down, count == 3, masks, splat(blank, NARROW))
            divisor = splat(np.float32(row["divisor"]), NARROW)
            overruns = (top < 0) | (top + (count - 1) * down > last_read) | (to > last_write)
            if overruns | (count < 2):
                total = _fold_singly(x[plane], row, columns, blank, divisors, y[to:])
                probe = probe + splat(total, NARROW)
            elif kernel == 2:
                while column < outputs:
                    evens, odds, probe = _pairs(source, column, divisors, probe)
                    _finish(_join(evens, odds, divisors), divisor, divisors, column, y, to)
                    column += NARROW
            elif stride == 2:
                evens, odds, probe = _pairs(source, column, divisors, probe)
                while column < outputs:
                    best = _join(evens, odds, divisors)
                    later, odds, probe = _pairs(source, column + NARROW, divisors, probe)
                    best = _join(best, spliced(evens, later, 1, 1), divisors)
                    _finish(best, divisor, divisors, column, y, to)
                    evens, column = later, column + NARROW
            else:
                cells, probe = _down(source, column, divisors, probe)
                while column < outputs:
                    later, probe = _down(source, column + NARROW, divisors, probe)
                    best = _join(cells, spliced(cells, later, 1, 1), divisors)
                    best = _join(best, spliced(cells, later, 2, 1), divisors)
                    _finish(best, divisor, divisors, column, y, to)
                    cells, column = later, column + NARROW
            to += outputs
    return (divisors is not None) | (not has_nan(probe))


@inlined
def _pairs(source: Source, pair: int, divisors: Any, probe: Vector) -> tuple[Vector, ...]:
    """As `_down`, for the even and the odd cells."""
    x, top, down = source[0], source[1] + 2 * pair, source[2]
    prefetch(x, top + _AHEAD)
    prefetch(x, top + down + _AHEAD)
    low, probe = _down(source, 2 * pair, divisors, probe)
    high, probe = _down(source, 2 * pair + NARROW, divisors, probe)
    return spliced(low, high, 0, 2), spliced(low, high, 1, 2), probe


@inlined
def _down(source: Source, cell: int, divisors: Any, probe: Vector) -> tuple[Vector, Vector]:
    """The fold of the windows' rows from this cell on, and the new probe."""
    x, top, down, has_third, masks, blanks = source
    first, second = load(x, top + cell, NARROW), load(x, top + down + cell, NARROW)
    best, total = _join(first, second, divisors), first + second
    if has_third:
        third = load(x, top + 2 * down + cell, NARROW)
        best, total = _join(best, third, divisors), total + third
    is_real = splat(np.int32(0), NARROW) > load(masks, cell, NARROW)
    return select(is_real, best, blanks), probe + total


@inlined
def _join(one: Vector, other: Vector, divisors: Any) -> Vector:
    return select(one > other, one, other) if divisors is None else one + other


@inlined
def _finish(best: Vector, divisor: Vector, divisors: Any, column: int, y: Array, to: int) -> None:
    if divisors is not None:
        best = best / (divisor * load(divisors, column, NARROW))
    store(y, to + column, best)


@inlined
def _fold_singly(
    plane: Array, row: Any, columns: Array, blank: float, divisors: Any, y: Array
) -> np.float32:
    """One row of outputs without vectors. Returns its probe."""
    probe, stop = np.float32(0), row["first"] + row["count"] * row["step"]
    for number in range(len(columns)):
        window, best, total = columns[number], blank, np.float32(0)
        # The bound is known to hold. Stating it keeps LLVM from vectorising so short a loop.
        for tap in range(min(window["count"], 3)):
            level = row["first"]
            while level != stop:
                cell = plane[unsigned(level), unsigned(window["first"] + tap), 0]
                best, total, level = max(best, cell), total + cell, level + row["step"]
        divisor = np.float32(row["divisor"] * window["divisor"])
        y[number] = best if divisors is None else total / divisor
        probe += total
    return probe
