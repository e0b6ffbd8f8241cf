"""Cases for the ops that select positions by index or by mask.

The classes implement `Along`, and `along_axis.py` and `family.py` explain its methods. A case is
built from knobs, its named settings, and a trait is a named fact about it. An index may be
negative; its position is the place on the axis that it stands for.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from ...reference import Gather, Mask, Reindex, Scatter
from ...reference.arrays import Array, Shape
from .along_axis import Along, draw_length
from .family import Cut, Dice, Knobs, Measures, Shapes, Variation, setting

# Longer lists are made of runs, which an id spells in a few characters.
_LONGEST_RANDOM = 100

_INDEX_TRAITS = {
    **Along.traits,
    "duplicate_indices": "an index that occurs twice",
    "unsorted_indices": "indices that do not ascend",
    "negative_index": "an index that counts from the end",
    "many_indices": "more than 16 indices",
}


def _draw_indices(dice: Dice, count: int, length: int) -> Shape:
    """Draw `count` indices into an axis of this length, or none if the axis is empty."""
    if not length:
        return ()
    if count > _LONGEST_RANDOM:
        run = min(count, length) - dice.pick((0, 0, 3, min(count, length) - 1))
        descending = range(length - 1, length - 1 - run, -1)
        indices = [*descending[:: dice.pick((1, -1))], *[length - 1] * (count - run)]
    elif count <= length <= _LONGEST_RANDOM and dice.chance(0.35):
        indices = dice.shuffled(range(length))[:count]
    elif count > 8 and dice.chance(0.3):
        # These duplicates are all the same distance apart, and so are not neighbours.
        period = min(dice.pick((2, count // 2, count - 1)), length)
        indices = [place % period for place in range(count)]
    else:
        indices = [
            dice.pick((*[dice.between(0, length - 1)] * 4, length - 1)) for _ in range(count)
        ]
    if length > _LONGEST_RANDOM >= count:
        # Few cases have a long axis, so none may leave its far end to chance.
        indices = [*indices[1:], length - 1][:count]
    if count > _LONGEST_RANDOM:
        # Either all indices count from the end or none does, so that the runs stay whole.
        offset = length if dice.chance(0.3) else 0
        return tuple(index - offset for index in indices)
    if dice.chance(0.2):
        indices.sort()
    negative_share = dice.pick((0, 0, 0.5))
    return tuple(index - length if dice.chance(negative_share) else index for index in indices)


def _draw_count(dice: Dice, length: int) -> int:
    """Draw how many indices go with an axis: as many as a long one has, or a small number."""
    return length if length > _LONGEST_RANDOM and dice.chance(0.6) else draw_length(dice)


def _clamped(indices: Sequence[int], length: int) -> Array:
    """Return the indices moved into range, so that they stay valid when the axis shrinks."""
    return np.asarray(np.minimum(np.maximum(np.array(indices, np.int64), -length), length - 1))


def _index_traits(indices: object, positions: Array) -> Mapping[str, object]:
    flat = positions.ravel()
    return {
        "duplicate_indices": _most_duplicates(flat) > 1,
        "unsorted_indices": (flat[1:] < flat[:-1]).any(),
        "negative_index": np.less(np.asarray(indices), 0).any(),
        "many_indices": len(flat) > 16,
    }


def _most_duplicates(positions: Array) -> int:
    """Return how often the most frequent position occurs, and at least 1."""
    return max(Counter(positions.ravel().tolist()).values(), default=1)


def _position_measures(positions: Array) -> Measures:
    return {"max_position": int(positions.max(initial=0))}


class Gathering(Along[Gather]):
    """Generates gathers. With `any_rank`, the indices may have no axis or several."""

    params = Gather
    # `rows` are the sizes of the indices' axes after the first.
    floors: ClassVar = {**Along.floors, "length": 1, "indices": 0, "rows": 1}
    traits: ClassVar = {
        **_INDEX_TRAITS,
        "nested_indices": "indices with more than one axis",
        "scalar_index": "one index with no axis",
    }

    def __init__(self, any_rank: bool) -> None:
        self._any_rank = any_rank
        self.options = {**Along.options, "scalar": (False, True) if any_rank else (False,)}

    def draw(self, dice: Dice, layout: str) -> Knobs:
        knobs = super().draw(dice, layout)
        axes_left = 7 - len(knobs["outer"] + knobs["inner"])
        return {**knobs, "rows": knobs["rows"][:axes_left]}

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        nested = self._any_rank and length <= _LONGEST_RANDOM and dice.chance(0.5)
        rows = tuple(dice.between(1, 3) for _ in range(dice.between(1, 2) if nested else 0))
        count = dice.between(1, 3) * math.prod(rows) if nested else _draw_count(dice, length)
        scalar = self._any_rank and dice.chance(0.08)
        indices = _draw_indices(dice, count, length)
        return {"length": length, "indices": indices, "rows": rows, "scalar": scalar}

    def build_along(self, knobs: Knobs, axis: int) -> tuple[Gather, list[int]]:
        indices = _clamped(knobs["indices"], knobs["length"])
        row_size = math.prod(knobs["rows"])
        if knobs["scalar"] and len(indices):
            indices = indices[0]
        elif self._any_rank and min(knobs["rows"], default=0) > 0 and len(indices) >= row_size:
            indices = indices[: len(indices) // row_size * row_size].reshape(-1, *knobs["rows"])
        return Gather(indices, axis, knobs["profile"]), [knobs["length"]]

    def far_along(self, knobs: Knobs, length: int) -> Knobs:
        indices = (length - 1, 0, length // 2, length - 2)
        return {"length": length, "indices": indices, "rows": (), "scalar": False}

    def cut(self, p: Gather, shapes: Shapes, backward: bool) -> Cut:
        """Keep only the positions that the indices name."""
        named, indices = np.unique(p.positions(shapes[0]).ravel(), return_inverse=True)
        knobs = {"length": len(named), "indices": tuple(indices.tolist())}
        return Cut(knobs, {p.axis_in(shapes[0]): named})

    def degenerate(self) -> list[Variation]:
        return [setting(outer=(), inner=(), scalar=True)] if self._any_rank else []

    def output_shape(self, p: Gather, shapes: Shapes) -> Shape:
        if not self._any_rank:
            p.require_rank_one()
        return p.output_shape(shapes[0])

    def knobs_along(self, p: Gather, lengths: list[int]) -> Knobs:
        indices = np.array(p.indices, np.int64)
        nesting = {"rows": indices.shape[1:], "scalar": indices.ndim == 0}
        return {"length": lengths[0], "indices": tuple(indices.ravel().tolist()), **nesting}

    def traits_along(self, p: Gather, shapes: Shapes) -> Mapping[str, object]:
        positions = p.positions(shapes[0])
        rank = {"nested_indices": positions.ndim > 1, "scalar_index": positions.ndim == 0}
        return {**_index_traits(p.indices, positions), **rank}

    def terms(self, p: Gather, shapes: Shapes) -> int:
        return _most_duplicates(p.positions(shapes[0]))

    def measures(self, p: Gather, shapes: Shapes) -> Measures:
        return _position_measures(p.positions(shapes[0]))


class Scattering(Along[Scatter]):
    """Generates scatters, whose input has a position for each index, into an axis of `size`."""

    params = Scatter
    floors: ClassVar = {**Along.floors, "indices": 0, "size": 1}
    traits: ClassVar = _INDEX_TRAITS

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        return {"size": length, "indices": _draw_indices(dice, _draw_count(dice, length), length)}

    def build_along(self, knobs: Knobs, axis: int) -> tuple[Scatter, list[int]]:
        indices = _clamped(knobs["indices"], knobs["size"]).tolist()
        return Scatter(indices, knobs["size"], axis, knobs["profile"]), [len(indices)]

    def knobs_along(self, p: Scatter, lengths: list[int]) -> Knobs:
        return {"size": p.size, "indices": p.indices}

    def traits_along(self, p: Scatter, shapes: Shapes) -> Mapping[str, object]:
        return _index_traits(p.indices, p.positions(shapes[0]))

    def terms(self, p: Scatter, shapes: Shapes) -> int:
        return _most_duplicates(p.positions(shapes[0]))

    def measures(self, p: Scatter, shapes: Shapes) -> Measures:
        return _position_measures(p.positions(shapes[0]))


class Reindexing(Along[Reindex]):
    """Generates reverse_index, which scatters or, with the knob `gather`, gathers."""

    params = Reindex
    # The indices point into an axis of `length`. `spare` counts the zeros after a gather's values.
    floors: ClassVar = {**Along.floors, "indices": 0, "length": 1, "spare": 0}
    options: Mapping[str, tuple[object, ...]] = {**Along.options, "gather": (False, True)}
    traits: ClassVar = {
        **_INDEX_TRAITS,
        "gather": "reverse_index gathers",
        "zero_tail": "a gather that zeros fill up",
    }

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        indices = _draw_indices(dice, _draw_count(dice, length), length)
        spare = dice.pick((0, 0, 1, 2, 5))
        return {"length": length, "indices": indices, "spare": spare, "gather": dice.chance(0.5)}

    def build_along(self, knobs: Knobs, axis: int) -> tuple[Reindex, list[int]]:
        length = knobs["length"]
        gather = knobs["gather"]
        indices = _clamped(knobs["indices"], length).tolist()
        size = len(indices) + knobs["spare"] if gather else length
        p = Reindex(indices, size, gather, axis, knobs["profile"])
        return p, [length if gather else len(indices)]

    def knobs_along(self, p: Reindex, lengths: list[int]) -> Knobs:
        length = lengths[0] if p.gather else p.size
        spare = p.size - len(p.indices) if p.gather else 0
        return {"length": length, "indices": p.indices, "spare": spare, "gather": p.gather}

    def traits_along(self, p: Reindex, shapes: Shapes) -> Mapping[str, object]:
        gather_traits = {"gather": p.gather, "zero_tail": p.gather and p.size > len(p.indices)}
        return {**_index_traits(p.indices, p.positions(shapes[0])), **gather_traits}

    def terms(self, p: Reindex, shapes: Shapes) -> int:
        return _most_duplicates(p.positions(shapes[0]))

    def measures(self, p: Reindex, shapes: Shapes) -> Measures:
        return _position_measures(p.positions(shapes[0]))


class Masking(Along[Mask]):
    """Generates ops that pack the positions that a mask keeps, or else unpack them again."""

    params = Mask
    floors: ClassVar = {**Along.floors, "mask": 1}
    options: Mapping[str, tuple[object, ...]] = {**Along.options, "masked": (True, False)}
    traits: ClassVar = {
        **Along.traits,
        "no_mask": "a mask of None",
        "masked_out": "a mask with a false entry",
        "all_false": "a mask with no true entry",
    }

    def __init__(self, packs: bool) -> None:
        self._packs = packs

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        if length > _LONGEST_RANDOM:
            gap = dice.pick((0, 1, 3, *[length // 2] * 2))
            start = dice.pick((0, 1, length // 3))
            mask = (1,) * start + (0,) * gap + (1,) * (length - start - gap)
        else:
            true_share = dice.pick((0.5, 0.5, 0.5, 0.8, 0.2, 1, 0))
            mask = tuple(int(dice.chance(true_share)) for _ in range(length))
        return {"mask": mask, "masked": not dice.chance(0.1)}

    def build_along(self, knobs: Knobs, axis: int) -> tuple[Mask, list[int]]:
        p = Mask(knobs["mask"] if knobs["masked"] else None, axis, knobs["profile"])
        return p, [len(knobs["mask"]) if self._packs or p.mask is None else sum(p.mask)]

    def output_shape(self, p: Mask, shapes: Shapes) -> Shape:
        return p.packed_shape(shapes[0]) if self._packs else p.unpacked_shape(shapes[0])

    def knobs_along(self, p: Mask, lengths: list[int]) -> Knobs:
        mask = (1,) * lengths[0] if p.mask is None else tuple(map(int, p.mask))
        return {"mask": mask, "masked": p.mask is not None}

    def traits_along(self, p: Mask, shapes: Shapes) -> Mapping[str, object]:
        if p.mask is None:
            return {"no_mask": True}
        return {"masked_out": not all(p.mask), "all_false": not any(p.mask)}
