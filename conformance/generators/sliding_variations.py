"""The sliding windows that are not left to chance: the ladder, and small sizes in full.

The ladder makes one dimension at a time just below, at or above a power of two; each such case is a
rung. Each case here is a variation: a function that takes the knobs (named settings) of a random
case, and yields changed copies. The planner runs the first copy that the backend supports.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial

from ...reference import InvalidParameter
from ...reference.geometry import slide, span
from ...reference.profiles import PROFILES
from . import huge, planes
from .family import Dice, Knobs, Variation, fitted, replaced
from .seed_bits import SeedBits
from .sliding_draws import COMMON_LAYERS, NO_PADS, PER_AXIS, layer_knobs

# Each of these changes to a common layer is one that its special path may forget to rule out.
_NEAR_MISSES: tuple[Knobs, ...] = (
    *({"size": size} for thin in (1, 2, 3) for size in ((thin, 19), (19, thin))),
    *({"dilation": dilation} for dilation in ((2, 1), (1, 2))),
    *({"after": after} for after in ((0, 1), (1, 0))),
)


def rungs(size: int) -> Iterator[Variation]:
    """Yield variations in which a dimension, window, stride, dilation or pad has this size."""
    yield from planes.rungs(size, _reductions)
    yield partial(_large_window, (size,))
    if planes.is_above_rung(size):
        yield partial(_large_window, planes.factors_above(size))
        yield planes.ascending(partial(_large_window, (size,)))
        yield partial(_large_window, (size, 1))
        yield partial(_large_window, (size, 1, 1))
    elif math.isqrt(size) ** 2 == size:
        yield partial(_large_window, (math.isqrt(size),) * 2)
    if size == 2**16:
        yield _many_outputs
        yield from (partial(_large_plane, pattern) for pattern in ("nan", "neg_inf"))
    if size == 2**16 + 1:
        yield from (partial(_long_output, axis, size) for axis in (-1, -2))
    if size <= 257:
        yield partial(_long_reach, "stride", size)
        yield partial(_long_reach, "dilation", size)
        yield partial(_wide_overlap, size)
    if size == 257:
        yield from (partial(_wide_pad, axis, size) for axis in (-1, -2))


def enumerated(deep: bool, grid: bool) -> Iterator[Variation]:
    """Yield every small geometry, and the common layers at many sizes and numbers of channels."""
    for ceil_mode in (False, True):
        geometries = Dice("geometries").shuffled(_small_geometries(ceil_mode, deep))
        for index in range(len(geometries)):
            # Each axis meets each geometry, beside a different one on the other axes.
            trio = [geometries[index - offset] for offset in (2, 1, 0)]
            yield partial(_with_geometries, trio, ceil_mode)
    for layer, size in itertools.product(COMMON_LAYERS[:4], range(7, 73)):
        yield partial(_with_layer, layer, size)
    for layer, change in itertools.product(COMMON_LAYERS[:4] * 4, _NEAR_MISSES):
        yield partial(_with_near_miss, layer, change)
    for channels in range(6, 131):
        yield partial(_with_channels, channels)
    for channels in range(32, 1089, 32):
        yield partial(_whole_plane_of, channels)
    for size in planes.UNDER_A_TILE:
        yield partial(_whole_plane_of_size, size)
    if deep and grid:
        yield from _genix_grid()


def _reductions(knobs: Knobs) -> Iterator[Knobs]:
    """Yield cheap versions of the case, for when one dimension is to be made large.

    They have few planes and windows. Later ones change less, in case the backend refuses the first.
    """
    rank = planes.rank_of(knobs)
    reach = map(span, knobs["kernel"], fitted(knobs["dilation"], rank, 1))
    one_window = {**knobs, "size": tuple(reach)}
    two_taps = {"kernel": (2,), "stride": (2,), "dilation": (), "size": fitted((2,), rank, 1)}
    for few_planes in ({"batch": 1, "channels": 1}, {"batch": 1}):
        yield {**one_window, **few_planes}
        yield {**knobs, **few_planes, **two_taps, **NO_PADS}
        yield {**knobs, **few_planes}


def _large_window(kernel: tuple[int, ...], knobs: Knobs) -> Iterator[Knobs]:
    """Yield cases with this kernel, on an input that holds only a window or two."""
    rank = planes.rank_of(knobs)
    seed = knobs["seed"]
    if len(kernel) <= rank:
        kernel = fitted(kernel, rank, 1)
        size = replaced(kernel, -1, kernel[-1] + SeedBits.SHAPE.pick(seed, (0, 0, 1)))
        window = {**knobs, **NO_PADS, "kernel": kernel, "dilation": (), "size": size, "batch": 1}
        window["pattern"] = planes.exact_pattern(knobs)
        for channels in (2, 1, knobs["channels"]):
            yield {**window, "channels": channels}
            yield {**window, "channels": channels, "stride": kernel}


def _many_outputs(knobs: Knobs) -> Iterator[Knobs]:
    """Yield a case with over 2^18 outputs, for a grid of threads that is capped and has no loop."""
    size = (30_000,) if planes.rank_of(knobs) == 1 else (174, 175)
    two_taps = {"kernel": (2,), "stride": (), "dilation": (), **NO_PADS}
    yield {**knobs, **two_taps, "size": size, "batch": 3, "channels": 3, "pattern": "uniform"}


def _long_output(axis: int, outputs: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield cases with at least so many outputs along one axis, for a narrow counter."""
    if -axis <= planes.rank_of(knobs):
        for small in _reductions(knobs):
            stride = fitted(small["stride"] or small["kernel"], planes.rank_of(knobs), 1)[axis]
            length = small["size"][axis] + outputs * stride
            yield {**small, "size": replaced(small["size"], axis, length)}


