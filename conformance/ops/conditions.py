"""Tests which cases meet a condition, and checks the names that a condition uses.

A condition, such as `padded and channels >= 8`, is a list of *terms* that must all hold. A term is
about a *trait* (a named fact about a case), a *measure* (a named number of a case) or a parameter.
`reports/condition.py` parses and prints conditions; this module applies them to cases.
"""

import difflib
import itertools
import json
import operator
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...reference.arrays import LAYOUTS, Array
from ...reports.condition import Compares, Condition, Has, Lacks, Parameter, Term, names_in
from ..generators.family import Family
from .case import Case
from .case_id import as_json
from .measures import measure_names, measures_of, samples_of
from .table import OPS
from .traits import RANKS, VALUE_TRAITS

# A measure such as `kernel` has an entry for each spatial axis: at most D, H and W.
_MOST_AXES = 3
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.eq,  # which is negated once all axes have been compared
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


class Table:
    """Holds cases of one op as rows, so that a term is tested on all of them at once."""

    def __init__(self, cases: Sequence[Case], with_values: bool = True) -> None:
        """Hold the cases. If `with_values` is false, no array is built.

        A term must then not be about a trait of the values, which every case would seem to lack.
        """
        self.cases = cases
        self._with_values = with_values
        self._marks: dict[Term, Array] = {}

    def __len__(self) -> int:
        return len(self.cases)

    def meeting(self, condition: Condition) -> Array:
        """Return a boolean for each case: whether it meets the condition."""
        marks = np.ones(len(self), bool)
        for term in condition.terms:
            marks &= self.marks(term)
        return marks

    def marks(self, term: Term) -> Array:
        """Return a boolean for each case: whether it meets the term. The result is cached."""
        if term not in self._marks:
            self._marks[term] = np.asarray(self._test(term), bool)
        return self._marks[term]

    def column(self, measure: str) -> Array:
        """Return a measure as a (case, axis) array, with NaN for a case that lacks the measure."""
        names = measure_names(self.cases[0].op) if self.cases else ()
        if measure not in names:
            return np.full((len(self), 1), np.nan)
        return self._measures[:, names.index(measure)]

    @cached_property
    def _measures(self) -> Array:
        """Return every measure of every case, as a (case, measure, axis) array."""
        return np.array([_measure_row(case) for case in self.cases])

    @cached_property
    def _traits(self) -> list[frozenset[str]]:
        if self._with_values:
            return [case.traits for case in self.cases]
        return [case.traits_without_values() for case in self.cases]

    def _test(self, term: Term) -> Any:
        """Compute `marks` for a term, as a list or an array."""
        match term:
            case Has((trait,)):
                return [trait in traits for traits in self._traits]
            case Has(traits):
                return np.any([self.marks(Has((trait,))) for trait in traits], axis=0)
            case Lacks(trait):
                return ~self.marks(Has((trait,)))
            case Parameter():
                return [_meets_term(case, term) for case in self.cases]
            case Compares(measure, relation, compared_with, modulus):
                left = self.column(measure) % modulus if modulus else self.column(measure)
                right = (
                    self.column(compared_with)
                    if isinstance(compared_with, str)
                    else float(compared_with)
                )
                holds = _RELATIONS[relation](left, right).all(axis=1)
                is_defined = ~np.isnan(left + right).any(axis=1)
                return is_defined & (~holds if relation == "!=" else holds)


def meets(case: Case, condition: Condition) -> bool:
    """Return whether a case meets a condition, as `Table.meeting` would, but at less cost."""
    return all(_meets_term(case, term) for term in condition.terms)


def _meets_term(case: Case, term: Term) -> bool:
    match term:
        case Has() | Lacks():
            traits = case.traits if is_about_values(term, case.op) else case.traits_without_values()
            has_none = traits.isdisjoint(names_in(term))
            return has_none if isinstance(term, Lacks) else not has_none
        case Parameter(name, relation, text):
            is_equal = _equals(as_json(case.p).get(name), json.loads(text))
            return is_equal if relation == "==" else not is_equal
        case Compares(measure, relation, compared_with, modulus):
            measures = measures_of(case)
            left = measures.get(measure)
            right = measures.get(compared_with) if isinstance(compared_with, str) else compared_with
            if left is None or right is None:
                return False
            pairs = zip(_on_each_axis(left), _on_each_axis(right), strict=True)
            holds = all(_RELATIONS[relation](a % modulus if modulus else a, b) for a, b in pairs)
            return not holds if relation == "!=" else holds


