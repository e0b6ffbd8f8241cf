"""L2 and Lp pooling. Both are (sum of |x|^norm / divisor)^(1 / norm).

Each `expect_` function returns the exact result of the op of the same name, with a bound on the
rounding error of a correct kernel. docs/judging.md derives those bounds.
"""

import math

import numpy as np

from .arrays import Array, require_float
from .expected import UNJUDGED, Expected
from .pool_params import Pool
from .rounding import GLSL_DIVISION_UNITS, STORE_UNITS, Precision, precision
from .sums import divisors, expect_gradient, expect_windows, free_if_empty, or_nan_if_empty
from .windows import Arrays, Block, Windows, pool_windows


def l2_pool(x: Array, p: Pool) -> Array:
    """Return the root of each window's mean square, with `avg_pool`'s divisor."""
    return expect_l2_pool(x, p).answer()


def l2_pool_backward(x: Array, dy: Array, p: Pool) -> Array:
    """Return dx: each window gives dy * x / (divisor * y) to its cells, or 0 where y is 0."""
    return expect_l2_pool_backward(x, dy, p).answer()


def lp_pool(x: Array, p: Pool) -> Array:
    """Return the `p.norm`-norm of each window."""
    return expect_lp_pool(x, p).answer()


def lp_pool_backward(x: Array, dy: Array, p: Pool) -> Array:
    """Return dx: each window gives dy * sign(x) * (|x| / y)^(norm - 1) to its nonzero cells."""
    return expect_lp_pool_backward(x, dy, p).answer()


def expect_l2_pool(x: Array, p: Pool) -> Expected:
    norm = _Norm.l2(x, p)
    return or_nan_if_empty(norm.forward(x), norm.windows, p.profile)


def expect_l2_pool_backward(x: Array, dy: Array, p: Pool) -> Expected:
    return _Norm.l2(x, p).backward(x, dy)


def expect_lp_pool(x: Array, p: Pool) -> Expected:
    return _Norm.lp(x, p).forward(x)


def expect_lp_pool_backward(x: Array, dy: Array, p: Pool) -> Expected:
    return _Norm.lp(x, p).backward(x, dy)


class _Norm:
    """Computes either op and its gradient, given the power and a divisor for each window."""

    def __init__(self, windows: Windows, norm: float, divisor: Array, p: Pool) -> None:
        self.windows = windows
        self.norm = norm
        self.divisor = divisor
        self.profile = p.profile

    @classmethod
    def l2(cls, x: Array, p: Pool) -> "_Norm":
        windows = pool_windows(x.shape, p)
        return cls(windows, 2, divisors(windows, p), p)

    @classmethod
    def lp(cls, x: Array, p: Pool) -> "_Norm":
        windows = pool_windows(x.shape, p)
        return cls(windows, p.norm, np.ones(math.prod(windows.outputs), np.int64), p)

    def forward(self, x: Array) -> Expected:
        require_float("x", x)
        rounding = precision(x.dtype, self.profile)

        def norms(block: Block) -> Arrays:
            y, bound = self._norms_and_bounds(block, rounding)
            return y, free_if_empty(bound, block, self.profile)

        return expect_windows(x, self.windows, norms, self.profile)

    def backward(self, x: Array, dy: Array) -> Expected:
        return expect_gradient(x, dy, self.windows, self._shares, self.profile)

    def _norms_and_bounds(self, block: Block, rounding: Precision) -> Arrays:
        """Return the norm of each window of a block, and the bound on its error."""
        divisor = self.divisor[block.rows]
        powers = np.abs(block.values) ** self.norm
        total = powers.sum(-1)
        y = (total / divisor) ** (1 / self.norm)

        terms = (block.values != 0).sum(-1)
        error = rounding.summation(total, total, terms)
        error += (powers * rounding.power(powers, self.norm)).sum(-1)
        error += rounding.division * total
        error += terms * divisor * rounding.summed.underflow
        if rounding.flushes:
            error += powers.sum(-1, where=rounding.flushable(block.values))
        # A root is concave, so the low end of the sum's range is the one that moves it most,
        # unless that end is cut off at 0.
        low = (np.maximum(total - error, 0) / divisor) ** (1 / self.norm)
        high = ((total + error) / divisor) ** (1 / self.norm)
        # The exponent 1 / norm is itself rounded.
        root_error = (
            rounding.power(y, 1 / self.norm) + np.abs(np.frexp(y)[1]) * rounding.summed.unit
        )
        error = np.maximum(y - low, high - y) + root_error * high
        return y, rounding.bound(y, error, terms, peak=np.maximum(total, divisor))

    def _shares(self, block: Block, dy: Array, rounding: Precision) -> Arrays:
        """Return each tap's term of the gradient, and the error that the term may have."""
        x = block.values
        divisor = self.divisor[block.rows, None]
        exponent = self.norm - 1
        y, y_bound = (array[..., None] for array in self._norms_and_bounds(block, rounding))
        contributes = (x != 0) & (y != 0)
        x_power = np.abs(x) ** exponent
        y_power = y**-exponent
        share = np.where(contributes, dy * np.sign(x) * (x_power * y_power) / divisor, 0)

        # A kernel may use any y that the forward op allows, and form these factors in any order.
        relative = (y / np.maximum(y - y_bound, 0)) ** exponent - 1
        relative = relative + rounding.power(x_power, exponent) + rounding.power(y_power, exponent)
        relative += rounding.division + np.abs(np.frexp(y_power)[1]) * rounding.summed.unit
        if rounding.glsl:
            # The power magnifies the error of the quotient |x| / y.
            relative += exponent * GLSL_DIVISION_UNITS * rounding.computed.unit
        relative += STORE_UNITS * rounding.stored.unit
        factors = (1 + np.abs(dy)) * (1 + x_power) * (1 + y_power)
        error = relative * np.abs(share) + factors * rounding.summed.underflow
        error += rounding.stored.underflow
        if 0 < exponent < 1:
            # The ratio |x| / y may underflow, and a root magnifies what it lost.
            lost = np.abs(dy) / divisor * rounding.summed.underflow**exponent
            error += np.where(np.abs(x) / y < rounding.summed.smallest_normal, lost, 0)
        if rounding.flushes:
            error += np.abs(share) * rounding.flushable(x)

        # A term is not judged if a kernel's y may be 0, or if an intermediate may overflow.
        peak = np.maximum(factors, y * divisor)
        unbounded = (y_bound >= y) | (peak > rounding.summed.largest)
        error = np.where(contributes, error, 0)
        return share, np.where(unbounded & (y_bound != 0), UNJUDGED, error)
