"""The numba backend's ops. Each prepares its arrays, and picks the kernel that the profile needs.

A `Frame` holds a table of windows for each pooled axis, and shows arrays to a kernel as (plane,
pooled axes, lane). `frame.read` converts an input, and `frame.fill` calls a kernel to compute an
output. A profile says how ties, NaN and other open questions are treated.
"""

from collections.abc import Callable

import llvmlite.binding  # type: ignore[import-untyped]
import numba
import numpy as np

from ...reference import Adaptive, ChannelPool, Pool, Profile, QuantizedPool, SumPool, Unpool
from ...reference.arrays import (
    ALL_DTYPES,
    LAYOUTS,
    Array,
    Shape,
    lowest,
    require_float,
    require_shape,
    spatial_axes,
)
from ...reference.profiles import STRICT
from ..broadcasting import Rule
from ..stepping import SteppingBackend
from .byte_lanes import pool_bytes, suits_byte_lanes
from .elementwise import combine, requantize
from .frame import Frame, Planes
from .jit import read_only, working_type
from .long_runs import combine_runs, suits_long_runs, sum_runs
from .moves import gather, put_at, scatter_add, take_at
from .norms import norm_gradient, norm_windows
from .reductions import max_windows, mean_windows, spread_windows
from .tables import adaptive_table, averaging_table, sliding_table
from .whole_planes import spread_planes
from .winners import find_winners, max_ignoring_nan, send_to_ties, send_to_winners

# Any other rule for ties is refused. Under "all" and "any", the first tie is a right index.
_TIE_RULES = ("first", "all", "any")


