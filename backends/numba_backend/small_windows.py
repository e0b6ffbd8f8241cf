"""A fast path for 2-D float32 pools with one lane and windows of 2 or 3 cells a side.

Arrays are (plane, row, column, 1), as in channels-first, and the tables `rows` and `columns` list
the windows along each axis. A vector holds neighbouring cells of a row. A window's rows are
combined first, and the result is then shifted against itself in registers. Cells past an edge are
read, and masked.

`divisors` is None for maxima. The vector maximum drops NaN, so `nan_check` adds up all cells: if
that sum is NaN, the caller uses the general path.
"""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, inlined, non_literal, unsigned
from .tables import Tables, longest
from .vectors import NARROW, Vector, has_nan, load, prefetch, select, splat, spliced, store

# The (kernel, stride) pairs along a row for which `_fold` has a loop.
_LOOPS = ((2, 2), (3, 2), (3, 1))
# How many cells ahead to prefetch. The processor loses track of several short rows.
_AHEAD = 2048

# A kernel, a stride, and where the first window's first tap is.
Pattern = tuple[int, int, int]
# The input for one row of windows: x; the offset of their first tap; the step between their rows;
# whether they have a third row; a mask for each cell from that tap on; and a masked cell's value.
Source = tuple[Array, int, int, bool, Array, Vector]


def fold_small_windows(x: Array, tables: Tables, lowest: Any, y: Array) -> bool:
    """Fill y with means if `lowest` is None, or else with maxima, and return True.

    Return False if the windows do not suit this path, or if a maximum may have met a NaN.
    """
    if x.shape[3:] != (1,) or x.dtype != np.float32:
        return False
    rows, columns = tables
    kernel, stride, origin, start, stop = _as_sliding(columns)
    if (kernel, stride) not in _LOOPS or longest(rows) not in (2, 3):
        return False
    masks = np.zeros(stride * (len(columns) + 2 * NARROW), np.int32)
    masks[start - origin : stop - origin] = -1
    identity = lowest
    divisors = None
    if lowest is None:
        identity = np.float32(0)
        divisors = np.ones(len(columns) + NARROW, np.float32)
        divisors[:-NARROW] = columns["divisor"]
    return _fold(x, rows, columns, (kernel, stride, origin), masks, identity, divisors, y.ravel())


@compiled
def _as_sliding(columns: Array) -> tuple[int, int, int, int, int]:
    """Return the windows' `Pattern`, then the start and stop of the cells that they may take.

    Return zeros unless there are three or more windows, undilated and evenly spaced.
    """
    if len(columns) < 3:
        return 0, 0, 0, 0, 0
    # The pattern is read from the second window, since the edge may cut the first one short.
    second = columns[1]
    last = columns[len(columns) - 1]
    kernel = second["count"]
    stride = columns[2]["first"] - second["first"]
    origin = second["first"] - stride
    start = columns[0]["first"]
    stop = last["first"] + last["count"]
    for number in range(len(columns)):
        window = columns[number]
        tap = origin + number * stride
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
    identity: float,
    divisors: Any,
    y: Array,
) -> bool:
    """Fill the flat y row by row, and return False if a maximum may have met a NaN.

    A row's last vector spills into the next row, which is written afterwards. A row whose vectors
    would reach outside x or y is computed without vectors.
    """
    planes, height, width, _ = x.shape
    kernel, stride, origin = pattern
    outputs = len(columns)
    last_read = x.size - len(masks)
    last_write = len(y) - outputs - NARROW
    nan_check = splat(np.float32(0), NARROW)
    out_at = non_literal(0)
    for plane in range(planes):
        for number in range(len(rows)):
            row = rows[number]
            column = non_literal(0)
            count = row["count"]
            row_step = row["step"] * width
            top = (plane * height + row["first"]) * width + origin
            source = (x, top, row_step, count == 3, masks, splat(identity, NARROW))
            divisor = splat(np.float32(row["divisor"]), NARROW)
            overruns = (
                (top < 0) | (top + (count - 1) * row_step > last_read) | (out_at > last_write)
            )
            if overruns | (count < 2):
                total = _fold_scalar(x[plane], row, columns, identity, divisors, y[out_at:])
                nan_check = nan_check + splat(total, NARROW)
            elif kernel == 2:
                while column < outputs:
                    evens, odds, nan_check = _evens_and_odds(source, column, divisors, nan_check)
                    result = _join(evens, odds, divisors)
                    _store_outputs(result, divisor, divisors, column, y, out_at)
                    column += NARROW
            elif stride == 2:
                evens, odds, nan_check = _evens_and_odds(source, column, divisors, nan_check)
                while column < outputs:
                    result = _join(evens, odds, divisors)
                    later, odds, nan_check = _evens_and_odds(
                        source, column + NARROW, divisors, nan_check
                    )
                    result = _join(result, spliced(evens, later, 1, 1), divisors)
                    _store_outputs(result, divisor, divisors, column, y, out_at)
                    evens = later
                    column += NARROW
            else:
                cells, nan_check = _fold_rows(source, column, divisors, nan_check)
                while column < outputs:
                    later, nan_check = _fold_rows(source, column + NARROW, divisors, nan_check)
                    result = _join(cells, spliced(cells, later, 1, 1), divisors)
                    result = _join(result, spliced(cells, later, 2, 1), divisors)
                    _store_outputs(result, divisor, divisors, column, y, out_at)
                    cells = later
                    column += NARROW
            out_at += outputs
    return (divisors is not None) | (not has_nan(nan_check))


