"""Describes the windows along one axis as a table, with a record for each window.

The numba kernels know the geometry only through tables, so they serve any rule that places windows.
A tap is one position of a window, and a real cell is a position that is not padding.
"""

import functools
from collections.abc import Sequence

import numpy as np

from ...reference import Pool
from ...reference.arrays import Array
from ...reference.geometry import Axis, span
from .jit import compiled, inlined

# A window's real cells are at first + tap * step, for each tap below count.
WINDOW = np.dtype([(field, np.int64) for field in ("first", "count", "step", "divisor")])

_BEYOND = np.iinfo(np.int64).max  # above every position, to start a minimum from

# One table for each pooled axis.
Tables = Sequence[Array]


def sliding_table(axis: Axis, counted: tuple[int, int] = (0, 0)) -> Array:
    """Return the table of an axis's sliding windows.

    A window's divisor is the number of its taps in the range of positions `counted`, and at least
    1.
    """
    table = np.empty(axis.outputs, WINDOW)
    real = (axis.start, axis.stop)
    _slide(table, axis.kernel, axis.stride, axis.dilation, axis.before, real, counted)
    return table


def averaging_table(axis: Axis, p: Pool) -> Array:
    """Return the table of an axis's sliding windows, with the divisors that p's average uses."""
    if not p.count_include_pad:
        return sliding_table(axis, (axis.start, axis.stop))
    if p.profile.overhang == "count":
        past_every_tap = axis.outputs * axis.stride + span(axis.kernel, axis.dilation)
        return sliding_table(axis, (-axis.before, past_every_tap - axis.before))
    return sliding_table(axis, (-axis.before, axis.padded_stop))


def adaptive_table(size: int, outputs: int) -> Array:
    """Return the table of `outputs` adaptive windows over `size` cells."""
    table = np.empty(outputs, WINDOW)
    _adapt(table, size)
    return table


@compiled
def _adapt(table: Array, size: int) -> None:
    """Fill `table` as `adaptive_table` describes."""
    for output, window in enumerate(table):
        window["first"] = output * size // len(table)
        window["count"] = -(-(output + 1) * size // len(table)) - window["first"]
        window["step"] = 1
        window["divisor"] = window["count"]


@compiled
def longest(table: Array) -> int:
    """Return the largest number of real cells in any window."""
    count = 0
    for window in table:
        count = max(count, window["count"])
    return count


def window_divisors(tables: Tables) -> Array:
    """Return the divisor of each window of a plane, which is the product of those on its axes."""
    return functools.reduce(np.multiply.outer, [table["divisor"] for table in tables])


def cut(table: Array) -> tuple[Array, slice]:
    """Return a table of the same windows within only the cells that they span, and those cells."""
    shifted = np.empty(len(table), WINDOW)
    return shifted, slice(*_cut(table, shifted))


@compiled
def _cut(table: Array, shifted: Array) -> tuple[int, int]:
    """Fill `shifted` as `cut` describes, and return the start and stop of the cells."""
    start = _BEYOND
    stop = 0
    for window in table:
        if window["count"] > 0:
            start = min(start, window["first"])
            stop = max(stop, window["first"] + (window["count"] - 1) * window["step"] + 1)
    start = min(start, stop)
    for number in range(len(table)):
        shifted[number] = table[number]
        shifted[number]["first"] -= start
    return start, stop


def transposed(table: Array, cells: int) -> tuple[Array, bool]:
    """Return a table of the windows that hold each cell, and whether all divisors are equal.

    Those windows are evenly spaced too, so a gradient can use the forward kernels. Every record
    gets the first window's divisor.
    """
    holders = np.empty(cells, WINDOW)
    return holders, _transpose(table, holders)


@compiled
def _transpose(table: Array, holders: Array) -> bool:
    """Fill `holders` as `transposed` describes, and return whether all divisors are equal."""
    divisor = table[0]["divisor"]
    is_shared = True
    for cell in holders:
        cell["first"] = 0
        cell["count"] = 0
        cell["step"] = 1
        cell["divisor"] = divisor
    for number in range(len(table)):
        window = table[number]
        is_shared &= window["divisor"] == divisor
        for tap in range(window["count"]):
            cell = holders[window["first"] + tap * window["step"]]
            if cell["count"] == 0:
                cell["first"] = number
            elif cell["count"] == 1:
                cell["step"] = number - cell["first"]
            cell["count"] += 1
    return is_shared


@compiled
def _slide(
    table: Array,
    kernel: int,
    stride: int,
    dilation: int,
    before: int,
    real: tuple[int, int],
    counted: tuple[int, int],
) -> None:
    """Fill `table` as `sliding_table` describes. `real` is the range of the real cells."""
    for output, window in enumerate(table):
        origin = output * stride - before
        skipped, count = _taps_within(real, origin, kernel, dilation)
        window["first"] = origin + skipped * dilation
        window["count"] = count
        window["step"] = dilation
        divisor = _taps_within(counted, origin, kernel, dilation)[1] if counted[1] else 1
        window["divisor"] = max(divisor, 1)


@inlined
def _taps_within(
    bounds: tuple[int, int], origin: int, kernel: int, dilation: int
) -> tuple[int, int]:
    """Return how many of a window's taps lie before a range of positions, and how many in it."""
    start, stop = bounds
    if (start <= origin) & (origin + kernel * dilation <= stop):
        return 0, kernel  # This spares nearly all windows of a long axis the divisions.
    before_start = min(max(-((origin - start) // dilation), 0), kernel)
    before_stop = min(max(-((origin - stop) // dilation), 0), kernel)
    return before_start, before_stop - before_start
