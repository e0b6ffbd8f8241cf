"""Quantised pooling: an exact mean or maximum of integers, rounded to nearest and then clamped.

Each `expect_` function returns all the answers that are right for the op of the same name.
"""

import numpy as np

from .arrays import Array, lowest
from .expected import UNJUDGED, Expected, any_whole_number_between
from .pool_params import QuantizedPool
from .sums import divisors
from .windows import Arrays, Block, pool_windows

# A kernel that works in float32 may round a result near a half the other way. It is allowed this
# many of float32's rounding errors for scaling, and one more for each cell if it sums in float32.
SCALING_UNITS = 8
FLOAT32_UNIT = 2.0**-24


def quantized_avg_pool(x: Array, p: QuantizedPool) -> Array:
    """Return rescale * sum(x - zero_point) / divisor + out_zero_point for each window."""
    return expect_quantized_avg_pool(x, p).answer()


def quantized_max_pool(x: Array, p: QuantizedPool) -> Array:
    """Return rescale * (max(x) - zero_point) + out_zero_point for each window."""
    return expect_quantized_max_pool(x, p).answer()


def expect_quantized_avg_pool(x: Array, p: QuantizedPool) -> Expected:
    return _expect_rounded(x, p, *exact_means(x, p))


def expect_quantized_max_pool(x: Array, p: QuantizedPool) -> Expected:
    def largest(block: Block) -> Arrays:
        best = block.values.max(-1, where=block.real, initial=lowest(x.dtype))
        has_cells = np.broadcast_to(block.real.any(-1), best.shape)
        return best.astype(np.float64) - p.zero_point, has_cells

    p.limits(x)  # This raises if x's dtype is unfit.
    best, has_cells = pool_windows(x.shape, p).reduce(x, largest)
    exact = np.where(has_cells, p.rescale * best + p.out_zero_point, lowest(x.dtype))
    return _expect_rounded(x, p, exact, np.abs(best) * has_cells, has_cells)


def exact_means(x: Array, p: QuantizedPool) -> Arrays:
    """Return each window's unrounded result, mean |x - zero_point|, and number of real cells.

    float64 is enough to tell halves: a quotient that is exactly a half is so in float64 too, and no
    other quotient comes near enough to be taken for a half.
    """

    def mean(block: Block) -> Arrays:
        cells = (block.values.astype(np.int64) - p.zero_point) * block.real
        total = cells.sum(-1)
        count = np.broadcast_to(block.real.sum(-1), cells.shape[:-1])
        exact = p.rescale * (total / divisor[block.rows]) + p.out_zero_point
        return exact, np.abs(cells).sum(-1) / np.maximum(count, 1), count

    p.limits(x)  # This raises if x's dtype is unfit.
    windows = pool_windows(x.shape, p)
    divisor = divisors(windows, p)
    return windows.reduce(x, mean)


def _expect_rounded(
    x: Array, p: QuantizedPool, exact: Array, distance: Array, cells: Array
) -> Expected:
    """Return every integer to which the profile lets a kernel round and clamp `exact`.

    `distance` is each window's magnitude measured from the zero point, and `cells` is the number of
    values that it combines. The error of working in float32 grows with both.
    """
    profile = p.profile
    limits = p.limits(x)
    answers = [
        round_to_nearest(exact, rule, p.out_zero_point) for rule in profile.accepted("rounding")
    ]
    if profile.integer_mean != "exact" or p.rescale != 1:
        units = SCALING_UNITS + (cells if profile.integer_mean == "float_sum" else 0)
        reach = 0.5 + units * FLOAT32_UNIT * (p.rescale * distance + abs(p.out_zero_point) + 1)
        answers += [np.ceil(exact - reach), np.floor(exact + reach)]
    value, *others = (np.clip(answer, *limits) for answer in answers)
    bound = np.where(cells, 0, UNJUDGED) if profile.empty_window == "unspecified" else None
    if not others:
        return Expected(value, x.dtype, bound)
    low, high = np.min([value, *others], 0), np.max([value, *others], 0)
    return Expected(value, x.dtype, bound, others=any_whole_number_between(low, high, x.dtype))


def round_to_nearest(exact: Array, rule: str, zero_point: int) -> Array:
    """Round to the nearest integer, with halves going as the profile's `rule` says."""
    below = np.floor(exact)
    half_goes_up = {
        "away": below >= 0,
        "away_from_zero_point": below >= zero_point,
        "even": below % 2 == 1,
        "up": True,
    }[rule]
    return np.asarray(below + np.where(exact - below == 0.5, half_goes_up, exact - below > 0.5))
