"""The choices that a case's seed makes, besides its random values.

Case ids hold seeds and users store those ids, so the meaning of each bit must never change.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")


class SeedBits(IntEnum):
    """The bit of the seed from which each choice is read, upwards."""

    GUARDED_END = 0  # which end of each array touches a guard page
    POISON = 1  # which value marks memory that the kernel has not written
    VARIANT = 2  # which variant of a value pattern, and which axis of a view
    GRADIENT_PATTERN = 3  # which value pattern fills dy
    SPARSE_ENDS = 4  # whether a sparse pattern keeps its first and last values
    USAGE = 5  # how a function or a module is called
    SHAPE = 6  # which way to reach a size, where a generator has several
    DETAIL = 8  # a generator's second choice, beside SHAPE
    FILLING = 10  # which operand is plain, whether a sum is aimed at a half, or NaN at the edges

    def pick(self, seed: int, options: Sequence[T]) -> T:
        """Return the option that the seed chooses."""
        return options[(seed >> self) % len(options)]

    def cleared(self, seed: int) -> int:
        """Return the seed that picks the first option, with the lower bits unchanged."""
        return seed % (1 << self)

    def advanced(self, seed: int, steps: int) -> int:
        """Return the seed that picks an option `steps` later, with the lower bits unchanged."""
        return seed + (steps << self)
