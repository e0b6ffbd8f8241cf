"""Draws random sliding windows, as the knobs (named settings) that `sliding.py` builds on.

`before` and `after` are the pads at the two ends of each axis. An empty tuple stands for the entry
in `PER_AXIS` on every axis.
"""

from collections.abc import Callable
from typing import NamedTuple

from ...reference.geometry import span
from .family import Dice, Knobs, replaced

# The knobs that have an entry for each axis, with the entry that leaves an axis alone.
PER_AXIS = {"kernel": 1, "stride": 1, "dilation": 1, "before": 0, "after": 0}
# (kernel, stride, pad) of the layers that kernels have special paths for.
COMMON_LAYERS = (
    *((2, 2, 0), (3, 2, 0), (3, 2, 1), (3, 1, 1), (2, 1, 0), (3, 1, 0)),
    *((3, 3, 0), (2, 2, 1), (4, 4, 0), (5, 1, 2), (5, 3, 0), (7, 1, 0)),
)
NO_PADS = {"before": (), "after": (), "auto_pad": None}


class _PadStyle(NamedTuple):
    amount: str  # how large the pads are, or the name of an auto_pad rule
    sides: str  # "even" for equal pads, "uneven" for independent ones, "after" for none before


_UNPADDED = _PadStyle("none", "even")
# A style that is repeated is drawn more often.
_PAD_STYLES = (
    *[_UNPADDED] * 8,
    *[
        _PadStyle("half", "even"),
        _PadStyle("narrow", "even"),
        _PadStyle("narrow", "uneven"),
        _PadStyle("wide", "uneven"),
    ]
    * 2,
    _PadStyle("narrow", "even"),
    _PadStyle("wide", "even"),
    _PadStyle("wide", "after"),
    _PadStyle("crop", "even"),
    *[_PadStyle("crop", "uneven")] * 2,
    _PadStyle("same_upper", "even"),
    _PadStyle("same_lower", "even"),
)


