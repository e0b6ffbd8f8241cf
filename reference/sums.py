"""Sum and average pooling, and the summing of terms that every pooling op's gradient shares.

Each `expect_` function returns the exact result with a bound on the rounding error of a correct
kernel, as docs/judging.md derives it. A *tap* is one position of a window, and a *real cell* is an
element of the input, as opposed to padding.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from .arrays import Array, require_float
from .expected import UNJUDGED, Expected, or_clamped
from .geometry import OVERHANG
from .pool_params import Pool, SumPool
from .profiles import Profile
from .rounding import STORE_UNITS, Precision, precision
from .windows import Arrays, Block, Windows, pool_windows


def avg_pool(x: Array, p: Pool) -> Array:
    """Return the sum of each window's real cells, divided by the window's divisor."""
    return expect_avg_pool(x, p).answer()


def avg_pool_backward(x: Array, dy: Array, p: Pool) -> Array:
    """Return dx, for which each window gives dy / divisor to each of its real cells."""
    return expect_avg_pool_backward(x, dy, p).answer()


def expect_avg_pool(x: Array, p: Pool) -> Expected:
    windows = pool_windows(x.shape, p)
    expected = expect_sum(x, windows, divisors(windows, p), p.profile)
    return or_nan_if_empty(expected, windows, p.profile)


def expect_avg_pool_backward(x: Array, dy: Array, p: Pool) -> Expected:
    windows = pool_windows(x.shape, p)
    return expect_sum_backward(x, dy, windows, divisors(windows, p), p.profile)


def sum_pool(x: Array, p: SumPool) -> Array:
    """Return the sum of each window's real cells, divided by `p.divisor`."""
    return expect_sum_pool(x, p).answer()


def sum_pool_backward(x: Array, dy: Array, p: SumPool) -> Array:
    """Return dx, for which each window gives dy / p.divisor to each of its real cells."""
    return expect_sum_pool_backward(x, dy, p).answer()


def expect_sum_pool(x: Array, p: SumPool) -> Expected:
    windows = pool_windows(x.shape, p)
    return expect_sum(x, windows, np.full(math.prod(windows.outputs), p.divisor), p.profile)


def expect_sum_pool_backward(x: Array, dy: Array, p: SumPool) -> Expected:
    windows = pool_windows(x.shape, p)
    divisor = np.full(math.prod(windows.outputs), p.divisor)
    return expect_sum_backward(x, dy, windows, divisor, p.profile)


def divisors(windows: Windows, p: Pool) -> Array:
    """Return what an average divides each window's sum by: the number of taps that count."""
    if not p.count_include_pad:
        return count_taps([taps >= 0 for taps in windows.taps])
    counts_overhang = p.profile.overhang == "count"
    return count_taps([(taps != OVERHANG) | counts_overhang for taps in windows.taps])


def count_taps(counted: list[Array]) -> Array:
    """Return a divisor for each window, given for each axis a (window, tap) mask of what counts."""
    counts = reduce(np.multiply.outer, [mask.sum(axis=1) for mask in counted]).ravel()
    # Where no tap counts, the sum is 0, and so is the average.
    divisor: Array = np.maximum(counts, 1)
    return divisor


def expect_sum(x: Array, windows: Windows, divisor: Array, profile: Profile) -> Expected:
    """Return each window's sum over its entry of `divisor`, with the bound on its error."""
    require_float("x", x)
    rounding = precision(x.dtype, profile)

    def average(block: Block) -> Arrays:
        cells = block.values
        count = divisor[block.rows]
        total = cells.sum(-1)

        sizes = np.abs(cells)
        magnitude = sizes.sum(-1)
        terms = (cells != 0).sum(-1)
        # A kernel may scale each cell before it adds them, which is exact for a power of two only.
        exact = rounding.is_exact(cells, magnitude) & (count & (count - 1) == 0)
        error = np.where(exact, 0, rounding.summation(total, magnitude, terms))
        error += rounding.divides(count) * rounding.division * magnitude
        if rounding.flushes:
            error += sizes.sum(-1, where=rounding.flushable(cells))
        value = total / count
        bound = rounding.bound(value, error / count, terms, peak=np.maximum(magnitude, count))
        return value, free_if_empty(bound, block, profile)

    return expect_windows(x, windows, average, profile)