def _large_plane(pattern: str, knobs: Knobs) -> Iterator[Knobs]:
    """Yield a plane of over 2^18 cells with special values, which kernels split in parts."""
    rank = planes.rank_of(knobs)
    plane = {"batch": 1, "channels": 1, "size": huge.cube(270_000, rank), "pattern": pattern}
    for layer in COMMON_LAYERS[:3]:
        yield {**knobs, **layer_knobs(layer, rank), **plane}


def _long_reach(knob: str, length: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield cases whose stride or dilation, as `knob` says, is `length` on the last axis."""
    for small in _reductions(knobs):
        size = replaced(small["size"], -1, length * (small["kernel"][-1] + 1) + 8)
        lengths = replaced(fitted(small[knob], planes.rank_of(knobs), 1), -1, length)
        yield {**small, "size": size, knob: lengths, "pattern": "uniform"}


def _wide_overlap(length: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield cases in which each cell is under many windows, so its gradient is a long sum."""
    pad = (length // 2,)
    window: Knobs = {"kernel": (length,), "stride": (), "dilation": (), "before": pad, "after": pad}
    window |= {"batch": 1, "channels": 1}
    # Equal terms round the same way each time, so a narrow accumulator drifts.
    drifting: list[Knobs] = [{"pattern": "ones", "dtype": "float16"}, {"pattern": "ones"}]
    choices: list[list[Knobs]] = [[{}], drifting, drifting, drifting[1:]]
    for values in SeedBits.SHAPE.pick(knobs["seed"], choices):
        yield {**knobs, **window, **values, "size": (length,), "auto_pad": None}
        yield {**knobs, **window, **values, **NO_PADS, "size": (2 * length,)}


def _wide_pad(axis: int, pad: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield a case with this pad on one axis, whose first and last windows hold half the input."""
    rank = planes.rank_of(knobs)
    if -axis <= rank:
        kernel = replaced((1,) * rank, axis, 2 * pad)
        pads = replaced((0,) * rank, axis, pad)
        window = {"kernel": kernel, "stride": replaced(kernel, axis, pad), "dilation": ()}
        window |= {"size": kernel, "before": pads, "after": pads}
        yield {**knobs, **window, "auto_pad": None, "batch": 1, "channels": 1, "pattern": "ramp"}


Geometry = tuple[int, int, int, int, int, int]  # size, then the entries of PER_AXIS


def _small_geometries(ceil_mode: bool, deep: bool) -> Iterator[Geometry]:
    """Yield every valid geometry of one small axis."""
    pads = range(-2, 4) if deep else range(-1, 3)
    sizes = range(1, 8 if deep else 6)
    kernels = range(1, 6 if deep else 5)
    strides = range(1, 5 if deep else 4)
    for geometry in itertools.product(sizes, kernels, strides, (1, 2), pads, pads):
        size, kernel, stride, dilation, before, after = geometry
        try:
            profile = PROFILES["canonical"]
            slide(size, kernel, stride, dilation, (before, after), profile, ceil_mode=ceil_mode)
        except InvalidParameter:
            continue
        # A dilation changes nothing for a kernel of 1.
        if kernel > 1 or dilation == 1:
            yield geometry


def _with_geometries(trio: list[Geometry], ceil_mode: bool, knobs: Knobs) -> Iterator[Knobs]:
    """Yield the case with a geometry for each axis, then the last on all axes, then on one."""
    few_planes = {"batch": min(knobs["batch"], 2), "channels": min(knobs["channels"], 4)}
    for axes in (trio, trio[-1:] * 3, trio[-1:]):
        geometry = dict(zip(("size", *PER_AXIS), zip(*axes, strict=True), strict=True))
        yield {**knobs, **few_planes, **geometry, "ceil_mode": ceil_mode, "auto_pad": None}


def _with_layer(layer: tuple[int, int, int], size: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield this (kernel, stride, pad) on a square input of this size."""
    square = {**knobs, **layer_knobs(layer, planes.rank_of(knobs)), "batch": 1}
    for channels in (1, knobs["channels"]):
        yield {**square, "size": (layer[0], size, size), "channels": channels}


def _with_near_miss(layer: tuple[int, int, int], change: Knobs, knobs: Knobs) -> Iterator[Knobs]:
    for square in _with_layer(layer, 9, knobs):
        yield {**square, **change}


def _with_channels(channels: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield cases with this many channels, in a batch of two if the backend takes that.

    A kernel that finds the image as `plane * (1.0 / channels)` goes wrong only from the second on.
    """
    for batch in (2, 1):
        yield from ({**small, "channels": channels, "batch": batch} for small in _reductions(knobs))


def _whole_plane_of(channels: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield a global pool of about 49 cells, as at the end of a classifier."""
    plane = ((49,), (7, 7), (2, 5, 5))[planes.rank_of(knobs) - 1]
    window = {"size": plane, "kernel": plane, "dilation": (), **NO_PADS}
    yield {**knobs, **window, "batch": 1, "channels": channels, "pattern": "integers"}


def _whole_plane_of_size(size: tuple[int, ...], knobs: Knobs) -> Iterator[Knobs]:
    """Yield a global pool of one image with planes of this size, in which a stray 0 shows."""
    window = {**knobs, "size": size, "kernel": size, "dilation": (), **NO_PADS, "batch": 1}
    strides = SeedBits.SHAPE.pick(knobs["seed"], ((size, ()), ((), size)))
    return ({**window, "stride": stride, "pattern": "negative"} for stride in strides)


def _genix_grid() -> Iterator[Variation]:
    """Yield every mix of these layouts, batches, kernels, strides and pads on an 11×13 input."""
    axis_settings = list(itertools.product(range(1, 6), range(1, 4), (0, 2, -2)))
    for layout, batch, along_height, along_width in itertools.product(
        ("BWHC", "BHWC", "BCHW"), (1, 2, 3), axis_settings, axis_settings
    ):
        kernel, stride, pads = zip(along_height, along_width, strict=True)
        yield partial(_on_grid, layout, batch, kernel, stride, pads)


def _on_grid(
    layout: str,
    batch: int,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    pads: tuple[int, ...],
    knobs: Knobs,
) -> Iterator[Knobs]:
    """Yield one point of the grid under the genix profile, and then under the case's own."""
    point = {**knobs, "layout": layout, "batch": batch, "channels": 2, "size": (11, 13)}
    point |= {"kernel": kernel, "stride": stride, "dilation": (), "before": pads, "after": pads}
    point |= {"auto_pad": None, "ceil_mode": True, "count_include_pad": True}
    yield {**point, "profile": PROFILES["genix"]}
    yield point
