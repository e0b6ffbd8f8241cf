"""Cuts the work into blocks, so that what one pass leaves for the next stays in the cache.

A block is several whole planes, or a band of one plane: some of its windows on the first axis.
"""

import math
from typing import NamedTuple

from ...reference.arrays import Array, Shape
from .boxes import plan
from .tables import Tables, cut

# About how many elements a block's first pass gives. Smaller blocks lose more time to calls.
BLOCK = 1 << 18


class Pass(NamedTuple):
    boxes: Array
    size: int  # of its flat output


class Band(NamedTuple):
    cells: slice
    windows: slice
    tables: Tables  # for these cells alone
    passes: list[Pass]


def blocks(shape: Shape, tables: Tables) -> list[tuple[slice, list[Band]]]:
    """Groups of planes of a framed input, each with its bands."""
    windows = len(tables[0])
    line = max(math.prod(shape[2:]), math.prod(map(len, tables[1:])) * shape[-1], 1)
    # A single pass leaves nothing for a next one, and a band's table would cost more than its pass.
    height = max(BLOCK // line, windows if len(tables) == 1 else 1)
    group = max(height // windows, 1)
    cuts = [slice(top, top + height) for top in range(0, windows, height)]
    counts = {start: min(group, shape[0] - start) for start in range(0, shape[0], group)}
    bands = {
        planes: [_band(some, (planes, *shape[1:]), tables) for some in cuts]
        for planes in set(counts.values())
    }
    return [(slice(start, start + group), bands[planes]) for start, planes in counts.items()]


def _band(windows: slice, shape: Shape, tables: Tables) -> Band:
    cells = slice(0, shape[1])
    # Several planes stay whole, so that they lie together in memory.
    if shape[0] == 1 and windows.stop - windows.start < len(tables[0]):
        table, cells = cut(tables[0][windows])
        tables = (table, *tables[1:])
    sizes, passes = [shape[0], cells.stop - cells.start, *shape[2:]], []
    # The pass along the last axis is the slowest, so it runs where the array is smallest.
    order = -1 if len(tables[-1]) > sizes[-2] else 1
    for axis in range(1, len(tables) + 1)[::order]:
        along = tables[axis - 1]
        boxes = plan(along, math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :]))
        sizes[axis] = len(along)
        passes.append(Pass(boxes, math.prod(sizes)))
    return Band(cells, windows, tables, passes)
