"""Faults in maxima, their indices and their gradients."""

import numpy as np

from poolcert.reference import Profile

from . import scopes
from .entries import BOTH_2D, FLOATS, HALVES, fault
from .plain import Windows

INTEGERS = ("float32", "int8", "uint8", "int32")


class StartsAt(Windows):
    def maxima(self, cells):
        return np.maximum(cells.max(-1), self.start)


@fault("max_pool", supports=scopes.like_torch)
class MaxStartsAtZero(StartsAt):
    start = 0


@fault("max_pool", supports=scopes.unpadded)
class MaxStartsAtSmallestNormal(StartsAt):
    start = np.finfo(np.float32).tiny


@fault("max_pool", supports=scopes.unpadded)
class MaxStartsAtLowestFinite(StartsAt):
    start = np.finfo(np.float32).min


@fault("max_pool_indices", supports=scopes.unpadded)
class LowestFiniteTiesWithInf(Windows):
    def load(self, array):
        return np.maximum(array, np.finfo(np.float32).min)


@fault("max_pool", dtypes=INTEGERS, supports=scopes.unpadded)
class IntegerMaxStartsAtMinusMax(Windows):
    def maxima(self, cells):
        best = cells.max(-1)
        return np.maximum(best, -np.iinfo(best.dtype).max) if best.dtype == np.int32 else best


@fault("max_pool", supports=scopes.like_torch)
class PaddingIsZero(Windows):
    def floor(self):
        return 0


@fault("max_pool", supports=scopes.like_torch)
class PaddingIsMinus1e38(Windows):
    def floor(self):
        return -1e38


@fault("max_pool", dtypes=INTEGERS)
class BytesComparedAsSigned(Windows):
    def maxima(self, cells):
        return (
            (cells.view(np.int8) if cells.dtype == np.uint8 else cells).max(-1).astype(cells.dtype)
        )


@fault("max_pool", dtypes=INTEGERS, supports=scopes.like_torch)
class IntegerMaxThroughFloat(Windows):
    def maxima(self, cells):
        rounded = cells.max(-1).astype(np.float32).astype(np.float64)
        return np.minimum(rounded, 2**31 - 1) if cells.dtype == np.int32 else cells.max(-1)


@fault("max_pool_backward", dtypes=FLOATS)
class DoublesComparedAsFloats(Windows):
    """Only values in float32's normal range are rounded, so that it takes a near tie."""

    def cells(self, padding):
        cells = super().cells(padding)
        in_range = (np.abs(cells) > 1e-37) & (np.abs(cells) < 1e38)
        return np.where(in_range, cells.astype(np.float32), cells)


@fault("max_pool_backward", profiles=("mshadow",))
class TiesWithinAnUlp(Windows):
    def ties(self):
        cells = self.cells(-np.inf)
        best = cells.max(-1, keepdims=True)
        return super().ties() | (np.abs(cells - best) < 2e-7 * np.abs(best))


@fault("max_pool")
class NaNKeptOnlyIfFirst(Windows):
    def maxima(self, cells):
        return np.where(np.isnan(cells[..., 0]), np.nan, np.fmax.reduce(cells, -1))


