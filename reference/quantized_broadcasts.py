"""The sum and the product of quantised operands: exact, rounded to nearest and then clamped.

Real kernels scale by a fixed-point or a float32 multiplier, and may round twice. So a result near a
half may go either way, and docs/judging.md derives how near.
"""

import numpy as np

from .array_params import QuantizedElementwise
from .arrays import Array
from .expected import Expected, any_whole_number_between
from .quantized import FLOAT32_UNIT, SCALING_UNITS, round_to_nearest

# A fixed-point sum keeps 15 bits or more below twice the larger scale. It rounds twice for each
# operand, by 0.75 of the last bit in all, and by up to 1 more for the result.
_SUM_ERROR = 2.5 * 2 * 2.0**-15
# Kernels for bytes keep a sum in 32 bits, with multipliers of about 20 bits.
_BYTE_MULTIPLIER_ERROR = 2.0**-20


def quantized_add(a: Array, b: Array, p: QuantizedElementwise) -> Array:
    """Return the sum of the values that a and b stand for, in the output's units."""
    return expect_quantized_add(a, b, p).answer()


def quantized_mul(a: Array, b: Array, p: QuantizedElementwise) -> Array:
    """Return the product of the values that a and b stand for, in the output's units."""
    return expect_quantized_mul(a, b, p).answer()


def expect_quantized_add(a: Array, b: Array, p: QuantizedElementwise) -> Expected:
    exact = exact_sum(a, b, p)
    larger_multiplier = max(p.a_scale, p.b_scale) / p.out_scale
    # A kernel may take out the zero points after it has scaled.
    reach = _reach(a, p.a_zero_point) + _reach(b, p.b_zero_point)
    per_unit = _BYTE_MULTIPLIER_ERROR if a.itemsize == 1 else 0
    per_unit += SCALING_UNITS * FLOAT32_UNIT
    return _expect_rounded(exact, larger_multiplier * (_SUM_ERROR + per_unit * reach), a, p)


def expect_quantized_mul(a: Array, b: Array, p: QuantizedElementwise) -> Expected:
    exact = exact_product(a, b, p)
    multiplier = p.a_scale * p.b_scale / p.out_scale
    # A multiplier of m * 2^-n, with m from 0.5 to 1, rounds once before its shift by n bits.
    shift = -np.frexp(multiplier * (1 + SCALING_UNITS * FLOAT32_UNIT))[1]
    first_rounding = 0.5 * 2.0**-shift if shift > 0 else 0
    reach = _reach(a, p.a_zero_point) * _reach(b, p.b_zero_point)
    error = first_rounding + SCALING_UNITS * FLOAT32_UNIT * multiplier * reach
    return _expect_rounded(exact, error, a, p)


def exact_sum(a: Array, b: Array, p: QuantizedElementwise) -> Array:
    """Return the sum in the output's stored units, before it is rounded."""
    left, right = _dequantized(a, b, p)
    return np.asarray((left + right) / p.out_scale + p.out_zero_point)


def exact_product(a: Array, b: Array, p: QuantizedElementwise) -> Array:
    """Return the product in the output's stored units, before it is rounded."""
    left, right = _dequantized(a, b, p)
    return np.asarray(left * right / p.out_scale + p.out_zero_point)


def _dequantized(a: Array, b: Array, p: QuantizedElementwise) -> tuple[Array, Array]:
    p.require_arrays(a, b)
    p.limits(a)  # This raises if the dtype is unfit.
    return (
        p.a_scale * (a.astype(np.float64) - p.a_zero_point),
        p.b_scale * (b.astype(np.float64) - p.b_zero_point),
    )


def _reach(stored: Array, zero_point: int) -> Array:
    return np.asarray(np.abs(stored.astype(np.float64)) + abs(zero_point))


def _expect_rounded(exact: Array, error: Array, a: Array, p: QuantizedElementwise) -> Expected:
    """Return every clamped integer that is nearest to some value within `error` of `exact`."""
    limits = p.limits(a)
    reach = 0.5 + error + SCALING_UNITS * FLOAT32_UNIT * (abs(p.out_zero_point) + 1)
    nearest = round_to_nearest(exact, p.profile.accepted("rounding")[0], p.out_zero_point)
    low = np.clip(np.ceil(exact - reach), *limits)
    high = np.clip(np.floor(exact + reach), *limits)
    value = np.asarray(np.clip(nearest, *limits))
    return Expected(value, a.dtype, others=any_whole_number_between(low, high, a.dtype))
