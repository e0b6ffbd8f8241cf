"""Correct kernels in small steps, so that an entry overrides only the step that it changes.

An instance serves one call. What outlives the call is in `backend.kept`.
"""

import math
from functools import cached_property

import numpy as np

from poolcert.reference.arrays import lowest, spatial_axes
from poolcert.reference.geometry import OVERHANG, PADDING


class Kernel:
    def __init__(self, backend, x, p):
        self.backend, self.x, self.p = backend, x, p

    def load(self, array):
        return array.astype(np.float32) if array.itemsize == 2 else array

    def store(self, array):
        result = self.backend.empty(array.shape, self.x.dtype)
        result[...] = array
        return result


class Windows(Kernel):
    """Pools through a table that has a row of cell positions for each window of a plane."""

    def axes(self):
        return self.p.axes(self.x.shape)

    def taps(self, axis):
        return axis.taps()

    def pooled_axes(self):
        return spatial_axes(self.p.layout)

    @cached_property
    def size(self):
        return tuple(self.x.shape[axis] for axis in self.pooled_axes())

    @cached_property
    def axis_taps(self):
        return [self.taps(axis) for axis in self.axes()]

    @cached_property
    def outputs(self):
        return tuple(map(len, self.axis_taps))

    @cached_property
    def table(self):
        return self.tabulate()

    def tabulate(self):
        table = np.zeros((1, 1), np.int64)
        for size, taps in zip(self.size, self.axis_taps, strict=True):
            outer, inner = table[:, None, :, None], taps[None, :, None, :]
            least = np.minimum(outer, inner)
            table = np.where(least < 0, least, outer * size + inner)
            table = table.reshape(len(outer) * len(taps), -1)
        return table

    def planes(self, array):
        axes = self.pooled_axes()
        moved = np.moveaxis(self.load(array), axes, range(-len(axes), 0))
        return moved.reshape(-1, math.prod(moved.shape[-len(axes) :]))

    def laid_out(self, planes, size):
        axes = self.pooled_axes()
        others = [n for axis, n in enumerate(self.x.shape) if axis not in axes]
        return np.moveaxis(planes.reshape(*others, *size), range(-len(axes), 0), axes)

    def output(self, planes):
        return self.store(self.laid_out(planes, self.outputs))

    def gradient(self, planes):
        return self.store(self.laid_out(planes, self.size))

    def cells(self, padding):
        """By plane, window and tap."""
        cells = self.planes(self.x)[:, np.maximum(self.table, 0)]
        return np.where(self.table >= 0, cells, np.asarray(padding).astype(cells.dtype))

    def total(self, cells):
        return cells.sum(-1)

    def counts(self):
        if not self.p.count_include_pad:
            return (self.table >= 0).sum(-1)
        return (self.table >= (OVERHANG if self.p.profile.overhang == "count" else PADDING)).sum(-1)

    def mean(self, totals):
        return totals / np.maximum(self.counts(), 1).astype(totals.dtype)

    def spread(self, shares):
        """From a share for each plane, window and tap."""
        real = self.table >= 0
        shares = np.broadcast_to(shares, (len(shares), *real.shape))[:, real]
        dx = np.zeros((len(shares), math.prod(self.size)), shares.dtype)
        self.accumulate(dx, (slice(None), self.table[real]), shares)
        return dx

    def accumulate(self, dx, where, shares):
        np.add.at(dx, where, shares)

    def avg_pool(self):
        return self.output(self.mean(self.total(self.cells(0))))

    def avg_pool_backward(self, dy):
        return self.gradient(self.spread(self.mean(self.planes(dy))[..., None]))

    def norms(self, order):
        return self.total(np.abs(self.cells(0)) ** order) ** (1 / order)

    def l2_pool(self):
        return self.output(np.sqrt(self.mean(self.total(self.cells(0) ** 2))))

    def lp_pool(self):
        return self.output(self.norms(self.p.norm))

    def slopes(self, order):
        """The derivative of each window's norm by each of its cells."""
        cells = self.cells(0).astype(np.float64)
        norms = (np.abs(cells) ** order).sum(-1, keepdims=True) ** (1 / order)
        return np.sign(cells) * (np.abs(cells) / np.where(norms > 0, norms, 1)) ** (order - 1)

    def l2_pool_backward(self, dy):
        shares = self.planes(dy) / np.sqrt(np.maximum(self.counts(), 1))
        return self.gradient(self.spread(shares[..., None] * self.slopes(2)))

    def lp_pool_backward(self, dy):
        return self.gradient(self.spread(self.planes(dy)[..., None] * self.slopes(self.p.norm)))

    def floor(self):
        return lowest(self.x.dtype)

    def maxima(self, cells):
        if self.p.profile.nan != "ignore":
            return cells.max(-1)
        best = np.fmax.reduce(np.where(self.table >= 0, cells, np.nan), -1)
        return np.where((self.table >= 0).any(-1), best, self.floor())

    def ties(self):
        cells = self.cells(self.floor())
        best = self.maxima(cells)[..., None]
        return ((cells == best) | (np.isnan(cells) & np.isnan(best))) & (self.table >= 0)

    def winning_taps(self, ties):
        return ties.argmax(-1)

    def winners(self):
        ties = self.ties()
        positions = self.table[np.arange(len(self.table)), self.winning_taps(ties)]
        return np.where(ties.any(-1), positions, -1)

    def max_pool(self):
        return self.output(self.maxima(self.cells(self.floor())))

    def max_pool_indices(self):
        return self.laid_out(self.winners(), self.outputs).astype(np.int64)

    def max_pool_backward(self, dy):
        dy = self.planes(dy)
        if self.p.profile.ties == "all":
            return self.gradient(self.spread(dy[..., None] * self.ties()))
        winners = self.winners()
        dx = np.zeros((len(dy), math.prod(self.size)), dy.dtype)
        self.accumulate(dx, (np.nonzero(winners >= 0)[0], winners[winners >= 0]), dy[winners >= 0])
        return self.gradient(dx)


