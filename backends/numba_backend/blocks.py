"""Cuts a pool into blocks, so that what one pass leaves for the next stays in the cache.

The input is (plane, the pooled axes, lane), with a table of windows for each pooled axis, and a
pass reduces the windows along one axis. A block is several whole planes, or a band of one plane:
some of its windows on the first pooled axis.
"""

import math
from typing import NamedTuple

from ...reference.arrays import Array, Shape
from .boxes import plan
from .tables import Tables, cut

# About how many elements a block's first pass gives. Smaller blocks lose more time to calls.
BLOCK = 1 << 18


class Pass(NamedTuple):
    """The reduction along one axis of a block."""

    boxes: Array  # the loops that `folding.fold` runs
    size: int  # of its flat output


class Band(NamedTuple):
    """A range of windows on the first pooled axis, and the passes that compute them."""

    cells: slice  # the part of the input that the windows cover
    windows: slice  # the part of the output
    tables: Tables  # for these cells alone
    passes: list[Pass]


def blocks(shape: Shape, tables: Tables) -> list[tuple[slice, list[Band]]]:
    """Return the blocks of an input of this shape, as groups of planes, each with its bands."""
    windows = len(tables[0])
    line_size = max(math.prod(shape[2:]), math.prod(map(len, tables[1:])) * shape[-1], 1)
    # A single pass leaves nothing for a next one, and a band's table would cost more than its pass.
    band_height = max(BLOCK // line_size, windows if len(tables) == 1 else 1)
    group_size = max(band_height // windows, 1)
    window_ranges = [slice(top, top + band_height) for top in range(0, windows, band_height)]
    planes_by_start = {
        start: min(group_size, shape[0] - start) for start in range(0, shape[0], group_size)
    }
    # Groups with the same number of planes share their bands, so at most two sets are planned.
    bands_by_planes = {
        planes: [
            _band(band_windows, (planes, *shape[1:]), tables) for band_windows in window_ranges
        ]
        for planes in set(planes_by_start.values())
    }
    return [
        (slice(start, start + group_size), bands_by_planes[planes])
        for start, planes in planes_by_start.items()
    ]


def _band(windows: slice, shape: Shape, tables: Tables) -> Band:
    """Return the band for a range of windows in a group of planes, whose shape is `shape`."""
    cells = slice(0, shape[1])
    # Several planes stay whole, so that they lie together in memory.
    if shape[0] == 1 and windows.stop - windows.start < len(tables[0]):
        table, cells = cut(tables[0][windows])
        tables = (table, *tables[1:])
    sizes = [shape[0], cells.stop - cells.start, *shape[2:]]
    passes = []
    # The pass along the last axis is the slowest, so it runs where the array is smallest.
    direction = -1 if len(tables[-1]) > sizes[-2] else 1
    for axis in range(1, len(tables) + 1)[::direction]:
        axis_table = tables[axis - 1]
        boxes = plan(axis_table, math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :]))
        sizes[axis] = len(axis_table)
        passes.append(Pass(boxes, math.prod(sizes)))
    return Band(cells, windows, tables, passes)
