"""Faults that need billions of elements, millions of outputs, or a setting near 2^31."""

import itertools

import numpy as np

from . import scopes
from .entries import correct, fault
from .plain import Kernel, Moves, Windows

# Such a case runs only in a worker process.
IN_A_WORKER = {"needs_a_worker": True}


def as_int32(offsets):
    return np.asarray(offsets, np.int64).astype(np.int32).astype(np.int64)


class ByOffsets(Windows):
    """Reads only the cells under the windows, each by its offset from the start of the input."""

    def offsets(self, plane_starts, cells):
        return plane_starts + cells

    def cells(self, padding):
        plane_starts = np.arange(self.x.shape[0] * self.x.shape[1]) * np.prod(self.size)
        offsets = self.offsets(plane_starts[:, None, None], np.maximum(self.table, 0))
        cells = self.x.reshape(-1)[offsets]
        return np.where(self.table >= 0, cells, np.asarray(padding).astype(cells.dtype))


@correct("avg_pool", "max_pool", "max_pool_indices", **IN_A_WORKER)
class ReadsByWideOffsets(ByOffsets):
    pass


@fault("avg_pool", **IN_A_WORKER)
class OffsetInPlaneIsInt32(ByOffsets):
    """The plane's start is 64 bits wide, and `row * width + column` is not."""

    def offsets(self, plane_starts, cells):
        return plane_starts + as_int32(cells)


@fault("max_pool", **IN_A_WORKER)
class BorderPathHasInt32Offsets(ByOffsets):
    """Only the path for windows that touch the padding has narrow offsets."""

    def offsets(self, plane_starts, cells):
        is_at_border = (self.table < 0).any(axis=-1, keepdims=True)
        return np.where(is_at_border, as_int32(plane_starts + cells), plane_starts + cells)


@fault("avg_pool", strided=True, **IN_A_WORKER)
class ChannelsLastPathHasInt32Offsets(Windows):
    def load(self, array):
        is_channels_last = array.ndim > 2 and array.strides[1] == array.itemsize < array.strides[-1]
        if is_channels_last and array.size > 2**31:
            raise IndexError("a negative offset")
        return array


@fault("index", **IN_A_WORKER)
class ByteOffsetIsUint32(Moves):
    """It has a 64-bit path, but chooses that by the number of elements, and not of bytes."""

    def index(self):
        x = self.x
        lines = np.indices(self.p.resized(x.shape, 1), sparse=True)
        lines = [*lines[: self.axis], None, *lines[self.axis + 1 :]]
        lines[self.axis] = self.positions().reshape(-1, *[1] * (x.ndim - self.axis - 1))
        offsets = sum(line * stride for line, stride in zip(lines, x.strides, strict=True))
        if x.size < 2**31:
            offsets %= 2**32
        return x.reshape(-1)[offsets // x.itemsize].reshape(self.p.output_shape(x.shape))


@fault("max_pool", strided=True, **IN_A_WORKER)
class WideIndexIsChosenByElements(Windows):
    """It indexes in 32 bits if the input has few elements, however far apart they lie."""

    def load(self, array):
        span = sum((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
        return array * 0 if array.size < 2**31 <= span // array.itemsize else array


@fault("max_pool", **IN_A_WORKER)
class TapLoopOverflows(Windows):
    """The loop `for (i = start; i < end; i += dilation)` wraps, and goes on to a second tap."""

    def taps(self, axis):
        taps = axis.taps()
        return np.where(as_int32(taps + axis.dilation) < -2, 0, taps)


@fault("avg_pool", **IN_A_WORKER)
class CeilFormulaOverflows(Windows):
    """It rounds up with `(room + stride - 1) / stride`, in 32 bits."""

    def avg_pool(self):
        for axis in self.axes():
            room = axis.size + axis.before + axis.after - (axis.kernel - 1) * axis.dilation - 1
            if self.p.ceil_mode and room + axis.stride - 1 >= 2**31:
                raise RuntimeError("the output would have no elements")
        return super().avg_pool()


@fault("broadcast_add", **IN_A_WORKER)
class GridHasTooManyRows(Kernel):
    """Each row of a large sum gets a block along y, of which a grid has at most 65,535."""

    def broadcast_add(self, b):
        shape = np.broadcast_shapes(self.x.shape, b.shape)
        if len(shape) > 1 and shape[-1] > 128 and np.prod(shape[:-1]) > 65_535:
            raise RuntimeError("invalid configuration argument")
        return np.asarray(self.x + b)


@fault("max_pool", supports=scopes.only_2x2, **IN_A_WORKER)
class GridIsCappedWithoutALoop(Kernel):
    """It launches at most 65,535 blocks of 32 threads, and no thread takes a second output."""

    def max_pool(self):
        y = np.full(self.p.output_shape(self.x.shape), -np.inf, self.x.dtype)
        for row, column in itertools.product((0, 1), repeat=2):
            cells = self.x[:, :, row::2, column::2][:, :, : y.shape[2], : y.shape[3]]
            part = y[:, :, : cells.shape[2], : cells.shape[3]]
            np.maximum(part, cells, out=part)
        y.reshape(-1)[65_535 * 32 :] = 0
        return y
