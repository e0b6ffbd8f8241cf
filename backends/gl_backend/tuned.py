"""The GL backend's tuned paths: faster shaders for common forward max, avg and l2 pools.

In the "planes" path each window is a whole plane, which a team of invocations reduces together. In
the "tiles" path one invocation computes a tile of neighbouring windows, and reads their shared
cells once. Both work out their geometry in the shader, so they need no tables.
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

_VECTOR_BYTES = 16  # planes.comp reads one uvec4 at a time
_CELLS_PER_MEMBER = 128  # a plane's team has about one invocation for this many cells
_TILE_COLUMNS = 4  # the windows across a tile, which tiles.comp fixes
_TALL_TILE_ROWS = 4  # the windows down a tall tile; a strip has one
# These keep an invocation within llvmpipe's 65,535 iterations, even if no loop is unrolled.
_MOST_PLANE_CELLS = 1 << 21
_MOST_TILE_STEPS = 1 << 13
_STEPS_PER_ROW = 8  # what a row of a tile costs besides its cells
_FARTHEST_TAP = 1 << 30  # a shader's integers have 32 bits
# The rows of a 1-D pool, which is tiled as a 2-D pool with a single row.
_UNIT_AXIS = Axis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, outputs=1)


class Shaders(NamedTuple):
    """The tuned shaders for one reduction: maxima or sums.

    Sizes and dtypes are uniforms and not defines, since each set of defines costs a compilation.
    """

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
    """A tuned path: a test of whether it suits some windows, and a function that fills y."""

    fits: Callable[[PoolWindows], bool]
    run: Callable[[Shaders, PoolWindows, Array, Uniforms], None]


def _fits_planes(windows: PoolWindows) -> bool:
    """Return whether each window is a whole plane that is contiguous and not too large."""
    # An axis is whole if it has one window, with no dilation or padding, that covers all its cells.
    whole = [axis == (axis.size, axis.size, axis.stride, 1, 0, 0, 1) for axis in windows.axes]
    return all(
        [*whole, _inner_size(windows) == 1, math.prod(windows.p.kernel) <= _MOST_PLANE_CELLS]
    )


def _run_planes(shaders: Shaders, windows: PoolWindows, y: Array, uniforms: Uniforms) -> None:
    """Fill y, with a team of 2**team_bits invocations for each plane."""
    cells = math.prod(windows.p.kernel)
    team_bits = min(cells // _CELLS_PER_MEMBER, GROUP_SIZE - 1).bit_length()
    targets = y.size << team_bits
    uniforms |= {"targets": targets, "cells": cells, "team_bits": team_bits}
    shaders.planes.run(
        {X: _padded_to_whole_vectors(windows.x), RESULT: y}, groups_for(targets), uniforms
    )


def _padded_to_whole_vectors(x: Array) -> Array:
    """Return x flattened and padded, since a vector partly outside its buffer reads as anything."""
    padded = np.zeros(x.size + -x.size % (_VECTOR_BYTES // x.itemsize), x.dtype)
    padded[: x.size].reshape(x.shape)[...] = x
    return padded


def _fits_tiles(windows: PoolWindows) -> bool:
    """Return whether the windows are 1-D or 2-D, undilated, without gaps, and small enough."""
    if len(windows.axes) > 2 or max(windows.p.dilation) > 1:
        return False
    rows, columns = _rows_and_columns(windows)
    steps = _extent(rows, _TALL_TILE_ROWS) * (_extent(columns, _TILE_COLUMNS) + _STEPS_PER_ROW)
    return all([_is_dense(rows), _is_dense(columns), steps <= _MOST_TILE_STEPS])


def _run_tiles(shaders: Shaders, windows: PoolWindows, y: Array, uniforms: Uniforms) -> None:
    """Fill y, with one invocation for each tile of windows."""
    rows, columns = _rows_and_columns(windows)
    # A tall tile needs many registers, and pays only where windows share many rows of cells.
    if rows.kernel - rows.stride > 2 and rows.outputs > 1:
        shader = shaders.tall_tiles
        tile_rows = _TALL_TILE_ROWS
    else:
        shader = shaders.strips
        tile_rows = 1
    tiles = -(-rows.outputs // tile_rows) * -(-columns.outputs // _TILE_COLUMNS)
    targets = y.size // (rows.outputs * columns.outputs) * tiles
    uniforms |= _geometry_uniforms(rows, columns, windows.p) | {
        "targets": targets,
        "inner": _inner_size(windows),
    }
    shader.run({X: windows.x, RESULT: y}, groups_for(targets), uniforms)


def _geometry_uniforms(rows: Axis, columns: Axis, p: Pool) -> Uniforms:
    """Return the uniforms from which tiles.comp works out where each window lies."""
    top, bottom = _counted_range(rows, p)
    left, right = _counted_range(columns, p)
    return {
        "size": (rows.size, columns.size),
        "outputs": (rows.outputs, columns.outputs),
        "kernel": (rows.kernel, columns.kernel),
        "stride": (rows.stride, columns.stride),
        "before": (rows.before, columns.before),
        "real_cells": (rows.start, columns.start, rows.stop, columns.stop),
        "counted_taps": (top, left, bottom, right),
    }


def _counted_range(axis: Axis, p: Pool) -> tuple[int, int]:
    """Return the start and stop of the positions whose taps count in an average's divisor."""
    if not p.count_include_pad:
        return axis.start, axis.stop
    if p.profile.overhang == "count":
        return -axis.before, _extent(axis, axis.outputs) - axis.before
    return -axis.before, axis.padded_stop


def _rows_and_columns(windows: PoolWindows) -> tuple[Axis, Axis]:
    """Return the two pooled axes in memory order, since a result is the same in any order."""
    in_memory = sorted(zip(windows.pooled_axes, windows.axes, strict=True))
    *_, rows, columns = _UNIT_AXIS, *[axis for _, axis in in_memory]
    return rows, columns


def _extent(axis: Axis, windows: int) -> int:
    """Return how many positions lie under this many neighbouring windows."""
    return axis.kernel + (min(windows, axis.outputs) - 1) * axis.stride


def _is_dense(axis: Axis) -> bool:
    """Return whether the windows leave no gaps, and their positions fit a shader's integers.

    A tile reads all the cells under it, so reading the gaps would be wasted work.
    """
    return all([axis.stride <= axis.kernel, axis.outputs * axis.stride < _FARTHEST_TAP])


def _inner_size(windows: PoolWindows) -> int:
    """Return the number of elements after the pooled axes: the channels, if they come last."""
    return math.prod(windows.x.shape[max(windows.pooled_axes) + 1 :])


# The backend takes the first path that fits.
PATHS = (Path(_fits_planes, _run_planes), Path(_fits_tiles, _run_tiles))
