"""The numba backend's global average pool, which needs no tables of windows.

Arrays are (plane, position, lane). Channels-first has one lane, and channels-last has one for each
channel.
"""

from ...reference.arrays import Array
from .jit import compiled, reassociated


def mean_planes(x: Array, y: Array) -> None:
    """Fill y, which has one position, with the mean over the positions of x."""
    if x.shape[2] == 1:
        _mean_of_rows(x.reshape(x.shape[:2]), y.ravel())
    else:
        y.fill(0)
        _add_lanes(x, y)
        y /= x.dtype.type(x.shape[1])


def spread_planes(dy: Array, dx: Array) -> None:
    """Fill dx with the gradient of `mean_planes`: an equal share of dy at every position."""
    shares = dy / dy.dtype.type(dx.shape[1])
    if dx.shape[2] == 1:
        _fill_rows(shares.ravel(), dx.reshape(dx.shape[:2]))
    else:
        _fill_lanes(shares, dx)


@reassociated
def _mean_of_rows(x: Array, y: Array) -> None:
    for row in range(len(x)):
        total = x.dtype.type(0)
        for cell in range(x.shape[1]):
            total += x[row, cell]
        y[row] = total / x.dtype.type(x.shape[1])


@compiled
def _add_lanes(x: Array, y: Array) -> None:
    """Add every position of x to the one position of y, lane by lane."""
    planes, cells, lanes = x.shape
    for plane in range(planes):
        for cell in range(cells):
            for lane in range(lanes):
                y[plane, 0, lane] += x[plane, cell, lane]


@compiled
def _fill_rows(values: Array, rows: Array) -> None:
    """Fill each row with its one value."""
    for row in range(len(rows)):
        value = values[row]
        for cell in range(rows.shape[1]):
            rows[row, cell] = value


@compiled
def _fill_lanes(values: Array, y: Array) -> None:
    """Copy the one position of `values` to every position of y, lane by lane."""
    planes, cells, lanes = y.shape
    for plane in range(planes):
        for cell in range(cells):
            for lane in range(lanes):
                y[plane, cell, lane] = values[plane, 0, lane]
