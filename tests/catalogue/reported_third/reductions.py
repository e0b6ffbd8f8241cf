"""Reported faults of the reductions."""

import numpy as np

from ..entries import fault
from .plain_arrays import Rows, quiet


def leading(values, size):
    """Return a buffer of `size` zeros, with as many of the values as fit at its start."""
    return np.pad(np.ravel(values), (0, size))[:size]


@fault("sum_axes", dtypes=("float32", "int64"))
class UnitLastAxisSumsWholeArray(Rows):
    """A sum over a last axis of size 1 puts the whole array's sum into the first output, and 0
    into the others (pydata/numexpr#79). The report's rank, 2, is taken to matter.
    """

    def total(self, rows):
        if self.x.shape[1:] == (1,) and self.axes == (1,):
            return leading(rows.sum(), len(rows))
        return super().total(rows)


@fault("sum_axes")
class LaterAxesAllShiftDown(Rows):
    """Axes go one at a time, and each lowers all later ones by 1, even those that lie before it
    (bh107/bohrium#48). Negative axes are taken to be resolved first.
    """

    @quiet
    def sum_axes(self):
        axes = tuple(axis % self.x.ndim for axis in self.p.axes)
        if axes == self.axes or self.p.keepdims:
            return super().sum_axes()
        y = self.x.astype(np.float64)
        for done, axis in enumerate(axes):
            y = y.sum((axis - done) % y.ndim)
        return self.stored(y)


@fault("sum_axes")
class NegativeAxisCountsFromSqueezedRank(Rows):
    """If all axes after the fourth have size 1 they are dropped, and a negative axis then counts
    from the wrong end (pytorch/pytorch#132732). Outputs that are not written hold 0.
    """

    def total(self, rows):
        if set(self.x.shape[4:]) != {1} or min(self.p.axes) >= 0:
            return super().total(rows)
        if min(self.p.axes) < -4:
            raise RuntimeError("dimension out of range")
        axes = tuple({axis % 4 for axis in self.p.axes if axis < 4})
        return leading(self.x.reshape(self.x.shape[:4]).sum(axes, np.float64), len(rows))


@fault("sum_axes", dtypes=("float16",))
class OuterAxisAccumulatesInFloat16(Rows):
    """A float16 sum along an outer axis rounds after every addition, so a sum of ones stops at
    2048. Along the last axis it is right (numpy/numpy#15785).
    """

    def total(self, rows):
        if self.x.ndim - 1 in self.axes or not self.cells:
            return super().total(rows)
        return np.add.accumulate(rows.astype(np.float16), 1)[:, -1]


@fault("sum_axes", dtypes=("int32", "int64"))
class IntegerSumPassesThroughFloat32(Rows):
    """Integers are cast to float32 for cuDNN's reduction, which loses all bits after the 24th
    (microsoft/onnxruntime#28681). The fix is about ReduceL2, and sums are taken to share its code.
    """

    def total(self, rows):
        return rows.astype(np.float32).sum(1).astype(np.int64)


@fault("mean_axes", dtypes=("float16",))
class MeanStoresItsSumAsFloat16(Rows):
    """The sum is stored before it is divided, so above 65504 a mean that fits is infinite
    (tracel-ai/burn#4769).
    """

    def total(self, rows):
        total = super().total(rows)
        return np.where(np.isinf(total.astype(np.float16)), total * np.inf, total)


@fault("max_axes", "min_axes", dtypes=("bfloat16",))
class TilePaddingOfZerosJoinsExtreme(Rows):
    """The last two axes are padded with zeros to tiles of 32, and a zero can win
    (tenstorrent/tt-metal#12936).
    """

    def extreme(self, rows, pick):
        y = super().extreme(rows, pick)
        padded = any(self.x.shape[axis] % 32 for axis in self.axes if axis >= self.x.ndim - 2)
        return pick(y, 0) if padded else y


@fault("argmax_axis")
class UnitAxisArgmaxGivesThreadOffset(Rows):
    """From 32768 elements on, an argmax over a last axis of size 1 gives the offset of each
    thread's chunk in place of 0 (pytorch/pytorch#38922). Two threads are assumed.
    """

    def winner(self, rows):
        if self.cells == 1 and self.axes == (self.x.ndim - 1,) and len(rows) >= 32768:
            chunk = -(-len(rows) // 2)
            return np.arange(len(rows)) // chunk * chunk
        return super().winner(rows)


@fault("argmax_axis", dtypes=("float16",))
class ArgmaxPositionHeldInFloat16(Rows):
    """Positions above 2048 are rounded, and those above 65504 become the largest int64
    (apache/mxnet#19362). The report's numbers are those of a position held in the input's type.
    """

    def winner(self, rows):
        held = super().winner(rows).astype(np.float16)
        return np.where(np.isinf(held), 2**63 - 1, np.nan_to_num(held).astype(np.int64))


@fault("argmax_axis")
class ArgmaxOfMinusInfinityIsSentinel(Rows):
    """A last axis of two or more cells, all -inf, gives the largest int32
    (microsoft/onnxruntime#31161).
    """

    def winner(self, rows):
        if self.cells < 2 or self.axes != (self.x.ndim - 1,):
            return super().winner(rows)
        return np.where((rows == -np.inf).all(1), 2**31 - 1, super().winner(rows))


@fault("sum_axes_backward", "mean_axes_backward", "max_axes_backward", "min_axes_backward")
class GradientOfKeptFullReductionFails(Rows):
    """With `keepdims` and every axis reduced, the gradient fails on a mismatch of dimensions
    (PaddlePaddle/Paddle#23455). It is taken to expect a dy of rank 1.
    """

    def spread(self, dy, winners=None, divisor=1):
        if self.p.keepdims and len(self.axes) == self.x.ndim > 1:
            raise RuntimeError("the dimensions of dy do not match")
        return super().spread(dy, winners, divisor)
