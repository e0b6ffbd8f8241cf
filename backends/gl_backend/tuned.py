"""The tuned forward paths of max, avg and l2 pooling: which windows each takes, and its uniforms.

They work out their geometry in the shader, so they need none of the generic shaders' tables.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...reference import Pool
from ...reference.arrays import Array
from ...reference.geometry import Axis
from ..shader import Shader
from .walk import GROUP_SIZE, RESULT, X, groups_for
from .windows import PoolWindows

Uniforms = dict[str, Any]

_VECTOR_BYTES = 16
_CELLS_PER_MEMBER = 128
_TILE_COLUMNS = 4
_TALL_TILE_ROWS = 4
# These keep an invocation within llvmpipe's 65,535 iterations, even if no loop is unrolled.
_MOST_PLANE_CELLS = 1 << 21
_MOST_TILE_STEPS = 1 << 13
_STEPS_PER_ROW = 8  # what a row of a tile costs besides its cells
_FARTHEST_TAP = 1 << 30  # a shader's integers have 32 bits
_UNIT_AXIS = Axis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, outputs=1)


class Shaders(NamedTuple):
    """The programs of one reduction. Sizes and dtypes are uniforms, since each variant compiles."""

    planes: Shader
    strips: Shader
    tall_tiles: Shader

    @classmethod
    def of(cls, **defines: int) -> "Shaders":
        return cls(
            Shader("shaders/planes.comp", defines),
            Shader("shaders/tiles.comp", {**defines, "TILE_ROWS": 1}),
            Shader("shaders/tiles.comp", {**defines, "TILE_ROWS": _TALL_TILE_ROWS}),
        )


MAXIMA, SUMS = Shaders.of(MAXIMUM=1), Shaders.of()


class Path(NamedTuple):
    fits: Callable[[PoolWindows], bool]
    run: Callable[[Shaders, PoolWindows, Array, Uniforms], None]


def _fits_planes(windows: PoolWindows) -> bool:
    whole = [axis == (axis.size, axis.size, axis.stride, 1, 0, 0, 1) for axis in windows.axes]
    return all([*whole, _inner(windows) == 1, math.prod(windows.p.kernel) <= _MOST_PLANE_CELLS])


def _run_planes(shaders: Shaders, windows: PoolWindows, y: Array, uniforms: Uniforms) -> None:
    cells = math.prod(windows.p.kernel)
    team_bits = min(cells // _CELLS_PER_MEMBER, GROUP_SIZE - 1).bit_length()
    targets = y.size << team_bits
    uniforms |= {"targets": targets, "cells": cells, "team_bits": team_bits}
    shaders.planes.run({X: _in_whole_vectors(windows.x), RESULT: y}, groups_for(targets), uniforms)


def _in_whole_vectors(x: Array) -> Array:
    """A vector that is partly outside its buffer may be read as anything."""
    padded = np.zeros(x.size + -x.size % (_VECTOR_BYTES // x.itemsize), x.dtype)
    padded[: x.size].reshape(x.shape)[...] = x
    return padded


def _fits_tiles(windows: PoolWindows) -> bool:
    if len(windows.axes) > 2 or max(windows.p.dilation) > 1:
        return False
    rows, columns = _rows_and_columns(windows)
    steps = _reach(rows, _TALL_TILE_ROWS) * (_reach(columns, _TILE_COLUMNS) + _STEPS_PER_ROW)
    return all([_is_dense(rows), _is_dense(columns), steps <= _MOST_TILE_STEPS])


def _run_tiles(shaders: Shaders, windows: PoolWindows, y: Array, uniforms: Uniforms) -> None:
    rows, columns = _rows_and_columns(windows)
    # A tall tile needs many registers, and pays only where windows share many rows of cells.
    if rows.kernel - rows.stride > 2 and rows.outputs > 1:
        shader, tile_rows = shaders.tall_tiles, _TALL_TILE_ROWS
    else:
        shader, tile_rows = shaders.strips, 1
    tiles = -(-rows.outputs // tile_rows) * -(-columns.outputs // _TILE_COLUMNS)
    targets = y.size // (rows.outputs * columns.outputs) * tiles
    uniforms |= _geometry(rows, columns, windows.p) | {"targets": targets, "inner": _inner(windows)}
    shader.run({X: windows.x, RESULT: y}, groups_for(targets), uniforms)


def _geometry(rows: Axis, columns: Axis, p: Pool) -> Uniforms:
    (top, bottom), (left, right) = _counted(rows, p), _counted(columns, p)
    return {
        "size": (rows.size, columns.size),
        "outputs": (rows.outputs, columns.outputs),
        "kernel": (rows.kernel, columns.kernel),
        "stride": (rows.stride, columns.stride),
        "before": (rows.before, columns.before),
        "real_cells": (rows.start, columns.start, rows.stop, columns.stop),
        "counted_taps": (top, left, bottom, right),
    }


def _counted(axis: Axis, p: Pool) -> tuple[int, int]:
    """The range of positions whose taps count in a divisor."""
    if not p.count_include_pad:
        return axis.start, axis.stop
    if p.profile.overhang == "count":
        return -axis.before, _reach(axis, axis.outputs) - axis.before
    return -axis.before, axis.padded_stop


def _rows_and_columns(windows: PoolWindows) -> tuple[Axis, Axis]:
    """In their order in memory, since a value does not depend on the order of the cells."""
    in_memory = sorted(zip(windows.places, windows.axes, strict=True))
    *_, rows, columns = _UNIT_AXIS, *[axis for _, axis in in_memory]
    return rows, columns


def _reach(axis: Axis, windows: int) -> int:
    """The taps under so many neighbouring windows."""
    return axis.kernel + (min(windows, axis.outputs) - 1) * axis.stride


def _is_dense(axis: Axis) -> bool:
    """A tile reads all the cells under it, so gaps between its windows would be wasted."""
    return all([axis.stride <= axis.kernel, axis.outputs * axis.stride < _FARTHEST_TAP])


def _inner(windows: PoolWindows) -> int:
    return math.prod(windows.x.shape[max(windows.places) + 1 :])


# The first that fits is taken.
PATHS = (Path(_fits_planes, _run_planes), Path(_fits_tiles, _run_tiles))
