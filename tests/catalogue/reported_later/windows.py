"""Reported faults of sliding and adaptive windows."""

import numpy as np

from poolcert.reference.geometry import OVERHANG, span

from .. import scopes
from ..entries import EVERY_RANK, fault
from ..plain import AdaptiveWindows, Windows
from ..reported.windows import TENSTORRENT


def pads_within_half_a_span(op, p, shapes, dtype):
    axes = zip(p.pads, p.kernel, p.dilation, strict=True)
    return all(0 <= before == after <= span(k, d) // 2 for (before, after), k, d in axes)


@fault("max_pool", supports=scopes.like_torch)
class RowTailOf3x3DropsEdgeColumn(Windows):
    """Unpadded 3x3 windows at stride 2 miss the input's last column (PaddlePaddle/Anakin#210).

    The cause is not given. The report has rows of 30 outputs, so the code for those left over after
    whole vectors of four is assumed.
    """

    def cells(self, padding):
        cells, width, outputs = super().cells(padding), self.size[1], self.outputs[1]
        if scopes.is_shaped(self.p, 3, 2) and width % 2 and outputs > 4 and outputs % 4:
            cells[:, self.table % width == width - 1] = padding
        return cells


@fault("max_pool", supports=scopes.like_torch, **TENSTORRENT)
class BlockShardsOfLargeWindowHoldJunk(Windows):
    """With block sharding, windows larger than 4x4 mix in junk (tenstorrent/tt-metal#14249).

    Block sharding is assumed from the report's 512 channels up, and junk in one channel of 32.
    """

    def max_pool(self):
        y = super().max_pool()
        if min(self.p.kernel) > 4 and y.shape[-1] >= 512:
            y[..., 31::32] = 3e38
        return y


@fault("max_pool", "max_pool_indices", layouts=EVERY_RANK, supports=scopes.uncropped)
class DilatedWindowRestartsAtFirstCell(Windows):
    """A window that starts in the padding steps from cell 0, which puts dilated taps on the wrong
    cells (microsoft/onnxruntime#29637).
    """

    def taps(self, axis):
        starts = np.arange(axis.outputs)[:, None] * axis.stride - axis.before
        stops = np.minimum(starts + span(axis.kernel, axis.dilation), axis.size)
        taps = np.maximum(starts, 0) + np.arange(axis.kernel) * axis.dilation
        return np.where(taps < stops, taps, OVERHANG)


@fault("max_pool_indices", layouts=EVERY_RANK, supports=scopes.like_torch)
class VolumeIndicesKeepStaleHighBytes(Windows):
    """In 3D, only the low four bytes of an index are written (pytorch/pytorch#1197).

    The high bytes are taken to hold 1.
    """

    def winners(self):
        winners = super().winners()
        return winners % 2**32 + 2**32 if len(self.size) == 3 else winners


@fault("max_pool", layouts=EVERY_RANK, supports=pads_within_half_a_span)
class PadLimitForgetsDilation(Windows):
    """A pad is checked against half the kernel, and not half its span (pytorch/pytorch#154395)."""

    def taps(self, axis):
        if axis.before > axis.kernel // 2:
            raise RuntimeError("the pad is more than half the kernel")
        return axis.taps()


@fault("avg_pool_backward", supports=scopes.like_torch)
class CeilGradientDividesByWholeKernel(Windows):
    """When padding counts, the gradient counts overhang too (tracel-ai/burn#5604)."""

    def counts(self):
        if self.p.count_include_pad:
            return np.full(len(self.table), self.table.shape[1])
        return super().counts()


@fault("lp_pool", layouts=EVERY_RANK, supports=scopes.uncropped)
class FirstNormIsASignedSum(Windows):
    """At norm 1, the cells are added with their signs (apache/tvm#7245)."""

    def norms(self, order):
        return self.total(self.cells(0)) if order == 1 else super().norms(order)


@fault("adaptive_max_pool")
class AdaptiveMaxRunsAsOnePlainPool(AdaptiveWindows):
    """One kernel and stride stand in for windows of varying size, and an axis that should grow
    has the wrong length (pytorch/pytorch#190064). That length is taken to be the input's.
    """

    def bounds(self, windows, n, m):
        if m > n:
            return np.arange(n), np.arange(n) + 1
        stride = n // m
        kernel = n - (m - 1) * stride
        return windows * stride, windows * stride + kernel


@fault("adaptive_avg_pool", "adaptive_max_pool", **TENSTORRENT)
class GrowingAdaptiveAxisDividesByZero(AdaptiveWindows):
    """The stride is the input's size over the output's, rounded down, and is then divided by
    (tenstorrent/tt-metal#57353).
    """

    def bounds(self, windows, n, m):
        if n // m == 0:
            raise RuntimeError("division by a stride of zero")
        return super().bounds(windows, n, m)
