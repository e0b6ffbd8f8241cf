"""Random cases around failing ones: inside a condition, or just outside one of its terms.

A finding claims that a bug shows when a condition holds, such as `padded and channels >= 8`.
Diagnosis runs these mutants to test that claim. A mutant is a parent case with a few of its knobs
(named settings) changed. A slot is one integer among the knobs.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from ...reference import InvalidParameter
from ...reports.condition import Compares, Condition, Term
from ..generators.family import Dice, Knobs
from ..generators.knobs import filled, read, slots, written
from ..ops.case import Case
from ..ops.conditions import meets
from .declaration import Declaration
from .mutations import repaired
from .neighbours import most_work_near, values_near
from .sampler import draw_knobs
from .scope import Scope, build

_DONORS = 200  # A mutant may borrow knobs from this many random cases.
_TRIES_FOR_A_MUTANT = 5  # Most tries fall on the wrong side of some term.
_FIRST_PARENTS = 24  # This many parents at the front of the list get half of the tries.
_LEAST_BISECTED = 32  # Below this, the values next to a size reach any bound soon enough.
_MOST_AXES = 6  # A longer list is no shape, so it can grow without multiplying the work.
# These steps lead from the number in a comparison to the nearest values that break it.
_STEPS_ACROSS = {">=": (-1,), "<=": (1,), "==": (-1, 1)}


class Mutator:
    """Makes mutants for one bug, none of them much more work than its simplest failing case."""

    def __init__(self, simplest: Case, declared: Declaration, seed: int = 0) -> None:
        self._op = simplest.op
        self._family = simplest.family
        self._most_work = most_work_near(simplest)
        self._dice = Dice("mutants", seed)
        scope = Scope(declared)
        self._random_knobs = [draw_knobs(scope, self._op, self._dice) for _ in range(_DONORS)]
        # For a term, the changes that have taken a case across it.
        self._crossings: dict[Term, list[Knobs]] = defaultdict(list)

    def inside(self, condition: Condition, parents: Sequence[Case], count: int) -> list[Case]:
        """Return up to `count` mutants that meet the condition. Each has two changes."""
        mutants = (
            self._mutant(parent, self._change(parent) | self._change(parent))
            for parent in self._pick_parents(parents, count)
        )
        meeting = (case for case in mutants if case and meets(case, condition))
        return list(itertools.islice(meeting, count))

    def unrelated(self, count: int) -> list[Case]:
        """Return up to `count` cheap random cases, which owe nothing to a failing one."""
        cases = (build(self._op, knobs) for knobs in self._dice.shuffled(self._random_knobs))
        cheap = (case for case in cases if case and case.effort <= self._most_work)
        return list(itertools.islice(cheap, count))

    def near_misses(
        self,
        condition: Condition,
        term: Term,
        parents: Sequence[Case],
        donors: Sequence[Case],
        count: int,
    ) -> list[Case]:
        """Return up to `count` mutants that meet all of the condition but this term.

        The parents meet all of it. The donors are near misses, whose knobs may be borrowed.
        """
        crossings = self._crossings[term]
        rest = condition.without(term)
        misses: list[Case] = []
        for parent in self._pick_parents(parents, count):
            is_new = not crossings or self._dice.chance(0.5)
            change = self._change(parent, donors, term) if is_new else self._dice.pick(crossings)
            case = self._mutant(parent, change)
            if case and not meets(case, Condition((term,))) and meets(case, rest):
                misses.append(case)
                if is_new:
                    crossings.append(change)
            if len(misses) == count:
                break
        return misses

    def _pick_parents(self, parents: Sequence[Case], count: int) -> Iterator[Case]:
        """Yield a cheap parent for each try at `count` mutants, favouring the first parents."""
        cheap = [case for case in parents if case.effort <= self._most_work]
        if cheap:
            for _ in range(_TRIES_FOR_A_MUTANT * count):
                yield self._dice.pick(cheap[:_FIRST_PARENTS] if self._dice.chance(0.5) else cheap)

    def _mutant(self, parent: Case, change: Knobs) -> Case | None:
        """Return the parent with this change and new values, if that is valid and cheap."""
        dice = self._dice
        knobs = {**parent.knobs(), "seed": dice.seed()}
        if dice.chance(0.3):
            knobs["pattern"] = dice.pick((dice.pick(self._random_knobs)["pattern"], "uniform"))
        knobs |= change
        case = build(self._op, knobs, parent.is_degenerate) or repaired(parent, knobs)
        try:
            # A finding may store the mutant's id, so that id has to be valid when it is read.
            return case.validated() if case and case.effort <= self._most_work else None
        except InvalidParameter:
            return None

    def _change(self, parent: Case, donors: Sequence[Case] = (), term: Term | None = None) -> Knobs:
        """Return new values for a few knobs: a donor's, or a step away from the parent's."""
        dice = self._dice
        before = parent.knobs()
        donor = (
            dice.pick(donors).knobs()
            if donors and dice.chance(0.6)
            else dice.pick(self._random_knobs)
        )
        differing = [name for name in before if name != "seed" and donor.get(name) != before[name]]
        grafts = dice.pick((0, 0, 0, 1, 1, 2, 3, len(differing) // 2))
        knobs = before | {name: donor.get(name) for name in dice.shuffled(differing)[:grafts]}
        for _ in range(dice.pick((0, 0, 1) if grafts else (1, 1, 2))):
            knobs = self._with_a_step(knobs, term)
        if dice.chance(0.15):
            knobs = self._with_a_factor_moved(knobs)
        if not parent.layout and dice.chance(0.2):
            knobs = self._with_a_list_resized(knobs, term)
        return {name: value for name, value in knobs.items() if value != before[name]}

    def _with_a_step(self, knobs: Knobs, term: Term | None) -> Knobs:
        """Move one slot to a nearby value, or to just across the bound in `term`."""
        dice = self._dice
        places = list(slots(knobs, self._family))
        if not places:
            return knobs
        slot = dice.pick(places)
        current = read(knobs, slot)
        floor = self._family.floors[slot[0]]
        values = values_near(current, floor if current >= floor else 3 * current)
        value = dice.pick(values[:2] if dice.chance(0.4) else values)
        if current > _LEAST_BISECTED and dice.chance(0.4):
            # Steps of every scale close in on a large bound in a few rounds.
            value = current - (current >> dice.between(1, current.bit_length() - 1))
        if isinstance(term, Compares) and isinstance(term.other, int) and dice.chance(0.3):
            value = term.other + dice.pick(_STEPS_ACROSS.get(term.relation, (1,)))
        return filled(knobs, slot[0], value) if dice.chance(0.2) else written(knobs, slot, value)

    def _with_a_list_resized(self, knobs: Knobs, term: Term | None) -> Knobs:
        """Cut or repeat the entries of a list, such as the indices or the axes of a shape."""
        dice = self._dice
        lists = [
            name for name in self._family.floors if isinstance(knobs[name], tuple) and knobs[name]
        ]
        if not lists:
            return knobs
        name = dice.pick([*lists, max(lists, key=lambda name: len(knobs[name]))])
        length = len(knobs[name])
        lengths = [length - 1, length + 1]
        if length > _MOST_AXES:
            lengths += [length // 2, 2 * length, 4 * length]
            if isinstance(term, Compares) and isinstance(term.other, int):
                lengths += [term.other - 1, term.other + 1]
        length = min(max(dice.pick(lengths), 0), self._most_work)
        return {**knobs, name: tuple(itertools.islice(itertools.cycle(knobs[name]), length))}

    def _with_a_factor_moved(self, knobs: Knobs) -> Knobs:
        """Divide the largest slot by a factor, and multiply another slot by it.

        This roughly keeps their product, and so tells a bound on the product from one on a size.
        """
        places = list(slots(knobs, self._family))
        largest = max(places, key=partial(read, knobs), default=None)
        if largest is None or (size := read(knobs, largest)) < 4:
            return knobs
        factor = self._dice.pick((2, 3, math.isqrt(size), size // 2))
        same_knob = [slot for slot in places if slot[0] == largest[0]]
        receiver = self._dice.pick(3 * same_knob + places)
        knobs = written(knobs, largest, size // factor + 1)
        return written(knobs, receiver, max(read(knobs, receiver), 1) * factor)
