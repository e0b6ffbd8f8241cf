"""A fast path for float32 means and maxima with one lane, for any window and any rank.

Within a plane, windows at an edge or with a long stride do not vectorise. Across planes they all
do, since every plane has the same windows. So WIDE planes at a time are transposed into the lanes
of scratch space, pooled there with one pass for each axis, and transposed back.

The vector maximum drops NaN, so the cells are also added up: if that sum is NaN, the caller uses
the general path.
"""

import math

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, inlined, non_literal
from .tables import Tables, longest, window_divisors
from .vectors import NARROW, WIDE, has_nan, load, prefetch, select, splat, store, transpose_square

_MOST_CELLS = 1 << 14  # in a plane before or after a pass, so that the scratch space stays cached
_SHORT_WINDOW = 3  # On a single axis, the general path takes so many taps in one sweep.
_CACHE_LINE = 16  # in float32 cells


def fold_plane_lanes(x: Array, tables: Tables, identity: np.float32, y: Array) -> bool:
    """Fill y with means if `identity` is 0, or with maxima if it is -inf, and return True.

    Return False if the arrays do not suit this path, or if a maximum may have met a NaN.
    """
    sizes = x.shape[1:-1]
    counts = list(map(len, tables))
    room = math.prod(map(max, sizes, counts))
    if x.shape[-1] != 1 or x.dtype != np.float32 or math.prod(sizes) < NARROW or room > _MOST_CELLS:
        return False
    if len(x) < WIDE or (len(tables) == 1 and longest(tables[0]) <= _SHORT_WINDOW):
        return False
    scratch = np.empty(2 * room * WIDE + _CACHE_LINE, np.float32)
    # Start on a line of the cache, so that no vector lies across two.
    scratch = scratch[-scratch.ctypes.data // scratch.itemsize % _CACHE_LINE :]
    reciprocals = (1 / window_divisors(tables)).astype(np.float32).ravel()
    windows = np.concatenate(tables, dtype=tables[0].dtype)
    axes = np.array([sizes, counts]).T.copy()
    return _fold(x.reshape(len(x), -1), axes, windows, reciprocals, identity, scratch, y.ravel())


@compiled
def _fold(
    x: Array,
    axes: Array,
    windows: Array,
    reciprocals: Array,
    identity: np.float32,
    scratch: Array,
    y: Array,
) -> bool:
    """Fill the flat y from x, a (plane, cell). Return False if a maximum may have met a NaN.

    `axes` has each axis's size and number of windows, and `windows` their tables in a row. A pass
    reads one half of `scratch`, and writes the other.
    """
    planes, cells = x.shape
    outputs = len(reciprocals)
    half = len(scratch) // (2 * WIDE) * WIDE
    nan_check = splat(np.float32(0), WIDE)
    for start in range(0, planes, WIDE):
        plane = min(start, planes - WIDE)  # The last group redoes some planes.
        _into_lanes(x, plane, scratch)
        if identity:
            for cell in range(cells):
                nan_check = nan_check + load(scratch, cell * WIDE, WIDE)
        source = first = non_literal(0)
        outer = non_literal(1)
        inner = cells * WIDE
        for axis in range(len(axes)):
            size, count = axes[axis, 0], axes[axis, 1]
            inner //= size
            table = windows[first : first + count]
            _pass(scratch, source, (outer, size, inner), table, identity, half - source)
            source = half - source
            first += count
            outer *= count
        if not identity:
            for output in range(outputs):
                at = source + output * WIDE
                store(scratch, at, load(scratch, at, WIDE) * splat(reciprocals[output], WIDE))
        _out_of_lanes(scratch, source, outputs, y, plane * outputs)
    return not has_nan(nan_check)


@inlined
def _into_lanes(x: Array, plane: int, scratch: Array) -> None:
    """Copy WIDE planes of x to the start of `scratch`, as (cell, lane)."""
    cells = x.shape[1]
    ahead = (plane + WIDE) * cells
    for start in range(0, cells, NARROW):
        cell = min(start, cells - NARROW)  # The last square redoes some cells.
        for lane in range(0, WIDE, NARROW):
            at = (plane + lane) * cells + cell
            transpose_square(x, at, cells, scratch, cell * WIDE + lane, non_literal(WIDE))
            # The processor cannot follow so many planes, so the next ones are fetched in order.
            for _ in range(NARROW * NARROW // _CACHE_LINE):
                prefetch(x, ahead)
                ahead += _CACHE_LINE


@inlined
def _pass(
    scratch: Array,
    source: int,
    shape: tuple[int, int, int],
    table: Array,
    identity: np.float32,
    to: int,
) -> None:
    """Reduce the windows along the middle axis of `shape`, from offset `source` to `to`."""
    outer, size, inner = shape
    for row in range(outer):
        for window in table:
            step = window["step"] * inner
            corner = source + (row * size + window["first"]) * inner
            for start in range(corner, corner + inner, WIDE):
                result = splat(identity, WIDE)
                at = start
                while at != start + window["count"] * step:
                    cells = load(scratch, at, WIDE)
                    result = select(cells > result, cells, result) if identity else result + cells
                    at += step
                store(scratch, to, result)
                to += WIDE


@inlined
def _out_of_lanes(scratch: Array, source: int, outputs: int, y: Array, to: int) -> None:
    """Copy (output, lane) from `source` in `scratch` into WIDE planes of y, which start at `to`."""
    if outputs < NARROW:
        for at in range(WIDE * outputs):
            y[to + at % WIDE * outputs + at // WIDE] = scratch[source + at]
        return
    for lane in range(0, WIDE, NARROW):
        for start in range(0, outputs, NARROW):
            output = min(start, outputs - NARROW)
            at = source + output * WIDE + lane
            transpose_square(
                scratch, at, non_literal(WIDE), y, to + lane * outputs + output, outputs
            )
