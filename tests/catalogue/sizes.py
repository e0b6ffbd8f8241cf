"""Faults that need a size: vector tails, tiles, and the limits of types and of hardware."""

import numpy as np

from poolcert.reference.geometry import PADDING

from . import scopes
from .entries import BOTH_2D, EVERY_RANK, fault
from .plain import Windows


class Skips(Windows):
    """Leaves at zero the part of a channels-first result that `skipped` names."""

    def store(self, array):
        first = np.moveaxis(array, self.p.layout.index("C"), 1)
        first[self.skipped(*first.shape)] = 0
        return super().store(array)


@fault("avg_pool", layouts=("BHWC",))
class PartialChannelTile(Skips):
    def skipped(self, batch, channels, height, width):
        return np.s_[:, max(channels // 32 * 32, 32) :]


@fault("max_pool", layouts=("BHWC",), supports=scopes.channels_in_16s)
class HalfTileOfAlignedChannels(Skips):
    def skipped(self, batch, channels, height, width):
        return np.s_[:, max(channels // 32 * 32, 32) :]


@fault("max_pool", layouts=BOTH_2D)
class ChannelTailOfFive(Skips):
    """One arm of the switch on the remainder lacks a store."""

    def skipped(self, batch, channels, height, width):
        tail = self.p.layout == "BHWC" and channels > 16 and channels % 8 == 5
        return np.s_[:, channels - tail :]


@fault("avg_pool")
class RowTailOfThree(Skips):
    def skipped(self, batch, channels, height, width):
        return np.s_[..., width - (width > 16 and width % 16 == 3) :]


@fault("avg_pool")
class FullRowTileIsEmpty(Skips):
    """The last tile's length is taken as width % 128."""

    def skipped(self, batch, channels, height, width):
        return np.s_[..., width - 128 * (width % 128 == 0) :]


@fault("avg_pool_backward")
class CornerTileSkipped(Skips):
    def skipped(self, batch, channels, height, width):
        return np.s_[..., max(height // 32 * 32, 32) :, max(width // 32 * 32, 32) :]


@fault("max_pool", layouts=("BHWC",))
class ChannelBlocksShareBatch(Skips):
    def skipped(self, batch, channels, height, width):
        return np.s_[1:, 64:, 1:]


@fault("avg_pool", layouts=("BHWC",))
class WideAndDeepBlockSkipped(Skips):
    def skipped(self, batch, channels, height, width):
        return np.s_[:, 32:, :, 32:]


@fault("max_pool_backward")
class LargeBatchSkipped(Skips):
    def skipped(self, batch, channels, height, width):
        return np.s_[256:]


@fault("avg_pool")
class PlanesPastGridLimit(Windows):
    def output(self, planes):
        planes[65535:] = 0
        return super().output(planes)


@fault("max_pool")
class OutputsPastGridLimit(Windows):
    """1024 blocks of 256 threads, and no loop."""

    def output(self, planes):
        planes.flat[1024 * 256 :] = 0
        return super().output(planes)


@fault("avg_pool")
class ThreadsDropRemainder(Windows):
    def output(self, planes):
        if self.x.size >= 32768 and len(planes) >= 4:
            planes[len(planes) // 4 * 4 :] = 0
        return super().output(planes)


@fault("max_pool", supports=scopes.like_torch)
class TileHaloIgnoresDilation(Windows):
    def taps(self, axis):
        taps, tile = axis.taps(), np.arange(axis.outputs)[:, None] // 64
        loaded = (tile * 64 + 63) * axis.stride - axis.before + axis.kernel
        return np.where((taps >= loaded) & (axis.outputs > 64), PADDING, taps)


@fault("avg_pool_backward")
class TilesOverwriteAtSeams(Windows):
    def spread(self, shares):
        tile = np.arange(len(self.table)) // self.outputs[1] // 32
        latest = np.zeros(np.prod(self.size), int)
        real = self.table >= 0
        np.maximum.at(latest, self.table[real], np.broadcast_to(tile[:, None], real.shape)[real])
        return super().spread(shares * (latest[np.maximum(self.table, 0)] == tile[:, None]))


@fault("max_pool")
class KernelRowCappedAt32(Windows):
    def taps(self, axis):
        return axis.taps()[:, :32]


@fault("max_pool")
class StrideInEightBits(Windows):
    def taps(self, axis):
        return axis._replace(stride=axis.stride % 256).taps()


@fault("max_pool")
class PadInFourBits(Windows):
    def taps(self, axis):
        return axis._replace(before=axis.before % 16 if axis.before > 0 else axis.before).taps()


@fault("max_pool")
class DilationInFourBits(Windows):
    def taps(self, axis):
        return axis._replace(dilation=axis.dilation % 16).taps()


@fault("avg_pool", supports=scopes.like_torch)
class CountInEightBits(Windows):
    def counts(self):
        return super().counts().astype(np.uint8)


@fault("avg_pool", layouts=EVERY_RANK)
class ReciprocalTableEndsAt64(Windows):
    def counts(self):
        counts = super().counts()
        return np.where(counts == 64, 63, counts)


@fault("max_pool_backward", supports=scopes.like_torch)
class WinningTapInEightBits(Windows):
    def winning_taps(self, ties):
        return ties.argmax(-1).astype(np.uint8)


@fault("max_pool_indices", dtypes=("float16",))
class IndexAsFloat16(Windows):
    def winners(self):
        return np.minimum(super().winners(), 65504).astype(np.float16)


@fault("max_pool_indices")
class IndexInSixteenBits(Windows):
    def winners(self):
        winners = super().winners()
        return np.where(winners < 0, -1, winners.astype(np.uint16).astype(int))


@fault("avg_pool")
class RowByFloatReciprocal(Windows):
    """row = int(o * (1.0f / width)) is one too small at some widths, 41 being the first."""

    def output(self, planes):
        places, width = np.arange(planes.shape[1]), self.outputs[1]
        rows = (places.astype(np.float32) * (np.float32(1) / np.float32(width))).astype(int)
        return super().output(planes[:, np.minimum(rows * width + places % width, places[-1])])


@fault("avg_pool", supports=scopes.unpadded)
class TreeSumDropsOddBlock(Windows):
    def total(self, cells):
        blocks = -(-cells.shape[-1] // 256)
        return cells[..., : (blocks - blocks % 2) * 256 if blocks > 1 else None].sum(-1)