def is_about_values(term: Term, op: str) -> bool:
    """Return whether a case's arrays must be built to test the term."""
    return isinstance(term, Has | Lacks) and not _value_traits(op).isdisjoint(names_in(term))


@cache
def _value_traits(op: str) -> frozenset[str]:
    """Return the op's traits that only a case's values can show."""
    family = OPS[op].family
    if type(family).array_traits is Family.array_traits:
        return frozenset(VALUE_TRAITS)
    family_traits = (family.array_traits(case.arrays(), case.p) for case in samples_of(op))
    return frozenset(VALUE_TRAITS).union(*family_traits)


def applies_to(term: Term, op: str) -> bool:
    """Return whether a term applies to an op, so that `--only` and `--skip` should heed it.

    It applies if the op's cases have the term's measures or parameter, or may have one of its
    traits.
    """
    if isinstance(term, Has | Lacks):
        # A trait that no op lists is the name of a profile, which any case may have.
        listed_by_any_op = {trait for any_op in OPS.values() for trait in any_op.traits}
        return any(
            name in _names_for(term, op) or name not in listed_by_any_op for name in names_in(term)
        )
    return set(names_in(term)) <= _names_for(term, op)


def check_names(condition: Condition, ops: Collection[str], profiles: Iterable[str]) -> None:
    """Raise ValueError if the condition uses a name that none of these ops and profiles has."""
    profiles = list(profiles)
    for term in condition.terms:
        known = {name for op in ops for name in _names_for(term, op)}
        if isinstance(term, Has | Lacks):
            known.update(profiles)
        for name in names_in(term):
            if name not in known:
                raise ValueError(_why_unknown(name, term, known, ops))


def _why_unknown(name: str, term: Term, known: set[str], ops: Collection[str]) -> str:
    """Return the error message for an unknown name, with a hint at what the user meant."""
    what = {Compares: "measure", Parameter: "parameter"}.get(type(term), "trait")
    whose = f" for {', '.join(ops)}" if len(ops) <= 3 else ""
    if what == "trait" and any(name in measure_names(op) for op in ops):
        return f"{name!r} is a measure: compare it with a number, as in '{name} >= 2'"
    if what == "measure" and any(name in OPS[op].traits for op in ops):
        return f"{name!r} is a trait: write '{name}' or 'not {name}'"
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    similar = difflib.get_close_matches(name.lower(), by_lower_case, n=3, cutoff=0.6)
    similar = similar or difflib.get_close_matches(name.lower(), by_lower_case, n=3, cutoff=0)
    hints = " or ".join(repr(by_lower_case[candidate]) for candidate in similar)
    return f"unknown {what} {name[:80]!r}{whose}; did you mean {hints}? See `poolcert list`"


def _names_for(term: Term, op: str) -> set[str]:
    """Return the op's measures, parameters or traits, whichever the term is about."""
    if isinstance(term, Compares):
        return set(measure_names(op))
    if isinstance(term, Parameter):
        return set(as_json(samples_of(op)[0].p))
    traits = set(OPS[op].traits)
    return traits if OPS[op].family.has_layout else traits.difference(LAYOUTS, RANKS)


def _on_each_axis(value: float | tuple[int, ...]) -> tuple[float, ...]:
    """Return a measure with exactly _MOST_AXES entries, so that any two can be compared.

    Entries are repeated to fill the length, which changes no comparison.
    """
    return (value * _MOST_AXES)[:_MOST_AXES] if isinstance(value, tuple) else (value,) * _MOST_AXES


def _measure_row(case: Case) -> Array:
    """Return a case's measures as a (measure, axis) array, which is cached on the case."""
    if "_measure_row" not in vars(case):
        values = map(measures_of(case).get, measure_names(case.op), itertools.repeat(np.nan))
        flat = itertools.chain.from_iterable(map(_on_each_axis, values))
        vars(case)["_measure_row"] = np.fromiter(flat, float).reshape(-1, _MOST_AXES)
    row: Array = vars(case)["_measure_row"]
    return row


def _equals(value: Any, wanted: Any) -> bool:
    """Return whether a parameter has a JSON value. One number stands for that on every axis."""
    if not isinstance(value, tuple):
        return bool(value == wanted)
    if not isinstance(wanted, list):
        return all(_equals(item, wanted) for item in value)
    return len(value) == len(wanted) and all(map(_equals, value, wanted))
