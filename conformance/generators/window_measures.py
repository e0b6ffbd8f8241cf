"""The measures of a pool that come from where its windows lie on the input.

A measure is a named number of a case, which a condition may mention, as in `fullest_window >= 9`. A
tap is one position of a window, and a cell is an element of the input, not of its padding.
"""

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

    most_cells: int  # the most cells in one window
    overhang_taps: int  # the taps of the last window that lie past the padding
    leftover_cells: int  # the cells after the last one that is read
    most_readers: int  # the most windows that read one cell
    cells_read: int
    size: int


def window_measures(axes: Sequence[AxisReads]) -> Measures:
    """Combine how each axis is read into the measures of the whole pool."""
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
    """Return how the windows read an axis. A table of their taps could take gigabytes."""
    first = np.arange(axis.outputs) * axis.stride - axis.before
    # In each window, the taps from `low` up to `high` are cells.
    low = np.clip(-((first - axis.start) // axis.dilation), 0, axis.kernel)
    high = np.clip(-((first - axis.stop) // axis.dilation), low, axis.kernel)
    before_overhang = -((int(first[-1]) - axis.padded_stop) // axis.dilation)
    # A window reads a run of cells with one remainder by the dilation. Each such class of cells is
    # laid out after the other, which makes every run an interval.
    has_cells = high > low
    starts = (first + low * axis.dilation)[has_cells]
    lengths = (high - low)[has_cells]
    begins = starts % axis.dilation * (axis.size // axis.dilation + 1) + starts // axis.dilation
    edges = np.concatenate([begins + lengths, begins])
    order = np.argsort(edges, kind="stable")  # at one place, an end comes before a start
    readers = np.cumsum(np.where(order < len(begins), -1, 1))
    return AxisReads(
        most_cells=int(lengths.max(initial=0)),
        overhang_taps=axis.kernel - min(max(before_overhang, 0), axis.kernel),
        leftover_cells=axis.size - int((starts + (lengths - 1) * axis.dilation + 1).max(initial=0)),
        most_readers=int(readers.max(initial=0)),
        cells_read=int(np.diff(edges[order])[readers[:-1] > 0].sum()),
        size=axis.size,
    )


@lru_cache(maxsize=_CACHED_AXES)
def adaptive_reads(size: int, outputs: int) -> AxisReads:
    return reads_of_taps(size, adaptive_taps(size, outputs))


def reads_of_taps(size: int, taps: Array) -> AxisReads:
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
