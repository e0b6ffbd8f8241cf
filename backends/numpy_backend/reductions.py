"""The numpy backend's sums, norms and maxima over windows, and their gradients.

Each is built from passes. A `Pass` reduces the windows along one axis, and the passes of all pooled
axes together reduce whole windows. A plane is the cells of one channel of one batch item.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...reference import Profile
from ...reference.arrays import Array, is_float, lowest
from .passes import Pass

# One pass for each pooled axis, in (D, H, W) order.
Passes = Sequence[Pass]

# This is above every position, so it is the identity of a minimum of positions.
_NO_POSITION = np.iinfo(np.int64).max


def widened(x: Array) -> Array:
    """Return x in the dtype used for computing: 16-bit floats become float32."""
    return x.astype(np.float32) if x.itemsize == 2 else x


def per_window(passes: Passes, per_axis: Sequence[Array], rank: int) -> Array:
    """Return the product of each axis's count for each window, to broadcast over the output."""
    counts = [
        axis_pass.along(count, rank) for axis_pass, count in zip(passes, per_axis, strict=True)
    ]
    return np.asarray(math.prod(counts))


def real_cells(passes: Passes, rank: int) -> Array:
    """Return how many cells of each window are not padding."""
    return per_window(passes, [axis_pass.counts for axis_pass in passes], rank)


def cells_at(positions: Array, axes: Sequence[int], size: Sequence[int]) -> tuple[Array, ...]:
    """Return a numpy index of the cells at these flat positions, each in its own plane.

    `axes` and `size` are the pooled axes and their lengths. A position of -1 is left out.
    """
    index = list(np.nonzero(positions >= 0))
    per_axis = np.unravel_index(positions[positions >= 0], size)
    for axis, coordinates in zip(axes, per_axis, strict=True):
        index[axis] = coordinates
    return tuple(index)


def total(x: Array, passes: Passes) -> Array:
    """Return the sum of each window."""
    for axis_pass in passes:
        x = axis_pass.fold(x, np.add, 0)
    return x


def spread(dy: Array, passes: Passes) -> Array:
    """Return the gradient of `total`: each cell gets the sum of dy over its windows."""
    for axis_pass in reversed(passes):
        dx = axis_pass.zeros_like_input(dy)
        for outputs, cells in axis_pass:
            dx[cells] += dy[outputs]
        dy = dx
    return dy


def norm(x: Array, passes: Passes, order: float, divisor: Array | int) -> Array:
    """Return (sum of |x|^order / divisor)^(1 / order) for each window."""
    y: Array = (total(np.abs(x) ** order, passes) / divisor) ** (1 / order)
    return y


def norm_gradient(x: Array, dy: Array, passes: Passes, order: float, divisor: Array | int) -> Array:
    # This uses float64, where the powers of float32 values neither overflow nor vanish.
    x = x.astype(np.float64)
    y = norm(x, passes, order, divisor)
    scale = np.power(y, 1 - order, where=y > 0, out=np.zeros_like(y))
    dx: Array = np.sign(x) * np.abs(x) ** (order - 1) * spread(dy * scale / divisor, passes)
    return dx


def maximum(x: Array, passes: Passes, profile: Profile) -> Array:
    """Return each window's maximum. A window with no real cell gives the dtype's lowest value."""
    y = _maxima_by_stage(x, passes, profile)[-1]
    if profile.nan == "ignore":
        np.copyto(y, lowest(y.dtype), where=real_cells(passes, x.ndim) == 0)
    return y


def winners(x: Array, passes: Passes, profile: Profile) -> Array:
    """Return the flat position in its plane of the cell that wins each window, or -1 for none."""
    position: Array = np.zeros((), np.int64)
    for axis_pass in passes:
        position = position * axis_pass.size + axis_pass.along(np.arange(axis_pass.size), x.ndim)
    # The last of the ties is the first in the reverse order.
    order = 1 - 2 * (profile.ties == "last")
    ranks = np.broadcast_to(order * position, x.shape)
    best = _reduce_over_ties(
        _maxima_by_stage(x, passes, profile), passes, ranks, np.minimum, _NO_POSITION
    )
    return np.where(best == _NO_POSITION, -1, order * best)


def maximum_gradient(x: Array, dy: Array, passes: Passes, profile: Profile) -> Array:
    """Return dx, in which each window's dy goes to its winner, or in some profiles to all ties."""
    if profile.ties in ("all", "split"):
        return _gradient_to_all_ties(x, dy, passes, profile)
    positions = winners(x, passes, profile)
    cells = cells_at(
        positions,
        [axis_pass.axis for axis_pass in passes],
        [axis_pass.size for axis_pass in passes],
    )
    dx = np.bincount(np.ravel_multi_index(cells, x.shape), dy[positions >= 0], x.size)
    return dx.reshape(x.shape)


def _gradient_to_all_ties(x: Array, dy: Array, passes: Passes, profile: Profile) -> Array:
    """Return dx, in which every cell that equals a window's maximum gets its dy or a share."""
    stages = _maxima_by_stage(x, passes, profile)
    tie_counts = _reduce_over_ties(stages, passes, np.ones(x.shape, np.int64), np.add, 0)
    dy = dy / np.where(profile.ties == "split", np.maximum(tie_counts, 1), 1)
    # A cell ties for its window exactly if it ties at every stage.
    for axis_pass, before, after in reversed([*zip(passes, stages, stages[1:], strict=False)]):
        dx = axis_pass.zeros_like_input(dy)
        for outputs, cells in axis_pass:
            dx[cells] += np.where(before[cells] == after[outputs], dy[outputs], 0)
        dy = dx
    return dy


def _maxima_by_stage(x: Array, passes: Passes, profile: Profile) -> list[Array]:
    """Return the input, then the maxima after each pass. The last are those of whole windows."""
    profile.require("max_start", ("identity",))
    ignores_nan = profile.nan == "ignore" and is_float(x.dtype)
    ufunc, identity = (np.fmax, np.nan) if ignores_nan else (np.maximum, lowest(x.dtype))
    stages = [x]
    for axis_pass in passes:
        stages.append(axis_pass.fold(stages[-1], ufunc, identity))
    return stages


def _reduce_over_ties(
    stages: Sequence[Array], passes: Passes, labels: Array, ufunc: np.ufunc, identity: int
) -> Array:
    """Return, for each window, `ufunc` over the labels of the cells that equal its maximum.

    `stages` come from `_maxima_by_stage`. With positions as labels, a minimum finds the winner.
    With ones, a sum counts the ties.
    """
    for axis_pass, before, after in zip(passes, stages, stages[1:], strict=False):
        reduced = axis_pass.start(labels, identity)
        for outputs, cells in axis_pass:
            cell = before[cells]
            best = after[outputs]
            ties = (cell == best) | (np.isnan(cell) & np.isnan(best))
            axis_pass.merge(ufunc, reduced, outputs, np.where(ties, labels[cells], identity))
        labels = reduced
    return labels
