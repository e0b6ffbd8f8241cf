"""The cases that are not left to chance, each as a variation of a random case in scope.

A variation takes the knobs (named settings) of a random case, and yields changed copies, the most
wanted first. `case_stream.py` runs the first copy that is in the backend's scope. Each source in
`SOURCES` lists its variations for a family of ops at a level. A case's work is about how many
elements it touches.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from ...reference.arrays import FLOATS, LAYOUTS
from ..generators import planes
from ..generators.family import Dice, Family, Knobs, Variation, View, setting
from ..generators.seed_bits import SeedBits
from ..ops.invalid_calls import BREACHES
from ..ops.patterns import CLASS_PAIRS, LARGEST
from ..ops.table import OPS
from ..ops.traits import FAR_STRIDED, VIEWS
from .levels import Level

# A rung is a case with one size near a power of two. Its work may be this many times that size. The
# low factor is tried first, so that rungs stay cheap.
_RUNG_WORK_FACTORS = (3, 40)
LONGEST_SIZES = tuple(2**power + 1 for power in range(16, 4, -1))
_SMALL_WORK = 25_000  # Any rung may be this much work.
_MODERATE_WORK = 150_000  # This caps the cases that have several large sizes.
_QUICK_LAYERS = 6  # A level that does not enumerate runs only this many layers of networks.
# These are the multipliers of decimal keys, of the usual string hashes, and of Boost's
# hash_combine, whose multiplier varies.
_HASH_WEIGHTS = (1, 10, 100, 31, 33, 37, *range(61, 71))
# These patterns have no NaN or infinity that could hide a wrong cell.
_PLAIN_PATTERNS = ("uniform", "integers", "uniform", "negative")


class Planned(NamedTuple):
    """A variation, and how hard to try to get a case out of it."""

    variation: Variation
    most_work: tuple[int, ...] = ()  # limits to try in turn; by default, that of a random case
    tries: int = 12  # how many random cases it may start from
    twin: Knobs | None = None  # a change to the case, which gives a second one to run after it


class Source(NamedTuple):
    """One kind of planned case."""

    plans: Callable[[Family[Any], Level], list[Planned]]
    part_size: int  # how many of its plans are used in one turn
    echoes: float = 0  # the share of its cases that are followed by the same call with other values
    is_shared: bool = True  # whether it plans shapes, which many similar ops may share out


def _degenerate(family: Family[Any], level: Level) -> list[Planned]:
    """Plan the calls that a correct kernel may refuse, such as one with a batch of 0."""
    return [Planned(variation) for variation in family.degenerate()] * (1 + min(level.rounds, 4))


def _invalid(family: Family[Any], level: Level) -> list[Planned]:
    """Plan calls that break a rule, for a backend that promises to refuse them."""
    return [Planned(setting(invalid=name)) for name in BREACHES] * (3 + min(level.rounds, 20))


def _lookalikes(family: Family[Any], level: Level) -> list[Planned]:
    """Plan pairs of shapes with the same weighted sum, which a cache with a weak hash confuses."""
    if not level.enumerates:
        return []
    return [
        Planned(setting(**first), twin=second)
        for weight in _HASH_WEIGHTS
        for first, second in zip(
            family.two_sizes(4, 4), family.two_sizes(3, 4 + weight), strict=True
        )
    ]


def _ladder(family: Family[Any], level: Level) -> list[Planned]:
    """Plan cases with one size near a power of two, where tiles and narrow integers end."""
    return Dice("ladder").shuffled(
        Planned(rung, tuple(max(factor * size, _SMALL_WORK) for factor in _RUNG_WORK_FACTORS))
        for size in level.ladder
        for rung in family.rungs(size)
    )


def _longest(family: Family[Any], level: Level) -> list[Planned]:
    """Plan a case for each dimension, with the highest rung that --max-work allows there.

    The rungs of a short ladder are so far apart that the next one down may be much lower.
    """

    def variation(rungs: Sequence[Variation], knobs: Knobs) -> Iterator[Knobs]:
        return (changed for rung in rungs for changed in rung(_with_plain_values(knobs)))

    by_dimension = zip(*map(family.rungs, LONGEST_SIZES), strict=False)
    most_work = (_RUNG_WORK_FACTORS[0] * LONGEST_SIZES[0],)
    return [Planned(partial(variation, rungs), most_work, tries=4) for rungs in by_dimension]


def _enumerated(family: Family[Any], level: Level) -> list[Planned]:
    """Plan the cases that the family lists in full, such as every small geometry."""
    variations = family.enumerated(level.deep) if level.enumerates else ()
    return Dice("enumerated").shuffled(Planned(variation, tries=1) for variation in variations)


def _meeting_values(family: Family[Any], level: Level) -> list[Planned]:
    """Plan cases in which each class of value (NaN, huge, zero, ...) meets every other.

    The pattern `mixed` puts them anywhere in an array, and `pair` puts two of them at both its
    ends.
    """
    if not family.two_cells:
        return []
    fills = [("mixed", 3 * number) for number in range(4 * level.rounds)]
    if level.enumerates:
        fills += [("pair", number) for number in range(len(CLASS_PAIRS))]
    return [Planned(partial(_with_meeting_values, family, *fill)) for fill in fills]


def _largest_gradients(family: Family[Any], level: Level) -> list[Planned]:
    """Plan cases for a mean's gradient whose dy overflows if it is added before it is divided."""

    def variation(knobs: Knobs) -> Iterator[Knobs]:
        candidates = [*family.several_large(knobs, Dice(knobs["seed"])), knobs]
        if knobs["seed"] % 2:
            del candidates[0]
        for candidate in candidates:
            yield {**candidate, "pattern": LARGEST, "dtype": "float32"}

    return [Planned(variation, _moderate_work(level))] * (12 * min(level.rounds, 8))


