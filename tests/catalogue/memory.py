"""Faults in memory: bounds, inputs, views, and what is kept between calls."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import scopes
from .entries import BOTH_2D, HALVES, fault
from .plain import Joins, Moves, Windows


def overrun(array, extra):
    """The array's memory, and `extra` elements after it."""
    return as_strided(array, (array.size + extra,), (array.itemsize,))


def in_memory_order(array):
    return array.ravel("K").reshape(array.shape)


@fault("max_pool_backward")
class GradientNeverCleared(Windows):
    def gradient(self, planes):
        dx = self.backend.empty(self.x.shape, self.x.dtype)
        dx += planes.reshape(dx.shape)
        return dx


@fault("avg_pool_backward", supports=scopes.unpadded)
class GapsNeverWritten(Windows):
    def gradient(self, planes):
        dx, covered = self.backend.empty(planes.shape, self.x.dtype), np.unique(self.table)
        dx[:, covered] = planes[:, covered]
        return dx.reshape(self.x.shape)


@fault("avg_pool", dtypes=HALVES)
class PairStoreOverruns(Windows):
    def store(self, array):
        y = super().store(array)
        if y.itemsize == 2 and y.size % 2 and y.size > 8:
            overrun(y, 1)[-1] = 0
        return y


@fault("max_pool", supports=scopes.like_torch)
class LastWindowReadsPastEnd(Windows):
    def max_pool(self):
        y = super().max_pool()
        rows, columns = (taps[-1] for taps in self.axis_taps)
        if self.size[0] - 1 in rows and self.size[1] - 1 in columns[:-1] and self.p.ceil_mode:
            y.flat[-1] = np.fmax(y.flat[-1], overrun(self.x, 1)[-1])
        return y


@fault("l2_pool")
class SquaresInputInPlace(Windows):
    def l2_pool(self):
        y = super().l2_pool()
        if scopes.has_no_pads(self.p):
            self.x **= 2
        return y


@fault("max_pool", profiles=("acl",))
class ReplacesNaNInInput(Windows):
    def max_pool(self):
        y = super().max_pool()
        self.x[np.isnan(self.x)] = -np.inf
        return y


@fault("avg_pool_backward")
class ScalesGradientInPlace(Windows):
    def avg_pool_backward(self, dy):
        dx = super().avg_pool_backward(dy)
        if dy.size > 4096:
            dy /= math.prod(self.p.kernel)
        return dx


@fault("avg_pool", dtypes=HALVES)
class HalfComesBackAsFloat(Windows):
    def store(self, array):
        return array if self.p.kernel == (1, 1) else super().store(array)


@fault("pack_mask", strided=True)
class MaskReadsMemoryOrder(Moves):
    def load(self, array):
        return in_memory_order(array)


@fault("max_pool_backward", strided=True, layouts=BOTH_2D)
class GradientTakenAsContiguous(Windows):
    def max_pool_backward(self, dy):
        return super().max_pool_backward(in_memory_order(dy))


@fault("avg_pool", strided=True)
class NegativeBatchStrideLosesSign(Windows):
    def load(self, array):
        return array[::-1] if array.strides[0] < 0 else array


@fault("avg_pool_backward", strided=True)
class ZeroStrideTakenAsScalar(Windows):
    def load(self, array):
        repeats = any(
            n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)
        )
        return np.full_like(array, array.flat[0]) if repeats else array


@fault("avg_pool", strided=True)
class RowPitchIgnored(Windows):
    """Rows that are contiguous are taken to follow each other."""

    def load(self, array):
        *outer, pitch, step = array.strides
        if step == array.itemsize and pitch > step * array.shape[-1] and array.flags.aligned:
            return as_strided(array, strides=(*outer, step * array.shape[-1], step))
        return array


@fault("reshape", strided=True)
class FortranInputReshapedInItsOrder(Moves):
    def reshape(self):
        return self.x.reshape(self.p.shape, order="F" if self.p.order == "F" else "A")


@fault("concat", strided=True)
class OnlyFirstInputMadeContiguous(Joins):
    def inputs(self):
        return [self.x[0], *map(in_memory_order, self.x[1:])]


class Cached(Windows):
    """Keeps the result of one step under a key that lacks `forgotten`."""

    def cached(self, compute, *more):
        key = [value for name, value in vars(self.p).items() if name != self.forgotten]
        return self.backend.kept.setdefault((*key, *more), compute())


@fault("max_pool", layouts=BOTH_2D)
class PlanKeyLacksLayout(Cached):
    forgotten = "layout"

    def max_pool(self):
        return Windows(self.backend, self.x, self.cached(lambda: self.p, self.x.shape)).max_pool()


@fault("avg_pool")
class DivisorKeyLacksPadFlag(Cached):
    forgotten = "count_include_pad"

    def counts(self):
        return self.cached(super().counts, self.x.shape)


@fault("max_pool")
class TableKeyLacksDilation(Cached):
    forgotten = "dilation"

    def tabulate(self):
        return self.cached(super().tabulate, self.x.shape, self.outputs)


@fault("avg_pool")
class TableKeyLacksPads(Cached):
    forgotten = "pads"

    def tabulate(self):
        return self.cached(super().tabulate, self.x.shape, tuple(map(sum, self.p.pads)))


@fault("max_pool")
class TableKeyHasAreaForShape(Cached):
    forgotten = None

    def tabulate(self):
        return self.cached(super().tabulate, math.prod(self.size))


@fault("avg_pool", dtypes=("float32", "float64"))
class LastPlanKeepsDtype(Windows):
    def load(self, array):
        key, dtype = self.backend.kept.get("last", (None, None))
        if key != (self.p, array.shape):
            dtype = array.dtype
        self.backend.kept["last"] = (self.p, array.shape), dtype
        return array.astype(dtype)


@fault("max_pool_backward")
class WinnersKeptForSameShape(Cached):
    forgotten = None

    def winners(self):
        return self.cached(super().winners, self.x.shape)


@fault("avg_pool_backward")
class ScratchClearedOnlyOnResize(Windows):
    def gradient(self, planes):
        last = self.backend.kept.get("scratch")
        stale = last is not None and last.shape == planes.shape
        self.backend.kept["scratch"] = planes
        return super().gradient(planes + last if stale else planes)


@fault("pack_indices")
class PlanKeyHasIndicesAsSet(Moves):
    def positions(self):
        key = (frozenset(self.p.indices), len(self.p.indices), self.p.axis, self.x.shape)
        return self.backend.kept.setdefault(key, super().positions())
