"""What --only and --skip select: a case must meet every --only, and no --skip.

Each flag holds a condition, such as `padded and channels >= 8`, whose terms are joined by `and`. A
term is about a trait (a named fact of a case), a parameter or a measure (a named number). Knobs are
the named settings from which a case is built.
"""

import shlex
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from ...reference.arrays import ALL_DTYPES, FLOATS, LAYOUTS
from ...reports.condition import Compares, Condition, Has, Lacks, Parameter, Term
from ..generators.family import Dice, Knobs, fitted
from ..generators.knobs import filled, written
from ..ops.case import Case
from ..ops.conditions import applies_to, is_about_values, meets
from ..ops.table import OPS
from ..ops.traits import HUGE, RANKS

Conditions = tuple[Condition, ...]

_FLOAT_ONLY_TRAITS = {"nan", "inf", "neg_inf", "fractions", "tiny_values", "subnormal"}
# The last word of a measure's name may give its axis, which is counted from the end.
_AXIS_OF_SUFFIX = {"width": -1, "height": -2, "depth": -3, "w": -1, "h": -2, "d": -3}
# These measures come from a knob of another name.
_KNOB_OF_MEASURE = {
    "pad_before": "before",
    "pad_after": "after",
    "output_size": "outputs",
    "output": "outputs",
}


class Selection:
    """--only and --skip as they apply to one op, without what does not speak of that op."""

    def __init__(self, only: Conditions, skip: Conditions, op: str) -> None:
        self._op = op
        terms = (term for condition in only for term in condition.terms)
        self._only = Condition.of(term for term in terms if applies_to(term, op))
        self._skip = [
            condition for condition in skip if all(applies_to(term, op) for term in condition.terms)
        ]
        self._only_settings = self._without_values(self._only)
        self._skip_settings = [
            condition for condition in self._skip if self._without_values(condition) == condition
        ]
        self.needs_huge_cases = Has((HUGE,)) in self._only.terms  # No random case is one.
        # This is true if a case's arrays must be built to tell whether it is selected.
        self.needs_values = (self._only, self._skip) != (self._only_settings, self._skip_settings)

    def has(self, case: Case) -> bool:
        """Return whether the case is selected."""
        if not self.has_settings_of(case):
            return False
        return not self.needs_values or _passes(case, self._only, self._skip)

    def has_settings_of(self, case: Case) -> bool:
        """Return whether only its values could rule the case out. This builds no array."""
        return _passes(case, self._only_settings, self._skip_settings)

    def rules_out(self, dtype: str, layout: str | None, profile: str, profiles: set[str]) -> bool:
        """Return whether no case with this dtype, layout and profile can be selected.

        `profiles` holds the names of all profiles, which a term may mention as traits.
        """
        present = {dtype, profile, *((layout, f"{len(layout) - 2}d") if layout else ())}
        absent = {*ALL_DTYPES, *LAYOUTS, *RANKS, *profiles} - present
        if dtype not in FLOATS:
            absent |= _FLOAT_ONLY_TRAITS

        def holds(term: Term) -> bool | None:
            """Return whether such a case meets the term, or None if that depends on more."""
            match term:
                case Has(traits) if present.intersection(traits) or absent.issuperset(traits):
                    return bool(present.intersection(traits))
                case Lacks(trait) if trait in present or trait in absent:
                    return trait in absent
                case Parameter("layout", relation, text) if layout:
                    return (text == f'"{layout}"') == (relation == "==")
                case Compares("rank", relation, int(number), 0) if layout:
                    sign = "<" if len(layout) < number else ">" if len(layout) > number else "="
                    return sign != "=" if relation == "!=" else sign in relation
                case Compares(measure) if layout and -_knob_and_axis(measure)[1] > len(layout) - 2:
                    return False
            return None

        if any(holds(term) is False for term in self._only.terms):
            return True
        return any(all(map(holds, condition.terms)) for condition in self._skip)

    def aimed(self, knobs: Knobs, dice: Dice) -> Knobs:
        """Return the knobs, with those that --only compares with a number set to fit."""
        for term in self._only.terms:
            if not (isinstance(term, Compares) and isinstance(term.other, int)):
                continue
            name, axis = _knob_and_axis(term.measure)
            if name not in OPS[self._op].family.floors or term.relation == "!=":
                continue
            beyond = dice.pick((0, 0, 1, dice.between(0, 40)))
            offsets = {">=": beyond, ">": beyond + 1, "<=": -beyond, "<": -beyond - 1}
            value = term.other + offsets.get(term.relation, term.modulus * dice.between(0, 4))
            if axis and isinstance(knobs[name], tuple):
                entries = fitted(knobs[name], max(len(knobs[name]), -axis), 1)
                knobs = written({**knobs, name: entries}, (name, axis), value)
            else:
                knobs = filled(knobs, name, value)
        return knobs

    def _without_values(self, condition: Condition) -> Condition:
        """Return the condition without its terms about the values in the arrays."""
        return Condition.of(term for term in condition.terms if not is_about_values(term, self._op))


selection_for = cache(Selection)


def read_conditions(flag: str, texts: Iterable[Any]) -> Conditions:
    """Parse the values of --only or --skip. A bad one raises a ValueError naming the flag."""
    conditions = []
    for text in texts:
        if not isinstance(text, str | Condition):
            raise ValueError(f"--{flag} takes text, such as 'not padded', and not {text!r}")
        try:
            conditions.append(Condition.parse(text) if isinstance(text, str) else text)
        except ValueError as error:
            raise ValueError(f"--{flag}: {error}") from None
    return tuple(conditions)


def as_flags(only: Conditions, skip: Conditions) -> str:
    """Return --only and --skip as they would be typed in a shell."""
    flags = [("--only", condition) for condition in only]
    flags += [("--skip", condition) for condition in skip]
    return shlex.join(str(word) for flag in flags for word in flag)


def numbers_in(conditions: Conditions) -> Iterator[int]:
    """Yield each number in a comparison, and for an inequality its neighbour across the bound."""
    for term in (term for condition in conditions for term in condition.terms):
        if isinstance(term, Compares) and isinstance(term.other, int):
            number = term.other + term.modulus
            yield number
            yield number + {">": 1, "<=": 1, "<": -1, ">=": -1}.get(term.relation, 0)


def _passes(case: Case, only: Condition, skip: Iterable[Condition]) -> bool:
    return meets(case, only) and not any(meets(case, condition) for condition in skip)


def _knob_and_axis(measure: str) -> tuple[str, int]:
    """Return the knob that a measure may be read from, and its axis from the end, or 0 for all."""
    name = measure.removeprefix("max_").removeprefix("min_")
    stem, _, last = name.rpartition("_")
    if last in _AXIS_OF_SUFFIX:
        return _KNOB_OF_MEASURE.get(stem, stem or "size"), _AXIS_OF_SUFFIX[last]
    return _KNOB_OF_MEASURE.get(name, name), 0
