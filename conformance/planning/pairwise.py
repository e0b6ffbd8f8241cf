"""Chooses few cases in which every feasible pair, or triple, of traits occurs.

A trait is a named fact about a case, such as `padded` or `float16`. The chosen cases open each op's
run, so that even a small budget finds a bug that needs two traits together.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...reference.arrays import ALL_DTYPES, FLOATS, LAYOUTS
from ..ops.case import Case
from ..ops.patterns import PATTERNS
from ..ops.traits import FORMS, RANKS, VALUE_TRAITS, VIEWS
from .sampler import Sampler

# A combination that should occur this often in the pool by chance, and does not, is probably
# impossible. It gets fewer tries.
_SURELY_SEEN = 6


def covering(sampler: Sampler, pool: Sequence[Case], order: int, tries: int) -> list[Case]:
    """Return cases that each add a new combination of `order` traits.

    They come from the pool where possible. For a combination that the pool lacks, cases that each
    have one of its traits are crossed, up to `tries` times.
    """
    seen = _Combinations(order)
    # Cases with many traits go first, so that a small budget holds the most combinations.
    ranked = sorted(pool, key=lambda case: -len(case.traits))
    singles = _Combinations(1)
    chosen = [case for case in ranked if singles.add(case)]
    for case in chosen:
        seen.add(case)
    chosen += [case for case in ranked if seen.add(case)]

    profiles = [profile.name for profile in sampler.scope.declared.profiles]
    exclusive_groups = [
        set(group) for group in (ALL_DTYPES, LAYOUTS, RANKS, VIEWS, FORMS, profiles)
    ]
    cases_with = defaultdict(list)
    for case in pool:
        for trait in case.traits:
            cases_with[trait].append(case)
    # All combinations share this iterator, since none of its cases adds anything a second time.
    other_values = _with_other_values(sampler, pool)
    for traits in itertools.combinations(sorted(cases_with), order):
        if seen.has(traits) or any(
            len(group.intersection(traits)) > 1 for group in exclusive_groups
        ):
            continue
        if order > 2 and not all(map(seen.has_part, itertools.combinations(traits, order - 1))):
            continue
        expected_count = math.prod(len(cases_with[trait]) / len(pool) for trait in traits) * len(
            pool
        )
        effort = tries if expected_count < _SURELY_SEEN else tries // 6
        children = _offspring(sampler, [cases_with[trait] for trait in traits], effort)
        if tries and VALUE_TRAITS.keys() >= set(traits):
            children = itertools.chain(children, other_values)
        for child in children:
            if seen.add(child):
                chosen.append(child)
            if seen.has(traits):
                break
    return chosen


def _offspring(sampler: Sampler, parents: list[list[Case]], tries: int) -> Iterator[Case]:
    """Yield cases in scope whose knobs (settings) are mixed from one parent of each list."""
    dice = sampler.dice
    for _ in range(tries):
        parent_knobs = [dice.pick(cases).knobs() for cases in parents]
        main_parent = dice.pick(parent_knobs)
        mixing = dice.pick((0.0, 0.3, 0.5, 1.0))
        geometry = parents[0][0].family.floors
        knobs = {}
        for name in main_parent:
            # Sizes and windows fit each other best when they come from one parent.
            if name in geometry and not dice.chance(mixing):
                knobs[name] = main_parent[name]
            else:
                knobs[name] = dice.pick(parent_knobs)[name]
        child = sampler.admit(knobs)
        if child is not None:
            yield child


def _with_other_values(sampler: Sampler, pool: Sequence[Case]) -> Iterator[Case]:
    """Yield one case of the pool with each value pattern in each float dtype.

    Some traits of the values occur together in just one pattern and dtype.
    """
    dtypes = [name for name in sampler.scope.declared.dtypes if name in FLOATS]
    # Short sums allow the widest range of values, and many elements show it.
    parent = min(
        pool, key=lambda case: (case.family.terms(case.p, case.shapes), abs(case.work - 500))
    )
    for pattern, dtype in itertools.product(PATTERNS, dtypes):
        if child := sampler.admit({**parent.knobs(), "pattern": pattern, "dtype": dtype}):
            yield child


class _Combinations:
    """The combinations of `order` traits that have occurred in some case."""

    def __init__(self, order: int) -> None:
        self._order = order
        # For all but one trait of a combination, the traits that have completed it.
        self._completions: dict[tuple[str, ...], set[str]] = defaultdict(set)

    def add(self, case: Case) -> bool:
        """Record the case, and return whether it has a combination that no earlier one had."""
        traits = case.traits
        is_new = False
        for part in itertools.combinations(sorted(traits), self._order - 1):
            if not traits <= self._completions[part]:
                self._completions[part] |= traits
                is_new = True
        return is_new

    def has(self, traits: tuple[str, ...]) -> bool:
        return traits[-1] in self._completions.get(traits[:-1], ())

    def has_part(self, part: tuple[str, ...]) -> bool:
        """Return whether this combination, which is one trait short, has occurred."""
        return part in self._completions
