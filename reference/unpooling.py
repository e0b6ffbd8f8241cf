"""Max unpooling: each value goes back to the cell that `max_pool_indices` gave.

Each `expect_` function returns all the answers that are right for the op of the same name.
"""

import numpy as np

from .arrays import Array, require_float, require_shape, spatial_axes
from .expected import Expected
from .pool_params import Unpool
from .routes import expect_exact


def max_unpool(x: Array, indices: Array, p: Unpool) -> Array:
    """Return zeros of `p.size`, with each value written at its index. An index of -1 is skipped."""
    return expect_max_unpool(x, indices, p).answer()


def max_unpool_backward(x: Array, indices: Array, dy: Array, p: Unpool) -> Array:
    """Return dx, which is dy at each value's index, and 0 for an index of -1."""
    return expect_max_unpool_backward(x, indices, dy, p).answer()


def expect_max_unpool(x: Array, indices: Array, p: Unpool) -> Expected:
    y = np.zeros(p.output_shape(x.shape), x.dtype)
    cells = cells_of(x, indices, p)
    y[cells] = x[indices >= 0]
    return expect_exact(y, p.profile)


def expect_max_unpool_backward(x: Array, indices: Array, dy: Array, p: Unpool) -> Expected:
    require_shape("dy", dy, p.output_shape(x.shape))
    require_float("dy", dy)
    dx = np.zeros(x.shape, dy.dtype)
    cells = cells_of(x, indices, p)
    dx[indices >= 0] = dy[cells]
    return expect_exact(dx, p.profile)


def cells_of(x: Array, indices: Array, p: Unpool) -> tuple[Array, ...]:
    """Return the output coordinates of the values whose index is not -1, as an array per axis."""
    p.require_indices(x, indices)
    where = list(np.nonzero(indices >= 0))
    in_plane = np.unravel_index(indices[indices >= 0], p.size)
    for axis, coordinates in zip(spatial_axes(p.layout), in_plane, strict=True):
        where[axis] = coordinates
    return tuple(where)
