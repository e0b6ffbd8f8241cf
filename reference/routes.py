"""`Route`, the primitive under the ops that move values, and the right answers for moved values.

A value that is only moved must be exact. Where several values meet and add up, their sum has a
bound for rounding.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, Shape, is_float, require_float, require_shape
from .expected import UNJUDGED, Expected
from .profiles import Profile
from .rounding import STORE_UNITS, precision
from .sums import sum_bound


@dataclass(frozen=True)
class Route:
    """Says that position `sources[i]` of the input goes to position `targets[i]` of the output.

    Both arrays are seen as (outer, position, inner). Values that go to the same position add up,
    and a position that gets none is zero.
    """

    input_shape: Shape
    output_shape: Shape
    sources: Array
    targets: Array
    profile: Profile
    outer: int = 1
    inner: int = 1

    def forward(self, x: Array) -> Expected:
        return self._move(x, self.sources, self.targets, self.output_shape)

    def backward(self, dy: Array) -> Expected:
        """Return the gradient, which is dy moved from the targets back to the sources."""
        require_shape("dy", dy, self.output_shape)
        require_float("dy", dy)
        return self._move(dy, self.targets, self.sources, self.input_shape)

    def _move(self, array: Array, sources: Array, targets: Array, shape: Shape) -> Expected:
        """Return the array of `shape` that gets `array`'s values from `sources` at `targets`."""
        if array.size == 0 or math.prod(shape) == 0:
            return Expected(np.zeros(shape, array.dtype), array.dtype)
        moved = array.reshape(self.outer, -1, self.inner)[:, sources]

        def deliver(terms: Array, add: bool = True) -> Array:
            result = np.zeros(shape, terms.dtype)
            places = result.reshape(self.outer, -1, self.inner)
            if add:
                np.add.at(places.swapaxes(0, 1), targets, terms.swapaxes(0, 1))
            else:
                places[:, targets] = terms
            return result

        adds = np.bincount(targets).max(initial=0) > 1
        if not (adds and is_float(array.dtype)):
            return expect_exact(deliver(moved, add=adds), self.profile)
        with np.errstate(all="ignore"):
            return expect_sums_of(array.dtype, self.profile, deliver, moved.astype(np.float64))


def expect_sums_of(
    dtype: np.dtype[Any],
    profile: Profile,
    deliver: Callable[[Array], Array],
    terms: Array,
    errors: Array | float = 0,
) -> Expected:
    """Return the sums that `deliver` makes of `terms`, with a bound for adding them in any order.

    `deliver` adds up any array shaped like `terms` into the output's shape. `errors` is the error
    that each term already has.
    """
    rounding = precision(dtype, profile)
    total = deliver(terms)
    sizes = np.abs(terms)
    error = deliver(errors + np.where(rounding.flushable(terms), sizes, 0))
    magnitude = deliver(sizes)
    count = deliver(1.0 * (terms != 0))
    bound = sum_bound(total, magnitude, count, error, rounding)
    # Small integers add exactly, however many there are, so only the store rounds.
    exact = (deliver(sizes % 1) + error == 0) & (magnitude * rounding.summed.unit <= 1)
    store_error = STORE_UNITS * rounding.stored.unit * np.abs(total)
    bound = np.where(exact & (store_error < bound) & (bound != UNJUDGED), store_error, bound)
    return Expected(total, dtype, bound)


def expect_exact(value: Array, profile: Profile) -> Expected:
    """Accept only `value` itself, or 0 for a subnormal element if the profile flushes."""
    if profile.subnormals == "keep" or not is_float(value.dtype):
        return Expected(value, value.dtype)
    flushable = precision(value.dtype, profile).flushable
    return Expected(
        value, value.dtype, also=lambda got: (got == 0) & flushable(value.astype(float))
    )
