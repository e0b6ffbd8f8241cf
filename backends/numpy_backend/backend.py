"""The numpy backend's ops.

A pool is computed as one pass along each pooled axis (`passes.py`, `reductions.py`). The base
classes make all other ops from those pools, `_combine`, `_gather` and `_scatter_add`.
"""

import math

import numpy as np

from ...reference import Adaptive, ChannelPool, Pool, QuantizedPool, SumPool, Unpool
from ...reference.arrays import (
    ALL_DTYPES,
    LAYOUTS,
    Array,
    Shape,
    require_shape,
    spatial_axes,
    spatial_size,
)
from ...reference.params import Params
from ...reference.profiles import STRICT
from ..boxing import BoxingBackend
from ..broadcasting import Rule
from ..spellings import BROADCASTS, names_in
from . import reductions
from .passes import Pass, adaptive, sliding, taps_before
from .reductions import widened

_UFUNCS = names_in("numpy", BROADCASTS)


class NumpyBackend(BoxingBackend):
    """The built-in backend that uses only whole-array numpy operations."""

    name = "numpy"
    dtypes = ALL_DTYPES
    layouts = LAYOUTS
    profiles = (
        *("canonical", "athena", "caffe", "genix", "acl", "mshadow", "diffstruc"),
        *("cmsis", "tinygrad"),
        *STRICT,
    )
    strided = True

    def avg_pool(self, x: Array, p: Pool) -> Array:
        passes = _sliding_passes(x, p)
        y = reductions.total(widened(x), passes)
        y /= _divisor(x, p, passes).astype(y.dtype)
        return y.astype(x.dtype, copy=False)

    def avg_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        passes = _sliding_passes(x, p)
        dy = _checked_dy(x, dy, p)
        shares = dy / _divisor(x, p, passes).astype(dy.dtype)
        return reductions.spread(shares, passes).astype(x.dtype, copy=False)

    def sum_pool(self, x: Array, p: SumPool) -> Array:
        return (reductions.total(widened(x), _sliding_passes(x, p)) / p.divisor).astype(x.dtype)

    def sum_pool_backward(self, x: Array, dy: Array, p: SumPool) -> Array:
        return reductions.spread(_checked_dy(x, dy, p) / p.divisor, _sliding_passes(x, p)).astype(
            x.dtype
        )

    def quantized_avg_pool(self, x: Array, p: QuantizedPool) -> Array:
        passes = _sliding_passes(x, p)
        totals = reductions.total(x.astype(np.int64) - p.zero_point, passes)
        return _requantized(totals / _divisor(x, p, passes), x, p)

    def quantized_max_pool(self, x: Array, p: QuantizedPool) -> Array:
        # An empty window's -inf is clamped to the lowest value.
        maxima = reductions.maximum(x.astype(np.float64), _sliding_passes(x, p), p.profile)
        return _requantized(maxima - p.zero_point, x, p)

    def max_pool(self, x: Array, p: Pool) -> Array:
        return reductions.maximum(widened(x), _sliding_passes(x, p), p.profile).astype(
            x.dtype, copy=False
        )

    def max_pool_indices(self, x: Array, p: Pool) -> Array:
        return reductions.winners(widened(x), _sliding_passes(x, p), p.profile)

    def max_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        dx = reductions.maximum_gradient(
            widened(x), _checked_dy(x, dy, p), _sliding_passes(x, p), p.profile
        )
        return dx.astype(x.dtype)

    def l2_pool(self, x: Array, p: Pool) -> Array:
        passes = _sliding_passes(x, p)
        return reductions.norm(widened(x), passes, 2, _divisor(x, p, passes)).astype(x.dtype)

    def l2_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        passes = _sliding_passes(x, p)
        dx = reductions.norm_gradient(x, _checked_dy(x, dy, p), passes, 2, _divisor(x, p, passes))
        return dx.astype(x.dtype)

    def lp_pool(self, x: Array, p: Pool) -> Array:
        return reductions.norm(widened(x), _sliding_passes(x, p), p.norm, 1).astype(x.dtype)

    def lp_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        dx = reductions.norm_gradient(x, _checked_dy(x, dy, p), _sliding_passes(x, p), p.norm, 1)
        return dx.astype(x.dtype)

    def max_unpool(self, x: Array, indices: Array, p: Unpool) -> Array:
        p.require_indices(x, indices)
        y = np.zeros(p.output_shape(x.shape), x.dtype)
        y[reductions.cells_at(indices, spatial_axes(p.layout), p.size)] = x[indices >= 0]
        return y

    def max_unpool_backward(self, x: Array, indices: Array, dy: Array, p: Unpool) -> Array:
        p.require_indices(x, indices)
        dx = np.zeros(x.shape, x.dtype)
        cells = reductions.cells_at(indices, spatial_axes(p.layout), p.size)
        dx[indices >= 0] = _checked_dy(x, dy, p)[cells]
        return dx

    def adaptive_avg_pool(self, x: Array, p: Adaptive) -> Array:
        if max(p.size) == 1:
            return _global_average(x, p)
        passes = _adaptive_passes(x, p)
        y: Array = reductions.total(widened(x), passes) / reductions.real_cells(passes, x.ndim)
        return y.astype(x.dtype)

    def adaptive_avg_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array:
        passes = _adaptive_passes(x, p)
        shares = _checked_dy(x, dy, p) / reductions.real_cells(passes, x.ndim)
        return reductions.spread(shares, passes).astype(x.dtype)

    def adaptive_max_pool(self, x: Array, p: Adaptive) -> Array:
        return reductions.maximum(widened(x), _adaptive_passes(x, p), p.profile).astype(x.dtype)

    def adaptive_max_pool_indices(self, x: Array, p: Adaptive) -> Array:
        return reductions.winners(widened(x), _adaptive_passes(x, p), p.profile)

    def adaptive_max_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array:
        passes = _adaptive_passes(x, p)
        dy = _checked_dy(x, dy, p)
        return reductions.maximum_gradient(widened(x), dy, passes, p.profile).astype(x.dtype)

    def channel_pool(self, x: Array, p: ChannelPool) -> Array:
        passes = [sliding(p.channel_axis, p.geometry(x.shape))]
        if p.reducer == "max":
            return reductions.maximum(widened(x), passes, p.profile).astype(x.dtype)
        return reductions.total(widened(x), passes).astype(x.dtype)

    def channel_unpool(self, x: Array, y: Array, dy: Array, p: ChannelPool) -> Array:
        passes = [sliding(p.channel_axis, p.geometry(x.shape))]
        dy = _checked_dy(x, dy, p)
        require_shape("y", y, dy.shape)
        if p.reducer == "max":
            return reductions.maximum_gradient(widened(x), dy, passes, p.profile).astype(x.dtype)
        return reductions.spread(dy, passes).astype(x.dtype)

    def _combine(self, rule: Rule, a: Array, b: Array, shape: Shape, setting: float) -> Array:
        with np.errstate(all="ignore"):
            y = _combined(rule, widened(a), widened(b), setting)
            return np.asarray(y).astype(a.dtype, order="C", copy=False)

    def _gather(self, x: Array, sources: Array) -> Array:
        y = np.zeros((len(x), len(sources), x.shape[2]), x.dtype)
        y[:, sources >= 0] = x[:, sources[sources >= 0]]
        return y

    def _scatter_add(self, x: Array, targets: Array, length: int) -> Array:
        rows = widened(x).swapaxes(0, 1)[targets >= 0]
        y = np.zeros((length, *rows.shape[1:]), rows.dtype)
        np.add.at(y, targets[targets >= 0], rows)
        return y.swapaxes(0, 1).astype(x.dtype, order="C")


