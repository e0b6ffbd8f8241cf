"""The GL backend's gather and scatter-add, from which all ops that only move data are made.

Their arrays are (outer, position, inner). The position NOWHERE gathers a zero, or drops a value.
"""

import math

import numpy as np

from ...reference import Unpool
from ...reference.arrays import Array, spatial_axes, with_sizes
from ..moving import NOWHERE
from ..shader import Shader
from .formats import FORMATS, dtype_of
from .spans import Spans
from .walk import POSITIONS, RESULT, Grid, X, groups_for, walk

_GATHER = Shader("shaders/gather.comp")
_SCATTER_ADD = Shader("shaders/scatter_add.comp")


def gather(x: Array, sources: Array, y: Array) -> None:
    """Set y[:, j] to x[:, sources[j]]."""
    sizes = {"targets": y.size, "rows": (x.shape[1], y.shape[1]), "inner": x.shape[2]}
    buffers = {X: x, POSITIONS: sources.astype(np.int32), RESULT: y}
    _GATHER.run(buffers, groups_for(y.size), sizes | FORMATS[dtype_of(x)])


def scatter_add(x: Array, targets: Array, y: Array) -> None:
    """Set y[:, j] to the sum of the x[:, i] whose targets[i] is j.

    Sorting by target makes each target's rows one span. A single invocation sums a span, so no
    atomic additions are needed.
    """
    order = np.argsort(targets, kind="stable").astype(np.int32)
    # counts[0] is the number of rows that go NOWHERE, which are sorted first.
    counts = np.bincount(targets - NOWHERE, minlength=y.shape[1] + 1)
    first = np.cumsum(counts[:-1])
    length = counts[1:]
    spans = Spans(first, length, step=1, longest=int(length.max(initial=1)))
    target = Grid.of(y.shape, [1])
    source = Grid.of(x.shape, [1])
    buffers = {X: x, POSITIONS: order, RESULT: y}
    walk(_SCATTER_ADD, target, source, [spans], buffers, FORMATS[dtype_of(x)])


def unpooled_elements(x: Array, indices: Array, p: Unpool) -> Array:
    """Return, for each element of x, its flat index in max_unpool's output, or NOWHERE."""
    p.require_indices(x, indices)
    shape = p.output_shape(x.shape)
    axes = spatial_axes(p.layout)
    elements = np.arange(math.prod(shape)).reshape(shape)
    plane_starts = elements[tuple(map(slice, with_sizes(shape, axes, [1] * len(axes))))]
    # The indices are flattened because numpy 2.4's unravel_index goes wrong after 8,192 rows of one
    # element.
    position = np.unravel_index(np.maximum(indices, 0).ravel().astype(np.intp), p.size)
    offsets = [at * math.prod(shape[axis + 1 :]) for at, axis in zip(position, axes, strict=True)]
    targets = plane_starts + np.sum(offsets, axis=0).reshape(x.shape)
    return np.where(indices >= 0, targets, NOWHERE).ravel()


def inverted(targets: Array, length: int) -> Array:
    """Return, for each of `length` positions, an index at which `targets` holds it, or NOWHERE."""
    # The extra position takes the targets that are NOWHERE.
    sources = np.full(length + 1, NOWHERE)
    sources[targets] = np.arange(len(targets))
    return sources[:-1]
