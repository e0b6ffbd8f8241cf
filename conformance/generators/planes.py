"""What the generators share whose input has a batch, channels and spatial axes.

A plane is the cells of one channel of one batch item. The knobs (named settings) `batch`,
`channels`, `size` and `layout` give the input's shape. A trait is a named fact about a case. A rung
is a case with one dimension near a power of two. `family.py` says more.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial

from ...reference.arrays import Shape, spatial_axes, spatial_size, with_sizes
from . import huge
from .family import Dice, Knobs, Variation, fitted, replaced, setting
from .seed_bits import SeedBits

TRAITS = {
    "batched": "more than one batch item",
    "large_batch": "more than 4 batch items",
    "multichannel": "more than one channel",
    "channel_tail": "more than 4 channels, and no multiple of 4",
    "many_channels": "more than 16 channels",
    "non_square": "spatial sizes that differ",
    "long_axis": "a spatial size, or any axis of a move's input, above 32",
    "empty_batch": "a batch of 0",
    "no_channels": "0 channels",
}
FLOORS = {"batch": 1, "channels": 1, "size": 1}  # the simplest value of each knob
FREE_SIZES = ("batch", "channels")
DEGENERATE = (setting(batch=0), setting(channels=0))  # inputs with no planes
# The sizes are odd, so that alternating values lie as on a chessboard, and so that a vector of 16
# leaves a tail.
CHESSBOARD = {"batch": 1, "channels": 19, "size": (3, 19)}
# These numbers of channels fill whole vectors or tiles, or just fail to.
_TILE_EDGES = (8, 16, 24, 31, 32, 33, 40, 48, 63, 64, 65, 72, 96, 100, 128)
# Planes that are not square, and have one side just under a tile of 16, 32 or 64.
UNDER_A_TILE = [
    size
    for short in (1, 2, 4, 7, 8, 20)
    for long in (15, 29, 30, 31, 63)
    for size in ((short, long), (long, short))
]


def rank_of(knobs: Knobs) -> int:
    """Return the number of spatial axes."""
    return len(knobs["layout"]) - 2


def draw_channels(dice: Dice) -> int:
    if dice.chance(0.2):
        return dice.between(6, 20) if dice.chance(0.6) else dice.pick(_TILE_EDGES)
    return dice.pick((1, 1, 2, 2, 3, 3, 4, 5))


def draw_size(dice: Dice, rank: int) -> Shape:
    """Draw the spatial sizes of a small plane, now and then with one long axis."""
    size = [dice.between(1, 8 - 2 * (rank - 1)) for _ in range(rank)]
    if dice.chance(0.15):
        size[dice.between(0, rank - 1)] = dice.between(9, 200 if dice.chance(0.2) else 48)
    return tuple(size)


def exact_pattern(knobs: Knobs) -> str:
    """Pick a value pattern whose sums are exact, so that a wrong cell shows in any window."""
    patterns = ("ones", "integers", "one_hot", "sparse", "sparse", "ramp")
    return SeedBits.DETAIL.pick(knobs["seed"], patterns)


def ascending(variation: Variation) -> Variation:
    """Return the variation with rising values, so that a window's last cell is its maximum."""
    return lambda knobs: ({**varied, "pattern": "ramp"} for varied in variation(knobs))


