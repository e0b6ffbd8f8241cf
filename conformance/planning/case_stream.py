"""The cases of one op: an endless sequence of parts, each a function of the seed alone.

The opening cases come first. Together they have the pairs of traits (named facts about a case, such
as `padded`), so that any budget starts with those. Then parts of planned variations (see
`variations.py`) and parts of random cases take turns.

Knobs are the named settings from which a case is built. Anchors are cases that are known to be in
the backend's scope, from which the sampler makes more. A twin is a near copy that runs right after
its original, to expose a cache whose key leaves something out. An echo is the same call again, with
other values, and often another view or call form. Planned cases are mostly plain but for their
sizes, so their echoes are where a size meets a special value, a view or a second call.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ...reference import InvalidParameter
from ..generators.family import Dice, Knobs
from ..ops.case import Case
from ..ops.case_id import fields_of
from ..ops.patterns import PATTERNS
from ..ops.table import OPS
from .huge_cases import HugeCases, huge_cases
from .left_out import LeftOut, left_out
from .levels import Level, hand_of
from .pairwise import covering
from .sampler import Sampler, echo_of, find_anchors
from .scope import Scope, build, if_valid, varied
from .variations import SOURCES, Planned, planned

_CASES_PER_RANDOM_PART = 100
# A float16 accumulator has no useful error bound for a sum of this many terms or more.
_LONGEST_HALF_SUM = 8_000


class Part(NamedTuple):
    """Names a batch of cases, which any process can build without building those before it."""

    kind: str  # "random", or a key of SOURCES
    number: int


@dataclass
class Survey:
    """What is known of an op's scope before any case runs."""

    anchors: list[Case]  # empty if no case in scope was found
    opening: list[Case]
    left_out: LeftOut  # what the backend's `supports` rules out
    finite_parts: dict[str, int]  # the number of parts that each planned source has

    def cases(
        self, make: Callable[[Iterator[Part]], Iterable[list[Case]]], budget: int | None
    ) -> Iterator[Case]:
        """Return the opening cases, and then those that `make` builds for each part.

        There are more than the budget, to make up for cases that are refused or skipped.
        """
        cases = itertools.chain(self.opening, itertools.chain.from_iterable(make(self.parts())))
        return itertools.islice(cases, None if budget is None else 4 * budget + 1_000)

    def parts(self) -> Iterator[Part]:
        """Yield the parts without end: in each turn, a random one and one of each source."""
        if not self.anchors:
            return
        for number in itertools.count():
            turn = [
                Part(kind, number) for kind, count in self.finite_parts.items() if number < count
            ]
            # Random cases go before the large ones, so that a short budget has some too.
            turn.insert(2, Part("random", number))
            yield from turn


