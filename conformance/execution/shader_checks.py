"""Finds what a shader's answer does not show: an index out of bounds, or a loop cut short.

A shader works on copies in the driver's memory, where no guard can lie. So a copy of the shader
with checks runs on copies of the arrays. Mesa's software drivers also end an invocation's loops
after 65,535 turns, silently. On a large case that is a limit of the driver. On a small case it
means that a loop has run away.
"""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...backends.evidence import ledger
from ...backends.gl_runtime.source import Source
from ...backends.shader import Dispatch
from ..ops.case import Case
from ..ops.table import OPS

MOST_TURNS = 65_535
# The most turns that a right shader needs, even if one invocation does everything in nested loops:
# so many for each element that a case touches, and for each pair of an input and an output element.
# If each output has its own invocation, that one needs only the pairs of its own output.
_TURNS_PER_ELEMENT = 32
_TURNS_PER_PAIR = 4


class ShaderChecks:
    """The checks of one case's dispatches."""

    def __init__(self, case: Case | None) -> None:
        self._case = case
        self.stray: str | None = None  # describes the first access out of bounds
        self._cut_short: str | None = None  # the file of the first shader whose loop was ended
        self._invocations = 0  # of that shader

    @property
    def endless(self) -> str | None:
        """Return the file of a shader that reached the driver's limit on this small case."""
        return None if self.met_loop_limit else self._cut_short

    @property
    def met_loop_limit(self) -> bool:
        """Return whether the driver cut short a loop on a case so large that it may be right."""
        if self._cut_short is None or self._case is None:
            return False
        if OPS[self._case.op].backward:  # Each cell of a gradient may scan every window again.
            outputs, pairs_per_output = self._case.size, self._case.work
        else:
            outputs, pairs_per_output = math.prod(self._case.output_shape), self._case.size
        pairs = pairs_per_output if self._invocations >= outputs else pairs_per_output * outputs
        return _TURNS_PER_ELEMENT * self._case.work + _TURNS_PER_PAIR * pairs > MOST_TURNS

    def run(self, dispatch: Dispatch, source: Source) -> None:
        """Run a shader as shipped, and then its copy with checks.

        If the copy ran first, it would leave the right values in shared memory.
        """
        from ..probes.glsl.checker import check_dispatch

        sizes = (getattr(array, "nbytes", 0) for array in dispatch.buffers.values())
        is_refused = max(sizes, default=0) > dispatch.device.largest_buffer
        if self.stray or self._cut_short or is_refused:
            dispatch.run(source)
            return
        copy = dispatch._replace(
            buffers=_copied(dispatch.buffers), uniforms=_copied(dispatch.uniforms)
        )
        dispatch.run(source)
        with ledger.compiling():  # The copy's time is not the kernel's.
            self.stray, self._invocations = check_dispatch(copy, source)
        if self._invocations:
            self._cut_short = os.path.basename(dispatch.variant.path)


def _copied(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return a mapping with its arrays copied. An array under two keys is still shared by them."""
    copies = {id(value): value.copy() for value in values.values() if isinstance(value, np.ndarray)}
    return {key: copies.get(id(value), value) for key, value in values.items()}
