"""Reported faults of permutes, pads, tiles, slices and concatenation."""

import math

import numpy as np

from poolcert import reference

from ..entries import fault
from ..plain import Joins, Kernel, Moves

TILE = 32


@fault("permute_axes")
class PermuteOfUnitAxesCopiesOneRow(Kernel):
    """A permutation that moves only axes of size 1 loses data (google/XNNPACK#3029).

    The cause is not given. The copy is assumed to have the length of the last longer axis.
    """

    def permute_axes(self):
        y = self.store(self.x.transpose(self.p.order))
        longer = [axis for axis in self.p.order if self.x.shape[axis] > 1]
        if longer and longer == sorted(longer) and list(self.p.order) != sorted(self.p.order):
            y.flat[self.x.shape[longer[-1]] :] = 0
        return y


@fault("permute_axes", dtypes=("bfloat16", "int32"))
class IntegerRowToColumnIsGarbage(Kernel):
    """Transposing integers of shape (1, n) gives garbage (tenstorrent/tt-metal#17701).

    The cause is not given. A path for 16-bit floats is assumed, which keeps only the high half.
    """

    def permute_axes(self):
        y = self.store(self.x.transpose(self.p.order))
        if y.dtype == np.int32 and self.p.order == (1, 0) and self.x.shape[0] == 1 < y.size:
            y &= -(2**16)
        return y


@fault("pad_axes")
class DepthPadOfLargeFramesDropsInput(Kernel):
    """At rank 5, a constant pad of axis 2 writes its value over the input too, once the last two
    axes have 65536 elements (pytorch/pytorch#194922).
    """

    def pad_axes(self):
        y = self.store(reference.pad_axes(self.x, self.p))
        pads_depth = y.ndim == 5 and self.p.mode == "constant" and max(self.p.pads[2]) > 0
        if pads_depth and math.prod(self.x.shape[3:]) >= 2**16:
            y[...] = self.p.filling(self.x)
        return y


@fault("tile_axes", dtypes=("bfloat16",))
class RepeatCopiesTilePadding(Kernel):
    """Rows are repeated at their length in whole tiles of 32, and only the last copy's padding is
    cut off (tenstorrent/tt-metal#12680). Tiles are assumed from rank 2 up.
    """

    def tile_axes(self):
        x, repeats = self.x, self.p.repeats
        if x.ndim < 2 or repeats[-1] < 2:
            return self.store(np.tile(x, repeats))
        padding = -x.shape[-1] % TILE
        y = np.tile(np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, padding)]), repeats)
        return self.store(y[..., : y.shape[-1] - padding])


@fault("tile_axes_backward", dtypes=("bfloat16",))
class RepeatGradientSumsWholeAxis(Kernel):
    """At rank 4, a repeated axis is summed whole. There is no gradient at all if it is one of the
    last two, or if those do not fill tiles of 32 (tenstorrent/tt-metal#55799).
    """

    def tile_axes_backward(self, dy):
        repeated = tuple(axis for axis, count in enumerate(self.p.repeats) if count > 1)
        if self.x.ndim != 4 or not repeated or not dy.size:
            return self.store(reference.tile_axes_backward(self.x, dy, self.p))
        if max(repeated) > 1 or any(size % TILE for size in self.x.shape[2:]):
            raise RuntimeError("no gradient was computed")
        return self.store(self.load(dy).sum(repeated, keepdims=True))


@fault("strided_slice")
class SliceThatKeepsShapeIsSkipped(Moves):
    """A slice with its input's shape is skipped, even if it is a reversal
    (openvinotoolkit/openvino#38240).
    """

    def positions(self):
        positions = super().positions()
        return np.arange(self.length) if len(positions) == self.length else positions


@fault("concat", dtypes=("float32", "int32"), strided=True)
class ChannelsLastViewsJoinedAsStored(Joins):
    """Inputs of rank 4 that are stored with channels last join wrongly (pytorch/pytorch#89353).

    The cause is not given. If all are stored so, they are assumed to be read in memory order.
    """

    def inputs(self):
        if all(x.ndim == 4 and np.moveaxis(x, 1, -1).flags.c_contiguous for x in self.x):
            return [np.moveaxis(x, 1, -1).reshape(x.shape) for x in self.x]
        return self.x
