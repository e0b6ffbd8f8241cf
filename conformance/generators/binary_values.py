"""The generators of the broadcast ops that need values, or operands, of their own.

They take their shapes from `Combining`, and `family.py` explains their methods. A trait is a named
fact about a case, and a pattern is the kind of values in its arrays.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ...reference import Elementwise
from ...reference.arrays import Array, Shape, float_info, is_float
from ...reference.binary_results import divides_badly
from ...reference.errors import invalid
from .elementwise import Combining, stretch_traits
from .family import Cut, Knobs, Shapes
from .seed_bits import SeedBits

# Kernels have shortcuts for the first of these. The last are large, and odd or even.
_FAVOURITE_EXPONENTS = (2, 0.5, -1, 3, -0.5, -2, 0, 1, 1.5, 4, -3, 0.25, 17, -8, 255, 2.0**15)
# The sign of a power of -1 shows whether a kernel's integers can hold these.
_HUGE_EXPONENTS = tuple(2.0**n + step for n in (8, 11, 24, 31, 32, 53) for step in (-1, 0, 1))


def least_divisor(dtype: np.dtype[Any], backward: bool) -> float:
    """Return the smallest magnitude, besides 0, that a divisor in a case may have.

    Its reciprocal, squared for a gradient, uses half of the dtype's exponents above 1. That leaves
    the other half for the dividend, so no quotient overflows.
    """
    return math.ldexp(1, -((float_info(dtype).maxexp - 2) // (4 if backward else 2)))


class Subtracting(Combining):
    def adjusted(self, arrays: list[Array], p: Any, seed: int, backward: bool) -> list[Array]:
        """Add 128 to an unsigned `a`. Both start below 128, so the difference cannot wrap."""
        a, *others = arrays
        return [np.asarray(a + 128), *others] if a.dtype == np.uint8 else arrays


class Dividing(Combining):
    def cut(self, p: Elementwise, shapes: Shapes, backward: bool) -> Cut | None:
        """Return None if the gradient of `a` is a sum, which would take in 0 / 0."""
        return None if backward and shapes[0] != p.output_shape(shapes) else Cut()

    def adjusted(self, arrays: list[Array], p: Any, seed: int, backward: bool) -> list[Array]:
        """Move small divisors away from 0, so that no quotient overflows.

        An exact 0 stays in the forward op, but not in the gradient.
        """
        a, b, *dy = arrays
        values = b.astype(np.float64)
        least = least_divisor(b.dtype, backward)
        is_small = (np.abs(values) < least) & (backward | (values != 0))
        values = np.where(is_small, values + np.copysign(least, values), values)
        return [a, _stored_like(b, values), *dy]


class DividingWholly(Dividing):
    """Generates a floored quotient or a remainder, of integers too."""

    traits: ClassVar = {
        **Combining.traits,
        "opposite_signs": "a value of a that meets one of b with the other sign",
        "whole_quotient": "a value of a that is a multiple of the value of b that it meets",
        "large_quotient": "a quotient above 2048 in magnitude",
    }

    def adjusted(self, arrays: list[Array], p: Any, seed: int, backward: bool) -> list[Array]:
        """In half of the cases, make integer divisors smaller, or most quotients would be 0."""
        a, b = arrays
        if is_float(b.dtype):
            return super().adjusted(arrays, p, seed, backward)
        bits = SeedBits.DETAIL.pick(seed, (0, 0, 3, 4 * b.itemsize))
        return [a, np.asarray(np.fmod(b, b.dtype.type(1 << bits)))] if bits else arrays

    def settle(self, arrays: list[Array], p: Any) -> list[Array]:
        """Replace an integer divisor of 0, and the lowest integer if it meets -1."""
        a, b = arrays
        if is_float(b.dtype):
            return arrays
        b = np.where(b == 0, b.dtype.type(3), b)
        if divides_badly(a, b).any():
            a = np.asarray(np.maximum(a, np.iinfo(a.dtype).min + 1))
        return [a, b]

    def array_traits(self, arrays: list[Array], p: Elementwise) -> Mapping[str, object]:
        with np.errstate(all="ignore"):
            a, b = (array.astype(np.float64) for array in arrays)
            return {
                **super().array_traits(arrays, p),
                "opposite_signs": (np.sign(a) * np.sign(b) < 0).any(),
                "whole_quotient": (np.fmod(*arrays) == 0).any(),
                "large_quotient": (np.abs(a / b) > 2048).any(),
            }


class Raising(Combining):
    """Generates a to the power of b."""

    traits: ClassVar = {
        **Combining.traits,
        "negative_base": "a value of a below 0",
        "zero_base": "a zero in a",
        "negative_exponent": "a value of b below 0",
        "fractional_exponent": "a value of b that is no integer",
    }

    def cut(self, p: Elementwise, shapes: Shapes, backward: bool) -> Cut | None:
        """Return None for a gradient, which is not defined for the zeros of a huge case."""
        return None if backward else Cut()

    def adjusted(self, arrays: list[Array], p: Any, seed: int, backward: bool) -> list[Array]:
        """Bring most exponents near 0, and make most bases positive.

        Otherwise nearly every power would overflow, vanish or be NaN.
        """
        a, b, *dy = arrays
        base = a.astype(np.float64)
        exponent = b.astype(np.float64)
        style = SeedBits.SHAPE.pick(seed, ("positive", "favourite", "whole", "any"))
        with np.errstate(all="ignore"):
            if style == "favourite":
                picks = np.abs(np.nan_to_num(np.fmod(exponent * 64, 1024))).astype(np.int64)
                exponents: tuple[float, ...] = _FAVOURITE_EXPONENTS
                if not backward and SeedBits.DETAIL.pick(seed, (False, False, False, True)):
                    exponents = _HUGE_EXPONENTS
                    base = np.where(base > 0, 1.0, -1.0)
                exponent = np.take(exponents, picks + seed // 256, mode="wrap")
                exponent = np.minimum(exponent, float(float_info(b.dtype).max))
            elif style != "any" or backward:
                near_zero = np.where(np.isfinite(exponent), np.fmod(exponent, 5), exponent)
                exponent = np.rint(near_zero) if style == "whole" else near_zero
            if backward:
                exponent = np.fmod(exponent, 4)
                base = np.fmod(np.abs(base), 4) + 0.25
        if style == "positive":
            base = np.abs(base)
        return [_stored_like(a, base), _stored_like(b, exponent), *dy]

    def array_traits(self, arrays: list[Array], p: Elementwise) -> Mapping[str, object]:
        with np.errstate(all="ignore"):
            a, b = (array.astype(np.float64) for array in arrays[:2])
            return {
                **super().array_traits(arrays, p),
                "negative_base": (a < 0).any(),
                "zero_base": (a == 0).any(),
                "negative_exponent": (b < 0).any(),
                "fractional_exponent": (b % 1 > 0).any(),
            }


class Sloping(Combining):
    """Generates prelu, in which `a` has the output's shape."""

    traits: ClassVar = {
        name: text
        for name, text in Combining.traits.items()
        if name not in (*stretch_traits("a"), "both_stretched")
    }

    def build(self, knobs: Knobs) -> tuple[Elementwise, Shapes]:
        # Planned cases stretch either operand, so b takes over what they ask of a.
        whole = (1,) * len(knobs["target"])
        return super().build({**knobs, "a": whole, "b": knobs["a" if knobs["b"] == whole else "b"]})

    def output_shape(self, p: Elementwise, shapes: Shapes) -> Shape:
        if super().output_shape(p, shapes) != shapes[0]:
            raise invalid("shapes", shapes, "b must broadcast to the shape of a")
        return shapes[0]


class Comparing(Combining):
    # Equal and nearly equal operands show which comparison a kernel makes.
    favoured_patterns = ("integers", "ties", "near_ties", "zeros", "extremes") * 3


class Choosing(Combining):
    """Generates `where`, which has a boolean condition before `a` and `b`."""

    floors: ClassVar = {**Combining.floors, "condition": 1}
    traits: ClassVar = {**Combining.traits, **stretch_traits("condition")}
    subject = 1
    _names = ("condition", "a", "b")


def _stored_like(array: Array, values: Array) -> Array:
    """Return float64 values in an array's dtype, by way of float32 as the patterns go."""
    return np.asarray(values, np.float32 if array.itemsize == 2 else array.dtype).astype(
        array.dtype
    )
