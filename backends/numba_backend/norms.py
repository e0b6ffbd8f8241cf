"""L2 and Lp pooling for the numba backend, as a mean over windows with a power before and after.

All arrays are float64 and shaped (plane, the pooled axes, lane). `tables` list the windows along
each pooled axis, with their divisors.
"""

import math

import numpy as np

from ...reference.arrays import Array
from .jit import compiled, inlined, read_only
from .reductions import mean_windows, spread_windows
from .tables import Tables


def norm_windows(x: Array, tables: Tables, norm: float, y: Array) -> None:
    """Fill y with (sum of |x|^norm / divisor)^(1 / norm) for each window."""
    powers = x.copy()
    _raise_magnitudes(powers.ravel(), norm)
    mean_windows(read_only(powers), tables, y)
    _raise_magnitudes(y.ravel(), 1 / norm)


def norm_gradient(x: Array, dy: Array, tables: Tables, norm: float, dx: Array) -> None:
    """Fill dx with the gradient of `norm_windows`."""
    # A cell's share is a factor of its window times a factor of its own, so the windows' factors
    # can be spread as the gradient of a mean is.
    factors = np.empty(dy.shape)
    norm_windows(x, tables, norm, factors)
    _to_window_factors(factors.ravel(), dy.ravel(), norm)
    spread_windows(read_only(factors), tables, dx)
    _apply_cell_factors(dx.ravel(), x.ravel(), norm)


@compiled
def _raise_magnitudes(values: Array, exponent: float) -> None:
    """Replace each value by |value|^exponent."""
    for i in range(len(values)):
        values[i] = _power(abs(values[i]), exponent)


@compiled
def _to_window_factors(y: Array, dy: Array, norm: float) -> None:
    """Replace each y by dy / y^(norm - 1)."""
    for i in range(len(y)):
        y[i] = 0.0 if y[i] == 0 else dy[i] / _power(y[i], norm - 1)


@compiled
def _apply_cell_factors(dx: Array, x: Array, norm: float) -> None:
    """Multiply each dx by sign(x) * |x|^(norm - 1)."""
    for i in range(len(x)):
        dx[i] = 0.0 if x[i] == 0 else dx[i] * math.copysign(_power(abs(x[i]), norm - 1), x[i])


@inlined
def _power(base: float, exponent: float) -> float:
    """Return base^exponent, without the cost of pow for the exponents that norm 2 needs."""
    if exponent == 1:
        return base
    if exponent == 2:
        return base * base
    if exponent == 0.5:
        return math.sqrt(base)
    return math.pow(base, exponent)
