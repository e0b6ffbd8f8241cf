"""Pooling of stored integers: an exact mean or maximum, rounded to nearest and then clamped."""

import numpy as np

from .arrays import Array, lowest
from .expected import FREE, Expected
from .pool_params import QuantizedPool
from .sums import divisors
from .windows import Arrays, Block, pool_windows

# What float32 may add to the half of rounding: so many units for scaling, and one for each cell.
_UNIT, _SCALING_UNITS = 2.0**-24, 8


def quantized_avg_pool(x: Array, p: QuantizedPool) -> Array:
    """rescale * sum(x - zero_point) / divisor + out_zero_point, over each window's real cells."""
    return expect_quantized_avg_pool(x, p).answer()


def quantized_max_pool(x: Array, p: QuantizedPool) -> Array:
    """rescale * (max(x) - zero_point) + out_zero_point, over each window's real cells."""
    return expect_quantized_max_pool(x, p).answer()


def expect_quantized_avg_pool(x: Array, p: QuantizedPool) -> Expected:
    return _rounded(x, p, *exact_means(x, p))


def expect_quantized_max_pool(x: Array, p: QuantizedPool) -> Expected:
    def largest(block: Block) -> Arrays:
        best = block.values.max(-1, where=block.real, initial=lowest(x.dtype))
        cells = np.broadcast_to(block.real.any(-1), best.shape)
        return best.astype(np.float64) - p.zero_point, cells

    p.limits(x)
    best, cells = pool_windows(x.shape, p).reduce(x, largest)
    exact = np.where(cells, p.rescale * best + p.out_zero_point, lowest(x.dtype))
    return _rounded(x, p, exact, np.abs(best) * cells, cells)


def exact_means(x: Array, p: QuantizedPool) -> Arrays:
    """Each window's result before rounding, its mean distance from the zero point, and its cells.

    A quotient that is an exact half is one in float64 too, and no other comes near enough.
    """

    def mean(block: Block) -> Arrays:
        cells = (block.values.astype(np.int64) - p.zero_point) * block.real
        total, count = cells.sum(-1), np.broadcast_to(block.real.sum(-1), cells.shape[:-1])
        exact = p.rescale * (total / divisor[block.rows]) + p.out_zero_point
        return exact, np.abs(cells).sum(-1) / np.maximum(count, 1), count

    p.limits(x)
    divisor = divisors(windows := pool_windows(x.shape, p), p)
    return windows.reduce(x, mean)


def _rounded(x: Array, p: QuantizedPool, exact: Array, distance: Array, cells: Array) -> Expected:
    profile, limits = p.profile, p.limits(x)
    answers = [_nearest(exact, rule, p.out_zero_point) for rule in profile.accepted("rounding")]
    if profile.integer_mean != "exact" or p.rescale != 1:
        units = _SCALING_UNITS + cells * (profile.integer_mean == "float_sum")
        reach = 0.5 + units * _UNIT * (p.rescale * distance + abs(p.out_zero_point) + 1)
        answers += [np.ceil(exact - reach), np.floor(exact + reach)]
    value, *others = (np.clip(answer, *limits) for answer in answers)
    free = np.where(cells, 0, FREE) if profile.empty_window == "unspecified" else None
    if not others:
        return Expected(value, x.dtype, free)
    low, high = np.min([value, *others], 0), np.max([value, *others], 0)
    between = Expected((low + high) / 2, x.dtype, (high - low) / 2)
    # The ends too, since an export leaves an element open only where it sees a second answer.
    ends = Expected(low, x.dtype), Expected(high, x.dtype)
    return Expected(value, x.dtype, free, others=(*ends, between))


def _nearest(exact: Array, rule: str, zero_point: int) -> Array:
    below = np.floor(exact)
    half_goes_up = {
        "away": below >= 0,
        "away_from_zero_point": below >= zero_point,
        "even": below % 2 == 1,
        "up": True,
    }[rule]
    return np.asarray(below + np.where(exact - below == 0.5, half_goes_up, exact - below > 0.5))
