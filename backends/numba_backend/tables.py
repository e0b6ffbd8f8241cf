"""Windows along one axis, as a table with a record for each.

Kernels know the geometry only through tables, so any rule that places windows can use them.
"""

from collections.abc import Sequence

import numpy as np

from ...reference import Pool
from ...reference.arrays import Array
from ...reference.geometry import Axis, span
from .jit import compiled, inlined

# A window's real cells are at first + tap * step, for each tap below count.
WINDOW = np.dtype([(field, np.int64) for field in ("first", "count", "step", "divisor")])

_BEYOND = np.iinfo(np.int64).max

Tables = Sequence[Array]


def sliding_table(axis: Axis, counted: tuple[int, int] = (0, 0)) -> Array:
    """Taps in the range `counted` make up the divisor. With none, it is 1."""
    table = np.empty(axis.outputs, WINDOW)
    real = (axis.start, axis.stop)
    _slide(table, axis.kernel, axis.stride, axis.dilation, axis.before, real, counted)
    return table


def averaging_table(axis: Axis, p: Pool) -> Array:
    if not p.count_include_pad:
        return sliding_table(axis, (axis.start, axis.stop))
    if p.profile.overhang == "count":
        past_every_tap = axis.outputs * axis.stride + span(axis.kernel, axis.dilation)
        return sliding_table(axis, (-axis.before, past_every_tap - axis.before))
    return sliding_table(axis, (-axis.before, axis.padded_stop))


def adaptive_table(size: int, outputs: int) -> Array:
    table, windows = np.empty(outputs, WINDOW), np.arange(outputs)
    table["first"] = windows * size // outputs
    table["count"] = table["divisor"] = -(-(windows + 1) * size // outputs) - table["first"]
    table["step"] = 1
    return table


@compiled
def longest(table: Array) -> int:
    """The most cells that a window has."""
    count = 0
    for window in table:
        count = max(count, window["count"])
    return count


def cut(table: Array) -> tuple[Array, slice]:
    """The cells that these windows span, and their table for those cells alone."""
    shifted = np.empty(len(table), WINDOW)
    return shifted, slice(*_cut(table, shifted))


@compiled
def _cut(table: Array, shifted: Array) -> tuple[int, int]:
    start, stop = _BEYOND, 0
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
    """For each cell, the windows that hold it, which are evenly spaced too.

    Its divisor is the first window's. The flag tells whether that is every window's.
    """
    holders = np.empty(cells, WINDOW)
    return holders, _transpose(table, holders)


@compiled
def _transpose(table: Array, holders: Array) -> bool:
    divisor, is_shared = table[0]["divisor"], True
    for cell in holders:
        cell["first"], cell["count"], cell["step"], cell["divisor"] = 0, 0, 1, divisor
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
    """How many of a window's taps lie before a range of positions, and how many inside it."""
    start, stop = bounds
    if (start <= origin) & (origin + kernel * dilation <= stop):
        return 0, kernel  # without a division, as for nearly all windows of a long axis
    before_start = min(max(-((origin - start) // dilation), 0), kernel)
    before_stop = min(max(-((origin - stop) // dilation), 0), kernel)
    return before_start, before_stop - before_start
