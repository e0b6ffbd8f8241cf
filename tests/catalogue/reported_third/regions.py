"""Reported faults of the ROI pools and of the adaptive maximum's indices."""

import math

import numpy as np

from ..entries import EVERY_RANK, fault
from ..reported_later.broadcasts import in_memory_order
from .plain_regions import Regions


@fault("adaptive_max_pool_indices", dtypes=("float16",), layouts=EVERY_RANK)
class HalfPoolKeepsIndexInInt16(Regions):
    """In float16, the index of the last of 65536 cells is wrong (pytorch/pytorch#159936).

    The assumed cause is an index as wide as the value, which wraps from 32768 on.
    """

    def positions(self):
        return super().positions().astype(np.int16)


@fault("adaptive_max_pool_indices", layouts=EVERY_RANK)
class AdaptiveEdgesComputedInFloat32(Regions):
    """A window's ends come from a float32 quotient, which can be a cell off once the two sizes
    have a product above 2**24 (pytorch/pytorch#84010).
    """

    def edges(self, cells, bins):
        steps = (np.arange(bins + 1) * cells).astype(np.float32) / np.float32(bins)
        return np.floor(steps[:-1]).astype(int), np.ceil(steps[1:]).astype(int)


@fault("roi_max_pool")
class CornersRoundHalvesToEven(Regions):
    """Two implementations disagree at a scale of 0.5 (pytorch/vision#923).

    The assumed cause is that the one in Python rounds a corner on a half to even.
    """

    def rounded(self, span):
        return np.rint(span)


@fault("roi_max_pool")
class BinsSmallerThanACellAreEmpty(Regions):
    """The CPU kernel differs from the GPU's if a bin is smaller than a cell
    (smallcorgi/Faster-RCNN_TF#58). Such a bin's end is taken to be rounded down, which gives 0.
    """

    def edges(self, cells, bins):
        starts, stops = super().edges(cells, bins)
        return starts, np.arange(1, bins + 1) * cells // bins if cells < bins else stops


@fault("roi_max_pool_backward")
class GradientVisitsOneBoxPerItem(Regions):
    """The gradient's loop over boxes ends at the batch size (neuleaf/faster-rcnn-cpu#2)."""

    def regions(self, boxes):
        return super().regions(boxes)[: len(self.planes)]


@fault("roi_align", "roi_align_backward")
class AlignedBoxWidenedToOneCell(Regions):
    """A box smaller than a cell is widened to one, also with `aligned` (pytorch/vision#2438)."""

    def start_and_length(self, span):
        start, length = super().start_and_length(span)
        return start, max(length, 1.0)


@fault("roi_align")
class EmptyAlignedBoxDividesByZero(Regions):
    """An aligned box of no size has no adaptive samples, and their mean is NaN. A review of
    pytorch/vision#1908 found this.
    """

    def divisor(self, grid):
        return self.real(math.prod(grid))


@fault("roi_align")
class OneSampleCountServesBothAxes(Regions):
    """The adaptive number of samples may differ between the axes, but one is used for both
    (openvinotoolkit/openvino#24429). It is taken to be that of W.
    """

    def grid(self, bin_sizes):
        return [super().grid(bin_sizes)[1]] * 2


@fault("roi_align")
class SampleBeyondLastCellFadesToZero(Regions):
    """Interpolation at the plane's boundary is wrong (VeriSilicon/TIM-VX#434).

    A sample after the last cell's centre is assumed to be mixed with 0, not held at that cell.
    """

    def neighbours(self, points, cells):
        sides, (low, high) = super().neighbours(points, cells)
        return sides, (low * np.minimum(cells - points, 1), high)


@fault("roi_align_backward")
class EachThreadGroupRepeatsLaterOutputs(Regions):
    """A loop over dy steps by one group of threads, not by the whole grid, so an output is added
    once by each group up to its own (pytorch/vision#9510). Groups of 512 are assumed.
    """

    def gradient(self, step, boxes, dy):
        repeats = np.arange(dy.size).reshape(dy.shape) // 512 + 1
        return super().gradient(step, boxes, dy * repeats)


@fault("roi_align_backward", strided=True)
class RoiGradientReadsDyAsContiguous(Regions):
    """The strides of dy are ignored (open-mmlab/mmcv#737)."""

    def gradient(self, step, boxes, dy):
        return super().gradient(step, boxes, dy if dy.flags.c_contiguous else in_memory_order(dy))


@fault("roi_align_backward")
class RoiGradientStartsFromStaleBuffer(Regions):
    """dx is added to without being cleared (PaddlePaddle/Paddle#18728).

    Fresh memory is taken to hold zeros, and the last call's to be reused if the shape is the same.
    """

    def blank_gradient(self):
        kept = self.backend.kept
        if "dx" not in kept or kept["dx"].shape != self.planes.shape:
            kept["dx"] = super().blank_gradient()
        return kept["dx"]
