"""The GL backend's ops. Each runs one compute shader, or two for a gradient that depends on x.

The generic shaders take any windows, which `windows.py` describes to them. A forward max, avg or l2
pool takes a faster "tuned path" from `tuned.py` if its windows suit one.
"""

import math
from typing import Any

import numpy as np

from ...reference import (
    Adaptive,
    ChannelPool,
    Pool,
    Profile,
    QuantizedElementwise,
    QuantizedPool,
    Reduce,
    SumPool,
    Unpool,
)
from ...reference.arrays import LAYOUTS, QUANTIZED, Array, Shape, require_shape, spatial_size
from ...reference.errors import one_of
from ...reference.profiles import STRICT
from ..broadcasting import Rule
from ..gl_runtime.context import gl_device
from ..reducing import as_rows
from ..shader import Shader
from ..spellings import REDUCTIONS
from ..stepping import SteppingBackend
from . import moves
from .formats import FORMATS, dtype_of, require_same_dtype
from .spans import Spans
from .tuned import MAXIMA, PATHS, SUMS, Path, Shaders
from .walk import DIVISORS, DY, PER_WINDOW, POSITIONS, RESULT, Grid, X, groups_for, walk
from .windows import (
    AdaptiveWindows,
    ChannelWindows,
    IntegerWindows,
    PoolWindows,
    SumWindows,
    Windows,
)

_AVG = Shader("shaders/avg_pool.comp")
_AVG_BACKWARD = Shader("shaders/avg_pool_backward.comp")
_MAX = Shader("shaders/max_pool.comp")
_MAX_BACKWARD = Shader("shaders/max_pool_backward.comp")
_NORM = Shader("shaders/norm_pool.comp")
_NORM_BACKWARD = Shader("shaders/norm_pool_backward.comp")
_QUANTIZED = Shader("shaders/quantized_pool.comp")
_COMBINE = Shader("shaders/combine.comp")
_COMBINE_INTEGERS = Shader("shaders/combine_integers.comp")
_REDUCE_INTEGERS = Shader("shaders/reduce_integers.comp")

# The values of max_pool.comp's uniform `writes`. Winners are what its gradient's shader reads.
_VALUES, _INDICES, _WINNERS = range(3)
_SUMS = 2  # reduce_integers.comp writes these, or else the first two
# The ops that have a shader for int32. Those on bits take bool too.
_INTEGER_OPS = {*REDUCTIONS, *(rule.op for rule in Rule)}
# The norm is capped so that it fits a float32 uniform. Results are unaffected: at far smaller
# norms, they already round to the window's largest magnitude.
_LARGEST_NORM = 1e30
# The array for a buffer that a shader declares but does not read in this call.
_UNUSED = np.empty(0, np.uint32)
# The tuned paths for each value of the option `tuned`.
_PATHS = {"true": PATHS, "false": ()}


