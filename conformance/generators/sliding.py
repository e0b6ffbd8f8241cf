"""Cases for the ops that slide a window: sizes, kernels, strides, pads, dilation and rounding."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import ClassVar

import numpy as np

from ...reference import InvalidParameter, Pool, max_pool
from ...reference.arrays import Array, is_float, spatial_axes, spatial_size
from ...reference.geometry import Axis, slide, span
from ...reference.profiles import PROFILES
from . import planes
from .family import Dice, Family, Knobs, PooledAxis, Shapes, Variation, fitted, replaced

# The knobs that have an entry for each axis, with the entry that leaves an axis alone.
_PER_AXIS = {"kernel": 1, "stride": 1, "dilation": 1, "before": 0, "after": 0}
# (kernel, stride, pad) of the layers that kernels have special paths for.
_COMMON_LAYERS = (
    *((2, 2, 0), (3, 2, 0), (3, 2, 1), (3, 1, 1), (2, 1, 0), (3, 1, 0)),
    *((3, 3, 0), (2, 2, 1), (4, 4, 0), (5, 1, 2), (5, 3, 0), (7, 1, 0)),
)
# What a special path may not expect, and its condition may forget to rule out.
_NEAR_MISSES: tuple[Knobs, ...] = (
    *({"size": size} for thin in (1, 2, 3) for size in ((thin, 19), (19, thin))),
    *({"dilation": dilation} for dilation in ((2, 1), (1, 2))),
    *({"after": after} for after in ((0, 1), (1, 0))),
)
_NO_PADS = {"before": (), "after": (), "auto_pad": None}


class Sliding(Family[Pool]):
    params = Pool
    has_layout = True
    weight = 4
    floors: ClassVar = {**_PER_AXIS, **planes.FLOORS}
    traits: ClassVar = {
        **planes.TRAITS,
        "padded": "a positive pad",
        "uneven_pads": "an axis with different pads before and after",
        "wide_pads": "a pad of more than half the kernel",
        "cropped": "a negative pad",
        "auto_pad": "pads from the SAME rule",
        "exclude_pad": "count_include_pad is false",
        "dilated": "a dilation above 1",
        "stride_above_1": "a stride above 1",
        "overlapping": "windows that overlap",
        "gaps": "cells between two windows",
        "leftover": "cells after the last window",
        "ceil_mode": "ceil_mode is true",
        "overhang": "a window that reaches past the padding",
        "late_window": "ceil mode's formula gives a window that starts past the input",
        "empty_window": "a window with no real cell",
        "short_input": "a padded input that is shorter than the kernel",
        "global": "one window that is the whole plane",
        "large_window": "a window of more than 64 taps",
        "unequal_kernel": "kernel sizes that differ between axes",
        "unequal_stride": "strides that differ between axes",
        "unequal_pads": "pads that differ between axes",
        "other_norm": "a norm other than 2",
        "fractional_norm": "a norm that is no integer",
    }

    def __init__(self, norms: tuple[float, ...] = (2,), grid: bool = False) -> None:
        self._grid = grid
        self.options = {
            "auto_pad": (None, "same_upper", "same_lower"),
            "ceil_mode": (False, True),
            "count_include_pad": (True, False),
            "norm": norms,
        }

    def draw(self, dice: Dice, layout: str) -> Knobs:
        rank = len(layout) - 2
        knobs = dice.pick(_WINDOW_STYLES)(dice, rank)
        steps = zip(knobs["size"], knobs["kernel"], knobs["stride"], strict=True)
        work = math.prod(max(size, (size // stride + 1) * k) for size, k, stride in steps)
        return {
            **knobs,
            **planes.draw_planes(dice, work),
            "ceil_mode": dice.chance(0.45),
            "count_include_pad": not dice.chance(0.45),
            "norm": dice.pick(self.options["norm"]),
        }

    def build(self, knobs: Knobs) -> tuple[Pool, Shapes]:
        rank, shape, auto_pad = planes.rank_of(knobs), planes.shape_of(knobs), knobs["auto_pad"]
        kernel, stride, dilation, before, after = (
            fitted(knobs[name], rank, neutral) for name, neutral in _PER_AXIS.items()
        )
        p = Pool(
            kernel,
            stride,
            0 if auto_pad else tuple(zip(before, after, strict=True)),
            dilation,
            ceil_mode=knobs["ceil_mode"] and not auto_pad,
            count_include_pad=knobs["count_include_pad"],
            auto_pad=auto_pad,
            norm=knobs["norm"],
            layout=knobs["layout"],
            profile=knobs["profile"],
        )
        return p.resolve(shape), (shape,)

    def knobs(self, p: Pool, shapes: Shapes) -> Knobs:
        before, after = zip(*p.pads, strict=True)
        own = {name: getattr(p, name) for name in ("kernel", "stride", "dilation", *self.options)}
        return {**planes.knobs_of(shapes[0], p.layout), **own, "before": before, "after": after}

    def traits_of(self, p: Pool, shapes: Shapes) -> Mapping[str, object]:
        axes = p.axes(shapes[0])
        return {
            **planes.traits_of(shapes[0], p.layout),
            **axis_traits(axes, p.ceil_mode),
            "auto_pad": p.auto_pad,
            "exclude_pad": not p.count_include_pad,
            "ceil_mode": p.ceil_mode,
            "global": max(p.kernel) > 1 and all(map(_is_whole_axis, axes)),
            "large_window": math.prod(p.kernel) > 64,
            "unequal_kernel": len(set(p.kernel)) > 1,
            "unequal_stride": len(set(p.stride)) > 1,
            "unequal_pads": len(set(p.pads)) > 1,
            "other_norm": p.norm != 2,
            "fractional_norm": p.norm % 1,
        }

    def terms(self, p: Pool, shapes: Shapes) -> int:
        return math.prod(p.kernel)

    def work(self, p: Pool, shapes: Shapes) -> int:
        return max(math.prod(shapes[0]), math.prod(p.output_shape(shapes[0])) * math.prod(p.kernel))

    def pooled_axes(self, p: Pool, shapes: Shapes) -> dict[int, PooledAxis]:
        axes = map(PooledAxis.regular, p.axes(shapes[0]))
        return dict(zip(spatial_axes(p.layout), axes, strict=True))

    def rungs(self, size: int) -> Iterator[Variation]:
        yield from planes.rungs(size, _reductions)
        yield partial(_large_window, (size,))
        if planes.is_above_rung(size):
            yield partial(_large_window, planes.factors_above(size))
            yield planes.ascending(partial(_large_window, (size,)))
            yield partial(_large_window, (size, 1))
            yield partial(_large_window, (size, 1, 1))
        elif math.isqrt(size) ** 2 == size:
            yield partial(_large_window, (math.isqrt(size),) * 2)
        if size == 2**16:
            yield _many_outputs
        if size <= 257:
            yield partial(_long_reach, "stride", size)
            yield partial(_long_reach, "dilation", size)
            yield partial(_wide_overlap, size)

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        for ceil_mode in (False, True):
            geometries = Dice("geometries").shuffled(_small_geometries(ceil_mode, deep))
            for index in range(len(geometries)):
                # Each axis meets each geometry, beside a different one on the other axes.
                trio = [geometries[index - offset] for offset in (2, 1, 0)]
                yield partial(_with_geometries, trio, ceil_mode)
        for layer, size in itertools.product(_COMMON_LAYERS[:4], range(7, 73)):
            yield partial(_with_layer, layer, size)
        for layer, change in itertools.product(_COMMON_LAYERS[:4] * 4, _NEAR_MISSES):
            yield partial(_with_near_miss, layer, change)
        for channels in range(6, 131):
            yield partial(_with_channels, channels)
        if deep and self._grid:
            yield from _genix_grid()


class SlidingMax(Sliding):
    """A maximum has a starting value and an index, and either may be too narrow."""

    traits: ClassVar = {
        **Sliding.traits,
        "large_plane": "a plane of more than 127 cells",
        "lowest_window": "a window whose real cells are all -inf, or all the lowest integer",
    }
    favoured_patterns = ("neg_inf",) * 4

    def traits_of(self, p: Pool, shapes: Shapes) -> Mapping[str, object]:
        cells = math.prod(spatial_size(shapes[0], p.layout))
        return {**super().traits_of(p, shapes), "large_plane": cells > 127}

    def array_traits(self, arrays: list[Array], p: Pool) -> Mapping[str, object]:
        x = arrays[0]
        higher = (x != (-np.inf if is_float(x.dtype) else np.iinfo(x.dtype).min)).view(np.int8)
        return {"lowest_window": not higher.all() and (max_pool(higher, p) == 0).any()}


class SlidingNorm(Sliding):
    """Powers leave the range of a 16-bit float long before the values do."""

    traits: ClassVar = {
        **Sliding.traits,
        "tiny_powers": "a cell whose power, divided by the window's size, is below 2^-10",
    }

    def array_traits(self, arrays: list[Array], p: Pool) -> Mapping[str, object]:
        sizes = np.abs(arrays[0].astype(np.float64))
        least = sizes.min(where=sizes > 0, initial=np.inf)
        return {"tiny_powers": least < (math.prod(p.kernel) * 2.0**-10) ** (1 / p.norm)}


def axis_traits(axes: tuple[Axis, ...], ceil_mode: bool) -> dict[str, bool]:
    found: dict[str, bool] = {}
    for axis in axes:
        reach = span(axis.kernel, axis.dilation)
        room = axis.size + axis.before + axis.after - reach
        end = (axis.outputs - 1) * axis.stride - axis.before + reach
        pad = max(axis.before, axis.after)
        for trait, holds in (
            ("padded", pad > 0),
            ("uneven_pads", axis.before != axis.after),
            ("wide_pads", pad > axis.kernel // 2),
            ("cropped", min(axis.before, axis.after) < 0),
            ("dilated", axis.dilation > 1),
            ("stride_above_1", axis.stride > 1),
            ("overlapping", axis.outputs > 1 and axis.stride < reach),
            ("gaps", axis.outputs > 1 and axis.stride > reach),
            ("leftover", end < axis.stop),
            ("overhang", end > axis.padded_stop),
            ("late_window", ceil_mode and room + -room % axis.stride - axis.before >= axis.stop),
            ("empty_window", _has_empty_window(axis)),
            ("short_input", room < 0),
        ):
            if holds:
                found[trait] = True
    return found


def _has_empty_window(axis: Axis) -> bool:
    # A window that starts on a real cell has one, so only those that start before it can miss.
    for first in range(-axis.before, axis.start, axis.stride)[: axis.outputs]:
        skipped = -((first - axis.start) // axis.dilation)
        if skipped >= axis.kernel or first + skipped * axis.dilation >= axis.stop:
            return True
    return (axis.outputs - 1) * axis.stride - axis.before >= axis.stop


def _is_whole_axis(axis: Axis) -> bool:
    plain = axis.dilation == axis.outputs == 1 and axis.before == axis.after == 0
    return plain and axis.kernel == axis.size


def _draw_window(dice: Dice, rank: int) -> Knobs:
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
    }.get(style[0], lambda axis: 0)
    after = per_axis(draw_pad)
    before = {"even": after, "after": (0,) * rank}.get(style[1]) or per_axis(draw_pad)

    long_axis = dice.between(0, rank - 1) if dice.chance(0.12) else None

    def draw_size(axis: int) -> int:
        least = 1 - min(before[axis], 0) - min(after[axis], 0)
        fits = max(reach[axis] - before[axis] - after[axis], least)
        if axis == long_axis:
            return fits + dice.between(8, 300 if dice.chance(0.15) else 64)
        if dice.chance(0.07):
            return dice.between(least, fits)
        return fits + dice.between(0, stride[axis] * (4 - rank // 2) + 3 - rank)

    size = per_axis(draw_size) if dice.chance(0.3) else tuple(map(draw_size, range(rank)))
    if dice.chance(0.04):
        kernel, dilation, before, after, style = size, (), (), (), _PAD_STYLES[0]
    knobs = {"size": size, "kernel": kernel, "stride": stride, "dilation": dilation}
    auto_pad = style[0] if style[0].startswith("same") else None
    return {**knobs, "before": before, "after": after, "auto_pad": auto_pad}


_PAD_STYLES = (
    *[("none", "even")] * 8,
    *[("half", "even"), ("narrow", "even"), ("narrow", "uneven"), ("wide", "uneven")] * 2,
    *[("narrow", "even"), ("wide", "even"), ("wide", "after"), ("crop", "even")],
    *[("crop", "uneven")] * 2,
    *[("same_upper", "even"), ("same_lower", "even")],
)


def _draw_common_layer(dice: Dice, rank: int) -> Knobs:
    layer = dice.pick(_COMMON_LAYERS)
    size = [layer[0] + dice.between(0, 9 - 2 * rank) for _ in range(rank)]
    if dice.chance(0.5):
        size[dice.pick((-1, -1, 0))] += dice.between(4, 130 if rank < 3 else 30)
    if dice.chance(0.25):
        # So thin that both borders fall in one window.
        size[dice.between(0, rank - 1)] = max(layer[0] - 2 * layer[2], 1)
    return {**_layer_knobs(layer, rank), "size": tuple(size)}


def _draw_shortcut(dice: Dice, rank: int) -> Knobs:
    """A layer that is a copy or a global pool, or that looks like one but for its pads."""
    side = dice.pick((2, 3, 4, 7, 7, 7, 8, 14) if rank < 3 else (2, 3, 4))
    kernel = dice.pick((1, side, side))
    layer = _layer_knobs((kernel, dice.pick((1, kernel)), 0), rank)
    if dice.chance(0.6 if kernel == 1 else 0.3):
        shifts = tuple(dice.pick((1, -1, 0)) for _ in range(rank))
        layer |= {"before": shifts, "after": tuple(-shift for shift in shifts)}
    return {**layer, "size": (side,) * rank}


_WINDOW_STYLES = (*[_draw_window] * 20, *[_draw_common_layer] * 4, _draw_shortcut)


def _layer_knobs(layer: tuple[int, int, int], rank: int) -> Knobs:
    kernel, stride, pad = ((value,) * rank for value in layer)
    knobs = {"kernel": kernel, "stride": stride, "before": pad, "after": pad}
    return {**knobs, "dilation": (), "auto_pad": None}


def _reductions(knobs: Knobs) -> Iterator[Knobs]:
    """The case with as few planes and windows as its scope may allow, and with ever fewer taps."""
    rank = planes.rank_of(knobs)
    reach = map(span, knobs["kernel"], fitted(knobs["dilation"], rank, 1))
    one_window = {**knobs, "size": tuple(reach)}
    lean = {"kernel": (2,), "stride": (2,), "dilation": (), "size": fitted((2,), rank, 1)}
    for few in ({"batch": 1, "channels": 1}, {"batch": 1}):
        yield {**one_window, **few}
        yield {**knobs, **few, **lean, **_NO_PADS}
        yield {**knobs, **few}


def _large_window(kernel: tuple[int, ...], knobs: Knobs) -> Iterator[Knobs]:
    rank, seed = planes.rank_of(knobs), knobs["seed"]
    if len(kernel) <= rank:
        kernel = fitted(kernel, rank, 1)
        size = replaced(kernel, -1, kernel[-1] + seed // 64 % 3 // 2)
        window = {**knobs, **_NO_PADS, "kernel": kernel, "dilation": (), "size": size, "batch": 1}
        window["pattern"] = planes.exact_pattern(knobs)
        for channels in (2, 1, knobs["channels"]):
            yield {**window, "channels": channels}
            yield {**window, "channels": channels, "stride": kernel}


def _many_outputs(knobs: Knobs) -> Iterator[Knobs]:
    """Over 2^18 of them, for a grid of threads that is capped and has no loop."""
    size = (30_000,) if planes.rank_of(knobs) == 1 else (174, 175)
    lean = {"kernel": (2,), "stride": (), "dilation": (), **_NO_PADS}
    yield {**knobs, **lean, "size": size, "batch": 3, "channels": 3, "pattern": "uniform"}


def _long_reach(knob: str, length: int, knobs: Knobs) -> Iterator[Knobs]:
    for small in _reductions(knobs):
        size = replaced(small["size"], -1, length * (small["kernel"][-1] + 1) + 8)
        lengths = replaced(fitted(small[knob], planes.rank_of(knobs), 1), -1, length)
        yield {**small, "size": size, knob: lengths, "pattern": "uniform"}


def _wide_overlap(length: int, knobs: Knobs) -> Iterator[Knobs]:
    """Each cell is under many windows, so its gradient is a long sum."""
    pad = (length // 2,)
    window: Knobs = {"kernel": (length,), "stride": (), "dilation": (), "before": pad, "after": pad}
    if knobs["seed"] // 64 % 3:
        # Equal terms round the same way each time, so a narrow accumulator drifts.
        window["pattern"] = "ones"
    yield {**knobs, **window, "size": (length,), "batch": 1, "channels": 1, "auto_pad": None}
    yield {**knobs, **window, **_NO_PADS, "size": (2 * length,), "batch": 1, "channels": 1}


Geometry = tuple[int, int, int, int, int, int]  # size, then the entries of _PER_AXIS


def _small_geometries(ceil_mode: bool, deep: bool) -> Iterator[Geometry]:
    """Every valid geometry of one small axis."""
    more = 2 if deep else 0
    pads = range(-1 - more // 2, 3 + more // 2)
    sizes, kernels, strides = range(1, 6 + more), range(1, 5 + more // 2), range(1, 4 + more // 2)
    for geometry in itertools.product(sizes, kernels, strides, (1, 2), pads, pads):
        size, kernel, stride, dilation, before, after = geometry
        try:
            slide(
                *(size, kernel, stride, dilation, (before, after), PROFILES["canonical"]),
                ceil_mode=ceil_mode,
            )
        except InvalidParameter:
            continue
        if kernel > 1 or dilation == 1:
            yield geometry


def _with_geometries(trio: list[Geometry], ceil_mode: bool, knobs: Knobs) -> Iterator[Knobs]:
    few = {"batch": min(knobs["batch"], 2), "channels": min(knobs["channels"], 4)}
    for axes in (trio, trio[-1:] * 3, trio[-1:]):
        geometry = dict(zip(("size", *_PER_AXIS), zip(*axes, strict=True), strict=True))
        yield {**knobs, **few, **geometry, "ceil_mode": ceil_mode, "auto_pad": None}


def _with_layer(layer: tuple[int, int, int], size: int, knobs: Knobs) -> Iterator[Knobs]:
    square = {**knobs, **_layer_knobs(layer, planes.rank_of(knobs)), "batch": 1}
    for channels in (1, knobs["channels"]):
        yield {**square, "size": (layer[0], size, size), "channels": channels}


def _with_near_miss(layer: tuple[int, int, int], change: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    for square in _with_layer(layer, 9, knobs):
        yield {**square, **change}


def _with_channels(channels: int, knobs: Knobs) -> Iterator[Knobs]:
    return ({**small, "channels": channels} for small in _reductions(knobs))


def _genix_grid() -> Iterator[Variation]:
    axis = list(itertools.product(range(1, 6), range(1, 4), (0, 2, -2)))
    for layout, batch, h, w in itertools.product(("BWHC", "BHWC", "BCHW"), (1, 2, 3), axis, axis):
        kernel, stride, pads = zip(h, w, strict=True)
        yield partial(_on_grid, layout, batch, kernel, stride, pads)


def _on_grid(
    layout: str,
    batch: int,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    pads: tuple[int, ...],
    knobs: Knobs,
) -> Iterator[Knobs]:
    point = {**knobs, "layout": layout, "batch": batch, "channels": 2, "size": (11, 13)}
    point |= {"kernel": kernel, "stride": stride, "dilation": (), "before": pads, "after": pads}
    point |= {"auto_pad": None, "ceil_mode": True, "count_include_pad": True}
    yield {**point, "profile": PROFILES["genix"]}
    yield point
