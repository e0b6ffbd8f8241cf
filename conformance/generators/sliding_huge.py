"""The sliding windows on huge inputs, and their miniatures. `huge.py` explains the reach.

Each case here is a variation: a function that takes the knobs (named settings) of a random case,
and yields changed copies. The planner runs the first copy that the backend supports.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...reference import InvalidParameter, Pool
from ...reference.arrays import Array, Shape, spatial_axes
from ...reference.geometry import OVERHANG, PADDING, Axis, slide, span
from . import huge, planes
from .family import Cut, Knobs, Variation, fitted, replaced
from .seed_bits import SeedBits
from .sliding_draws import PER_AXIS, layer_knobs

_MOST_WINDOWS = 1 << 20  # along one axis, since some measures are worked out for each window
_KEPT_WINDOWS = 8  # A miniature has at most this many windows along an axis that is cut.


def far_apart(reach: int) -> Iterator[Variation]:
    """Yield pools with a window at each end of a plane, which reach far through each axis."""
    for axis in ("batch", "plane", "channels", -1, -2, -3):
        yield partial(_far_apart, reach, axis)


def _far_apart(reach: int, axis: str | int, knobs: Knobs) -> Iterator[Knobs]:
    rank = planes.rank_of(knobs)
    if isinstance(axis, int) and (rank == 1 or -axis > rank):
        return
    for window in _windows(knobs):
        extent = max(map(span, window["kernel"], fitted(window["dilation"], rank, 1)))
        pads = min(window["before"], default=0) + min(window["after"], default=0)
        for channels in (huge.SLICES,) if axis == "channels" else (1, 2, knobs["channels"]):
            batch = huge.SLICES if axis == "batch" else 1
            cells = -(-huge.beyond(reach) // (batch * channels))
            size = huge.cube(cells, rank)
            if isinstance(axis, int):
                side = max(huge.cube(-(-cells // huge.LONGEST_AXIS), rank - 1)[0], extent)
                size = replaced((side,) * rank, axis, -(-cells // side ** (rank - 1)))
            if max(size) <= huge.LONGEST_AXIS:
                # Many kernels take one stride for all axes. The last window reaches the padding.
                stride = (max(size) + pads - extent,) * rank
                sizes = {"batch": batch, "channels": channels, "size": size}
                yield {**window, **sizes, "stride": stride}


def _windows(knobs: Knobs) -> list[Knobs]:
    """Return the knobs with a plain window, a padded one or their own, in the order to try them.

    The first cases have the plain one, since many kernels copy an input in order to pad it.
    """
    plain, padded = (
        {**knobs, **layer_knobs(layer, planes.rank_of(knobs)), "ceil_mode": False}
        for layer in ((2, 2, 0), (3, 2, 1))
    )
    own = {**knobs, "auto_pad": None}
    return SeedBits.SHAPE.pick(knobs["seed"], ([plain, own], [padded, own, plain], [own, plain]))


def many_outputs(reach: int) -> Iterator[Variation]:
    """Yield a pool of very many small planes, one of a few very large ones, and a global one."""
    yield partial(_many_planes, reach)
    yield partial(_large_planes, reach)
    yield partial(_whole_planes, reach)


def _whole_planes(reach: int, knobs: Knobs) -> Iterator[Knobs]:
    rank = planes.rank_of(knobs)
    size = huge.cube(256, rank)
    window = layer_knobs((size[0], size[0], 0), rank)
    yield planes.with_many_planes(reach, {**knobs, **window, "size": size})


def _many_planes(reach: int, knobs: Knobs) -> Iterator[Knobs]:
    rank = planes.rank_of(knobs)
    size = huge.cube(256, rank)
    for layer in ((2, 1, 0), (2, 2, 0), (3, 2, 1)):
        yield planes.with_many_planes(reach, {**knobs, **layer_knobs(layer, rank), "size": size})
    yield planes.with_many_planes(reach, knobs)


def _large_planes(reach: int, knobs: Knobs) -> Iterator[Knobs]:
    rank = planes.rank_of(knobs)
    # Each window has an entry in tables of ours, so a single axis cannot be that long.
    channels = 1 if rank > 1 else -(-huge.beyond(reach) // _MOST_WINDOWS)
    size = huge.cube(huge.beyond(reach) // channels, rank)
    for layer in ((2, 2, 0), (3, 3, 1)):
        yield {**knobs, **layer_knobs(layer, rank), "batch": 1, "channels": channels, "size": size}


def with_huge_step(step: int) -> Iterator[Variation]:
    """Yield small pools whose stride or dilation is so large that it is never taken."""
    yield partial(_with_dilation, step)
    yield partial(_with_stride, step, True)
    yield partial(_with_stride, step, False)


def _with_dilation(dilation: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield windows of one tap, some of which start where adding the dilation overflows."""
    rank = planes.rank_of(knobs)
    single_taps = layer_knobs((1, 1, 0), rank)
    yield {**knobs, **single_taps, "dilation": (dilation,) * rank, "size": (5,) * rank}


def _with_stride(stride: int, ceil_mode: bool, knobs: Knobs) -> Iterator[Knobs]:
    """Yield one window with a few cells after it, so that rounding up overflows."""
    size = tuple(cells + 3 for cells in knobs["size"])
    strides = (stride,) * len(size)
    yield {**knobs, "size": size, "stride": strides, "ceil_mode": ceil_mode, "auto_pad": None}


class _CutAxis(NamedTuple):
    """One axis of a miniature, and where its cells lie on the real axis."""

    axis: Axis
    positions: Array


def cut(p: Pool, shape: Shape) -> Cut | None:
    """Return how to cut all but the first and last windows out of each long axis."""
    real_axes = p.axes(shape)
    axes = [_cut_axis(axis, p) for axis in real_axes]
    if p.auto_pad or None in axes:
        return None
    kept = list(filter(None, axes))
    settings = {
        name: tuple(getattr(cut_axis.axis, name) for cut_axis in kept)
        for name in ("size", *PER_AXIS)
    }
    positions = (cut_axis.positions for cut_axis in kept)
    return Cut(settings, dict(zip(spatial_axes(p.layout), positions, strict=True)))


def _cut_axis(axis: Axis, p: Pool) -> _CutAxis | None:
    """Return an axis on which the first and last windows lie side by side, with the same taps.

    Return None if there is no such axis, as for windows that overlap.
    """
    if max(axis.size, axis.stride, axis.dilation) <= 8 * huge.MOST_KEPT:
        return _CutAxis(axis, np.arange(axis.size))
    if axis.outputs > _MOST_WINDOWS:
        return None
    taps = axis.taps_of(huge.ends(axis.outputs, min(axis.outputs, _KEPT_WINDOWS)))
    positions = taps[taps >= 0]
    if not len(positions) or (np.diff(positions) <= 0).any():
        return None
    flat = taps.ravel()
    before = int((flat >= 0).argmax())
    after = int(np.count_nonzero(flat[before:] == PADDING))
    try:
        small = slide(
            len(positions),
            axis.kernel,
            axis.kernel,
            1,
            (before, after),
            p.profile,
            ceil_mode=p.ceil_mode,
            any_axis_padded=max(map(max, p.pads)) > 0,
        )
    except InvalidParameter:
        return None
    # In a table of taps, PADDING and OVERHANG are -1 and -2, which index from the end.
    as_real = np.append(positions, [OVERHANG, PADDING])[small.taps()]
    return _CutAxis(small, positions) if np.array_equal(as_real, taps) else None
