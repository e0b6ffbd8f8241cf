"""The ways in which an answer is wrong, which help to tell one bug from another."""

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
STORED = LASTING | {FINITE, RIGHT_VALUES}  # those that a signature may ask for

_GARBAGE = 1e30
_MOST_SAMPLED, _MOST_SORTED = 8, 1_000
# Of the value that came, and the right one.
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
    """Those that a sample of the wrong elements all show."""
    every = len(got) // _MOST_SAMPLED + 1
    ours, theirs = (one[::every].astype(np.float64).tolist() for one in (got, right))
    shown = {name for name, test in _TESTS.items() if all(map(test, ours, theirs))}
    # Memory that was never written may hold a plausible value here and there.
    shown.add("garbage" if any(map(_TESTS["garbage"], ours, theirs)) else FINITE)
    if 1 < len(got) <= _MOST_SORTED and sorted(got.tolist()) == sorted(right.tolist()):
        shown.add("misplaced")
    return frozenset(shown if got.dtype.kind in "iu" else shown - {OFF_BY_ONE})


class Span(NamedTuple):
    """Where the wrong elements lie along one axis."""

    first: int
    last: int
    size: int


def spans_of(wrong: Array) -> tuple[Span, ...]:
    places = wrong.nonzero() if wrong.ndim else ()
    return tuple(
        Span(int(along.min()), int(along.max()), size)
        for along, size in zip(places, wrong.shape, strict=True)
    )


def of_shape(got: Shape, right: Shape) -> Symptoms:
    shown = {
        "more axes": len(got) > len(right),
        "fewer axes": len(got) < len(right),
        "longer": math.prod(got) > math.prod(right),
        "shorter": math.prod(got) < math.prod(right),
    }
    return frozenset(name for name, holds in shown.items() if holds)