class CaseStream:
    """Builds the cases of one op, for a scope, a level and a seed."""

    def __init__(self, scope: Scope, op: str, level: Level, seed: int) -> None:
        self.scope = scope
        self.op = op
        self.level = level
        self.seed = seed
        self._hand = hand_of(op, scope.declared.ops)

    def survey(self) -> Survey:
        """Explore the op's scope, choose the opening cases and count the planned parts."""
        dice = Dice(self.seed, self.op, "survey")
        anchors = find_anchors(self.scope, self.op, dice)
        if not anchors:
            return Survey([], [], LeftOut([]), {})
        sampler = Sampler(self.scope, self.op, anchors, dice)
        pool_size = sampler.fewer_if_large(self.level.pool)
        pool = [*anchors, *(sampler.next() for _ in range(pool_size))]
        breeding = sampler.fewer_if_large(self.level.breeding)
        opening = covering(sampler, pool, self.level.order, breeding)
        declared = self.scope.declared
        is_wanted = {"invalid": declared.validates, "longest": declared.max_work}
        part_counts = {
            kind: math.ceil(len(planned(self.op, self.level, kind)) / source.part_size)
            for kind, source in SOURCES.items()
            if is_wanted.get(kind, True)
        }
        return Survey(
            anchors, opening, left_out(self.scope, self.op, [*opening, *pool], dice), part_counts
        )

    def part(self, part: Part, anchors: Sequence[Case]) -> list[Case]:
        """Build the cases of one part. A plan that gives no case in scope is passed over."""
        sampler = Sampler(self.scope, self.op, anchors, Dice(self.seed, self.op, *part))
        if part.kind == "random":
            return self._random(sampler, _CASES_PER_RANDOM_PART // self._hand.hands)
        source = SOURCES[part.kind]
        start = part.number * source.part_size
        plans = planned(self.op, self.level, part.kind)[start : start + source.part_size]
        if source.is_shared:
            plans = plans[self._hand.number :: self._hand.hands]
        cases = []
        for plan in plans:
            case = self._case_for(sampler, plan, degenerate=part.kind == "degenerate")
            if case is None:
                continue
            cases.append(case)
            if plan.twin and (twin := self.scope.admit(self.op, case.knobs() | plan.twin)):
                cases.append(twin)
            elif case.has_elements and sampler.dice.chance(self._odds_of_an_echo(part, case)):
                echo = echo_of(case, self.scope.declared, sampler.dice)
                cases += [echo] if echo and self.scope.allows(echo) else []
            if case.is_degenerate or case.invalid:
                # An ordinary case follows, to show any state that the odd call has spoiled.
                # It shares that call's seed, as a twin does.
                cases.append(replace(sampler.next(), seed=case.seed, pattern="uniform"))
        return cases

    def huge_cases(self, anchors: Sequence[Case]) -> HugeCases:
        """Build the op's very large cases, which are no part of `cases`."""
        dice = Dice(self.seed, self.op, "huge")
        return huge_cases(self.scope, self.op, anchors, dice, self.level.huge_rounds)

    def cases(self, budget: int | None = None) -> Iterator[Case]:
        """Return the op's cases in order, all built in this process."""
        survey = self.survey()
        cases = survey.cases(partial(map, partial(self.part, anchors=survey.anchors)), budget)
        return filter(self.scope.declared.is_selected, cases)

    def _odds_of_an_echo(self, part: Part, case: Case) -> float:
        is_affordable = case.work <= self.level.echo_work
        return SOURCES[part.kind].echoes if is_affordable else 0

    def _case_for(self, sampler: Sampler, plan: Planned, degenerate: bool) -> Case | None:
        """Apply the plan's variation to random cases, and return the first usable result."""
        bases: list[Case] = []
        for limit in plan.most_work or (sampler.limit,):
            for attempt in range(plan.tries):
                if attempt == len(bases):
                    bases.append(sampler.next())
                for case in varied(self.op, plan.variation, bases[attempt].knobs(), degenerate):
                    if case.work > limit or _is_unbounded_half_sum(case):
                        continue
                    if self.scope.allows(case):
                        return case
        return None

    def _random(self, sampler: Sampler, count: int) -> list[Case]:
        """Return at least `count` random cases.

        Some are followed by a twin, or repeated, to show what a backend remembers between calls.
        """
        dice = sampler.dice
        cases = [sampler.next()]
        while len(cases) < count:
            case = sampler.next()
            twins = self._twins(case, dice.pick(cases), dice) if dice.chance(0.25) else ()
            in_scope = (twin for twin in twins if twin and self.scope.allows(twin))
            cheap = (twin for twin in in_scope if twin.work <= sampler.limit)
            cases += [case, *itertools.islice(cheap, 1)]
            if dice.chance(0.02):
                cases.append(dice.pick(cases[-4:]))
        return cases

    def _twins(self, case: Case, donor: Case, dice: Dice) -> Iterator[Case | None]:
        """Yield cases that differ from `case` in the op, in one parameter or in a knob or two.

        New values come from `donor`. None stands for an attempt that gave no valid case.
        """
        knobs = case.knobs()
        donor_knobs = donor.knobs()
        if dice.chance(0.1):
            siblings = [
                op for op in self.scope.declared.ops if OPS[op].family.params is type(case.p)
            ]
            sibling = dice.pick(siblings)
            family = OPS[sibling].family
            has_its_knobs = family.floors.keys() <= knobs.keys()
            if has_its_knobs and all(
                knobs[name] in values for name, values in family.options.items()
            ):
                yield build(sibling, knobs)
        if dice.chance(0.3):
            for rearranged in dice.shuffled(_rearrangements(knobs, case.family.floors)):
                # A mask that takes the place of a shape could give it any number of axes.
                twin = build(self.op, rearranged)
                yield twin if twin and len(twin.shapes[0]) == len(case.shapes[0]) else None
        if dice.chance(0.5) and type(donor.p) is type(case.p):
            # The raw shape stays, even where the layout changes.
            for name, value in dice.shuffled(fields_of(donor.p).items()):
                if value != getattr(case.p, name) and donor.op == case.op:
                    yield _with_parameter(case, name, value)
        if donor.op == case.op:
            for name in dice.shuffled(knobs):
                if knobs[name] != donor_knobs[name]:
                    yield build(self.op, {**knobs, name: donor_knobs[name]})


def with_other_values(cases: Iterable[Case], repeats: int) -> Iterator[Case]:
    """Yield each case `repeats` times: first as it is, and then with other values.

    This suits a kernel that is compiled for each shape and setting, and is quick after that.
    """
    for case in cases:
        yield case
        if repeats > 1:
            dice = Dice(case.seed, "values")
            for _ in range(repeats - 1):
                yield replace(case, pattern=dice.pick(list(PATTERNS)), seed=dice.seed())


def _is_unbounded_half_sum(case: Case) -> bool:
    """Return whether the case may sum so many terms in float16 that it cannot be judged."""
    if case.dtype != "float16" or case.p.profile.half_sums != "native":
        return False
    op = OPS[case.op]
    arithmetic = op.arithmetic(case.p)
    adds = arithmetic.adds or (op.backward and arithmetic.linear)
    return adds and case.family.terms(case.p, case.shapes) >= _LONGEST_HALF_SUM


def _rearrangements(knobs: Knobs, floors: Mapping[str, int]) -> Iterator[Knobs]:
    """Yield the knobs with one tuple reversed, or with two tuples swapped.

    A cache key that is made of sums or products cannot tell these from the original.
    """
    tuples = {name: knobs[name] for name in floors if isinstance(knobs[name], tuple)}
    for name, value in tuples.items():
        if value != value[::-1]:
            yield {**knobs, name: value[::-1]}
    for first, second in itertools.pairwise(tuples):
        if floors[first] == floors[second] and tuples[first] != tuples[second]:
            yield {**knobs, first: tuples[second], second: tuples[first]}


def _with_parameter(case: Case, name: str, value: object) -> Case | None:
    """Return the case with one parameter replaced, or None if that is invalid."""
    try:
        p = case.family.resolved(replace(case.p, **{name: value}), case.shapes)
        twin = if_valid(replace(case, p=p))
    except InvalidParameter:
        return None
    # Rebuilding the case from its knobs keeps dependent parameters consistent.
    return twin and build(case.op, twin.knobs())
