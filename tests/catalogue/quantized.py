"""Plain kernels for sums and quantised pooling, their correct variants, and their faults."""

import math

import numpy as np

from poolcert.reference import Profile
from poolcert.reference.arrays import LAYOUTS, integer_range

from .entries import FLOATS, correct, fault
from .plain import Windows

STORED = ("int8", "uint8", "int16")
POOLS = ("quantized_avg_pool", "quantized_max_pool")


def same_units(op, p, shapes, dtype):
    return (p.rescale, p.out_zero_point) == (1, p.zero_point)


class Sums(Windows):
    def divisor(self):
        return self.p.divisor

    def sum_pool(self):
        return self.output(self.total(self.cells(0)) / self.divisor())

    def sum_pool_backward(self, dy):
        return self.gradient(self.spread((self.planes(dy) / self.divisor())[..., None]))


class Stored(Windows):
    def load(self, array):
        return array.astype(np.int64)

    def padding(self):
        return self.p.zero_point

    def totals(self):
        """Of each window's distances from the zero point."""
        return self.total(self.cells(self.padding()) - self.p.zero_point)

    def rescaled(self, values):
        return self.p.rescale * values + self.p.out_zero_point

    def rounded(self, values):
        return np.trunc(values + np.copysign(0.5, values))

    def limits(self):
        return self.p.clamp or integer_range(self.x.dtype.name)

    def finished(self, values):
        return self.output(np.clip(self.rounded(values), *self.limits()).astype(np.int64))

    def quantized_avg_pool(self):
        return self.finished(self.rescaled(self.mean(self.totals().astype(np.float64))))

    def quantized_max_pool(self):
        best = self.rescaled(self.cells(self.floor()).max(-1) - self.p.zero_point)
        return self.finished(np.where((self.table >= 0).any(-1), best, self.floor()))


@correct("sum_pool", "sum_pool_backward", dtypes=FLOATS, layouts=LAYOUTS)
class PlainSums(Sums):
    pass


@correct(*POOLS, dtypes=STORED, layouts=LAYOUTS)
class PlainStored(Stored):
    pass


@correct("quantized_avg_pool", dtypes=STORED, supports=same_units)
class DividesInIntegers(Stored):
    """With half of the count added or taken away, in 32 bits."""

    def quantized_avg_pool(self):
        counts = np.maximum(self.counts(), 1).astype(np.int32)
        totals = (self.totals() + counts * np.int64(self.p.zero_point)).astype(np.int32)
        return self.finished(np.sign(totals) * ((abs(totals) + counts // 2) // counts))


@correct(*POOLS, dtypes=STORED, profiles=(Profile(integer_mean="float_sum"),))
class DequantizesFirst(Stored):
    def quantized_avg_pool(self):
        scale = np.float32(0.0371)
        values = (self.cells(self.padding()) - self.p.zero_point).astype(np.float32) * scale
        means = self.mean(values.cumsum(-1)[..., -1])
        return self.finished(
            means / np.float32(scale / self.p.rescale) + np.float32(self.p.out_zero_point)
        )

    def rounded(self, values):
        return np.rint(values)


@fault("sum_pool")
class WholePlaneIgnoresTheDivisor(Sums):
    def divisor(self):
        is_whole = self.p.kernel == self.size and not any(map(any, self.p.pads))
        return math.prod(self.size) if is_whole else self.p.divisor


@fault("sum_pool_backward")
class SumGradientIgnoresTheDivisor(Sums):
    def divisor(self):
        return 1


@fault("quantized_avg_pool", dtypes=("int8",))
class MeanTruncates(Stored):
    def rounded(self, values):
        return np.trunc(values)


@fault("quantized_avg_pool", dtypes=("int8",))
class NegativeHalvesRoundUp(Stored):
    def rounded(self, values):
        return np.floor(values + 0.5)


@fault("quantized_avg_pool", dtypes=("uint8",))
class HalvesRoundToEven(Stored):
    def rounded(self, values):
        return np.rint(values)


@fault("quantized_avg_pool", dtypes=("int8",), profiles=("tosa",))
class HalvesIgnoreTheZeroPoint(Stored):
    pass


@fault("quantized_avg_pool", dtypes=("int8",))
class PaddingIsAStoredZero(Stored):
    def totals(self):
        padding = self.counts() - (self.table >= 0).sum(-1)
        return super().totals() - padding * self.p.zero_point


@fault("quantized_avg_pool", dtypes=("uint8",))
class QuantizedPaddingAlwaysCounts(Stored):
    def counts(self):
        return (self.table >= -1).sum(-1)


@fault("quantized_avg_pool", dtypes=("int8",))
class SumsInSixteenBits(Stored):
    def total(self, cells):
        return cells.sum(-1).astype(np.int16)


@fault("quantized_avg_pool", dtypes=("uint8",), supports=same_units)
class ReciprocalHasFifteenBits(Stored):
    def mean(self, totals):
        return totals * -(-(1 << 15) // np.maximum(self.counts(), 1)) / (1 << 15)


@fault("quantized_avg_pool", dtypes=("int8",))
class RoundsBeforeRescaling(Stored):
    def rescaled(self, values):
        return super().rescaled(values if self.p.rescale == 1 else self.rounded(values))


@fault("quantized_avg_pool", dtypes=("int8",))
class WrapsWhereItShouldSaturate(Stored):
    def limits(self):
        return self.p.clamp or (-np.inf, np.inf)


@fault("quantized_max_pool", dtypes=("int8",))
class MaximumIgnoresTheScale(Stored):
    def rescaled(self, values):
        return values + self.p.out_zero_point


@fault("quantized_max_pool", dtypes=("uint8",))
class MaximumKeepsItsZeroPoint(Stored):
    def rescaled(self, values):
        return self.p.rescale * values + self.p.zero_point


@fault("quantized_max_pool", dtypes=("int8",))
class ClampHasNoUpperLimit(Stored):
    def limits(self):
        return super().limits()[0], 127


@fault("quantized_max_pool", dtypes=("int8",))
class MaximumIsPaddedWithTheZeroPoint(Stored):
    def cells(self, padding):
        return super().cells(self.p.zero_point)


@fault("quantized_max_pool", dtypes=("uint8",))
class ComparesBytesAsSigned(Stored):
    def cells(self, padding):
        cells = super().cells(padding)
        keys = np.where(self.table >= 0, cells.astype(np.int8).astype(np.int64), -999)
        return np.take_along_axis(cells, keys.argmax(-1)[..., None], -1)