class NumbaBackend(SteppingBackend):
    """The built-in backend that runs loops compiled by numba."""

    name = "numba"
    dtypes = ALL_DTYPES
    layouts = LAYOUTS
    profiles = ("canonical", "athena", "caffe", "genix", "acl", "mshadow", "diffstruc", *STRICT)
    strided = True

    def environment(self) -> dict[str, str]:
        return {
            "numba": numba.__version__,
            "llvmlite": llvmlite.__version__,
            "numpy": np.__version__,
            "device": llvmlite.binding.get_host_cpu_name(),
        }

    def avg_pool(self, x: Array, p: Pool) -> Array:
        return self._mean(x, _averaging_frame(x, p))

    def avg_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._mean_backward(x, dy, _averaging_frame(x, p))

    def sum_pool(self, x: Array, p: SumPool) -> Array:
        return self._mean(x, _summing_frame(x, p))

    def sum_pool_backward(self, x: Array, dy: Array, p: SumPool) -> Array:
        return self._mean_backward(x, dy, _summing_frame(x, p))

    def quantized_avg_pool(self, x: Array, p: QuantizedPool) -> Array:
        return self._quantized(x, _averaging_frame(x, p), p, is_mean=True)

    def quantized_max_pool(self, x: Array, p: QuantizedPool) -> Array:
        return self._quantized(x, _sliding_frame(x, p), p, is_mean=False)

    def max_pool(self, x: Array, p: Pool) -> Array:
        return self._max(x, _sliding_frame(x, p), p.profile)

    def max_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._max_backward(x, dy, _sliding_frame(x, p), p.profile)

    def max_pool_indices(self, x: Array, p: Pool) -> Array:
        return self._winners(x, _sliding_frame(x, p), p.profile)

    def l2_pool(self, x: Array, p: Pool) -> Array:
        return self._norm(x, _averaging_frame(x, p), 2.0)

    def l2_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._norm_backward(x, dy, _averaging_frame(x, p), 2.0)

    def lp_pool(self, x: Array, p: Pool) -> Array:
        return self._norm(x, _sliding_frame(x, p), float(p.norm))

    def lp_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._norm_backward(x, dy, _sliding_frame(x, p), float(p.norm))

    def max_unpool(self, x: Array, indices: Array, p: Unpool) -> Array:
        p.require_indices(x, indices)
        return self._move_by_index(
            put_at, x, indices, self.empty(p.output_shape(x.shape), x.dtype), p
        )

    def max_unpool_backward(self, x: Array, indices: Array, dy: Array, p: Unpool) -> Array:
        p.require_indices(x, indices)
        require_shape("dy", dy, p.output_shape(x.shape))
        require_float("dy", dy)
        return self._move_by_index(take_at, dy, indices, self.empty(x.shape, dy.dtype), p)

    def adaptive_avg_pool(self, x: Array, p: Adaptive) -> Array:
        return self._mean(x, _adaptive_frame(x, p))

    def adaptive_avg_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array:
        if max(p.size) == 1:
            require_shape("dy", dy, p.output_shape(x.shape))
            require_float("x", x)
            planes = Planes(x.shape, spatial_axes(p.layout))
            dtype = working_type(x)
            dx = self.empty(x.shape, x.dtype)
            return planes.fill(dx, dtype, spread_planes, planes.read(dy, dtype))
        return self._mean_backward(x, dy, _adaptive_frame(x, p))

    def adaptive_max_pool(self, x: Array, p: Adaptive) -> Array:
        return self._max(x, _adaptive_frame(x, p), p.profile)

    def adaptive_max_pool_indices(self, x: Array, p: Adaptive) -> Array:
        return self._winners(x, _adaptive_frame(x, p), p.profile)

    def adaptive_max_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array:
        return self._max_backward(x, dy, _adaptive_frame(x, p), p.profile)

    def channel_pool(self, x: Array, p: ChannelPool) -> Array:
        frame = _channel_frame(x, p)
        return self._max(x, frame, p.profile) if p.reducer == "max" else self._mean(x, frame)

    def channel_unpool(self, x: Array, y: Array, dy: Array, p: ChannelPool) -> Array:
        frame = _channel_frame(x, p)
        require_shape("y", y, frame.output_shape)
        if p.reducer == "max":
            return self._max_backward(x, dy, frame, p.profile)
        return self._mean_backward(x, dy, frame)

    def _combine(self, rule: Rule, a: Array, b: Array, shape: Shape, setting: float) -> Array:
        y = self.empty(shape, a.dtype)
        dtype = working_type(a)
        steps = self._steps(shape, a.shape, b.shape)
        a = _flat(a, dtype)
        b = _flat(b, dtype)
        if suits_long_runs(dtype, steps) and rule in (Rule.ADD, Rule.MUL):
            return _fill_flat(y, dtype, combine_runs, int(rule), a, b, steps)
        return _fill_flat(y, dtype, combine, int(rule), setting, a, b, steps)

    def _sum_to(self, x: Array, dy: Array, factor: Array | None) -> Array:
        """Return an operand's gradient. If runs are long, one kernel multiplies and sums."""
        dtype = working_type(dy)
        scale = np.ones(()) if factor is None else factor
        steps = self._steps(dy.shape, x.shape, scale.shape)
        if x.size == dy.size or not suits_long_runs(dtype, steps):
            return super()._sum_to(x, dy, factor)
        arguments = _flat(dy, dtype), _flat(scale, dtype), steps
        return _fill_flat(self.empty(x.shape, dy.dtype), dtype, sum_runs, *arguments)

    def _quantized(self, x: Array, frame: Frame, p: QuantizedPool, is_mean: bool) -> Array:
        """Return a quantised mean or maximum, computed on bytes if possible and else in float64."""
        p.profile.require("rounding", ("away",))
        cells = frame.read(x, x.dtype.type)
        limits = p.limits(x)
        if suits_byte_lanes(cells, frame.tables, p):
            y = self.empty(frame.output_shape, x.dtype)
            return frame.fill(y, x.dtype.type, pool_bytes, cells, frame.tables, is_mean, p)
        # float64 adds these integers exactly, and an empty window's -inf is clamped.
        centred = x.astype(np.float64) - p.zero_point
        y = self._mean(centred, frame) if is_mean else self._max(centred, frame, p.profile)
        requantize(y.reshape(-1), p.rescale, p.out_zero_point, *limits)
        return y.astype(x.dtype)

    def _gather(self, x: Array, sources: Array) -> Array:
        y = self.empty((len(x), len(sources), x.shape[2]), x.dtype)
        # As bytes, every dtype moves exactly, and through one compiled kernel.
        cells = read_only(np.ascontiguousarray(x).view(np.uint8))
        gather(cells, _as_positions(sources), y.view(np.uint8))
        return y

    def _scatter_add(self, x: Array, targets: Array, length: int) -> Array:
        y = self.empty((len(x), length, x.shape[2]), x.dtype)
        dtype = working_type(x)
        planes = Planes(x.shape, (1,))
        return planes.fill(y, dtype, scatter_add, planes.read(x, dtype), _as_positions(targets))

    def _move_by_index(
        self, kernel: Callable[..., None], x: Array, indices: Array, y: Array, p: Unpool
    ) -> Array:
        """Fill y by a kernel that moves each element within its plane, and return y."""
        planes = Planes(x.shape, spatial_axes(p.layout))
        dtype = working_type(x)
        return planes.fill(y, dtype, kernel, planes.read(x, dtype), planes.read(indices, np.int64))

    def _mean(self, x: Array, frame: Frame) -> Array:
        require_float("x", x)
        y = self.empty(frame.output_shape, x.dtype)
        dtype = working_type(x)
        return frame.fill(y, dtype, mean_windows, frame.read(x, dtype), frame.tables)

    def _mean_backward(self, x: Array, dy: Array, frame: Frame) -> Array:
        require_float("x", x)
        dx = self.empty(x.shape, x.dtype)
        dtype = working_type(x)
        return frame.fill(dx, dtype, spread_windows, frame.read_gradient(dy, dtype), frame.tables)

    def _max(self, x: Array, frame: Frame, profile: Profile) -> Array:
        profile.require("max_start", ("identity",))
        y = self.empty(frame.output_shape, x.dtype)
        dtype = working_type(x)
        kernel = max_ignoring_nan if profile.nan == "ignore" else max_windows
        return frame.fill(y, dtype, kernel, frame.read(x, dtype), frame.tables, lowest(x.dtype))

    def _winners(self, x: Array, frame: Frame, profile: Profile) -> Array:
        profile.require("ties", _TIE_RULES)
        profile.require("max_start", ("identity",))
        ignore_nan = profile.nan == "ignore"
        frame = frame.for_winners()
        cells = frame.read(x, working_type(x))
        indices = self.empty(frame.output_shape, np.int64)
        return frame.fill(indices, np.int64, find_winners, cells, frame.tables, ignore_nan)

    def _max_backward(self, x: Array, dy: Array, frame: Frame, profile: Profile) -> Array:
        require_float("x", x)
        dx = self.empty(x.shape, x.dtype)
        dtype = working_type(x)
        profile.require("ties", _TIE_RULES)
        profile.require("max_start", ("identity",))
        frame = frame.for_winners()
        arguments = (frame.read(x, dtype), frame.read_gradient(dy, dtype), frame.tables)
        if profile.ties == "all":
            return frame.fill(dx, dtype, send_to_ties, *arguments)
        return frame.fill(dx, dtype, send_to_winners, *arguments, profile.nan == "ignore")

    def _norm(self, x: Array, frame: Frame, norm: float) -> Array:
        require_float("x", x)
        y = self.empty(frame.output_shape, x.dtype)
        cells = frame.read(x, np.float64)
        return frame.fill(y, np.float64, norm_windows, cells, frame.tables, norm)

    def _norm_backward(self, x: Array, dy: Array, frame: Frame, norm: float) -> Array:
        require_float("x", x)
        cells = frame.read(x, np.float64)
        gradients = frame.read_gradient(dy, np.float64)
        dx = self.empty(x.shape, x.dtype)
        return frame.fill(dx, np.float64, norm_gradient, cells, gradients, frame.tables, norm)


