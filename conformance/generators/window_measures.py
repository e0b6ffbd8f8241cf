"""The measures of a pool that come from where its windows lie on the input."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...reference.adaptive import adaptive_taps
from ...reference.arrays import Array
from ...reference.geometry import OVERHANG, Axis
from .family import Measures

_CACHED_AXES = 8192  # Most cases are small, so the same few axes come again and again.


class AxisReads(NamedTuple):
    """How the windows read one axis."""

    most_cells: int  # in one window
    overhang_taps: int
    leftover_cells: int  # after the last cell that is read
    most_readers: int  # of one cell
    cells_read: int
    size: int


def window_measures(axes: Sequence[AxisReads]) -> Measures:
    cells = math.prod(axis.size for axis in axes)
    return {
        "window_size": tuple(axis.most_cells for axis in axes),
        "overhang_taps": tuple(axis.overhang_taps for axis in axes),
        "leftover_cells": tuple(axis.leftover_cells for axis in axes),
        "fullest_window": math.prod(axis.most_cells for axis in axes),
        "windows_per_cell": math.prod(axis.most_readers for axis in axes),
        "unread_cells": cells - math.prod(axis.cells_read for axis in axes),
    }


@lru_cache(maxsize=_CACHED_AXES)
def sliding_reads(axis: Axis) -> AxisReads:
    return _reads(axis.size, axis.taps())


@lru_cache(maxsize=_CACHED_AXES)
def adaptive_reads(size: int, outputs: int) -> AxisReads:
    return _reads(size, adaptive_taps(size, outputs))


def _reads(size: int, taps: Array) -> AxisReads:
    """Summarise a (window, tap) table of positions, in which a negative one is no cell."""
    is_cell = taps >= 0
    cells = is_cell.sum(axis=1)
    readers = np.bincount(taps[is_cell])
    return AxisReads(
        most_cells=int(cells.max()),
        overhang_taps=int(np.count_nonzero(taps[-1] == OVERHANG)),
        leftover_cells=size - len(readers),
        most_readers=int(readers.max(initial=0)),
        cells_read=int(np.count_nonzero(readers)),
        size=size,
    )
