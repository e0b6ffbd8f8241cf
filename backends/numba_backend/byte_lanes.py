"""A tuned path for 8-bit pools with many lanes, whose input and output have one scale.

uint8 is read as int8 with its top bit flipped, which keeps the order, so both share one kernel.
"""

from typing import Any

import numpy as np

from ...reference import QuantizedPool
from ...reference.arrays import Array
from .jit import compiled, inlined, plain
from .tables import Tables
from .vectors import WIDE, Vector, converted, load, select, splat, store

# Up to here, float32 rounds a mean as exact arithmetic does.
_LARGEST_DIVISOR = 1024

# A window's first cell; the distance between its rows, and its height; the same for its columns.
Taps = tuple[int, int, int, int, int]


def suits_byte_lanes(x: Array, tables: Tables, p: QuantizedPool) -> bool:
    if x.shape[-1] < WIDE or x.itemsize > 1 or len(tables) != 2:
        return False
    divisor = tables[0]["divisor"].max() * tables[1]["divisor"].max()
    return bool(divisor <= _LARGEST_DIVISOR) and (p.rescale, p.out_zero_point) == (1, p.zero_point)


def pool_bytes(x: Array, tables: Tables, is_mean: bool, p: QuantizedPool, y: Array) -> None:
    bias, (least, most) = 128 * (x.dtype == np.uint8), p.limits(x)
    units = bias, p.zero_point, least - bias, most - bias
    _fold(x.view(np.int8), tables[0], tables[1], is_mean, units, y.view(np.int8).ravel())


@compiled
def _fold(
    x: Array, rows: Array, columns: Array, is_mean: bool, units: tuple[int, ...], y: Array
) -> None:
    planes, height, width, lanes = x.shape
    bias, zero_point, low, high = units
    flip, to = splat(np.int8(-bias), WIDE), plain(0)
    least, most = splat(np.int8(low), WIDE), splat(np.int8(high), WIDE)
    for plane in range(planes):
        for number in range(len(rows)):
            row = rows[number]
            top, down = (plane * height + row["first"]) * width * lanes, row["step"] * width * lanes
            for window in columns:
                corner, step, lane = top + window["first"] * lanes, window["step"] * lanes, plain(0)
                while lane < lanes:
                    lane = min(lane, lanes - WIDE)  # the last vector redoes some lanes
                    taps = corner + lane, down, row["count"] * down, step, window["count"] * step
                    if is_mean:
                        best = _mean(_sum(x, taps, flip), row, window, bias, zero_point) ^ flip
                        best = select(best > least, best, least)
                    else:
                        best = _largest(x, taps, flip, least)
                    store(y, to + lane, select(best > most, most, best) ^ flip)
                    lane += WIDE
                to += lanes


@inlined
def _largest(x: Array, taps: Taps, flip: Vector, best: Vector) -> Vector:
    level, down, tall, step, wide = taps
    stop = level + tall
    while level != stop:
        at = level
        while at != level + wide:
            cells, at = load(x, at, WIDE) ^ flip, at + step
            best = select(cells > best, cells, best)
        level += down
    return best


@inlined
def _sum(x: Array, taps: Taps, flip: Vector) -> Vector:
    level, down, tall, step, wide = taps
    stop, total = level + tall, splat(np.int32(0), WIDE)
    while level != stop:
        at = level
        while at != level + wide:
            total, at = total + converted(load(x, at, WIDE) ^ flip, np.int32), at + step
        level += down
    return total


@inlined
def _mean(total: Vector, row: Any, window: Any, bias: int, zero_point: int) -> Vector:
    count, divisor = row["count"] * window["count"], row["divisor"] * window["divisor"]
    rest = np.int32(count * (bias - zero_point) + divisor * zero_point)
    sums = converted(total + splat(rest, WIDE), np.float32)
    # The quarter keeps the product away from a whole number.
    half = splat(np.float32(divisor / 2 + 0.25), WIDE)
    sums = select(sums >= splat(np.float32(0), WIDE), sums + half, sums - half)
    means = sums * splat(np.float32(1) / np.float32(divisor), WIDE)
    return converted(converted(means, np.int32), np.int8)
