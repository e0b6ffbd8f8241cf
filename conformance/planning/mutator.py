"""Random cases around failing ones: inside a condition, or just outside one of its terms."""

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

_DONORS = 200  # random cases, whose knobs a mutant may borrow
_TRIES_FOR_A_MUTANT = 5  # most fall on the wrong side of some term
_FIRST_PARENTS = 24
_LEAST_BISECTED = 32  # below this, the values next to a size reach any bound soon enough
_MOST_AXES = 6  # a longer list is no shape, so it can grow without multiplying the work
# From the number in a comparison to the nearest ones that break it.
_STEPS_ACROSS = {">=": (-1,), "<=": (1,), "==": (-1, 1)}


class Mutator:
    def __init__(self, simplest: Case, declared: Declaration, seed: int = 0) -> None:
        self._op = simplest.op
        self._family = simplest.family
        self._most_work = most_work_near(simplest)
        self._dice = Dice("mutants", seed)
        scope = Scope(declared)
        self._fresh = [draw_knobs(scope, self._op, self._dice) for _ in range(_DONORS)]
        # For a term, the changes that have taken a case across it.
        self._crossings: dict[Term, list[Knobs]] = defaultdict(list)

    def inside(self, condition: Condition, parents: Sequence[Case], count: int) -> list[Case]:
        """Return up to `count` mutants that meet the condition. Each has two changes."""
        mutants = (
            self._mutant(parent, self._change(parent) | self._change(parent))
            for parent in self._some(parents, count)
        )
        meeting = (case for case in mutants if case and meets(case, condition))
        return list(itertools.islice(meeting, count))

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
        found: list[Case] = []
        for parent in self._some(parents, count):
            is_new = not crossings or self._dice.chance(0.5)
            change = self._change(parent, donors, term) if is_new else self._dice.pick(crossings)
            case = self._mutant(parent, change)
            if case and not meets(case, Condition((term,))) and meets(case, rest):
                found.append(case)
                if is_new:
                    crossings.append(change)
            if len(found) == count:
                break
        return found

    def _some(self, parents: Sequence[Case], count: int) -> Iterator[Case]:
        """Yield a parent for each try. Half of the time it is one of the first."""
        cheap = [case for case in parents if case.work <= self._most_work]
        if cheap:
            for _ in range(_TRIES_FOR_A_MUTANT * count):
                yield self._dice.pick(cheap[:_FIRST_PARENTS] if self._dice.chance(0.5) else cheap)

    def _mutant(self, parent: Case, change: Knobs) -> Case | None:
        dice = self._dice
        knobs = {**parent.knobs(), "seed": dice.seed()}
        if dice.chance(0.3):
            knobs["pattern"] = dice.pick((dice.pick(self._fresh)["pattern"], "uniform"))
        knobs |= change
        case = build(self._op, knobs, parent.is_degenerate) or repaired(parent, knobs)
        try:
            # A signature may keep it, so its id has to read back.
            return case.validated() if case and case.work <= self._most_work else None
        except InvalidParameter:
            return None

    def _change(self, parent: Case, donors: Sequence[Case] = (), term: Term | None = None) -> Knobs:
        """Return new values for a few knobs: a donor's, or a step away from the parent's."""
        dice = self._dice
        before = parent.knobs()
        donor = dice.pick(donors).knobs() if donors and dice.chance(0.6) else dice.pick(self._fresh)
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
        dice = self._dice
        if not (places := list(slots(knobs, self._family))):
            return knobs
        slot = dice.pick(places)
        now = read(knobs, slot)
        floor = self._family.floors[slot[0]]
        values = values_near(now, floor if now >= floor else 3 * now)
        value = dice.pick(values[:2] if dice.chance(0.4) else values)
        if now > _LEAST_BISECTED and dice.chance(0.4):
            # Steps of every scale close in on a large bound in a few rounds.
            value = now - (now >> dice.between(1, now.bit_length() - 1))
        if isinstance(term, Compares) and isinstance(term.other, int) and dice.chance(0.3):
            value = term.other + dice.pick(_STEPS_ACROSS.get(term.relation, (1,)))
        return filled(knobs, slot[0], value) if dice.chance(0.2) else written(knobs, slot, value)

    def _with_a_list_resized(self, knobs: Knobs, term: Term | None) -> Knobs:
        """Cut or repeat the entries of a list, such as the indices or the axes of a shape."""
        dice = self._dice
        lists = [name for name in self._family.floors if isinstance(knobs[name], tuple)]
        if not (lists := [name for name in lists if knobs[name]]):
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
        """This keeps a product, and so tells a bound on it from a bound on one size."""
        places = list(slots(knobs, self._family))
        largest = max(places, key=partial(read, knobs), default=None)
        if largest is None or (size := read(knobs, largest)) < 4:
            return knobs
        factor = self._dice.pick((2, 3, math.isqrt(size), size // 2))
        of_its_knob = [slot for slot in places if slot[0] == largest[0]]
        other = self._dice.pick(3 * of_its_knob + places)
        knobs = written(knobs, largest, size // factor + 1)
        return written(knobs, other, max(read(knobs, other), 1) * factor)
