"""Correct backends that compute, declare and allocate in different ways. None may fail."""

import math

import numpy as np

from poolcert.backends import Unsupported
from poolcert.conformance.ops import OPS
from poolcert.reference import Profile
from poolcert.reference.arrays import LAYOUTS

from . import scopes
from .arithmetic import flushed
from .entries import BOTH_2D, EVERY_RANK, FLOATS, HALVES, correct
from .moves import EVERY_TYPE
from .plain import AdaptiveWindows, ChannelWindows, Joins, Moves, Unpooling, Windows

AVERAGES = ("avg_pool", "avg_pool_backward")
MAXIMA = ("max_pool", "max_pool_indices", "max_pool_backward")
NORMS = ("l2_pool", "l2_pool_backward", "lp_pool", "lp_pool_backward")
EVERYTHING = {"dtypes": EVERY_TYPE, "layouts": LAYOUTS, "strided": True}


def ops_of(kernel):
    return [name for name in vars(kernel) if name in OPS]


# The faults derive from the next six, so each fails by its own difference alone.


@correct(*AVERAGES, *MAXIMA, *NORMS, **EVERYTHING)
class Im2col(Windows):
    pass


@correct(*ops_of(AdaptiveWindows), **EVERYTHING)
class PlainAdaptive(AdaptiveWindows):
    pass


@correct("channel_pool", "channel_unpool", profiles=("canonical", "mshadow"), **EVERYTHING)
class PlainChannels(ChannelWindows):
    pass


@correct("max_unpool", "max_unpool_backward", **EVERYTHING)
class PlainUnpooling(Unpooling):
    pass


@correct(*ops_of(Moves), **EVERYTHING)
class PlainMoves(Moves):
    pass


@correct("concat", "concat_backward", **EVERYTHING)
class PlainJoins(Joins):
    pass


@correct("avg_pool", "l2_pool", dtypes=FLOATS)
class SumsBackwardsInTurn(Windows):
    def total(self, cells):
        return cells[..., ::-1].cumsum(-1)[..., -1]


@correct(*AVERAGES, dtypes=FLOATS)
class MultipliesByReciprocal(Windows):
    def mean(self, totals):
        return totals * (1 / np.maximum(self.counts(), 1).astype(totals.dtype))


@correct("avg_pool", dtypes=FLOATS)
class ScalesEachCell(Windows):
    """As a convolution with constant weights does."""

    def avg_pool(self):
        cells = self.cells(0)
        weights = 1 / np.maximum(self.counts(), 1).astype(cells.dtype)
        return self.output((cells * weights[:, None]).cumsum(-1)[..., -1])


@correct("avg_pool", dtypes=FLOATS, layouts=EVERY_RANK)
class AveragesAxisByAxis(Windows):
    def avg_pool(self):
        y = self.load(self.x)
        for axis, taps in enumerate(self.axis_taps, 2):
            rows = np.moveaxis(y, axis, -1)
            totals = np.where(taps >= 0, rows[..., np.maximum(taps, 0)], 0).sum(-1)
            counts = (taps >= -self.p.count_include_pad).sum(-1)
            y = np.moveaxis(totals / np.maximum(counts, 1).astype(y.dtype), -1, axis)
        return self.store(y)


@correct(*AVERAGES, "lp_pool", dtypes=HALVES, layouts=("BHWC",))
class ChannelsLastInDouble(Windows):
    def load(self, array):
        return array.astype(np.float64)


@correct("l2_pool", "lp_pool", dtypes=FLOATS)
class ScalesNormsByLargestCell(Windows):
    def norms(self, order):
        cells = np.abs(self.cells(0))
        largest = cells.max(-1)
        scale = np.where(np.isfinite(largest) & (largest > 0), largest, 1)
        return scale * self.total((cells / scale[..., None]) ** order) ** (1 / order)

    def l2_pool(self):
        norms = self.norms(2)
        return self.output(norms / np.sqrt(np.maximum(self.counts(), 1).astype(norms.dtype)))


