"""Cases for the ops whose operands broadcast against each other.

The classes implement `Family`, and `family.py` explains its methods. A case is built from knobs,
its named settings, and a trait is a named fact about it. An operand is stretched along an axis
where its size is 1 or missing. The knob `target` is the output's shape.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from ...reference import Elementwise
from ...reference.arrays import Array, Shape
from ...reference.errors import invalid
from . import huge
from .along_axis import (
    SHAPE_TRAITS,
    draw_large_shape,
    draw_rank,
    draw_shape,
    shape_traits,
    shapes_with_plane,
)
from .family import Dice, Family, Knobs, Measures, Operand, Shapes, Variation, setting
from .planes import is_above_rung

# Each operand has a trait for each of these ways to be stretched.
_WAYS = {
    "leading": "stretched along the first axis",
    "middle": "stretched along an axis between the first and the last",
    "last": "stretched along the last axis",
    "several": "stretched along more than one axis",
    "lower_rank": "of lower rank than the output",
    "scalar": "without axes",
}
# Each layer is given as its network, the output's shape and the knob of the smaller operand.
_LAYERS = (
    ("ResNet-50", (1, 64, 56, 56), (1, 0, 0)),  # a bias
    ("ResNet-50", (1, 7, 7, 2048), (1,)),
    ("ResNet-50", (1, 256, 14, 14), (1, 1, 1, 1)),  # a shortcut
    ("SE-ResNet-50", (2, 512, 7, 7), (1, 1, 0, 0)),  # squeeze and excite
    ("EfficientNet-B0", (2, 14, 14, 480), (1, 0, 0, 1)),
    ("BERT", (2, 12, 64, 64), (1, 0, 0, 1)),  # a padding mask
    ("BERT", (1, 128, 768), (1, 1, 0)),  # layer normalisation
    ("GPT-2", (1, 12, 96, 96), (1, 1)),  # a causal mask
    ("GPT-2", (1, 12, 96, 96), ()),  # the scale of attention
)


def stretch_traits(*names: str) -> dict[str, str]:
    """Return the traits, with their meanings, that say how these operands are stretched."""
    return {f"{name}_{way}": f"{name} {text}" for name in names for way, text in _WAYS.items()}


class Combining(Family[Elementwise]):
    """Generates ops that combine two operands, `a` and `b`, element by element."""

    params: type[Elementwise] = Elementwise
    is_elementwise = True
    free_sizes = ("target",)
    # For each of its axes, an operand's knob has 1 for the target's size, and 0 for a size of 1.
    floors: ClassVar[Mapping[str, int]] = {"target": 1, "a": 1, "b": 1}
    traits: ClassVar[Mapping[str, str]] = {
        **SHAPE_TRAITS,
        **stretch_traits("a", "b"),
        "same_shapes": "operands of one shape",
        "both_stretched": "no operand with as many elements as the output",
        "a_non_finite": "a NaN or an infinity in a",
        "b_non_finite": "a NaN or an infinity in b",
        "equal_operands": "a value of a that meets an equal one of b",
        "zero_in_b": "a zero in b",
    }
    two_cells: ClassVar = {"target": (3, 19), "a": (1, 0), "b": (1,)}
    _names: tuple[str, ...] = ("a", "b")

    def draw(self, dice: Dice, layout: str) -> Knobs:
        return self._draw_stretching(draw_shape(dice, draw_rank(dice)), dice)

    def _draw_stretching(self, target: Shape, dice: Dice) -> Knobs:
        """Draw which axes of the target each operand has. Mostly one operand has them all."""

        def draw_kept_axes() -> Shape:
            rank = dice.between(0, len(target)) if dice.chance(0.4) else len(target)
            return tuple(int(not dice.chance(0.4)) for _ in range(rank))

        whole = (1,) * len(target)
        kept = [draw_kept_axes() for _ in self._names]
        if not dice.chance(0.4):
            kept[dice.between(0, len(kept) - 1)] = whole
        if dice.chance(0.08):
            kept = [whole] * len(kept)
        if len(target) > 4 and dice.chance(0.25):
            # The last operand has every other axis, so that a kernel cannot merge any two.
            first = dice.between(0, 1)
            kept[-1] = tuple((axis + first) % 2 for axis in range(len(target)))
            kept[-2] = dice.pick((whole, tuple(1 - keeps for keeps in kept[-1])))
        return {"target": target, **dict(zip(self._names, kept, strict=True))}

    def build(self, knobs: Knobs) -> tuple[Elementwise, Shapes]:
        def shape(kept: Shape) -> Shape:
            pairs = zip(knobs["target"][::-1], kept[::-1], strict=False)
            return tuple(size if keeps else 1 for size, keeps in pairs)[::-1]

        return Elementwise(knobs["profile"]), tuple(shape(knobs[name]) for name in self._names)

    def knobs(self, p: Elementwise, shapes: Shapes) -> Knobs:
        target = self.output_shape(p, shapes)
        kept = (_kept(shape, target)[len(target) - len(shape) :] for shape in shapes)
        return {"target": target, **dict(zip(self._names, kept, strict=True))}

    def output_shape(self, p: Elementwise, shapes: Shapes) -> Shape:
        if len(shapes) != len(self._names):
            raise invalid("shapes", shapes, f"must be those of {', '.join(self._names)}")
        return p.output_shape(shapes)

    def traits_of(self, p: Elementwise, shapes: Shapes) -> Mapping[str, object]:
        target = p.output_shape(shapes)
        traits = shape_traits((target,), target)
        for name, shape in zip(self._names, shapes, strict=True):
            stretched = [not keeps for keeps in _kept(shape, target)]
            traits |= {
                f"{name}_leading": any(stretched[:1]),
                f"{name}_middle": any(stretched[1:-1]),
                f"{name}_last": any(stretched[-1:]),
                f"{name}_several": sum(stretched) > 1,
                f"{name}_lower_rank": len(shape) < len(target),
                f"{name}_scalar": not shape,
            }
        all_stretched = not any(all(_kept(shape, target)) for shape in shapes)
        return traits | {"same_shapes": len(set(shapes)) == 1, "both_stretched": all_stretched}

    def array_traits(self, arrays: list[Array], p: Elementwise) -> Mapping[str, object]:
        a, b = arrays[self.subject : self.subject + 2]
        with np.errstate(all="ignore"):
            return {
                "a_non_finite": not np.isfinite(a).all(),
                "b_non_finite": not np.isfinite(b).all(),
                "equal_operands": np.any(a == b),
                "zero_in_b": np.any(b == 0),
            }

    def is_degenerate(self, shapes: Shapes, output: Shape) -> bool:
        return not output

    def degenerate(self) -> Iterator[Variation]:
        yield setting(target=())

    def terms(self, p: Elementwise, shapes: Shapes) -> int:
        fewest = min(map(math.prod, shapes[-2:]))
        return max(math.prod(p.output_shape(shapes)) // max(fewest, 1), 1)

    def measures(self, p: Elementwise, shapes: Shapes) -> Measures:
        pairs = zip(self._names, shapes, strict=True)
        return {f"{name}_elements": math.prod(shape) for name, shape in pairs}

    def work(self, p: Elementwise, shapes: Shapes, output: Shape) -> int:
        return max(map(math.prod, (*shapes, output)))

    def operands(self, p: Elementwise, shapes: Shapes, dtype: str, backward: bool) -> list[Operand]:
        *conditions, a, b = shapes
        chosen_by = [Operand("condition", shape, "bool", derived=True) for shape in conditions]
        return [*chosen_by, Operand("a", a, dtype, apart=True), Operand("b", b, dtype, apart=True)]

    def forward_shapes(self, shapes: Sequence[Shape], backward: bool) -> Shapes:
        return tuple(shapes[: len(self._names)])

    def meeting(self, shapes: Shapes, index: Shape) -> list[Shape]:
        def in_operand(shape: Shape) -> Shape:
            pairs = zip(shape[::-1], (*index[::-1], *[0] * len(shape)), strict=False)
            return tuple(min(position, size - 1) for size, position in pairs)[::-1]

        return list(map(in_operand, shapes))

    def rungs(self, size: int) -> Iterator[Variation]:
        for target in ((size,), (size, 2), (3, size), (2, size, 3)):
            yield partial(self._with_random_stretching, target)
        # These make the gradient a long sum of ones, in which one lost term shows.
        for name in self._names[-2:]:
            yield setting(**self._with_one_smaller(name, (size,), (0,)), pattern="ones")
        if is_above_rung(size):
            for shape in shapes_with_plane(size):
                yield partial(self._with_random_stretching, shape)

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        yield {**knobs, **self._draw_stretching(draw_large_shape(dice), dice)}

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        """Yield a row added to many rows, operands of one shape, and a column added to columns."""
        elements = huge.beyond(reach)
        rows = huge.tall(elements)
        yield setting(**self._with_one_smaller("b", rows, (1,)))
        equal_shapes = [(huge.SLICES, elements // huge.SLICES), (elements,)]
        yield lambda knobs: (
            knobs | self._with_one_smaller("b", shape, (1,) * len(shape)) for shape in equal_shapes
        )
        yield setting(**self._with_one_smaller("b", rows[::-1], (1, 0)))

    def two_sizes(self, first: int, second: int) -> list[Knobs]:
        return [self._with_one_smaller("b", (first, second), (0, 1))]

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        """Yield every way to stretch one operand, beside whole ones and beside random ones."""
        for target in ((5,), (3, 4), (2, 3, 4), (3, 3, 3), (2, 3, 4, 5)):
            ranks = range(len(target) + 1)
            ways = [way for rank in ranks for way in itertools.product((0, 1), repeat=rank)]
            for name, way in itertools.product(self._names, ways):
                yield setting(**self._with_one_smaller(name, target, way))
                yield partial(self._with_random_stretching, target, fixed={name: way})

    def layers(self) -> Iterator[tuple[str, Knobs]]:
        for (network, target, way), name in itertools.product(_LAYERS, self._names):
            yield network, self._with_one_smaller(name, target, way)

    def _with_random_stretching(
        self, target: Shape, knobs: Knobs, fixed: Knobs | None = None
    ) -> Iterator[Knobs]:
        """Yield random operands that broadcast to `target`, apart from the `fixed` knobs."""
        for attempt in range(8):
            drawn = {**knobs, **self._draw_stretching(target, Dice(knobs["seed"], attempt))}
            drawn |= fixed or {}
            if self.output_shape(*self.build(drawn)) == target:
                yield drawn

    def _with_one_smaller(self, name: str, target: Shape, way: Shape) -> Knobs:
        """Return knobs in which one operand is stretched in this way, and the others are whole."""
        return {"target": target, **dict.fromkeys(self._names, (1,) * len(target)), name: way}


def _kept(shape: Shape, target: Shape) -> Shape:
    """Return for each axis of the target 1 if the operand has the same size there, or else 0."""
    padded = (1,) * (len(target) - len(shape)) + shape
    return tuple(
        int(operand_size == size) for operand_size, size in zip(padded, target, strict=True)
    )
