"""Each op as one shader over the windows, or two for a gradient that depends on x."""

from typing import Any

import numpy as np

from ...reference import Pool, Profile
from ...reference.arrays import LAYOUTS, Array
from ..base import Backend
from ..gl_runtime.context import current_device
from ..shader import Shader
from .walk import DIVISORS, DY, PER_WINDOW, RESULT, X
from .windows import FORMATS, Windows

_AVG = Shader("shaders/avg_pool.comp")
_AVG_BACKWARD = Shader("shaders/avg_pool_backward.comp")
_MAX = Shader("shaders/max_pool.comp")
_MAX_BACKWARD = Shader("shaders/max_pool_backward.comp")
_NORM = Shader("shaders/norm_pool.comp")
_NORM_BACKWARD = Shader("shaders/norm_pool_backward.comp")

# What max_pool.comp writes.
_VALUES, _INDICES, _WINNERS = range(3)
# A uniform is a float32. Long before this, every norm rounds to the largest magnitude.
_LARGEST_NORM = 1e30
_UNUSED = np.empty(0, np.uint32)


class GLBackend(Backend):
    """GLSL compute shaders on headless EGL."""

    name = "gl"
    dtypes = tuple(FORMATS)
    layouts = LAYOUTS
    profiles = ("canonical", "athena", "caffe", "genix", "acl", "mshadow", "diffstruc")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._device = current_device()

    def environment(self) -> dict[str, str]:
        return {
            "renderer": self._device.info["GL_RENDERER"],
            "opengl": self._device.info["GL_VERSION"],
            "moderngl": self._device.moderngl_version,
        }

    def avg_pool(self, x: Array, p: Pool) -> Array:
        windows = Windows(x, p)
        y = self.empty(windows.output_shape, x.dtype)
        windows.reduce(_AVG, {X: x, DIVISORS: windows.divisors(), RESULT: y})
        return y

    def avg_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        windows = Windows(x, p)
        windows.require_gradient(dy)
        dx = self.empty(x.shape, x.dtype)
        windows.gather(_AVG_BACKWARD, {DY: dy, DIVISORS: windows.divisors(), RESULT: dx})
        return dx

    def max_pool(self, x: Array, p: Pool) -> Array:
        windows = Windows(x, p)
        y = self.empty(windows.output_shape, x.dtype)
        windows.reduce(_MAX, {X: x, RESULT: y}, writes=_VALUES, **_ranking(p.profile))
        return y

    def max_pool_indices(self, x: Array, p: Pool) -> Array:
        windows = Windows(x, p)
        indices = self.empty(windows.output_shape, np.int64)
        windows.reduce(_MAX, {X: x, RESULT: indices}, writes=_INDICES, **_ranking(p.profile))
        return indices

    def max_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        windows = Windows(x, p)
        windows.require_gradient(dy)
        winners, ranking = windows.scratch(), _ranking(p.profile)
        windows.reduce(_MAX, {X: x, RESULT: winners}, writes=_WINNERS, **ranking)
        dx = self.empty(x.shape, x.dtype)
        windows.gather(_MAX_BACKWARD, {X: x, DY: dy, PER_WINDOW: winners, RESULT: dx}, **ranking)
        return dx

    def l2_pool(self, x: Array, p: Pool) -> Array:
        windows = Windows(x, p)
        return self._norm(x, windows, 2, windows.divisors())

    def l2_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        windows = Windows(x, p)
        return self._norm_backward(x, dy, windows, 2, windows.divisors())

    def lp_pool(self, x: Array, p: Pool) -> Array:
        return self._norm(x, Windows(x, p), min(p.norm, _LARGEST_NORM), _UNUSED)

    def lp_pool_backward(self, x: Array, dy: Array, p: Pool) -> Array:
        return self._norm_backward(x, dy, Windows(x, p), min(p.norm, _LARGEST_NORM), _UNUSED)

    def _norm(self, x: Array, windows: Windows, norm: float, divisors: Array) -> Array:
        y = self.empty(windows.output_shape, x.dtype)
        buffers = {X: x, DY: _UNUSED, DIVISORS: divisors, RESULT: y}
        windows.reduce(_NORM, buffers, norm=norm, root=1 / norm, divides=divisors.size > 0)
        return y

    def _norm_backward(
        self, x: Array, dy: Array, windows: Windows, norm: float, divisors: Array
    ) -> Array:
        windows.require_gradient(dy)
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


def _ranking(profile: Profile) -> dict[str, bool]:
    """The uniforms of shaders/ranking.glsl."""
    return {
        "nan_wins": profile.nan != "ignore",
        "last_wins": profile.ties == "last",
        "all_ties_win": profile.ties in ("all", "split"),
        "ties_split": profile.ties == "split",
    }
