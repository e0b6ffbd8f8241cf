"""Fast paths for a window that covers its whole plane, as in a global pool or a reduction.

Arrays are (plane, the pooled axes, lane). Channels-first has one lane, and channels-last has one
for each channel.
"""

import math

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, non_literal, reassociated
from .tables import Tables
from .vectors import WIDE, first_true, has_nan, largest_of, load, select, splat


def covers_planes(x: Array, tables: Tables) -> bool:
    axes = zip(tables, x.shape[1:-1], strict=True)
    return all(len(table) == 1 and table[0]["count"] == size for table, size in axes)


def suits_long_rows(x: Array, tables: Tables) -> bool:
    is_long = math.prod(x.shape[1:-1]) >= WIDE
    return x.shape[-1] == 1 and x.dtype == np.float32 and is_long and covers_planes(x, tables)


def mean_planes(x: Array, divisor: int, y: Array) -> None:
    """Fill y, which has one position, with the sum over the positions of x, over `divisor`."""
    planes, *sizes, lanes = x.shape
    if lanes == 1:
        _add_rows(x.reshape(planes, math.prod(sizes)), y.ravel())
    else:
        y.fill(0)
        _add_lanes(x.reshape(planes, math.prod(sizes), lanes), y.reshape(planes, lanes))
    y /= x.dtype.type(divisor)


def search_rows(x: Array, y: Array, winners: Array) -> bool:
    """Fill the flat y with each plane's maximum, for arrays that suit long rows.

    Unless `winners` is empty, it gets the offset of each first maximum, and y is left alone. Return
    False if there may be a NaN, so that the results must be computed another way.
    """
    return _search_rows(x.reshape(len(x), math.prod(x.shape[1:])), y, winners)


def spread_planes(dy: Array, dx: Array) -> None:
    """Fill dx with the gradient of a global mean. Both are (plane, position, lane)."""
    shares = dy / dy.dtype.type(dx.shape[1])
    if dx.shape[2] == 1:
        _fill_rows(shares.ravel(), dx.reshape(dx.shape[:2]))
    else:
        _fill_lanes(shares, dx)


@reassociated
def _add_rows(x: Array, y: Array) -> None:
    for row in range(len(x)):
        total = x.dtype.type(0)
        for cell in range(x.shape[1]):
            total += x[row, cell]
        y[row] = total


@compiled
def _add_lanes(x: Array, y: Array) -> None:
    """Add every position of x to y, lane by lane."""
    planes, cells, lanes = x.shape
    for plane in range(planes):
        for cell in range(cells):
            for lane in range(lanes):
                y[plane, lane] += x[plane, cell, lane]


@compiled
def _search_rows(x: Array, y: Array, winners: Array) -> bool:
    """The vector maximum drops NaN, so `nan_check` adds up a row's cells."""
    rows, length = x.shape
    for row in range(rows):
        first = row * length
        last = first + length - WIDE  # The last vector reads some cells again.
        best = nan_check = load(x, last, WIDE)
        for at in range(first, last, WIDE):
            cells = load(x, at, WIDE)
            best = select(cells > best, cells, best)
            nan_check = nan_check + cells
        if has_nan(nan_check):
            return False
        largest = largest_of(best)
        if len(winners):
            at = first - WIDE
            slot = non_literal(WIDE)
            while slot == WIDE:
                at = min(at + WIDE, last)
                slot = first_true(load(x, at, WIDE) >= splat(largest, WIDE))
            winners[row] = at + slot
        else:
            y[row] = largest
    return True


@compiled
def _fill_rows(values: Array, rows: Array) -> None:
    """Fill each row with its one value."""
    for row in range(len(rows)):
        value = values[row]
        for cell in range(rows.shape[1]):
            rows[row, cell] = value


@compiled
def _fill_lanes(values: Array, y: Array) -> None:
    """Copy the one position of `values` to every position of y, lane by lane."""
    planes, cells, lanes = y.shape
    for plane in range(planes):
        for cell in range(cells):
            for lane in range(lanes):
                y[plane, cell, lane] = values[plane, 0, lane]