def _sliding_frame(x: Array, p: Pool) -> Frame:
    """Return the frame of p's windows, with every divisor 1."""
    tables = [sliding_table(axis) for axis in p.axes(x.shape)]
    return Frame(x.shape, spatial_axes(p.layout), tables)


def _averaging_frame(x: Array, p: Pool) -> Frame:
    """Return the frame of p's windows, with the divisors of an average."""
    tables = [averaging_table(axis, p) for axis in p.axes(x.shape)]
    return Frame(x.shape, spatial_axes(p.layout), tables)


def _summing_frame(x: Array, p: SumPool) -> Frame:
    """Return the frame of p's windows, with which a mean is the sum over `p.divisor`."""
    tables = [sliding_table(axis) for axis in p.axes(x.shape)]
    tables[0]["divisor"] = p.divisor
    return Frame(x.shape, spatial_axes(p.layout), tables)


def _flat(x: Array, dtype: type) -> Array:
    """Return x as a flat input for a kernel."""
    return read_only(np.ascontiguousarray(x, dtype).ravel())


def _fill_flat(y: Array, dtype: type, kernel: Callable[..., None], *arguments: object) -> Array:
    """Fill y by `kernel(*arguments, out)`, where `out` is flat and has `dtype`, and return y."""
    Planes((y.size,), (0,)).fill(y.reshape(-1), dtype, lambda out: kernel(*arguments, out.ravel()))
    return y


def _adaptive_frame(x: Array, p: Adaptive) -> Frame:
    outputs = p.output_shape(x.shape)
    axes = spatial_axes(p.layout)
    return Frame(x.shape, axes, [adaptive_table(x.shape[axis], outputs[axis]) for axis in axes])


def _channel_frame(x: Array, p: ChannelPool) -> Frame:
    """Return the frame of windows along the channels. Its divisors are 1, so a mean is a sum."""
    return Frame(x.shape, (p.channel_axis,), [sliding_table(p.geometry(x.shape))])


def _as_positions(positions: Array) -> Array:
    """Return positions in the one array type that the kernels are compiled for."""
    return read_only(np.ascontiguousarray(positions, np.int64))
