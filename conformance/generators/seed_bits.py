"""What a case's seed picks, besides random values. Ids hold seeds, so this is a stored format."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")


class SeedBits(IntEnum):
    """Each choice is read from this bit upwards. The lowest two place the arrays in memory."""

    GUARDED_END = 0
    POISON = 1
    VARIANT = 2  # of a value pattern, and of a view
    GRADIENT_PATTERN = 3
    SPARSE_ENDS = 4
    USAGE = 5  # how a function or a module is called
    SHAPE = 6  # where a generator has several ways to reach a size
    DETAIL = 8  # a second choice beside that
    FILLING = 10  # which operand has plain values, or whether a sum is aimed at a half

    def pick(self, seed: int, options: Sequence[T]) -> T:
        return options[(seed >> self) % len(options)]

    def cleared(self, seed: int) -> int:
        """The seed of the first option, with the bits below as they are."""
        return seed % (1 << self)

    def advanced(self, seed: int, steps: int) -> int:
        """The seed of a later option, with the bits below as they are."""
        return seed + (steps << self)