class GLBackend(SteppingBackend):
    """The built-in backend that runs GLSL compute shaders on headless OpenGL."""

    name = "gl"
    dtypes = (*FORMATS, *QUANTIZED, "int32", "bool")
    layouts = LAYOUTS
    profiles = ("canonical", "athena", "caffe", "genix", "acl", "mshadow", "diffstruc", *STRICT)
    strided = True

    def __init__(self, tuned: str | bool = "true", **options: Any) -> None:
        """Open the device. `tuned="false"` leaves every op to the generic shaders."""
        super().__init__(**options)
        self._paths = _PATHS[one_of("tuned", str(tuned).lower(), _PATHS)]
        self._device = gl_device()

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        """Return whether an op has a shader for the dtype. GLSL has no narrow integers."""
        if dtype in QUANTIZED:
            return isinstance(p, QuantizedPool | QuantizedElementwise)
        return dtype in FORMATS or op in _INTEGER_OPS

    def environment(self) -> dict[str, str]:
        return {
            "renderer": self._device.info["GL_RENDERER"],
            "opengl": self._device.info["GL_VERSION"],
            "moderngl": self._device.moderngl_version,
        }

    def avg_pool(self, x: Array, p: Pool) -> Array:
        windows = PoolWindows(x, p)
        if path := self._tuned_path_for(windows):
            return self._run_tuned(path, windows, SUMS)
        return self._average(windows)

    def avg_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._average_backward(PoolWindows(x, p), dy)

    def sum_pool(self, x: Array, p: SumPool) -> Array:
        return self._average(SumWindows(x, p))

    def sum_pool_backward(self, x: Array, dy: Array, p: SumPool) -> Array:
        return self._average_backward(SumWindows(x, p), dy)

    def quantized_avg_pool(self, x: Array, p: QuantizedPool) -> Array:
        return self._quantized(x, p, averages=True)

    def quantized_max_pool(self, x: Array, p: QuantizedPool) -> Array:
        return self._quantized(x, p, averages=False)

    def max_pool(self, x: Array, p: Pool) -> Array:
        windows = PoolWindows(x, p)
        if path := self._tuned_path_for(windows):
            return self._run_tuned(path, windows, MAXIMA, **_ranking_uniforms(p.profile))
        return self._maximum(windows, p.profile)

    def max_pool_indices(self, x: Array, p: Pool) -> Array:
        return self._indices(PoolWindows(x, p), p.profile)

    def max_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._maximum_backward(PoolWindows(x, p), dy, p.profile)

    def l2_pool(self, x: Array, p: Pool) -> Array:
        windows = PoolWindows(x, p)
        if path := self._tuned_path_for(windows):
            return self._run_tuned(path, windows, SUMS, squares=True)
        return self._norm(windows, 2, windows.divisors())

    def l2_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        windows = PoolWindows(x, p)
        return self._norm_backward(windows, dy, 2, windows.divisors())

    def lp_pool(self, x: Array, p: Pool) -> Array:
        return self._norm(PoolWindows(x, p), min(p.norm, _LARGEST_NORM), _UNUSED)

    def lp_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._norm_backward(PoolWindows(x, p), dy, min(p.norm, _LARGEST_NORM), _UNUSED)

    def max_unpool(self, x: Array, indices: Array, p: Unpool) -> Array:
        targets = moves.unpooled_elements(x, indices, p)
        shape = p.output_shape(x.shape)
        sources = moves.inverted(targets, math.prod(shape))
        return self._gather(x.reshape(1, x.size, 1), sources).reshape(shape)

    def max_unpool_backward(self, x: Array, indices: Array, dy: Array, p: Unpool) -> Array:
        sources = moves.unpooled_elements(x, indices, p)
        require_shape("dy", dy, p.output_shape(x.shape))
        require_same_dtype(x, dy)
        return self._gather(dy.reshape(1, dy.size, 1), sources).reshape(x.shape)

    def adaptive_avg_pool(self, x: Array, p: Adaptive) -> Array:
        if pool := _as_sliding_pool(x, p):
            return self.avg_pool(x, pool)
        return self._average(AdaptiveWindows(x, p))

    def adaptive_avg_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array:
        return self._average_backward(AdaptiveWindows(x, p), dy)

    def adaptive_max_pool(self, x: Array, p: Adaptive) -> Array:
        if pool := _as_sliding_pool(x, p):
            return self.max_pool(x, pool)
        return self._maximum(AdaptiveWindows(x, p), p.profile)

    def adaptive_max_pool_indices(self, x: Array, p: Adaptive) -> Array:
        return self._indices(AdaptiveWindows(x, p), p.profile)

    def adaptive_max_pool_backward(self, x: Array, dy: Array, p: Adaptive) -> Array:
        return self._maximum_backward(AdaptiveWindows(x, p), dy, p.profile)

    def channel_pool(self, x: Array, p: ChannelPool) -> Array:
        windows = ChannelWindows(x, p)
        if p.reducer == "max":
            return self._maximum(windows, p.profile)
        return self._average(windows)

    def channel_unpool(self, x: Array, y: Array, dy: Array, p: ChannelPool) -> Array:
        windows = ChannelWindows(x, p)
        require_shape("y", y, windows.output_shape)
        if p.reducer == "max":
            return self._maximum_backward(windows, dy, p.profile)
        return self._average_backward(windows, dy)

    def _sum_without_a_pool(self, x: Array, p: Reduce) -> Array:
        if x.dtype == np.int32:
            return self._reduce_integers(x, p, _SUMS, np.int32)
        return super()._sum_without_a_pool(x, p)

    def max_axes(self, x: Array, p: Reduce) -> Array:
        if x.dtype == np.int32:
            p.require_cells(x.shape)
            return self._reduce_integers(x, p, _VALUES, np.int32)
        return super().max_axes(x, p)

    def argmax_axis(self, x: Array, p: Reduce) -> Array:
        if x.dtype == np.int32:
            p.require_one_axis()
            p.profile.require("ties", ("first", "all", "split"))
            p.require_cells(x.shape)
            return self._reduce_integers(x, p, _INDICES, np.int64)
        return super().argmax_axis(x, p)

    def _combine(self, rule: Rule, a: Array, b: Array, shape: Shape, setting: float) -> Array:
        if a.dtype == bool:  # A bool in a buffer takes a whole word.
            return self._combine(rule, a.astype(np.int32), b.astype(np.int32), shape, setting)
        y = self.empty(shape, a.dtype)
        steps = self._steps(shape, a.shape, b.shape)
        buffers = {X: a, DY: b, POSITIONS: steps.astype(np.int32), RESULT: y}
        uniforms: dict[str, Any] = {"targets": y.size, "axes": len(steps), "rule": int(rule)}
        if a.dtype == np.int32:
            _COMBINE_INTEGERS.run(buffers, groups_for(y.size), uniforms)
        else:
            uniforms |= {"setting": setting, "nan_wins": setting == 1, **FORMATS[dtype_of(a)]}
            _COMBINE.run(buffers, groups_for(y.size), uniforms)
        return y

    def _quantized(self, x: Array, p: QuantizedPool, averages: bool) -> Array:
        """Return a quantised average or maximum. The shader works on int32 copies."""
        p.profile.require("rounding", ("away",))
        windows = IntegerWindows(x, p)
        y = self.empty(windows.output_shape, np.int32)
        windows.reduce(
            _QUANTIZED,
            {X: x.astype(np.int32), DIVISORS: windows.divisors(), RESULT: y},
            averages=averages,
            zero_points=(p.zero_point, p.out_zero_point),
            rescale=p.rescale,
            limits=p.limits(x),
        )
        return y.astype(x.dtype)

    def _gather(self, x: Array, sources: Array) -> Array:
        y = self.empty((len(x), len(sources), x.shape[2]), x.dtype)
        moves.gather(x, sources, y)
        return y

    def _scatter_add(self, x: Array, targets: Array, length: int) -> Array:
        y = self.empty((len(x), length, x.shape[2]), x.dtype)
        moves.scatter_add(x, targets, y)
        return y

    def _tuned_path_for(self, windows: PoolWindows) -> Path | None:
        """Return the first tuned path that suits the windows, or None for the generic shaders."""
        for path in self._paths:
            if path.fits(windows):
                return path
        return None

    def _run_tuned(
        self, path: Path, windows: PoolWindows, shaders: Shaders, **uniforms: Any
    ) -> Array:
        y = self.empty(windows.output_shape, windows.x.dtype)
        path.run(shaders, windows, y, {**uniforms, **windows.format})
        return y

    def _average(self, windows: Windows) -> Array:
        y = self.empty(windows.output_shape, windows.x.dtype)
        windows.reduce(_AVG, {X: windows.x, DIVISORS: windows.divisors(), RESULT: y})
        return y

    def _average_backward(self, windows: Windows, dy: Array) -> Array:
        windows.require_gradient(dy)
        dx = self.empty(windows.x.shape, dy.dtype)
        windows.gather(_AVG_BACKWARD, {DY: dy, DIVISORS: windows.divisors(), RESULT: dx})
        return dx

    def _maximum(self, windows: Windows, profile: Profile) -> Array:
        y = self.empty(windows.output_shape, windows.x.dtype)
        windows.reduce(
            _MAX, {X: windows.x, RESULT: y}, writes=_VALUES, **_ranking_uniforms(profile)
        )
        return y

    def _indices(self, windows: Windows, profile: Profile) -> Array:
        indices = self.empty(windows.output_shape, np.int64)
        windows.reduce(
            _MAX, {X: windows.x, RESULT: indices}, writes=_INDICES, **_ranking_uniforms(profile)
        )
        return indices

    def _reduce_integers(self, x: Array, p: Reduce, writes: int, dtype: type) -> Array:
        """Return the sum, the maximum or its position for each output of a reduction of int32."""
        rows = as_rows(x, p)
        y = self.empty((len(rows), 1, rows.shape[2]), dtype)
        whole = Spans(
            np.zeros(1, int), np.array(rows.shape[1:2]), step=1, longest=max(rows.shape[1], 1)
        )
        grids = Grid.of(y.shape, [1]), Grid.of(rows.shape, [1])
        walk(_REDUCE_INTEGERS, *grids, [whole], {X: rows, RESULT: y}, {"writes": writes})
        return y.reshape(p.output_shape(x.shape))

    def _maximum_backward(self, windows: Windows, dy: Array, profile: Profile) -> Array:
        """Return dx: one shader finds each window's winner, and a second sends dy to it."""
        windows.require_gradient(dy)
        x = windows.x
        winners = windows.scratch()
        ranking = _ranking_uniforms(profile)
        windows.reduce(_MAX, {X: x, RESULT: winners}, writes=_WINNERS, **ranking)
        dx = self.empty(x.shape, x.dtype)
        windows.gather(_MAX_BACKWARD, {X: x, DY: dy, PER_WINDOW: winners, RESULT: dx}, **ranking)
        return dx

    def _norm(self, windows: Windows, norm: float, divisors: Array) -> Array:
        """Return each window's (sum of |x|^norm / divisor)^(1 / norm). `divisors` may be empty."""
        y = self.empty(windows.output_shape, windows.x.dtype)
        buffers = {X: windows.x, DY: _UNUSED, DIVISORS: divisors, RESULT: y}
        windows.reduce(_NORM, buffers, norm=norm, root=1 / norm, divides=divisors.size > 0)
        return y

    def _norm_backward(self, windows: Windows, dy: Array, norm: float, divisors: Array) -> Array:
        """Return dx: one shader computes a weight for each window, and a second applies it."""
        windows.require_gradient(dy)
        x = windows.x
        weights = windows.scratch()
        windows.reduce(
            _NORM,
            {X: x, DY: dy, DIVISORS: divisors, RESULT: weights},
            norm=norm,
            root=(norm - 1) / norm,
            divides=divisors.size > 0,
            writes_weights=True,
        )
        dx = self.empty(x.shape, x.dtype)
        windows.gather(_NORM_BACKWARD, {X: x, PER_WINDOW: weights, RESULT: dx}, degree=norm - 1)
        return dx


def _as_sliding_pool(x: Array, p: Adaptive) -> Pool | None:
    """Return the ordinary pool with the same windows, if the output size divides every axis.

    An ordinary pool may take a tuned path.
    """
    p.output_shape(x.shape)  # This only checks the shape.
    kernel, remainders = zip(*map(divmod, spatial_size(x.shape, p.layout), p.size), strict=True)
    return None if any(remainders) else Pool(kernel, layout=p.layout, profile=p.profile)


def _ranking_uniforms(profile: Profile) -> dict[str, bool]:
    """Return the profile's rules for NaN and ties, as the uniforms of shaders/ranking.glsl."""
    profile.require("max_start", ("identity",))
    return {
        "nan_wins": profile.nan != "ignore",
        "last_wins": profile.ties == "last",
        "all_ties_win": profile.ties in ("all", "split"),
        "ties_split": profile.ties == "split",
    }
