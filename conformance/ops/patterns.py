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
    """Limits on the values that an op may be given, so that its right answer is well defined."""

    ceiling: float = math.inf  # the largest finite magnitude
    non_finite: bool = True  # whether NaN and both infinities are allowed
    negative_infinity: bool = True  # whether -inf is allowed even if `non_finite` is false


@dataclass
class _Source:
    """The random values and the limits from which a pattern makes one flat array."""

    size: int
    seed: int
    stream: int  # which of the seed's streams of random bits to read
    ceiling: float  # the largest finite magnitude that is allowed
    info: Any  # the dtype's finfo

    @cached_property
    def words(self) -> Array:
        """Return 64 random bits for each element. They are cached, as the costliest step."""
        hasher = hashlib.shake_128(f"{self.seed}/{self.stream}".encode())
        return np.frombuffer(hasher.digest(8 * self.size), "<u8")

    @property
    def unit(self) -> Array:
        """Return a value for each element, uniform in [0, 1)."""
        # numpy converts signed integers to floats several times as fast.
        unit: Array = (self.words >> 11).view(np.int64) * 2.0**-53
        return unit

    @property
    def signed(self) -> Array:
        """Return a value for each element, uniform in [-1, 1)."""
        signed: Array = self.unit * 2 - 1
        return signed

    @property
    def small_integers(self) -> Array:
        return self.each_among(1, 2, 3, 4, -1, -2, -3, -4)

    def each_among(self, *options: float) -> Array:
        """Return a random one of the options for each element."""
        return np.array(options, np.float64).take((self.unit * len(options)).astype(np.intp))

    def random_mask(self, *shares: float) -> Array:
        """Return a mask that marks at least one element, and about a given share of them all.

        The seed picks that share from `shares`.
        """
        marks: Array = (self.words & 2047) < 2048 * self.variant(*shares)
        marks[self.words.argmax()] = True
        return marks

    def variant(self, *options: float) -> float:
        """Return the option that the seed picks for the whole array."""
        return SeedBits.VARIANT.pick(self.seed, options)


def _one_hot(source: _Source) -> Array:
    """Return zeros with a single 1: last, first, or at a random place."""
    values = np.zeros(source.size)
    values[int(source.variant(-1, 0, int(source.words.argmax())))] = 1
    return values


def _sparse(source: _Source) -> Array:
    """Return small integers among zeros. For half of the seeds, both ends are nonzero."""
    kept = source.random_mask(1 / 2, 1 / 8, 1 / 64)
    kept[[0, -1]] |= SeedBits.SPARSE_ENDS.pick(source.seed, (True, False))
    return np.where(kept, source.small_integers, 0)


def _uniform_with(special: tuple[float, ...], *shares: float) -> Callable[[_Source], Array]:
    """Return a pattern that scatters `special` values among uniform ones.

    The seed picks from `shares` what share of the elements is special.
    """
    return lambda source: np.where(
        source.random_mask(*shares), source.each_among(*special), source.signed * 4
    )


def _wide(source: _Source) -> Array:
    """Return values whose magnitudes spread over up to 30 octaves on each side of 1."""
    octaves = min(math.frexp(source.ceiling)[1] - 1, 30)
    exponents = (source.words & 2047) / 1024 * octaves - octaves
    return np.asarray(np.ldexp(source.signed, exponents.astype(np.int32)))