def _several_large(family: Family[Any], level: Level) -> list[Planned]:
    """Plan cases with several moderately large sizes, since kernels choose a path by them all."""
    plan = Planned(partial(_made_large, family), _moderate_work(level), 30)
    return [plan, plan, *_also_with_nan(plan, family, level)] * max(family.weight * level.rounds, 2)


def _made_large(family: Family[Any], knobs: Knobs) -> Iterator[Knobs]:
    """Yield the case with several large sizes, and with plain values."""
    return iter(family.several_large(_with_plain_values(knobs), Dice(knobs["seed"])))


def _large_views(family: Family[Any], level: Level) -> list[Planned]:
    """Plan several large sizes with each view, since a fast path is chosen by size and strides."""
    if not level.enumerates:
        return []

    def variation(view: View, knobs: Knobs) -> Iterator[Knobs]:
        return _made_large(family, {**knobs, "view": view})

    views = [View(kind, operand) for kind in VIEWS if kind != FAR_STRIDED for operand in range(3)]
    # In a channels-last network, every operand is such a view.
    views += [View("channels_last", 3)] * len(views)
    plans = [Planned(partial(variation, view), _moderate_work(level)) for view in views]
    return Dice("views").shuffled(plans)


def _also_with_nan(plan: Planned, family: Family[Any], level: Level) -> list[Planned]:
    """Return the plan and a copy with NaN, which a path for large inputs may treat differently."""

    def variation(knobs: Knobs) -> Iterator[Knobs]:
        if knobs["dtype"] in FLOATS:
            yield from ({**varied, "pattern": "nan"} for varied in plan.variation(knobs))

    is_wanted = level.enumerates and family.two_cells
    return [plan, plan._replace(variation=variation)] if is_wanted else [plan]


