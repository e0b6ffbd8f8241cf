"""Faults in where the windows lie, in what they are divided by, and in fast paths."""

import math
from dataclasses import replace

import numpy as np

from poolcert.reference import Profile
from poolcert.reference.geometry import OVERHANG, PADDING, same_pads

from . import scopes
from .entries import BOTH_2D, EVERY_RANK, fault
from .plain import Windows
from .scopes import has_no_pads, is_shaped


class Changed(Windows):
    """Takes its windows from other parameters, but keeps the right number of them."""

    def axes(self):
        right = self.p.axes(self.x.shape)
        return [self.change(axis, right) for axis in right]


class CountsOverhang(Windows):
    def counts(self):
        whole = np.full(len(self.table), self.table.shape[1])
        return whole if self.p.count_include_pad else super().counts()


@fault("avg_pool")
class OverhangInDivisor(CountsOverhang):
    pass


@fault("avg_pool_backward", supports=scopes.like_torch)
class OverhangInGradient(CountsOverhang):
    pass


@fault("avg_pool", layouts=EVERY_RANK, supports=scopes.like_torch)
class OverhangInDepthOnly(Windows):
    @property
    def axis_taps(self):
        first, *others = (axis.taps() for axis in self.axes())
        return [np.maximum(first, PADDING) if len(others) == 2 else first, *others]


@fault("max_pool", supports=scopes.like_torch)
class WindowPastInputKept(Windows):
    def axes(self):
        return replace(self.p, profile=Profile(last_window="keep")).axes(self.x.shape)


@fault("avg_pool", profiles=("caffe",), supports=scopes.undilated)
class CaffeDropsByAxis(Windows):
    def axes(self):
        dropping = replace(self.p, profile="canonical").axes(self.x.shape)
        keeping = replace(self.p, profile=Profile(last_window="keep")).axes(self.x.shape)
        pairs = zip(dropping, keeping, strict=True)
        return [drop if max(drop.before, drop.after) > 0 else keep for drop, keep in pairs]


@fault("max_pool")
class ShortInputRoundsTowardZero(Windows):
    """In C, room / stride + (room % stride != 0) is one too many for a negative room."""

    def taps(self, axis):
        room = axis.size + axis.before + axis.after - (axis.kernel - 1) * axis.dilation - 1
        return axis._replace(outputs=2).taps() if room < 0 else axis.taps()


@fault("avg_pool", supports=scopes.uncropped)
class PadBeforeEndsDivisor(Changed):
    def change(self, axis, axes):
        return axis._replace(after=axis.before)


@fault("max_pool", layouts=BOTH_2D)
class StrideOfHeightForWidth(Changed):
    def change(self, axis, axes):
        return axis._replace(stride=axes[0].stride)


@fault("max_pool_backward", layouts=EVERY_RANK, supports=scopes.like_torch)
class DilationOfHeightForDepth(Changed):
    def change(self, axis, axes):
        is_depth = len(axes) == 3 and axis is axes[0]
        return axis._replace(dilation=axes[1].dilation) if is_depth else axis


@fault("max_pool", supports=scopes.uncropped)
class PadsReadInWrongOrder(Windows):
    """As onnx.reference does where strides and dilations are 1."""

    def axes(self):
        if max(*self.p.stride, *self.p.dilation) > 1:
            return super().axes()
        pads = tuple(zip(*self.p.pads, strict=True))
        return replace(self.p, pads=pads, auto_pad=None).axes(self.x.shape)


