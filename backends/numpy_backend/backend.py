"""The pooling ops, each as a reduction over passes."""

import numpy as np

from ...reference import Pool
from ...reference.arrays import DTYPES, LAYOUTS, Array, require_shape, spatial_axes
from ...reference.profiles import PROFILES
from ..base import Backend
from . import reductions
from .passes import Pass, sliding, taps_before
from .reductions import widened


class NumpyBackend(Backend):
    name = "numpy"
    dtypes = DTYPES
    layouts = LAYOUTS
    profiles = tuple(PROFILES)
    strided = True

    def avg_pool(self, x: Array, p: Pool) -> Array:
        passes = _passes(x, p)
        y = reductions.total(widened(x), passes)
        y /= _divisor(x, p, passes).astype(y.dtype)
        return y.astype(x.dtype, copy=False)

    def avg_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        passes, dy = _passes(x, p), _gradient(x, dy, p)
        shares = dy / _divisor(x, p, passes).astype(dy.dtype)
        return reductions.spread(shares, passes).astype(x.dtype, copy=False)

    def max_pool(self, x: Array, p: Pool) -> Array:
        return reductions.maximum(widened(x), _passes(x, p), p.profile).astype(x.dtype, copy=False)

    def max_pool_indices(self, x: Array, p: Pool) -> Array:
        return reductions.winners(widened(x), _passes(x, p), p.profile)

    def max_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        dx = reductions.maximum_gradient(widened(x), _gradient(x, dy, p), _passes(x, p), p.profile)
        return dx.astype(x.dtype)

    def l2_pool(self, x: Array, p: Pool) -> Array:
        passes = _passes(x, p)
        return reductions.norm(widened(x), passes, 2, _divisor(x, p, passes)).astype(x.dtype)

    def l2_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        passes = _passes(x, p)
        dx = reductions.norm_gradient(x, _gradient(x, dy, p), passes, 2, _divisor(x, p, passes))
        return dx.astype(x.dtype)

    def lp_pool(self, x: Array, p: Pool) -> Array:
        return reductions.norm(widened(x), _passes(x, p), p.norm, 1).astype(x.dtype)

    def lp_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        dx = reductions.norm_gradient(x, _gradient(x, dy, p), _passes(x, p), p.norm, 1)
        return dx.astype(x.dtype)


def _passes(x: Array, p: Pool) -> list[Pass]:
    return list(map(sliding, spatial_axes(p.layout), p.axes(x.shape)))


def _gradient(x: Array, dy: Array, p: Pool) -> Array:
    require_shape("dy", dy, p.output_shape(x.shape))
    return widened(dy)


def _divisor(x: Array, p: Pool, passes: list[Pass]) -> Array:
    if not p.count_include_pad:
        counts = [one.counts for one in passes]
    elif p.profile.overhang == "count":
        counts = [np.array([kernel]) for kernel in p.kernel]
    else:
        counts = [taps_before(axis, axis.padded_stop) for axis in p.axes(x.shape)]
    divisor: Array = np.maximum(reductions.per_window(passes, counts, x.ndim), 1)
    return divisor
