"""Works out what a backend's `supports` rules out for an op, so that the report can say so.

The answer is a list of conditions, such as `dilated` or `channels > 512`. A condition is made of
terms, each about a trait (a named fact of a case) or a measure (a named number).

A guess is the plainest condition that many refused cases meet, and no accepted case. Cases that
meet the guess are then built as near to accepted cases as they can be. If `supports` takes one, the
next guess has to account for that case too.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...reference.arrays import Array
from ...reports.condition import Compares, Condition, Has, Lacks, Parameter, Relation, Term
from ..generators.family import Dice
from ..ops.case import Case
from ..ops.case_id import as_json
from ..ops.conditions import Table, is_about_values
from ..ops.measures import is_derived, is_window_measure, measures_of
from ..ops.traits import HUGE
from .sampler import Sampler, find_anchors
from .scope import Scope
from .supports_trials import ACCEPTED, DRAWS, Trials, is_bound, is_feature, is_setting

_MOST_GUESSES = 16  # Each guess costs many calls of `supports`.
_MOST_CONDITIONS = 8  # The report lists at most this many for an op.
_LEAST_SHARE = 0.15  # A guess must explain this share of the refusals that are left.
_LEAST_FOR_A_PAIR = 6  # A guess of two terms needs this score, which is about so many refusals.
_EXACT = 2**53  # A table holds floats, and the end of a slice may be any 64-bit integer.
_TILES = (2, 4, 8, 16)  # A backend may want a size to be a multiple of one of these.
# A backend may want these pairs of measures to be equal, or to differ.
_RELATED = (("kernel", "stride"), ("kernel", "size"), ("output_size", "size"))


class LeftOut(NamedTuple):
    """The conditions under which `supports` refuses a case."""

    conditions: list[Condition]
    has_more: bool = False  # some refused cases meet none of the conditions

    @property
    def traits(self) -> set[str]:
        """Return the traits that are ruled out whatever else a case has."""
        terms = (condition.terms[0] for condition in self.conditions if len(condition.terms) == 1)
        return {trait for term in terms if isinstance(term, Has) for trait in term.traits}

    def without_huge_arrays(self, accepted: Sequence[Case]) -> "LeftOut":
        """Add that `supports` has refused every huge array, though it took these large cases."""
        if any(case.is_huge for case in accepted):  # by a huge step or a far-strided view
            return self._replace(has_more=True)
        return self._replace(conditions=[*self.conditions, Condition((Has((HUGE,)),))])


def left_out(scope: Scope, op: str, given: Sequence[Case], dice: Dice) -> LeftOut:
    """Return what `supports` rules out for the op. `given` is a fair sample of cases in scope."""
    declared = scope.declared
    if not declared.is_choosy:
        return LeftOut([])
    if declared.flags:
        # What --only and --skip leave out must not be blamed on the backend.
        scope = Scope(replace(declared, only=(), skip=()), scope.supports)
        anchors = find_anchors(scope, op, dice) or given
        sampler = Sampler(scope, op, anchors, dice)
        given = [*given, *anchors, *(sampler.next() for _ in range(ACCEPTED))]
    trials = Trials(scope, op, given, dice)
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
    # A condition is dropped if the others explain its refusals, unless it starts with an optional
    # feature such as `padded`.
    for condition in conditions[::-1]:
        others = [other for other in conditions if other != condition]
        is_needed = guesses.unexplained(others).sum() > guesses.unexplained(conditions).sum()
        if not (is_needed or is_feature(condition.terms[0])):
            conditions = others
    has_more = bool(guesses.unexplained(conditions).any())
    return LeftOut(list(map(guesses.tightened, conditions)), has_more)


class _Guesses:
    """Proposes conditions that tell the refused trials from the accepted ones, and checks them."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        cases = [*trials.accepted, *trials.refused]
        measures = {name: value for case in cases for name, value in measures_of(case).items()}
        self._measures = [name for name, value in measures.items() if isinstance(value, int)]
        self._terms = list(dict.fromkeys(_terms_for(trials, measures)))
        self._weights = np.array(list(map(_plainness, self._terms)))
        bounds = (Compares(name, ">", 0) for name in self._measures)
        self._bound_weights = np.array(list(map(_plainness, bounds)))
        self._accepted = _CaseMatrix(self._terms, self._measures)
        self._refused = _CaseMatrix(self._terms, self._measures)
        self.update()

    def update(self) -> None:
        """Take in the cases that were tried since the last update."""
        self._accepted.catch_up(self._trials.accepted)
        self._refused.catch_up(self._trials.refused)

    def stands(self, condition: Condition) -> bool:
        """Return whether no trial has refuted the condition."""
        last = condition.terms[-1]
        if (
            isinstance(last, Compares)
            and is_bound(last)
            and last.measure in self._trials.without_bound
        ):
            return False
        return not self._accepted.meeting(condition).any()

    def tightened(self, condition: Condition) -> Condition:
        """Move the condition's bound up to the first refused value, if bisecting left a gap."""
        last = condition.terms[-1]
        if not (isinstance(last, Compares) and is_bound(last)):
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
        """Return the best guess for the refusals that `conditions` do not explain, or None."""
        unexplained = self.unexplained(conditions)
        if not unexplained.any():
            return None
        for guess in (Condition((term,)) for term in self._terms if is_feature(term)):
            if self.stands(guess) and (self._refused.meeting(guess) & unexplained).any():
                return guess
        guesses = list(self._extensions(Condition(), unexplained))
        # A pair fits by chance sooner than a single term, so it has to explain more.
        if max((score for score, _ in guesses), default=0) < _LEAST_SHARE * unexplained.sum():
            for term in filter(is_setting, self._terms):
                pairs = self._extensions(Condition((term,)), unexplained)
                guesses += [
                    (score / 3, pair) for score, pair in pairs if score >= _LEAST_FOR_A_PAIR
                ]
        score, best = max(guesses, key=lambda guess: guess[0], default=(0, None))
        # Where no rule of this form fits, some guess still fits a few cases by chance.
        return best if score >= _LEAST_SHARE * unexplained.sum() else None

    def _extensions(
        self, context: Condition, unexplained: Array
    ) -> Iterator[tuple[float, Condition]]:
        """Yield the best ways to add a term to the context, scored by the refusals explained."""
        accepted = self._accepted.meeting(context)
        refused = self._refused.meeting(context) & unexplained
        if not (accepted.any() and refused.any()):
            return
        counts = self._refused.marks[refused].sum(0) * ~self._accepted.marks[accepted].any(0)
        if any(map(is_feature, context.terms)):
            # A trait of the geometry would narrow it to where the rare exceptions were not seen.
            counts *= [
                isinstance(term, Compares) or _is_about_a_setting(term) for term in self._terms
            ]
        scores = counts * self._weights
        if counts.any():
            yield scores.max(), Condition((*context.terms, self._terms[scores.argmax()]))
        accepted_values = self._accepted.values[accepted]
        refused_values = self._refused.values[refused]
        limits: dict[Relation, Array] = {
            ">": np.fmax.reduce(accepted_values),
            "<": np.fmin.reduce(accepted_values),
        }
        for relation, bounds in limits.items():
            counts = (refused_values > bounds if relation == ">" else refused_values < bounds).sum(
                0
            )
            scores = counts * self._bound_weights * (np.abs(bounds) < _EXACT)
            scores *= [name not in self._trials.without_bound for name in self._measures]
            if scores.any():
                index = scores.argmax()
                bound = Compares(self._measures[index], relation, int(bounds[index]))
                yield scores[index], Condition((*context.terms, bound))


