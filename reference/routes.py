"""The primitive under every op that moves data: a list of moves along one axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, Shape, is_float, require_float, require_shape
from .expected import FREE, Expected
from .profiles import Profile
from .rounding import STORE_UNITS, precision
from .sums import sum_bound


@dataclass(frozen=True)
class Route:
    """Position `sources[i]` of the input goes to position `targets[i]` of the output.

    Both arrays are seen as (outer, position, inner). What meets adds up, and the rest is zero.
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
        """The adjoint: the same moves, the other way."""
        require_shape("dy", dy, self.output_shape)
        require_float("dy", dy)
        return self._move(dy, self.targets, self.sources, self.input_shape)

    def _move(self, array: Array, sources: Array, targets: Array, shape: Shape) -> Expected:
        if array.size == 0 or math.prod(shape) == 0:
            return Expected(np.zeros(shape, array.dtype), array.dtype)
        moved = array.reshape(self.outer, -1, self.inner)[:, sources]

        def delivered(terms: Array, add: bool = True) -> Array:
            result = np.zeros(shape, terms.dtype)
            places = result.reshape(self.outer, -1, self.inner)
            if add:
                np.add.at(places.swapaxes(0, 1), targets, terms.swapaxes(0, 1))
            else:
                places[:, targets] = terms
            return result

        adds = np.bincount(targets).max(initial=0) > 1
        if not (adds and is_float(array.dtype)):
            return exactly(delivered(moved, adds), self.profile)
        with np.errstate(all="ignore"):
            return added(array.dtype, self.profile, delivered, moved.astype(np.float64))


def added(
    dtype: np.dtype[Any],
    profile: Profile,
    delivered: Callable[[Array], Array],
    terms: Array,
    errors: Array | float = 0,
) -> Expected:
    """The sums that `delivered` makes of terms, which may have errors of their own."""
    rounding, total, sizes = precision(dtype, profile), delivered(terms), np.abs(terms)
    error = delivered(errors + np.where(rounding.flushable(terms), sizes, 0))
    magnitude, count = delivered(sizes), delivered(1.0 * (terms != 0))
    bound = sum_bound(total, magnitude, count, error, rounding)
    # Small integers add exactly, however many there are, so only the store rounds.
    exact = (delivered(sizes % 1) + error == 0) & (magnitude * rounding.summed.unit <= 1)
    stored = STORE_UNITS * rounding.stored.unit * np.abs(total)
    bound = np.where(exact & (stored < bound) & (bound != FREE), stored, bound)
    return Expected(total, dtype, bound)


def exactly(value: Array, profile: Profile) -> Expected:
    """A result that is moved and not computed."""
    if profile.subnormals == "keep" or not is_float(value.dtype):
        return Expected(value, value.dtype)
    flushable = precision(value.dtype, profile).flushable
    return Expected(
        value, value.dtype, also=lambda got: (got == 0) & flushable(value.astype(float))
    )
