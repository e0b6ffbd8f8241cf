"""The cases that are not left to chance, each as a variation of a random case in scope."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from ...reference.arrays import FLOATS, LAYOUTS
from ..generators import planes
from ..generators.family import Dice, Family, Knobs, Variation, setting
from ..generators.seed_bits import SeedBits
from ..ops.invalid_calls import BREACHES
from ..ops.patterns import CLASS_PAIRS, LARGEST
from ..ops.table import OPS
from .levels import Level

# A rung may be this much more work than its size, so that the ladder stays cheap.
_RUNG_WORK_FACTORS = (3, 40)
_SMALL_WORK, _MODERATE_WORK = 25_000, 150_000
_QUICK_LAYERS = 6
# Those of decimal keys, of the usual string hashes, and of Boost's hash_combine, which varies.
_WEIGHTS = (1, 10, 100, 31, 33, 37, *range(61, 71))
# Values with no NaN or infinity to hide a wrong cell.
_PLAIN_PATTERNS = ("uniform", "integers", "uniform", "negative")


class Planned(NamedTuple):
    variation: Variation
    most_work: tuple[int, ...] = ()  # each is tried in turn; by default, that of a random case
    tries: int = 12  # the random cases that it may start from
    twin: Knobs | None = None  # a change that gives the next case


def _degenerate(family: Family[Any], level: Level) -> list[Planned]:
    return [Planned(one) for one in family.degenerate()] * (1 + min(level.rounds, 4))


def _invalid(family: Family[Any], level: Level) -> list[Planned]:
    return [Planned(setting(invalid=name)) for name in BREACHES] * (3 + min(level.rounds, 20))


def _lookalikes(family: Family[Any], level: Level) -> list[Planned]:
    """Pairs of shapes with one weighted sum, which a cache with a weak hash takes for the same."""
    return [
        Planned(setting(**first), twin=second)
        for more in (_WEIGHTS if level.enumerates else ())
        for first, second in zip(family.two_sizes(4, 4), family.two_sizes(3, 4 + more), strict=True)
    ]


def _ladder(family: Family[Any], level: Level) -> list[Planned]:
    return Dice("ladder").shuffled(
        Planned(rung, tuple(max(factor * size, _SMALL_WORK) for factor in _RUNG_WORK_FACTORS))
        for size in level.ladder
        for rung in family.rungs(size)
    )


def _enumerated(family: Family[Any], level: Level) -> list[Planned]:
    variations = family.enumerated(level.deep) if level.enumerates else ()
    return Dice("enumerated").shuffled(Planned(one, tries=1) for one in variations)


def _values(family: Family[Any], level: Level) -> list[Planned]:
    """Every class of value beside every other: anywhere in an array, and then at both its ends."""
    if not family.two_cells:
        return []
    pairs = range(len(CLASS_PAIRS)) if level.enumerates else ()
    fills = [("mixed", 3 * n) for n in range(4 * level.rounds)] + [("pair", n) for n in pairs]
    return [Planned(partial(_meeting, family, *fill)) for fill in fills]


def _largest(family: Family[Any], level: Level) -> list[Planned]:
    """For a mean's gradient: the sum of some dy overflows, and that of their shares does not."""

    def variation(knobs: Knobs) -> Iterator[Knobs]:
        for one in (*family.several_large(knobs, Dice(knobs["seed"])), knobs)[knobs["seed"] % 2 :]:
            yield {**one, "pattern": LARGEST, "dtype": "float32"}

    return [Planned(variation, _moderate(level))] * (12 * min(level.rounds, 8))


def _large(family: Family[Any], level: Level) -> list[Planned]:
    def variation(knobs: Knobs) -> Iterator[Knobs]:
        return iter(family.several_large(_plain(knobs), Dice(knobs["seed"])))

    return [Planned(variation, _moderate(level), 30)] * (3 * max(family.weight * level.rounds, 2))


