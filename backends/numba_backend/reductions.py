"""The mean or the maximum of each window, and the mean's adjoint, as a pass along each axis.

Arrays are framed: (plane, the pooled axes, lane).
"""

import functools
from typing import Any

import numpy as np

from ...reference.arrays import Array
from .blocks import Pass, blocks
from .folding import fold
from .jit import compiled, read_only, unsigned
from .tables import Tables, transposed


def max_windows(x: Array, tables: Tables, lowest: float, y: Array) -> None:
    """NaN propagates, and an empty window gives `lowest`."""
    empty = x.dtype.type(lowest)
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, passes in bands:
            _fold_block(x[planes, cells], passes, empty, y[planes, windows])


def mean_windows(x: Array, tables: Tables, y: Array) -> None:
    """Each window's sum over its divisor."""
    divisors = _divisors(tables, x.dtype)
    for planes, bands in blocks(x.shape, tables):
        for cells, windows, passes in bands:
            sums = y[planes, windows]
            _fold_block(x[planes, cells], passes, None, sums)
            _divide(sums.ravel(), divisors[windows].ravel(), y.shape[-1])


def spread_windows(dy: Array, tables: Tables, dx: Array) -> None:
    """Give each window's dy over its divisor to each of its cells."""
    divisors = _divisors(tables, dy.dtype)
    # A cell adds up the windows that hold it, just as a window adds up its cells.
    holders = list(map(transposed, tables, dx.shape[1:]))
    for planes, bands in blocks(dy.shape, holders):
        for windows, cells, passes in bands:
            shares = dy[planes, windows].copy()
            _divide(shares.ravel(), divisors[windows].ravel(), dy.shape[-1])
            _fold_block(read_only(shares), passes, None, dx[planes, cells])


def _fold_block(x: Array, passes: list[Pass], lowest: Any, y: Array) -> None:
    cells = x.ravel()
    for boxes, size in passes[:-1]:
        folded = np.empty(size, x.dtype)
        fold(cells, None, boxes, lowest, folded, None)
        cells = read_only(folded)
    fold(cells, None, passes[-1].boxes, lowest, y.ravel(), None)


def _divisors(tables: Tables, dtype: np.dtype[Any]) -> Array:
    divisors: Array = functools.reduce(np.multiply.outer, [table["divisor"] for table in tables])
    return divisors.astype(dtype)


@compiled
def _divide(y: Array, divisors: Array, lanes: int) -> None:
    """Divide a flat (plane, window, lane) array by each window's divisor."""
    windows = len(divisors)
    for start in range(0, len(y), max(windows * lanes, 1)):
        if lanes == 1:
            for window in range(windows):
                y[unsigned(start + window)] /= divisors[window]
        else:
            for window in range(windows):
                divisor = divisors[window]
                for lane in range(lanes):
                    y[unsigned(start + window * lanes + lane)] /= divisor
