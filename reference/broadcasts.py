"""The ops that combine operands element by element, once they are broadcast to one shape.

Each op is a `Combination`, and a row of `COMBINATIONS` at the end. One of its functions gives the
result. The other gives the terms of its gradient at the output's shape, which are then summed back
to each operand's shape.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from . import binary_gradients as gradients
from . import binary_results as results
from .array_params import Elementwise
from .arrays import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Array,
    Shape,
    is_float,
    require_float,
    require_shape,
)
from .binary_gradients import Terms
from .errors import invalid
from .expected import Expected
from .profiles import Profile
from .rounding import precision
from .routes import expect_sums_of


class Kind(Enum):
    """What an op does with its operands, which decides the dtypes and values that it is given."""

    SUM = auto()
    DIFFERENCE = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    WHOLE_QUOTIENT = auto()  # or its remainder
    POWER = auto()
    SLOPE = auto()  # b scales a, and only b is stretched
    EXTREME = auto()
    COMPARISON = auto()
    BITS = auto()
    CHOICE = auto()  # a boolean condition comes before a and b

    @property
    def dtypes(self) -> tuple[str, ...]:
        if self in (Kind.QUOTIENT, Kind.POWER, Kind.SLOPE):
            return FLOATS
        return {Kind.BITS: (*INTEGERS, "bool"), Kind.CHOICE: DTYPES}.get(self, NUMBERS)


@dataclass(frozen=True)
class Combination:
    """Defines an elementwise op and its gradient."""

    name: str
    kind: Kind
    # This takes the profile and the broadcast operands.
    result: Callable[..., Expected]
    terms: Callable[..., Sequence[Terms]] | None = None  # if the op has a gradient

    def require_arrays(self, arrays: Sequence[Array], p: Elementwise) -> Shape:
        """Check that the op takes these operands, and return the output's shape."""
        shape = p.require_arrays(*arrays)
        dtype = arrays[-1].dtype
        # Any integer type will do where int32 does.
        like = "int32" if dtype.kind in "iu" else dtype.type.__name__
        if like not in self.kind.dtypes:
            raise invalid("a.dtype", str(dtype), f"must be one of {', '.join(self.kind.dtypes)}")
        if self.kind is Kind.SLOPE and shape != arrays[0].shape:
            raise invalid(
                "b.shape", arrays[1].shape, f"must broadcast to that of a, {arrays[0].shape}"
            )
        return shape

    def expect(self, *arguments: Any) -> Expected:
        """Return all the right answers of the op. The arguments are the operands, and then `p`."""
        *arrays, p = arguments
        self.require_arrays(arrays, p)
        with np.errstate(all="ignore"):
            readings = itertools.product(*(_operand_readings(array, p.profile) for array in arrays))
            first, *others = (
                self.result(p.profile, *np.broadcast_arrays(*operands)) for operands in readings
            )
        return replace(first, others=(*first.others, *others))

    def expect_backward(self, *arguments: Any) -> tuple[Expected, ...]:
        """Return all the right gradients of a and of b, given the operands, dy and `p`."""
        *arrays, dy, p = arguments
        assert self.terms
        require_shape("dy", dy, self.require_arrays(arrays, p))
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


_ROWS = (
    Combination(
        "broadcast_add", Kind.SUM, partial(results.arithmetic, np.add), partial(gradients.of_sum, 1)
    ),
    Combination(
        "broadcast_sub",
        Kind.DIFFERENCE,
        partial(results.arithmetic, np.subtract),
        partial(gradients.of_sum, -1),
    ),
    Combination(
        "broadcast_mul",
        Kind.PRODUCT,
        partial(results.arithmetic, np.multiply),
        gradients.of_product,
    ),
    Combination(
        "broadcast_div",
        Kind.QUOTIENT,
        partial(results.arithmetic, np.divide),
        gradients.of_quotient,
    ),
    Combination(
        "broadcast_maximum",
        Kind.EXTREME,
        partial(results.extreme, np.maximum, np.fmax),
        partial(gradients.of_extreme, np.greater),
    ),
    Combination(
        "broadcast_minimum",
        Kind.EXTREME,
        partial(results.extreme, np.minimum, np.fmin),
        partial(gradients.of_extreme, np.less),
    ),
    Combination("broadcast_where", Kind.CHOICE, results.where, gradients.of_where),
    Combination("broadcast_pow", Kind.POWER, results.power, gradients.of_power),
    Combination("broadcast_prelu", Kind.SLOPE, results.prelu, gradients.of_prelu),
    Combination("broadcast_floor_div", Kind.WHOLE_QUOTIENT, results.floor_quotient),
    Combination(
        "broadcast_remainder", Kind.WHOLE_QUOTIENT, partial(results.remainder, np.remainder)
    ),
    Combination("broadcast_fmod", Kind.WHOLE_QUOTIENT, partial(results.remainder, np.fmod)),
    Combination("broadcast_equal", Kind.COMPARISON, partial(results.exact, np.equal)),
    Combination("broadcast_not_equal", Kind.COMPARISON, partial(results.exact, np.not_equal)),
    Combination("broadcast_less", Kind.COMPARISON, partial(results.exact, np.less)),
    Combination("broadcast_less_equal", Kind.COMPARISON, partial(results.exact, np.less_equal)),
    Combination("broadcast_greater", Kind.COMPARISON, partial(results.exact, np.greater)),
    Combination(
        "broadcast_greater_equal", Kind.COMPARISON, partial(results.exact, np.greater_equal)
    ),
    Combination("broadcast_and", Kind.BITS, partial(results.exact, np.bitwise_and)),
    Combination("broadcast_or", Kind.BITS, partial(results.exact, np.bitwise_or)),
    Combination("broadcast_xor", Kind.BITS, partial(results.exact, np.bitwise_xor)),
)
COMBINATIONS = {row.name: row for row in _ROWS}
