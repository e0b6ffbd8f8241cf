"""A right kernel for the ROI pools and the adaptive indices. It pools one axis at a time."""

import math

import numpy as np

from .plain_arrays import Kernel, half_away, quiet


def best_of_windows(values, positions, windows):
    """Return each window's maximum and its position. The pooled axes are the last ones.

    `windows` has (starts, stops) for each of them. The last axis goes first, so that a tie falls
    to the first cell in row-major order.
    """
    positions = np.broadcast_to(positions, values.shape)
    for axis, (starts, stops) in zip(range(-1, -4, -1), windows[::-1], strict=False):
        values, positions = values.swapaxes(axis, -1), positions.swapaxes(axis, -1)
        taps = np.minimum(starts[:, None] + np.arange(max(*stops - starts, 1)), stops[:, None] - 1)
        taps = taps.clip(0, values.shape[-1] - 1)
        won = taps[np.arange(len(taps)), values[..., taps].argmax(-1)]
        values = np.take_along_axis(values, won, -1).swapaxes(axis, -1)
        positions = np.take_along_axis(positions, won, -1).swapaxes(axis, -1)
    return values, positions


def weighted(values, axis, size, sources, targets, weights):
    """Return `size` sums along the axis, each of the weighted sources that have it as target."""
    terms = np.moveaxis(values, axis, 0)[sources] * weights[:, None, None]
    sums = np.zeros((size, *terms.shape[1:]), terms.dtype)
    np.add.at(sums, targets, terms)
    return np.moveaxis(sums, 0, axis)


class Regions(Kernel):
    real = np.float64  # the type of the coordinates and the sums

    def __init__(self, backend, x, p):
        super().__init__(backend, x, p)
        self.order = [p.layout.index(axis) for axis in "BCDHW" if axis in p.layout]
        self.planes = self.opened(x)
        self.extent = self.planes.shape[2:]

    def opened(self, array):
        return array.transpose(self.order).astype(self.real)

    def closed(self, planes, dtype=None):
        return self.stored(planes.transpose(np.argsort(self.order)), dtype)

    def positions(self):
        return np.arange(math.prod(self.extent)).reshape(self.extent)

    def edges(self, cells, bins):
        steps = np.arange(bins + 1) * cells
        return steps[:-1] // bins, -(-steps[1:] // bins)

    def adaptive_max_pool_indices(self):
        windows = list(map(self.edges, self.extent, self.p.size))
        return self.closed(best_of_windows(self.planes, self.positions(), windows)[1], np.int64)

    def regions(self, boxes):
        """List each box's batch item, and its scaled (start, end) along H and W."""
        corners = boxes[:, 1:].astype(self.real) * self.real(self.p.scale)
        items = boxes[:, 0].astype(np.float64).astype(int)
        return [(item, (c[1::2], c[::2])) for item, c in zip(items, corners, strict=True)]

    def pooled(self, step, boxes):
        y = np.zeros((len(boxes), self.planes.shape[1], *self.p.size), self.real)
        for out, (item, spans) in zip(y, self.regions(boxes), strict=True):
            out[...] = step(self.planes[item], spans)
        return self.closed(y)

    def blank_gradient(self):
        return np.zeros(self.planes.shape, self.real)

    def gradient(self, step, boxes, dy):
        dx = self.blank_gradient()
        for share, (item, spans) in zip(self.opened(dy), self.regions(boxes), strict=False):
            dx[item] += step(self.planes[item], spans, share)
        return self.closed(dx)

    def rounded(self, span):
        return half_away(span)

    def winners(self, planes, spans):
        """Return each bin's maximum and its position, and which bins have a cell."""
        windows = []
        for span, cells, bins in zip(spans, self.extent, self.p.size, strict=True):
            first, last = map(int, self.rounded(span))
            edges = self.edges(max(last - first + 1, 1), bins)
            windows.append([np.clip(first + edge, 0, cells) for edge in edges])
        filled = np.outer(*(stops > starts for starts, stops in windows))
        return *best_of_windows(planes, self.positions(), windows), filled

    def maxima(self, planes, spans):
        values, _, filled = self.winners(planes, spans)
        return np.where(filled, values, 0)

    def maxima_gradient(self, planes, spans, dy):
        _, positions, filled = self.winners(planes, spans)
        dx = np.zeros((len(planes), math.prod(self.extent)), self.real)
        np.add.at(dx, (np.arange(len(planes))[:, None], positions[:, filled]), dy[:, filled])
        return dx.reshape(planes.shape)

    def start_and_length(self, span):
        start, end = span - self.real(0.5 * self.p.aligned)
        return start, end - start if self.p.aligned else max(end - start, self.real(1))

    def grid(self, bin_sizes):
        return [self.p.samples or max(math.ceil(size), 0) for size in bin_sizes]

    def divisor(self, grid):
        return self.real(max(math.prod(grid), 1))

    def neighbours(self, points, cells):
        """Return the cells on both sides of each point, and their weights."""
        points = points.clip(0, cells - 1)
        low = points.astype(int)
        part = points - low.astype(self.real)
        return (low, np.minimum(low + 1, cells - 1)), (1 - part, part)

    def taps(self, spans):
        """Return (cells, bins, weights) along H and W, and the divisor."""
        starts, lengths = zip(*map(self.start_and_length, spans), strict=True)
        sizes = np.array(lengths) / np.array(self.p.size, self.real)
        grid, taps = self.grid(sizes), []
        for axis, (start, size, count) in enumerate(zip(starts, sizes, grid, strict=True)):
            bins, samples = np.indices((self.p.size[axis], count)).reshape(2, -1)
            within = (samples + 0.5).astype(self.real) * size / self.real(count)
            points = start + bins.astype(self.real) * size + within
            inside = (points >= -1) & (points <= self.extent[axis])
            cells, weights = self.neighbours(points[inside], self.extent[axis])
            taps.append((np.concatenate(cells), np.tile(bins[inside], 2), np.concatenate(weights)))
        return taps, self.divisor(grid)

    def means(self, planes, spans):
        taps, divisor = self.taps(spans)
        for axis, (cells, bins, weights) in enumerate(taps):
            planes = weighted(planes, axis + 1, self.p.size[axis], cells, bins, weights)
        return planes / divisor

    def means_gradient(self, planes, spans, dy):
        taps, divisor = self.taps(spans)
        dx = dy / divisor
        for axis, (cells, bins, weights) in enumerate(taps):
            dx = weighted(dx, axis + 1, self.extent[axis], bins, cells, weights)
        return dx

    @quiet
    def roi_max_pool(self, boxes):
        return self.pooled(self.maxima, boxes)

    @quiet
    def roi_align(self, boxes):
        return self.pooled(self.means, boxes)

    @quiet
    def roi_max_pool_backward(self, boxes, dy):
        return self.gradient(self.maxima_gradient, boxes, dy)

    @quiet
    def roi_align_backward(self, boxes, dy):
        return self.gradient(self.means_gradient, boxes, dy)