def _combined(rule: Rule, a: Array, b: Array, setting: float) -> Array:
    """Return `rule` applied to a and b. `Rule` explains what `setting` means for each."""
    if rule == Rule.SHARE:
        return np.where(a == b, setting, a > b)
    if rule == Rule.PRELU:
        return np.where(a > 0, a, a * b)
    if rule == Rule.LOGARITHM:
        return np.asarray(np.log(a))
    ignoring_nan = {} if setting else {Rule.MAXIMUM: "fmax", Rule.MINIMUM: "fmin"}
    y: Array = getattr(np, ignoring_nan.get(rule) or _UFUNCS[rule.op])(a, b)
    return y


def _requantized(centred: Array, x: Array, p: QuantizedPool) -> Array:
    """Return a pool's result as x's integer type: rescaled, rounded away from zero, and clamped.

    `centred` has had the input's zero point subtracted. float64 rounds it correctly, because an
    exact half stays exact and no other mean comes near a half.
    """
    p.profile.require("rounding", ("away",))
    exact = p.rescale * centred + p.out_zero_point
    y: Array = np.trunc(exact + np.copysign(0.5, exact)).clip(*p.limits(x))
    return y.astype(x.dtype)


def _global_average(x: Array, p: Adaptive) -> Array:
    """Return the mean of each whole plane, which needs no passes."""
    shape = p.output_shape(x.shape)
    kept_axes = [p.layout.index("B"), p.layout.index("C")]
    # einsum adds up a short run many times as fast as sum does.
    y: Array = np.einsum(widened(x), list(range(x.ndim)), kept_axes)
    y /= math.prod(spatial_size(x.shape, p.layout))
    return y.reshape(shape).astype(x.dtype, copy=False)


def _adaptive_passes(x: Array, p: Adaptive) -> list[Pass]:
    outputs = p.output_shape(x.shape)
    return [adaptive(axis, x.shape[axis], outputs[axis]) for axis in spatial_axes(p.layout)]


def _sliding_passes(x: Array, p: Pool) -> list[Pass]:
    return list(map(sliding, spatial_axes(p.layout), p.axes(x.shape)))


def _checked_dy(x: Array, dy: Array, p: Params) -> Array:
    """Check that dy has the output's shape, and return it in the dtype used for computing."""
    require_shape("dy", dy, p.output_shape(x.shape))
    return widened(dy)


def _divisor(x: Array, p: Pool, passes: list[Pass]) -> Array:
    """Return each window's divisor for an average, shaped to broadcast over the output."""
    if not p.count_include_pad:
        counts = [axis_pass.counts for axis_pass in passes]
    elif p.profile.overhang == "count":
        counts = [np.array([kernel]) for kernel in p.kernel]
    else:
        counts = [taps_before(axis, axis.padded_stop) for axis in p.axes(x.shape)]
    divisor: Array = np.maximum(reductions.per_window(passes, counts, x.ndim), 1)
    return divisor
