"""A fast path for 2-D float32 pools with many lanes, as in channels-last, in a single pass.

Arrays are (plane, row, column, lane), and `tables` list the windows along each axis. A vector holds
WIDE lanes of one cell, so a whole window is reduced in registers. The vector maximum drops NaN, so
`nan_check` adds up all cells: if that sum is NaN, the caller uses the general path.
"""

import math

import numpy as np

from ...reference.arrays import Array
from .folding import NO_CELL
from .jit import compiled, non_literal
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
    x: Array, rows: Array, columns: Array, identity: np.float32, y: Array, winners: Array
) -> bool:
    """Fill the flat y with means if `identity` is 0, or with maxima if it is -inf.

    Unless `winners` is empty, it gets the offset of each window's first maximum, and y is left
    alone. Return False if there may be a NaN, so that the results must be computed another way.
    """
    planes, height, width, lanes = x.shape
    nan_check = splat(np.float32(0), NARROW)
    out_at = non_literal(0)
    is_mean = not identity
    for plane in range(planes):
        for row_number in range(len(rows)):
            row = rows[row_number]
            row_step = row["step"] * width * lanes
            top = (plane * height + row["first"]) * width * lanes
            rows_extent = row["count"] * row_step
            for window in columns:
                step = window["step"] * lanes
                # The loops below end here, one row and one column before the window's first cell.
                corner = top + window["first"] * lanes - row_step - step
                columns_extent = window["count"] * step
                reciprocal = splat(
                    np.float32(1) / np.float32(row["divisor"] * window["divisor"]), WIDE
                )
                lane = non_literal(0)
                while lane < lanes:
                    lane = min(lane, lanes - WIDE)  # The last vector redoes some lanes.
                    result = splat(identity, WIDE)
                    origins = splat(NO_CELL, WIDE) - slot_numbers(WIDE)
                    # The loops run backwards, so that the first of equal cells wins, even at -inf.
                    row_start = corner + lane + rows_extent
                    while row_start != corner + lane:
                        at = row_start + columns_extent
                        while at != row_start:
                            cells = load(x, at, WIDE)
                            if is_mean:
                                result = result + cells
                            else:
                                prefetch(x, at + _AHEAD)
                                prefetch(x, at + _AHEAD + WIDE // 2)
                                if len(winners):
                                    here = splat(np.uint32(at), WIDE)
                                    origins = select(cells >= result, here, origins)
                                result = select(cells > result, cells, result)
                                nan_check = nan_check + narrowed(cells)
                            at -= step
                        row_start -= row_step
                    if len(winners):
                        store(winners, out_at + lane, origins + slot_numbers(WIDE))
                    else:
                        store(y, out_at + lane, result * reciprocal if is_mean else result)
                    lane += WIDE
                out_at += lanes
    return not has_nan(nan_check)
