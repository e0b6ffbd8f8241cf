"""Faults in the ops that move data."""

import ml_dtypes
import numpy as np

from .entries import HALVES, fault
from .plain import Joins, Moves

EVERY_TYPE = (*HALVES, "float64", "int8", "uint8", "int32", "int64", "bool")


class Overwrites(Moves):
    def accumulate(self, y, where, rows):
        y[where] = rows


@fault("index_backward")
class GatherGradientOverwrites(Overwrites):
    pass


@fault("pack_indices_backward", profiles=("diffstruc",))
class DiffstrucGradientOverwrites(Overwrites):
    pass


@fault("pack_mask_backward", profiles=("diffstruc",))
class DiffstrucNoMaskNoGradient(Moves):
    def pack_mask_backward(self, dy):
        return np.zeros_like(dy) if self.p.mask is None else super().pack_mask_backward(dy)


@fault("unpack_indices", profiles=("diffstruc",))
class FirstDuplicateWins(Moves):
    def accumulate(self, y, where, rows):
        y[(*where[:-1], where[-1][::-1])] = np.flip(rows, self.axis)


@fault("unpack_indices")
class DuplicatesSoughtBeforeWrapping(Moves):
    def accumulate(self, y, where, rows):
        if len(set(self.p.indices)) == len(self.p.indices):
            y[where] = rows
        else:
            np.add.at(y, where, rows)


@fault("pack_indices_backward")
class OnlyAdjacentDuplicatesAdd(Moves):
    def accumulate(self, y, where, rows):
        if len(where[-1]) > 32 and (np.diff(where[-1]) != 0).all():
            y[where] = rows
        else:
            np.add.at(y, where, rows)


@fault("index_backward", dtypes=HALVES)
class DuplicatesAddInHalf(Moves):
    def load(self, array):
        return array


@fault("index_backward")
class DuplicatesCountedInEightBits(Moves):
    def accumulate(self, y, where, rows):
        np.add.at(y, where, rows)
        y[(*where[:-1], np.flatnonzero(np.bincount(where[-1]) > 255))] = 0


@fault("index")
class NegativeIndexClamped(Moves):
    def positions(self):
        return np.maximum(np.asarray(self.p.indices, np.int64), 0)


@fault("index")
class MinusLengthIsOutOfRange(Moves):
    def positions(self):
        if self.length > 1 and (np.asarray(self.p.indices) == -self.length).any():
            raise IndexError("index out of range")
        return super().positions()


@fault("index")
class ScalarIndexKeepsAxis(Moves):
    def positions(self):
        return np.atleast_1d(super().positions())


@fault("index")
class NoIndicesIsAnError(Moves):
    def positions(self):
        return np.minimum(super().positions(), super().positions().max())


@fault("pack_indices")
class RunJudgedByItsEnds(Moves):
    """Indices whose ends are those of a run are copied as one block."""

    def positions(self):
        positions = super().positions()
        is_run = len(positions) > 3 and positions[-1] - positions[0] == len(positions) - 1
        return positions[0] + np.arange(len(positions)) if is_run else positions


@fault("pack_indices")
class PositionInSixteenBits(Moves):
    def positions(self):
        return super().positions() % 65536


@fault("pack_indices")
class GatherByOneHotProduct(Moves):
    def pack_indices(self):
        return self.index() + (self.x * 0).sum(self.axis, keepdims=True)


@fault("reverse_index")
class ScatterWrapsByInputLength(Moves):
    def positions(self):
        indices = np.asarray(self.p.indices, np.int64)
        return np.where(indices < 0, indices + self.length, indices)


@fault("reverse_index")
class GatherTailNeverZeroed(Moves):
    def reverse_index(self):
        y = super().reverse_index()
        return self.backend.empty(y.shape, y.dtype) if self.p.gather and not self.p.indices else y


@fault("index", dtypes=("float32", "int32"))
class IntegersThroughBfloat16(Moves):
    def load(self, array):
        return array.astype(ml_dtypes.bfloat16) if array.dtype == np.int32 else array


@fault("strided_slice", dtypes=EVERY_TYPE)
class Int64ThroughDouble(Moves):
    def load(self, array):
        return array.astype(np.float64)


