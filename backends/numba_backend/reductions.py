"""Kernels for the mean or the maximum of each window, and for the mean's adjoint.

A line is one row of a plane: its (width, lane) cells, which lie together in memory. The lines under
a row of windows are folded into one, and that one along its width. The innermost loops run over
neighbouring cells, so that they can vectorise: whole lines in the first step, lanes in the second.
"""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from .jit import compiled
from .tables import Tables


@compiled
def reduce_windows(x: Array, tables: Tables, maximum: bool, y: Array) -> None:
    """Each window's sum over its divisor, or its maximum, in which NaN propagates."""
    planes, depth, height, width, lanes = x.shape
    lines = x.reshape(planes, depth, height, width * lanes)
    line = np.empty(width * lanes, x.dtype)
    columns = line.reshape(width, lanes)
    for plane in range(planes):
        for out_d, deep in enumerate(tables[0]):
            for out_h, high in enumerate(tables[1]):
                _fold_lines(lines[plane], deep, high, maximum, line)
                divisor = deep["divisor"] * high["divisor"]
                _fold_columns(columns, tables[2], divisor, maximum, y[plane, out_d, out_h])


@compiled
def _fold_lines(lines: Array, deep: Any, high: Any, maximum: bool, line: Array) -> None:
    line[:] = -np.inf if maximum else 0.0
    for tap_d in range(deep["count"]):
        d = deep["first"] + tap_d * deep["step"]
        for tap_h in range(high["count"]):
            h = high["first"] + tap_h * high["step"]
            for cell in range(len(line)):
                line[cell] = _combine(line[cell], lines[d, h, cell], maximum)


@compiled
def _fold_columns(columns: Array, table: Array, divisor: int, maximum: bool, y: Array) -> None:
    lanes = columns.shape[1]
    y[:] = -np.inf if maximum else 0.0
    for out_w, wide in enumerate(table):
        for tap in range(wide["count"]):
            w = wide["first"] + tap * wide["step"]
            for lane in range(lanes):
                y[out_w, lane] = _combine(y[out_w, lane], columns[w, lane], maximum)
        if not maximum:
            count = y.dtype.type(divisor * wide["divisor"])
            for lane in range(lanes):
                y[out_w, lane] /= count


@compiled
def _combine(so_far: float, cell: float, maximum: bool) -> float:
    if not maximum:
        return so_far + cell
    return cell if cell > so_far or cell != cell else so_far


@compiled
def spread_windows(dy: Array, tables: Tables, dx: Array) -> None:
    """Give each window's dy over its divisor to each of its cells."""
    planes, depth, height, width, lanes = dx.shape
    lines = dx.reshape(planes, depth, height, width * lanes)
    line = np.empty(width * lanes, dx.dtype)
    columns = line.reshape(width, lanes)
    for plane in range(planes):
        lines[plane] = 0.0
        for out_d, deep in enumerate(tables[0]):
            for out_h, high in enumerate(tables[1]):
                divisor = deep["divisor"] * high["divisor"]
                _spread_columns(dy[plane, out_d, out_h], tables[2], divisor, columns)
                _spread_line(line, deep, high, lines[plane])


@compiled
def _spread_columns(dy: Array, table: Array, divisor: int, columns: Array) -> None:
    columns[:] = 0.0
    for out_w, wide in enumerate(table):
        count = dy.dtype.type(divisor * wide["divisor"])
        for tap in range(wide["count"]):
            w = wide["first"] + tap * wide["step"]
            for lane in range(columns.shape[1]):
                columns[w, lane] += dy[out_w, lane] / count


@compiled
def _spread_line(line: Array, deep: Any, high: Any, lines: Array) -> None:
    for tap_d in range(deep["count"]):
        d = deep["first"] + tap_d * deep["step"]
        for tap_h in range(high["count"]):
            h = high["first"] + tap_h * high["step"]
            for cell in range(len(line)):
                lines[d, h, cell] += line[cell]
