"""A fast path for 2-D int8 and uint8 pools with many lanes, and one scale for input and output.

Arrays are (plane, row, column, lane), where the lanes are usually the channels, and a vector holds
WIDE lanes of one cell. `tables` list the windows along each axis. uint8 is read as int8 with its
top bit flipped, which keeps the order, so both dtypes share one kernel.
"""

from typing import Any

import numpy as np

from ...reference import QuantizedPool
from ...reference.arrays import Array
from .jit import compiled, inlined, non_literal
from .tables import Tables
from .vectors import WIDE, Vector, converted, load, prefetch, select, splat, store

# Up to this divisor, float32 rounds a mean as exact arithmetic does.
_LARGEST_DIVISOR = 1024
_AHEAD = 2048  # how many cells ahead to prefetch

# A window as flat offsets: its first cell, the step between its rows, that step times the number of
# rows, and the same two numbers for its columns.
Taps = tuple[int, int, int, int, int]


def suits_byte_lanes(x: Array, tables: Tables, p: QuantizedPool) -> bool:
    if x.shape[-1] < WIDE or x.itemsize > 1 or len(tables) != 2:
        return False
    divisor = tables[0]["divisor"].max() * tables[1]["divisor"].max()
    return bool(divisor <= _LARGEST_DIVISOR) and (p.rescale, p.out_zero_point) == (1, p.zero_point)


def pool_bytes(x: Array, tables: Tables, is_mean: bool, p: QuantizedPool, y: Array) -> None:
    """Fill y with each window's rounded mean or its maximum, clamped to p's limits."""
    bias = 128 * (x.dtype == np.uint8)  # what flipping the top bit subtracts from a uint8
    least, most = p.limits(x)
    quantization = bias, p.zero_point, least - bias, most - bias
    _fold(x.view(np.int8), tables[0], tables[1], is_mean, quantization, y.view(np.int8).ravel())


@compiled
def _fold(
    x: Array, rows: Array, columns: Array, is_mean: bool, quantization: tuple[int, ...], y: Array
) -> None:
    """Fill the flat y as `pool_bytes` describes, reducing each window in registers."""
    planes, height, width, lanes = x.shape
    bias, zero_point, low, high = quantization
    flip = splat(np.int8(-bias), WIDE)
    out_at = non_literal(0)
    least = splat(np.int8(low), WIDE)
    most = splat(np.int8(high), WIDE)
    for plane in range(planes):
        for number in range(len(rows)):
            row = rows[number]
            top = (plane * height + row["first"]) * width * lanes
            row_step = row["step"] * width * lanes
            for window in columns:
                corner = top + window["first"] * lanes
                step = window["step"] * lanes
                extents = row_step, row["count"] * row_step, step, window["count"] * step
                lane = non_literal(0)
                while lane < lanes:
                    lane = min(lane, lanes - WIDE)  # The last vector redoes some lanes.
                    taps = (corner + lane, *extents)
                    if is_mean:
                        result = _mean(_sum(x, taps, flip), row, window, bias, zero_point) ^ flip
                        result = select(result > least, result, least)
                    else:
                        # One maximum is so little work that two share the loop's overhead.
                        apart = min(WIDE, lanes - WIDE - lane)
                        first, result = _largest(x, taps, apart, flip, least)
                        store(y, out_at + lane, select(first > most, most, first) ^ flip)
                        lane += apart
                    store(y, out_at + lane, select(result > most, most, result) ^ flip)
                    lane += WIDE
                out_at += lanes


@inlined
def _largest(
    x: Array, taps: Taps, apart: int, flip: Vector, least: Vector
) -> tuple[Vector, Vector]:
    """Return the maximum of `least` and a window's cells, for two vectors of lanes `apart`.

    Each cell has the bits of `flip` flipped.
    """
    row_start, row_step, rows_extent, step, columns_extent = taps
    stop = row_start + rows_extent
    first = second = least
    while row_start != stop:
        prefetch(x, row_start + _AHEAD)
        prefetch(x, row_start + _AHEAD + 2 * WIDE)
        at = row_start
        while at != row_start + columns_extent:
            cells = load(x, at, WIDE) ^ flip
            first = select(cells > first, cells, first)
            cells = load(x, at + apart, WIDE) ^ flip
            second = select(cells > second, cells, second)
            at += step
        row_start += row_step
    return first, second


@inlined
def _sum(x: Array, taps: Taps, flip: Vector) -> Vector:
    """Return the int32 sum of a window's cells, each with the bits of `flip` flipped."""
    row_start, row_step, rows_extent, step, columns_extent = taps
    stop = row_start + rows_extent
    total = splat(np.int32(0), WIDE)
    while row_start != stop:
        at = row_start
        while at != row_start + columns_extent:
            total = total + converted(load(x, at, WIDE) ^ flip, np.int32)
            at += step
        row_start += row_step
    return total


@inlined
def _mean(total: Vector, row: Any, window: Any, bias: int, zero_point: int) -> Vector:
    """Return the bytes of a window's mean, rounded away from zero, given the result of `_sum`."""
    count = row["count"] * window["count"]
    divisor = row["divisor"] * window["divisor"]
    # This undoes each cell's bias, and counts the divisor's other taps as the zero point.
    correction = np.int32(count * (bias - zero_point) + divisor * zero_point)
    sums = converted(total + splat(correction, WIDE), np.float32)
    # The quarter keeps the product away from a whole number.
    half = splat(np.float32(divisor / 2 + 0.25), WIDE)
    sums = select(sums >= splat(np.float32(0), WIDE), sums + half, sums - half)
    means = sums * splat(np.float32(1) / np.float32(divisor), WIDE)
    return converted(converted(means, np.int32), np.int8)