def draw_planes(dice: Dice, work_per_plane: int) -> Knobs:
    """Draw a batch and channels, fewer of them where each plane is much work."""
    batch = dice.between(4, 9) if dice.chance(0.04) else dice.pick((1, 1, 2, 2, 3))
    channels = draw_channels(dice)
    allowed = 30_000 if dice.chance(0.05) else 3_000
    if batch * channels * work_per_plane > allowed:
        batch = 1
    if channels * work_per_plane > allowed:
        channels = max(min(allowed // work_per_plane, 4), 1)
    return {"batch": batch, "channels": channels}


def draw_tiled(dice: Dice, most: int) -> int:
    """Draw a size of up to about `most` that is a number of whole tiles, or just off that."""
    tile = dice.pick([tile for tile in (4, 8, 16, 32, 32, 64, 128) if 2 * tile <= most])
    return tile * dice.between(2, min(most // tile, 24)) + dice.pick((0, 0, 0, 0, 1, -1, tile // 2))


def draw_large(knobs: Knobs, dice: Dice) -> Knobs:
    """Draw a batch, channels and spatial sizes, of which at most one is small."""
    rank = rank_of(knobs)
    small = dice.pick(("batch", "batch", "channels", "size", "size"))
    longest = ((40, 9, 4) if small == "size" else (600, 48, 14))[rank - 1]
    size = tuple(dice.between(longest // 3, longest) for _ in range(rank))
    return {
        "batch": 1 if small == "batch" else dice.pick((2, 2, 3, 4, 5, 8, 9, 16, 17, 33)),
        "channels": draw_channels(dice) if small == "channels" else draw_tiled(dice, 2304),
        "size": size[:1] * rank if dice.chance(0.6) else size,
    }


def with_many_planes(reach: int, knobs: Knobs) -> Knobs:
    """Return the knobs with so many planes that the input has over `reach` elements."""
    count = -(-huge.beyond(reach) // math.prod(knobs["size"]))
    # Some kernels take only whole vectors of channels.
    channels = -(-huge.cube(count, 2)[0] // 32) * 32
    return {**knobs, "batch": -(-count // channels), "channels": channels}


def shape_of(knobs: Knobs) -> Shape:
    """Return the input's shape, with its axes in the order of the layout."""
    layout = knobs["layout"]
    sizes = (knobs["batch"], knobs["channels"], *fitted(knobs["size"], rank_of(knobs), 1))
    return with_sizes((0,) * len(layout), (0, layout.index("C"), *spatial_axes(layout)), sizes)


def knobs_of(shape: Shape, layout: str) -> Knobs:
    """Return the knobs from which `shape_of` makes this shape."""
    return {
        "layout": layout,
        "batch": shape[0],
        "channels": shape[layout.index("C")],
        "size": spatial_size(shape, layout),
    }


def traits_of(shape: Shape, layout: str) -> Mapping[str, object]:
    """Return for each of `TRAITS` whether an input of this shape has it."""
    channels = shape[layout.index("C")]
    size = spatial_size(shape, layout)
    return {
        "batched": shape[0] > 1,
        "large_batch": shape[0] > 4,
        "multichannel": channels > 1,
        "channel_tail": channels > 4 and channels % 4,
        "many_channels": channels > 16,
        "non_square": min(size) != max(size),
        "long_axis": max(size) > 32,
        "empty_batch": shape[0] == 0,
        "no_channels": channels == 0,
    }


def rungs(size: int, reductions: Variation) -> Iterator[Variation]:
    """Yield variations with one dimension of `size`, or with two whose product is above it.

    `reductions` gives cheaper versions of a case, and the large dimension is put into each.
    """

    def vary(change: Knobs, axes: dict[int, int], knobs: Knobs) -> Iterator[Knobs]:
        if any(-axis > rank_of(knobs) for axis in axes):
            return
        for small in reductions(knobs):
            sizes = small["size"]
            for axis, length in axes.items():
                sizes = replaced(sizes, axis, length)
            yield {**small, **change, "size": sizes}

    yield partial(vary, {"batch": size}, {})
    yield partial(vary, {"channels": size}, {})
    for axis in (-1, -2, -3):
        yield partial(vary, {}, {axis: size})
    if is_above_rung(size):
        low, high = factors_above(size)
        yield partial(vary, {"batch": low, "channels": high}, {})
        yield partial(vary, {"channels": low}, {-1: high})
        yield partial(vary, {}, {-2: low, -1: high})


def is_above_rung(size: int) -> bool:
    """Return whether `size` is one more than a power of two."""
    return (size - 1).bit_count() == 1


def factors_above(size: int) -> tuple[int, int]:
    """Return two near-equal factors whose product is a little above `size`."""
    return math.isqrt(size) + 1, math.isqrt(size) + 2
