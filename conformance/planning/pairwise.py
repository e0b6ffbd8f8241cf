"""Choosing few cases in which every feasible pair, or triple, of traits occurs."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...reference.arrays import ALL_DTYPES, FLOATS, LAYOUTS
from ..ops.case import Case
from ..ops.patterns import PATTERNS
from ..ops.traits import RANKS, VALUE_TRAITS, VIEWS
from .sampler import Sampler

_SURELY_SEEN = 6


def covering(sampler: Sampler, pool: Sequence[Case], order: int, tries: int) -> list[Case]:
    """Cases that each add a combination of traits, from the pool and beyond.

    A combination that the pool lacks is bred, `tries` times, from cases that have its parts.
    """
    seen = _Combinations(order)
    # Cases with many traits go first, so that a small budget holds the most combinations.
    ranked = sorted(pool, key=lambda case: -len(case.traits))
    singles = _Combinations(1)
    first = [case for case in ranked if singles.add(case)]
    for case in first:
        seen.add(case)
    first += [case for case in ranked if seen.add(case)]

    profiles = [profile.name for profile in sampler.scope.declared.profiles]
    exclusive = [set(group) for group in (ALL_DTYPES, LAYOUTS, RANKS, VIEWS, profiles)]
    having = defaultdict(list)
    for case in pool:
        for trait in case.traits:
            having[trait].append(case)
    other_values = _with_other_values(sampler, pool)  # shared: none adds anything a second time
    for traits in itertools.combinations(sorted(having), order):
        if seen.has(traits) or any(len(group.intersection(traits)) > 1 for group in exclusive):
            continue
        if order > 2 and not all(map(seen.has_part, itertools.combinations(traits, order - 1))):
            continue
        # Had it been possible, a combination of common traits would almost surely be in the pool.
        due = math.prod(len(having[trait]) / len(pool) for trait in traits) * len(pool)
        effort = tries if due < _SURELY_SEEN else tries // 6
        children = _offspring(sampler, [having[trait] for trait in traits], effort)
        if tries and VALUE_TRAITS.keys() >= set(traits):
            children = itertools.chain(children, other_values)
        for child in children:
            if seen.add(child):
                first.append(child)
            if seen.has(traits):
                break
    return first


def _offspring(sampler: Sampler, parents: list[list[Case]], tries: int) -> Iterator[Case]:
    dice = sampler.dice
    for _ in range(tries):
        genes = [dice.pick(cases).knobs() for cases in parents]
        # Geometry holds together best when it comes from one parent.
        main, mixing = dice.pick(genes), dice.pick((0.0, 0.3, 0.5, 1.0))
        geometry = parents[0][0].family.floors
        knobs = {
            name: (main if name in geometry and not dice.chance(mixing) else dice.pick(genes))[name]
            for name in main
        }
        child = sampler.admit(knobs)
        if child is not None:
            yield child


def _with_other_values(sampler: Sampler, pool: Sequence[Case]) -> Iterator[Case]:
    """Some values occur together in just one pattern and dtype."""
    dtypes = [name for name in sampler.scope.declared.dtypes if name in FLOATS]
    # Short sums allow the widest range of values, and many elements show it.
    parent = min(
        pool, key=lambda case: (case.family.terms(case.p, case.shapes), abs(case.work - 500))
    )
    for pattern, dtype in itertools.product(PATTERNS, dtypes):
        if child := sampler.admit({**parent.knobs(), "pattern": pattern, "dtype": dtype}):
            yield child


class _Combinations:
    def __init__(self, order: int) -> None:
        self._order = order
        # For all but one trait of a combination, the traits that have completed it.
        self._completions: dict[tuple[str, ...], set[str]] = defaultdict(set)

    def add(self, case: Case) -> bool:
        """Whether the case has a combination that no earlier one had."""
        traits, new = case.traits, False
        for part in itertools.combinations(sorted(traits), self._order - 1):
            if not traits <= self._completions[part]:
                self._completions[part] |= traits
                new = True
        return new

    def has(self, traits: tuple[str, ...]) -> bool:
        return traits[-1] in self._completions.get(traits[:-1], ())

    def has_part(self, part: tuple[str, ...]) -> bool:
        return part in self._completions
