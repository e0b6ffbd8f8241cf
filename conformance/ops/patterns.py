"""The value patterns that fill a case's arrays.

A stored case id must rebuild the same values for ever. So a pattern never changes, its randomness
comes from a standard hash, and it uses only arithmetic that IEEE 754 defines exactly.
"""

import hashlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...reference.arrays import Array, Shape, float_info, is_float
from ..generators.seed_bits import SeedBits


class Limits(NamedTuple):
    """What an op may be given."""

    ceiling: float = math.inf  # of finite magnitudes
    non_finite: bool = True
    negative_infinity: bool = True


@dataclass
class _Stock:
    """What patterns are made of."""

    size: int
    seed: int
    operand: int
    ceiling: float
    info: Any  # the dtype's finfo

    @cached_property
    def words(self) -> Array:
        """64 random bits for each element. They cost more than all that is made of them."""
        stream = hashlib.shake_128(f"{self.seed}/{self.operand}".encode())
        return np.frombuffer(stream.digest(8 * self.size), "<u8")

    @property
    def unit(self) -> Array:
        """Uniform in [0, 1)."""
        # numpy converts signed integers to floats several times as fast.
        unit: Array = (self.words >> 11).view(np.int64) * 2.0**-53
        return unit

    @property
    def signed(self) -> Array:
        signed: Array = self.unit * 2 - 1
        return signed

    @property
    def small_integers(self) -> Array:
        return self.among(1, 2, 3, 4, -1, -2, -3, -4)

    def among(self, *options: float) -> Array:
        return np.array(options, np.float64).take((self.unit * len(options)).astype(np.intp))

    def some(self, *shares: float) -> Array:
        """Marks at least one element, and about one of these shares of them all."""
        marks: Array = (self.words & 2047) < 2048 * self.one_of(*shares)
        marks[self.words.argmax()] = True
        return marks

    def one_of(self, *options: float) -> float:
        return SeedBits.VARIANT.pick(self.seed, options)


def _one_hot(stock: _Stock) -> Array:
    values = np.zeros(stock.size)
    values[int(stock.one_of(-1, 0, int(stock.words.argmax())))] = 1
    return values


def _sparse(stock: _Stock) -> Array:
    kept = stock.some(1 / 2, 1 / 8, 1 / 64)
    kept[[0, -1]] |= SeedBits.SPARSE_ENDS.pick(stock.seed, (True, False))
    return np.where(kept, stock.small_integers, 0)


def _with(special: tuple[float, ...], *shares: float) -> Callable[[_Stock], Array]:
    return lambda stock: np.where(stock.some(*shares), stock.among(*special), stock.signed * 4)


def _wide(stock: _Stock) -> Array:
    octaves = min(math.frexp(stock.ceiling)[1] - 1, 30)
    exponents = (stock.words & 2047) / 1024 * octaves - octaves
    return np.asarray(np.ldexp(stock.signed, exponents.astype(np.int32)))


def _cliff(stock: _Stock) -> Array:
    """Runs of large values between runs of small ones, which show error that is carried along."""
    high = np.arange(stock.size) // int(stock.one_of(2, 3, 5, 11, 40)) % 3 == 0
    return np.where(high, stock.unit * min(stock.ceiling, 2.0**60), stock.among(0, 0, 0, 1))


def _extremes(stock: _Stock) -> Array:
    top, tiny = stock.ceiling, float(stock.info.smallest_normal)
    return np.where(stock.some(0.9, 0.5), -top, stock.among(top, tiny, -tiny, 0, -top / 2))


def _classes(stock: _Stock) -> Array:
    """A value of each class, with both signs."""
    sizes = (math.inf, stock.ceiling, 1.5, float(stock.info.smallest_normal) / 2, 0.0)
    return np.array([math.nan, *sizes, *(-size for size in sizes)])


CLASS_PAIRS = tuple(itertools.permutations(range(11), 2))


def _pair(stock: _Stock) -> Array:
    """Two classes in turn."""
    return np.resize(
        _classes(stock).take(SeedBits.VARIANT.pick(stock.seed, CLASS_PAIRS)), stock.size
    )


def _ramp(stock: _Stock) -> Array:
    return np.arange(1.0, stock.size + 1)


