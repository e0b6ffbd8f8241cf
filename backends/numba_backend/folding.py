"""The general pooling kernel, which reduces the windows along one axis to sums or maxima.

`boxes.py` plans the work as boxes, each a nest of loops over sheets, rows and a row's outputs. The
kernel sweeps over each sheet: first with two or three taps of every window, then with two more at a
time. LLVM vectorises a sweep for strides of 1 by itself. A stride of 2 needs a loop of its own, in
which the stride is a constant. numba compiles a version for each set of arguments that are None.
"""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, inlined, non_literal, unsigned

# The winner of an empty window. It is above every offset, so it never wins a minimum of offsets.
NO_CELL = np.uint32(2**32 - 1)

# What a sweep folds in besides two taps: nothing, a third tap, or the result so far. They are
# not literals, for each of which numba would compile a version.
_PAIR, _TRIPLE, _RESUMED = map(non_literal, range(3))

# An offset in the input, and one in the output.
Place = tuple[int, int]
# A first place, the move to the next row, and the move along a row.
Sheet = tuple[Place, Place, Place]


@compiled
def fold(x: Array, origins: Any, boxes: Array, lowest: Any, y: Array, winners: Any) -> None:
    """Fill the flat y with the sum of each window if `lowest` is None, or else with its maximum.

    In a maximum NaN propagates, and an empty window gives `lowest`. `origins` and `winners` may be
    None. Otherwise `origins` holds each cell's offset in the pool's input, and `winners` gets the
    least origin among the cells that equal each maximum.
    """
    unit = non_literal(1)
    for number in range(len(boxes)):
        box = boxes[number]
        taps = box["taps"]
        step = box["step"]
        rows = box["rows"]
        length = box["length"]
        row_move = box["row_source"], box["row_target"]
        column_move = box["source_stride"], box["target_stride"]
        has_stride_two = (column_move[0] == 2) & (column_move[1] == 1) & (step == 1)
        for sheet_number in range(box["sheets"]):
            source = box["source"] + sheet_number * box["sheet_source"]
            target = box["target"] + sheet_number * box["sheet_target"]
            sheet = (source, target), row_move, column_move
            by_twos = (source, target), row_move, (non_literal(2), unit)
            # Each sweep has its own loop over rows, so that it is set up once.
            if taps == 0:
                for output in range(rows * length):
                    out_at = unsigned(
                        target + output // length * row_move[1] + output % length * column_move[1]
                    )
                    y[out_at] = 0 if lowest is None else lowest
                    if winners is not None:
                        winners[out_at] = NO_CELL
            elif has_stride_two & (taps == 2):
                for row in range(rows):
                    for i in range(length):
                        _fold_taps(x, origins, by_twos, row, i, unit, _PAIR, lowest, y, winners)
            elif has_stride_two & (taps == 3):
                for row in range(rows):
                    for i in range(length):
                        _fold_taps(x, origins, by_twos, row, i, unit, _TRIPLE, lowest, y, winners)
            elif taps < 3:
                gap = (taps - 1) * step
                for row in range(rows):
                    for i in range(length):
                        _fold_taps(x, origins, sheet, row, i, gap, _PAIR, lowest, y, winners)
            else:
                for row in range(rows):
                    for i in range(length):
                        _fold_taps(x, origins, sheet, row, i, step, _TRIPLE, lowest, y, winners)
            for tap in range(3, taps, 2):
                sheet = (source + tap * step, target), row_move, column_move
                gap = step * (tap + 1 < taps)  # 0 if only one tap is left
                for row in range(rows):
                    for i in range(length):
                        _fold_taps(x, origins, sheet, row, i, gap, _RESUMED, lowest, y, winners)


@inlined
def _fold_taps(
    x: Array,
    origins: Any,
    sheet: Sheet,
    row: int,
    i: int,
    gap: int,
    kind: int,
    lowest: Any,
    y: Array,
    winners: Any,
) -> None:
    """Fold two taps, and what `kind` adds to them, into output `i` of a row of a sheet.

    `gap` is the distance between the taps. If it is 0, there is only one tap.
    """
    corner, row_move, column_move = sheet
    at = corner[0] + row * row_move[0] + i * column_move[0]
    out_at = unsigned(corner[1] + row * row_move[1] + i * column_move[1])
    first, second, third = unsigned(at), unsigned(at + gap), unsigned(at + 2 * gap)
    a, b = x[first], x[second]
    c = b if kind == _PAIR else x[third] if kind == _TRIPLE else y[out_at]
    if lowest is None:
        total = a + b if gap else a
        y[out_at] = total if kind == _PAIR else total + c
        return
    top = _largest(a, b, c)
    if winners is not None:
        from_a, from_b = origins[first], origins[second]
        from_c = from_b if kind == _PAIR else origins[third] if kind == _TRIPLE else winners[out_at]
        winners[out_at] = min(
            _origin_if_top(a, from_a, top),
            _origin_if_top(b, from_b, top),
            _origin_if_top(c, from_c, top),
        )
    y[out_at] = top


@inlined
def _largest(a: float, b: float, c: float) -> float:
    """Return the largest of three values, or NaN if any of them is NaN."""
    # Each of these choices is one instruction, which gives its second operand if either is NaN.
    top = a if a > b else b
    top = top if top > c else c
    return a + b if (a != a) | (b != b) else top


@inlined
def _origin_if_top(value: float, origin: np.uint32, top: float) -> np.uint32:
    """Return `origin` if the value equals the maximum `top`, or else NO_CELL."""
    return origin if value == top else NO_CELL