def _moderate(level: Level) -> tuple[int]:
    return (min(level.layer_work // 2, _MODERATE_WORK),)


def _bulk(layer: Knobs) -> int:
    """About its work."""
    if "size" not in layer:
        return math.prod(layer["target"])
    size, kernel = layer["size"], layer.get("kernel") or layer["size"]
    overlap = 1 if kernel == size else math.prod(kernel) // math.prod(layer["stride"])
    return int(layer["channels"] * math.prod(size) * max(overlap, 1))


def _layers(family: Family[Any], level: Level) -> list[Planned]:
    layers = sorted((knobs for _, knobs in family.layers()), key=_bulk)
    # A short budget gets a fair sample of the smaller half.
    half = (len(layers) + 1) // 2
    layers[:half] = Dice("layers").shuffled(layers[:half])
    planned = [
        one
        for layer in (layers if level.enumerates else layers[:_QUICK_LAYERS])
        for one in (
            Planned(partial(_thinned, layer), (level.layer_work,)),
            Planned(partial(_neighbour, layer), _moderate(level)),
        )[: 1 + family.has_layout]
    ]
    return planned * (4 if level.deep else 1)


# In the order in which they take turns, each with the number of its cases in one turn.
SOURCES: dict[str, tuple[Callable[[Family[Any], Level], list[Planned]], int]] = {
    "degenerate": (_degenerate, 6),
    "invalid": (_invalid, 2 * len(BREACHES)),
    "values": (_values, 20),
    "large": (_large, 12),
    "layers": (_layers, 8),
    "ladder": (_ladder, 60),
    "lookalikes": (_lookalikes, 8),
    "enumerated": (_enumerated, 200),
}


@cache
def planned(op: str, level: Level, source: str) -> list[Planned]:
    """In an order in which any part is a fair sample."""
    family = OPS[op].family
    more = _largest(family, level) if (op, source) == ("avg_pool_backward", "values") else []
    return SOURCES[source][0](family, level) + more


def as_layer(layer: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    """With plain values, in each layout of the layer's rank, and last with axes of size 1 added."""
    if "layout" not in knobs:
        yield {**_plain(knobs), **layer}
        return
    placed, rank, own = {**_plain(knobs), **layer}, len(layer["size"]), knobs["layout"]
    fitting = Dice(knobs["seed"]).shuffled(one for one in LAYOUTS if len(one) - 2 == rank)
    for layout in [*fitting, own] if planes.rank_of(knobs) > rank else fitting:
        yield {**placed, "batch": 1, "layout": layout}


def _thinned(layer: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    """The layer as it is, and then with ever fewer channels."""
    yield from as_layer(layer, knobs)
    if "kernel" in layer and any(layer["before"] + layer["after"]):
        # A kernel without padding gets such a layer with an input that is padded already.
        size = tuple(map(sum, zip(layer["size"], layer["before"], layer["after"], strict=True)))
        pads = dict.fromkeys(("before", "after"), (0,) * len(size))
        yield from as_layer({**layer, **pads, "size": size}, knobs)
    if layer.get("channels", 1) > 1:
        yield from _thinned({**layer, "channels": layer["channels"] // 2}, knobs)


def _neighbour(layer: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    dice = Dice(knobs["seed"], "neighbour")
    grown, batch = dice.pick((0, 0, 1, -1)), dice.pick((1, 1, 2, 3))
    more = 0 if grown else dice.pick((1, -1, 8, 32))
    for one in _thinned(layer, knobs):
        size = tuple(cells + grown for cells in one["size"])
        yield {**one, "batch": batch, "channels": one["channels"] + more, "size": size}


def _plain(knobs: Knobs) -> Knobs:
    return {**knobs, "pattern": SeedBits.DETAIL.pick(knobs["seed"], _PLAIN_PATTERNS)}


def _meeting(family: Family[Any], pattern: str, variant: int, knobs: Knobs) -> Iterator[Knobs]:
    if knobs["dtype"] in FLOATS:
        seed = SeedBits.VARIANT.advanced(knobs["seed"] % (1 << SeedBits.VARIANT), variant)
        filled = {**knobs, "pattern": pattern, "seed": seed}
        board = {**filled, **planes.CHESSBOARD}
        yield from ({**board, **family.two_cells}, board, filled)
