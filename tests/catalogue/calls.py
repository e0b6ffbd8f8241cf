"""Faults in how a call is made, and faults that need two things at once."""

import copy
import math

import numpy as np

from poolcert.backends import Backend

from . import scopes
from .entries import CORRECT, FAULTS, fault
from .plain import AdaptiveWindows, Kernel, Moves, Windows

OUT_FORMS = ("given_out", "strided_out", "in_place", "small_out")


@fault("max_pool")
class SecondCallReusesWideTable(Windows):
    """Above 256 channels, a cached program keeps the address of the first call's input."""

    def max_pool(self):
        key = self.p, self.x.shape
        y = super().max_pool()
        last_key, last_y = self.backend.kept.get("last", (None, None))
        self.backend.kept["last"] = key, y.copy()
        return last_y if key == last_key and self.x.shape[1] > 256 else y


@fault("max_pool")
class LargePlanePathLosesNan(Windows):
    """Several large planes take a tiled path, whose maximum passes over a NaN."""

    def maxima(self, cells):
        is_tiled = math.prod(self.size) >= 400 and self.x.shape[1] >= 32
        return np.fmax.reduce(cells, -1) if is_tiled else super().maxima(cells)


@fault("broadcast_add")
class SeventhAxisIsNotStretched(Kernel):
    """Strides are kept for six axes. Those before them are taken to be alike in both operands."""

    def broadcast_add(self, b):
        a, b = np.broadcast_arrays(self.x, b)
        if b.ndim > 6 and b.size and b.strides[-7] and not a.strides[-7]:
            b = np.broadcast_to(b.take([0], -7), b.shape)
        return np.asarray(a + b)


@fault("permute_axes")
class EighthAxisIsNotMoved(Kernel):
    """The order is packed into 3 bits for each of seven axes."""

    def permute_axes(self):
        y = self.x.transpose(self.p.order)
        return self.x.reshape(y.shape).copy() if y.ndim == 8 else y.copy()


def is_under_a_tile(size):
    return size[0] != size[1] and 28 < size[1] < 32


@fault("adaptive_avg_pool")
class GlobalMeanCountsTilePadding(AdaptiveWindows):
    """One image whose rows nearly fill a tile is averaged over the whole tile."""

    def counts(self):
        is_shortcut = max(self.p.size) == self.x.shape[0] == 1 and is_under_a_tile(self.size)
        return np.array([self.size[0] * 32]) if is_shortcut else super().counts()


@fault("max_pool", supports=scopes.undilated)
class GlobalMaxReadsTilePadding(Windows):
    """A window over a whole plane that nearly fills a tile takes in the tile's zeros."""

    def maxima(self, cells):
        is_shortcut = self.p.kernel == self.size and is_under_a_tile(self.size)
        return np.maximum(cells.max(-1), 0) if is_shortcut else super().maxima(cells)


def square_and_even(op, p, shapes, dtype):
    side = p.kernel[0]
    pads_fit = all(0 <= before == after < side for before, after in p.pads)
    return p.kernel[1] == side and max(p.dilation) == 1 and pads_fit


