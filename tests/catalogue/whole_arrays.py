"""Plain kernels for padding, permuting, tiling and gathering elements, and their faults."""

import numpy as np

from .entries import correct, fault
from .moves import EVERY_TYPE
from .plain import Kernel

NAMES = ("pad_axes", "permute_axes", "tile_axes", "gather_elements")


class Rearranges(Kernel):
    """Each op moves the numbers of x's elements, with -1 for the filling, and x follows them."""

    def numbered(self):
        return np.arange(self.x.size).reshape(self.x.shape)

    def filling(self):
        return self.p.value

    def mode(self):
        return self.p.mode

    def pads(self):
        return self.p.pads

    def padded(self):
        pairs, numbers = self.pads(), self.numbered()
        for axis, (before, after) in enumerate(pairs):
            kept = np.arange(max(-before, 0), numbers.shape[axis] + min(after, 0))
            numbers = numbers.take(kept, axis)
        more = {"constant_values": -1} if self.mode() == "constant" else {}
        return np.pad(numbers, np.maximum(pairs, 0), self.mode(), **more)

    def order(self):
        return self.p.order

    def tiled(self):
        return np.tile(self.numbered(), self.p.repeats)

    def picked(self, indices):
        places = list(np.indices(indices.shape, sparse=True))
        places[self.p.axis] = indices
        return self.numbered()[tuple(places)]

    def moved(self, numbers, filling=0):
        return self.store(np.append(self.x, np.array([filling]).astype(self.x.dtype))[numbers])

    def accumulate(self, dx, numbers, dy):
        np.add.at(dx, numbers, dy)

    def collected(self, numbers, dy):
        dx = np.zeros(self.x.size + 1, self.load(dy).dtype)
        self.accumulate(dx, numbers.ravel(), self.load(dy).ravel())
        return self.store(dx[:-1].reshape(self.x.shape))

    def pad_axes(self):
        return self.moved(self.padded(), self.filling())

    def pad_axes_backward(self, dy):
        return self.collected(self.padded(), dy)

    def permute_axes(self):
        return self.moved(self.numbered().transpose(self.order()))

    def permute_axes_backward(self, dy):
        return self.collected(self.numbered().transpose(self.order()), dy)

    def tile_axes(self):
        return self.moved(self.tiled())

    def tile_axes_backward(self, dy):
        return self.collected(self.tiled(), dy)

    def gather_elements(self, indices):
        return self.moved(self.picked(indices))

    def gather_elements_backward(self, indices, dy):
        return self.collected(self.picked(indices), dy)


@correct(*NAMES, *(f"{name}_backward" for name in NAMES), dtypes=EVERY_TYPE, strided=True)
class PlainRearranges(Rearranges):
    pass


@fault("pad_axes")
class FillValueIsLost(Rearranges):
    def filling(self):
        return 0


@fault("pad_axes")
class FillValueIsAnInteger(Rearranges):
    def filling(self):
        return np.trunc(self.p.value)


@fault("pad_axes")
class FillValueIsLostBesideACrop(Rearranges):
    def filling(self):
        return 0 if np.min(self.p.pads, initial=0) < 0 else self.p.value


@fault("pad_axes")
class ReflectRepeatsTheEdge(Rearranges):
    def mode(self):
        return self.p.mode.replace("reflect", "symmetric")


@fault("pad_axes")
class OuterPadsChangeSides(Rearranges):
    def pads(self):
        return [*(pair[::-1] for pair in self.p.pads[:-2]), *self.p.pads[-2:]]


@fault("pad_axes_backward")
class MirroredGradientOverwrites(Rearranges):
    def accumulate(self, dx, numbers, dy):
        dx[numbers] = dy


@fault("permute_axes")
class OrderIsTakenForItsInverse(Rearranges):
    def order(self):
        return np.argsort(self.p.order)


@fault("permute_axes_backward")
class GradientIsPermutedTheSameWay(Rearranges):
    def permute_axes_backward(self, dy):
        return self.store(dy.transpose(self.p.order).reshape(self.x.shape))


@fault("permute_axes")
class UnchangedShapeIsACopy(Rearranges):
    def permute_axes(self):
        is_same = self.p.output_shape(self.x.shape) == self.x.shape
        return self.store(self.x) if is_same else super().permute_axes()


@fault("permute_axes")
class TransposeSkipsTheCornerTile(Rearranges):
    def permute_axes(self):
        y = super().permute_axes()
        if self.p.order[-1:] != (y.ndim - 1,) and y.ndim > 1 and min(y.shape[-2:]) > 32:
            y[..., y.shape[-2] // 32 * 32 :, y.shape[-1] // 32 * 32 :] = 0
        return y


@fault("tile_axes")
class TileRepeatsEachElement(Rearranges):
    def tiled(self):
        numbers = self.numbered()
        for axis, repeats in enumerate(self.p.repeats):
            numbers = numbers.repeat(repeats, axis)
        return numbers


@fault("tile_axes")
class NoRepeatIsOneRepeat(Rearranges):
    def tiled(self):
        return np.tile(self.numbered(), [max(repeats, 1) for repeats in self.p.repeats])


@fault("gather_elements")
class NegativeIndicesAreClamped(Rearranges):
    def picked(self, indices):
        return super().picked(np.maximum(indices, 0))


@fault("gather_elements")
class ElementsAreFoundByTheStepsOfTheIndices(Rearranges):
    def picked(self, indices):
        shape = self.p.resized(indices.shape, self.p.length_in(self.x.shape))
        return np.take_along_axis(np.arange(np.prod(shape)).reshape(shape), indices, self.p.axis)


@fault("gather_elements_backward")
class PickedGradientOverwrites(Rearranges):
    def accumulate(self, dx, numbers, dy):
        dx[numbers] = dy
