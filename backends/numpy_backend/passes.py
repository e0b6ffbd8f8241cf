"""Splits a pool into passes, one along each pooled axis, for the numpy backend.

A window is a box, so it can be reduced one axis at a time. A pass is a loop of steps, each a
whole-array operation on strided slices. There is one step for each tap (position in a window), or
one for each window if there are fewer windows than taps.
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
    """The reduction along one axis. Iterating gives each step's index of outputs and of cells."""

    axis: int
    size: int  # the input's length along the axis
    counts: Array  # for each window, how many of its cells are not padding
    steps: Sequence[tuple[slice | Array, slice | Array]]  # outputs, and the cells that they take
    by_window: bool  # whether a step is all cells of one window, or else one cell of many windows

    def __iter__(self) -> Iterator[tuple[Index, Index]]:
        before = (slice(None),) * self.axis
        return (((*before, outputs), (*before, cells)) for outputs, cells in self.steps)

    def start(self, x: Array, identity: Any) -> Array:
        """Return this pass's output for the input x, filled with the reduction's identity."""
        return np.full(with_sizes(x.shape, [self.axis], [len(self.counts)]), identity, x.dtype)

    def merge(self, ufunc: np.ufunc, y: Array, outputs: Index, cells: Array) -> None:
        """Combine the values of one step's cells into y[outputs], in place."""
        if self.by_window:
            cells = ufunc.reduce(cells, self.axis, keepdims=True)
        part = y[outputs]
        # For a slice, numpy sees that the store changes nothing, and skips it.
        y[outputs] = ufunc(part, cells, out=part)

    def fold(self, x: Array, ufunc: np.ufunc, identity: Any) -> Array:
        """Return x reduced by `ufunc` over each window along this axis."""
        y = self.start(x, identity)
        for outputs, cells in self:
            self.merge(ufunc, y, outputs, x[cells])
        return y

    def zeros_like_input(self, dy: Array) -> Array:
        """Return zeros in the shape of this pass's input, given an array shaped like its output."""
        return np.zeros(with_sizes(dy.shape, [self.axis], [self.size]), dy.dtype)

    def along(self, per_position: Array, rank: int) -> Array:
        """Return a vector reshaped to broadcast along this axis of an array of `rank` axes."""
        return per_position.reshape(-1, *[1] * (rank - self.axis - 1))


def sliding(axis_number: int, axis: Axis) -> Pass:
    """Return the pass for sliding windows with the geometry `axis`."""
    skipped = taps_before(axis, axis.start)
    counts = taps_before(axis, axis.stop) - skipped
    by_window = axis.outputs < axis.kernel
    steps = _window_steps(axis, skipped, counts) if by_window else _tap_steps(axis)
    return Pass(axis_number, axis.size, counts, list(steps), by_window)


def adaptive(axis_number: int, size: int, outputs: int) -> Pass:
    """Return the pass for `outputs` adaptive windows over `size` cells."""
    windows = np.arange(outputs)
    starts = windows * size // outputs
    stops = -(-(windows + 1) * size // outputs)
    counts = stops - starts
    # Windows this far apart start on different cells, so no step names a cell twice.
    apart = -(-outputs // size)
    if outputs <= counts.max() * apart:
        window_steps = [(slice(o, o + 1), slice(starts[o], stops[o])) for o in range(outputs)]
        return Pass(axis_number, size, counts, window_steps, by_window=True)
    steps = []
    for phase, tap in itertools.product(range(apart), range(counts.max())):
        step_windows = windows[phase::apart][counts[phase::apart] > tap]
        steps.append((step_windows, starts[step_windows] + tap))
    return Pass(axis_number, size, counts, steps, by_window=False)


def taps_before(axis: Axis, limit: int) -> Array:
    """Return, for each window, how many of its taps are at positions below `limit`."""
    origins = np.arange(axis.outputs) * axis.stride - axis.before
    taps: Array = np.minimum(np.maximum(-((origins - limit) // axis.dilation), 0), axis.kernel)
    return taps


def _window_steps(axis: Axis, skipped: Array, counts: Array) -> Iterator[tuple[slice, slice]]:
    """Yield a step for each window that has real cells, after its `skipped` taps of padding."""
    for window in np.flatnonzero(counts):
        first = window * axis.stride - axis.before + skipped[window] * axis.dilation
        yield slice(window, window + 1), _strided_slice(first, counts[window], axis.dilation)


def _tap_steps(axis: Axis) -> Iterator[tuple[slice, slice]]:
    """Yield a step for each tap: the windows in which that tap is a real cell, and those cells."""
    for tap in range(axis.kernel):
        offset = tap * axis.dilation - axis.before
        first = max(-((offset - axis.start) // axis.stride), 0)
        stop = min(-((offset - axis.stop) // axis.stride), axis.outputs)
        if first < stop:
            yield (
                slice(first, stop),
                _strided_slice(first * axis.stride + offset, stop - first, axis.stride),
            )


def _strided_slice(first: int, count: int, step: int) -> slice:
    return slice(first, first + count * step, step)
