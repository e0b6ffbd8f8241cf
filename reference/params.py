"""The base class of every op's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .arrays import Shape
from .errors import integer, integers, invalid
from .profiles import Profile

Ints = int | Sequence[int]


@dataclass(frozen=True, init=False)
class Params:
    """An op's parameters, which are frozen and hashable.

    A subclass's constructor takes short forms, such as one integer for all axes, and stores them
    spelled out. The profile says which answer is right where real systems differ.
    """

    profile: Profile
    # Whether `output_shape` takes a list of all the inputs' shapes, and not the shape of one.
    takes_several: ClassVar[bool] = False

    def _store(self, **fields: object) -> None:
        """Set fields from a constructor, which a frozen dataclass cannot do by assignment."""
        self.__dict__.update(fields)

    def resolve(self, shape: Sequence[int]) -> Self:
        """Return these parameters, with whatever depends on the input's shape filled in."""
        return self

    def output_shape(self, shape: Any) -> Shape:
        """Return the shape of the forward op's result, or raise if the input's is invalid."""
        raise NotImplementedError

    def output_shape_for(self, shapes: Sequence[Shape]) -> Shape:
        """Return `output_shape`, given the shapes of all the forward op's arrays."""
        return self.output_shape(shapes if self.takes_several else shapes[0])


def per_axis(argument: str, value: Ints, layout: str) -> Shape:
    """Return a positive integer for each spatial axis of the layout. One integer serves for all."""
    rank = len(layout) - 2
    if not np.iterable(value):
        return (integer(argument, value, minimum=1),) * rank
    numbers = integers(argument, value, minimum=1)
    if len(numbers) != rank:
        raise invalid(argument, value, f"layout {layout} needs one entry per spatial axis ({rank})")
    return numbers
