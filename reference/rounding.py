"""How far a correct kernel may be from the exact result, by standard rounding analysis.

A *unit* is the largest relative error of one rounding, and an *octave* is a factor of two.
docs/judging.md derives each formula.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .arrays import Array, float_info
from .expected import UNJUDGED
from .profiles import Profile

# A GPU's division is good to 5 units. A reciprocal and a product on each of three axes take 6.
DIVISION_UNITS = 6
# A result may be stored, scaled by a stored reciprocal, and stored again.
STORE_UNITS = 3
# GPUs and vector libraries compute pow as exp2(y * log2(x)). Its error has a fixed part, and a part
# for each octave between the result and 1.
POWER_UNITS = 16
POWER_UNITS_PER_OCTAVE = 4
# These limits are from the GLSL specification's table "Range and Precision". A ULP is up to 2
# units.
_ULP = 2
GLSL_DIVISION_UNITS = 2.5 * _ULP
_GLSL_EXP2_UNITS = 3 * _ULP
_GLSL_EXP2_UNITS_PER_OCTAVE = 2 * _ULP
_GLSL_LOG2_UNITS = 3 * _ULP
LOGARITHM_UNITS = 8  # an absolute error of 2^-21, for arguments from 0.5 to 2
POW_UNITS = 16 * _ULP  # as OpenCL allows. CUDA documents 4 ULP.
# The reference computes in float64, so its own error is inside every bound.
_REFERENCE_UNIT = 2.0**-53


@dataclass(frozen=True)
class Format:
    """The limits of a floating-point type, under a profile that keeps or flushes subnormals."""

    unit: float
    largest: float
    smallest_normal: float
    underflow: float  # the absolute error of a result below smallest_normal


@dataclass(frozen=True)
class Precision:
    """The formats in which a kernel may work on one dtype, and the errors that follow."""

    stored: Format  # the dtype of the arrays
    summed: Format  # the narrowest accumulator that the profile allows
    computed: Format  # what pow works in: at least float32
    flushes: bool  # whether subnormals may become zero
    glsl: bool = False  # whether division and powers may be as inexact as GLSL allows

    @property
    def division(self) -> float:
        """Return the relative error of dividing by a window's divisor."""
        # A shader may take a reciprocal and a product on each of three axes.
        shader = 3 * (GLSL_DIVISION_UNITS + 1) * self.computed.unit if self.glsl else 0
        return max(DIVISION_UNITS * self.summed.unit, shader)

    def divides(self, count: Array) -> Array:
        """Mark the divisors that cost an error. GLSL does not promise even that x / 1 is x."""
        return np.asarray((count > 1) | self.glsl)

    def summation(self, total: Array, magnitude: Array, terms: Array) -> Array:
        """Return the error of adding `terms` nonzero terms in any order.

        `total` is their sum, and `magnitude` is the sum of their absolute values.
        """
        growth = np.maximum(terms - 1, 0) * self.summed.unit
        # No partial sum passes the sum of the positive terms, or that of the negative ones.
        largest_partial_sum = (magnitude + np.abs(total)) / 2
        error: Array = growth * np.minimum(magnitude, largest_partial_sum * (1 + growth))
        return error

    def is_exact(self, terms: Array, magnitude: Array) -> Array:
        """Mark where the terms along the last axis are integers that add without rounding."""
        exact: Array = (terms == np.rint(terms)).all(-1) & (magnitude * self.summed.unit <= 1)
        return exact

    def power(self, result: Array, exponent: float) -> Array:
        """Return the relative error of a power that comes to `result`."""
        octaves = np.abs(np.frexp(result)[1])
        units = POWER_UNITS + POWER_UNITS_PER_OCTAVE * octaves
        error: Array = units * self.computed.unit
        if self.glsl:
            error = np.maximum(error, _glsl_power(result, exponent, self.computed.unit))
        return error + self.summed.unit

    def any_power(self, result: Array, exponent: Array) -> Array:
        """Return the relative error of a pow that is as inexact as OpenCL or GLSL allows."""
        unit = self.computed.unit
        return np.asarray(np.maximum(POW_UNITS * unit, _glsl_power(result, exponent, unit)))

    def flushable(self, values: Array) -> Array:
        """Mark the stored values that may be read or written as zero."""
        small: Array = np.abs(values) < (self.stored.smallest_normal if self.flushes else 0)
        return small

    def bound(self, value: Array, error: Array, terms: Array, peak: Array) -> Array:
        """Return the bound on a stored result, given its `error` in the accumulator.

        `terms` is the number of nonzero terms, each of which may underflow, and `peak` is the
        largest intermediate. Where that or the result may overflow, the element is not judged. A
        `value` that is itself infinite or NaN must be matched exactly.
        """
        reach = np.abs(value) + error
        underflow = terms * self.summed.underflow + (terms > 0) * self.stored.underflow
        bound = error + STORE_UNITS * self.stored.unit * reach + underflow
        fits = (peak <= self.summed.largest) & (reach <= self.stored.largest)
        return np.where(np.isfinite(value), np.where(fits, bound, UNJUDGED), 0)


def _glsl_power(result: Array, exponent: Array | float, unit: float) -> Array:
    """Return the relative error of exp2(exponent * log2(base)), with each step at GLSL's limit."""
    octaves = np.abs(np.log2(result, where=result > 0, out=np.zeros(result.shape)))
    log2_units = np.maximum(_GLSL_LOG2_UNITS * octaves, LOGARITHM_UNITS * np.abs(exponent))
    # The exponent may be a quotient of a rounded norm, and its product with the logarithm rounds.
    argument_error = (log2_units + (GLSL_DIVISION_UNITS + 2) * octaves) * unit
    exp2_error = (
        _GLSL_EXP2_UNITS + _GLSL_EXP2_UNITS_PER_OCTAVE * (octaves + argument_error)
    ) * unit
    error: Array = np.expm1(argument_error * np.log(2)) * (1 + exp2_error) + exp2_error
    return error


def precision(dtype: np.dtype[Any], profile: Profile) -> Precision:
    """Return the lowest precision in which the profile lets a kernel work on this float dtype."""
    return _precision(
        dtype,
        native=profile.half_sums == "native",
        flushes=profile.subnormals == "flush",
        glsl=profile.precision == "glsl",
    )


@cache
def _precision(dtype: np.dtype[Any], native: bool, flushes: bool, glsl: bool) -> Precision:
    stored = _format(dtype, flushes)
    computed = _format(np.dtype(np.float32), flushes) if dtype.itemsize == 2 else stored
    return Precision(stored, stored if native else computed, computed, flushes, glsl)


def _format(dtype: np.dtype[Any], flushes: bool) -> Format:
    info = float_info(dtype)
    return Format(
        unit=float(info.eps) / 2 + _REFERENCE_UNIT,
        largest=float(info.max),
        smallest_normal=float(info.smallest_normal),
        underflow=float(info.smallest_normal if flushes else info.smallest_subnormal),
    )
