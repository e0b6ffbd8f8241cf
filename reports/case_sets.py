"""The traits of each case of a run, from which the cases with any mix of traits can be counted.

A case is a *set*: a number with a bit for each of its op's traits, the first trait lowest. For each
status, `OpResult.cases` has the sets in order, each in as many bytes as the traits need, little-
endian. Those bytes are compressed with zlib, and written in base64.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import astuple

from .condition import Condition, Has, Lacks
from .record import Counts, OpResult


def packed(sets: Iterable[int], traits: Sequence[str]) -> str:
    raw = b"".join(bits.to_bytes(_width(traits), "little") for bits in sorted(sets))
    return base64.b64encode(zlib.compress(raw)).decode()


def unpacked(text: str, traits: Sequence[str]) -> list[int]:
    raw = zlib.decompress(base64.b64decode(text))
    width = _width(traits)
    return [int.from_bytes(raw[at : at + width], "little") for at in range(0, len(raw), width)]


def _width(traits: Sequence[str]) -> int:
    return len(traits) // 8 + 1


def renumbered(op: OpResult, status: str, traits: Sequence[str]) -> list[int]:
    """Return an op's sets of one status, with a bit for each of `traits` in place of its own."""
    places = [traits.index(trait) for trait in op.traits]
    sets = unpacked(op.cases[status], op.traits) if status in op.cases else []
    return [sum((bits >> old & 1) << new for old, new in enumerate(places)) for bits in sets]


def is_recorded(op: OpResult) -> bool:
    """Return whether the result has the op's sets. One that an earlier version wrote has none."""
    return bool(op.cases) or not any(astuple(op.counts))


def counts_meeting(op: OpResult, condition: Condition) -> Counts:
    """Return the op's cases that meet a condition of traits alone, by status."""

    def bits_of(names: Sequence[str]) -> int:
        return sum(1 << place for place, trait in enumerate(op.traits) if trait in names)

    one_of_each = [bits_of(term.traits) for term in condition.terms if isinstance(term, Has)]
    none_of = bits_of([term.trait for term in condition.terms if isinstance(term, Lacks)])

    def count(text: str) -> int:
        allowed = (bits for bits in unpacked(text, op.traits) if not bits & none_of)
        return sum(all(bits & wanted for wanted in one_of_each) for bits in allowed)

    return Counts(**{status: count(text) for status, text in op.cases.items()})
