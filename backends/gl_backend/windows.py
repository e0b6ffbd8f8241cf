"""The windows of each kind of pool over one array, as the generic shaders need them.

A forward op runs an invocation for each window (`reduce`), and a gradient runs one for each cell of
the input (`gather`).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...reference import Adaptive, ChannelPool, Pool, SumPool
from ...reference.arrays import Array, require_shape, spatial_axes, spatial_size, with_sizes
from ...reference.geometry import Axis
from ..shader import Shader
from .formats import FORMATS, dtype_of, require_same_dtype
from .spans import Spans, cells_of_windows, counted_taps, overlaps, windows_over_cells
from .walk import AXES, Grid, walk


class Windows(ABC):
    """The windows over x. There are `outputs[i]` of them along axis `pooled_axes[i]` of x."""

    def __init__(self, x: Array, pooled_axes: Sequence[int], outputs: Sequence[int]) -> None:
        self.x = x
        self.output_shape = with_sizes(x.shape, pooled_axes, outputs)
        self.pooled_axes = pooled_axes

    @property
    def format(self) -> Mapping[str, int]:
        """The uniforms that tell a shader the dtype of x."""
        return FORMATS[dtype_of(self.x)]

    @abstractmethod
    def _cells_of_windows(self) -> list[Spans]:
        """Return, for each pooled axis, the real cells of each window."""

    @abstractmethod
    def _windows_over_cells(self) -> list[Spans]:
        """Return, for each pooled axis, the windows that hold each cell."""

    @abstractmethod
    def _counted_taps(self) -> list[Array]:
        """Return, for each pooled axis, its factor of each window's divisor."""

    def require_gradient(self, dy: Array) -> None:
        """Raise InvalidParameter unless dy has the output's shape and the dtype of x."""
        require_shape("dy", dy, self.output_shape)
        require_same_dtype(self.x, dy)

    def divisors(self) -> Array:
        """Return the table for shaders/divisors.glsl: each axis's factors, one after another."""
        factors = self._counted_taps()
        missing = [[1]] * (AXES - len(factors))
        return np.concatenate([*missing, *factors], dtype=np.float32)

    def scratch(self) -> Array:
        """Return two words for each window, in which a gradient's two shaders pass on data."""
        return np.empty((math.prod(self.output_shape), 2), np.uint32)

    def reduce(self, shader: Shader, buffers: Mapping[int, Array], **uniforms: Any) -> None:
        """Run a shader in which each window visits its real cells, in row-major order."""
        cells, windows = self._grids()
        walk(shader, windows, cells, self._cells_of_windows(), buffers, {**uniforms, **self.format})

    def gather(self, shader: Shader, buffers: Mapping[int, Array], **uniforms: Any) -> None:
        """Run a shader in which each cell visits the windows over it.

        No two invocations then add to the same element of the gradient.
        """
        cells, windows = self._grids()
        walk(
            shader, cells, windows, self._windows_over_cells(), buffers, {**uniforms, **self.format}
        )

    def _grids(self) -> tuple[Grid, Grid]:
        return Grid.of(self.x.shape, self.pooled_axes), Grid.of(self.output_shape, self.pooled_axes)


class _SlidingWindows(Windows):
    """Windows of one size at even steps, with a geometry in `axes` for each pooled axis."""

    def __init__(self, x: Array, pooled_axes: Sequence[int], axes: Sequence[Axis]) -> None:
        super().__init__(x, pooled_axes, [axis.outputs for axis in axes])
        self.axes = axes

    def _cells_of_windows(self) -> list[Spans]:
        return list(map(cells_of_windows, self.axes))

    def _windows_over_cells(self) -> list[Spans]:
        return list(map(windows_over_cells, self.axes))


class PoolWindows(_SlidingWindows):
    """The windows of avg, max, l2 and lp pooling."""

    def __init__(self, x: Array, p: Pool) -> None:
        super().__init__(x, spatial_axes(p.layout), p.axes(x.shape))
        self.p = p

    def _counted_taps(self) -> list[Array]:
        return [counted_taps(axis, self.p) for axis in self.axes]


class SumWindows(_SlidingWindows):
    """The windows of sum_pool, which is an average with one fixed divisor."""

    def __init__(self, x: Array, p: SumPool) -> None:
        super().__init__(x, spatial_axes(p.layout), p.axes(x.shape))
        self._factors = [p.divisor, 1, 1]

    def _counted_taps(self) -> list[Array]:
        return list(map(np.full, [axis.outputs for axis in self.axes], self._factors))


class IntegerWindows(PoolWindows):
    """The windows of a quantised pool. Its shader reads int32, and has no uniforms for a dtype."""

    @property
    def format(self) -> Mapping[str, int]:
        return {}


class ChannelWindows(_SlidingWindows):
    """The windows of channel_pool, which slide along the channel axis."""

    def __init__(self, x: Array, p: ChannelPool) -> None:
        super().__init__(x, [p.channel_axis], [p.geometry(x.shape)])

    def _counted_taps(self) -> list[Array]:
        """Return ones, since a sum is an average with a divisor of 1."""
        return [np.ones(self.axes[0].outputs)]


class AdaptiveWindows(Windows):
    """The windows of an adaptive pool, which cut each axis into nearly equal parts."""

    def __init__(self, x: Array, p: Adaptive) -> None:
        self._outputs = spatial_size(p.output_shape(x.shape), p.layout)
        self._size = spatial_size(x.shape, p.layout)
        super().__init__(x, spatial_axes(p.layout), self._outputs)

    def _cells_of_windows(self) -> list[Spans]:
        return list(map(overlaps, self._outputs, self._size))

    def _windows_over_cells(self) -> list[Spans]:
        return list(map(overlaps, self._size, self._outputs))

    def _counted_taps(self) -> list[Array]:
        return [spans.length for spans in self._cells_of_windows()]
