"""The conditions that some failing cases all meet, any of which may be part of their trigger."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...reference.arrays import ALL_DTYPES, LAYOUTS, Array
from ..ops.table import OPS
from ..ops.traits import RANKS, VIEWS
from .measures import NORM, Measure, Seen, Table

_HUGE = 2**53  # the end of a slice may be any 64-bit integer
_TILES = (2, 4, 8, 16, 32, 64)
# What a condition must explain, in nats, beyond what a trait must. There are many more of them.
_BOUND, _DERIVED, _ODD_ONE = 1.0, 1.0, 3.0
_KINDS_OF_VALUE = {
    "a value below zero": ["negative", "neg_inf"],
    "an infinity": ["inf", "neg_inf"],
    "NaN or an infinity": ["nan", "inf", "neg_inf"],
    "a value at or near zero": ["zero", "tiny_values", "subnormal", "empty_window"],
    "a value with many digits": ["fractions", "large_values"],
}


class Condition(NamedTuple):
    text: str
    test: Callable[[Table], Array]
    cost: float = 0
    is_trait: bool = False
    is_absence: bool = False  # `text` is what the cases lack
    is_limit: bool = False  # it is met by being small or plain, as a shrunk case is anyway

    def holds_for(self, seen: Seen) -> bool:
        return bool(self.test(Table([seen]))[0])


def conditions_of(failing: Table) -> Iterator[Condition]:
    yield from _of_traits(failing)
    shared = [one for one in failing.measures[0] if not np.isnan(failing[one]).any()]
    for measure in shared:
        values = np.clip(failing[measure].astype(np.float64), -_HUGE, _HUGE)
        yield from _of_measure(measure, values.astype(np.int64))
    settings = [one for one in shared if one.is_setting and one.over in ("", "all")]
    for one, other in itertools.combinations(settings, 2):
        if one.over == other.over and (failing[one] == failing[other]).all():
            test = partial(_are_equal, one, other)
            yield Condition(f"{one.name} = {other.name}", test, _ODD_ONE, is_limit=True)


def _of_traits(failing: Table) -> Iterator[Condition]:
    seen = [row.traits for row in failing.rows]
    case, some, every = failing.rows[0].case, set().union(*seen), frozenset.intersection(*seen)
    names = OPS[case.op].traits
    for trait in (*names, case.p.profile.name):
        if trait in every:
            is_plain = trait in (*ALL_DTYPES[:1], *LAYOUTS, *RANKS) or trait not in names
            yield Condition(trait, partial(_has_any, [trait]), 0, True, is_limit=is_plain)
        elif trait not in some and trait in case.family.traits:
            yield Condition(trait, partial(_lacks, trait), _BOUND, True, True, True)
    for group in (ALL_DTYPES, RANKS, LAYOUTS):
        if len(among := [name for name in group if name in some]) > 1:
            yield Condition(" or ".join(among), partial(_has_any, among), _BOUND, True)
    for text, kinds in _KINDS_OF_VALUE.items():
        if _has_any(kinds, failing).all():
            yield Condition(text, partial(_has_any, kinds), _BOUND, True)
    last = [layout for layout in LAYOUTS if layout.endswith("C")]
    first = [layout for layout in LAYOUTS if layout not in last]
    for text, among in (("channels last", last), ("channels first", first), ("a view", [*VIEWS])):
        if _has_any(among, failing).all():
            yield Condition(
                text, partial(_has_any, among), _BOUND / 2, is_trait=True, is_limit=among is first
            )


def _of_measure(measure: Measure, values: Array) -> Iterator[Condition]:
    name, over, low, high = measure.name, measure.over, int(values.min()), int(values.max())
    # On a tie, one that holds whatever the axis is likelier than one about a single axis.
    base = _BOUND + _DERIVED * (not measure.is_setting) + ("along" in name) / 2

    def condition(text: str, test: Callable[[Array], Array], more: float, limit: bool) -> Condition:
        return Condition(text, lambda table: test(table[measure]), base + more, is_limit=limit)

    if over != "all":
        some = " on some axis" * (over == "largest")
        yield condition(f"{name} ≥ {low:,}{some}", lambda v: v >= low, 0, low <= 0)
        some = " on some axis" * (over == "smallest")
        yield condition(f"{name} ≤ {high:,}{some}", lambda v: v <= high, _ODD_ONE, True)
    if over in ("largest", "smallest"):
        return
    if low == high:
        equal = condition(f"{name} = {low:,}", lambda v: v == low, -0.5 * (over == "all"), True)
        yield equal._replace(is_trait=measure == NORM)
    for tile in {*_TILES, math.gcd(*values.tolist())} - {0, 1}:
        rests, cost = set((values % tile).tolist()), _ODD_ONE - (tile == 2)
        if rests == {0}:
            text = f"{name} even" if tile == 2 else f"{name} a multiple of {tile}"
            yield condition(text, partial(_leaves, tile, 0), cost - 1, True)
        elif len(rests) == 1:
            text = f"{name} odd" if tile == 2 else f"{name} mod {tile} = {min(rests)}"
            yield condition(text, partial(_leaves, tile, min(rests)), cost, True)
        if 0 not in rests and tile > 2:
            yield condition(f"{name} no multiple of {tile}", partial(_has_tail, tile), cost, True)


def _has_any(traits: list[str], table: Table) -> Array:
    return np.asarray(np.any([table.has(trait) for trait in traits], axis=0))


def _lacks(trait: str, table: Table) -> Array:
    return ~table.has(trait)


def _are_equal(one: Measure, other: Measure, table: Table) -> Array:
    return np.asarray(table[one] == table[other])


def _leaves(tile: int, rest: int, values: Array) -> Array:
    return np.asarray(values % tile == rest)


def _has_tail(tile: int, values: Array) -> Array:
    return values % tile > 0
