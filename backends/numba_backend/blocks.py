"""Cuts the work into blocks, so that what one pass leaves for the next stays in the cache.

A block is several whole planes, or a band of one plane: some of its windows on the first axis.
"""

import math
from collections.abc import Iterator
from functools import cache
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
    passes: list[Pass]


def blocks(shape: Shape, tables: Tables) -> Iterator[tuple[slice, list[Band]]]:
    """Groups of planes of a framed input, each with its bands."""
    windows = len(tables[0])
    line = max(math.prod(shape[2:]), math.prod(map(len, tables[1:])) * shape[-1], 1)
    height = max(BLOCK // line, 1)
    group = max(height // windows, 1)
    cuts = [slice(top, top + height) for top in range(0, windows, height)]

    @cache
    def bands(planes: int) -> list[Band]:
        return [_band(some, (planes, *shape[1:]), tables) for some in cuts]

    for start in range(0, shape[0], group):
        yield slice(start, start + group), bands(min(group, shape[0] - start))


def _band(windows: slice, shape: Shape, tables: Tables) -> Band:
    table, cells = tables[0][windows], slice(0, shape[1])
    # Several planes stay whole, so that they lie together in memory.
    if shape[0] == 1:
        table, cells = cut(table)
    sizes, passes = [shape[0], cells.stop - cells.start, *shape[2:]], []
    for axis, along in enumerate((table, *tables[1:]), 1):
        boxes = plan(along, math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :]))
        sizes[axis] = len(along)
        passes.append(Pass(boxes, math.prod(sizes)))
    return Band(cells, windows, passes)
