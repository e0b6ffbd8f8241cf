"""Plans the cases with millions or billions of elements, and those with a step near 2^31.

Each is a variation of a random case in scope, as in `variations.py`. A *reach* is a number of
elements at which something may overflow, and `generators/huge.py` builds an array just beyond it.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...reference.arrays import as_dtype
from ..generators.family import Dice, Family, Knobs, Variation, View, setting
from ..generators.seed_bits import SeedBits
from ..ops.call_forms import STRIDED_OUT
from ..ops.case import Case
from ..ops.excerpts import EDGES, WRAPS
from ..ops.table import OPS
from ..ops.traits import FAR_STRIDED
from .sampler import Sampler, find_anchors
from .scope import Scope, varied

_TRIES = 12  # random cases that a variation may start from
# Each is just above what 65,535 blocks cover, with 128 or with 256 elements in a block.
MILLIONS = (1 << 23, 1 << 24)
_LARGEST_INT32 = 2**31 - 1

# One of a family's methods that give the variations for a reach.
Source = Callable[[int], Iterable[Variation]]


class Limit(NamedTuple):
    """An offset at which a 32-bit integer wraps."""

    offset: int
    unit: str  # "elements" or "bytes"

    def reach(self, dtype: str) -> int:
        return self.offset // (as_dtype(dtype).itemsize if self.unit == "bytes" else 1)

    def __str__(self) -> str:
        return f"2^{self.offset.bit_length() - 1} {self.unit}"


LIMITS = tuple(Limit(offset, unit) for unit in ("elements", "bytes") for offset in WRAPS)


class HugeCases(NamedTuple):
    cases: list[Case]  # the most telling first
    are_ruled_out: bool  # whether `supports` refused every one that has a huge array


def huge_cases(
    scope: Scope, op: str, anchors: Sequence[Case], dice: Dice, rounds: int
) -> HugeCases:
    """Return an op's very large cases. `anchors` are small cases in scope, if there are any."""
    small_scope = scope
    if not anchors and scope.declared.flags:  # as under `--only huge`
        small_scope = Scope(replace(scope.declared, only=(), skip=()), scope.supports)
        anchors = find_anchors(small_scope, op, dice)
    if not anchors:
        return HugeCases([], False)
    sampler = Sampler(small_scope, op, anchors, dice)
    was_refused = False

    def first_in_scope(variation: Variation) -> Case | None:
        nonlocal was_refused
        for _ in range(_TRIES):
            for case in filter(scope.declared.covers, _varied(variation, sampler.next())):
                if scope.supports(case):
                    return case
                was_refused |= case.has_huge_array
        return None

    plans = _plans(OPS[op].family, scope.declared.dtypes_of(op)[0])
    groups = [filter(None, map(first_in_scope, group * rounds)) for group in plans]
    cases = list(filter(None, itertools.chain.from_iterable(itertools.zip_longest(*groups))))
    return HugeCases(cases, was_refused and not any(case.has_huge_array for case in cases))


def like(case: Case, source: Source, reach: int) -> list[Case]:
    """Return a case for each of a source's variations, with what else this one has."""
    variations = (_with(variation, pattern=EDGES) for variation in source(reach))
    firsts = (next(_varied(variation, case), None) for variation in variations)
    return list(filter(None, firsts))


def _plans(family: Family[Any], plainest_dtype: str) -> list[list[Variation]]:
    """Return the variations in five groups, which are to take turns."""
    far_apart = range(len(list(family.far_apart(WRAPS[0]))))
    many_outputs = range(len(list(family.many_outputs(WRAPS[0]))))
    # A variation meets a different limit each time round, so that a few cases have them all.
    through_each_axis: list[Variation] = [
        partial(_at, family.far_apart, number, LIMITS[(number + turn) % len(LIMITS)])
        for turn in range(len(LIMITS))
        for number in far_apart
    ]
    # A kernel may copy its input only to convert or pad it, which ends its huge cases.
    # So the first round needs neither.
    for number in far_apart:
        through_each_axis[number] = partial(_plainest, through_each_axis[number], plainest_dtype)
    large_outputs: list[Variation] = [
        partial(_at, family.many_outputs, number, limit)
        for limit in LIMITS[:3]
        # These take long, so only the first meets more than one limit.
        for number in (many_outputs if limit is LIMITS[0] else many_outputs[:1])
    ]
    millions = [
        _by_its_edges(list(family.many_outputs(MILLIONS[number % 2]))[number])
        for number in many_outputs
    ]
    # Kernels have paths of their own for a large view, and for a large output of the caller's.
    millions += [
        *(_with(variation, form=STRIDED_OUT) for variation in millions),
        *(_with(variation, view=View("offset", 0)) for variation in millions[:1]),
    ]
    if far_apart:
        # For a sliding window, the third variation is the one with many channels.
        third = partial(_at, family.far_apart, min(2, far_apart[-1]), LIMITS[0])
        plainest = partial(_plainest, third, plainest_dtype)
        through_each_axis.insert(len(far_apart), _with(plainest, view=View("channels_last", 0)))
    steps = [
        _with(variation, pattern="uniform", view=None, form=None)
        for variation in family.with_huge_step(_LARGEST_INT32)
    ] * 2
    views = [
        setting(view=View(FAR_STRIDED, operand), form=None, pattern="uniform")
        for operand in (0, 1, 2, 3) * 2
    ]
    return [through_each_axis, large_outputs, millions, steps, views]


def _at(source: Source, number: int, limit: Limit, knobs: Knobs) -> Iterable[Knobs]:
    """Apply one of a source's variations, for the reach that the limit has in the case's dtype."""
    knobs = {**knobs, "seed": SeedBits.FILLING.cleared(knobs["seed"])}  # A NaN might hide it.
    return _by_its_edges(list(source(limit.reach(knobs["dtype"])))[number])(knobs)


def _plainest(variation: Variation, dtype: str, knobs: Knobs) -> Iterator[Knobs]:
    """Apply the variation with this dtype and its plainest settings, or else as the case is."""
    yield from variation({**knobs, "dtype": dtype, "seed": SeedBits.SHAPE.cleared(knobs["seed"])})
    yield from variation(knobs)


def _by_its_edges(variation: Variation) -> Variation:
    return _with(variation, pattern=EDGES, view=None, form=None)


def _with(variation: Variation, **changes: Any) -> Variation:
    """Return the variation with these knobs changed in all that it yields."""
    return lambda knobs: (made | changes for made in variation(knobs))


def _varied(variation: Variation, base: Case) -> Iterator[Case]:
    return varied(base.op, variation, base.knobs())
