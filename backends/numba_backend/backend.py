"""The numba backend's ops: each frames its arrays, and picks the kernels that the profile needs."""

import llvmlite.binding  # type: ignore[import-untyped]
import numba
import numpy as np

from ...reference import Pool, Profile
from ...reference.arrays import (
    DTYPES,
    LAYOUTS,
    Array,
    is_float,
    lowest,
    require_float,
    spatial_axes,
)
from ...reference.profiles import PROFILES
from ..base import Backend
from .frame import Frame
from .jit import working_type
from .norms import norm_gradient, norm_windows
from .reductions import reduce_windows, spread_windows
from .tables import averaging_table, sliding_table
from .winners import find_winners, send_to_ties, send_to_winners


class NumbaBackend(Backend):
    name = "numba"
    dtypes = DTYPES
    layouts = LAYOUTS
    profiles = tuple(PROFILES)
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

    def max_pool(self, x: Array, p: Pool) -> Array:
        return self._max(x, _sliding_frame(x, p), p.profile)

    def max_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._max_backward(x, dy, _sliding_frame(x, p), p.profile)

    def max_pool_indices(self, x: Array, p: Pool) -> Array:
        frame, dtype = _sliding_frame(x, p), working_type(x)
        search = (frame.read(x, dtype), frame.tables, p.profile.nan == "ignore", lowest(x.dtype))
        indices = self.empty(frame.output_shape, np.int64)
        return frame.fill(indices, np.int64, find_winners, *search, frame.per_window(dtype))

    def l2_pool(self, x: Array, p: Pool) -> Array:
        return self._norm(x, _averaging_frame(x, p), 2.0)

    def l2_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._norm_backward(x, dy, _averaging_frame(x, p), 2.0)

    def lp_pool(self, x: Array, p: Pool) -> Array:
        return self._norm(x, _sliding_frame(x, p), float(p.norm))

    def lp_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._norm_backward(x, dy, _sliding_frame(x, p), float(p.norm))

    def _mean(self, x: Array, frame: Frame) -> Array:
        require_float("x", x)
        y, dtype = self.empty(frame.output_shape, x.dtype), working_type(x)
        return frame.fill(y, dtype, reduce_windows, frame.read(x, dtype), frame.tables, False)

    def _mean_backward(self, x: Array, dy: Array, frame: Frame) -> Array:
        require_float("x", x)
        dx, dtype = self.empty(x.shape, x.dtype), working_type(x)
        return frame.fill(dx, dtype, spread_windows, frame.read_gradient(dy, dtype), frame.tables)

    def _max(self, x: Array, frame: Frame, profile: Profile) -> Array:
        y, dtype = self.empty(frame.output_shape, x.dtype), working_type(x)
        cells, ignore_nan = frame.read(x, dtype), profile.nan == "ignore"
        if is_float(x.dtype) and not ignore_nan:
            return frame.fill(y, dtype, reduce_windows, cells, frame.tables, True)

        def keep_maxima(best: Array) -> None:
            where = frame.per_window(np.int64)
            find_winners(cells, frame.tables, ignore_nan, lowest(x.dtype), best, where)

        return frame.fill(y, dtype, keep_maxima)

    def _max_backward(self, x: Array, dy: Array, frame: Frame, profile: Profile) -> Array:
        require_float("x", x)
        dx, dtype = self.empty(x.shape, x.dtype), working_type(x)
        cells, gradients = frame.read(x, dtype), frame.read_gradient(dy, dtype)
        best = frame.per_window(dtype)
        if profile.ties == "all":
            reduce_windows(cells, frame.tables, True, best)
            return frame.fill(dx, dtype, send_to_ties, cells, best, gradients, frame.tables)
        where = frame.per_window(np.int64)
        find_winners(cells, frame.tables, profile.nan == "ignore", -np.inf, best, where)
        return frame.fill(dx, dtype, send_to_winners, where, gradients)

    def _norm(self, x: Array, frame: Frame, norm: float) -> Array:
        require_float("x", x)
        y, cells = self.empty(frame.output_shape, x.dtype), frame.read(x, np.float64)
        return frame.fill(y, np.float64, norm_windows, cells, frame.tables, norm)

    def _norm_backward(self, x: Array, dy: Array, frame: Frame, norm: float) -> Array:
        require_float("x", x)
        cells, gradients = frame.read(x, np.float64), frame.read_gradient(dy, np.float64)
        dx = self.empty(x.shape, x.dtype)
        return frame.fill(dx, np.float64, norm_gradient, cells, gradients, frame.tables, norm)


def _sliding_frame(x: Array, p: Pool) -> Frame:
    tables = [sliding_table(axis) for axis in p.axes(x.shape)]
    return Frame(x.shape, spatial_axes(p.layout), tables)


def _averaging_frame(x: Array, p: Pool) -> Frame:
    tables = [averaging_table(axis, p) for axis in p.axes(x.shape)]
    return Frame(x.shape, spatial_axes(p.layout), tables)
