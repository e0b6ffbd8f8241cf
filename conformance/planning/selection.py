"""What --only and --skip select: a case must meet every --only, and no --skip."""

import shlex
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from ...reference.arrays import ALL_DTYPES, FLOATS, LAYOUTS
from ...reports.condition import Compares, Condition, Has, Lacks, Parameter, Term
from ..generators.family import Dice, Knobs, fitted
from ..generators.knobs import filled, written
from ..ops.case import Case
from ..ops.conditions import is_about_values, meets, speaks_of
from ..ops.table import OPS
from ..ops.traits import RANKS

Conditions = tuple[Condition, ...]

_OF_FLOATS = {"nan", "inf", "neg_inf", "fractions", "tiny_values", "subnormal"}
_AXES = {"width": -1, "height": -2, "depth": -3, "w": -1, "h": -2, "d": -3}
_KNOBS = {"pad_before": "before", "pad_after": "after"}
_KNOBS |= {"output_size": "outputs", "output": "outputs"}


class Selection:
    """The conditions as they apply to one op, without what does not speak of that op."""

    def __init__(self, only: Conditions, skip: Conditions, op: str) -> None:
        self._op = op
        terms = (term for condition in only for term in condition.terms)
        self._only = Condition.of(term for term in terms if speaks_of(term, op))
        self._skip = [
            condition for condition in skip if all(speaks_of(term, op) for term in condition.terms)
        ]
        self._only_settings = self._without_values(self._only)
        self._skip_settings = [own for own in self._skip if self._without_values(own) == own]
        self.needs_values = (self._only, self._skip) != (self._only_settings, self._skip_settings)

    def has(self, case: Case) -> bool:
        if not self.has_settings_of(case):
            return False
        return not self.needs_values or _passes(case, self._only, self._skip)

    def has_settings_of(self, case: Case) -> bool:
        """Whether nothing but its values could rule the case out. This builds no array."""
        return _passes(case, self._only_settings, self._skip_settings)

    def rules_out(self, dtype: str, layout: str | None, profile: str, profiles: set[str]) -> bool:
        """Whether these three are enough to tell that a case is not selected."""
        present = {dtype, profile, *((layout, f"{len(layout) - 2}d") if layout else ())}
        absent = {*ALL_DTYPES, *LAYOUTS, *RANKS, *profiles} - present
        if dtype not in FLOATS:
            absent |= _OF_FLOATS

        def holds(term: Term) -> bool | None:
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
                case Compares(measure) if layout and -_place(measure)[1] > len(layout) - 2:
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
            name, axis = _place(term.measure)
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
        return Condition.of(term for term in condition.terms if not is_about_values(term, self._op))


selection_for = cache(Selection)


def read_conditions(flag: str, texts: Iterable[Any]) -> Conditions:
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
    """Return them as they would be typed."""
    flags = [("--only", condition) for condition in only]
    flags += [("--skip", condition) for condition in skip]
    return shlex.join(str(word) for flag in flags for word in flag)


def numbers_in(conditions: Conditions) -> Iterator[int]:
    """Yield each number, or its neighbour if only that is on the other side of the comparison."""
    for term in (term for condition in conditions for term in condition.terms):
        if isinstance(term, Compares) and isinstance(term.other, int):
            number = term.other + term.modulus
            yield number
            yield number + {">": 1, "<=": 1, "<": -1, ">=": -1}.get(term.relation, 0)


def _passes(case: Case, only: Condition, skip: Iterable[Condition]) -> bool:
    return meets(case, only) and not any(meets(case, condition) for condition in skip)


def _place(measure: str) -> tuple[str, int]:
    """Return the knob that a measure may be read from, and its axis from the end, or 0 for all."""
    name = measure.removeprefix("max_").removeprefix("min_")
    stem, _, last = name.rpartition("_")
    if last in _AXES:
        return _KNOBS.get(stem, stem or "size"), _AXES[last]
    return _KNOBS.get(name, name), 0