@fault("slice_left", dtypes=EVERY_TYPE)
class WordCopyDropsLastBytes(Moves):
    def store(self, array):
        y = super().store(array)
        if y.nbytes > 64:
            y.reshape(-1).view(np.uint8)[y.nbytes // 4 * 4 :] = 0
        return y


@fault("slice_right")
class CountZeroKeepsAll(Moves):
    def slice_right(self):
        return self.take(self.x, np.arange(self.length)[-self.p.count :])


@fault("rtrim")
class RankFiveLosesAnAxis(Moves):
    def load(self, array):
        return np.broadcast_to(array[:1], array.shape) if array.ndim > 4 else array


@fault("slice_left")
class AxisBelowMinusOneIsLast(Moves):
    @property
    def axis(self):
        return self.p.axis if self.p.axis >= 0 else self.x.ndim - 1


@fault("strided_slice")
class BackwardSliceStopsAtZero(Moves):
    def positions(self):
        positions = super().positions()
        clamped = self.p.step < 0 and self.p.stop is not None
        return positions[positions > 0] if clamped else positions


@fault("strided_slice")
class SliceEndInThirtyTwoBits(Moves):
    """Exporters write the largest int64 for an open end."""

    def positions(self):
        stop = self.p.stop and (self.p.stop + 2**31) % 2**32 - 2**31
        return np.arange(self.length)[self.p.start : stop : self.p.step]


@fault("strided_slice_backward")
class BackwardStepGradientNotReversed(Moves):
    def positions(self):
        return np.sort(super().positions()) if self.p.step < -1 else super().positions()


@fault("unpack_mask")
class UnpackByProduct(Moves):
    def unpack_mask(self):
        if self.p.mask is None or not self.length:
            return super().unpack_mask()
        mask = np.reshape(self.p.mask, (-1, *[1] * (self.x.ndim - self.axis - 1)))
        return self.take(self.x, np.maximum(np.cumsum(self.p.mask) - 1, 0)) * mask


@fault("pack_mask")
class AllFalseTakenAsNoMask(Moves):
    def kept(self, length):
        return super().kept(length) if any(self.p.mask or ()) else np.arange(length)


@fault("pack_mask")
class EmptyMaskWordEndsScan(Moves):
    def kept(self, length):
        kept = super().kept(length)
        gaps = np.flatnonzero(np.diff(kept // 32, prepend=-1) > 1)
        kept[gaps[0] if len(gaps) else len(kept) :] = 0
        return kept


@fault("pack_mask")
class FullMaskWordCountsAsNone(Moves):
    def kept(self, length):
        kept = super().kept(length)
        mixed = len(kept) < length
        return kept[np.bincount(kept // 64)[kept // 64] < 64] if mixed else kept


@fault("reshape")
class ZeroCopiesInputSize(Moves):
    def reshape(self):
        sizes = [*self.x.shape, *[0] * len(self.p.shape)]
        shape = [new or old for new, old in zip(self.p.shape, sizes, strict=False)]
        return self.x.reshape(shape, order=self.p.order)


@fault("reshape_backward")
class GradientIgnoresFortranOrder(Moves):
    def reshape_backward(self, dy):
        return dy.reshape(self.x.shape)


@fault("reshape")
class FortranOrderSwapsOnlyEnds(Moves):
    def reshape(self):
        if self.p.order == "C" or self.x.ndim < 2:
            return super().reshape()
        return self.x.swapaxes(0, -1).ravel().reshape(self.p.shape, order="F")


@fault("broadcast_to")
class BroadcastRepeatsFlatInput(Moves):
    def broadcast_to(self):
        return np.resize(self.x, self.p.shape)


@fault("broadcast_to_backward")
class SeparateAxesSummedAsOneBlock(Moves):
    def load(self, array):
        axes = self.repeated_axes()
        if len(axes) < 3:
            return array
        block = range(axes[0], axes[0] + len(axes))
        return np.moveaxis(array.reshape(np.moveaxis(array, axes, block).shape), block, axes)


@fault("broadcast_to_backward")
class EmptyGradientNeverCleared(Moves):
    def broadcast_to_backward(self, dy):
        unwritten = self.backend.empty(self.x.shape, self.x.dtype)
        return super().broadcast_to_backward(dy) if dy.size else unwritten


@fault("concat")
class EmptyInputEndsConcat(Joins):
    def inputs(self):
        sizes = [x.size for x in self.x]
        return self.x[: [*sizes, 0].index(0)]


@fault("concat")
class ConcatTakes32Inputs(Joins):
    def inputs(self):
        return self.x[:32]


@fault("concat")
class ConcatBatchesOf128Restart(Joins):
    def offsets(self):
        offsets = super().offsets()
        return offsets - offsets[np.arange(len(offsets)) // 128 * 128]


@fault("concat")
class ConcatOffsetInSixteenBits(Joins):
    def offsets(self):
        return super().offsets() % 65536


@fault("concat_backward")
class EqualEndsMeanEqualParts(Joins):
    def offsets(self):
        alike = self.x[0].shape == self.x[-1].shape
        offsets = super().offsets()
        even = alike and offsets[-1] == len(self.x) * offsets[1]
        return np.arange(len(self.x)) * offsets[1] if even else offsets


@fault("concat_backward")
class EmptyInputGetsNoGradient(Joins):
    def inputs(self):
        return [x for x in self.x if x.size]
