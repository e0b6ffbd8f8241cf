"""Cases for the ops that slide a window: sizes, kernels, strides, pads, dilation and rounding.

The classes implement `Family`, and `family.py` explains its methods. A case is built from knobs,
its named settings, and a trait is a named fact about it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from ...reference import Pool, SumPool, max_pool
from ...reference.arrays import Array, Shape, float_info, is_float, spatial_axes, spatial_size
from ...reference.geometry import Axis, span
from . import networks, planes, sliding_huge, sliding_variations
from .family import Cut, Dice, Family, Knobs, Measures, PooledAxis, Shapes, Variation, fitted
from .sliding_draws import NO_PADS, PER_AXIS, WINDOW_STYLES, draw_window_for
from .window_measures import sliding_reads, window_measures


class Sliding(Family[Pool]):
    """Generates pools over the spatial axes. Subclasses add what one kind of pool needs."""

    params: type[Pool] = Pool
    has_layout = True
    weight = 4
    free_sizes = planes.FREE_SIZES
    floors: ClassVar = {**PER_AXIS, **planes.FLOORS}
    two_cells: ClassVar = {"kernel": (2,), "stride": (), "dilation": (), **NO_PADS}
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
        """`norms` are the norms to draw from. `grid` adds a large fixed grid at the deep level."""
        self._grid = grid
        self.options = {
            "auto_pad": (None, "same_upper", "same_lower"),
            "ceil_mode": (False, True),
            "count_include_pad": (True, False),
            "norm": norms,
        }

    def draw(self, dice: Dice, layout: str) -> Knobs:
        rank = len(layout) - 2
        knobs = dice.pick(WINDOW_STYLES)(dice, rank)
        axes = zip(knobs["size"], knobs["kernel"], knobs["stride"], strict=True)
        work = math.prod(max(size, (size // stride + 1) * kernel) for size, kernel, stride in axes)
        return {
            **knobs,
            **planes.draw_planes(dice, work),
            "ceil_mode": dice.chance(0.45),
            "count_include_pad": not dice.chance(0.45),
            "norm": dice.pick(self.options["norm"]),
        }

    def build(self, knobs: Knobs) -> tuple[Pool, Shapes]:
        rank = planes.rank_of(knobs)
        shape = planes.shape_of(knobs)
        auto_pad = knobs["auto_pad"]
        kernel, stride, dilation, before, after = (
            fitted(knobs[name], rank, neutral) for name, neutral in PER_AXIS.items()
        )
        p = self.params(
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
            **self._more_arguments(knobs),
        )
        return p.resolve(shape), (shape,)

    def _more_arguments(self, knobs: Knobs) -> Knobs:
        """Return the keyword arguments that a subclass's parameters take besides a `Pool`'s."""
        return {}

    def knobs(self, p: Pool, shapes: Shapes) -> Knobs:
        before, after = zip(*p.pads, strict=True)
        window = {
            name: getattr(p, name) for name in ("kernel", "stride", "dilation", *self.options)
        }
        return {**planes.knobs_of(shapes[0], p.layout), **window, "before": before, "after": after}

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

    def measures(self, p: Pool, shapes: Shapes) -> Measures:
        return window_measures([sliding_reads(axis) for axis in p.axes(shapes[0])])

    def work(self, p: Pool, shapes: Shapes, output: Shape) -> int:
        return max(math.prod(shapes[0]), math.prod(output) * math.prod(p.kernel))

    def pooled_axes(self, p: Pool, shapes: Shapes) -> dict[int, PooledAxis]:
        axes = map(PooledAxis.regular, p.axes(shapes[0]))
        return dict(zip(spatial_axes(p.layout), axes, strict=True))

    def rungs(self, size: int) -> Iterator[Variation]:
        return sliding_variations.rungs(size)

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        return sliding_variations.enumerated(deep, self._grid)

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        large = {**knobs, **planes.draw_large(knobs, dice)}
        yield {**large, **draw_window_for(large["size"], dice)}
        yield large

    def far_apart(self, reach: int) -> Iterator[Variation]:
        return sliding_huge.far_apart(reach)

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        return sliding_huge.many_outputs(reach)

    def with_huge_step(self, step: int) -> Iterator[Variation]:
        return sliding_huge.with_huge_step(step)

    def steps(self, p: Pool) -> Shape:
        return p.stride + p.dilation

    def cut(self, p: Pool, shapes: Shapes, backward: bool) -> Cut | None:
        return sliding_huge.cut(p, shapes[0])

    def layers(self) -> Iterator[tuple[str, Knobs]]:
        return ((window.network, window.knobs()) for window in networks.WINDOWS)

    def degenerate(self) -> Iterable[Variation]:
        return planes.DEGENERATE


class SlidingMax(Sliding):
    """Generates max pools, whose starting value or index type may be too narrow."""

    traits: ClassVar = {
        **Sliding.traits,
        "large_plane": "a plane of more than 127 cells",
        "lowest_window": "a window whose real cells are all -inf or the lowest finite value",
    }
    favoured_patterns = ("neg_inf",) * 4

    def traits_of(self, p: Pool, shapes: Shapes) -> Mapping[str, object]:
        cells = math.prod(spatial_size(shapes[0], p.layout))
        return {**super().traits_of(p, shapes), "large_plane": cells > 127}

    def array_traits(self, arrays: list[Array], p: Pool) -> Mapping[str, object]:
        x = arrays[0]
        lowest = (float_info(x.dtype) if is_float(x.dtype) else np.iinfo(x.dtype)).min
        with np.errstate(invalid="ignore"):
            is_higher = np.logical_not(x <= lowest).view(np.int8)
        # Pooling the flags gives 0 for just those windows that have no higher cell.
        return {"lowest_window": not is_higher.all() and (max_pool(is_higher, p) == 0).any()}


class SlidingNorm(Sliding):
    """Generates Lp pools, whose powers leave a 16-bit float's range long before the values do."""

    traits: ClassVar = {
        **Sliding.traits,
        "tiny_powers": "a cell whose power, divided by the window's size, is below 2^-10",
    }

    def array_traits(self, arrays: list[Array], p: Pool) -> Mapping[str, object]:
        magnitudes = np.abs(arrays[0].astype(np.float64))
        least = magnitudes.min(where=magnitudes > 0, initial=np.inf)
        return {"tiny_powers": least < (math.prod(p.kernel) * 2.0**-10) ** (1 / p.norm)}


