"""Cases for the ops that are given their output's size: adaptive pooling and unpooling.

The classes implement `Family`, and `family.py` explains its methods. A case is built from knobs,
its named settings, and a trait is a named fact about it. The knob `size` has the input's cells
along each spatial axis, and `outputs` has the output's.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from ...reference import Adaptive, Unpool, max_unpool
from ...reference.arrays import Array, Shape, spatial_axes, spatial_size
from ...reference.geometry import Axis
from ...reference.unpooling import cells_of
from . import huge, networks, planes
from .family import (
    Dice,
    Family,
    Knobs,
    Measures,
    Operand,
    PooledAxis,
    Shapes,
    Variation,
    fitted,
    replaced,
    setting,
)
from .seed_bits import SeedBits
from .window_measures import adaptive_reads, window_measures

R = TypeVar("R", Adaptive, Unpool)


class _Resizing(Family[R]):
    """What the generators of adaptive pooling and of unpooling share."""

    has_layout = True
    free_sizes = planes.FREE_SIZES
    floors: ClassVar = {"outputs": 1, **planes.FLOORS}

    def build(self, knobs: Knobs) -> tuple[R, Shapes]:
        outputs = fitted(knobs["outputs"], planes.rank_of(knobs), 1)
        return self.params(outputs, knobs["layout"], knobs["profile"]), (planes.shape_of(knobs),)

    def knobs(self, p: R, shapes: Shapes) -> Knobs:
        return {**planes.knobs_of(shapes[0], p.layout), "outputs": p.size}

    def rungs(self, size: int) -> Iterator[Variation]:
        yield from planes.rungs(size, _reductions)
        yield partial(_many_outputs, size)

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        large = {**knobs, **planes.draw_large(knobs, dice)}
        style = dice.between(0, 3)
        outputs = (
            (1, cells // 2 or 1, dice.between(1, cells), 2 * cells)[style]
            for cells in large["size"]
        )
        yield {**large, "outputs": tuple(outputs)}
        yield large

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        yield lambda knobs: [planes.with_many_planes(reach, knobs)]

    def degenerate(self) -> Iterable[Variation]:
        return planes.DEGENERATE


class Adapting(_Resizing[Adaptive]):
    """Generates adaptive pools, whose windows follow from the sizes of input and output."""

    params = Adaptive
    weight = 2
    two_cells: ClassVar = {"outputs": (3, 18)}
    traits: ClassVar = {
        **planes.TRAITS,
        "global": "one window that is the whole plane",
        "large_window": "a window of more than 64 taps",
        "uneven_windows": "a size that is no multiple of the number of windows",
        "upsampling": "more windows than cells along an axis",
        "unequal_outputs": "output sizes that differ between axes",
    }

    def draw(self, dice: Dice, layout: str) -> Knobs:
        size = tuple(
            cells + dice.between(0, 3) for cells in planes.draw_size(dice, len(layout) - 2)
        )

        def draw_outputs(cells: int) -> int:
            divisors = [count for count in range(1, cells + 1) if cells % count == 0]
            return dice.pick(
                (dice.pick(divisors), *[dice.between(1, cells)] * 3, cells + dice.between(1, 6))
            )

        outputs = (1,) * len(size) if dice.chance(0.12) else tuple(map(draw_outputs, size))
        work = math.prod(map(sum, zip(size, outputs, strict=True)))
        return {**planes.draw_planes(dice, work), "size": size, "outputs": outputs}

    def traits_of(self, p: Adaptive, shapes: Shapes) -> Mapping[str, object]:
        pairs = list(zip(spatial_size(shapes[0], p.layout), p.size, strict=True))
        return {
            **planes.traits_of(shapes[0], p.layout),
            "global": max(p.size) == 1 and max(pairs)[0] > 1,
            "large_window": math.prod(-(-cells // windows) for cells, windows in pairs) > 64,
            "uneven_windows": any(cells % windows for cells, windows in pairs),
            "upsampling": any(windows > cells for cells, windows in pairs),
            "unequal_outputs": len(set(p.size)) > 1,
        }

    def terms(self, p: Adaptive, shapes: Shapes) -> int:
        pairs = zip(spatial_size(shapes[0], p.layout), p.size, strict=True)
        return math.prod(
            max(cells // windows, windows // cells) + 2 * bool(cells % windows)
            for cells, windows in pairs
        )

    def measures(self, p: Adaptive, shapes: Shapes) -> Measures:
        sizes = spatial_size(shapes[0], p.layout)
        measures = window_measures(list(map(adaptive_reads, sizes, p.size)))
        # Adaptive windows read every cell, and nothing else.
        del measures["overhang_taps"], measures["leftover_cells"], measures["unread_cells"]
        return measures

    def work(self, p: Adaptive, shapes: Shapes, output: Shape) -> int:
        size = spatial_size(shapes[0], p.layout)
        taps = math.prod(
            cells + windows - math.gcd(cells, windows)
            for cells, windows in zip(size, p.size, strict=True)
        )
        return math.prod(shapes[0]) // math.prod(size) * taps

    def pooled_axes(self, p: Adaptive, shapes: Shapes) -> dict[int, PooledAxis]:
        def geometry(cells: int, outputs: int, window: int) -> tuple[Axis, int]:
            start = window * cells // outputs
            stop = -(-(window + 1) * cells // outputs)
            return Axis(cells, stop - start, 1, 1, 0, 0, cells), start

        return {
            axis: PooledAxis(outputs, partial(geometry, shapes[0][axis], outputs))
            for axis, outputs in zip(spatial_axes(p.layout), p.size, strict=True)
        }

    def rungs(self, size: int) -> Iterator[Variation]:
        yield from super().rungs(size)
        root = math.isqrt(size)
        yield partial(_global_pool, (root, root) if root * root == size else (size,))
        if planes.is_above_rung(size):
            yield planes.ascending(partial(_global_pool, (size,)))

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        yield from super().many_outputs(reach)
        yield partial(_whole_planes, reach)

    def layers(self) -> Iterator[tuple[str, Knobs]]:
        """Yield the networks' global pools, and then their adaptive ones."""
        global_pools = (
            layer for layer in networks.WINDOWS if layer.knobs()["kernel"] == layer.size
        )
        rows = [
            (layer.network, layer.channels, layer.size, (1,) * len(layer.size))
            for layer in global_pools
        ]
        for network, channels, size, outputs in (*rows, *networks.ADAPTIVE):
            yield network, {"channels": channels, "size": size, "outputs": outputs}

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        sizes = range(1, 41 if deep else 21)
        pairs = Dice("pairs").shuffled(itertools.product(sizes, sizes))
        for cells, outputs in (*pairs, *_misrounded(np.float32), *_misrounded(np.float64)):
            yield partial(_on_some_axis, cells, outputs)
        for size in planes.UNDER_A_TILE:
            yield setting(size=size, outputs=(), batch=1, pattern="negative")


