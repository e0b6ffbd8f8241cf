"""Windows along one axis, as the tables that the shaders walk.

The real cells of a window are evenly spaced, and so are the windows over a cell. So one kind of
table serves the forward and the backward ops, and no shader ever meets padding.
"""

import math
from typing import NamedTuple

import numpy as np

from ...reference import Pool
from ...reference.arrays import Array
from ...reference.geometry import Axis, span


class Spans(NamedTuple):
    """Position i of the result draws on `length[i]` positions, `step` apart, from `first[i]` on."""

    first: Array
    length: Array
    step: int
    longest: int  # no length is greater


def cells_of_windows(axis: Axis) -> Spans:
    skipped = _taps_before(axis.start, axis)
    length = _taps_before(axis.stop, axis) - skipped
    first = _stepping(-axis.before, axis.stride, axis.outputs) + skipped * axis.dilation
    return Spans(first, length, min(axis.dilation, axis.size), min(axis.kernel, axis.size))


def windows_over_cells(axis: Axis) -> Spans:
    """Window o is over a cell if o * stride + tap * dilation is the cell's padded position."""
    past_reach = axis.before + axis.stride - span(axis.kernel, axis.dilation)
    first = np.maximum(_quotients(past_reach, 1, axis.size, axis.stride), 0)
    stop = np.minimum(
        _quotients(axis.before + axis.stride, 1, axis.size, axis.stride), axis.outputs
    )
    length, step = stop - first, 1
    if axis.dilation > 1:
        first, length, step = _on_a_tap(axis, first, stop)
    length[: axis.start] = length[axis.stop :] = 0
    longest = min(axis.kernel, axis.outputs)
    return Spans(first, np.maximum(length, 0), min(step, axis.outputs), longest)


def _on_a_tap(axis: Axis, lowest: Array, stop: Array) -> tuple[Array, Array, int]:
    """Of the dilated windows that reach over each cell, those that do not step over it."""
    # o * stride = position (mod dilation) has every `step`th o as a solution, or has none.
    common = math.gcd(axis.stride, axis.dilation)
    step = axis.dilation // common
    quotient, remainder = np.divmod(_stepping(axis.before, 1, axis.size), common)
    first = lowest + (quotient * pow(axis.stride // common, -1, step) - lowest) % step
    return first, (stop + (step - 1) - first) // step * (remainder == 0), step


def overlaps(parts: int, others: int) -> Spans:
    """Cut an axis into equal parts in two ways: which of the others each of the parts overlaps.

    Those are the cells of an adaptive window, and also the adaptive windows over a cell.
    """
    edges = np.arange(parts + 1) * others
    first = edges[:-1] // parts
    length = (edges[1:] + (parts - 1)) // parts - first
    return Spans(first, length, step=1, longest=int(length.max()))


def counted_taps(axis: Axis, p: Pool) -> Array:
    """This axis's factor of each window's divisor."""
    if not p.count_include_pad:
        return _taps_before(axis.stop, axis) - _taps_before(axis.start, axis)
    if p.profile.overhang == "count":
        return np.full(axis.outputs, axis.kernel)
    return _taps_before(axis.padded_stop, axis)


def _taps_before(position: int, axis: Axis) -> Array:
    """How many of each window's taps lie before a position."""
    distance = position + axis.before + axis.dilation - 1
    taps = _quotients(distance, -axis.stride, axis.outputs, axis.dilation)
    clipped: Array = np.minimum(np.maximum(taps, 0), axis.kernel)
    return clipped


def _stepping(start: int, step: int, count: int) -> Array:
    return np.arange(start, start + count * step, step)


def _quotients(start: int, step: int, count: int, divisor: int) -> Array:
    # Most tables are so short that the number of calls into numpy is all that they cost.
    values = _stepping(start, step, count)
    return values if divisor == 1 else values // divisor
