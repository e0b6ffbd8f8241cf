"""Reduces what poolcert accepts for a case to one answer and one error bound for each element.

That is all that an exported case can tell a test rig, and the rig must never reject a right kernel.
A profile, the set of conventions that a backend follows, may let several answers be right. Such an
element is "free", with an infinite bound, or else the whole case is left out.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....reference.arrays import Array, is_float
from ....reference.expected import UNJUDGED, Expected, same
from ....reference.maxima import may_not_win
from ....reference.rounding import precision
from ...ops.case import Case
from ...ops.table import OPS


class Answer(NamedTuple):
    """One output: its right values, and how far from them each element may be."""

    value: Array  # in the output's dtype
    bound: Array | None  # float64, and None if every element is exact


class Solved(NamedTuple):
    """A case that is ready to export, with its input arrays and an answer for each output."""

    case: Case
    arrays: list[Array]
    answers: list[Answer]


def solve(case: Case) -> Solved | None:
    """Return a case with its answers, or None if flushing subnormals could give other answers."""
    arrays = case.arrays()
    expected = case.expected(arrays)
    if any(output.also for output in expected) and _may_be_flushed(case, arrays):
        return None
    answers = [_answer(output, open_elements(case, arrays, output)) for output in expected]
    return Solved(case, arrays, answers)


def open_elements(case: Case, arrays: Sequence[Array], expected: Expected) -> Array:
    """Return a mask of the output's elements for which the profile accepts a second answer.

    For a maximum, every rule for ties, NaN and the starting value is tried.
    """
    mask = np.zeros(expected.value.shape, bool)
    op = OPS[case.op]
    profile = case.p.profile
    alternatives = [other.answer() for other in expected.others]
    if op.arithmetic(case.p).compares and not case.family.is_elementwise:
        if op.backward:
            # Overlapping windows may each follow their own rule, so no list of answers is whole.
            return mask if profile.max_start == "identity" else _may_not_win(case, arrays[0])
        starts = {"identity", *profile.accepted("max_start")}
        for ties, nan, start in itertools.product(
            ("first", "last"), ("propagate", "ignore"), starts
        ):
            p = replace(case.p, profile=replace(profile, ties=ties, nan=nan, max_start=start))
            alternatives.append(op.expected(arrays, p)[0].answer())
    with np.errstate(all="ignore"):
        for other in alternatives:
            mask |= ~same(other, expected.answer()) & ~expected.wrong(other)
    return mask


def _may_not_win(case: Case, x: Array) -> Array:
    """Mark the cells that some profile passes over. In a minimum, those are the highest."""
    return may_not_win(x) if case.layout else may_not_win(x) | may_not_win(-x)


def _may_be_flushed(case: Case, arrays: Sequence[Array]) -> bool:
    """Return whether an input holds a subnormal value that the profile lets a kernel read as 0."""
    for array in arrays:
        if is_float(array.dtype):
            values = array.astype(np.float64)
            if values[precision(array.dtype, case.p.profile).flushable(values)].any():
                return True
    return False


def _answer(expected: Expected, free: Array) -> Answer:
    """Return the rounded answer and its bound, which is infinite where the mask `free` is true."""
    value = expected.answer()
    bound = np.zeros(free.shape)
    if expected.bound is not None:
        # poolcert measures errors from the exact result, but a rig has only the rounded one. So
        # the bound grows by that rounding, and is itself rounded up.
        with np.errstate(all="ignore"):
            rounding = np.abs(value.astype(np.float64) - expected.value)
            bound = expected.bound + np.where(np.isfinite(expected.value), rounding, 0)
            bound = np.where(bound > 0, np.nextafter(bound, np.inf), 0)
    bound = np.where(free, UNJUDGED, bound)
    return Answer(value, bound if bound.any() else None)
