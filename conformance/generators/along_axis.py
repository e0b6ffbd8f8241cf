"""What the generators share whose op works along one axis: the array around that axis.

`Along` implements `Family`, and `family.py` explains its methods. A case is built from knobs, its
named settings, and a trait is a named fact about it. The functions for plain shapes also serve the
other generators whose arrays have no layout.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial
from typing import ClassVar, TypeVar

from ...reference.arrays import Shape
from ...reference.shape_params import AlongAxis
from . import huge
from .family import Dice, Family, Knobs, Shapes, Variation, fitted
from .planes import TRAITS, draw_tiled, factors_above, is_above_rung

A = TypeVar("A", bound=AlongAxis)

SHAPE_TRAITS = {
    "several_axes": "an input with more than one axis",
    "high_rank": "an input with more than three axes",
    "over_6_axes": "an input or an output with seven or eight axes",
    "empty_input": "an input with no elements",
    "empty_output": "an output with no elements",
    "long_axis": TRAITS["long_axis"],
    "rank_0": "an input or an output with no axes",
}


def shape_traits(shapes: Shapes, output: Shape) -> dict[str, object]:
    """Return for each of `SHAPE_TRAITS` whether a call with these shapes has it."""
    distinct = set(shapes)
    return {
        "several_axes": len(shapes[0]) > 1,
        "high_rank": len(shapes[0]) > 3,
        "over_6_axes": max(map(len, (*distinct, output))) > 6,
        "empty_input": any(0 in shape for shape in distinct),
        "empty_output": 0 in output,
        "long_axis": any(max(shape, default=0) > 32 for shape in distinct),
        "rank_0": () in distinct or not output,
    }


def draw_rank(dice: Dice) -> int:
    """Draw a number of axes, from 1 to 8."""
    return dice.between(6, 8) if dice.chance(0.12) else dice.pick((1, 2, 2, 2, 3, 3, 3, 4, 4, 5))


def draw_shape(dice: Dice, rank: int) -> Shape:
    """Draw a small shape, now and then with one long axis or an empty one."""
    sizes: Shape = (1, 2, 2, 3, 3, 4, 5) if rank < 4 else (1, 2, 2, 3) if rank < 6 else (1, 2)
    if rank > 5 and dice.chance(0.4):
        sizes = (2,)  # Kernels drop the axes of size 1, and only then run out of axes.
    shape = [dice.pick(sizes) for _ in range(rank)]
    if rank and dice.chance(0.15):
        shape[dice.between(0, rank - 1)] = dice.between(6, 70)
    if rank and dice.chance(0.05):
        shape[dice.between(0, rank - 1)] = 0
    return tuple(shape)


def draw_large_shape(dice: Dice) -> Shape:
    """Draw three sizes that are moderately large together."""
    return tuple(dice.shuffled((dice.between(2, 12), dice.between(9, 40), draw_tiled(dice, 300))))


def shapes_with_plane(size: int) -> list[Shape]:
    """Return the shapes of a matrix, an image and a video, whose planes have over `size` cells."""
    plane = factors_above(size)
    return [plane, (1, 2, *plane), (1, *plane, 2), (1, 1, 2, *plane)]


def draw_length(dice: Dice) -> int:
    """Draw the length of the axis that an op works on."""
    return (
        dice.between(9, 80) if dice.chance(0.15) else dice.pick((1, 2, 3, 3, 4, 4, 5, 6, 7, 8, 0))
    )


class Along(Family[A]):
    """Generates inputs of shape (*outer, length, *inner).

    A subclass decides what happens along the axis.
    """

    floors: ClassVar[Mapping[str, int]] = {"outer": 1, "inner": 1}
    free_sizes = ("outer", "inner")
    options: Mapping[str, tuple[object, ...]] = {"from_end": (False, True)}
    traits: ClassVar[Mapping[str, str]] = {
        **SHAPE_TRAITS,
        "negative_axis": "an axis that counts from the end",
        "axis_not_first": "axes before the one that is worked on",
        "axis_not_last": "axes after the one that is worked on",
    }

    @abstractmethod
    def draw_along(self, dice: Dice, length: int) -> Knobs:
        """Draw the subclass's knobs for an axis of about this length.

        The case's id must stay short even if the axis is long.
        """

    @abstractmethod
    def build_along(self, knobs: Knobs, axis: int) -> tuple[A, list[int]]:
        """Return the parameters, and each input's length along the axis."""

    @abstractmethod
    def knobs_along(self, p: A, lengths: list[int]) -> Knobs:
        """Return the knobs from which `build_along` makes these parameters and lengths."""

    @abstractmethod
    def traits_along(self, p: A, shapes: Shapes) -> Mapping[str, object]:
        """Return, for each trait that the subclass adds, whether the case has it."""

    def far_along(self, knobs: Knobs, length: int) -> Knobs | None:
        """Return the subclass's knobs for reading a few positions near the ends of a long axis."""
        return None

    def draw(self, dice: Dice, layout: str) -> Knobs:
        other_sizes = draw_shape(dice, draw_rank(dice) - 1)
        axis = dice.between(0, len(other_sizes))
        frame = {
            "outer": other_sizes[:axis],
            "inner": other_sizes[axis:],
            "from_end": dice.chance(0.4),
        }
        return {**frame, **self.draw_along(dice, draw_length(dice))}

    def build(self, knobs: Knobs) -> tuple[A, Shapes]:
        outer = knobs["outer"]
        inner = knobs["inner"]
        axis = -1 - len(inner) if knobs["from_end"] else len(outer)
        p, lengths = self.build_along(knobs, axis)
        return p, tuple((*outer, length, *inner) for length in lengths)

    def knobs(self, p: A, shapes: Shapes) -> Knobs:
        axis = p.axis_in(shapes[0])
        frame = {"outer": shapes[0][:axis], "inner": shapes[0][axis + 1 :], "from_end": p.axis < 0}
        return {**frame, **self.knobs_along(p, [shape[axis] for shape in shapes])}

    def traits_of(self, p: A, shapes: Shapes) -> Mapping[str, object]:
        axis = p.axis_in(shapes[0])
        return {
            **shape_traits(shapes, self.output_shape(p, shapes)),
            **self.traits_along(p, shapes),
            "negative_axis": p.axis < 0,
            "axis_not_first": axis > 0,
            "axis_not_last": axis < len(shapes[0]) - 1,
        }

    def rungs(self, size: int) -> Iterator[Variation]:
        yield partial(self._with_sizes, size, 2, 1)
        yield partial(self._with_sizes, 1, size, 1)
        yield partial(self._with_sizes, 1, 2, size)
        if is_above_rung(size):
            # This length is well past the power, so that many positions overflow a narrow type.
            yield partial(self._with_sizes, 1, size + size // 2, 1)
            yield partial(self._with_sizes, *factors_above(size), 1)
            yield partial(self._with_sizes, 1, *factors_above(size))

    def two_sizes(self, first: int, second: int) -> list[Knobs]:
        return [{"outer": (first, second), "inner": ()}]

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        outer, length, inner = draw_large_shape(dice)
        return self._with_sizes(outer, length, inner, knobs)

    def far_apart(self, reach: int) -> Iterator[Variation]:
        yield partial(self._far_apart, reach, (huge.SLICES,), ())
        yield partial(self._far_apart, reach, (), (1 << 16,))
        yield partial(self._far_apart, reach, (), ())

    def _far_apart(self, reach: int, outer: Shape, inner: Shape, knobs: Knobs) -> Iterator[Knobs]:
        length = huge.beyond(reach) // math.prod(outer + inner)
        if length <= huge.LONGEST_AXIS and (along := self.far_along(knobs, length)):
            yield {**knobs, "outer": outer, "inner": inner, **along}

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        yield partial(self._with_many_slices, reach)

    def _with_many_slices(self, reach: int, knobs: Knobs) -> Iterator[Knobs]:
        """Yield the case with so many rows and columns that an array has over `reach` elements."""
        p, shapes = self.build({**knobs, "outer": (), "inner": ()})
        length = max(1, *map(math.prod, (*shapes, self.output_shape(p, shapes))))
        rows, columns = huge.tall(-(-huge.beyond(reach) // length))
        yield {**knobs, "outer": (rows,), "inner": (columns,)}

    def _with_sizes(self, outer: int, length: int, inner: int, knobs: Knobs) -> Iterator[Knobs]:
        """Yield the case with this many elements before the axis, along it and after it."""

        def side(name: str, size: int) -> Shape:
            if not knobs[name] and size <= 1:
                return ()
            return fitted((size,), max(len(knobs[name]), 1), 1)

        frame = {"outer": side("outer", outer), "inner": side("inner", inner)}
        along = self.draw_along(Dice(knobs["seed"]), length)
        if len(frame["outer"] + frame["inner"]) < 6:  # Indices may bring further axes.
            yield {**knobs, **frame, **along}
