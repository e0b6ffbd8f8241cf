"""Faults in arithmetic: precision, special values and roots."""

import numpy as np

from . import scopes
from .entries import BOTH_2D, FLOATS, HALVES, fault
from .plain import Windows


def flushed(array):
    return np.where(np.abs(array) < np.finfo(array.dtype).tiny, 0, array)


@fault("avg_pool", dtypes=("float32", "float16"))
class HalfSumStalls(Windows):
    def total(self, cells):
        return cells.astype(self.x.dtype).cumsum(-1)[..., -1].astype(np.float32)


@fault("avg_pool", dtypes=HALVES)
class HalfSumStoredBeforeDivision(Windows):
    """Only its overflow is at fault here."""

    def total(self, cells):
        totals = cells.sum(-1)
        stored = totals.astype(self.x.dtype)
        return np.where(np.isinf(stored), stored.astype(np.float32), totals)


@fault("avg_pool_backward", dtypes=HALVES, supports=scopes.like_torch)
class GradientAddsInHalf(Windows):
    def accumulate(self, dx, where, shares):
        narrow = dx.astype(self.x.dtype)
        np.add.at(narrow, where, shares.astype(narrow.dtype))
        dx[...] = narrow


@fault("l2_pool", dtypes=("float32", "float16"))
class SquaresOverflowHalf(Windows):
    def total(self, cells):
        return np.where(cells > np.finfo(self.x.dtype).max, np.inf, cells).sum(-1)


@fault("avg_pool", dtypes=FLOATS)
class DoubleSumsInFloat(Windows):
    def total(self, cells):
        return cells.sum(-1, np.float32).astype(cells.dtype)


@fault("avg_pool_backward", dtypes=FLOATS)
class DoubleHasFloatReciprocal(Windows):
    def mean(self, totals):
        return totals * (1 / np.maximum(self.counts(), 1).astype(np.float32))


@fault("avg_pool")
class ReciprocalIn16BitFixedPoint(Windows):
    def mean(self, totals):
        return totals * (np.rint(65536 / np.maximum(self.counts(), 1)) / 65536)


@fault("avg_pool")
class DivisorHasEpsilon(Windows):
    def mean(self, totals):
        return totals / (self.counts() + 1e-6)


@fault("avg_pool", supports=scopes.unpadded)
class RunningSumCarriesError(Windows):
    """Takes differences of prefix sums along rows, and a slow path for inf and NaN."""

    def avg_pool(self):
        if not np.isfinite(self.x).all():
            return super().avg_pool()
        sums = np.pad(self.x.cumsum(-1, np.float64), [(0, 0)] * 3 + [(1, 0)])
        rows, columns = self.axis_taps
        strips = sums[..., columns[:, -1] + 1] - sums[..., columns[:, 0]]
        return self.store(strips[:, :, rows].sum(3) / np.prod(self.p.kernel))


@fault("avg_pool")
class PaddingMaskedByProduct(Windows):
    def cells(self, padding):
        return self.planes(self.x)[:, np.maximum(self.table, 0)] * (self.table >= 0)


@fault("avg_pool")
class CompensationTurnsInfToNaN(Windows):
    def total(self, cells):
        return cells.sum(-1) + (cells - cells)[..., :-1].sum(-1)


@fault("avg_pool")
class SumSkipsNaN(Windows):
    def total(self, cells):
        return np.nansum(cells, -1)


@fault("avg_pool", dtypes=("float16",))
class HalfStoreSaturates(Windows):
    def store(self, array):
        return super().store(np.clip(array, -65504, 65504))


@fault("max_pool")
class MaxFlushesSubnormals(Windows):
    def load(self, array):
        return flushed(array)


@fault("avg_pool_backward", dtypes=("float32", "float16"))
class HalfStoreFlushes(Windows):
    def store(self, array):
        return flushed(super().store(array)) if self.x.itemsize == 2 else super().store(array)


@fault("max_pool_backward")
class TinyGradientsSkipped(Windows):
    def accumulate(self, dx, where, shares):
        np.add.at(dx, where, np.where(np.abs(shares) < 1e-12, 0, shares))


@fault("max_pool_backward")
class GradientInFixedPoint(Windows):
    """For integer atomics: 32 bits on each side of the point."""

    def accumulate(self, dx, where, shares):
        np.add.at(dx, where, np.where(np.abs(shares) < 2.0**31, shares, 2.0**31))


@fault("l2_pool")
class RootHasEpsilon(Windows):
    def mean(self, totals):
        return super().mean(totals) + np.float32(1e-20)


@fault("l2_pool", profiles=("acl",), dtypes=("float32", "float16"), layouts=BOTH_2D)
class RootByInverseRoot(Windows):
    def l2_pool(self):
        means = self.mean(self.total(self.cells(0) ** 2))
        return self.output(np.where(np.isinf(means), means, means * (1 / np.sqrt(means))))


@fault("lp_pool")
class LpTakesNoAbs(Windows):
    def norms(self, order):
        return self.total(self.cells(0) ** order) ** (1 / order)


@fault("lp_pool")
class NormTruncated(Windows):
    def norms(self, order):
        return super().norms(int(order))


@fault("lp_pool")
class HighNormTakenAsMax(Windows):
    def norms(self, order):
        return np.abs(self.cells(0)).max(-1) if order >= 8 else super().norms(order)


@fault("lp_pool")
class PowerChainWrongAtFive(Windows):
    def norms(self, order):
        return self.total(self.cells(0) ** 4) ** 0.2 if order == 5 else super().norms(order)


@fault("lp_pool")
class ScaledNormOfInfIsNaN(Windows):
    def norms(self, order):
        return np.where(np.isinf(self.cells(0)).any(-1), np.nan, super().norms(order))


@fault("lp_pool_backward")
class ZeroWindowGradientIsNaN(Windows):
    def slopes(self, order):
        return np.where(self.cells(0).any(-1, keepdims=True), super().slopes(order), np.nan)


@fault("lp_pool_backward")
class SignOfZeroIsOne(Windows):
    def slopes(self, order):
        cells = self.cells(0)
        among_others = (cells == 0) & cells.any(-1, keepdims=True)
        return np.where(among_others & (order == 1), 1, super().slopes(order))


@fault("l2_pool_backward")
class SmallNormsClamped(Windows):
    def slopes(self, order):
        cells = self.cells(0).astype(np.float64)
        return cells / np.maximum(np.sqrt((cells**2).sum(-1, keepdims=True)), 1e-12)
