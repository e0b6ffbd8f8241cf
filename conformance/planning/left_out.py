"""What `supports` rules out for an op, as conditions that were checked against it.

A guess is the plainest condition that many refused cases meet, and no accepted case. Cases that
meet the guess are then built as near to accepted cases as they can be. If `supports` takes one,
the next guess has to account for that case too.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...reference.arrays import ALL_DTYPES, LAYOUTS, Array
from ...reference.geometry import span
from ...reports.condition import Compares, Condition, Has, Lacks, Parameter, Relation, Term
from ..generators.family import Dice, Knobs
from ..generators.knobs import filled, read, slots, written
from ..ops.case import Case
from ..ops.case_id import as_json
from ..ops.conditions import Table, is_about_values, meets
from ..ops.measures import DERIVED, measures_of
from ..ops.traits import RANKS
from .mutations import repaired
from .sampler import Sampler, draw_knobs, find_anchors
from .scope import Scope, build

_DRAWS = 100
_TINY_DRAWS = 60
_ACCEPTED = 60  # of the given cases; a guess is checked against the others too
_MOST_GUESSES = 16
_MOST_CONDITIONS = 8
_LEAST_SHARE = 0.15  # of the refusals that are left, which a guess must explain
_LEAST_FOR_A_PAIR = 6  # refusals
_WALKS = 5
_MOST_INPUTS = 1_000  # of a case to walk from, since each step builds all their shapes
_LARGEST = 65_537
_LARGE_VALUES = (17, 256, 257, _LARGEST - 1, _LARGEST)
_STEPS = [1 << power for power in range(16, -1, -1)]
_EXACT = 2**53  # a table holds floats, and the end of a slice may be any 64-bit integer
_TILES = (2, 4, 8, 16)
# These come first, since other terms often only follow from them.
_PLAIN = ("padded", "cropped", "dilated", "ceil_mode", "exclude_pad")
_RELATED = (("kernel", "stride"), ("kernel", "size"), ("output_size", "size"))


class LeftOut(NamedTuple):
    conditions: list[Condition]
    has_more: bool = False  # some refused cases meet none of the conditions

    @property
    def traits(self) -> set[str]:
        """Those that are ruled out whatever else a case has."""
        terms = (condition.terms[0] for condition in self.conditions if len(condition.terms) == 1)
        return {trait for term in terms if isinstance(term, Has) for trait in term.traits}


def left_out(scope: Scope, op: str, given: Sequence[Case], dice: Dice) -> LeftOut:
    """`given` is a fair sample of the cases in scope."""
    declared = scope.declared
    if not declared.is_choosy:
        return LeftOut([])
    if declared.flags:
        scope = Scope(replace(declared, only=(), skip=()), scope.supports)
        anchors = find_anchors(scope, op, dice) or given
        sampler = Sampler(scope, op, anchors, dice)
        given = [*given, *anchors, *(sampler.next() for _ in range(_ACCEPTED))]
    trials = _Trials(scope, op, given, dice)
    trials.explore()
    if not trials.refused:
        return LeftOut([])

    guesses = _Guesses(trials)
    conditions: list[Condition] = []
    for _ in range(_MOST_GUESSES):
        guess = guesses.best(conditions) if len(conditions) < _MOST_CONDITIONS else None
        if guess is None:
            break
        trials.try_to_refute(guess)
        guesses.update()
        # A case that was built against this guess may refute an earlier one.
        conditions = list(filter(guesses.stands, [*conditions, guess]))
    for condition in conditions[::-1]:
        others = [other for other in conditions if other != condition]
        is_needed = guesses.unexplained(others).sum() > guesses.unexplained(conditions).sum()
        if not (is_needed or _is_plain(condition.terms[0])):
            conditions = others
    has_more = bool(guesses.unexplained(conditions).any())
    return LeftOut(list(map(guesses.tightened, conditions)), has_more)


class _Trials:
    """Builds cases, and sorts them by what `supports` says."""

    def __init__(self, scope: Scope, op: str, given: Sequence[Case], dice: Dice) -> None:
        self.scope = scope
        self.accepted = list(given[:: len(given) // _ACCEPTED + 1])
        self.refused: list[Case] = []
        self.without_bound: set[str] = set()  # measures whose limit moves with another setting
        self._op = op
        self._dice = dice
        self._given = Table(given)
        self._family = given[0].family

    def explore(self) -> None:
        """Try random cases, and a large value in each place."""
        dice = self._dice
        for _ in range(_DRAWS):
            fresh = draw_knobs(self.scope, self._op, dice)
            if not self._ask(build(self._op, fresh)):
                # One limit may hide another, so try a few of its knobs in an accepted case.
                some = {name: value for name, value in fresh.items() if dice.chance(0.3)}
                self._ask(build(self._op, dice.pick(self.accepted).knobs() | some))
        parent = self._simplest(Condition())
        knobs = parent.knobs()
        for name in self._family.floors:
            for value in _LARGE_VALUES:
                self._ask(_changed(parent, filled(knobs, name, value)))
        for rung in self._family.rungs(_LARGEST):
            cases = filter(None, (build(self._op, changed) for changed in rung(knobs)))
            self._ask(next(cases, None))
        if self.refused and self._family.options:
            for _ in range(_TINY_DRAWS):
                self._ask(self._built(self._tiny(dice.pick(self.accepted).knobs())))

    def _tiny(self, knobs: Knobs) -> Knobs:
        """Return the knobs with small numbers and any options. Odd geometry is common there."""
        for name, floor in self._family.floors.items():
            knobs = filled(knobs, name, floor + self._dice.pick((0, 0, 1, 1, 2)))
        options = self._family.options
        return knobs | {name: self._dice.pick(values) for name, values in options.items()}

    def try_to_refute(self, guess: Condition) -> None:
        start = len(self.accepted)
        self.accepted += _meeting(self._given, guess)[:_ACCEPTED]
        last = guess.terms[-1]
        if isinstance(last, Compares) and _is_bound(last):
            self._push(guess.without(last), last.measure, 1 if last.relation == ">" else -1)
        if any(meets(case, guess) for case in self.accepted[start:]):
            return
        witnesses = _meeting(Table(self.refused, with_values=False), guess)
        witnesses = [case for case in witnesses if len(case.shapes) <= _MOST_INPUTS]
        if not witnesses:
            return
        # A setting is refused for its own sake far more often than what only follows from it.
        is_setting = len(guess.terms) == 1 and _is_setting(last)
        for _ in range(2 if is_setting else _WALKS):
            case = self._walk(self._dice.pick(witnesses), self._dice.pick(self.accepted), guess)
            near = (other for other in self._neighbours(case) if other and meets(other, guess))
            if self._ask(case) or any(map(self._ask, filter(self.scope.supports, near))):
                if isinstance(last, Compares) and _is_bound(last):
                    self.without_bound.add(last.measure)
                return

    def _neighbours(self, case: Case) -> Iterator[Case | None]:
        """Yield the case with another option, or more room: a limit may be relative to those."""
        knobs = case.knobs()
        for name, options in self._family.options.items():
            others = (option for option in options[:3] if option != knobs[name])
            yield from (self._built({**knobs, name: option}) for option in others)
        room = 2 * max((read(knobs, slot) for slot in slots(knobs, self._family)), default=0) + 1
        if room < _LARGEST:
            for slot in slots(knobs, self._family):
                yield _changed(case, written(knobs, slot, room))

    def _built(self, knobs: Knobs) -> Case | None:
        case = build(self._op, knobs)
        return case if case and case.dtype in case.dtypes else None

    def _ask(self, case: Case | None) -> bool:
        if case is None or case.dtype not in case.dtypes:
            return False
        is_accepted = self.scope.supports(case)
        (self.accepted if is_accepted else self.refused).append(case)
        return is_accepted

    def _walk(self, case: Case, parent: Case, guess: Condition) -> Case:
        """Return the case made ever more like the parent, while it meets the guess."""
        theirs = parent.knobs()
        knobs = case.knobs()
        names = [name for name in knobs if name not in ("pattern", "seed", "view", "invalid")]
        # Twice, since one knob may have to wait for another, as a size does for the kernel.
        for name in self._dice.shuffled(names) * 2:
            if knobs[name] == theirs[name]:
                continue
            nearer = self._built({**knobs, name: theirs[name]})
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

    def _push(self, context: Condition, measure: str, sign: int) -> None:
        """Look for the accepted cases that have the most of a measure, or the least."""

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
        """By powers of two, so that a scope of whole tiles is bisected too."""
        for step in _STEPS:
            further = value + sign * step
            if further >= 0 and self._ask(_changed(parent, write(further))):
                value = further
        for hint in self.scope.declared.hints:
            if sign * hint > sign * value:
                self._ask(_changed(parent, write(hint)))


class _Guesses:
    """The trials as matrices, with a row for each case."""

    def __init__(self, trials: _Trials) -> None:
        self._trials = trials
        cases = [*trials.accepted, *trials.refused]
        measures = {name: value for case in cases for name, value in measures_of(case).items()}
        self._measures = [name for name, value in measures.items() if isinstance(value, int)]
        self._terms = list(dict.fromkeys(_terms_for(trials, measures)))
        self._weights = np.array(list(map(_plainness, self._terms)))
        bounds = (Compares(name, ">", 0) for name in self._measures)
        self._bound_weights = np.array(list(map(_plainness, bounds)))
        self._accepted = _Rows(self._terms, self._measures)
        self._refused = _Rows(self._terms, self._measures)
        self.update()

    def update(self) -> None:
        self._accepted.catch_up(self._trials.accepted)
        self._refused.catch_up(self._trials.refused)

    def stands(self, condition: Condition) -> bool:
        last = condition.terms[-1]
        if (
            isinstance(last, Compares)
            and _is_bound(last)
            and last.measure in self._trials.without_bound
        ):
            return False
        return not self._accepted.meeting(condition).any()

    def tightened(self, condition: Condition) -> Condition:
        """Return it with its bound at the first value that was refused, if bisecting left a gap."""
        last = condition.terms[-1]
        if not (isinstance(last, Compares) and _is_bound(last)):
            return condition
        column = self._measures.index(last.measure)
        values = self._refused.values[self._refused.meeting(condition), column]
        bound = int(values.min()) - 1 if last.relation == ">" else int(values.max()) + 1
        return Condition((*condition.terms[:-1], Compares(last.measure, last.relation, bound)))

    def unexplained(self, conditions: Iterable[Condition]) -> Array:
        """Return for each refused case whether it meets none of the conditions."""
        marks = np.ones(len(self._refused.marks), bool)
        for condition in conditions:
            marks &= ~self._refused.meeting(condition)
        return marks

    def best(self, conditions: Sequence[Condition]) -> Condition | None:
        left = self.unexplained(conditions)
        if not left.any():
            return None
        for guess in (Condition((term,)) for term in self._terms if _is_plain(term)):
            if self.stands(guess) and (self._refused.meeting(guess) & left).any():
                return guess
        guesses = list(self._within(Condition(), left))
        # A pair fits by chance sooner than a single term, so it has to explain more.
        if max((score for score, _ in guesses), default=0) < _LEAST_SHARE * left.sum():
            for term in filter(_is_setting, self._terms):
                pairs = self._within(Condition((term,)), left)
                guesses += [
                    (score / 3, pair) for score, pair in pairs if score >= _LEAST_FOR_A_PAIR
                ]
        score, best = max(guesses, key=lambda guess: guess[0], default=(0, None))
        # Where no rule of this form fits, some guess still fits a few cases by chance.
        return best if score >= _LEAST_SHARE * left.sum() else None

    def _within(self, context: Condition, left: Array) -> Iterator[tuple[float, Condition]]:
        """Yield the best ways to add a term to the context, scored by the refusals explained."""
        accepted = self._accepted.meeting(context)
        refused = self._refused.meeting(context) & left
        if not (accepted.any() and refused.any()):
            return
        counts = self._refused.marks[refused].sum(0) * ~self._accepted.marks[accepted].any(0)
        if any(map(_is_plain, context.terms)):
            # A trait of the geometry would narrow it to where the rare exceptions were not seen.
            counts *= [
                isinstance(term, Compares) or _is_about_a_setting(term) for term in self._terms
            ]
        scores = counts * self._weights
        if counts.any():
            yield scores.max(), Condition((*context.terms, self._terms[scores.argmax()]))
        taken = self._accepted.values[accepted]
        values = self._refused.values[refused]
        limits: dict[Relation, Array] = {">": np.fmax.reduce(taken), "<": np.fmin.reduce(taken)}
        for relation, bounds in limits.items():
            counts = (values > bounds if relation == ">" else values < bounds).sum(0)
            scores = counts * self._bound_weights * (np.abs(bounds) < _EXACT)
            scores *= [name not in self._trials.without_bound for name in self._measures]
            if scores.any():
                index = scores.argmax()
                bound = Compares(self._measures[index], relation, int(bounds[index]))
                yield scores[index], Condition((*context.terms, bound))


class _Rows:
    """For a list of cases that grows: which terms each meets, and the values of its measures."""

    def __init__(self, terms: Sequence[Term], measures: Sequence[str]) -> None:
        self._terms = {term: index for index, term in enumerate(terms)}
        self._measures = measures
        self.marks: Array = np.empty((0, len(terms)), bool)
        self.values: Array = np.empty((0, len(measures)))

    def catch_up(self, cases: Sequence[Case]) -> None:
        if table := Table(cases[len(self.marks) :], with_values=False):
            marks = np.column_stack(list(map(table.marks, self._terms)))
            self.marks = np.vstack([self.marks, marks])
            values = np.column_stack([table.column(name)[:, 0] for name in self._measures])
            self.values = np.vstack([self.values, values])

    def meeting(self, condition: Condition) -> Array:
        marks = np.ones(len(self.marks), bool)
        for term in condition.terms:
            if term in self._terms:
                marks &= self.marks[:, self._terms[term]]
            else:
                assert isinstance(term, Compares)
                column = self.values[:, self._measures.index(term.measure)]
                marks &= column > term.other if term.relation == ">" else column < term.other
        return marks


def _terms_for(trials: _Trials, measures: dict[str, int | tuple[int, ...]]) -> Iterator[Term]:
    """Yield the terms to guess from, besides bounds."""
    first = trials.accepted[0]
    declared = trials.scope.declared
    traits = [*first.family.traits, *declared.dtypes, *(own.name for own in declared.profiles)]
    if first.layout:
        traits += [*(f"{len(layout) - 2}d" for layout in declared.layouts), *declared.layouts]
    for trait in traits:
        if not is_about_values(Lacks(trait), first.op):
            yield from (Has((trait,)), Lacks(trait))
    for name, options in first.family.options.items():
        if len(options) > 2 and name in as_json(first.p):
            values = {as_json(case.p)[name]: None for case in trials.refused[:_DRAWS]}
            yield from (Parameter.of(name, "==", value) for value in values)
    accepted = Table(trials.accepted, with_values=False)
    for name in measures:
        column = accepted.column(name)
        values = np.unique(column[np.abs(column) < _EXACT]).astype(np.int64).tolist()
        if name.startswith(("min_", "max_")) or not values:
            continue
        if len(values) == 1:
            yield Compares(name, "!=", values[0])
        elif math.gcd(*values) > 1:
            yield Compares(name, "!=", 0, math.gcd(*values))
        if name not in DERIVED and not name.endswith(("_w", "_h", "_d")):
            yield from (Compares(name, "!=", 0, tile) for tile in _TILES if tile in declared.hints)
            yield Compares(name, "==", 0, 2)
            yield from (Compares(name, "==", hint) for hint in declared.hints[:4])
    for left, right in _RELATED:
        if left in measures and right in measures:
            yield from (Compares(left, "!=", right), Compares(left, "==", right))


def _changed(parent: Case, knobs: Knobs) -> Case | None:
    """Return the case of these knobs. An axis whose window has grown may grow with it."""
    if {"kernel", "dilation", "size"} <= knobs.keys() and build(parent.op, knobs) is None:
        spans = map(span, knobs["kernel"], knobs["dilation"])
        knobs = {**knobs, "size": tuple(map(max, knobs["size"], spans))}
    return repaired(parent, knobs)


def _meeting(table: Table, condition: Condition) -> list[Case]:
    return list(compress(table.cases, table.meeting(condition)))


def _is_bound(term: Compares) -> bool:
    return term.relation in ("<", ">") and isinstance(term.other, int)


def _is_setting(term: Term) -> bool:
    """Whether it is a choice of the caller's, which no other choice brings about."""
    return _is_plain(term) or str(term) in (*ALL_DTYPES, *LAYOUTS, *RANKS)


def _is_about_a_setting(term: Term) -> bool:
    return _is_setting(Has((term.trait,)) if isinstance(term, Lacks) else term)


def _is_plain(term: Term) -> bool:
    return isinstance(term, Has) and term.traits[0] in _PLAIN


def _plainness(term: Term) -> float:
    """Return a factor of at most 1, which decides between terms that explain about as much."""
    if not isinstance(term, Compares):
        return 1 if isinstance(term, Has) else 0.95
    is_indirect = term.measure in DERIVED or term.measure.startswith("output")
    is_of_an_axis = term.measure.endswith(("_w", "_h", "_d", "width", "height", "depth"))
    return (0.98 if term.relation == "!=" else 0.97) - 0.05 * is_indirect - 0.02 * is_of_an_axis
