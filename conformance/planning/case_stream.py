"""The cases of one op: an endless sequence of parts, each a function of the seed alone.

The covering set comes first, so that any budget starts with the trait pairs. Then the planned
variations and random cases take turns.
"""

import itertools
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
from .left_out import LeftOut, left_out
from .levels import Level
from .pairwise import covering
from .sampler import Sampler, find_anchors
from .scope import Scope, build, if_valid
from .variations import SOURCES, Planned, planned

_RANDOM_PART = 100
_LONGEST_HALF_SUM = 8_000


class Part(NamedTuple):
    kind: str
    number: int


@dataclass
class Survey:
    """What is known of an op's scope before any case runs."""

    anchors: list[Case]
    opening: list[Case]
    left_out: LeftOut
    finite_parts: dict[str, int]

    def cases(
        self, make: Callable[[Iterator[Part]], Iterable[list[Case]]], budget: int | None
    ) -> Iterator[Case]:
        """More than the budget, to make up for those that are refused or skipped."""
        cases = itertools.chain(self.opening, itertools.chain.from_iterable(make(self.parts())))
        return itertools.islice(cases, None if budget is None else 4 * budget + 1_000)

    def parts(self) -> Iterator[Part]:
        for number in itertools.count() if self.anchors else ():
            turn = [
                Part(kind, number) for kind, count in self.finite_parts.items() if number < count
            ]
            # Before the large cases, so that a short budget has some of these too.
            turn.insert(2, Part("random", number))
            yield from turn


class CaseStream:
    def __init__(self, scope: Scope, op: str, level: Level, seed: int) -> None:
        self.scope, self.op, self.level, self.seed = scope, op, level, seed

    def survey(self) -> Survey:
        dice = Dice(self.seed, self.op, "survey")
        anchors = find_anchors(self.scope, self.op, dice)
        if not anchors:
            return Survey([], [], LeftOut([]), {})
        sampler = Sampler(self.scope, self.op, anchors, dice)
        pool = [*anchors, *(sampler.next() for _ in range(sampler.fewer_if_large(self.level.pool)))]
        breeding = sampler.fewer_if_large(self.level.breeding)
        opening = covering(sampler, pool, self.level.order, breeding)
        counts = {
            kind: -(-len(planned(self.op, self.level, kind)) // size)
            for kind, (_, size) in SOURCES.items()
            if kind != "invalid" or self.scope.declared.validates
        }
        return Survey(
            anchors, opening, left_out(self.scope, self.op, [*opening, *pool], dice), counts
        )

    def part(self, part: Part, anchors: Sequence[Case]) -> list[Case]:
        sampler = Sampler(self.scope, self.op, anchors, Dice(self.seed, self.op, *part))
        if part.kind == "random":
            return self._random(sampler, _RANDOM_PART)
        size, cases = SOURCES[part.kind][1], []
        for one in planned(self.op, self.level, part.kind)[part.number * size :][:size]:
            if case := self._varied(sampler, one, part.kind == "degenerate"):
                cases.append(case)
                twin = one.twin and self.scope.admit(self.op, case.knobs() | one.twin)
                cases += [twin] if twin else []
                if case.is_degenerate or case.invalid:
                    # To show what it has left behind. With its seed, as any twin has.
                    cases.append(replace(sampler.next(), seed=case.seed, pattern="uniform"))
        return cases

    def cases(self, budget: int | None = None) -> Iterator[Case]:
        survey = self.survey()
        cases = survey.cases(partial(map, partial(self.part, anchors=survey.anchors)), budget)
        return filter(self.scope.declared.is_selected, cases)

    def _varied(self, sampler: Sampler, plan: Planned, degenerate: bool) -> Case | None:
        bases: list[Case] = []
        for limit in plan.most_work or (sampler.limit,):
            for attempt in range(plan.tries):
                if attempt == len(bases):
                    bases.append(sampler.next())
                for knobs in plan.variation(bases[attempt].knobs()):
                    case = build(self.op, knobs, degenerate)
                    if case is not None and case.work <= limit and self._is_worth_a_rung(case):
                        return case
        return None

    def _is_worth_a_rung(self, case: Case) -> bool:
        """Not a sum so long that float16, where it may be the accumulator, gives it no bound."""
        op, native = OPS[case.op], case.p.profile.half_sums == "native"
        adds = op.arithmetic(case.p).adds or (op.backward and op.arithmetic(case.p).linear)
        terms = case.family.terms(case.p, case.shapes) if native and adds else 0
        return (case.dtype != "float16" or terms < _LONGEST_HALF_SUM) and self.scope.allows(case)

    def _random(self, sampler: Sampler, count: int) -> list[Case]:
        """Some cases are followed by a twin, or repeated, to show what a backend remembers."""
        cases = [sampler.next()]
        while len(cases) < count:
            case, dice = sampler.next(), sampler.dice
            twins = self._twins(case, dice.pick(cases), dice) if dice.chance(0.25) else ()
            in_scope = (twin for twin in twins if twin and self.scope.allows(twin))
            cheap = (twin for twin in in_scope if twin.work <= sampler.limit)
            cases += [case, *itertools.islice(cheap, 1)]
            if dice.chance(0.02):
                cases.append(dice.pick(cases[-4:]))
        return cases

    def _twins(self, case: Case, donor: Case, dice: Dice) -> Iterator[Case | None]:
        """Cases that differ from `case` in one parameter, one knob or the op."""
        knobs, theirs = case.knobs(), donor.knobs()
        if dice.chance(0.1):
            siblings = [
                op for op in self.scope.declared.ops if OPS[op].family.params is type(case.p)
            ]
            sibling = dice.pick(siblings)
            family = OPS[sibling].family
            fits = family.floors.keys() <= knobs.keys()
            if fits and all(knobs[name] in some for name, some in family.options.items()):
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
        for name in dice.shuffled(knobs if donor.op == case.op else ()):
            if knobs[name] != theirs[name]:
                yield build(self.op, {**knobs, name: theirs[name]})


def with_other_values(cases: Iterable[Case], repeats: int) -> Iterator[Case]:
    """For a kernel that is compiled for each shape and setting, and is quick after that."""
    for case in cases:
        yield case
        if repeats > 1:
            dice = Dice(case.seed, "values")
            for _ in range(repeats - 1):
                yield replace(case, pattern=dice.pick(list(PATTERNS)), seed=dice.seed())


def _rearrangements(knobs: Knobs, floors: Mapping[str, int]) -> Iterator[Knobs]:
    """The same numbers in other places, which a key made of sums or products cannot tell apart."""
    tuples = {name: knobs[name] for name in floors if isinstance(knobs[name], tuple)}
    for name, value in tuples.items():
        if value != value[::-1]:
            yield {**knobs, name: value[::-1]}
    for one, other in itertools.pairwise(tuples):
        if floors[one] == floors[other] and tuples[one] != tuples[other]:
            yield {**knobs, one: tuples[other], other: tuples[one]}


def _with_parameter(case: Case, name: str, value: object) -> Case | None:
    try:
        p = case.family.resolved(replace(case.p, **{name: value}), case.shapes)
        twin = if_valid(replace(case, p=p))
    except InvalidParameter:
        return None
    # Through the knobs, which keep what belongs together consistent.
    return twin and build(case.op, twin.knobs())
