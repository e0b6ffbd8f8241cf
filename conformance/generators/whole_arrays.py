"""Cases for the ops that have a setting for every axis: padding, permuting and tiling.

The classes implement `Family`, and `family.py` explains its methods. A case is built from knobs,
its named settings, and a trait is a named fact about it.
"""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import ClassVar

from ...reference import Pad, Permute, Tile
from ...reference.array_params import PAD_MODES
from ...reference.arrays import Shape, can_store
from . import huge
from .along_axis import (
    SHAPE_TRAITS,
    draw_large_shape,
    draw_rank,
    draw_shape,
    shape_traits,
    shapes_with_plane,
)
from .family import Cut, Dice, Family, Knobs, P, Shapes, Variation, fitted, setting
from .planes import is_above_rung


class _EveryAxis(Family[P]):
    """Generates the input's shape. A subclass draws the op's settings for each axis."""

    @abstractmethod
    def _draw_for(self, shape: Shape, dice: Dice) -> Knobs:
        """Draw the subclass's knobs, for an input of this shape."""

    def draw(self, dice: Dice, layout: str) -> Knobs:
        shape = draw_shape(dice, draw_rank(dice))
        return {"shape": shape, **self._draw_for(shape, dice)}

    def rungs(self, size: int) -> Iterator[Variation]:
        shapes: list[Shape] = [(size,), (size, 2), (3, size), (2, size, 3)]
        if is_above_rung(size):
            shapes += shapes_with_plane(size)
        for shape in shapes:
            yield partial(self._with_shape, shape)

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        return self._with_shape(draw_large_shape(dice), knobs)

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        yield partial(self._with_many_rows, reach)

    def _with_many_rows(self, reach: int, knobs: Knobs) -> Iterator[Knobs]:
        """Yield the case with short rows, and two long axes in front that have no settings."""
        one_row = next(self._with_shape((16,), knobs))
        length = max(16, *self.output_shape(*self.build(one_row)))
        yield {**one_row, "shape": (*huge.cube(huge.beyond(reach) // length, 2), 16)}

    def two_sizes(self, first: int, second: int) -> list[Knobs]:
        return [{"shape": (first, second)}]

    def degenerate(self) -> Iterator[Variation]:
        yield setting(shape=())

    def _with_shape(self, shape: Shape, knobs: Knobs) -> Iterator[Knobs]:
        """Yield the case with this shape, and with settings that are drawn anew to fit it."""
        yield {**knobs, "shape": shape, **self._draw_for(shape, Dice(knobs["seed"]))}


class Padding(_EveryAxis[Pad]):
    params = Pad
    floors: ClassVar = {"before": 0, "after": 0, "shape": 1}
    options: Mapping[str, tuple[object, ...]] = {
        "mode": PAD_MODES,
        "value": (0, 1, 7, -3, 2.5, -math.inf),
    }
    traits: ClassVar = {
        **SHAPE_TRAITS,
        **{f"{mode}_pad": f'mode="{mode}"' for mode in PAD_MODES},
        "fill_value": "a constant other than 0",
        "padded": "a positive pad",
        "uneven_pads": "an axis with different pads before and after",
        "cropped": "a negative pad",
        "longest_pad": "a pad as long as its mode allows",
        "outer_pad": "a pad on an axis before the last two",
        "corners": "pads on more than one axis",
    }

    def _draw_for(self, shape: Shape, dice: Dice) -> Knobs:
        mode = dice.pick(("constant", "constant", *PAD_MODES))
        crops = dice.chance(0.3)
        is_padded = [not dice.chance(0.12 * len(shape)) for _ in shape]

        def draw_pad(size: int) -> int:
            if mode == "constant":
                return dice.between(-(size // 2) if crops else 0, 3)
            longest = max(size - 1 if mode == "reflect" else size, 0)
            return longest if dice.chance(0.2) else dice.between(0, min(longest, 3))

        def draw_side() -> Shape:
            pads = [draw_pad(size) for size in shape]
            return tuple(pad if padded else 0 for pad, padded in zip(pads, is_padded, strict=True))

        before = draw_side()
        value = dice.pick(self.options["value"]) if mode == "constant" else 0
        after = before if dice.chance(0.3) else draw_side()
        return {"before": before, "after": after, "mode": mode, "value": value}

    def build(self, knobs: Knobs) -> tuple[Pad, Shapes]:
        shape = knobs["shape"]
        before, after = (fitted(knobs[side], len(shape), 0) for side in ("before", "after"))
        pads = tuple(zip(before, after, strict=True))
        value = knobs["value"] if can_store(knobs["dtype"], knobs["value"]) else 1
        return Pad(pads, knobs["mode"], value, knobs["profile"]), (shape,)

    def knobs(self, p: Pad, shapes: Shapes) -> Knobs:
        before, after = (tuple(pair[side] for pair in p.pads) for side in (0, 1))
        padding = {"before": before, "after": after, "mode": p.mode, "value": p.value}
        return {"shape": shapes[0], **padding}

    def traits_of(self, p: Pad, shapes: Shapes) -> Mapping[str, object]:
        larger_pads = [max(pair) for pair in p.pads]
        limits = (size - (p.mode == "reflect") for size in shapes[0])
        is_longest = any(pad == limit > 0 for pad, limit in zip(larger_pads, limits, strict=True))
        return {
            **shape_traits(shapes, p.output_shape(shapes[0])),
            f"{p.mode}_pad": True,
            "fill_value": p.mode == "constant" and p.value,
            "padded": max(larger_pads, default=0) > 0,
            "uneven_pads": any(before != after for before, after in p.pads),
            "cropped": any(min(pair) < 0 for pair in p.pads),
            "longest_pad": p.mode != "constant" and is_longest,
            "outer_pad": any(map(any, p.pads[:-2])),
            "corners": sum(pad > 0 for pad in larger_pads) > 1,
        }

    def rungs(self, size: int) -> Iterator[Variation]:
        """Also pad every side of large planes, since a random pad leaves most axes alone."""
        yield from super().rungs(size)
        if is_above_rung(size):
            for shape, mode in itertools.product(shapes_with_plane(size), PAD_MODES[:2]):
                pads = tuple(int(length > 1) for length in shape)
                yield setting(shape=shape, before=pads, after=pads, mode=mode, value=0)

    def cut(self, p: Pad, shapes: Shapes, backward: bool) -> Cut:
        return _cut_of_unchanged_axes(shapes[0], map(any, p.pads))

    def is_degenerate(self, shapes: Shapes, output: Shape) -> bool:
        """Count an empty input too, since few systems define a mirror or an edge for one."""
        return not shapes[0] or 0 in shapes[0]

    def degenerate(self) -> Iterator[Variation]:
        yield from super().degenerate()
        yield from (partial(self._with_shape, shape) for shape in ((0, 3), (2, 0)))

    def terms(self, p: Pad, shapes: Shapes) -> int:
        """Return how often a corner is copied, which is how many terms its gradient sums."""
        if p.mode == "constant":
            return 1
        return math.prod(1 + sum(pair if p.mode == "edge" else map(bool, pair)) for pair in p.pads)

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        for mode, size in itertools.product(PAD_MODES, (1, 2, 3)):
            pads = range(-size if mode == "constant" else 0, size + (mode != "reflect"))
            for before, after in itertools.product(pads, pads):
                yield setting(mode=mode, shape=(2, size), before=(before,), after=(after,))


class Permuting(_EveryAxis[Permute]):
    params = Permute
    free_sizes = ("shape",)
    # Only the ranking of the entries of `order` counts, so that any change to it is valid.
    floors: ClassVar = {"order": 0, "shape": 1}
    traits: ClassVar = {
        **SHAPE_TRAITS,
        "same_order": "an order that changes nothing",
        "cycle": "an order that is not its own inverse",
        "last_axis_moved": "another last axis than the input's",
        "unit_axis": "an axis of size 1",
    }

    def _draw_for(self, shape: Shape, dice: Dice) -> Knobs:
        unchanged = tuple(range(len(shape)))
        order = tuple(dice.shuffled(unchanged))
        if order == unchanged and dice.chance(0.8):
            order = order[::-1]
        return {"order": order}

    def build(self, knobs: Knobs) -> tuple[Permute, Shapes]:
        keys = fitted(knobs["order"], len(knobs["shape"]), -1)
        ranked = sorted(range(len(keys)), key=keys.__getitem__)
        order = [ranked.index(axis) for axis in range(len(keys))]
        return Permute(order, knobs["profile"]), (knobs["shape"],)

    def knobs(self, p: Permute, shapes: Shapes) -> Knobs:
        return {"shape": shapes[0], "order": p.order}

    def traits_of(self, p: Permute, shapes: Shapes) -> Mapping[str, object]:
        axes = tuple(range(len(p.order)))
        return {
            **shape_traits(shapes, p.output_shape(shapes[0])),
            "same_order": p.order == axes,
            "cycle": tuple(p.order[axis] for axis in p.order) != axes,
            "last_axis_moved": p.order[-1:] != axes[-1:],
            "unit_axis": 1 in shapes[0],
        }

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        yield setting(shape=huge.tall(huge.beyond(reach)), order=(1, 0))
        yield partial(self._with_shape, huge.cube(huge.beyond(reach), 3))

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        for shape in ((2, 3, 4), (3, 3, 3), (3, 1, 4), (2, 3, 4, 5), (2, 1, 3, 1), (2, 3, 2, 3, 2)):
            for order in itertools.permutations(range(len(shape))):
                yield setting(shape=shape, order=order)


class Tiling(_EveryAxis[Tile]):
    params = Tile
    floors: ClassVar = {"repeats": 1, "shape": 1}
    traits: ClassVar = {
        **SHAPE_TRAITS,
        "no_repeat": "a repeat of 0",
        "tiled_last": "a repeat above 1 on the last axis",
        "tiled_before": "a repeat above 1 on another axis",
        "tiled_several": "repeats above 1 on more than one axis",
        "tiled_unit": "a repeat above 1 on an axis of size 1",
    }

    def _draw_for(self, shape: Shape, dice: Dice) -> Knobs:
        # An input with more axes gets fewer repeats, so that the output stays small.
        usual = (1, 2, 2, 3, 4, 5)[: max(8 - len(shape), 2)] + (1,) * (len(shape) // 2)
        repeats = []
        for _ in shape:
            repeat = dice.pick(usual)
            repeats.append(0 if dice.chance(0.02) else repeat)
        return {"repeats": tuple(repeats)}

    def build(self, knobs: Knobs) -> tuple[Tile, Shapes]:
        repeats = fitted(knobs["repeats"], len(knobs["shape"]), 1)
        return Tile(repeats, knobs["profile"]), (knobs["shape"],)

    def knobs(self, p: Tile, shapes: Shapes) -> Knobs:
        return {"shape": shapes[0], "repeats": p.repeats}

    def traits_of(self, p: Tile, shapes: Shapes) -> Mapping[str, object]:
        output = p.output_shape(shapes[0])
        tiled = [repeat > 1 for repeat in p.repeats]
        return {
            **shape_traits(shapes, output),
            "no_repeat": 0 in p.repeats,
            "tiled_last": any(tiled[-1:]),
            "tiled_before": any(tiled[:-1]),
            "tiled_several": sum(tiled) > 1,
            "tiled_unit": 1 in itertools.compress(shapes[0], tiled),
        }

    def terms(self, p: Tile, shapes: Shapes) -> int:
        return max(math.prod(p.repeats), 1)

    def cut(self, p: Tile, shapes: Shapes, backward: bool) -> Cut:
        return _cut_of_unchanged_axes(shapes[0], (repeat != 1 for repeat in p.repeats))

    def rungs(self, size: int) -> Iterator[Variation]:
        yield from super().rungs(size)
        yield setting(shape=(2,), repeats=(size,), pattern="ones")
        yield setting(shape=(1, 3), repeats=(size, 1))


def _cut_of_unchanged_axes(shape: Shape, is_changed: Iterable[bool]) -> Cut:
    """Return the cut that shortens each axis which the op leaves as it is."""
    pairs = zip(shape, is_changed, strict=True)
    return Cut(
        {"shape": tuple(size if changed else huge.shortened(size) for size, changed in pairs)}
    )