class AdaptiveWindows(Windows):
    adaptive_avg_pool = Windows.avg_pool
    adaptive_avg_pool_backward = Windows.avg_pool_backward
    adaptive_max_pool = Windows.max_pool
    adaptive_max_pool_backward = Windows.max_pool_backward

    def axes(self):
        return zip(self.size, self.p.size, strict=True)

    def bounds(self, windows, n, m):
        return windows * n // m, -(-(windows + 1) * n // m)

    def taps(self, axis):
        n, m = axis
        starts, stops = self.bounds(np.arange(m), n, m)
        taps = starts[:, None] + np.arange(max((stops - starts).max(), 1))
        return np.where(taps < np.minimum(stops, n)[:, None], taps, OVERHANG)

    def counts(self):
        return (self.table >= 0).sum(-1)


class ChannelWindows(Windows):
    def axes(self):
        return [self.p.geometry(self.x.shape)]

    def pooled_axes(self):
        return (self.p.channel_axis,)

    def channel_pool(self):
        if self.p.reducer == "max":
            return self.max_pool()
        return self.output(self.total(self.cells(0)))

    def channel_unpool(self, y, dy):
        if self.p.reducer == "max":
            return self.max_pool_backward(dy)
        return self.gradient(self.spread(self.planes(dy)[..., None]))


class Unpooling(Windows):
    def written(self, indices):
        return indices >= 0

    def put(self, y, where, values):
        y[where] = values

    def max_unpool(self, indices):
        x, indices = self.planes(self.x), self.planes(indices)
        y, written = np.zeros((len(x), math.prod(self.p.size)), x.dtype), self.written(indices)
        self.put(y, (np.nonzero(written)[0], indices[written]), x[written])
        return self.store(self.laid_out(y, self.p.size))

    def max_unpool_backward(self, indices, dy):
        indices = self.planes(indices)
        taken = np.take_along_axis(self.planes(dy), indices, 1)
        return self.gradient(np.where(self.written(indices), taken, 0))


