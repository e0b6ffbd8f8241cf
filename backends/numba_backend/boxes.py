"""A pass along one axis, as a few boxes of evenly spaced windows.

A pass takes a flat (outer, cells, inner) array to a flat (outer, windows, inner) one. A box is a
nest of three loops over both. The order of the loops is chosen here, so that the kernels know no
geometry, and their innermost loop is as long and as dense as the windows allow.
"""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, inlined, plain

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
_ONCE = (1, 0, 0)


def plan(table: Array, outer: int, cells: int, inner: int) -> Array:
    """The boxes of a pass. They run in order: the first may write outputs that others redo."""
    boxes = np.empty(len(table), BOX)
    return boxes[: _plan(table, outer, cells, inner, boxes)]


@compiled
def _plan(table: Array, outer: int, cells: int, inner: int, boxes: Array) -> int:
    windows, count = len(table), plain(0)
    # Where windows outnumber cells, as in a gradient, their pattern repeats with this period.
    period = max((windows + cells // 2) // max(cells, 1), 1)
    for phase in range(period):
        start = phase
        while start < windows:
            alike, stride = _stretch(table, start, period)
            across = (outer, windows * inner, cells * inner)
            along = (alike, period * inner, stride * inner)
            place = count
            if inner == 1 and windows * stride == cells and start <= windows // 2 < start + alike:
                # One loop can run on through all rows. It spoils their edges, so it goes first.
                across, along = _ONCE, ((outer - 1) * windows + alike, 1, stride)
                boxes[count], place = boxes[0], 0
            _set_window(boxes[place], table[start], start, inner)
            _set_loops(boxes[place], _ordered(across, along, inner))
            start, count = start + alike * period, count + 1
    return count


@inlined
def _stretch(table: Array, start: int, period: int) -> tuple[int, int]:
    """How many windows from `start` on have one shape and even spacing; and that spacing."""
    first, alike, stride = table[start], 1, 0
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
def _ordered(across: Loop, along: Loop, inner: int) -> tuple[Loop, Loop, Loop]:
    """The loops over outer, windows and inner, with the best one innermost."""
    lanes = (inner, 1, 1)
    if along[1] == along[2] == inner:
        along, lanes = _ONCE, (along[0] * inner, 1, 1)
    if lanes[0] >= VECTOR:
        return across, along, lanes
    if along[0] >= min(across[0], VECTOR):
        return across, lanes, along
    return along, lanes, across


@inlined
def _set_window(box: Any, window: Any, number: int, inner: int) -> None:
    box["target"], box["source"] = number * inner, window["first"] * inner
    box["taps"], box["step"] = window["count"], window["step"] * inner


@inlined
def _set_loops(box: Any, loops: tuple[Loop, Loop, Loop]) -> None:
    box["sheets"], box["sheet_target"], box["sheet_source"] = loops[0]
    box["rows"], box["row_target"], box["row_source"] = loops[1]
    box["length"], box["target_stride"], box["source_stride"] = loops[2]
