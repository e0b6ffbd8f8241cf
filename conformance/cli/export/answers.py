"""What the judge accepts, as one answer and one bound for each element.

A rig that compares so must never reject a right kernel. Where several answers are right, the
element is therefore free, or the whole case is left out.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....reference.arrays import Array, is_float
from ....reference.expected import FREE, Expected, same
from ....reference.maxima import may_not_win
from ....reference.rounding import precision
from ...ops.case import Case
from ...ops.table import OPS


class Answer(NamedTuple):
    value: Array  # in the output's dtype
    bound: Array | None  # float64, and None if every element is exact


class Solved(NamedTuple):
    case: Case
    arrays: list[Array]
    answers: list[Answer]


def solve(case: Case) -> Solved | None:
    """None for a case that is left out."""
    arrays = case.arrays()
    expected = case.expected(arrays)
    if any(one.also for one in expected) and _may_be_flushed(case, arrays):
        return None
    answers = [_answer(one, open_elements(case, arrays, one)) for one in expected]
    return Solved(case, arrays, answers)


def open_elements(case: Case, arrays: Sequence[Array], expected: Expected) -> Array:
    """Marks the elements that another rule of the profile's gets right in another way."""
    marks, op = np.zeros(expected.value.shape, bool), OPS[case.op]
    profile, answers = case.p.profile, [other.answer() for other in expected.others]
    if op.arithmetic(case.p).compares and case.layout:
        if op.backward:
            # Overlapping windows may each follow their own rule, so no list of answers is whole.
            return marks if profile.max_start == "identity" else may_not_win(arrays[0])
        starts = {"identity", *profile.accepted("max_start")}
        for ties, nan, start in itertools.product(
            ("first", "last"), ("propagate", "ignore"), starts
        ):
            p = replace(case.p, profile=replace(profile, ties=ties, nan=nan, max_start=start))
            answers.append(op.expected(arrays, p)[0].answer())
    with np.errstate(all="ignore"):
        for other in answers:
            marks |= ~same(other, expected.answer()) & ~expected.wrong(other)
    return marks


def _may_be_flushed(case: Case, arrays: Sequence[Array]) -> bool:
    for array in arrays:
        if is_float(array.dtype):
            values = array.astype(np.float64)
            if values[precision(array.dtype, case.p.profile).flushable(values)].any():
                return True
    return False


def _answer(expected: Expected, free: Array) -> Answer:
    value, bound = expected.answer(), np.zeros(free.shape)
    if expected.bound is not None:
        # The judge measures from the exact result, and a rig from the rounded one.
        with np.errstate(all="ignore"):
            rounding = np.abs(value.astype(np.float64) - expected.value)
            bound = expected.bound + np.where(np.isfinite(expected.value), rounding, 0)
            bound = np.where(bound > 0, np.nextafter(bound, FREE), 0)
    bound = np.where(free, FREE, bound)
    return Answer(value, bound if bound.any() else None)
