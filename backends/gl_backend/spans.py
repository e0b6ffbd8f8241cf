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
    origin = _origins(axis)
    skipped = _taps_before(axis.start, origin, axis)
    length = _taps_before(axis.stop, origin, axis) - skipped
    first = origin + skipped * axis.dilation
    return Spans(first, length, min(axis.dilation, axis.size), min(axis.kernel, axis.size))


def windows_over_cells(axis: Axis) -> Spans:
    """Window o is over a cell if o * stride + tap * dilation is the cell's padded position."""
    position = np.arange(axis.before, axis.before + axis.size)
    reach = span(axis.kernel, axis.dilation)
    lowest = np.maximum((position + (axis.stride - reach)) // axis.stride, 0)
    highest = np.minimum(position // axis.stride, axis.outputs - 1)

    # o * stride = position (mod dilation) has every `step`th o as a solution, or has none.
    common = math.gcd(axis.stride, axis.dilation)
    step = axis.dilation // common
    quotient, remainder = np.divmod(position, common)
    first = lowest + (quotient * pow(axis.stride // common, -1, step) - lowest) % step
    length = np.maximum((highest - first) // step + 1, 0) * (remainder == 0)
    length[: axis.start] = length[axis.stop :] = 0
    return Spans(first, length, min(step, axis.outputs), min(axis.kernel, axis.outputs))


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
        return cells_of_windows(axis).length
    if p.profile.overhang == "count":
        return np.full(axis.outputs, axis.kernel)
    return _taps_before(axis.padded_stop, _origins(axis), axis)


def _origins(axis: Axis) -> Array:
    """Where each window's first tap is."""
    return np.arange(-axis.before, axis.outputs * axis.stride - axis.before, axis.stride)


def _taps_before(position: int, origin: Array, axis: Axis) -> Array:
    taps = (position + axis.dilation - 1 - origin) // axis.dilation
    clipped: Array = np.minimum(np.maximum(taps, 0), axis.kernel)
    return clipped
