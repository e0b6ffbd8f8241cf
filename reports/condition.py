"""A condition on a case, and its one text form: `ceil_mode and not padded and channels % 8 != 0`.

A trait is a named property of a case, such as `padded`, and a measure is a named number, such as
`channels`. Findings, baselines, known deviations and the scope of a run all use conditions. This
module knows only their grammar. What the names mean is in `conformance/ops/conditions.py`.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, cast

from msgspec import Struct

Relation = Literal["==", "!=", ">=", "<=", ">", "<"]

_ALWAYS = "always"
_NAME = r"[\w-]+"
_TRAITS = re.compile(rf"(not\s+|not(?=\())?(\()?\s*({_NAME}(?:\s+or\s+{_NAME})*)\s*(?(2)\))")
_COMPARISON = re.compile(
    r"(\w+)\s*(?:%\s*(\d{1,18})\s*)?(==?|!=|>=?|<=?)\s*(-?\d{1,19}|[^\W\d]\w*)"
)
_PARAMETER = re.compile(r"p\.(\w+)\s*(==?|!=)\s*(.+)")
_GRAMMAR = (
    "a term is a trait (padded), `not` and a trait, traits in brackets (nan or inf), a comparison "
    'with a whole number (channels >= 8, channels % 8 != 0) or a parameter (p.mode == "edge"). '
    "Join terms with `and`"
)


class Has(Struct, frozen=True, tag="has"):
    """The case has at least one of these traits."""

    traits: tuple[str, ...]

    def __str__(self) -> str:
        text = " or ".join(self.traits)
        return f"({text})" if len(self.traits) > 1 else text


class Lacks(Struct, frozen=True, tag="lacks"):
    """The case does not have this trait."""

    trait: str

    def __str__(self) -> str:
        return f"not {self.trait}"


class Compares(Struct, frozen=True, tag="compares"):
    """A measure of the case, or its remainder, against a number or another measure."""

    measure: str
    relation: Relation
    other: int | str
    modulus: int = 0

    def __str__(self) -> str:
        remainder = f" % {self.modulus}" if self.modulus else ""
        return f"{self.measure}{remainder} {self.relation} {self.other}"


class Parameter(Struct, frozen=True, tag="parameter"):
    """A field of the call's parameters, against a value that need not be a number."""

    name: str
    relation: Literal["==", "!="]
    as_json: str

    @classmethod
    def of(cls, name: str, relation: Literal["==", "!="], value: Any) -> "Parameter":
        return cls(name, relation, json.dumps(value))

    def __str__(self) -> str:
        return f"p.{self.name} {self.relation} {self.as_json}"


Term = Has | Lacks | Compares | Parameter


class Condition(Struct, frozen=True):
    """A case meets it if it meets all the terms. Every case meets one that has none."""

    terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, terms: Iterable[Term]) -> "Condition":
        return cls(tuple(dict.fromkeys(terms)))

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Read what `str` writes. Raises ValueError for bad grammar, and checks no name."""
        words = " ".join(text.replace("≥", ">=").replace("≤", "<=").split())
        if words == _ALWAYS:
            return cls()
        parts = words.split(" and ")
        return cls.of(term for part in parts for term in _terms_in(part, is_alone=len(parts) == 1))

    @property
    def names(self) -> list[str]:
        """The traits, measures and parameters that its terms mention."""
        return [name for term in self.terms for name in names_in(term)]

    def without(self, term: Term) -> "Condition":
        return Condition.of(other for other in self.terms if other != term)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return " and ".join(map(str, self.terms)) or _ALWAYS


def names_in(term: Term) -> tuple[str, ...]:
    """Return the traits, the measures or the parameter that a term mentions."""
    match term:
        case Has(traits):
            return traits
        case Lacks(name) | Parameter(name):
            return (name,)
        case Compares(measure, _, other):
            return (measure, other) if isinstance(other, str) else (measure,)


def _terms_in(text: str, is_alone: bool) -> Iterator[Term]:
    """Parse the text between two `and`s. It may give several terms, as `not (a or b)` does."""
    if match := _PARAMETER.fullmatch(text):
        try:
            value = json.loads(match[3].replace("'", '"'))
        except (ValueError, RecursionError):
            raise ValueError(
                f'{match[3][:80]!r} is no value, such as 2, [2, 3] or "edge"'
            ) from None
        yield Parameter.of(match[1], "!=" if match[2] == "!=" else "==", value)
    elif match := _COMPARISON.fullmatch(text):
        measure, modulus, relation, other = match.groups()
        if modulus and not int(modulus):
            raise ValueError(f"{text!r} divides by 0")
        relation = cast(Relation, "==" if relation == "=" else relation)
        other = other if other.isidentifier() else int(other)
        yield Compares(measure, relation, other, int(modulus or 0))
    elif (match := _TRAITS.fullmatch(text)) and text != "not":
        is_negated, has_brackets, names = match.groups()
        traits = names.split(" or ")
        # Readers differ on what `a and b or c` means.
        if len(traits) > 1 and not has_brackets and (is_negated or not is_alone):
            raise ValueError(f"put brackets around {names[:80]!r}")
        yield from map(Lacks, traits) if is_negated else [Has(tuple(traits))]
    else:
        raise ValueError(f"cannot read {text[:80]!r}: {_GRAMMAR}")
