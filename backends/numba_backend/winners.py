"""Kernels that find the cell that wins each window, and that send gradients to it.

The search folds lines and then columns, as in reductions.py, and carries positions along.
"""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from .jit import compiled
from .tables import Tables

NO_CELL = -1


@compiled
def find_winners(
    x: Array, tables: Tables, ignore_nan: bool, lowest: float, best: Array, where: Array
) -> None:
    """Each window's maximum and its position in the plane; `lowest` and NO_CELL if it is empty."""
    planes, depth, height, width, lanes = x.shape
    lines = x.reshape(planes, depth, height, width * lanes)
    line, rows = np.empty(width * lanes, x.dtype), np.empty(width * lanes, np.int64)
    columns, their_rows = line.reshape(width, lanes), rows.reshape(width, lanes)
    for plane in range(planes):
        for out_d, deep in enumerate(tables[0]):
            for out_h, high in enumerate(tables[1]):
                at = (plane, out_d, out_h)
                best[at] = lowest
                where[at] = NO_CELL
                if deep["count"] * high["count"] > 0:
                    _search_lines(lines[plane], deep, high, ignore_nan, line, rows)
                    _search_columns(columns, their_rows, tables[2], ignore_nan, best[at], where[at])


@compiled
def _search_lines(
    lines: Array, deep: Any, high: Any, ignore_nan: bool, line: Array, rows: Array
) -> None:
    """For each cell of a line: the best value in these windows' rows, and its first row."""
    rows[:] = NO_CELL
    for tap_d in range(deep["count"]):
        d = deep["first"] + tap_d * deep["step"]
        for tap_h in range(high["count"]):
            h = high["first"] + tap_h * high["step"]
            for cell in range(len(line)):
                if rows[cell] == NO_CELL or _beats(lines[d, h, cell], line[cell], ignore_nan):
                    line[cell] = lines[d, h, cell]
                    rows[cell] = d * lines.shape[1] + h


@compiled
def _search_columns(
    columns: Array, rows: Array, table: Array, ignore_nan: bool, best: Array, where: Array
) -> None:
    width, lanes = columns.shape
    for out_w, wide in enumerate(table):
        for tap in range(wide["count"]):
            w = wide["first"] + tap * wide["step"]
            for lane in range(lanes):
                cell, position = columns[w, lane], rows[w, lane] * width + w
                # A later column may hold an earlier row, which wins a tie.
                if position < where[out_w, lane]:
                    wins = not _beats(best[out_w, lane], cell, ignore_nan)
                else:
                    wins = tap == 0 or _beats(cell, best[out_w, lane], ignore_nan)
                if wins:
                    best[out_w, lane] = cell
                    where[out_w, lane] = position


@compiled
def _beats(cell: float, rival: float, ignore_nan: bool) -> bool:
    """Strictly greater, where NaN is below every number if it is ignored, and else above."""
    if cell != cell:
        return not ignore_nan and rival == rival
    if rival != rival:
        return ignore_nan
    return cell > rival


@compiled
def send_to_winners(where: Array, dy: Array, dx: Array) -> None:
    """Add each window's dy at its position in the plane."""
    planes, depth, height, width, lanes = dx.shape
    windows = dy.shape[1] * dy.shape[2] * dy.shape[3]
    cells = dx.reshape(planes, depth * height * width, lanes)
    positions, gradients = where.reshape(planes, windows, lanes), dy.reshape(planes, windows, lanes)
    for plane in range(planes):
        cells[plane] = 0.0
        for window in range(windows):
            for lane in range(lanes):
                position = positions[plane, window, lane]
                if position != NO_CELL:
                    cells[plane, position, lane] += gradients[plane, window, lane]


@compiled
def send_to_ties(x: Array, best: Array, dy: Array, tables: Tables, dx: Array) -> None:
    """Add each window's dy to every cell that equals its maximum."""
    for plane in range(len(x)):
        dx[plane] = 0.0
        for out_d, deep in enumerate(tables[0]):
            for out_h, high in enumerate(tables[1]):
                at = (plane, out_d, out_h)
                for tap_d in range(deep["count"]):
                    d = deep["first"] + tap_d * deep["step"]
                    for tap_h in range(high["count"]):
                        row = (plane, d, high["first"] + tap_h * high["step"])
                        _send_along_line(x[row], best[at], dy[at], tables[2], dx[row])


@compiled
def _send_along_line(x: Array, best: Array, dy: Array, table: Array, dx: Array) -> None:
    for out_w, wide in enumerate(table):
        for tap in range(wide["count"]):
            w = wide["first"] + tap * wide["step"]
            for lane in range(x.shape[1]):
                if x[w, lane] == best[out_w, lane]:
                    dx[w, lane] += dy[out_w, lane]
