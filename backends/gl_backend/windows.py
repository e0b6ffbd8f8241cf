"""The windows over one array, and the two ways in which a shader runs on them."""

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
    """`outputs` windows along each of the axes of x that `places` names."""

    def __init__(self, x: Array, places: Sequence[int], outputs: Sequence[int]) -> None:
        self.x = x
        self.output_shape = with_sizes(x.shape, places, outputs)
        self.places = places

    @property
    def format(self) -> Mapping[str, int]:
        return FORMATS[dtype_of(self.x)]

    @abstractmethod
    def _cells_of_windows(self) -> list[Spans]:
        """One table for each axis."""

    @abstractmethod
    def _windows_over_cells(self) -> list[Spans]:
        """One table for each axis."""

    @abstractmethod
    def _counted_taps(self) -> list[Array]:
        """Each axis's factor of each window's divisor."""

    def require_gradient(self, dy: Array) -> None:
        require_shape("dy", dy, self.output_shape)
        require_same_dtype(self.x, dy)

    def divisors(self) -> Array:
        """The table of shaders/divisors.glsl."""
        factors = self._counted_taps()
        lacking = [[1]] * (AXES - len(factors))
        return np.concatenate([*lacking, *factors], dtype=np.float32)

    def scratch(self) -> Array:
        """Two words for each window, which a backward op's first shader leaves for its second."""
        return np.empty((math.prod(self.output_shape), 2), np.uint32)

    def reduce(self, shader: Shader, buffers: Mapping[int, Array], **uniforms: Any) -> None:
        """Each window visits its real cells, in row-major order."""
        cells, windows = self._grids()
        walk(shader, windows, cells, self._cells_of_windows(), buffers, {**uniforms, **self.format})

    def gather(self, shader: Shader, buffers: Mapping[int, Array], **uniforms: Any) -> None:
        """Each cell visits the windows over it, so no two invocations add to one gradient."""
        cells, windows = self._grids()
        walk(
            shader, cells, windows, self._windows_over_cells(), buffers, {**uniforms, **self.format}
        )

    def _grids(self) -> tuple[Grid, Grid]:
        return Grid.of(self.x.shape, self.places), Grid.of(self.output_shape, self.places)


class _SlidingWindows(Windows):
    def __init__(self, x: Array, places: Sequence[int], axes: Sequence[Axis]) -> None:
        super().__init__(x, places, [axis.outputs for axis in axes])
        self.axes = axes

    def _cells_of_windows(self) -> list[Spans]:
        return list(map(cells_of_windows, self.axes))

    def _windows_over_cells(self) -> list[Spans]:
        return list(map(windows_over_cells, self.axes))


class PoolWindows(_SlidingWindows):
    def __init__(self, x: Array, p: Pool) -> None:
        super().__init__(x, spatial_axes(p.layout), p.axes(x.shape))
        self.p = p

    def _counted_taps(self) -> list[Array]:
        return [counted_taps(axis, self.p) for axis in self.axes]


class SumWindows(_SlidingWindows):
    def __init__(self, x: Array, p: SumPool) -> None:
        super().__init__(x, spatial_axes(p.layout), p.axes(x.shape))
        self._factors = [p.divisor, 1, 1]

    def _counted_taps(self) -> list[Array]:
        return list(map(np.full, [axis.outputs for axis in self.axes], self._factors))


class IntegerWindows(PoolWindows):
    """Its shader holds an element to a word."""

    @property
    def format(self) -> Mapping[str, int]:
        return {}


class ChannelWindows(_SlidingWindows):
    def __init__(self, x: Array, p: ChannelPool) -> None:
        super().__init__(x, [p.channel_axis], [p.geometry(x.shape)])

    def _counted_taps(self) -> list[Array]:
        """A sum is an average with a divisor of 1."""
        return [np.ones(self.axes[0].outputs)]


class AdaptiveWindows(Windows):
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
