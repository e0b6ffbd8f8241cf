"""The host's half of shaders/walk.glsl: each element of a target visits a box of a source."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...reference.arrays import Array, Shape
from ..shader import Shader
from .spans import Spans

# The bindings, as the shaders declare them.
SPANS, CARRIED, RESULT, X, DY, DIVISORS, PER_WINDOW, POSITIONS = range(8)

AXES = 3
GROUP_SIZE = 64
_GROUPS_PER_ROW = 1 << 15  # a device need not allow more than 65,535
_STATE_WORDS = 4
# llvmpipe ends an invocation's loops after 65,535 iterations, and a GPU's watchdog a long dispatch.
_VISITS_PER_PASS = 1 << 14
_UNIT_AXIS = Spans(np.zeros(1, int), np.ones(1, int), step=1, longest=1)


class Grid(NamedTuple):
    """A C-ordered array as (outer, three walked axes, inner). Axes that it lacks come first."""

    size: Shape
    pitch: Shape
    inner: int
    elements: int

    @classmethod
    def of(cls, shape: Shape, axes: Sequence[int]) -> "Grid":
        """`axes` are neighbours in `shape`, in any order."""
        lacking = (1,) * (AXES - len(axes))
        pitch = tuple([math.prod(shape[axis + 1 :]) for axis in axes])
        size = tuple([shape[axis] for axis in axes])
        return cls(lacking + size, lacking + pitch, min(pitch), math.prod(shape))


def walk(
    shader: Shader,
    target: Grid,
    source: Grid,
    spans: Sequence[Spans],
    buffers: Mapping[int, Array],
    uniforms: Mapping[str, Any],
) -> None:
    """Run one invocation for each element of `target`, in as many passes as its box needs."""
    first, length, step, longest = zip(*[_UNIT_AXIS] * (AXES - len(spans)), *spans, strict=True)
    passes = range(0, math.prod(longest), _VISITS_PER_PASS)
    carried = target.elements * _STATE_WORDS if len(passes) > 1 else 0
    buffers = {
        **buffers,
        SPANS: np.concatenate(first + length, dtype=np.int32),
        CARRIED: np.empty(carried, np.uint32),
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
    """As shaders/invocations.glsl numbers them."""
    groups = -(-invocations // GROUP_SIZE)
    return min(groups, _GROUPS_PER_ROW), -(-groups // _GROUPS_PER_ROW)
