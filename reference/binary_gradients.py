"""The terms of each elementwise op's gradient, before they are summed to an operand's shape.

Each function takes the precision, the profile, and the broadcast operands and dy in float64. It
returns the terms of a's and of b's gradient, once for each tie rule that the profile accepts.
"""

from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .expected import UNJUDGED
from .profiles import Profile
from .rounding import LOGARITHM_UNITS, STORE_UNITS, Precision
from .sums import division_error

# A gradient's terms are a pair of an array with a term for each element of the output, and the
# error that each term may have. `Terms` lists such pairs.
Terms = Sequence[tuple[Array, Array | float]]

# For each choice of `operand_ties`, these are the shares of dy that a and b get where they tie.
SHARES_OF_A_TIE = {"split": (0.5, 0.5), "first": (1.0, 0.0), "last": (0.0, 1.0), "all": (1.0, 1.0)}


def of_sum(sign: int, _: Precision, profile: Profile, *arrays: Array) -> list[Terms]:
    """Return the gradient's terms for a + sign * b, which are exact."""
    dy = arrays[-1]
    return [[(dy, 0), (sign * dy, 0)]]


def of_product(rounding: Precision, _: Profile, a: Array, b: Array, dy: Array) -> list[Terms]:
    """Return the gradient's terms for a * b, which are dy * b and dy * a."""

    def dy_times(factor: Array) -> tuple[Array, Array]:
        """Return dy * factor and its error, since a kernel may store it before it adds."""
        stored = rounding.stored
        size = np.abs(dy * factor)
        is_exact = (dy % 1 == 0) & (factor % 1 == 0) & (size * stored.unit <= 1)
        error = np.where(is_exact, 0, STORE_UNITS * stored.unit * size + stored.underflow)
        error = error + size * (rounding.flushable(dy) | rounding.flushable(factor))
        return dy * factor, np.where(size > stored.largest, UNJUDGED, error)

    return [[dy_times(b), dy_times(a)]]


def of_quotient(rounding: Precision, _: Profile, a: Array, b: Array, dy: Array) -> list[Terms]:
    """Return the gradient's terms for a / b, which are dy / b and -dy * a / b^2."""
    stored = rounding.stored
    step_error = rounding.division + STORE_UNITS * stored.unit

    def over_b(divisions: int, *factors: Array) -> tuple[Array, Array]:
        """Return the product of `factors` over b^divisions, and its error.

        A kernel may take the steps in any order and store each one. Later steps then magnify what
        an earlier one lost to underflow, and a term that may overflow on the way is not judged.
        """
        term = np.prod(factors, 0) / b**divisions
        all_factors = [*factors, *[1 / b] * divisions]
        peak = np.prod([np.maximum(np.abs(factor), 1) for factor in all_factors], 0)
        error = divisions * step_error * np.abs(term) + (divisions + 1) * peak * stored.underflow
        power = np.abs(b) ** divisions
        fits = (np.maximum(peak, power) <= stored.largest) & (power >= stored.smallest_normal)
        return np.where(fits, term, 0), np.where(fits, error, UNJUDGED)

    return [[over_b(1, dy), over_b(2, -dy, a)]]


def of_extreme(
    beats: np.ufunc, rounding: Precision, profile: Profile, a: Array, b: Array, dy: Array
) -> list[Terms]:
    """Return the gradient's terms for a maximum or minimum, in which the winner gets dy."""
    # With NaN, or between two values that may both be read as zero, either may win.
    either_may_win = (
        (a != a) | (b != b) | (rounding.flushable(a) & rounding.flushable(b) & (a != b))
    )

    def share(operand: Array, rival: Array, tie_share: float) -> tuple[Array, Array]:
        term = dy * np.where(operand == rival, tie_share, beats(operand, rival))
        halving_error = np.where(term == dy, 0, division_error(term, np.array(2), rounding))
        return term, np.where(either_may_win, np.abs(dy), halving_error)

    shares = (SHARES_OF_A_TIE[ties] for ties in profile.accepted("operand_ties"))
    return [[share(a, b, for_a), share(b, a, for_b)] for for_a, for_b in shares]


def of_where(_: Precision, profile: Profile, condition: Array, *arrays: Array) -> list[Terms]:
    """Return the gradient's terms for `where`, in which the chosen operand gets dy."""
    dy = arrays[-1]
    return [[(np.where(condition, dy, 0), 0), (np.where(condition, 0, dy), 0)]]


def of_prelu(rounding: Precision, profile: Profile, a: Array, b: Array, dy: Array) -> list[Terms]:
    """Return the gradient's terms for prelu: those of a * 1 where a > 0, or else of a * b."""
    is_positive = a > 0
    (terms,) = of_product(
        rounding, profile, np.where(is_positive, 0, a), np.where(is_positive, 1, b), dy
    )
    (for_a, error), for_b = terms
    # A positive a that is read as zero takes the other branch.
    error = np.where(is_positive & rounding.flushable(a), UNJUDGED, error)
    return [[(for_a, error), for_b]]


def of_power(rounding: Precision, _: Profile, a: Array, b: Array, dy: Array) -> list[Terms]:
    """Return the gradient's terms for a^b, which are dy * b * a^(b - 1) and dy * a^b * ln a.

    A kernel may take a^(b - 1) as a^b / a, and store each step. No term is judged unless a > 0.
    """
    stored = rounding.stored
    store_error = STORE_UNITS * stored.unit
    y = a**b
    logarithm = np.log(a)
    # A stored b - 1 is rounded, and the logarithm magnifies that.
    exponent_error = stored.unit * np.abs((b - 1) * logarithm)
    power_error = np.maximum(rounding.any_power(y, b), rounding.any_power(y / a, b - 1))
    relative_error = power_error + exponent_error + rounding.division + 2 * store_error

    def product(*factors: Array, extra_error: Array | float = 0) -> tuple[Array, Array]:
        term = np.prod(factors, 0)
        peak = np.prod([np.maximum(np.abs(factor), 1) for factor in factors], 0)
        error = relative_error * np.abs(term) + extra_error + len(factors) * peak * stored.underflow
        fits = (a >= stored.smallest_normal) & (peak <= stored.largest)
        return np.where(a > 0, term, 0), np.where(fits, error, UNJUDGED)

    # Near 1, a GPU's logarithm has an absolute error.
    logarithm_error = LOGARITHM_UNITS * rounding.computed.unit * np.abs(dy * y)
    return [[product(dy, b, y, 1 / a), product(dy, y, logarithm, extra_error=logarithm_error)]]