def _tiny(source: _Source) -> Array:
    """Return values below the usual guards against 0, such as 1e-12, whose squares are normal."""
    return np.asarray(np.ldexp(source.signed, -max(math.frexp(source.ceiling)[1] * 3 // 4, 6)))


def _cliff(source: _Source) -> Array:
    """Return runs of large values between runs of small ones.

    They expose a kernel that carries rounding error from one window to the next, as a running sum
    does.
    """
    high = np.arange(source.size) // int(source.variant(2, 3, 5, 11, 40)) % 3 == 0
    return np.where(high, source.unit * min(source.ceiling, 2.0**60), source.each_among(0, 0, 0, 1))


def _extremes(source: _Source) -> Array:
    """Return many copies of the lowest allowed value, among huge values, tiny values and zeros."""
    top = source.ceiling
    tiny = float(source.info.smallest_normal)
    return np.where(
        source.random_mask(0.9, 0.5), -top, source.each_among(top, tiny, -tiny, 0, -top / 2)
    )


def _float_classes(source: _Source) -> Array:
    """Return NaN, and an infinite, huge, ordinary, subnormal and zero value of each sign."""
    sizes = (math.inf, source.ceiling, 1.5, float(source.info.smallest_normal) / 2, 0.0)
    return np.array([math.nan, *sizes, *(-size for size in sizes)])


# These are the ordered pairs of positions in the 11 values of `_float_classes`.
CLASS_PAIRS = tuple(itertools.permutations(range(11), 2))


def _pair(source: _Source) -> Array:
    """Return values of two float classes in turn, so that neighbours are always that pair."""
    pair = SeedBits.VARIANT.pick(source.seed, CLASS_PAIRS)
    return np.resize(_float_classes(source).take(pair), source.size)


def _ramp(source: _Source) -> Array:
    return np.arange(1.0, source.size + 1)


# Each pattern returns flat float64 values, which `fill` then fits to the dtype and the limits.
PATTERNS: dict[str, Callable[[_Source], Array]] = {
    "ramp": _ramp,
    "descending": lambda source: _ramp(source)[::-1],
    "ones": lambda source: np.ones(source.size),
    "integers": lambda source: source.small_integers,
    "one_hot": _one_hot,
    "sparse": _sparse,
    "ties": lambda source: source.each_among(-1, 0, 1, 1) - source.variant(0, 2, -2),
    "uniform": lambda source: source.signed * 4,
    "negative": lambda source: -0.25 - source.unit * 4,
    "zeros": lambda source: source.each_among(0.0, -0.0, 0.0, -0.0, -1),
    "near_ties": lambda source: (
        source.variant(1, -1) + source.each_among(0, 1, 2, 3) * float(source.info.eps)
    ),
    "large": lambda source: source.ceiling * source.variant(1, -1) * (1 - source.unit / 2),
    "small": lambda source: np.ldexp(source.signed, -max(math.frexp(source.ceiling)[1] // 2, 4)),
    "tiny": _tiny,
    "wide": _wide,
    "cliff": _cliff,
    "extremes": _extremes,
    "subnormal": lambda source: source.signed * float(source.info.smallest_normal),
    "nan": _uniform_with((math.nan, -math.nan), 0.02, 0.15, 0.7),
    "inf": _uniform_with((math.inf, math.inf, -math.inf), 0.02, 0.2),
    "neg_inf": _uniform_with((-math.inf,), 0.3, 0.85, 1),
    "lowest": lambda source: source.each_among(-math.inf, -source.ceiling),
    "non_finite": _uniform_with((math.nan, math.inf, -math.inf, -math.inf), 0.3, 1),
    "pair": _pair,
    "mixed": lambda source: np.where(
        source.random_mask(1, 1, 0.3), source.each_among(*_float_classes(source)), 0.0
    ),
}
# This pattern is "large", except that dy is left no room for a sum. It is never drawn at random,
# but only planned for a mean's gradient, which must divide before it adds.
LARGEST = "largest"


def fill(
    pattern: str, seed: int, stream: int, shape: Shape, dtype: np.dtype[Any], limits: Limits
) -> Array:
    """Return an array of a pattern's values, within `limits`.

    Arrays that share a seed get independent random values if their `stream` numbers differ.
    """
    if pattern == LARGEST:
        pattern = "large"
    size = math.prod(shape)
    if size == 0:
        return np.zeros(shape, dtype)
    if is_float(dtype):
        info = float_info(dtype)
        source = _Source(size, seed, stream, min(limits.ceiling, float(info.max)), info)
        return _fill_floats(pattern, source, dtype, limits).reshape(shape)
    source = _Source(size, seed, stream, ceiling=1, info=float_info(np.dtype(np.float32)))
    return _fill_integers(pattern, source, dtype, limits).reshape(shape)


def _fill_floats(pattern: str, source: _Source, dtype: np.dtype[Any], limits: Limits) -> Array:
    """Return a pattern as floats, scaled by a power of two if it passes the ceiling.

    A NaN or an infinity that the limits forbid becomes 0.
    """
    values = PATTERNS[pattern](source)
    peak = np.abs(values).max()
    if not math.isfinite(peak):
        finite = np.isfinite(values)
        peak = np.abs(np.where(finite, values, 0)).max()
        if not limits.non_finite:
            values = np.where(finite | ((values < 0) & limits.negative_infinity), values, 0)
    if peak > source.ceiling:
        values = np.ldexp(values, -math.frexp(peak / source.ceiling)[1])
    # Libraries differ on whether 16-bit floats are rounded from float64 in one step.
    return values.astype(np.float32 if dtype.itemsize == 2 else dtype).astype(dtype, copy=False)


def _fill_integers(pattern: str, source: _Source, dtype: np.dtype[Any], limits: Limits) -> Array:
    """Return the integer or boolean counterpart of a pattern, clipped to the limits.

    A pattern that has no counterpart, such as `nan`, gives random values.
    """
    if dtype.kind == "b":
        return np.asarray(source.unit < {"ones": 1, "sparse": 0.1}.get(pattern, 0.5))
    info = np.iinfo(dtype)
    low = int(max(info.min, -limits.ceiling))
    high = int(min(info.max, limits.ceiling))

    def offsets() -> Array:
        return source.each_among(0, 1, 2, 3).astype(np.int64)

    if pattern in ("ramp", "descending", "ones", "integers", "one_hot", "sparse", "ties", "zeros"):
        values = np.fmod(PATTERNS[pattern](source), high + 1.0).astype(np.int64)
        values = np.abs(values) if low == 0 else values
    elif pattern in ("near_ties", "large"):
        values = high - offsets()
    elif pattern in ("extremes", "neg_inf"):
        values = np.where(
            source.random_mask(0.9, 0.5), low, np.where(offsets() == 0, high, low + offsets())
        )
    elif pattern == "negative":
        values = low // 2 + offsets()
    else:
        values = source.words.astype(dtype).astype(np.int64)
    return np.asarray(np.minimum(np.maximum(values, low), high)).astype(dtype)