@correct("l2_pool_backward", "lp_pool_backward", dtypes=FLOATS)
class NormGradientAsInTextbooks(Windows):
    def slopes(self, order):
        cells, norms = self.cells(0), self.norms(order)[..., None]
        slopes = np.sign(cells) * np.abs(cells) ** (order - 1) / norms ** (order - 1)
        return np.where(norms > 0, slopes, 0)


@correct(*AVERAGES, "l2_pool", dtypes=HALVES, profiles=(Profile(half_sums="native"),))
class SumsInHalf(Windows):
    def load(self, array):
        return array

    def total(self, cells):
        return cells.cumsum(-1)[..., -1]

    def mean(self, totals):
        return (totals / np.maximum(self.counts(), 1)).astype(totals.dtype)


@correct(*AVERAGES, "max_pool", "l2_pool", dtypes=("float32", "float16"), profiles=("acl",))
class ArmFlushes(Windows):
    def load(self, array):
        return super().load(flushed(array))

    def store(self, array):
        return flushed(super().store(array))


@correct(*AVERAGES, "max_pool", profiles=("athena", "caffe", "genix"), supports=scopes.undilated)
class FollowsProfiles(Windows):
    pass


@correct("unpack_indices", "reverse_index", profiles=("diffstruc",), dtypes=FLOATS)
class LastDuplicateWins(Moves):
    def accumulate(self, y, where, rows):
        y[where] = rows


@correct("max_pool_indices", "max_pool_backward", profiles=(Profile(ties="any"),))
class TiesByParity(Windows):
    """The first tie in even windows, and the last in odd ones."""

    def winning_taps(self, ties):
        last = ties.shape[-1] - 1 - ties[..., ::-1].argmax(-1)
        return np.where(np.arange(len(self.table)) % 2, last, ties.argmax(-1))


@correct("max_pool_backward", profiles=(Profile(ties="split"), Profile(ties="any")), dtypes=HALVES)
class SplitsTies(Windows):
    def max_pool_backward(self, dy):
        ties = self.ties()
        shares = self.planes(dy) / np.maximum(ties.sum(-1), 1).astype(np.float32)
        return self.gradient(self.spread(shares[..., None] * ties))


@correct("max_pool", profiles=(Profile(nan="any", empty_window="unspecified"),))
class KeepsLeadingNaN(Windows):
    def maxima(self, cells):
        first = cells[:, np.arange(len(self.table)), (self.table >= 0).argmax(-1)]
        best = np.where(np.isnan(first), np.nan, np.fmax.reduce(cells, -1))
        return np.where((self.table >= 0).any(-1), best, 7)


@correct("max_pool", "avg_pool", supports=scopes.only_2x2)
class Only2x2(Windows):
    pass


@correct("max_pool", layouts=("BHWC",), supports=scopes.channels_in_16s)
class OnlyAlignedChannels(Windows):
    pass


@correct("avg_pool", layouts=BOTH_2D)
class RefusesLargeWindows(Windows):
    def tabulate(self):
        if math.prod(self.p.kernel) > 64:
            raise Unsupported("a window must fit the shared memory")
        return super().tabulate()


@correct("strided_slice", "reshape", "broadcast_to", **EVERYTHING)
class ReturnsViews(Moves):
    def store(self, array):
        return array

    def load(self, array):
        return array

    def strided_slice(self):
        along = slice(self.p.start, self.p.stop, self.p.step)
        return self.x[(*[slice(None)] * self.axis, along)]


@correct(*AVERAGES)
class KeepsScratchAndTables(Windows):
    def tabulate(self):
        if self.backend.kept.get("key") != (self.p, self.size):
            self.backend.kept |= {"key": (self.p, self.size), "table": super().tabulate()}
        return self.backend.kept["table"]

    def load(self, array):
        if len(self.backend.kept.get("scratch", ())) < array.size:
            self.backend.kept["scratch"] = self.backend.empty(array.size, array.dtype)
        scratch = self.backend.kept["scratch"][: array.size]
        scratch[:] = array.ravel()
        return scratch.reshape(array.shape)
