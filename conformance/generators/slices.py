"""Cases for the ops that cut an axis or join along it.

The classes implement `Along`, and `along_axis.py` and `family.py` explain its methods. A case is
built from knobs, its named settings, and a trait is a named fact about it. A rung is a case with
one dimension just below, at or above a power of two.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from ...reference import Concat, Slice, Trim
from ...reference.arrays import Shape
from . import huge
from .along_axis import Along
from .family import Cut, Dice, Knobs, Operand, Shapes, Variation, setting
from .planes import is_above_rung

T = TypeVar("T")

# Exporters write "to the end" as the largest integer of their index type.
_FAR_ENDS = (2**31 - 1, 2**63 - 1, -(2**31), -(2**63))
# Each input costs microseconds of Python, so beyond this many, only the rung above each power of
# two is run.
_MOST_INPUTS_ON_EVERY_RUNG = 1025


class Trimming(Along[Trim]):
    """Generates ops that keep `count` positions at one end of an axis, or `drop` them."""

    params = Trim
    floors: ClassVar = {**Along.floors, "length": 1, "count": 0}
    traits: ClassVar = {
        **Along.traits,
        "zero_count": "a count of 0",
        "full_count": "a count that is the whole axis",
    }

    def __init__(self, drop: bool) -> None:
        self._drop = drop

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        count = dice.pick((*[dice.between(0, length)] * 4, length, 0, max(length - 1, 0)))
        return {"length": length, "count": count}

    def build_along(self, knobs: Knobs, axis: int) -> tuple[Trim, list[int]]:
        return Trim(knobs["count"], axis, knobs["profile"], drop=self._drop), [knobs["length"]]

    def far_along(self, knobs: Knobs, length: int) -> Knobs:
        return {"length": length, "count": length - 3 if self._drop else 3}

    def cut(self, p: Trim, shapes: Shapes, backward: bool) -> Cut:
        """Keep as many positions at each end as the op keeps at one."""
        kept = p.rest_in(shapes[0]) if self._drop else p.count
        is_long = p.length_in(shapes[0]) > max(2 * kept, huge.MOST_KEPT)
        return Cut({"length": 2 * kept, "count": kept} if is_long else {})

    def resolved(self, p: Trim, shapes: Shapes) -> Trim:
        return replace(p, drop=self._drop)

    def knobs_along(self, p: Trim, lengths: list[int]) -> Knobs:
        return {"length": lengths[0], "count": p.count}

    def traits_along(self, p: Trim, shapes: Shapes) -> Mapping[str, object]:
        return {"zero_count": p.count == 0, "full_count": p.rest_in(shapes[0]) == 0}


class Slicing(Along[Slice]):
    """Generates slices with a start, a stop and a step. An open end is None."""

    params = Slice
    weight = 2
    floors: ClassVar = {**Along.floors, "length": 1, "start": 0, "stop": 0, "step": 1}
    options: Mapping[str, tuple[object, ...]] = {
        **Along.options,
        "open_start": (True, False),
        "open_stop": (True, False),
    }
    traits: ClassVar = {
        **Along.traits,
        "negative_step": "a step below 0",
        "long_step": "a step other than 1 and -1",
        "negative_end": "a start or stop that counts from the end",
        "open_end": "a start or stop of None",
        "end_out_of_range": "a start or stop that lies outside the axis",
    }

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        step = dice.pick((1, 1, 2, 2, 3, -1, -1, -2, -3, length + 1, dice.between(-9, 9) or 1))
        # The ends are mostly in the order that selects something.
        ends = sorted((dice.between(0, length), dice.between(0, length)), reverse=step < 0)
        if dice.chance(0.1):
            ends.reverse()

        def as_written(end: int) -> int:
            """Return the position as it is, counted from the end, or moved out of range."""
            beyond = dice.pick((length + 1, -length - 1, length + 3, -length - 3, *_FAR_ENDS))
            return dice.pick((end, end, end, end - length, end - length, beyond))

        return {
            "length": length,
            "start": as_written(ends[0]),
            "stop": as_written(ends[1]),
            "step": step,
            "open_start": dice.chance(0.25),
            "open_stop": dice.chance(0.25),
        }

    def build_along(self, knobs: Knobs, axis: int) -> tuple[Slice, list[int]]:
        start, stop = (None if knobs[f"open_{end}"] else knobs[end] for end in ("start", "stop"))
        return Slice(start, stop, knobs["step"], axis, knobs["profile"]), [knobs["length"]]

    def far_along(self, knobs: Knobs, length: int) -> Knobs:
        step = (length - 1) // 4
        return _slice_knobs(length, None, None, step if knobs["step"] > 0 else -step)

    def with_huge_step(self, step: int) -> Iterator[Variation]:
        yield lambda knobs: [{**knobs, "step": step if knobs["step"] > 0 else -step}]

    def steps(self, p: Slice) -> Shape:
        return (abs(p.step),)

    def cut(self, p: Slice, shapes: Shapes, backward: bool) -> Cut:
        """Keep only the positions that the slice takes, if they are few."""
        taken = p.positions(shapes[0])
        if len(taken) > huge.MOST_KEPT:
            return Cut()
        knobs = _slice_knobs(len(taken), None, None, 1 if p.step > 0 else -1)
        return Cut(knobs, {p.axis_in(shapes[0]): np.array(sorted(taken), np.int64)})

    def knobs_along(self, p: Slice, lengths: list[int]) -> Knobs:
        return _slice_knobs(lengths[0], p.start, p.stop, p.step)

    def traits_along(self, p: Slice, shapes: Shapes) -> Mapping[str, object]:
        length = p.length_in(shapes[0])
        ends = [end for end in (p.start, p.stop) if end is not None]
        return {
            "negative_step": p.step < 0,
            "long_step": abs(p.step) > 1,
            "negative_end": any(end < 0 for end in ends),
            "open_end": len(ends) < 2,
            "end_out_of_range": any(not -length <= end < length + (p.step > 0) for end in ends),
        }

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        for length in range(6) if deep else (3,):
            ends = (None, *range(-length - 1, length + 2))
            for start, stop, step in itertools.product(ends, ends, (1, 2, -1, -2)):
                yield setting(**_slice_knobs(length, start, stop, step))


def _slice_knobs(length: int, start: int | None, stop: int | None, step: int) -> Knobs:
    ends = {"open_start": start is None, "open_stop": stop is None}
    return {"length": length, "start": start or 0, "stop": stop or 0, "step": step, **ends}


class Joining(Along[Concat]):
    """Generates concatenations. The knob `lengths` has each input's length along the axis."""

    params = Concat
    floors: ClassVar = {**Along.floors, "lengths": 1}
    traits: ClassVar = {
        **Along.traits,
        "several_inputs": "more than two inputs",
        "many_inputs": "more than 8 inputs",
        "unequal_inputs": "inputs of different lengths",
    }

    def draw_along(self, dice: Dice, length: int) -> Knobs:
        many = length < 9 and dice.chance(0.12)
        count = dice.between(9, 70) if many else dice.pick((1, 2, 2, 2, 3, 3, 4, 5, 7))
        lengths = [dice.pick((1, 2, 2, 3, 3, 4, 5, 0)) for _ in range(count - 1)]
        if length < 9 and dice.chance(0.2):
            lengths = [length] * (count - 1)
        lengths.insert(dice.between(0, count - 1), length)
        return {"lengths": tuple(lengths)}

    def build_along(self, knobs: Knobs, axis: int) -> tuple[Concat, list[int]]:
        return Concat(axis, knobs["profile"]), list(knobs["lengths"])

    def knobs_along(self, p: Concat, lengths: list[int]) -> Knobs:
        return {"lengths": tuple(lengths)}

    def traits_along(self, p: Concat, shapes: Shapes) -> Mapping[str, object]:
        return {
            "several_inputs": len(shapes) > 2,
            "many_inputs": len(shapes) > 8,
            "unequal_inputs": len(set(shapes)) > 1,
        }

    def output_shape(self, p: Concat, shapes: Shapes) -> Shape:
        return p.output_shape(shapes)

    def work(self, p: Concat, shapes: Shapes, output: Shape) -> int:
        return len(shapes) + math.prod(output)

    def operands(self, p: Concat, shapes: Shapes, dtype: str, backward: bool) -> list[Operand]:
        return [Operand(f"xs[{number}]", shape, dtype) for number, shape in enumerate(shapes)]

    def forward_shapes(self, shapes: Sequence[Shape], backward: bool) -> Shapes:
        return tuple(shapes[:-1] if backward else shapes)

    def arguments(self, arrays: Sequence[T], backward: bool) -> list[Any]:
        return [list(arrays[:-1]), arrays[-1]] if backward else [list(arrays)]

    def rungs(self, size: int) -> Iterator[Variation]:
        yield from super().rungs(size)
        if size <= _MOST_INPUTS_ON_EVERY_RUNG or is_above_rung(size):
            yield partial(_many_inputs, size)

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        for count in range(2, 6 if deep else 5):
            for lengths in itertools.product(range(4), repeat=count):
                yield setting(lengths=lengths)


def _many_inputs(count: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield a concatenation of `count` tiny inputs."""
    ones = {name: (1,) * len(knobs[name]) for name in ("outer", "inner")}
    yield {**knobs, **ones, "lengths": (2, *[1] * (count - 2), 3)}
