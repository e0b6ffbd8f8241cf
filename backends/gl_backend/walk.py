"""Runs the generic shaders, whose entry point is shaders/walk.glsl.

Each invocation owns one element of a target array, and visits a box of a source array: a window
visits its cells, or a cell visits the windows over it. `Spans` give the box along each axis.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...reference.arrays import Array, Shape
from ..shader import Shader
from .spans import Spans

# The bindings, as the shaders declare them.
SPANS, CARRIED, RESULT, X, DY, DIVISORS, PER_WINDOW, POSITIONS = range(8)

AXES = 3  # the shaders always walk three axes; missing ones have size 1
GROUP_SIZE = 64  # the invocations in a work group, as in shaders/invocations.glsl
_GROUPS_PER_ROW = 1 << 15  # a device need not allow more than 65,535
_STATE_WORDS = 4  # the most 32-bit words that an invocation carries from one pass to the next
# A large box is visited in several dispatches, or passes. llvmpipe ends an invocation's loops after
# 65,535 iterations, and a GPU's watchdog ends a long dispatch.
_VISITS_PER_PASS = 1 << 14
_UNIT_AXIS = Spans(np.zeros(1, int), np.ones(1, int), step=1, longest=1)


class Grid(NamedTuple):
    """A C-ordered array seen as (outer, three walked axes, inner). Missing axes come first."""

    size: Shape  # of each walked axis
    pitch: Shape  # the stride of each walked axis, in elements
    inner: int  # the number of elements after the walked axes
    elements: int  # in the whole array

    @classmethod
    def of(cls, shape: Shape, axes: Sequence[int]) -> "Grid":
        """Return the grid that walks `axes`, which are neighbours in `shape`, in any order."""
        missing = (1,) * (AXES - len(axes))
        pitch = tuple([math.prod(shape[axis + 1 :]) for axis in axes])
        size = tuple([shape[axis] for axis in axes])
        return cls(missing + size, missing + pitch, min(pitch), math.prod(shape))


def walk(
    shader: Shader,
    target: Grid,
    source: Grid,
    spans: Sequence[Spans],
    buffers: Mapping[int, Array],
    uniforms: Mapping[str, Any],
) -> None:
    """Run one invocation for each element of `target`, in as many passes as its box needs."""
    missing = [_UNIT_AXIS] * (AXES - len(spans))
    first, length, step, longest = zip(*missing, *spans, strict=True)
    passes = range(0, math.prod(longest), _VISITS_PER_PASS)
    carried_words = target.elements * _STATE_WORDS if len(passes) > 1 else 0
    buffers = {
        **buffers,
        SPANS: np.concatenate(first + length, dtype=np.int32),
        CARRIED: np.empty(carried_words, np.uint32),
    }
    settings = {
        **uniforms,
        "targets": target.elements,
        "inner": target.inner,
        "target_size": target.size,
        "target_pitch": target.pitch,
        "source_size": source.size,
        "source_pitch": source.pitch,
        "source_step": step,
    }
    for start in passes:
        settings["pass_visits"] = (start, start + _VISITS_PER_PASS)
        settings["last_pass"] = start == passes[-1]
        shader.run(buffers, groups_for(target.elements), settings)


def groups_for(invocations: int) -> tuple[int, int]:
    """Return the work groups along two axes that hold at least this many invocations.

    shaders/invocations.glsl numbers the invocations to match.
    """
    groups = -(-invocations // GROUP_SIZE)
    return min(groups, _GROUPS_PER_ROW), -(-groups // _GROUPS_PER_ROW)
