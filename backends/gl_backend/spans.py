"""Describes the windows along one axis as the tables that the generic shaders follow.

A span is a set of evenly spaced positions. The real cells of a window (those that are not padding)
form a span, and so do the windows over a cell. So one kind of table serves the forward and the
backward ops, and no shader ever meets padding. A tap is one position of a window.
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
    """Return the real cells of each window, for a forward op."""
    skipped = _taps_before(axis.start, axis)
    length = _taps_before(axis.stop, axis) - skipped
    first = _progression(-axis.before, axis.stride, axis.outputs) + skipped * axis.dilation
    return Spans(first, length, min(axis.dilation, axis.size), min(axis.kernel, axis.size))


def windows_over_cells(axis: Axis) -> Spans:
    """Return the windows that hold each cell, for a gradient.

    Window o holds a cell if o * stride + tap * dilation is the cell's padded position.
    """
    past_reach = axis.before + axis.stride - span(axis.kernel, axis.dilation)
    first = np.maximum(_quotients(past_reach, 1, axis.size, axis.stride), 0)
    stop = np.minimum(
        _quotients(axis.before + axis.stride, 1, axis.size, axis.stride), axis.outputs
    )
    length = stop - first
    step = 1
    if axis.dilation > 1:
        first, length, step = _windows_with_a_tap_on_cells(axis, first, stop)
    length[: axis.start] = length[axis.stop :] = 0  # Cropped cells are in no window.
    longest = min(axis.kernel, axis.outputs)
    return Spans(first, np.maximum(length, 0), min(step, axis.outputs), longest)


def _windows_with_a_tap_on_cells(
    axis: Axis, lowest: Array, stop: Array
) -> tuple[Array, Array, int]:
    """Return (first, length, step) of the dilated windows that have a tap on each cell.

    The windows from `lowest` up to `stop` extend over the cell, but some of them step over it.
    """
    # o * stride = position (mod dilation) has every `step`th o as a solution, or has none.
    common = math.gcd(axis.stride, axis.dilation)
    step = axis.dilation // common
    quotient, remainder = np.divmod(_progression(axis.before, 1, axis.size), common)
    first = lowest + (quotient * pow(axis.stride // common, -1, step) - lowest) % step
    return first, (stop + (step - 1) - first) // step * (remainder == 0), step


def overlaps(parts: int, others: int) -> Spans:
    """Cut an axis into `parts` equal parts and into `others`, and return which others each meets.

    This gives the cells of each adaptive window, and also the adaptive windows over each cell.
    """
    edges = np.arange(parts + 1) * others
    first = edges[:-1] // parts
    length = (edges[1:] + (parts - 1)) // parts - first
    return Spans(first, length, step=1, longest=int(length.max()))


def counted_taps(axis: Axis, p: Pool) -> Array:
    """Return how many taps of each window count in an average's divisor, along this axis."""
    if not p.count_include_pad:
        return _taps_before(axis.stop, axis) - _taps_before(axis.start, axis)
    if p.profile.overhang == "count":
        return np.full(axis.outputs, axis.kernel)
    return _taps_before(axis.padded_stop, axis)


def _taps_before(position: int, axis: Axis) -> Array:
    """Return how many of each window's taps lie before a position."""
    distance = position + axis.before + axis.dilation - 1
    taps = _quotients(distance, -axis.stride, axis.outputs, axis.dilation)
    clipped: Array = np.minimum(np.maximum(taps, 0), axis.kernel)
    return clipped


def _progression(start: int, step: int, count: int) -> Array:
    return np.arange(start, start + count * step, step)


def _quotients(start: int, step: int, count: int, divisor: int) -> Array:
    """Return (start + i * step) // divisor for each i below `count`."""
    # Most tables are so short that numpy calls are their whole cost, so dividing by 1 is skipped.
    values = _progression(start, step, count)
    return values if divisor == 1 else values // divisor
