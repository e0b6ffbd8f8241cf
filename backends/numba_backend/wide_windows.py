"""A fast path for float32 maxima with many lanes, whose cost is independent of a window's width.

Arrays are (plane, the pooled axes, lane), and `tables` list the windows along each axis. As in van
Herk's algorithm, a pivot splits each window in two. The maxima from each cell up to the pivot, the
tails, are stored. The maximum from the pivot on, the head, grows as the window slides. A cell's
origin is its offset in the pool's input.

The vector maximum drops NaN, so `nan_check` adds up all cells: if that sum is NaN, the caller uses
the general path.
"""

import numpy as np

from ...reference.arrays import Array
from .jit import NO_OFFSETS, compiled, inlined, non_literal, read_only
from .tables import Tables, longest
from .vectors import (
    NARROW,
    WIDE,
    Vector,
    has_nan,
    load,
    narrowed,
    prefetch,
    select,
    slot_numbers,
    splat,
    store,
)

# If fewer windows than this share a cell along each axis, it is faster to go tap by tap.
_LEAST_OVERLAP = 7


def suits_wide_windows(x: Array, tables: Tables) -> bool:
    """Return whether x has enough float32 lanes, and the windows overlap enough.

    No window may be empty or dilated.
    """
    if x.shape[-1] < WIDE or x.dtype != np.float32:
        return False
    if max(map(_overlap, tables, x.shape[1:])) < _LEAST_OVERLAP:
        return False
    windows = np.concatenate(tables)
    return bool(((windows["count"] > 0) & (windows["step"] == 1)).all())


def _overlap(table: Array, cells: int) -> int:
    """Return about how many windows share a cell along this axis."""
    return longest(table) * len(table) // cells


def slide_maxima(x: Array, tables: Tables, y: Array, winners: Array) -> bool:
    """Fill the flat y with maxima, and `winners`, unless empty, with the first offset of each.

    Return False if there may be a NaN, so that the results must be computed another way.
    """
    cells = x
    lanes = x.shape[-1]
    origins = NO_OFFSETS
    is_done = True
    # The last axis goes first, so that the first of equal rows holds the first of equal cells.
    for axis in range(len(tables), 0, -1):
        cells = cells.reshape(-1, x.shape[axis], lanes)
        table = tables[axis - 1]
        # Only the final pass writes to the caller's arrays.
        best = y
        pass_winners = winners
        if axis > 1:
            best = np.empty(len(cells) * len(table) * lanes, np.float32)
            wants_winners = len(winners) > 0
            pass_winners = np.empty(len(best) * wants_winners, np.uint32)  # empty if not wanted
        tails = np.empty(longest(table) * WIDE, np.float32)
        tail_origins = np.empty(len(tails), np.uint32)
        is_done &= _slide(cells, origins, table, tails, tail_origins, best, pass_winners)
        cells = read_only(best)
        origins = pass_winners
        lanes *= len(table)
    return is_done


@compiled
def _slide(
    x: Array,
    origins: Array,
    table: Array,
    tails: Array,
    tail_origins: Array,
    y: Array,
    winners: Array,
) -> bool:
    """Fill y and `winners` for the windows along the middle axis of x, a (plane, cell, lane).

    Neither end of a window may lie before that end of the previous window. `tails` and
    `tail_origins` are scratch space. Return False if there may be a NaN.
    """
    planes, cells, lanes = x.shape
    lowest = splat(np.float32(-np.inf), WIDE)
    nan_check = splat(np.float32(0), NARROW)
    for plane in range(planes):
        lane = non_literal(0)
        while lane < lanes:
            lane = min(lane, lanes - WIDE)  # The last vector redoes some lanes.
            top = plane * cells * lanes + lane
            out_at = plane * len(table) * lanes + lane
            pivot = reached = non_literal(0)
            head = lowest
            head_origin = slot_numbers(WIDE)
            for number in range(len(table)):
                first = table[number]["first"]
                stop = first + table[number]["count"]
                if first >= pivot:
                    # The window has passed the pivot, so its end becomes the new pivot.
                    pivot = reached = stop
                    head = lowest
                    tail = lowest
                    tail_origin = head_origin
                    for back in range(stop - first):
                        at = top + (pivot - 1 - back) * lanes
                        values = _load_and_prefetch(x, at)
                        if len(winners):
                            tail_origin = select(
                                values >= tail, _origins_at(origins, at), tail_origin
                            )
                            store(tail_origins, back * WIDE, tail_origin)
                        tail = select(values > tail, values, tail)
                        nan_check = nan_check + narrowed(values)
                        store(tails, back * WIDE, tail)
                while reached < stop:
                    at = top + reached * lanes
                    reached += 1
                    values = _load_and_prefetch(x, at)
                    if len(winners):
                        head_origin = select(values > head, _origins_at(origins, at), head_origin)
                    head = select(values > head, values, head)
                    nan_check = nan_check + narrowed(values)
                tail_at = (pivot - 1 - first) * WIDE
                tail = load(tails, tail_at, WIDE)
                store(y, out_at, select(head > tail, head, tail))
                if len(winners):
                    tail_origin = load(tail_origins, tail_at, WIDE)
                    store(winners, out_at, select(head > tail, head_origin, tail_origin))
                out_at += lanes
            lane += WIDE
    return not has_nan(nan_check)


@inlined
def _load_and_prefetch(x: Array, at: int) -> Vector:
    """Return a vector of a cell's lanes, and prefetch later lanes of that cell.

    Those are needed only after all other cells, which the processor cannot foresee.
    """
    prefetch(x, at + 2 * WIDE)
    prefetch(x, at + 2 * WIDE + WIDE // 2)
    return load(x, at, WIDE)


@inlined
def _origins_at(origins: Array, at: int) -> Vector:
    """Return the origins of a vector of cells. In the first pass they are their own offsets."""
    if len(origins):
        return load(origins, at, WIDE)
    return splat(np.uint32(at), WIDE) + slot_numbers(WIDE)
