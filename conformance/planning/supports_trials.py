"""Asks `supports` about cases that are built to explore its limits, or to refute a guess.

`left_out.py` makes the guesses: conditions under which the backend seems to refuse a case. No
kernel runs here. A case is built from knobs, its named settings. A slot is one integer among them,
and a knob's floor is its simplest value. A measure is a named number of a case, such as `channels`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress

from ...reference.arrays import ALL_DTYPES, LAYOUTS
from ...reference.geometry import span
from ...reports.condition import Compares, Condition, Has, Term
from ..generators.family import Dice, Knobs
from ..generators.knobs import filled, read, slots, written
from ..ops.case import Case
from ..ops.conditions import Table, meets
from ..ops.measures import measures_of
from ..ops.traits import RANKS
from .mutations import repaired
from .sampler import draw_knobs
from .scope import Scope, build, varied

DRAWS = 100  # The exploration starts with this many random cases.
ACCEPTED = 60  # The trials start with this many given cases. A guess is checked against all.
_TINY_DRAWS = 60  # This many tiny cases follow, if anything was refused.
_WALKS = 5  # A guess must survive this many walks from a refused case towards an accepted one.
_MOST_INPUTS = 1_000  # No walk starts from a case with more, since each step builds all shapes.
# These values lie just past common limits, and at those of 8 and 16 bits.
_LARGEST = 65_537
_LARGE_VALUES = (17, 256, 257, _LARGEST - 1, _LARGEST)
_BISECTION_STEPS = [1 << power for power in range(16, -1, -1)]
# These optional features are guessed first, since other terms often only follow from them.
_FEATURES = ("padded", "cropped", "dilated", "ceil_mode", "exclude_pad")


class Trials:
    """Builds cases, and sorts them by what `supports` says."""

    def __init__(self, scope: Scope, op: str, given: Sequence[Case], dice: Dice) -> None:
        self.scope = scope
        self.accepted = list(given[:: len(given) // ACCEPTED + 1])
        self.refused: list[Case] = []
        self.without_bound: set[str] = set()  # measures whose limit moves with another setting
        self._op = op
        self._dice = dice
        self._given = Table(given)
        self._family = given[0].family

    def explore(self) -> None:
        """Ask about random cases, about a large value in each knob, and about tiny cases."""
        dice = self._dice
        for _ in range(DRAWS):
            fresh = draw_knobs(self.scope, self._op, dice)
            if not self._ask(build(self._op, fresh)):
                # One limit may hide another, so try a few of its knobs in an accepted case.
                borrowed = {name: value for name, value in fresh.items() if dice.chance(0.3)}
                self._ask(build(self._op, dice.pick(self.accepted).knobs() | borrowed))
        parent = self._simplest(Condition())
        knobs = parent.knobs()
        for name in self._family.floors:
            for value in _LARGE_VALUES:
                self._ask(_changed(parent, filled(knobs, name, value)))
        for rung in self._family.rungs(_LARGEST):
            self._ask(next(varied(self._op, rung, knobs), None))
        if self.refused and self._family.options:
            for _ in range(_TINY_DRAWS):
                self._ask(self._build_if_dtype_fits(self._tiny(dice.pick(self.accepted).knobs())))

    def _tiny(self, knobs: Knobs) -> Knobs:
        """Return the knobs with small numbers and any options. Odd geometry is common there."""
        for name, floor in self._family.floors.items():
            knobs = filled(knobs, name, floor + self._dice.pick((0, 0, 1, 1, 2)))
        options = self._family.options
        return knobs | {name: self._dice.pick(values) for name, values in options.items()}

    def try_to_refute(self, guess: Condition) -> None:
        """Look for a case that meets the guess and that `supports` accepts, and record it."""
        start = len(self.accepted)
        self.accepted += _meeting(self._given, guess)[:ACCEPTED]
        last = guess.terms[-1]
        if isinstance(last, Compares) and is_bound(last):
            self._seek_extreme(guess.without(last), last.measure, 1 if last.relation == ">" else -1)
        if any(meets(case, guess) for case in self.accepted[start:]):
            return
        witnesses = _meeting(Table(self.refused, with_values=False), guess)
        witnesses = [case for case in witnesses if len(case.shapes) <= _MOST_INPUTS]
        if not witnesses:
            return
        # A setting is refused for its own sake far more often than what only follows from it.
        is_one_setting = len(guess.terms) == 1 and is_setting(last)
        for _ in range(2 if is_one_setting else _WALKS):
            case = self._walk(self._dice.pick(witnesses), self._dice.pick(self.accepted), guess)
            near = (
                nearby for nearby in self._nearby_cases(case) if nearby and meets(nearby, guess)
            )
            if self._ask(case) or any(map(self._ask, filter(self.scope.supports, near))):
                if isinstance(last, Compares) and is_bound(last):
                    self.without_bound.add(last.measure)
                return

    def _nearby_cases(self, case: Case) -> Iterator[Case | None]:
        """Yield the case with another option, or more room: a limit may be relative to those."""
        knobs = case.knobs()
        for name, options in self._family.options.items():
            others = (option for option in options[:3] if option != knobs[name])
            yield from (self._build_if_dtype_fits({**knobs, name: option}) for option in others)
        room = 2 * max((read(knobs, slot) for slot in slots(knobs, self._family)), default=0) + 1
        if room < _LARGEST:
            for slot in slots(knobs, self._family):
                yield _changed(case, written(knobs, slot, room))

    def _build_if_dtype_fits(self, knobs: Knobs) -> Case | None:
        case = build(self._op, knobs)
        return case if case and case.dtype in case.dtypes else None

    def _ask(self, case: Case | None) -> bool:
        """Ask `supports` about a case, record the answer, and return whether it was accepted."""
        if case is None or case.dtype not in case.dtypes:
            return False
        is_accepted = self.scope.supports(case)
        (self.accepted if is_accepted else self.refused).append(case)
        return is_accepted

    def _walk(self, case: Case, parent: Case, guess: Condition) -> Case:
        """Return the case made ever more like the parent, while it meets the guess."""
        target = parent.knobs()
        knobs = case.knobs()
        names = [
            name for name in knobs if name not in ("pattern", "seed", "view", "form", "invalid")
        ]
        # Each knob is tried twice, since one may have to wait for another, as a size does for
        # the kernel.
        for name in self._dice.shuffled(names) * 2:
            if knobs[name] == target[name]:
                continue
            nearer = self._build_if_dtype_fits({**knobs, name: target[name]})
            if nearer and meets(nearer, guess):
                case = nearer
                knobs = case.knobs()
                if self.scope.supports(case):
                    break
        return case

    def _simplest(self, context: Condition) -> Case:
        """Return a small accepted case that meets the context."""
        cases = _meeting(Table(self.accepted, with_values=False), context)
        case = min(cases, key=lambda case: (not case.has_elements, case.work))
        for name, floor in self._family.floors.items():
            simpler = build(self._op, filled(case.knobs(), name, floor))
            if simpler and simpler.has_elements and meets(simpler, context) and self._ask(simpler):
                case = simpler
        return case

    def _seek_extreme(self, context: Condition, measure: str, sign: int) -> None:
        """Look for the accepted cases with the most of a measure (`sign` 1) or the least (-1).

        The search starts from a simple case and from the most extreme one so far. If the second
        gets more than twice as high, the limit depends on another setting, and is no plain bound.
        """

        def extent(case: Case | None) -> float:
            value = measures_of(case).get(measure) if case else None
            return sign * value if isinstance(value, int) else -math.inf

        cases = _meeting(Table(self.accepted, with_values=False), context)
        reached = []
        for parent in (self._simplest(context), max(cases, key=extent)):
            start = len(self.accepted)
            knobs = parent.knobs()
            # Each entry of a knob alone, and all together: the scope may want them equal.
            writers: list[tuple[Callable[[int], Knobs], int]] = []
            for slot in slots(knobs, self._family):
                writers.append((partial(written, knobs, slot), read(knobs, slot)))
                if slot[1] == 1:
                    writers.append((partial(filled, knobs, slot[0]), read(knobs, slot)))
            for write, value in writers:
                if extent(_changed(parent, write(value + sign))) > extent(parent):
                    self._bisect(parent, write, value, sign)
            reached.append(max(map(extent, [parent, *self.accepted[start:]])))
        if sign > 0 and 2 * reached[0] < reached[1]:
            self.without_bound.add(measure)

    def _bisect(self, parent: Case, write: Callable[[int], Knobs], value: int, sign: int) -> None:
        """Move one value in the direction of `sign` for as long as `supports` accepts the case.

        The steps are powers of two, so that a scope of whole tiles is bisected too.
        """
        for step in _BISECTION_STEPS:
            further = value + sign * step
            if further >= 0 and self._ask(_changed(parent, write(further))):
                value = further
        for hint in self.scope.declared.hints:
            if sign * hint > sign * value:
                self._ask(_changed(parent, write(hint)))


def _changed(parent: Case, knobs: Knobs) -> Case | None:
    """Return the case of these knobs. An axis whose window has grown may grow with it."""
    if {"kernel", "dilation", "size"} <= knobs.keys() and build(parent.op, knobs) is None:
        spans = map(span, knobs["kernel"], knobs["dilation"])
        knobs = {**knobs, "size": tuple(map(max, knobs["size"], spans))}
    return repaired(parent, knobs)


def _meeting(table: Table, condition: Condition) -> list[Case]:
    return list(compress(table.cases, table.meeting(condition)))


def is_bound(term: Compares) -> bool:
    """Return whether the term says that a measure is above or below a number."""
    return term.relation in ("<", ">") and isinstance(term.other, int)


def is_setting(term: Term) -> bool:
    """Return whether the term is a choice of the caller's, which no other choice brings about."""
    return is_feature(term) or str(term) in (*ALL_DTYPES, *LAYOUTS, *RANKS)


def is_feature(term: Term) -> bool:
    """Return whether the term says that an optional feature, such as padding, is used."""
    return isinstance(term, Has) and term.traits[0] in _FEATURES