@fault("max_pool", dtypes=("float32", "float16"), supports=square_and_even)
class PackedPairLosesSecondLane(Windows):
    """Two float16 outputs share a word. If the first window meets the right edge, both are over."""

    def max_pool(self):
        y = super().max_pool()
        axis = self.axes()[1]
        if self.x.dtype == np.float16 and not self.p.count_include_pad and axis.kernel in (2, 7):
            for pair in range(axis.outputs // 2):
                if pair * axis.stride - axis.before + axis.kernel >= axis.size:
                    y[..., 2 * pair + 1] = 0
        return y


@fault("avg_pool", supports=square_and_even)
class BordersAreClippedOneAtATime(Windows):
    """A 5×5 window that hangs over both sides of a row has only its left part taken off."""

    def counts(self):
        counts = super().counts()
        columns = self.axis_taps[1]
        over_both = (columns[:, 0] < 0) & (columns[:, -1] < 0) & (self.p.kernel == (5, 5))
        return counts + np.tile(over_both, self.outputs[0]) * (not self.p.count_include_pad)


class AddsInto(Backend):
    call_forms = (*OUT_FORMS, "python_scalar")

    def broadcast_add(self, a, b, p, out=None):
        return np.asarray(np.add(a, b, out=out))


class TailIsAddedTwiceInPlace(AddsInto):
    """The last vector is moved back so that it is whole, and so does some elements again."""

    def broadcast_add(self, a, b, p, out=None):
        y = super().broadcast_add(a, b, p, out)
        if y.ndim and y.shape[-1] > 8 and y.shape[-1] % 8:
            a, b = np.broadcast_arrays(a, b)
            y[..., -8:] = a[..., -8:] + b[..., -8:]
        return y


class OutIsTakenToBeContiguous(AddsInto):
    """It writes through a flattened `out`, which for a strided one is a copy."""

    def broadcast_add(self, a, b, p, out=None):
        y = super().broadcast_add(a, b, p)
        if out is None:
            return y
        out.reshape(-1)[...] = y.reshape(-1)
        return out


class LargePathTakesOutToBeContiguous(AddsInto):
    """Only above 2^22 elements does it write through a flattened `out`."""

    needs_a_worker = True

    def broadcast_add(self, a, b, p, out=None):
        if out is None or out.size <= 2**22:
            return super().broadcast_add(a, b, p, out)
        out.reshape(-1)[...] = np.add(a, b).reshape(-1)
        return out


class SmallOutIsCroppedSilently(AddsInto):
    """It loops over the shape of `out`, and never compares that with the operands'."""

    def broadcast_add(self, a, b, p, out=None):
        y = super().broadcast_add(a, b, p)
        if out is None:
            return y
        out[...] = y[tuple(map(slice, out.shape))]
        return out


CORRECT[AddsInto.__name__] = AddsInto
for backend in (
    TailIsAddedTwiceInPlace,
    OutIsTakenToBeContiguous,
    LargePathTakesOutToBeContiguous,
    SmallOutIsCroppedSilently,
):
    FAULTS[backend.__name__] = backend


@fault("avg_pool_backward", strided=True)
class ExpandedPlaneIsTakenForOneNumber(Windows):
    """With stride 0 along both axes of the plane, it takes all channels to be alike too."""

    def load(self, array):
        is_expanded = array.size and array.strides[2:] == (0, 0)
        return np.broadcast_to(array.flat[0], array.shape) if is_expanded else array


@fault("avg_pool", strided=True)
class ChannelSliceIsTakenForDense(Windows):
    """If the channels are innermost, it steps from pixel to pixel by their number."""

    def load(self, array):
        channels = array.shape[1]
        if array.ndim != 4 or array.strides[1] != array.itemsize or not array.size:
            return array
        is_slice = array.strides[3] == (channels + 1) * array.itemsize
        return np.roll(array, 1, 1) if is_slice else array


@fault("avg_pool", strided=True)
class DenseIsTakenForContiguous(Windows):
    """An input without gaps is read in the order of its memory, even with the channels last."""

    def load(self, array):
        is_channels_last = array.ndim == 4 and array.transpose(0, 2, 3, 1).flags.c_contiguous
        return array.ravel("K").reshape(array.shape) if is_channels_last else array


@fault("index", strided=True)
class StorageOffsetIsIgnored(Moves):
    """A contiguous input is read from the start of its storage."""

    def load(self, array):
        if not (array.flags.c_contiguous and isinstance(array.base, np.ndarray)):
            return array
        return np.resize(array.base, array.shape)


class Validating(Windows):
    """It checks its arguments as the reference does, but for one rule."""

    def max_pool(self):
        self.p = self.as_read(copy.copy(self.p))
        return super().max_pool()


@fault("max_pool", validates=True)
class NegativeKernelIsNotRefused(Validating):
    def as_read(self, p):
        vars(p)["kernel"] = tuple(map(abs, p.kernel))
        return p


@fault("max_pool", validates=True)
class NegativeStrideIsNotRefused(Validating):
    def as_read(self, p):
        vars(p)["stride"] = tuple(map(abs, p.stride))
        return p