class SlidingSum(Sliding):
    """Generates sum pools, which divide each sum by a fixed divisor."""

    params = SumPool
    floors: ClassVar = {"divisor": 1, **Sliding.floors}
    traits: ClassVar = {**Sliding.traits, "divided": "a divisor above 1"}

    def draw(self, dice: Dice, layout: str) -> Knobs:
        divisor = dice.pick((1, 1, 2, 3, 4, 7, 9, dice.between(5, 300)))
        return {**super().draw(dice, layout), "divisor": divisor}

    def _more_arguments(self, knobs: Knobs) -> Knobs:
        return {"divisor": knobs["divisor"]}

    def knobs(self, p: Any, shapes: Shapes) -> Knobs:
        return {**super().knobs(p, shapes), "divisor": p.divisor}

    def traits_of(self, p: Any, shapes: Shapes) -> Mapping[str, object]:
        return {**super().traits_of(p, shapes), "divided": p.divisor > 1}


def axis_traits(axes: tuple[Axis, ...], ceil_mode: bool) -> dict[str, bool]:
    """Return the traits that the windows have on at least one of these axes."""
    traits: dict[str, bool] = {}
    for axis in axes:
        reach = span(axis.kernel, axis.dilation)
        slack = axis.size + axis.before + axis.after - reach
        last_window_end = (axis.outputs - 1) * axis.stride - axis.before + reach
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
            ("leftover", last_window_end < axis.stop),
            ("overhang", last_window_end > axis.padded_stop),
            ("late_window", ceil_mode and slack + -slack % axis.stride - axis.before >= axis.stop),
            ("empty_window", axis.has_empty_window()),
            ("short_input", slack < 0),
        ):
            if holds:
                traits[trait] = True
    return traits


def _is_whole_axis(axis: Axis) -> bool:
    """Return whether a single window covers exactly this axis."""
    plain = axis.dilation == axis.outputs == 1 and axis.before == axis.after == 0
    return plain and axis.kernel == axis.size
