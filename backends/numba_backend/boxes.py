"""Plans a pass, the reduction along one axis, as a few boxes of evenly spaced windows.

A pass takes a flat (outer, cells, inner) array to a flat (outer, windows, inner) one. A box is a
nest of three loops over both arrays: sheets, rows, and the elements of a row. The order of the
loops is chosen here, so that the kernel in `folding.py` needs no geometry, and its innermost loop
is as long and as dense as the windows allow.
"""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, inlined, non_literal

# A loop's count, and how far each turn moves in the output and in the input.
Loop = tuple[int, int, int]

_FIELDS = (
    *("target", "source"),  # the first output, and its first cell
    *("taps", "step"),  # the number of cells in a window, and their distance
    *("sheets", "sheet_target", "sheet_source"),
    *("rows", "row_target", "row_source"),
    *("length", "target_stride", "source_stride"),
)
BOX = np.dtype([(field, np.int64) for field in _FIELDS])

VECTOR = 8  # the shortest loop that is worth vectorising
_ONCE = (1, 0, 0)  # a loop with a single turn


def plan(table: Array, outer: int, cells: int, inner: int) -> Array:
    """Return the boxes of a pass over the windows in `table`.

    They must run in order, because the first may write wrong outputs that later ones correct.
    """
    boxes = np.empty(len(table), BOX)
    return boxes[: _plan(table, outer, cells, inner, boxes)]


@compiled
def _plan(table: Array, outer: int, cells: int, inner: int, boxes: Array) -> int:
    """Write the boxes of a pass into `boxes`, and return how many there are."""
    windows = len(table)
    count = non_literal(0)
    # Where windows outnumber cells, as in a gradient, their pattern repeats with this period.
    period = max((windows + cells // 2) // max(cells, 1), 1)
    for phase in range(period):
        start = phase
        while start < windows:
            alike, stride = _run_of_alike_windows(table, start, period)
            outer_loop = (outer, windows * inner, cells * inner)
            window_loop = (alike, period * inner, stride * inner)
            slot = count
            if inner == 1 and windows * stride == cells and start <= windows // 2 < start + alike:
                # One loop can run on through all rows. It spoils their edges, so it goes first.
                outer_loop = _ONCE
                window_loop = ((outer - 1) * windows + alike, 1, stride)
                boxes[count] = boxes[0]
                slot = 0
            _set_window(boxes[slot], table[start], start, inner)
            _set_loops(boxes[slot], _order_loops(outer_loop, window_loop, inner))
            start += alike * period
            count += 1
    return count


@inlined
def _run_of_alike_windows(table: Array, start: int, period: int) -> tuple[int, int]:
    """Return how many windows from `start` on have one shape and even spacing, and the spacing.

    Only every `period`th window is looked at.
    """
    first = table[start]
    alike = 1
    stride = 0
    for number in range(start + period, len(table), period):
        window = table[number]
        if alike == 1:
            stride = window["first"] - first["first"]
        same_shape = (window["count"] == first["count"]) & (window["step"] == first["step"])
        if not same_shape or window["first"] != first["first"] + alike * stride:
            break
        alike += 1
    return alike, stride


@inlined
def _order_loops(outer_loop: Loop, window_loop: Loop, inner: int) -> tuple[Loop, Loop, Loop]:
    """Return the loops over outer, windows and inner, with the one that vectorises best last."""
    inner_loop = (inner, 1, 1)
    if window_loop[1] == window_loop[2] == inner:
        # The windows follow each other without gaps, so the two loops join into one.
        inner_loop = (window_loop[0] * inner, 1, 1)
        window_loop = _ONCE
    if inner_loop[0] >= VECTOR:
        return outer_loop, window_loop, inner_loop
    if window_loop[0] >= min(outer_loop[0], VECTOR):
        return outer_loop, inner_loop, window_loop
    return window_loop, inner_loop, outer_loop


@inlined
def _set_window(box: Any, window: Any, number: int, inner: int) -> None:
    """Record in a box the offsets and taps of its first window, which is window `number`."""
    box["target"] = number * inner
    box["source"] = window["first"] * inner
    box["taps"] = window["count"]
    box["step"] = window["step"] * inner


@inlined
def _set_loops(box: Any, loops: tuple[Loop, Loop, Loop]) -> None:
    box["sheets"], box["sheet_target"], box["sheet_source"] = loops[0]
    box["rows"], box["row_target"], box["row_source"] = loops[1]
    box["length"], box["target_stride"], box["source_stride"] = loops[2]
