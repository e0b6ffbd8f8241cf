"""`Expected`, which the reference returns for each output, and against which a kernel is judged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import Array, Shape, float_info, is_float
from .profiles import Profile

# This is the bound of an element that is not judged, and so may hold anything.
UNJUDGED = np.inf
# A larger output is compared in parts, so that the temporary float64 arrays stay small.
_ELEMENTS_PER_PASS = 1 << 18


@dataclass(frozen=True)
class Expected:
    """All the answers that are right for one output array.

    An element is right if it equals `value` or is within `bound` of it. Where a profile allows
    several answers, an element is also right if `also(got)` marks it, or if any of `others` accepts
    it.
    """

    value: Array
    dtype: np.dtype[Any]
    bound: Array | None = None
    also: Callable[[Array], Array] | None = None
    others: tuple["Expected", ...] = ()
    wider_dtype: str = ""  # in which the same values may be returned too

    def answer(self) -> Array:
        """Return the reference's own answer: `value`, rounded to the output's dtype."""
        with np.errstate(all="ignore"):
            return self.value.astype(self.dtype, order="C")

    def wrong(self, got: Array) -> Array:
        """Return a mask of the wrong elements of `got`, which has the right shape and dtype."""
        with np.errstate(all="ignore"):
            wrong = self._outside_bound(got)
            if self.also is not None and wrong.any():
                wrong &= ~self.also(got)
        for alternative in self.others:
            wrong &= alternative.wrong(got)
        return wrong

    def reshaped(self, shape: Shape, flip: Callable[[Array], Array] = np.asarray) -> "Expected":
        """Return these answers in another shape, and changed by `flip`, which undoes itself."""

        def is_also_right(got: Array) -> Array:
            assert self.also
            return self.also(flip(got).reshape(self.value.shape)).reshape(shape)

        return replace(
            self,
            value=flip(self.value).reshape(shape),
            bound=None if self.bound is None else self.bound.reshape(shape),
            also=is_also_right if self.also else None,
            others=tuple(other.reshaped(shape, flip) for other in self.others),
        )

    def _outside_bound(self, got: Array) -> Array:
        """Mark the elements that `value` and `bound` reject, in parts along the longest axis."""
        if got.size <= _ELEMENTS_PER_PASS:
            return _differs(got, self.value, self.bound)
        wrong = np.empty(got.shape, bool)
        longest_axis = int(np.argmax(got.shape))
        step = max(_ELEMENTS_PER_PASS * got.shape[longest_axis] // got.size, 1)
        for first in range(0, got.shape[longest_axis], step):
            part = (*[slice(None)] * longest_axis, slice(first, first + step))
            bound = None if self.bound is None else self.bound[part]
            wrong[part] = _differs(got[part], self.value[part], bound)
        return wrong


def or_clamped(expected: Expected, profile: Profile) -> Expected:
    """Also accept the largest finite value for an infinite result, if the profile allows that."""
    if profile.infinities == "keep" or not is_float(expected.dtype):
        return expected
    largest = float(float_info(expected.dtype).max)

    def stands_for_a_right_infinity(got: Array) -> Array:
        is_at_limit = np.abs(got) == largest
        if not is_at_limit.any():
            return np.asarray(is_at_limit)
        unclamped = np.where(is_at_limit, got * np.inf, got).astype(got.dtype)
        return np.asarray(is_at_limit & ~expected.wrong(unclamped))

    value = np.asarray(np.clip(expected.value.astype(np.float64), -largest, largest))
    clamped = Expected(value, expected.dtype, also=stands_for_a_right_infinity)
    return replace(expected, others=(*expected.others, clamped))


def any_whole_number_between(low: Array, high: Array, dtype: np.dtype[Any]) -> tuple[Expected, ...]:
    """Return alternatives that together accept each whole number from `low` to `high`.

    Both ends are listed, because an export leaves an element unjudged only where it sees a second
    answer.
    """

    def is_between(got: Array) -> Array:
        values = got.astype(np.float64)
        return np.asarray((low <= values) & (values <= high) & (values == np.floor(values)))

    return Expected(np.asarray(low), dtype), Expected(np.asarray(high), dtype, also=is_between)


def same(a: Array, b: Array) -> Array:
    """Return where a equals b, counting NaN as equal to NaN, and 0 as equal to -0."""
    return np.asarray((a == b) | ((a != a) & (b != b)))


def _differs(got: Array, value: Array, bound: Array | None) -> Array:
    """Mark the elements of `got` that neither equal `value` nor lie within `bound` of it."""
    if is_float(got.dtype):
        got = got.astype(np.float64)
    right = same(got, value)
    if bound is not None:
        right |= (np.abs(got - value) <= bound) | (bound == UNJUDGED)
    return np.asarray(~right)
