"""Reported faults of quantised pooling."""

import numpy as np

from .. import scopes
from ..entries import fault
from ..quantized import Stored, same_units


def like_tflite(op, p, shapes, dtype):
    """Whether units are kept, and the windows are dense and divide by their real cells."""
    pads_count = op == "quantized_avg_pool" and p.count_include_pad and not scopes.has_no_pads(p)
    call = op, p, shapes, dtype
    dense = scopes.undilated(*call) and scopes.uncropped(*call)
    return same_units(*call) and dense and not pads_count


def like_quantized_torch(op, p, shapes, dtype):
    return p.keeps_units and scopes.like_torch(op, p, shapes, dtype)


class StoredSums(Stored):
    """Adds the stored values of the real cells, and takes the zero point off afterwards."""

    def totals(self):
        return self.total(self.cells(0)) - self.p.zero_point * (self.table >= 0).sum(-1)


@fault("quantized_avg_pool", dtypes=("uint8",), layouts=("BHWC",), supports=like_tflite)
class OptimisedByteMeanWrapsOnLargeWindow(StoredSums):
    """The optimised uint8 mean is wrong in a segmentation model (tensorflow/tensorflow#23598).

    The assumed cause is an unsigned sum of 16 bits, which the model's large window overflows.
    """

    def total(self, cells):
        return cells.sum(-1) % 2**16


@fault("quantized_avg_pool", dtypes=("int8", "int16"), layouts=("BHWC",), supports=like_tflite)
class PrescaledSumOverflowsInt32(StoredSums):
    """Cells are multiplied by the window's size to make the pool's division exact, in an int32
    that int16 inputs overflow (apache/tvm#20298, in review).
    """

    def total(self, cells):
        taps, exact = cells.shape[-1], cells.sum(-1)
        if self.x.dtype != np.int16:
            return exact
        return (exact * taps).astype(np.int32).astype(np.int64) // taps


@fault(
    "quantized_avg_pool", dtypes=("uint8",), layouts=("BCW", "BCHW"), supports=like_quantized_torch
)
class QuantizedCeilMeanCrashesOnShortInput(Stored):
    """In ceil mode, an input shorter than the window crashes the mean (pytorch/pytorch#77511)."""

    def taps(self, axis):
        if axis.kernel > axis.before + axis.size + axis.after:
            raise RuntimeError("the kernel read outside its input")
        return axis.taps()


@fault("quantized_max_pool", dtypes=("int8",), layouts=("BHWC",), supports=like_tflite)
class VectorMaximumSkipsLowerClamp(Stored):
    """The result is clamped from above only (ARM-software/CMSIS_5#1131)."""

    def limits(self):
        return self.floor(), super().limits()[1]


@fault("quantized_max_pool", dtypes=("int8", "uint8"), supports=like_tflite)
class Signed2x2MaximumFailsOnNarrowRows(Stored):
    """The signed 2x2 path is wrong on rows of under 7 cells (ARM-software/ComputeLibrary#924).

    The cause is not given. Such rows are assumed to leave out each window's second row.
    """

    def cells(self, padding):
        cells = super().cells(padding)
        if self.x.dtype == np.int8 and scopes.is_shaped(self.p, 2, 2) and self.size[1] < 7:
            return cells[..., :2]
        return cells
