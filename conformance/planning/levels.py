"""How much each level tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from ..ops.table import OPS

# An op gets this many cases if the total allows. If --time leaves it fewer, they certify nothing.
LEAST_CASES = 20
# Up to this many of a backend's ops that take the same parameters each get all the shapes.
_OPS_WITH_ALL_SHAPES = 9


class Hand(NamedTuple):
    """An op's part of the planned shapes, which are dealt out like cards."""

    number: int
    hands: int


def hand_of(op: str, ops: Sequence[str]) -> Hand:
    """Return the op's hand, among a backend's ops.

    Ops that take the same parameters nearly always share the code that walks their arrays, and
    differ only in what they do with each value. So where there are many, they share the shapes.
    """

    def mechanism(name: str) -> tuple[type, bool]:
        return OPS[name].family.params, OPS[name].backward

    alike = [other for other in dict.fromkeys((*ops, op)) if mechanism(other) == mechanism(op)]
    hands = math.ceil(len(alike) / _OPS_WITH_ALL_SHAPES)
    return Hand(alike.index(op) % hands, hands)


@dataclass(frozen=True)
class Level:
    """The amounts that `quick`, `standard` or `deep` stands for. An op's budget is its cases."""

    name: str
    per_weight: int  # an op's cases, for each unit of its family's weight
    most_per_op: int
    cases: int  # the total for all ops, to which their budgets are cut
    least_share: float  # the share of the budgets that such a cut must leave
    pool: int  # how many random cases the opening cases, which cover the traits, are chosen from
    order: int  # 2 to cover pairs of traits, or 3 for triples
    breeding: int  # the tries to build each combination of traits that the pool lacks
    ladder: tuple[int, ...]  # the sizes that each dimension is given in turn
    layer_work: int  # a network's layer with more taps than this runs with fewer channels
    rounds: int  # scales the number of planned cases that are large, degenerate, invalid or mixed
    echo_work: int  # a planned case with more taps than this is never repeated
    huge_rounds: int  # how often each very large case is planned
    enumerates: bool = True  # whether small geometries and all layers are run in full
    deep: bool = False  # whether those enumerations are longer

    def with_pool(self, most: int | None) -> "Level":
        """Return the level with a pool of at most `most` cases, which is enough for a short run."""
        return replace(self, pool=min(self.pool, most or self.pool))

    def budgets(self, ops: Sequence[str], max_cases: int | None) -> dict[str, int]:
        """Return the number of cases to judge for each op, shared out by the ops' weights."""
        weights = {op: Fraction(OPS[op].family.weight, hand_of(op, ops).hands) for op in ops}
        uncut = {op: min(int(self.per_weight * weights[op]), self.most_per_op) for op in ops}
        wanted = sum(uncut.values())
        total = min(max(self.cases, int(wanted * self.least_share)), wanted, max_cases or wanted)
        budgets: dict[str, int] = {}
        # The heavy ops go first, so that what their cap leaves over goes to the others.
        waiting = sorted(ops, key=lambda op: -weights[op])
        least = max(min(LEAST_CASES, total // max(len(ops), 1)), 1)
        for index, op in enumerate(waiting):
            rest = [weights[waiting_op] for waiting_op in waiting[index:]]
            share = min(total * rest[0] // sum(rest), total - least * (len(rest) - 1))
            budgets[op] = min(max(share, least), uncut[op], total)
            total -= budgets[op]
        return {op: budgets[op] for op in ops}


# Tiles and narrow integer types end at powers of two, so the sizes lie at and next to those.
_SHORT_LADDER = (17, 64, 65, 257, 1025, 4096, 4097, 65537)
_FULL_LADDER = tuple(2**power + step for power in range(3, 17) for step in (-1, 0, 1))

QUICK = Level(
    name="quick",
    per_weight=1_000,
    most_per_op=1_000,
    cases=12_000,
    least_share=0,
    pool=250,
    order=2,
    breeding=0,
    ladder=_SHORT_LADDER,
    layer_work=1 << 17,
    rounds=1,
    echo_work=1 << 13,
    huge_rounds=0,
    enumerates=False,
)
STANDARD = Level(
    name="standard",
    per_weight=3_000,
    most_per_op=12_000,
    cases=72_000,
    least_share=0.5,
    pool=500,
    order=2,
    breeding=24,
    ladder=_FULL_LADDER,
    layer_work=1 << 21,
    rounds=8,
    echo_work=1 << 21,
    huge_rounds=1,
)
DEEP = Level(
    name="deep",
    per_weight=150_000,
    most_per_op=150_000,
    cases=1_500_000,
    least_share=0,
    pool=10_000,
    order=3,
    breeding=24,
    ladder=_FULL_LADDER * 4,
    layer_work=1 << 25,
    rounds=80,
    echo_work=1 << 23,
    huge_rounds=4,
    deep=True,
)
LEVELS = {level.name: level for level in (QUICK, STANDARD, DEEP)}
