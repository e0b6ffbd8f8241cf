"""The windows over one array, and the two ways in which a shader runs on them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...reference import Pool
from ...reference.arrays import Array, require_shape, spatial_axes, with_sizes
from ...reference.errors import one_of
from ..shader import Shader
from .spans import cells_of_windows, counted_taps, windows_over_cells
from .walk import Grid, walk

# The uniforms of shaders/elements.glsl.
FORMATS = {
    "float32": {"element_bits": 32, "fraction_bits": 23},
    "float16": {"element_bits": 16, "fraction_bits": 10},
}


class Windows:
    def __init__(self, x: Array, p: Pool) -> None:
        self._p = p
        self._dtype = one_of("x.dtype", x.dtype.type.__name__, FORMATS)
        self._axes = p.axes(x.shape)
        places = spatial_axes(p.layout)
        self.output_shape = with_sizes(x.shape, places, [axis.outputs for axis in self._axes])
        self._cells = Grid.of(x.shape, places)
        self._windows = Grid.of(self.output_shape, places)

    def require_gradient(self, dy: Array) -> None:
        require_shape("dy", dy, self.output_shape)
        one_of("dy.dtype", dy.dtype.type.__name__, (self._dtype,))

    def divisors(self) -> Array:
        """The table of shaders/divisors.glsl."""
        lacking = [[1]] * (len(self._windows.size) - len(self._axes))
        factors = [counted_taps(axis, self._p) for axis in self._axes]
        return np.concatenate([*lacking, *factors], dtype=np.float32)

    def scratch(self) -> Array:
        """Two words for each window, which a backward op's first shader leaves for its second."""
        return np.empty((self._windows.elements, 2), np.uint32)

    def reduce(self, shader: Shader, buffers: Mapping[int, Array], **uniforms: Any) -> None:
        """Each window visits its real cells, in row-major order."""
        spans = list(map(cells_of_windows, self._axes))
        walk(shader, self._windows, self._cells, spans, buffers, uniforms | FORMATS[self._dtype])

    def gather(self, shader: Shader, buffers: Mapping[int, Array], **uniforms: Any) -> None:
        """Each cell visits the windows over it, so no two invocations add to one gradient."""
        spans = list(map(windows_over_cells, self._axes))
        walk(shader, self._cells, self._windows, spans, buffers, uniforms | FORMATS[self._dtype])
