"""The ops that combine operands element by element, once they are broadcast to one shape.

Each op is a `Combination` of two functions. One gives its result. The other gives the terms of its
gradient at the output's shape, which are then summed back to each operand's shape. A *profile* says
which of several legitimate behaviours are accepted, and docs/judging.md derives the bounds.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .array_params import Elementwise
from .arrays import Array, Shape, integer_range, is_float, require_float, require_shape
from .errors import invalid
from .expected import UNJUDGED, Expected, or_clamped
from .profiles import Profile
from .rounding import STORE_UNITS, Precision, precision
from .routes import expect_exact, expect_sums_of
from .sums import division_error

# A gradient's terms are a pair of an array with a term for each element of the output, and the
# error that each term may have. `Terms` lists such pairs.
Terms = Sequence[tuple[Array, Array | float]]

# For each choice of `operand_ties`, these are the shares of dy that a and b get where they tie.
SHARES_OF_A_TIE = {"split": (0.5, 0.5), "first": (1.0, 0.0), "last": (0.0, 1.0), "all": (1.0, 1.0)}


@dataclass(frozen=True)
class Combination:
    """Defines an elementwise op and its gradient."""

    name: str
    # This takes the profile and the broadcast operands.
    result: Callable[..., Expected]
    # This takes the precision, the profile, and the broadcast operands and dy in float64. It
    # returns the terms of a's and of b's gradient, once for each tie rule that the profile accepts.
    terms: Callable[..., Sequence[Terms]]

    def expect(self, *arguments: Any) -> Expected:
        """Return all the right answers of the op. The arguments are the operands, and then `p`."""
        *arrays, p = arguments
        p.require_arrays(*arrays)
        with np.errstate(all="ignore"):
            readings = itertools.product(*(_operand_readings(array, p.profile) for array in arrays))
            first, *others = (
                self.result(p.profile, *np.broadcast_arrays(*operands)) for operands in readings
            )
        return replace(first, others=(*first.others, *others))

    def expect_backward(self, *arguments: Any) -> tuple[Expected, ...]:
        """Return all the right gradients of a and of b, given the operands, dy and `p`."""
        *arrays, dy, p = arguments
        require_shape("dy", dy, p.require_arrays(*arrays))
        require_float("dy", dy)
        with np.errstate(all="ignore"):
            wide = np.broadcast_arrays(*(array.astype(np.float64) for array in (*arrays, dy)))
            terms_by_rule = self.terms(precision(dy.dtype, p.profile), p.profile, *wide)
            terms_by_operand = zip(*terms_by_rule, strict=True)
            return tuple(
                _summed_back(operand, terms, p.profile)
                for operand, terms in zip(arrays[-2:], terms_by_operand, strict=True)
            )

    def functions(self) -> tuple[Callable[..., Array], Callable[..., tuple[Array, ...]]]:
        """Return the public functions for the op and its gradient, which give plain arrays.

        Both take `p` either as their last positional argument or by keyword.
        """

        def forward(*arguments: Any, p: Elementwise | None = None) -> Array:
            if p:
                arguments = (*arguments, p)
            return self.expect(*arguments).answer()

        def backward(*arguments: Any, p: Elementwise | None = None) -> tuple[Array, ...]:
            if p:
                arguments = (*arguments, p)
            return tuple(gradient.answer() for gradient in self.expect_backward(*arguments))

        forward.__name__ = self.name
        backward.__name__ = f"{self.name}_backward"
        return forward, backward


def _operand_readings(array: Array, profile: Profile) -> list[Array]:
    """Return the array, and also a copy with zeros for its subnormals if the profile flushes."""
    if profile.subnormals == "keep" or not is_float(array.dtype):
        return [array]
    values = array.astype(np.float64)
    subnormal = precision(array.dtype, profile).flushable(values) & (values != 0)
    if not subnormal.any():
        return [array]
    # Multiplying by 0 keeps the sign.
    return [array, np.where(subnormal, values * 0, values).astype(array.dtype)]


def _summed_back(operand: Array, terms_by_rule: Terms, profile: Profile) -> Expected:
    """Return an operand's gradient: its terms, summed over the axes along which it is broadcast."""
    sum_back = partial(_sum_to, operand.shape)
    first, *others = (
        expect_sums_of(operand.dtype, profile, sum_back, terms, error)
        for terms, error in terms_by_rule
    )
    if not others:
        return first
    # Each tie may follow a different rule. So where several ties add up, any sum between the least
    # and the greatest is accepted.
    all_terms = [terms for terms, _ in terms_by_rule]
    low = np.min(all_terms, 0)
    high = np.max(all_terms, 0)
    # An error may be a plain number, so 0 * terms is added to give it the shape of the terms.
    error = (high - low) / 2 + np.max([error + 0 * terms for terms, error in terms_by_rule], 0)
    mixed = expect_sums_of(operand.dtype, profile, sum_back, (low + high) / 2, error)
    has_several_ties = sum_back(low != high) > 1
    return replace(
        first, others=tuple(others), also=lambda got: has_several_ties & ~mixed.wrong(got)
    )


