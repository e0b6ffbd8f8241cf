"""A window is a box, so a reduction over it is one pass along each pooled axis.

A pass is a loop of whole-array operations on strided slices: one for each tap, or one for each
window if those are fewer.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...reference.arrays import Array, with_sizes
from ...reference.geometry import Axis

Index = tuple[slice | Array, ...]


@dataclass(frozen=True)
class Pass:
    """Window o has `counts[o]` real cells. A step pairs some outputs with their cells."""

    axis: int
    size: int
    counts: Array
    steps: Sequence[tuple[slice | Array, slice | Array]]
    by_window: bool  # each step is one window and all its cells, not one cell of many windows

    def __iter__(self) -> Iterator[tuple[Index, Index]]:
        before = (slice(None),) * self.axis
        return (((*before, outputs), (*before, cells)) for outputs, cells in self.steps)

    def start(self, x: Array, identity: Any) -> Array:
        return np.full(with_sizes(x.shape, [self.axis], [len(self.counts)]), identity, x.dtype)

    def merge(self, ufunc: np.ufunc, y: Array, outputs: Index, cells: Array) -> None:
        if self.by_window:
            cells = ufunc.reduce(cells, self.axis, keepdims=True)
        part = y[outputs]
        # For a slice, numpy sees that the store changes nothing, and skips it.
        y[outputs] = ufunc(part, cells, out=part)

    def fold(self, x: Array, ufunc: np.ufunc, identity: Any) -> Array:
        y = self.start(x, identity)
        for outputs, cells in self:
            self.merge(ufunc, y, outputs, x[cells])
        return y

    def zeros_like_input(self, dy: Array) -> Array:
        return np.zeros(with_sizes(dy.shape, [self.axis], [self.size]), dy.dtype)

    def along(self, per_position: Array, rank: int) -> Array:
        """A vector, shaped to broadcast along this axis."""
        return per_position.reshape(-1, *[1] * (rank - self.axis - 1))


def sliding(number: int, axis: Axis) -> Pass:
    skipped = taps_before(axis, axis.start)
    counts = taps_before(axis, axis.stop) - skipped
    by_window = axis.outputs < axis.kernel
    steps = _window_steps(axis, skipped, counts) if by_window else _tap_steps(axis)
    return Pass(number, axis.size, counts, list(steps), by_window)


def adaptive(number: int, size: int, outputs: int) -> Pass:
    windows = np.arange(outputs)
    starts, stops = windows * size // outputs, -(-(windows + 1) * size // outputs)
    counts = stops - starts
    # Windows this far apart start on different cells, so no step names a cell twice.
    apart = -(-outputs // size)
    if outputs <= counts.max() * apart:
        runs = [(slice(o, o + 1), slice(starts[o], stops[o])) for o in range(outputs)]
        return Pass(number, size, counts, runs, by_window=True)
    steps = []
    for phase, tap in itertools.product(range(apart), range(counts.max())):
        some = windows[phase::apart][counts[phase::apart] > tap]
        steps.append((some, starts[some] + tap))
    return Pass(number, size, counts, steps, by_window=False)


def taps_before(axis: Axis, limit: int) -> Array:
    """For each window, how many of its taps are at positions below `limit`."""
    origins = np.arange(axis.outputs) * axis.stride - axis.before
    taps: Array = np.minimum(np.maximum(-((origins - limit) // axis.dilation), 0), axis.kernel)
    return taps


def _window_steps(axis: Axis, skipped: Array, counts: Array) -> Iterator[tuple[slice, slice]]:
    for window in np.flatnonzero(counts):
        first = window * axis.stride - axis.before + skipped[window] * axis.dilation
        yield slice(window, window + 1), _run(first, counts[window], axis.dilation)


def _tap_steps(axis: Axis) -> Iterator[tuple[slice, slice]]:
    for tap in range(axis.kernel):
        offset = tap * axis.dilation - axis.before
        first = max(-((offset - axis.start) // axis.stride), 0)
        stop = min(-((offset - axis.stop) // axis.stride), axis.outputs)
        if first < stop:
            yield slice(first, stop), _run(first * axis.stride + offset, stop - first, axis.stride)


def _run(first: int, count: int, step: int) -> slice:
    return slice(first, first + count * step, step)
