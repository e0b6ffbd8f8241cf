"""The right answers of each elementwise op, for operands that already have one shape.

A *profile* says which of several legitimate behaviours are accepted, and docs/judging.md derives
the bounds.
"""

from dataclasses import replace

import numpy as np

from .arrays import Array, integer_range, is_float
from .expected import UNJUDGED, Expected, any_whole_number_between, or_clamped
from .profiles import Profile
from .rounding import POW_UNITS, STORE_UNITS, precision
from .routes import expect_exact


def arithmetic(ufunc: np.ufunc, profile: Profile, a: Array, b: Array) -> Expected:
    """Return the right answers for a sum, difference, product or quotient.

    Integers must be exact, but an element that would wrap around is not judged.
    """
    value = np.asarray(ufunc(a.astype(np.float64), b.astype(np.float64)))
    if not is_float(a.dtype):
        low, high = integer_range(a.dtype.name)
        wraps = (value < low) | (value > high)
        bound = np.where(wraps, UNJUDGED, 0) if wraps.any() else None
        return Expected(np.asarray(ufunc(a, b)), a.dtype, bound)
    rounding = precision(a.dtype, profile)
    size = np.abs(value)
    relative_error = rounding.division if ufunc is np.divide else 0
    error = relative_error * size
    expected = Expected(value, a.dtype, rounding.bound(value, error, terms=np.ones(()), peak=size))
    return or_clamped(expected, profile)


def extreme(
    propagating: np.ufunc, ignoring: np.ufunc, profile: Profile, a: Array, b: Array
) -> Expected:
    """Return the maximum or minimum, under each way of treating NaN that the profile accepts."""
    ufuncs = {"propagate": propagating, "ignore": ignoring}
    answers = (np.asarray(ufuncs[nan](a, b)) for nan in profile.accepted("nan"))
    first, *others = (expect_exact(answer, profile) for answer in answers)
    return replace(first, others=tuple(others))


def where(profile: Profile, condition: Array, a: Array, b: Array) -> Expected:
    return expect_exact(np.where(condition, a, b), profile)


def exact(ufunc: np.ufunc, profile: Profile, a: Array, b: Array) -> Expected:
    """Return the one right answer of a comparison, or of an op on bits."""
    return expect_exact(np.asarray(ufunc(a, b)), profile)


def power(profile: Profile, a: Array, b: Array) -> Expected:
    """Return the right answers for C's pow, whose special cases have no error but the store's."""
    rounding = precision(a.dtype, profile)
    base = a.astype(np.float64)
    exponent = b.astype(np.float64)
    value = np.asarray(np.float_power(base, exponent))
    size = np.abs(value)
    is_special = np.isin(np.abs(base), (0, 1, np.inf)) | np.isin(np.abs(exponent), (0, np.inf))
    is_special |= (base != base) | (exponent != exponent)
    error = np.where(size > 0, size * rounding.any_power(size, exponent), 0)
    # Among subnormal results, a unit in the last place is no longer relative.
    error = np.where(
        is_special,
        0,
        error + POW_UNITS * rounding.computed.unit * rounding.computed.smallest_normal,
    )
    bound = rounding.bound(value, error, terms=np.ones(()), peak=size)
    # numpy and torch take a root for an exponent of ±0.5, which differs from pow at -inf and -0.
    root = np.sqrt(base)
    as_root = np.select([exponent == 0.5, exponent == -0.5], [root, 1 / root], value)
    as_root = np.where((base == -np.inf) | (base == 0), as_root, value)
    expected = Expected(value, a.dtype, bound, others=(Expected(as_root, a.dtype),))
    return or_clamped(expected, profile)


def floor_quotient(profile: Profile, a: Array, b: Array) -> Expected:
    """Return the right answers for a / b rounded towards -inf.

    With an infinite operand, both Python's answer and the floor of IEEE's quotient are right.
    """
    if not is_float(a.dtype):
        return _integer_division(np.floor_divide, a, b)
    rounding = precision(a.dtype, profile)
    dividend = a.astype(np.float64)
    divisor = b.astype(np.float64)
    quotient = dividend / divisor
    relative_error = rounding.division + STORE_UNITS * rounding.stored.unit
    # Even a kernel that multiplies by the reciprocal divides exactly by a power of two.
    is_exact = (np.abs(np.frexp(divisor)[0]) == 0.5) & (not rounding.glsl)
    error = np.where(is_exact, 0, relative_error * np.abs(quotient))
    may_underflow = (dividend != 0) & (np.abs(quotient) < rounding.stored.smallest_normal)
    error = np.where(np.isfinite(quotient), error, 0)
    lowest = np.floor(quotient - error)
    highest = np.where(may_underflow, 0, np.floor(quotient + error))
    overflows = np.isfinite(quotient) & (np.abs(quotient) + error > rounding.stored.largest)
    return Expected(
        np.asarray(np.floor_divide(dividend, divisor)),
        a.dtype,
        np.where(overflows, UNJUDGED, 0),
        others=any_whole_number_between(lowest, highest, a.dtype),
    )


def remainder(ufunc: np.ufunc, profile: Profile, a: Array, b: Array) -> Expected:
    """Return the right answers for `remainder` or `fmod`.

    C's fmod is exact. A remainder of the other sign is that plus b, which rounds.
    """
    if not is_float(a.dtype):
        return _integer_division(ufunc, a, b)
    rounding = precision(a.dtype, profile)
    dividend = a.astype(np.float64)
    divisor = b.astype(np.float64)
    value = np.asarray(ufunc(dividend, divisor))
    bound = rounding.bound(value, np.zeros(()), terms=np.ones(()), peak=np.abs(value))
    if not rounding.glsl:
        return Expected(value, a.dtype, bound)

    def fits_glsl(got: Array) -> Array:
        """Mark what a - b * floor(a / b) may give, whose quotient may be off by one."""
        error = (rounding.division + STORE_UNITS * rounding.stored.unit) * np.abs(dividend) + bound
        distance = np.abs(got.astype(np.float64) - value)
        is_near_a_jump = np.minimum(np.abs(value), np.abs(divisor) - np.abs(value)) <= error
        jumped = is_near_a_jump & (np.abs(distance - np.abs(divisor)) <= error)
        return np.asarray((distance <= error) | jumped)

    return Expected(value, a.dtype, bound, also=fits_glsl)


def _integer_division(ufunc: np.ufunc, a: Array, b: Array) -> Expected:
    """Return an exact quotient or remainder, which is not judged where C leaves it undefined."""
    is_undefined = divides_badly(a, b)
    bound = np.where(is_undefined, UNJUDGED, 0) if is_undefined.any() else None
    return Expected(np.asarray(ufunc(a, b)), a.dtype, bound)


def divides_badly(a: Array, b: Array) -> Array:
    """Mark where the integer b is 0, or is -1 and meets the lowest integer."""
    return np.asarray((b == 0) | ((b == -1) & (a == np.iinfo(a.dtype).min)))


def prelu(profile: Profile, a: Array, b: Array) -> Expected:
    """Return a where it is positive, and a * b elsewhere. At 0, as ONNX has it, a is right too."""
    slope = np.where(a > 0, a.dtype.type(1), b)
    product = arithmetic(np.multiply, profile, a, slope)
    at_zero = Expected(np.where(a == 0, 0, product.value), a.dtype)
    return replace(product, others=(*product.others, at_zero))