PATTERNS: dict[str, Callable[[_Stock], Array]] = {
    "ramp": _ramp,
    "descending": lambda stock: _ramp(stock)[::-1],
    "ones": lambda stock: np.ones(stock.size),
    "integers": lambda stock: stock.small_integers,
    "one_hot": _one_hot,
    "sparse": _sparse,
    "ties": lambda stock: stock.among(-1, 0, 1, 1) - stock.one_of(0, 2, -2),
    "uniform": lambda stock: stock.signed * 4,
    "negative": lambda stock: -0.25 - stock.unit * 4,
    "zeros": lambda stock: stock.among(0.0, -0.0, 0.0, -0.0, -1),
    "near_ties": lambda stock: (
        stock.one_of(1, -1) + stock.among(0, 1, 2, 3) * float(stock.info.eps)
    ),
    "large": lambda stock: stock.ceiling * stock.one_of(1, -1) * (1 - stock.unit / 2),
    "small": lambda stock: np.ldexp(stock.signed, -max(math.frexp(stock.ceiling)[1] // 2, 4)),
    "wide": _wide,
    "cliff": _cliff,
    "extremes": _extremes,
    "subnormal": lambda stock: stock.signed * float(stock.info.smallest_normal),
    "nan": _with((math.nan, -math.nan), 0.02, 0.15, 0.7),
    "inf": _with((math.inf, math.inf, -math.inf), 0.02, 0.2),
    "neg_inf": _with((-math.inf,), 0.3, 0.85, 1),
    "lowest": lambda stock: stock.among(-math.inf, -stock.ceiling),
    "non_finite": _with((math.nan, math.inf, -math.inf, -math.inf), 0.3, 1),
    "pair": _pair,
    "mixed": lambda stock: np.where(stock.some(1, 1, 0.3), stock.among(*_classes(stock)), 0.0),
}
# "large", with no room left in dy for a sum. It is only planned, for an op that must divide first.
LARGEST = "largest"


def fill(
    pattern: str, seed: int, operand: int, shape: Shape, dtype: np.dtype[Any], limits: Limits
) -> Array:
    size, pattern = math.prod(shape), "large" if pattern == LARGEST else pattern
    if size == 0:
        return np.zeros(shape, dtype)
    if is_float(dtype):
        info = float_info(dtype)
        stock = _Stock(size, seed, operand, min(limits.ceiling, float(info.max)), info)
        return _floats(pattern, stock, dtype, limits).reshape(shape)
    stock = _Stock(size, seed, operand, 1, float_info(np.dtype(np.float32)))
    return _integers(pattern, stock, dtype, limits).reshape(shape)


def _floats(pattern: str, stock: _Stock, dtype: np.dtype[Any], limits: Limits) -> Array:
    values = PATTERNS[pattern](stock)
    peak = np.abs(values).max()
    if not math.isfinite(peak):
        finite = np.isfinite(values)
        peak = np.abs(np.where(finite, values, 0)).max()
        if not limits.non_finite:
            values = np.where(finite | ((values < 0) & limits.negative_infinity), values, 0)
    if peak > stock.ceiling:
        values = np.ldexp(values, -math.frexp(peak / stock.ceiling)[1])
    # Libraries differ on whether 16-bit floats are rounded from float64 in one step.
    return values.astype(np.float32 if dtype.itemsize == 2 else dtype).astype(dtype, copy=False)


def _integers(pattern: str, stock: _Stock, dtype: np.dtype[Any], limits: Limits) -> Array:
    if dtype.kind == "b":
        return np.asarray(stock.unit < {"ones": 1, "sparse": 0.1}.get(pattern, 0.5))
    info = np.iinfo(dtype)
    low, high = int(max(info.min, -limits.ceiling)), int(min(info.max, limits.ceiling))

    def near() -> Array:
        return stock.among(0, 1, 2, 3).astype(np.int64)

    if pattern in ("ramp", "descending", "ones", "integers", "one_hot", "sparse", "ties", "zeros"):
        values = np.fmod(PATTERNS[pattern](stock), high + 1.0).astype(np.int64)
        values = np.abs(values) if low == 0 else values
    elif pattern in ("near_ties", "large"):
        values = high - near()
    elif pattern in ("extremes", "neg_inf"):
        values = np.where(stock.some(0.9, 0.5), low, np.where(near() == 0, high, low + near()))
    elif pattern == "negative":
        values = low // 2 + near()
    else:
        values = stock.words.astype(dtype).astype(np.int64)
    return np.asarray(np.minimum(np.maximum(values, low), high)).astype(dtype)
