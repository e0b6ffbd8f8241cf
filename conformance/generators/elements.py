"""Cases for gather_elements, whose indices are an array and not a parameter.

The class implements `Along`, and `along_axis.py` and `family.py` explain its methods. A case is
built from knobs, its named settings, and a trait is a named fact about it.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from ...reference import GatherElements
from ...reference.arrays import Array, Shape
from .along_axis import Along, draw_length
from .family import Cut, Dice, Knobs, Operand, Shapes, Variation, View, setting


class Picking(Along[GatherElements]):
    params = GatherElements
    # `count` is the length of the indices along the axis. On each other axis, they are shorter than
    # x by `fewer`.
    floors: ClassVar = {**Along.floors, "fewer": 0, "count": 1, "length": 1}
    traits: ClassVar = {
        **Along.traits,
        "more_indices": "more indices along the axis than it is long",
        "smaller_indices": "indices that are smaller than x on another axis",
        "negative_index": "an index that counts from the end",
        "duplicate_indices": "an index that occurs twice",
    }

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        count = dice.pick((length, length, 1, draw_length(dice), draw_length(dice)))
        return {"length": length, "count": count, "fewer": dice.pick((0, 0, 0, 1, 1, 2))}

    def build_along(self, knobs: Knobs, axis: int) -> tuple[GatherElements, list[int]]:
        return GatherElements(axis, knobs["profile"]), [knobs["length"], knobs["count"]]

    def build(self, knobs: Knobs) -> tuple[GatherElements, Shapes]:
        p, (x, full_indices) = super().build(knobs)
        smaller = tuple(max(size - knobs["fewer"], min(size, 1)) for size in full_indices)
        return p, (x, p.resized(smaller, knobs["count"]))

    def knobs(self, p: GatherElements, shapes: Shapes) -> Knobs:
        shortfalls = (
            x_size - index_size for x_size, index_size in zip(*map(p.resized, shapes), strict=True)
        )
        return {**super().knobs(p, shapes), "fewer": max(shortfalls, default=0)}

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        """Yield indices that repeat along an axis, as those do that pick whole rows."""
        frames = itertools.product(((), (2,), (2, 3)), ((), (4,), (3, 4)))
        for (outer, inner), count in itertools.product([*frames] * 8, (1, 3)):
            sizes = {"outer": outer, "inner": inner, "length": 3, "count": count, "fewer": 0}
            yield setting(**sizes, view=View("zero_stride", 1), pattern="ramp")

    def cut(self, p: GatherElements, shapes: Shapes, backward: bool) -> Cut | None:
        """Return None if the indices are smaller than x, since the ends of the two then differ."""
        return Cut() if p.resized(shapes[0]) == p.resized(shapes[1]) else None

    def knobs_along(self, p: GatherElements, lengths: list[int]) -> Knobs:
        return {"length": lengths[0], "count": lengths[1]}

    def traits_along(self, p: GatherElements, shapes: Shapes) -> Mapping[str, object]:
        x, indices = shapes
        return {
            "more_indices": p.length_in(indices) > p.length_in(x),
            "smaller_indices": p.resized(indices) != p.resized(x),
        }

    def array_traits(self, arrays: list[Array], p: GatherElements) -> Mapping[str, object]:
        x, indices, *_ = arrays
        steps = np.diff(np.sort(p.positions(x, indices), p.axis), axis=p.axis)
        return {"negative_index": (indices < 0).any(), "duplicate_indices": not steps.all()}

    def terms(self, p: GatherElements, shapes: Shapes) -> int:
        return max(p.length_in(shapes[1]), 1)

    def operands(
        self, p: GatherElements, shapes: Shapes, dtype: str, backward: bool
    ) -> list[Operand]:
        return [
            Operand("x", shapes[0], dtype),
            Operand("indices", shapes[1], "int64", derived=True),
        ]

    def forward_shapes(self, shapes: Sequence[Shape], backward: bool) -> Shapes:
        return tuple(shapes[:2])

    def settle(self, arrays: list[Array], p: GatherElements) -> list[Array]:
        """Wrap the indices into range. Few cases get negative ones, which torch refuses."""
        x, indices, *dy = arrays
        length = max(p.length_in(x.shape), 1)
        # The first index is random, so this allows negative indices in one case in four.
        lowest = -length if indices.size and indices.flat[0] // 256 % 4 == 0 else 0
        wrapped = indices % (length - lowest) + lowest
        return [x, np.where((-length <= indices) & (indices < length), indices, wrapped), *dy]