def expect_sum_backward(
    x: Array, dy: Array, windows: Windows, divisor: Array, profile: Profile
) -> Expected:
    """Return the gradient of `expect_sum`: each window gives dy / divisor to its real cells."""

    def shares(block: Block, dy: Array, rounding: Precision) -> Arrays:
        count = divisor[block.rows, None]
        share = dy / count * block.real
        return share, division_error(share, count, rounding)

    return expect_gradient(x, dy, windows, shares, profile)


def expect_windows(
    x: Array, windows: Windows, op: Callable[[Block], Arrays], profile: Profile
) -> Expected:
    """Return the right answers of an op that sums over windows, such as a mean or a norm.

    `op` gives the values and bounds of a block of windows. This function adds what the profile
    allows for NaN inputs and for infinite results.
    """

    def expect(nan_rule: str) -> Expected:
        as_read = np.where(x != x, x.dtype.type(0), x) if nan_rule == "zero" else x
        value, bound = windows.reduce(as_read, op)
        if nan_rule == "unspecified":
            bound = np.where(value != value, UNJUDGED, bound)
        return Expected(value, x.dtype, bound)

    first, *rest = profile.accepted("nan_sums")
    with np.errstate(all="ignore"):
        others = tuple(map(expect, rest)) if rest and (x != x).any() else ()
        return or_clamped(replace(expect(first), others=others), profile)


def expect_gradient(
    x: Array,
    dy: Array,
    windows: Windows,
    shares: Callable[[Block, Array, Precision], Arrays],
    profile: Profile,
) -> Expected:
    """Return a pooling op's dx, in which each cell sums the terms of the taps that fall on it.

    `shares` gives each tap of a block of windows its term, and the error that the term may have.
    """
    require_float("x", x)
    rounding = precision(x.dtype, profile)

    def terms(block: Block, dy: Array) -> Arrays:
        term, error = shares(block, dy, rounding)
        size = np.abs(term)
        if rounding.flushes:
            error = error + size * (rounding.flushable(dy) | rounding.flushable(term))
        return term, size, term != 0, error

    def finish(total: Array, magnitude: Array, count: Array, error: Array) -> Arrays:
        return total, sum_bound(total, magnitude, count, error, rounding)

    with np.errstate(all="ignore"):
        value, bound = windows.spread(x, dy, terms, finish)
    return Expected(value, x.dtype, bound)


def sum_bound(
    total: Array, magnitude: Array, terms: Array, term_error: Array, rounding: Precision
) -> Array:
    """Return the bound on a sum of `terms` nonzero terms, whose own errors total `term_error`.

    `magnitude` is the sum of their absolute values. A single exact term is only moved, so its bound
    is 0.
    """
    error = term_error + rounding.summation(total, magnitude + term_error, terms)
    bound = rounding.bound(total, error, terms, peak=magnitude)
    return np.where((terms <= 1) & (term_error == 0), 0, bound)


def division_error(share: Array, count: Array, rounding: Precision) -> Array:
    """Return the error of `share` = dy / count, which a kernel may store before it adds."""
    relative = rounding.division + STORE_UNITS * rounding.stored.unit
    error = relative * np.abs(share) + rounding.stored.underflow
    # A 16-bit accumulator cannot hold the reciprocal of every count.
    error = np.where(count * rounding.summed.smallest_normal > 1, UNJUDGED, error)
    return np.where(rounding.divides(count) & (share != 0), error, 0)


def free_if_empty(bound: Array, block: Block, profile: Profile) -> Array:
    """Return `bound`, lifted for windows with no real cell if the profile leaves them unjudged."""
    if profile.empty_window != "unspecified":
        return bound
    return np.where(block.real.any(-1), bound, UNJUDGED)


def or_nan_if_empty(mean: Expected, windows: Windows, profile: Profile) -> Expected:
    """Also accept NaN, from 0 / 0, for a window with no real cell if the profile allows that."""
    if profile.empty_window != "nan_mean":
        return mean
    has_cells = reduce(np.logical_and.outer, [(taps >= 0).any(axis=1) for taps in windows.taps])
    if has_cells.all():
        return mean
    planes = np.where(has_cells.ravel(), windows.to_planes(mean.value), np.nan)
    with_nans = replace(mean, value=windows.from_planes(planes, windows.output_shape), others=())
    return replace(mean, others=(*mean.others, with_nans))
