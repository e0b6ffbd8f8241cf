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

from ...backends.shader import Dispatch
from ..ops.case import Case

MOST_TURNS = 65_535
# The most turns that a right shader needs, even if one invocation does everything in nested loops:
# so many for each element that a case touches, and for each pair of an input and an output element.
_TURNS_PER_ELEMENT = 32
_TURNS_PER_PAIR = 4


class ShaderChecks:
    """The checks of one case's dispatches.

    With `at_once`, each dispatch is checked before it runs. Otherwise those of a large case are
    kept, to be checked only if the case fails.
    """

    def __init__(self, case: Case | None, at_once: bool) -> None:
        self._case = case
        self.stray: str | None = None  # describes the first access out of bounds
        self._at_once = at_once
        self._cut_short: str | None = None  # the file of the first shader whose loop was ended
        self._unchecked: list[Dispatch] = []

    @property
    def may_loop_long(self) -> bool:
        """Return whether the case is so large that a right shader could reach the limit."""
        if self._case is None:
            return False
        pairs = self._case.size * math.prod(self._case.output_shape)
        return _TURNS_PER_ELEMENT * self._case.work + _TURNS_PER_PAIR * pairs > MOST_TURNS

    @property
    def endless(self) -> str | None:
        """Return the file of a shader that reached the driver's limit on this small case."""
        return self._cut_short if self._cut_short and not self.may_loop_long else None

    def before(self, dispatch: Dispatch) -> None:
        """Check or keep a dispatch that is about to run."""
        if self.stray or self._cut_short or not (self._at_once or self.may_loop_long):
            return
        sizes = (getattr(array, "nbytes", 0) for array in dispatch.buffers.values())
        if max(sizes, default=0) > dispatch.device.largest_buffer:
            return  # The dispatch itself is about to say so.
        copy = dispatch._replace(
            buffers=_copied(dispatch.buffers), uniforms=_copied(dispatch.uniforms)
        )
        if self._at_once:
            self.stray = self._check(copy)
        else:
            self._unchecked.append(copy)

    def met_loop_limit(self) -> bool:
        """Return whether the driver cut short a loop that may well have been right."""
        while self._unchecked and not self._cut_short:
            dispatch = self._unchecked.pop(0)
            with dispatch.device:
                self._check(dispatch)
        return self._cut_short is not None and self.may_loop_long

    def _check(self, dispatch: Dispatch) -> str | None:
        """Note whether a dispatch is cut short, and describe its first access out of bounds."""
        from ..probes.glsl.probe import check_dispatch

        stray, was_cut_short = check_dispatch(dispatch)
        if was_cut_short:
            self._cut_short = os.path.basename(dispatch.variant.path)
        return stray


def _copied(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return a mapping with its arrays copied. An array under two keys is still shared by them."""
    copies = {id(value): value.copy() for value in values.values() if isinstance(value, np.ndarray)}
    return {key: copies.get(id(value), value) for key, value in values.items()}
