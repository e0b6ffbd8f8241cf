"""What an op does with its values, which decides the dtypes and magnitudes that it is given."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ...reference import Profile
from ...reference.arrays import DTYPES, FLOATS, NARROW_INTEGERS, is_float
from ...reference.rounding import precision
from ..generators.elementwise import least_divisor
from ..generators.quantized import LARGEST_SUM
from .patterns import Limits

# Room above the largest sum, for the factors that a gradient multiplies it by.
_HEADROOM_OCTAVES = 2
_NORM_HEADROOM_OCTAVES = 6


@dataclass(frozen=True)
class Arithmetic:
    dtypes: tuple[str, ...]
    compares: bool = False
    adds: bool = False
    averages: bool = False
    norm: float | None = None

    @property
    def linear(self) -> bool:
        """Whether the gradient is the same for every input."""
        return not self.compares and self.norm is None

    def input_limits(
        self, dtype: np.dtype[Any], profile: Profile, terms: int, backward: bool
    ) -> Limits:
        """Limits under which no legal intermediate overflows, with `terms` terms to a sum."""
        ceiling = self._ceiling(dtype, profile, terms) if self.adds else math.inf
        return Limits(ceiling, not backward, not backward or self.compares)

    def gradient_limits(self, dtype: np.dtype[Any], profile: Profile, terms: int) -> Limits:
        """Those of dy."""
        return SUM.input_limits(dtype, profile, terms, backward=True)

    @lru_cache(maxsize=4096)  # noqa: B019 - there are only a few instances
    def _ceiling(self, dtype: np.dtype[Any], profile: Profile, terms: int) -> float:
        if not is_float(dtype):
            return int(np.iinfo(dtype).max) // terms
        # In whole octaves, so that every platform gets the same ceiling.
        rounding = precision(dtype, profile)
        growth = (terms - 1).bit_length()
        headroom = _HEADROOM_OCTAVES if self.norm is None else _NORM_HEADROOM_OCTAVES
        summed = (math.frexp(rounding.summed.largest)[1] - growth - headroom) / (self.norm or 1)
        stored = math.frexp(rounding.stored.largest)[1] - _HEADROOM_OCTAVES
        stored_growth = 0 if self.averages else growth / (self.norm or 1)
        return math.ldexp(1, math.floor(min(summed, stored - stored_growth)))


@dataclass(frozen=True)
class _OfTwo(Arithmetic):
    """A sum, a product or a quotient of two operands."""

    multiplies: bool = False
    divides: bool = False

    @property
    def linear(self) -> bool:
        return not self.multiplies

    def input_limits(
        self, dtype: np.dtype[Any], profile: Profile, terms: int, backward: bool
    ) -> Limits:
        room = self._ceiling(dtype, profile, terms if backward else 2)
        if backward and self.divides:
            room *= least_divisor(dtype, backward) ** 2
        if self.multiplies and is_float(dtype):
            room = math.ldexp(1, (math.frexp(room)[1] - 1) // 2)
        elif self.multiplies:
            room = math.isqrt(2 * int(room))
        return Limits(room, not backward, not backward)

    def gradient_limits(self, dtype: np.dtype[Any], profile: Profile, terms: int) -> Limits:
        return self.input_limits(dtype, profile, terms, backward=True)


@dataclass(frozen=True)
class Quantizing(Arithmetic):
    """Stored integers, which are summed in an int32."""

    def input_limits(
        self, dtype: np.dtype[Any], profile: Profile, terms: int, backward: bool
    ) -> Limits:
        return Limits(LARGEST_SUM // terms if self.adds else math.inf)


_NUMBERS = (*FLOATS, *NARROW_INTEGERS, "int64")

PLUS = _OfTwo(_NUMBERS, adds=True)
TIMES = _OfTwo(_NUMBERS, adds=True, multiplies=True)
OVER = _OfTwo(FLOATS, adds=True, multiplies=True, divides=True)
LARGER = Arithmetic(_NUMBERS, compares=True)
MOVE = Arithmetic(DTYPES)
SCATTER = Arithmetic((*FLOATS, *NARROW_INTEGERS), adds=True)
MAX = Arithmetic((*FLOATS, *NARROW_INTEGERS), compares=True)
SUM = Arithmetic(FLOATS, adds=True)
MEAN = Arithmetic(FLOATS, adds=True, averages=True)
ROOT_MEAN_SQUARE = Arithmetic(FLOATS, adds=True, averages=True, norm=2)


def norm(order: float) -> Arithmetic:
    return Arithmetic(FLOATS, adds=True, norm=order)
