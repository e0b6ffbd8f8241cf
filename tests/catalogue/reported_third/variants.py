"""The plain kernels, and kernels that reach a right answer by another road."""

import math

import numpy as np

from ..entries import BOTH_2D, EVERY_RANK, FLOATS, HALVES, correct
from .plain_arrays import Levels, Pairs, Rows, is_float
from .plain_regions import Regions

NUMBERS = (*FLOATS, "int8", "uint8", "int32", "int64")
QUANTIZED = ("int8", "uint8", "int16")
ROI_OPS = ("roi_max_pool", "roi_align", "roi_max_pool_backward", "roi_align_backward")
LAYOUTS = (*EVERY_RANK, "BWC", "BHWC", "BWHC", "BDHWC")


def working(rows, x):
    """Return the values in the type that a real kernel would compute in."""
    return rows.astype(np.float32) if is_float(x) and x.dtype != np.float64 else rows


def blocks(rows, size, filling=None):
    """Cut each row into blocks. The last is filled up with `filling`, or with its last cell."""
    count = -(-rows.shape[1] // size)
    how = {"mode": "edge"} if filling is None else {"constant_values": filling}
    padded = np.pad(rows, [(0, 0), (0, count * size - rows.shape[1])], **how)
    return padded.reshape(len(rows), count, size)


def in_order(values):
    """Add along the last axis from left to right, in the values' own type."""
    return values.cumsum(-1, values.dtype)[..., -1] if values.shape[-1] else values.sum(-1)


@correct(*[name for name in vars(Rows) if "_axes" in name], "argmax_axis", dtypes=NUMBERS)
class PlainReductions(Rows):
    """The kernel that the reported faults of reductions start from."""


@correct(*[name for name in vars(Pairs) if "broadcast_" in name], dtypes=(*NUMBERS, "bool"))
class PlainLaterBroadcasts(Pairs):
    """The kernel that the reported faults of these broadcasts start from."""


@correct("quantized_add", "quantized_mul", dtypes=QUANTIZED)
class PlainQuantizedBroadcasts(Levels):
    """The kernel that the reported faults of the quantised add and mul start from."""


@correct(*ROI_OPS, "adaptive_max_pool_indices", dtypes=NUMBERS, layouts=LAYOUTS)
class PlainRegionPools(Regions):
    """The kernel that the reported faults of ROI pools and adaptive indices start from."""


@correct("sum_axes", "mean_axes", dtypes=(*FLOATS, "int32", "int64"))
class PairwiseReduction(Rows):
    """Neighbours are added, then neighbouring sums, until one is left."""

    def total(self, rows):
        rows = working(rows, self.x)
        while rows.shape[1] > 1:
            rows = in_order(blocks(rows, 2, 0))
        return in_order(rows)


@correct("sum_axes", "mean_axes", dtypes=HALVES)
class BlockedFloat32Reduction(Rows):
    """Eight float32 accumulators take a block of eight cells at a time, and are added last."""

    def total(self, rows):
        return in_order(in_order(blocks(rows.astype(np.float32), 8, 0).swapaxes(1, 2)))


@correct("sum_axes", "max_axes", "min_axes", "argmax_axis", dtypes=NUMBERS)
class TwoStageReduction(Rows):
    """Each block of 64 cells gives a partial result, and a second stage reduces those."""

    def total(self, rows):
        return in_order(in_order(blocks(working(rows, self.x), 64, 0)))

    def extreme(self, rows, pick):
        return pick.reduce(pick.reduce(blocks(rows, 64), 2), 1)

    def winner(self, rows):
        parts = blocks(rows, 64)
        block = parts.max(2).argmax(1)
        return block * 64 + parts.argmax(2)[np.arange(len(rows)), block]


@correct("mean_axes", dtypes=FLOATS)
class MeanOfScaledCells(Rows):
    """Each cell is multiplied by the reciprocal of the count before it is added."""

    def mean(self, rows):
        rows = working(rows, self.x)
        return in_order(rows * rows.dtype.type(1 / self.cells))


@correct("broadcast_pow", dtypes=HALVES)
class PowerByExp2AndLog2(Pairs):
    """exp2(b * log2(|a|)) in float32, with C's signs and special cases."""

    def power(self, a, b):
        a, b = a.astype(np.float32), b.astype(np.float32)
        y = np.exp2(b * np.log2(abs(a)))
        y = np.where(np.signbit(a) & (abs(np.fmod(b, 2)) == 1), -y, y)
        y = np.where((a < 0) & np.isfinite(a) & (b != np.trunc(b)), np.nan, y)
        return np.where((b == 0) | (a == 1) | ((a == -1) & np.isinf(b)), 1, y)


@correct("broadcast_pow")
class PowerOffByFourUlp(Pairs):
    """Up to 4 ULP from the rounded result, as CUDA documents for powf. Special cases are exact."""

    def power(self, a, b):
        y = np.power(a, b).astype(np.float32)
        bits = y.view(np.int32)
        moved = (bits + (bits % 9 - 4)).view(np.float32)
        exact = (y == 0) | ~np.isfinite(y) | (abs(a) == 1) | (b == 0)
        return np.where(exact | ~np.isfinite(moved), y, moved)


@correct("broadcast_floor_div", dtypes=FLOATS)
class FloorDivByReciprocal(Pairs):
    """floor(a * (1 / b)). It divides only where 1 / b is not a normal number."""

    def floor_div(self, a, b):
        a, b = working(a, self.x), working(b, self.x)
        inverse = 1 / b
        normal = np.isfinite(inverse) & (abs(inverse) >= np.finfo(b.dtype).tiny)
        return np.floor(np.where(normal, a * inverse, a / b))


def rescaled(values, multiplier):
    """Multiply as gemmlowp does: a doubling high multiply by 31 bits, then a rounding shift.

    A left shift saturates, where the real kernels would overflow.
    """
    fraction, exponent = math.frexp(multiplier)
    mantissa = math.floor(fraction * 2**31 + 0.5)
    if mantissa == 2**31:
        mantissa, exponent = 2**30, exponent + 1
    left, right = min(max(exponent, 0), 30), min(max(-exponent, 0), 62)
    high = (np.clip(values << left, -(65535**2), 65535**2) * mantissa + 2**30) >> 31
    return np.sign(high) * ((abs(high) + (1 << right >> 1)) >> right)


@correct("quantized_add", "quantized_mul", dtypes=QUANTIZED)
class FixedPointQuantizedBroadcasts(Levels):
    """The integer arithmetic of LiteRT and CMSIS-NN."""

    def added(self, a, b):
        p, shift = self.p, 15 if self.x.dtype == np.int16 else 20
        common = 2 * max(p.a_scale, p.b_scale)
        total = rescaled(a << shift, p.a_scale / common) + rescaled(b << shift, p.b_scale / common)
        return rescaled(total, common / (2**shift * p.out_scale))

    def multiplied(self, a, b):
        return rescaled(a * b, self.multiplier())


@correct("quantized_add", "quantized_mul", dtypes=QUANTIZED)
class Float32QuantizedBroadcasts(Levels):
    """The float32 arithmetic of onnxruntime, whose add folds all three zero points into one term.
    Halves go to even.
    """

    def added(self, a, b):
        p, single = self.p, np.float32
        of_a, of_b = single([p.a_scale, p.b_scale]) / single(p.out_scale)
        offsets = of_a * single(p.a_zero_point) + of_b * single(p.b_zero_point)
        fixed = single(p.out_zero_point) - offsets
        y = single(a + p.a_zero_point) * of_a + fixed + single(b + p.b_zero_point) * of_b
        return np.rint(y).astype(np.float64) - p.out_zero_point

    def multiplied(self, a, b):
        p, single = self.p, np.float32
        ratio = single(p.a_scale) * single(p.b_scale) / single(p.out_scale)
        return np.rint(single(a * b) * ratio).astype(np.float64)


@correct(*ROI_OPS, dtypes=HALVES, layouts=BOTH_2D)
class Float32RoiCoordinates(Regions):
    """Every coordinate is computed in float32, in the order of torchvision's kernels."""

    real = np.float32

    def edges(self, cells, bins):
        steps = np.arange(bins + 1, dtype=np.float32) * (np.float32(cells) / np.float32(bins))
        return np.floor(steps[:-1]).astype(int), np.ceil(steps[1:]).astype(int)
