"""Symptoms: short labels for the way in which an answer is wrong, such as "zero" or "nan".

Diagnosis compares them to tell one bug from another. A signature, which is how a report or a
known-deviations file recognises a bug in a later run, may store some of them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...reference.arrays import Array, Shape

Symptoms = frozenset[str]

OFF_BY_ONE = "off by one"
BAD_ADDRESS = "bad address"  # as a sanitizer reports
LEAK = "leak"
# A bug that has one of these keeps it from case to case. The others come and go with the values.
LASTING = frozenset({"zero", "garbage", "near"})
FINITE = "finite"  # no wrong element is garbage
RIGHT_VALUES = "right values"  # beside a wrong dtype or a stray write
STORED = LASTING | {FINITE, RIGHT_VALUES}  # the symptoms that a signature may ask for

_GARBAGE = 1e30  # a value this large, or NaN, is garbage where the right one is smaller
# Symptoms are found for every failing case, so these limit how many wrong elements are looked at.
_MOST_SAMPLED = 8
_MOST_SORTED = 1_000
# For each symptom, whether one wrong element shows it.
_TESTS: dict[str, Callable[[float, float], bool]] = {
    "zero": lambda got, right: got == 0,
    "not zero": lambda got, right: right == 0,
    "nan": lambda got, right: math.isnan(got),
    "garbage": lambda got, right: abs(right) < _GARBAGE and not abs(got) < _GARBAGE,
    "nan lost": lambda got, right: math.isnan(right),
    "infinity lost": lambda got, right: math.isinf(right),
    "near": lambda got, right: math.isclose(got, right, rel_tol=0.02),
    OFF_BY_ONE: lambda got, right: abs(got - right) == 1,
    "low": lambda got, right: got < right,
    "high": lambda got, right: got > right,
    "small": lambda got, right: abs(got) < abs(right),
    "large": lambda got, right: abs(got) > abs(right),
    "sign": lambda got, right: got * right < 0,
}


def of_values(got: Array, right: Array) -> Symptoms:
    """Return the symptoms that a sample of the wrong elements all show.

    `got` is flat and holds only the wrong elements, and `right` holds their expected values.
    """
    step = len(got) // _MOST_SAMPLED + 1
    got_sample = got[::step].astype(np.float64).tolist()
    right_sample = right[::step].astype(np.float64).tolist()
    shown = {name for name, test in _TESTS.items() if all(map(test, got_sample, right_sample))}
    # One element of garbage is enough, since unwritten memory may hold plausible values too.
    shown.add("garbage" if any(map(_TESTS["garbage"], got_sample, right_sample)) else FINITE)
    if 1 < len(got) <= _MOST_SORTED and sorted(got.tolist()) == sorted(right.tolist()):
        shown.add("misplaced")
    is_integer = got.dtype.kind in "iu"
    return frozenset(shown if is_integer else shown - {OFF_BY_ONE})


class Span(NamedTuple):
    """Where the wrong elements lie along one axis."""

    first: int
    last: int
    size: int


def spans_of(wrong: Array) -> tuple[Span, ...]:
    """Return for each axis the range of positions in which the mask `wrong` is true."""
    indices = wrong.nonzero() if wrong.ndim else ()
    return tuple(
        Span(int(positions.min()), int(positions.max()), size)
        for positions, size in zip(indices, wrong.shape, strict=True)
    )


def of_shape(got: Shape, right: Shape) -> Symptoms:
    """Return the symptoms of an output that has the wrong shape."""
    shown = {
        "more axes": len(got) > len(right),
        "fewer axes": len(got) < len(right),
        "longer": math.prod(got) > math.prod(right),
        "shorter": math.prod(got) < math.prod(right),
    }
    return frozenset(name for name, holds in shown.items() if holds)
