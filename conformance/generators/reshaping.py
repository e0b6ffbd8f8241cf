"""Cases for reshape and broadcast_to.

The classes implement `Family`, and `family.py` explains its methods. A case is built from knobs,
its named settings, and a trait is a named fact about it.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import ClassVar

from ...reference import Broadcast, Reshape
from ...reference.arrays import Shape
from . import huge
from .along_axis import SHAPE_TRAITS, draw_large_shape, draw_rank, draw_shape, shape_traits
from .family import Dice, Family, Knobs, Shapes, Variation, replaced, setting
from .planes import factors_above, is_above_rung
from .seed_bits import SeedBits


class Reshaping(Family[Reshape]):
    params = Reshape
    # The entry of `target` at index `free` is set to whatever makes the elements fit, so that other
    # sizes can change freely. With `infer`, that entry is -1.
    floors: ClassVar = {"shape": 1, "target": 1, "free": 0}
    options: Mapping[str, tuple[object, ...]] = {"order": ("C", "F"), "infer": (False, True)}
    traits: ClassVar = {
        **SHAPE_TRAITS,
        "fortran_order": 'order="F"',
        "inferred_size": "a size of -1",
        "other_rank": "an output whose rank is not the input's",
    }

    def draw(self, dice: Dice, layout: str) -> Knobs:
        shape = draw_shape(dice, draw_rank(dice))
        target = [1] * draw_rank(dice)
        # Each size is split into two factors, and each factor goes to some axis of the target.
        for size in shape:
            divisor = dice.pick([d for d in range(1, size + 1) if size % d == 0] or [3])
            for factor in (divisor, size // divisor):
                target[dice.between(0, len(target) - 1)] *= factor
        return {
            "shape": shape,
            "target": tuple(target),
            "free": dice.between(0, len(target) - 1),
            "order": dice.pick(("C", "F")),
            "infer": dice.chance(0.2),
        }

    def build(self, knobs: Knobs) -> tuple[Reshape, Shapes]:
        shape = knobs["shape"]
        target = knobs["target"]
        free = knobs["free"] % max(len(target), 1)
        if target and (other_elements := math.prod(replaced(target, free, 1))):
            target = replaced(
                target, free, -1 if knobs["infer"] else math.prod(shape) // other_elements
            )
        return Reshape(target, knobs["order"], knobs["profile"]), (shape,)

    def knobs(self, p: Reshape, shapes: Shapes) -> Knobs:
        target = p.output_shape(shapes[0])
        infer = -1 in p.shape
        free = p.shape.index(-1) if infer else 0
        return {
            "shape": shapes[0],
            "target": target,
            "free": free,
            "order": p.order,
            "infer": infer,
        }

    def traits_of(self, p: Reshape, shapes: Shapes) -> Mapping[str, object]:
        return {
            **shape_traits(shapes, p.output_shape(shapes[0])),
            "fortran_order": p.order == "F",
            "inferred_size": -1 in p.shape,
            "other_rank": len(p.shape) != len(shapes[0]),
        }

    def rungs(self, size: int) -> Iterator[Variation]:
        yield setting(shape=(size, 2), target=(2, size))
        yield setting(shape=(2, size), target=(size, 1, 2))
        if is_above_rung(size):
            yield setting(shape=factors_above(size), target=factors_above(size)[::-1])

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        shape = draw_large_shape(dice)
        yield {**knobs, "shape": shape, "target": tuple(dice.shuffled(shape))[dice.between(0, 1) :]}

    def two_sizes(self, first: int, second: int) -> list[Knobs]:
        return [{"shape": (first, second), "target": (1,)}]

    def degenerate(self) -> Iterator[Variation]:
        for shape, target in (((), (1,)), ((1, 1), ()), ((), ())):
            yield setting(shape=shape, target=target)


class Broadcasting(Family[Broadcast]):
    params = Broadcast
    free_sizes = ("target",)
    # `kept` has an entry for each axis of the input: 1 if that axis has the target's size, and 0 if
    # it has size 1. The two shapes are aligned at their ends.
    floors: ClassVar = {"target": 1, "kept": 1}
    traits: ClassVar = {
        **SHAPE_TRAITS,
        "new_axes": "an output of higher rank than the input",
        "stretched": "an axis of size 1 that gets another size",
        "stretched_inside": "a stretched axis after one that is not",
    }

    def draw(self, dice: Dice, layout: str) -> Knobs:
        target = draw_shape(dice, draw_rank(dice))
        rank = dice.between(1, len(target)) if dice.chance(0.5) else len(target)
        return {"target": target, "kept": tuple(dice.between(0, 1) for _ in range(rank))}

    def build(self, knobs: Knobs) -> tuple[Broadcast, Shapes]:
        pairs = zip(knobs["target"][::-1], knobs["kept"][::-1], strict=False)
        shape = tuple(size if kept else 1 for size, kept in pairs)[::-1]
        return Broadcast(knobs["target"], knobs["profile"]), (shape,)

    def knobs(self, p: Broadcast, shapes: Shapes) -> Knobs:
        return {"target": p.shape, "kept": tuple(map(int, _kept(p, shapes[0])))}

    def traits_of(self, p: Broadcast, shapes: Shapes) -> Mapping[str, object]:
        kept = _kept(p, shapes[0])
        return {
            **shape_traits(shapes, p.shape),
            "new_axes": len(p.shape) > len(shapes[0]),
            "stretched": not all(kept),
            "stretched_inside": kept != sorted(kept),
        }

    def terms(self, p: Broadcast, shapes: Shapes) -> int:
        return max(math.prod(p.shape) // max(math.prod(shapes[0]), 1), 1)

    def rungs(self, size: int) -> Iterator[Variation]:
        for target in ((size, 2), (2, size)):
            yield partial(_with_one_axis_stretched, target)
        yield setting(target=(size,), kept=(0,), pattern="ones")
        if is_above_rung(size):
            yield partial(_with_one_axis_stretched, factors_above(size))

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        kept = tuple(dice.between(0, 1) for _ in range(dice.between(1, 3)))
        yield {**knobs, "target": draw_large_shape(dice), "kept": kept}

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        yield partial(_with_one_axis_stretched, huge.tall(huge.beyond(reach)))

    def degenerate(self) -> Iterator[Variation]:
        yield from (setting(kept=()), setting(kept=(), target=(2,)), setting(kept=(), target=()))


def _kept(p: Broadcast, shape: Shape) -> list[bool]:
    """Return for each axis of the input whether the output has the same size there."""
    return [old == new for old, new in zip(shape[::-1], p.shape[::-1], strict=False)][::-1]


def _with_one_axis_stretched(target: Shape, knobs: Knobs) -> Iterator[Knobs]:
    """Yield a broadcast to this two-axis target. The seed picks which axis the input lacks."""
    kept = SeedBits.SHAPE.pick(knobs["seed"], ((0, 1), (1, 0), (1,)))
    yield {**knobs, "target": target, "kept": kept}