def _draw_window(dice: Dice, rank: int) -> Knobs:
    """Draw any kernel, stride, dilation and pads, and an input size that they mostly fit."""
    square = dice.chance(0.25)

    def per_axis(draw: Callable[[int], int]) -> tuple[int, ...]:
        return (draw(0),) * rank if square else tuple(map(draw, range(rank)))

    def rarely_large(small: tuple[int, ...], large: int) -> Callable[[int], int]:
        return lambda _: dice.between(5, large) if dice.chance(0.2 / rank) else dice.pick(small)

    kernel = per_axis(rarely_large((1, 2, 2, 2, 3, 3, 3, 4), 7 if dice.chance(0.5) else 16))
    if dice.chance(0.05 if rank == 1 else 0.005):
        kernel = replaced(kernel, -1, dice.between(17, 140))
    stride = kernel if dice.chance(0.15) else per_axis(rarely_large((1, 1, 1, 2, 2, 2, 3, 4), 7))
    dilation = per_axis(lambda _: dice.pick((1, 2, 2, 3, 4))) if dice.chance(0.27) else (1,) * rank
    reach = tuple(map(span, kernel, dilation))

    style = dice.pick(_PAD_STYLES)
    draw_pad = {
        "half": lambda axis: reach[axis] // 2,
        "narrow": lambda axis: dice.between(0, kernel[axis] // 2),
        "wide": lambda axis: dice.between(0, min(reach[axis] + 1, 6)),
        "crop": lambda axis: dice.pick((0, -1, -1, -2, -3, 1, 2)),
    }.get(style.amount, lambda axis: 0)
    after = per_axis(draw_pad)
    if style.sides == "even":
        before = after
    elif style.sides == "after":
        before = (0,) * rank
    else:
        before = per_axis(draw_pad)

    long_axis = dice.between(0, rank - 1) if dice.chance(0.12) else None

    def draw_size(axis: int) -> int:
        one_cell_left = 1 - min(before[axis], 0) - min(after[axis], 0)
        one_window = max(reach[axis] - before[axis] - after[axis], one_cell_left)
        if axis == long_axis:
            return one_window + dice.between(8, 300 if dice.chance(0.15) else 64)
        if dice.chance(0.07):
            return dice.between(one_cell_left, one_window)
        return one_window + dice.between(0, stride[axis] * (4 - rank // 2) + 3 - rank)

    size = per_axis(draw_size) if dice.chance(0.3) else tuple(map(draw_size, range(rank)))
    if dice.chance(0.04):
        # One window covers the whole plane.
        kernel = size
        dilation = before = after = ()
        style = _UNPADDED
    knobs = {"size": size, "kernel": kernel, "stride": stride, "dilation": dilation}
    auto_pad = style.amount if style.amount.startswith("same") else None
    return {**knobs, "before": before, "after": after, "auto_pad": auto_pad}


def _draw_common_layer(dice: Dice, rank: int) -> Knobs:
    """Draw one of `COMMON_LAYERS`, on an input that is often long or thin."""
    layer = dice.pick(COMMON_LAYERS)
    kernel, _, pad = layer
    size = [kernel + dice.between(0, 9 - 2 * rank) for _ in range(rank)]
    if dice.chance(0.5):
        size[dice.pick((-1, -1, 0))] += dice.between(4, 130 if rank < 3 else 30)
    if dice.chance(0.25):
        # This axis is so thin that both borders fall in one window.
        size[dice.between(0, rank - 1)] = max(kernel - 2 * pad, 1)
    return {**layer_knobs(layer, rank), "size": tuple(size)}


def _draw_shortcut(dice: Dice, rank: int) -> Knobs:
    """Draw a layer that is a copy or a global pool, or that looks like one but for its pads.

    Kernels take shortcuts for such layers, and may overlook pads that leave the output's size
    alone.
    """
    side = dice.pick((2, 3, 4, 7, 7, 7, 8, 14) if rank < 3 else (2, 3, 4))
    kernel = dice.pick((1, side, side))
    layer = layer_knobs((kernel, dice.pick((1, kernel)), 0), rank)
    if dice.chance(0.6 if kernel == 1 else 0.3):
        shifts = tuple(dice.pick((1, -1, 0)) for _ in range(rank))
        layer |= {"before": shifts, "after": tuple(-shift for shift in shifts)}
    return {**layer, "size": (side,) * rank}


def _draw_narrow(dice: Dice, rank: int) -> Knobs:
    """Draw a square window on an input no wider than itself, which only its pads let slide.

    Every window then meets a border, and most meet both.
    """
    kernel = dice.pick((2, 2, 3, 3, 4, 5, 7, 7))
    layer = (kernel, dice.pick((1, 1, 1, 2, 2, 3, 4)), dice.between(1, kernel - 1))
    size = [dice.between(1, kernel) for _ in range(rank)]
    if rank > 1 and dice.chance(0.4):
        size[dice.between(0, rank - 1)] += dice.between(1, 6)
    return {**layer_knobs(layer, rank), "size": tuple(size)}


# One of these functions draws each random window. A repeated one is picked more often.
WINDOW_STYLES = (
    *[_draw_window] * 20,
    *[_draw_common_layer] * 4,
    *[_draw_narrow] * 2,
    _draw_shortcut,
)


def layer_knobs(layer: tuple[int, int, int], rank: int) -> Knobs:
    """Return the knobs of a window with this (kernel, stride, pad) on every axis."""
    kernel, stride, pad = ((value,) * rank for value in layer)
    knobs = {"kernel": kernel, "stride": stride, "before": pad, "after": pad}
    return {**knobs, "dilation": (), "auto_pad": None}


def draw_window_for(size: tuple[int, ...], dice: Dice) -> Knobs:
    """Draw a window for a plane of this size: all of it, a large square or a common layer."""
    side = dice.between(min(min(size), 4), min(min(size), 16))
    square = (side, dice.pick((side, side, 1, 2, side // 2 + 1)), dice.pick((0, 0, side // 2)))
    knobs = layer_knobs(dice.pick((square, square, dice.pick(COMMON_LAYERS))), len(size))
    whole = {"kernel": size, "stride": dice.pick((size, ())), **NO_PADS}
    return knobs | whole if dice.chance(0.3) else knobs