def _moderate_work(level: Level) -> tuple[int]:
    return (min(level.layer_work // 2, _MODERATE_WORK),)


def _layer_work(layer: Knobs) -> int:
    """Estimate the work of a network's layer from its knobs, so that layers can be sorted."""
    if "size" not in layer:
        return math.prod(layer.get("target") or layer["shape"])
    size = layer["size"]
    kernel = layer.get("kernel") or size
    overlap = 1 if kernel == size else math.prod(kernel) // math.prod(layer["stride"])
    return int(layer["channels"] * math.prod(size) * max(overlap, 1))


def _layers(family: Family[Any], level: Level) -> list[Planned]:
    """Plan the layers of well-known networks, each pooling layer with a slightly changed copy."""
    layers = sorted((knobs for _, knobs in family.layers()), key=_layer_work)
    # A short budget gets a fair sample of the smaller half.
    half = (len(layers) + 1) // 2
    layers[:half] = Dice("layers").shuffled(layers[:half])
    if not level.enumerates:
        layers = layers[:_QUICK_LAYERS]
    plans = []
    for layer in layers:
        plans.append(Planned(partial(_ever_thinner, layer), (level.layer_work,)))
        if family.has_layout:
            near = Planned(partial(_near_layer, layer), _moderate_work(level))
            plans += _also_with_nan(near, family, level)
    return plans * (4 if level.deep else 1)


# The sources take turns in this order.
SOURCES = {
    "longest": Source(_longest, 60),
    "degenerate": Source(_degenerate, 6, is_shared=False),
    "invalid": Source(_invalid, 2 * len(BREACHES), is_shared=False),
    "values": Source(_meeting_values, 20, is_shared=False),
    "large": Source(_several_large, 12, echoes=0.7),
    "layers": Source(_layers, 8, echoes=0.5),
    "views": Source(_large_views, 12),
    "ladder": Source(_ladder, 60, echoes=0.4),
    "lookalikes": Source(_lookalikes, 8),
    "enumerated": Source(_enumerated, 200, echoes=0.05),
}


@cache
def planned(op: str, level: Level, source: str) -> list[Planned]:
    """Return one source's plans for an op. Long lists are shuffled, so a part is a fair sample."""
    family = OPS[op].family
    plans = SOURCES[source].plans(family, level)
    if op == "avg_pool_backward" and source == "values":
        plans += _largest_gradients(family, level)
    return plans


def as_layer(layer: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    """Yield the knobs changed into this layer of a network, with plain values.

    Each layout of the layer's rank is tried. If the case has a higher rank, its layout comes last,
    which adds axes of size 1 to the layer.
    """
    placed = {**_with_plain_values(knobs), **layer}
    if "layout" not in knobs:
        yield placed
        return
    rank = len(layer["size"])
    layouts = Dice(knobs["seed"]).shuffled(layout for layout in LAYOUTS if len(layout) - 2 == rank)
    if planes.rank_of(knobs) > rank:
        layouts.append(knobs["layout"])
    for layout in layouts:
        yield {**placed, "batch": 1, "layout": layout}


def _ever_thinner(layer: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    """Yield the layer as it is, and then with ever fewer channels, until one is cheap enough."""
    yield from as_layer(layer, knobs)
    if "kernel" in layer and any(layer["before"] + layer["after"]):
        # A kernel without padding gets such a layer with an input that is padded already.
        size = tuple(map(sum, zip(layer["size"], layer["before"], layer["after"], strict=True)))
        pads = dict.fromkeys(("before", "after"), (0,) * len(size))
        yield from as_layer({**layer, **pads, "size": size}, knobs)
    if layer.get("channels", 1) > 1:
        yield from _ever_thinner({**layer, "channels": layer["channels"] // 2}, knobs)


def _near_layer(layer: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    """Yield the layer with its size or its channels changed a little, and maybe a larger batch."""
    dice = Dice(knobs["seed"], "neighbour")
    extra_cells = dice.pick((0, 0, 1, -1))
    batch = dice.pick((1, 1, 2, 3))
    extra_channels = 0 if extra_cells else dice.pick((1, -1, 8, 32))
    for placed in _ever_thinner(layer, knobs):
        size = tuple(cells + extra_cells for cells in placed["size"])
        yield {
            **placed,
            "batch": batch,
            "channels": placed["channels"] + extra_channels,
            "size": size,
        }


def _with_plain_values(knobs: Knobs) -> Knobs:
    return {**knobs, "pattern": SeedBits.DETAIL.pick(knobs["seed"], _PLAIN_PATTERNS)}


def _with_meeting_values(
    family: Family[Any], pattern: str, variant: int, knobs: Knobs
) -> Iterator[Knobs]:
    """Yield a float case with this variant of a pattern, if possible with two cells per output."""
    if knobs["dtype"] in FLOATS:
        seed = SeedBits.VARIANT.advanced(SeedBits.VARIANT.cleared(knobs["seed"]), variant)
        filled = {**knobs, "pattern": pattern, "seed": seed}
        board = {**filled, **planes.CHESSBOARD}
        yield from ({**board, **family.two_cells}, board, filled)
