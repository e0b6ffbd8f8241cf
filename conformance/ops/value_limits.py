"""What each op does with its values, which decides the dtypes and magnitudes that it is given.

Inputs are kept small enough that no intermediate of a correct kernel overflows. An *octave* is a
factor of two, and `terms` is the most terms that one of the case's sums has.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ...reference import Profile
from ...reference.arrays import DTYPES, FLOATS, NARROW_INTEGERS, NUMBERS, is_float
from ...reference.rounding import precision
from ..generators.binary_values import least_divisor
from ..generators.quantized import LARGEST_SUM
from .patterns import Limits

# This much room is left above the largest sum, for the factors that a gradient multiplies it by.
_HEADROOM_OCTAVES = 2
_NORM_HEADROOM_OCTAVES = 6


@dataclass(frozen=True)
class Arithmetic:
    """Describes what an op computes, as far as that limits the values that it may be given."""

    dtypes: tuple[str, ...]  # the dtypes that the forward op takes
    compares: bool = False  # it takes a maximum or a minimum
    adds: bool = False  # it forms sums, which could overflow
    averages: bool = False  # it divides each sum, so that the result does not grow with the terms
    norm: float | None = None  # the power to which it raises each term, if it does
    divides: bool = False  # by an operand, which as an integer must never be 0
    interpolates: bool = False  # it may multiply a cell by 0, so every cell must be finite

    @property
    def linear(self) -> bool:
        """Return whether the gradient depends on dy alone, and not on the input's values."""
        return not self.compares and self.norm is None

    def input_limits(
        self, dtype: np.dtype[Any], profile: Profile, terms: int, backward: bool
    ) -> Limits:
        """Return limits on the inputs under which no legal intermediate overflows."""
        ceiling = self._ceiling(dtype, profile, terms) if self.adds else math.inf
        is_open = not (backward or self.interpolates)
        return Limits(ceiling, non_finite=is_open, negative_infinity=is_open or self.compares)

    def gradient_limits(self, dtype: np.dtype[Any], profile: Profile, terms: int) -> Limits:
        """Return limits on dy, whose shares add up wherever windows overlap or indices repeat."""
        return SUM.input_limits(dtype, profile, terms, backward=True)

    @lru_cache(maxsize=4096)  # noqa: B019 - there are only a few instances
    def _ceiling(self, dtype: np.dtype[Any], profile: Profile, terms: int) -> float:
        """Return the largest input for which a sum fits both the accumulator and the output."""
        if not is_float(dtype):
            return int(np.iinfo(dtype).max) // terms
        # The ceiling is worked out in whole octaves, so that every platform gets the same one.
        rounding = precision(dtype, profile)
        growth = (terms - 1).bit_length()
        headroom = _HEADROOM_OCTAVES if self.norm is None else _NORM_HEADROOM_OCTAVES
        power = self.norm or 1
        accumulator_octaves = (math.frexp(rounding.summed.largest)[1] - growth - headroom) / power
        output_octaves = math.frexp(rounding.stored.largest)[1] - _HEADROOM_OCTAVES
        output_growth = 0 if self.averages else growth / power
        return math.ldexp(1, math.floor(min(accumulator_octaves, output_octaves - output_growth)))


@dataclass(frozen=True)
class _BinaryArithmetic(Arithmetic):
    """The arithmetic of a broadcast's sum, product or quotient of two operands."""

    multiplies: bool = False

    @property
    def linear(self) -> bool:
        return not self.multiplies

    def input_limits(
        self, dtype: np.dtype[Any], profile: Profile, terms: int, backward: bool
    ) -> Limits:
        if self.divides and not is_float(dtype):
            return Limits()
        ceiling = self._ceiling(dtype, profile, terms if backward else 2)
        if backward and self.divides:
            ceiling *= least_divisor(dtype, backward) ** 2
        # The product of two inputs must fit, so each gets about the square root of the ceiling.
        if self.multiplies and is_float(dtype):
            ceiling = math.ldexp(1, (math.frexp(ceiling)[1] - 1) // 2)
        elif self.multiplies:
            ceiling = math.isqrt(2 * int(ceiling))
        return Limits(ceiling, non_finite=not backward, negative_infinity=not backward)

    def gradient_limits(self, dtype: np.dtype[Any], profile: Profile, terms: int) -> Limits:
        return self.input_limits(dtype, profile, terms, backward=True)


@dataclass(frozen=True)
class Quantizing(Arithmetic):
    """The arithmetic of quantised pooling, which sums stored integers in an int32."""

    def input_limits(
        self, dtype: np.dtype[Any], profile: Profile, terms: int, backward: bool
    ) -> Limits:
        return Limits(LARGEST_SUM // terms if self.adds else math.inf)


ADD = _BinaryArithmetic(NUMBERS, adds=True)
MULTIPLY = _BinaryArithmetic(NUMBERS, adds=True, multiplies=True)
DIVIDE = _BinaryArithmetic(NUMBERS, adds=True, multiplies=True, divides=True)
COMPARE = Arithmetic(NUMBERS, compares=True)
MOVE = Arithmetic(DTYPES)
SCATTER = Arithmetic((*FLOATS, *NARROW_INTEGERS), adds=True)
MAX = Arithmetic((*FLOATS, *NARROW_INTEGERS), compares=True)
SUM = Arithmetic(FLOATS, adds=True)
MEAN = Arithmetic(FLOATS, adds=True, averages=True)
INTERPOLATE = Arithmetic(FLOATS, adds=True, averages=True, interpolates=True)
ROOT_MEAN_SQUARE = Arithmetic(FLOATS, adds=True, averages=True, norm=2)


def norm(order: float) -> Arithmetic:
    """Return the arithmetic of Lp pooling with this p."""
    return Arithmetic(FLOATS, adds=True, norm=order)