def _sum_to(shape: Shape, terms: Array) -> Array:
    """Return `terms` summed down to `shape`, which is the adjoint of broadcasting."""
    sizes = (1,) * (np.ndim(terms) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.asarray(np.sum(terms, axes)).reshape(shape)


def _arithmetic_result(ufunc: np.ufunc, profile: Profile, a: Array, b: Array) -> Expected:
    """Return the right answers for a sum, difference, product or quotient.

    Integers must be exact, but an element that would wrap around is not judged.
    """
    if ufunc is np.divide:
        require_float("a", a)
    if a.dtype == bool:
        raise invalid("a.dtype", "bool", "must be a float or an integer type")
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


def _extreme_result(
    propagating: np.ufunc, ignoring: np.ufunc, profile: Profile, a: Array, b: Array
) -> Expected:
    """Return the maximum or minimum, under each way of treating NaN that the profile accepts."""
    ufuncs = {"propagate": propagating, "ignore": ignoring}
    answers = (np.asarray(ufuncs[nan](a, b)) for nan in profile.accepted("nan"))
    first, *others = (expect_exact(answer, profile) for answer in answers)
    return replace(first, others=tuple(others))


def _where_result(profile: Profile, condition: Array, a: Array, b: Array) -> Expected:
    return expect_exact(np.where(condition, a, b), profile)


def _sum_terms(sign: int, _: Precision, profile: Profile, *arrays: Array) -> list[Terms]:
    """Return the gradient's terms for a + sign * b, which are exact."""
    dy = arrays[-1]
    return [[(dy, 0), (sign * dy, 0)]]


def _product_terms(rounding: Precision, _: Profile, a: Array, b: Array, dy: Array) -> list[Terms]:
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


def _quotient_terms(rounding: Precision, _: Profile, a: Array, b: Array, dy: Array) -> list[Terms]:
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


def _extreme_terms(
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


def _where_terms(_: Precision, profile: Profile, condition: Array, *arrays: Array) -> list[Terms]:
    """Return the gradient's terms for `where`, in which the chosen operand gets dy."""
    dy = arrays[-1]
    return [[(np.where(condition, dy, 0), 0), (np.where(condition, 0, dy), 0)]]


ADD = Combination("broadcast_add", partial(_arithmetic_result, np.add), partial(_sum_terms, 1))
SUB = Combination(
    "broadcast_sub", partial(_arithmetic_result, np.subtract), partial(_sum_terms, -1)
)
MUL = Combination("broadcast_mul", partial(_arithmetic_result, np.multiply), _product_terms)
DIV = Combination("broadcast_div", partial(_arithmetic_result, np.divide), _quotient_terms)
MAXIMUM = Combination(
    "broadcast_maximum",
    partial(_extreme_result, np.maximum, np.fmax),
    partial(_extreme_terms, np.greater),
)
MINIMUM = Combination(
    "broadcast_minimum",
    partial(_extreme_result, np.minimum, np.fmin),
    partial(_extreme_terms, np.less),
)
WHERE = Combination("broadcast_where", _where_result, _where_terms)
