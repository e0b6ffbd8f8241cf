"""A tuned path for float32 with many lanes, as in channels-last: windows in a single pass.

A vector holds some lanes of one cell, so a whole window is folded in registers. Maxima drop NaN,
so a `probe` adds up all cells to tell of any.
"""

import math

import numpy as np

from ...reference.arrays import Array
from .folding import NO_CELL
from .jit import compiled, plain
from .tables import Tables, longest
from .vectors import (
    NARROW,
    WIDE,
    has_nan,
    load,
    narrowed,
    prefetch,
    select,
    slot_numbers,
    splat,
    store,
)

# With more taps than this for each cell and for each window, a pass along each axis is faster.
_MOST_OVERLAP = 9
# How many cells ahead to prefetch.
_AHEAD = 512


def suits_many_lanes(x: Array, tables: Tables) -> bool:
    if x.shape[-1] < WIDE or x.dtype != np.float32 or len(tables) != 2:
        return False
    windows, cells = math.prod(map(len, tables)), math.prod(x.shape[1:3])
    return bool(math.prod(map(longest, tables)) * windows <= _MOST_OVERLAP * max(cells, windows))


@compiled
def fold_lanes(
    x: Array, rows: Array, columns: Array, blank: np.float32, y: Array, where: Array
) -> bool:
    """The flat y gets means if `blank` is 0. If it is -inf, y gets maxima.

    Unless `where` is empty, it gets the first offset of each maximum, and y is left alone. False if
    the results are still to be computed.
    """
    planes, height, width, lanes = x.shape
    probe, to, is_mean = splat(np.float32(0), NARROW), plain(0), not blank
    for plane in range(planes):
        for row_number in range(len(rows)):
            row = rows[row_number]
            down = row["step"] * width * lanes
            top, tall = (plane * height + row["first"]) * width * lanes, row["count"] * down
            for window in columns:
                step = window["step"] * lanes
                corner, wide = top + window["first"] * lanes - down - step, window["count"] * step
                share = splat(np.float32(1) / np.float32(row["divisor"] * window["divisor"]), WIDE)
                lane = plain(0)
                while lane < lanes:
                    lane = min(lane, lanes - WIDE)  # the last vector redoes some lanes
                    best = splat(blank, WIDE)
                    origins = splat(NO_CELL, WIDE) - slot_numbers(WIDE)
                    # Backwards, so that the first of equal cells stays, even if they are -inf.
                    level = corner + lane + tall
                    while level != corner + lane:
                        at = level + wide
                        while at != level:
                            cells = load(x, at, WIDE)
                            if is_mean:
                                best = best + cells
                            else:
                                prefetch(x, at + _AHEAD)
                                prefetch(x, at + _AHEAD + WIDE // 2)
                                if len(where):
                                    here = splat(np.uint32(at), WIDE)
                                    origins = select(cells >= best, here, origins)
                                best = select(cells > best, cells, best)
                                probe = probe + narrowed(cells)
                            at -= step
                        level -= down
                    if len(where):
                        store(where, to + lane, origins + slot_numbers(WIDE))
                    else:
                        store(y, to + lane, best * share if is_mean else best)
                    lane += WIDE
                to += lanes
    return not has_nan(probe)