class Unpooling(_Resizing[Unpool]):
    """Generates max_unpool, which writes each value to the cell that its index names."""

    params = Unpool
    traits: ClassVar = {
        **planes.TRAITS,
        "unequal_outputs": Adapting.traits["unequal_outputs"],
        "duplicate_indices": "an index that occurs twice",
        "skipped_index": "an index of -1",
    }

    def draw(self, dice: Dice, layout: str) -> Knobs:
        size = planes.draw_size(dice, len(layout) - 2)
        outputs = tuple(cells * dice.pick((1, 2, 2, 3)) + dice.pick((0, 0, 1, 2)) for cells in size)
        return {**planes.draw_planes(dice, math.prod(outputs)), "size": size, "outputs": outputs}

    def build(self, knobs: Knobs) -> tuple[Unpool, Shapes]:
        p, shapes = super().build(knobs)
        return p, shapes * 2

    def layers(self) -> Iterator[tuple[str, Knobs]]:
        """Yield the layers that undo a halving, as SegNet's and ENet's do."""
        for pool in networks.WINDOWS:
            if pool.kernel == 2 and not (pool.stride or pool.pad):
                size = tuple((cells + pool.ceil_mode) // 2 for cells in pool.size)
                yield pool.network, {"channels": pool.channels, "size": size, "outputs": pool.size}

    def traits_of(self, p: Unpool, shapes: Shapes) -> Mapping[str, object]:
        return {**planes.traits_of(shapes[0], p.layout), "unequal_outputs": len(set(p.size)) > 1}

    def array_traits(self, arrays: list[Array], p: Unpool) -> Mapping[str, object]:
        x, indices, *_ = arrays
        written = np.count_nonzero(max_unpool(np.ones(x.shape, bool), indices, p))
        indexed = np.count_nonzero(indices >= 0)
        return {"duplicate_indices": written < indexed, "skipped_index": indexed < indices.size}

    def operands(self, p: Unpool, shapes: Shapes, dtype: str, backward: bool) -> list[Operand]:
        return [
            Operand("x", shapes[0], dtype),
            Operand("indices", shapes[0], "int64", derived=True),
        ]

    def forward_shapes(self, shapes: Sequence[Shape], backward: bool) -> Shapes:
        return tuple(shapes[:2])

    def settle(self, arrays: list[Array], p: Unpool) -> list[Array]:
        """Wrap the indices into range, and give equal indices equal values.

        The answer then does not depend on which of two writes to a cell comes last.
        """
        x, indices, *rest = arrays
        cells = math.prod(p.size)
        # Only one case in four skips, since most runtimes refuse an index of -1.
        lowest = -1 if indices.size and indices.flat[0] // 256 % 4 == 0 else 0
        wrapped = (indices - lowest) % (cells - lowest) + lowest
        indices = np.where((indices >= -1) & (indices < cells), indices, wrapped)
        x = x.copy()
        x[indices >= 0] = max_unpool(x, indices, p)[cells_of(x, indices, p)]
        return [x, indices, *rest]


def _reductions(knobs: Knobs) -> Iterator[Knobs]:
    """Yield cheap versions of the case, for when one dimension is to be made large."""
    ones = (1,) * planes.rank_of(knobs)
    few_outputs = tuple(min(outputs, 2) for outputs in knobs["outputs"])
    for planes_kept in ({"batch": 1, "channels": 1}, {"batch": 1}):
        yield {**knobs, **planes_kept, "size": replaced(ones, -1, 2), "outputs": few_outputs}
        yield {**knobs, **planes_kept, "size": ones, "outputs": ones}
        yield {**knobs, **planes_kept}


def _many_outputs(outputs: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield cases with this many outputs along one axis, from more cells or from fewer."""
    cells = SeedBits.SHAPE.pick(knobs["seed"], (outputs + 3, outputs // 2, 7))
    axis = -1 - SeedBits.DETAIL.pick(knobs["seed"], range(planes.rank_of(knobs)))
    for small in _reductions(knobs):
        size = replaced(small["size"], axis, cells)
        counts = replaced(small["outputs"], axis, outputs)
        yield {**small, "size": size, "outputs": counts}


def _global_pool(size: Shape, knobs: Knobs) -> Iterator[Knobs]:
    """Return cases in which one window covers a plane of this size."""
    whole = {
        **knobs,
        "size": size,
        "outputs": (),
        "batch": 1,
        "pattern": planes.exact_pattern(knobs),
    }
    return ({**whole, "channels": channels} for channels in (2, knobs["channels"]))


def _whole_planes(reach: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield a global pool of so many planes that the input has over `reach` elements."""
    size = huge.cube(256, planes.rank_of(knobs))
    yield planes.with_many_planes(reach, {**knobs, "size": size, "outputs": ()})


@cache
def _misrounded(dtype: type[np.floating[Any]]) -> list[tuple[int, int]]:
    """Return the smallest (cells, outputs) that expose window edges computed in this float type.

    A kernel that multiplies by the scale cells / outputs may land just beside an edge that should
    be an integer, and then round it to the wrong cell.
    """

    def is_off(cells: int, outputs: int) -> bool:
        windows = np.arange(1, outputs)
        edges = windows.astype(dtype) * (dtype(cells) / dtype(outputs))
        return bool(((windows * cells % outputs == 0) & (edges != np.rint(edges))).any())

    pairs = ((cells, total - cells) for total in itertools.count(2) for cells in range(1, total))
    return list(itertools.islice((pair for pair in pairs if is_off(*pair)), 24))


def _on_some_axis(cells: int, outputs: int, knobs: Knobs) -> Iterator[Knobs]:
    """Yield the case with these cells and outputs along an axis that its seed picks."""
    axis = -1 - SeedBits.SHAPE.pick(knobs["seed"], range(planes.rank_of(knobs)))
    size = replaced(knobs["size"], axis, cells)
    counts = replaced(knobs["outputs"], axis, outputs)
    yield {**knobs, "size": size, "outputs": counts, "batch": 1}