@fault("avg_pool")
class OverhangSharedByBothEnds(Changed):
    def change(self, axis, axes):
        overhang = (axis.taps()[-1] == OVERHANG).sum()
        return axis._replace(before=axis.before + overhang // 2)


@fault("max_pool", supports=scopes.like_torch)
class ClampedStartShiftsTaps(Windows):
    def taps(self, axis):
        first = np.arange(axis.outputs)[:, None] * axis.stride - axis.before
        taps = np.maximum(first, 0) + np.arange(axis.kernel) * axis.dilation
        stop = np.minimum(first + (axis.kernel - 1) * axis.dilation + 1, axis.size)
        return np.where(taps < stop, taps, PADDING)


@fault("avg_pool")
class DilatedOverhangRoundsDown(Windows):
    def counts(self):
        if not self.p.count_include_pad:
            return super().counts()
        counts = np.ones(1, int)
        for axis in self.axes():
            room = axis.padded_stop + axis.before - np.arange(axis.outputs) * axis.stride
            whole = room > (axis.kernel - 1) * axis.dilation
            counts = np.outer(counts, np.where(whole, axis.kernel, room // axis.dilation)).ravel()
        return counts


@fault("max_pool")
class SameIgnoresDilation(Changed):
    def change(self, axis, axes):
        if not self.p.auto_pad:
            return axis
        before, after = same_pads(axis.size, axis.kernel, axis.stride, 1, self.p.auto_pad)
        return axis._replace(before=before, after=after)


@fault("avg_pool")
class SamePadGoesNegative(Changed):
    def change(self, axis, axes):
        reach = (axis.outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1
        total = reach - axis.size
        return axis._replace(before=int(total / 2)) if self.p.auto_pad and total < 0 else axis


@fault("avg_pool", profiles=("genix",), supports=scopes.undilated)
class CroppedEndIsRead(Changed):
    def change(self, axis, axes):
        return axis._replace(after=max(axis.after, 0))


@fault("max_pool_indices")
class IndicesCountFromCrop(Windows):
    def winners(self):
        winners = super().winners()
        return np.where(winners < 0, -1, winners - self.axes()[-1].start)


@fault("avg_pool")
class EmptyWindowIsNaN(Windows):
    def mean(self, totals):
        return totals / self.counts()


@fault("avg_pool_backward", layouts=BOTH_2D, supports=scopes.like_torch)
class ChannelsLastCountsPadding(Windows):
    def counts(self):
        return (self.table >= PADDING).sum(-1) if self.p.layout == "BHWC" else super().counts()


@fault("max_pool_indices", layouts=("BCHW", "BHWC", "BWHC"))
class IndicesInMemoryOrder(Windows):
    def pooled_axes(self):
        # Nothing gives the swap away but the indices when the two axes are alike.
        alike = len(set(self.p.axes(self.x.shape))) == 1
        return sorted(super().pooled_axes()) if alike else super().pooled_axes()


@fault("lp_pool", supports=scopes.undilated)
class LpRescalesOverhang(Windows):
    def total(self, cells):
        return cells.sum(-1) * (self.table.shape[1] / (self.table >= PADDING).sum(-1))


@fault("avg_pool", supports=scopes.undilated)
class GlobalPathIgnoresPads(Windows):
    def avg_pool(self):
        if self.p.kernel == self.size and self.outputs == (1, 1) and min(self.size) > 1:
            return self.output(self.planes(self.x).mean(-1))
        return super().avg_pool()


@fault("max_pool")
class CopiesWhenShapeIsKept(Windows):
    def max_pool(self):
        if self.p.kernel == (1, 1) and self.outputs == self.size and min(self.size) > 1:
            return self.x.copy()
        return super().max_pool()


@fault("max_pool", dtypes=("float32", "float16"), layouts=BOTH_2D)
class Path2x2IgnoresDilation(Changed):
    def change(self, axis, axes):
        fast = self.p.kernel == self.p.stride == (2, 2) and has_no_pads(self.p)
        return axis._replace(dilation=1) if fast else axis


@fault("avg_pool", profiles=("genix",), supports=scopes.undilated)
class Genix2x2SkipsPadding(Windows):
    def avg_pool(self):
        y = super().avg_pool()
        if self.p.kernel == self.p.stride == (2, 2):
            skipped = (self.table < 0).all(-1).reshape(self.outputs)
            return np.where(skipped, self.backend.empty(y.shape, y.dtype), y)
        return y


@fault("max_pool")
class Path3x3MissesLastColumn(Windows):
    """Only the vector loop's tail is at fault, and only wide rows take that loop."""

    def tabulate(self):
        table, width = super().tabulate(), self.size[1]
        if is_shaped(self.p, 3, 2) and width > 32 and self.outputs[1] % 4 == 2:
            return np.where((table >= 0) & (table % width == width - 1), PADDING, table)
        return table


@fault("avg_pool", layouts=BOTH_2D)
class Path3x3AssumesTwoRows(Windows):
    def counts(self):
        fast = is_shaped(self.p, 3, 1, 1) and not self.p.count_include_pad and self.size[1] >= 4
        return super().counts() * (2 if fast and self.size[0] == 1 else 1)


@fault("max_pool", layouts=BOTH_2D)
class Path5x5SkipsCorner(Windows):
    def tabulate(self):
        table = super().tabulate()
        return table[:, :-1] if is_shaped(self.p, 5, 1, 2) else table


@fault("avg_pool", dtypes=("float32", "float16"), layouts=BOTH_2D)
class Path7x7HasShortConstant(Windows):
    def mean(self, totals):
        fast = self.p.kernel == self.size == (7, 7) and has_no_pads(self.p)
        return totals * np.float32(0.0204) if fast else super().mean(totals)


@fault("max_pool", layouts=EVERY_RANK)
class Path2x2x2SkipsCorner(Windows):
    def tabulate(self):
        table = super().tabulate()
        fast = self.p.kernel == self.p.stride == (2, 2, 2) and has_no_pads(self.p)
        return table[:, :-1] if fast and max(self.p.dilation) == 1 else table


@fault("avg_pool_backward")
class TiledPathForgetsRemainder(Windows):
    """Where windows tile the plane, the cells past the last one get its gradient."""

    def spread(self, shares):
        tiled = self.p.kernel == self.p.stride and scopes.unpadded(None, self.p, None, None)
        if not tiled or min(self.p.kernel) < 3:
            return super().spread(shares)
        rows, columns = (
            np.minimum(np.arange(a.size) // a.kernel, a.outputs - 1) for a in self.axes()
        )
        return shares.reshape(-1, *self.outputs)[:, rows[:, None], columns]


@fault("max_pool", supports=scopes.only_2x2)
class Only2x2DropsOddCorner(Windows):
    def tabulate(self):
        table = super().tabulate()
        if self.p.ceil_mode and math.prod(self.size) % 2 and min(self.size) > 8:
            table[-1] = table[-2]
        return table


@fault("max_pool", layouts=("BHWC",), supports=scopes.only_3x3)
class Only3x3PadsLastBlockWithZero(Windows):
    def cells(self, padding):
        cells = super().cells(padding)
        if self.x.shape[-1] % 8 == 0 and self.size[0] % 2 and self.size[1] > 16:
            cells[:, -1] = super().cells(0)[:, -1]
        return cells