@inlined
def _evens_and_odds(
    source: Source, pair: int, divisors: Any, nan_check: Vector
) -> tuple[Vector, ...]:
    """Return `_fold_rows` of two vectors of cells, as even cells, odd cells and `nan_check`."""
    x = source[0]
    top = source[1] + 2 * pair
    row_step = source[2]
    prefetch(x, top + _AHEAD)
    prefetch(x, top + row_step + _AHEAD)
    low, nan_check = _fold_rows(source, 2 * pair, divisors, nan_check)
    high, nan_check = _fold_rows(source, 2 * pair + NARROW, divisors, nan_check)
    return spliced(low, high, 0, 2), spliced(low, high, 1, 2), nan_check


@inlined
def _fold_rows(
    source: Source, cell: int, divisors: Any, nan_check: Vector
) -> tuple[Vector, Vector]:
    """Return the windows' rows combined for a vector of cells, and the updated `nan_check`."""
    x, top, row_step, has_third, masks, identities = source
    first = load(x, top + cell, NARROW)
    second = load(x, top + row_step + cell, NARROW)
    result = _join(first, second, divisors)
    total = first + second
    if has_third:
        third = load(x, top + 2 * row_step + cell, NARROW)
        result = _join(result, third, divisors)
        total = total + third
    is_real = splat(np.int32(0), NARROW) > load(masks, cell, NARROW)
    return select(is_real, result, identities), nan_check + total


@inlined
def _join(left: Vector, right: Vector, divisors: Any) -> Vector:
    """Return the maximum of two vectors if `divisors` is None, or else their sum."""
    return select(left > right, left, right) if divisors is None else left + right


@inlined
def _store_outputs(
    result: Vector, divisor: Vector, divisors: Any, column: int, y: Array, out_at: int
) -> None:
    """Store a vector of outputs. Sums are first divided by their row's and columns' divisors."""
    if divisors is not None:
        result = result / (divisor * load(divisors, column, NARROW))
    store(y, out_at + column, result)


@inlined
def _fold_scalar(
    plane: Array, row: Any, columns: Array, identity: float, divisors: Any, y: Array
) -> np.float32:
    """Compute one row of outputs without vectors, and return the sum of the cells read."""
    nan_check = np.float32(0)
    stop = row["first"] + row["count"] * row["step"]
    for number in range(len(columns)):
        window = columns[number]
        largest = identity
        total = np.float32(0)
        # The bound is known to hold. Stating it keeps LLVM from vectorising so short a loop.
        for tap in range(min(window["count"], 3)):
            cell_row = row["first"]
            while cell_row != stop:
                cell = plane[unsigned(cell_row), unsigned(window["first"] + tap), 0]
                largest = max(largest, cell)
                total += cell
                cell_row += row["step"]
        divisor = np.float32(row["divisor"] * window["divisor"])
        y[number] = largest if divisors is None else total / divisor
        nan_check += total
    return nan_check