class _CaseMatrix:
    """For a growing list of cases, a row each: the terms that it meets, and its measures."""

    def __init__(self, terms: Sequence[Term], measures: Sequence[str]) -> None:
        self._terms = {term: index for index, term in enumerate(terms)}
        self._measures = measures
        self.marks: Array = np.empty((0, len(terms)), bool)
        self.values: Array = np.empty((0, len(measures)))

    def catch_up(self, cases: Sequence[Case]) -> None:
        """Add a row for each case at the end of the list that has none yet."""
        if table := Table(cases[len(self.marks) :], with_values=False):
            marks = np.column_stack(list(map(table.marks, self._terms)))
            self.marks = np.vstack([self.marks, marks])
            values = np.column_stack([table.column(name)[:, 0] for name in self._measures])
            self.values = np.vstack([self.values, values])

    def meeting(self, condition: Condition) -> Array:
        """Return for each case whether it meets the condition."""
        marks = np.ones(len(self.marks), bool)
        for term in condition.terms:
            if term in self._terms:
                marks &= self.marks[:, self._terms[term]]
            else:
                assert isinstance(term, Compares)
                column = self.values[:, self._measures.index(term.measure)]
                marks &= column > term.other if term.relation == ">" else column < term.other
        return marks


def _terms_for(trials: Trials, measures: dict[str, int | tuple[int, ...]]) -> Iterator[Term]:
    """Yield the terms to guess from, besides bounds."""
    first = trials.accepted[0]
    declared = trials.scope.declared
    traits = [
        *first.family.traits,
        *declared.dtypes,
        *(profile.name for profile in declared.profiles),
    ]
    if first.layout:
        layouts = declared.layouts_of(first.op)
        traits += [*(f"{len(layout) - 2}d" for layout in layouts), *layouts]
    for trait in traits:
        if not is_about_values(Lacks(trait), first.op):
            yield from (Has((trait,)), Lacks(trait))
    for name, options in first.family.options.items():
        if len(options) > 2 and name in as_json(first.p):
            values = {as_json(case.p)[name]: None for case in trials.refused[:DRAWS]}
            yield from (Parameter.of(name, "==", value) for value in values)
    accepted = Table(trials.accepted, with_values=False)
    for name in measures:
        column = accepted.column(name)
        values = np.unique(column[np.abs(column) < _EXACT]).astype(np.int64).tolist()
        if name.startswith(("min_", "max_")) or is_window_measure(name) or not values:
            continue
        if len(values) == 1:
            yield Compares(name, "!=", values[0])
        elif math.gcd(*values) > 1:
            yield Compares(name, "!=", 0, math.gcd(*values))
        if not is_derived(name) and not name.endswith(("_w", "_h", "_d")):
            yield from (Compares(name, "!=", 0, tile) for tile in _TILES if tile in declared.hints)
            yield Compares(name, "==", 0, 2)
            yield from (Compares(name, "==", hint) for hint in declared.hints[:4])
    for left, right in _RELATED:
        if left in measures and right in measures:
            yield from (Compares(left, "!=", right), Compares(left, "==", right))


def _is_about_a_setting(term: Term) -> bool:
    """Return whether the term says that a case has, or lacks, a choice of the caller's."""
    return is_setting(Has((term.trait,)) if isinstance(term, Lacks) else term)


def _plainness(term: Term) -> float:
    """Return a factor of at most 1, which decides between terms that explain about as much."""
    if not isinstance(term, Compares):
        return 1 if isinstance(term, Has) else 0.95
    is_indirect = is_derived(term.measure) or term.measure.startswith("output")
    is_of_an_axis = term.measure.endswith(("_w", "_h", "_d", "width", "height", "depth"))
    return (0.98 if term.relation == "!=" else 0.97) - 0.05 * is_indirect - 0.02 * is_of_an_axis
