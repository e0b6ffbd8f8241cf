"""Cases for channel pooling, whose window slides along the channels.

The class implements `Family`, and `family.py` explains its methods. A case is built from knobs, its
named settings, and a trait is a named fact about it.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import ClassVar

from ...reference import ChannelPool, channel_pool
from ...reference.arrays import Array, Shape
from . import huge, networks, planes
from .family import Dice, Family, Knobs, Measures, Operand, PooledAxis, Shapes, Variation, setting
from .seed_bits import SeedBits
from .sliding import Sliding, axis_traits
from .window_measures import sliding_reads, window_measures

# These traits of a sliding window apply along the channels too.
_AXIS_TRAITS = (
    *("padded", "wide_pads", "stride_above_1", "overlapping", "gaps", "leftover"),
    *("overhang", "empty_window", "short_input", "large_window"),
)


class Channels(Family[ChannelPool]):
    params = ChannelPool
    has_layout = True
    free_sizes = ("batch", "size")
    floors: ClassVar = {"window": 1, "stride": 1, "pad": 0, **planes.FLOORS}
    two_cells: ClassVar = {"window": 2, "stride": 1, "pad": 0}
    options: Mapping[str, tuple[str, ...]] = {"reducer": ("sum", "max")}
    traits: ClassVar = {
        **planes.TRAITS,
        **{name: Sliding.traits[name] for name in _AXIS_TRAITS},
        "max_reducer": "the reducer is max",
        "even_window": "a channel window of even size",
        "wide_window": "a channel window wider than the channels",
        "other_pad": "a pad other than size // 2",
    }

    def draw(self, dice: Dice, layout: str) -> Knobs:
        window = dice.between(6, 20) if dice.chance(0.1) else dice.pick((1, 2, 2, 3, 3, 3, 4, 5, 5))
        pad = dice.pick((0, window // 2, window // 2, dice.between(0, window + 1)))
        one_window = max(window - 2 * pad, 1)
        channels = planes.draw_channels(dice) + dice.pick(
            (0, one_window, one_window, one_window + 2)
        )
        size = planes.draw_size(dice, len(layout) - 2)
        return {
            "batch": planes.draw_planes(dice, math.prod(size) * channels)["batch"],
            "channels": channels,
            "size": size,
            "window": window,
            "stride": dice.pick((1, 1, 1, 2, 2, 3, window, window + 1)),
            "pad": pad,
            "reducer": dice.pick(("sum", "max")),
        }

    def build(self, knobs: Knobs) -> tuple[ChannelPool, Shapes]:
        names = ("window", "stride", "pad", "reducer", "layout", "profile")
        return ChannelPool(*(knobs[name] for name in names)), (planes.shape_of(knobs),)

    def knobs(self, p: ChannelPool, shapes: Shapes) -> Knobs:
        window = {"window": p.size, "stride": p.stride, "pad": p.pad, "reducer": p.reducer}
        return {**planes.knobs_of(shapes[0], p.layout), **window}

    def traits_of(self, p: ChannelPool, shapes: Shapes) -> Mapping[str, object]:
        axis = p.geometry(shapes[0])
        return {
            **planes.traits_of(shapes[0], p.layout),
            **axis_traits((axis,), ceil_mode=False),
            "large_window": p.size > 64,
            "max_reducer": p.reducer == "max",
            "even_window": p.size % 2 == 0,
            "wide_window": p.size > axis.size,
            "other_pad": p.pad != p.size // 2,
        }

    def terms(self, p: ChannelPool, shapes: Shapes) -> int:
        return p.size

    def measures(self, p: ChannelPool, shapes: Shapes) -> Measures:
        measures = window_measures([sliding_reads(p.geometry(shapes[0]))])
        return {name: value for name, value in measures.items() if isinstance(value, int)}

    def work(self, p: ChannelPool, shapes: Shapes, output: Shape) -> int:
        return max(math.prod(shapes[0]), math.prod(output) * p.size)

    def operands(self, p: ChannelPool, shapes: Shapes, dtype: str, backward: bool) -> list[Operand]:
        y = [Operand("y", p.output_shape(shapes[0]), dtype, derived=True)] if backward else []
        return [Operand("x", shapes[0], dtype), *y]

    def settle(self, arrays: list[Array], p: ChannelPool) -> list[Array]:
        """Give a gradient the `y` that the forward op computes from its `x`."""
        x, *rest = arrays
        return [x, channel_pool(x, p), rest[-1]] if rest else arrays

    def pooled_axes(self, p: ChannelPool, shapes: Shapes) -> dict[int, PooledAxis]:
        return {p.channel_axis: PooledAxis.regular(p.geometry(shapes[0]))}

    def rungs(self, size: int) -> Iterator[Variation]:
        yield from planes.rungs(size, _reductions)
        yield partial(_large_window, size)

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        large = {**knobs, **planes.draw_large(knobs, dice)}
        yield {**large, "window": dice.pick((knobs["window"], dice.between(5, 40)))}
        yield large

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        yield partial(_with_large_planes, reach)

    def with_huge_step(self, step: int) -> Iterator[Variation]:
        yield setting(stride=step)

    def steps(self, p: ChannelPool) -> Shape:
        return (p.stride,)

    def layers(self) -> Iterator[tuple[str, Knobs]]:
        names = ("channels", "size", "window", "stride", "pad")
        for network, *values in networks.ACROSS_CHANNELS:
            yield network, dict(zip(names, values, strict=True))

    def degenerate(self) -> Iterable[Variation]:
        """Return only the batch of 0, and not the input without channels."""
        return planes.DEGENERATE[:1]

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        for channels, window, stride in itertools.product(range(1, 8), range(1, 6), range(1, 4)):
            for pad in range(window // 2 + 2):
                yield setting(channels=channels, window=window, stride=stride, pad=pad)


def _reductions(knobs: Knobs) -> Iterator[Knobs]:
    """Yield cheap versions of the case, for when one dimension is to be made large."""
    small = {**knobs, "batch": 1, "size": (1,) * planes.rank_of(knobs)}
    yield {**small, "channels": knobs["window"]}
    yield {**small, "channels": 2, "window": 2, "pad": 0}
    yield small


def _large_window(size: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield cases whose window spans `size` channels, first without pads and then with them."""
    window = {
        **knobs,
        "batch": 1,
        "size": (2,),
        "window": size,
        "pattern": planes.exact_pattern(knobs),
    }
    yield {
        **window,
        "channels": size + SeedBits.SHAPE.pick(knobs["seed"], (0, 1)),
        "pad": 0,
        "size": (1,),
    }
    yield {**window, "channels": size, "pad": size // 2, "stride": 1}


def _with_large_planes(reach: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield the case with planes so large that the input has over `reach` elements."""
    cells = -(-huge.beyond(reach) // (huge.SLICES * knobs["channels"]))
    yield {**knobs, "batch": huge.SLICES, "size": huge.cube(cells, planes.rank_of(knobs))}