class Moves(Kernel):
    """Each op is a `take` or a `scatter` of positions along the axis."""

    @property
    def axis(self):
        return self.p.axis % self.x.ndim

    @property
    def length(self):
        return self.x.shape[self.axis]

    def positions(self):
        return np.asarray(self.p.positions(self.x.shape), np.int64)

    def kept(self, length):
        return np.arange(length) if self.p.mask is None else np.flatnonzero(self.p.mask)

    def take(self, array, positions):
        return self.store(np.take(self.load(array), positions, self.axis))

    def scatter(self, array, positions, length):
        before, after = self.x.shape[: self.axis], self.x.shape[self.axis + 1 :]
        rows = self.load(array).reshape(*before, positions.size, *after)
        y = np.zeros((*before, length, *after), rows.dtype)
        self.accumulate(y, (*[slice(None)] * self.axis, positions.ravel()), rows)
        return self.store(y)

    def accumulate(self, y, where, rows):
        np.add.at(y, where, rows)

    def index(self):
        return self.take(self.x, self.positions())

    def index_backward(self, dy):
        return self.scatter(dy, self.positions(), self.length)

    pack_indices = strided_slice = index
    pack_indices_backward = strided_slice_backward = index_backward

    def unpack_indices(self):
        return self.scatter(self.x, self.positions(), self.p.size)

    def unpack_indices_backward(self, dy):
        return self.take(dy, self.positions())

    def reverse_index(self):
        if not self.p.gather:
            return self.unpack_indices()
        return self.scatter(self.index(), np.arange(len(self.p.indices)), self.p.size)

    def pack_mask(self):
        return self.take(self.x, self.kept(self.length))

    def pack_mask_backward(self, dy):
        return self.scatter(dy, self.kept(self.length), self.length)

    def unpack_mask(self):
        length = self.length if self.p.mask is None else len(self.p.mask)
        return self.scatter(self.x, self.kept(length), length)

    def slice_left(self):
        return self.take(self.x, np.arange(self.p.count))

    def rtrim(self):
        return self.take(self.x, np.arange(self.length - self.p.count))

    def reshape(self):
        return self.store(self.load(self.x).reshape(self.p.shape, order=self.p.order))

    def reshape_backward(self, dy):
        return self.store(self.load(dy).reshape(self.x.shape, order=self.p.order))

    def broadcast_to(self):
        return self.store(np.broadcast_to(self.load(self.x), self.p.shape))

    def repeated_axes(self):
        padded = (1,) * (len(self.p.shape) - self.x.ndim) + self.x.shape
        return tuple(axis for axis, n in enumerate(padded) if n != self.p.shape[axis])

    def broadcast_to_backward(self, dy):
        return self.store(self.load(dy).sum(self.repeated_axes()).reshape(self.x.shape))


class Joins(Kernel):
    """`x` is the list of inputs."""

    def inputs(self):
        return self.x

    def offsets(self):
        return np.cumsum([0, *(x.shape[self.p.axis] for x in self.inputs())])

    def concat(self):
        y = self.backend.empty(self.p.output_shape([x.shape for x in self.x]), self.x[0].dtype)
        for x, offset in zip(self.inputs(), self.offsets(), strict=False):
            self.part(y, x, int(offset))[...] = x
        return y

    def concat_backward(self, dy):
        pairs = zip(self.inputs(), self.offsets(), strict=False)
        return tuple(self.part(dy, x, int(offset)).copy() for x, offset in pairs)

    def part(self, whole, x, offset):
        before = [slice(None)] * (self.p.axis % x.ndim)
        return whole[(*before, slice(offset, offset + x.shape[self.p.axis]))]