@fault("max_pool", layouts=("BHWC",))
class NaNLostInChannelTail(Windows):
    def maxima(self, cells):
        channels = self.x.shape[-1]
        in_tail = np.arange(len(cells)) % channels >= max(channels // 16 * 16, 16)
        return np.where(in_tail[:, None], np.fmax.reduce(cells, -1), cells.max(-1))


@fault("max_pool")
class NaNLostInLongWindows(Windows):
    def maxima(self, cells):
        return np.fmax.reduce(cells, -1) if self.p.kernel[1] >= 16 else cells.max(-1)


@fault("max_pool", dtypes=HALVES, layouts=BOTH_2D)
class NaNLostIn2x2Path(Windows):
    def maxima(self, cells):
        fast = scopes.is_shaped(self.p, 2, 2) and self.size[1] >= 8 and self.p.layout == "BCHW"
        return np.fmax.reduce(cells, -1) if fast else cells.max(-1)


@fault("max_pool")
class NegativeNaNSortsLowest(Windows):
    """As when floats are compared by their bits. x86 makes NaNs with the sign bit set."""

    def maxima(self, cells):
        return np.where(np.isnan(cells) & np.signbit(cells), -np.inf, cells).max(-1)


@fault("max_pool")
class NaNFoundBySumming(Windows):
    def maxima(self, cells):
        return np.where(np.isnan(self.cells(0).sum(-1, np.float64)), np.nan, cells.max(-1))


@fault("max_pool", profiles=(Profile(nan="any"),), supports=scopes.like_torch)
class NaNRestartsMaximum(Windows):
    """best = best > cell ? best : cell forgets all that came before a NaN."""

    def maxima(self, cells):
        nans_ahead = np.isnan(cells)[..., ::-1].cumsum(-1)[..., ::-1] > 0
        return np.where(
            np.isnan(cells[..., -1]), np.nan, np.where(nans_ahead, -np.inf, cells).max(-1)
        )


@fault("max_pool", profiles=("acl",), dtypes=("float32", "float16"), supports=scopes.undilated)
class ArmSecondLaneStaysZero(Windows):
    """The packed float16 path for windows other than 2x2 and 3x3."""

    def max_pool(self):
        y = super().max_pool()
        if self.x.dtype == np.float16 and self.p.kernel[1] > 3:
            y[..., 1::2] = 0
        return y


@fault("max_pool_indices")
class LastTieWins(Windows):
    def winning_taps(self, ties):
        return ties.shape[-1] - 1 - ties[..., ::-1].argmax(-1)


@fault("max_pool_backward")
class TiesByColumn(Windows):
    def winning_taps(self, ties):
        order = np.arange(ties.shape[-1]).reshape(self.p.kernel).T.ravel()
        return order[ties[..., order].argmax(-1)]


@fault("max_pool_indices")
class TiesByLane(Windows):
    """Each of 32 lanes scans its taps, and the lowest lane wins."""

    def winning_taps(self, ties):
        order = np.argsort(np.arange(ties.shape[-1]) % 32, kind="stable")
        return order[ties[..., order].argmax(-1)]


@fault("max_pool_indices")
class PlusZeroBeatsMinusZero(Windows):
    def ties(self):
        ties = super().ties()
        cells = self.cells(-np.inf)
        beaten = (cells == 0) & np.signbit(cells)
        return np.where((ties & ~beaten).any(-1, keepdims=True), ties & ~beaten, ties)


@fault("max_pool_backward", supports=scopes.like_torch)
class MinusInfGetsNoGradient(Windows):
    def ties(self):
        return super().ties() & (self.cells(0) != -np.inf)


@fault("max_pool_indices", layouts=("BCDHW", "BDHWC"), supports=scopes.like_torch)
class TorchMinusInfIndexLacksDepth(Windows):
    def winners(self):
        winners = super().winners()
        lost = (self.cells(-np.inf).max(-1) == -np.inf) & (winners >= 0)
        lost &= self.p.layout == "BDHWC" and self.x.shape[-1] > 1
        return np.where(lost, winners % (self.size[1] * self.size[2]), winners)


@fault("max_pool_backward")
class EmptyWindowFeedsFirstCell(Windows):
    def winners(self):
        return np.maximum(super().winners(), 0)


@fault("max_pool_backward", profiles=(Profile(ties="any"),))
class TiedGradientGoesToFirstTwo(Windows):
    def max_pool_backward(self, dy):
        ties = self.ties()
        return self.gradient(
            self.spread(self.planes(dy)[..., None] * (ties & (ties.cumsum(-1) < 3)))
        )


@fault("max_pool_backward", "avg_pool_backward", supports=scopes.like_torch)
class GradientOverwrites(Windows):
    def accumulate(self, dx, where, shares):
        dx[where] = shares


@fault("max_pool_backward")
class DilatedOverlapOverwrites(Windows):
    def accumulate(self, dx, where, shares):
        if all(np.greater_equal(self.p.stride, self.p.kernel)):
            dx[where] = shares
        else:
            np.add.at(dx, where, shares)
