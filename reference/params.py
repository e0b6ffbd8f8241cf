"""What all parameter classes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .arrays import Shape
from .errors import integer, integers, invalid
from .profiles import Profile

Ints = int | Sequence[int]


@dataclass(frozen=True, init=False)
class Params:
    """Frozen and hashable. A constructor takes short forms and stores them spelled out."""

    profile: Profile

    def _store(self, **fields: object) -> None:
        self.__dict__.update(fields)

    def resolve(self, shape: Sequence[int]) -> Self:
        """These parameters, with whatever depends on the input's shape filled in."""
        return self

    def output_shape(self, shape: Any) -> Shape:
        """The whole shape of the forward op's result, for an input of this shape."""
        raise NotImplementedError


def per_axis(argument: str, value: Ints, layout: str) -> Shape:
    """One positive integer for each spatial axis of the layout."""
    rank = len(layout) - 2
    if not np.iterable(value):
        return (integer(argument, value, minimum=1),) * rank
    numbers = integers(argument, value, minimum=1)
    if len(numbers) != rank:
        raise invalid(argument, value, f"layout {layout} needs one entry per spatial axis ({rank})")
    return numbers
