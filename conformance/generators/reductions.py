"""Cases for the reductions over any axes.

The classes implement `Family`, and `family.py` explains its methods. A case is built from knobs,
its named settings, and a trait is a named fact about it. A *row* is the cells that go into one
output.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ...reference import Reduce
from ...reference.arrays import Array, Shape
from ...reference.errors import invalid
from ...reference.reductions import flipped
from . import huge, planes
from .along_axis import SHAPE_TRAITS, draw_large_shape, draw_rank, draw_shape, shape_traits
from .family import Cut, Dice, Family, Knobs, Measures, Shapes, Sources, Variation, fitted, setting
from .seed_bits import SeedBits

_MOST_AXES = 8
_LONG_ROW = 1024  # The largest block of threads has this many.
# Each layer is given as its network, the input's shape, and a 1 for each reduced axis.
_LAYERS = (
    ("ResNet-50", (1, 2048, 7, 7), (0, 0, 1, 1)),  # the global pool, as PyTorch exports it
    ("EfficientNet-B0", (2, 14, 14, 480), (0, 1, 1, 0)),  # the squeeze
    ("ResNet-50", (8, 64, 14, 14), (1, 0, 1, 1)),  # a batch's statistics, or a bias's gradient
    ("ResNet-50", (32, 1000), (0, 1)),  # the top class
    ("BERT", (1, 128, 768), (0, 0, 1)),  # layer normalisation
    ("BERT", (2, 12, 64, 64), (0, 0, 0, 1)),  # a softmax
    ("Sentence-BERT", (4, 128, 384), (0, 1, 0)),  # pooling over the tokens
    ("PointNet", (2, 64, 1024), (0, 0, 1)),
    ("DeepLabv3", (1, 21, 65, 65), (0, 1, 0, 0)),  # each pixel's class
    ("GPT-2", (4, 50257), (0, 1)),  # the next token
    ("Gemma", (2, 256000), (0, 1)),
    ("U-Net", (2, 2, 512, 512), (1, 1, 1, 1)),  # a loss
)
# With these patterns one lost or repeated cell shows in a row of any length. The last two put the
# winner at either end.
_TELLING_PATTERNS = ("ones", "sparse", "one_hot", "ties", "integers", "ramp", "descending")


class Reducing(Family[Reduce]):
    """Generates reductions that have no answer for a row of no cells.

    For each axis, the knob `reduced` is 0 if the axis is kept. Otherwise it sorts the axis among
    `p.axes`, where it counts from the end if `from_end` is not 0.
    """

    params = Reduce
    floors: ClassVar[Mapping[str, int]] = {"shape": 1, "reduced": 0, "from_end": 0}
    options: Mapping[str, tuple[object, ...]] = {"keepdims": (False, True)}
    traits: ClassVar[Mapping[str, str]] = {
        **{name: text for name, text in SHAPE_TRAITS.items() if name != "rank_0"},
        "keepdims": "reduced axes that stay, with a size of 1",
        "negative_axis": "an axis that counts from the end",
        "several_reduced": "more than one reduced axis",
        "all_reduced": "no axis that is kept",
        "axes_apart": "a kept axis between two reduced ones",
        "axes_unsorted": "reduced axes that are not listed in order",
        "axis_not_first": "axes before the one that is worked on",
        "axis_not_last": "axes after the one that is worked on",
        "single_cell_rows": "one cell for each output",
        "long_row": f"more than {_LONG_ROW:,} cells for each output",
    }
    two_cells: ClassVar = {"shape": (57, 2), "reduced": (0, 1)}

    def draw(self, dice: Dice, layout: str) -> Knobs:
        shape = draw_shape(dice, draw_rank(dice))
        reduced = self._draw_reduced(dice, len(shape))
        if dice.chance(0.3):
            longer = dice.pick([axis for axis, mark in enumerate(reduced) if mark])
            length = dice.between(6, 40) if dice.chance(0.6) else planes.draw_tiled(dice, 600)
            shape = tuple(length if axis == longer else size for axis, size in enumerate(shape))
        from_end = dice.pick(((), (), (1,) * len(shape), tuple(dice.between(0, 1) for _ in shape)))
        return {
            "shape": shape,
            "reduced": reduced,
            "from_end": from_end,
            "keepdims": dice.chance(0.4),
        }

    def _draw_reduced(self, dice: Dice, rank: int) -> Shape:
        count = dice.pick((1, 1, 2, 2, dice.between(1, rank), rank))
        axes = dice.shuffled(range(rank))[:count]
        is_sorted = not dice.chance(0.3)
        return tuple(
            (1 if is_sorted else axes.index(axis) + 1) if axis in axes else 0
            for axis in range(rank)
        )

    def build(self, knobs: Knobs) -> tuple[Reduce, Shapes]:
        shape = knobs["shape"]
        rank = len(shape)
        if not 0 < rank <= _MOST_AXES:
            raise invalid("shape", shape, f"must have 1 to {_MOST_AXES} axes")
        marks = fitted(knobs["reduced"], rank, 0)
        from_end = fitted(knobs["from_end"], rank, 0)
        axes = sorted((axis for axis in range(rank) if marks[axis]), key=marks.__getitem__)
        listed = [axis - rank * bool(from_end[axis]) for axis in self._taken(axes or [rank - 1])]
        return Reduce(listed, knobs["keepdims"], knobs["profile"]), (shape,)

    def _taken(self, axes: list[int]) -> list[int]:
        """Return those of the marked axes that the op reduces."""
        return axes

    def knobs(self, p: Reduce, shapes: Shapes) -> Knobs:
        (shape,) = shapes
        reduced = [0] * len(shape)
        from_end = [0] * len(shape)
        is_sorted = _is_sorted(p, shape)
        for place, axis in enumerate(p.axes, start=1):
            reduced[axis] = 1 if is_sorted else place
            from_end[axis] = int(axis < 0)
        return {
            "shape": shape,
            "reduced": tuple(reduced),
            "from_end": tuple(from_end),
            "keepdims": p.keepdims,
        }

    def traits_of(self, p: Reduce, shapes: Shapes) -> Mapping[str, object]:
        (shape,) = shapes
        axes = p.axes_in(shape)
        return {
            **shape_traits(shapes, p.output_shape(shape)),
            "rank_0": False,  # A sum of everything is an everyday call.
            "keepdims": p.keepdims,
            "negative_axis": min(p.axes) < 0,
            "several_reduced": len(axes) > 1,
            "all_reduced": len(axes) == len(shape),
            "axes_apart": axes[-1] - axes[0] >= len(axes),
            "axes_unsorted": not _is_sorted(p, shape),
            "axis_not_first": axes[0] > 0,
            "axis_not_last": axes[-1] < len(shape) - 1,
            "single_cell_rows": p.cells_in(shape) == 1,
            "long_row": p.cells_in(shape) > _LONG_ROW,
        }

    def measures(self, p: Reduce, shapes: Shapes) -> Measures:
        (shape,) = shapes
        axes = p.axes_in(shape)
        return {
            "reduced_axes": len(axes),
            "outer": math.prod(shape[: axes[0]]),
            "inner": math.prod(shape[axes[-1] + 1 :]),
        }

    def terms(self, p: Reduce, shapes: Shapes) -> int:
        return max(p.cells_in(shapes[0]), 1)

    def is_degenerate(self, shapes: Shapes, output: Shape) -> bool:
        return 0 in shapes[0]

    def degenerate(self) -> Iterator[Variation]:
        yield setting(shape=(2, 0), reduced=(0, 1))
        yield setting(shape=(0, 3), reduced=(0, 1))

    def rungs(self, size: int) -> Iterator[Variation]:
        for shape, reduced in (((size,), (1,)), ((3, size), (0, 1)), ((size, 3), (1, 0))):
            yield partial(_with_telling_values, shape, reduced)
        yield partial(_with_telling_values, (2, size), (0, 1))
        yield setting(shape=(size, 3), reduced=(0, 1))
        yield setting(shape=(3, size), reduced=(1, 0))
        if planes.is_above_rung(size):
            low, high = planes.factors_above(size)
            for pattern in _TELLING_PATTERNS:
                yield setting(shape=(2, size + size // 3), reduced=(0, 1), pattern=pattern)
            yield partial(_with_telling_values, (2, low, high), (0, 1, 1))
            yield partial(_with_telling_values, (low, 2, high), (1, 0, 1))
            yield setting(shape=(low, 2, high), reduced=(0, 1, 0))
            yield setting(shape=(size, 1), reduced=(0, 1))
            yield setting(shape=(1, size), reduced=(1, 0))

    def several_large(self, knobs: Knobs, dice: Dice) -> Iterator[Knobs]:
        yield {**knobs, "shape": draw_large_shape(dice), "reduced": self._draw_reduced(dice, 3)}

    def enumerated(self, deep: bool) -> Iterator[Variation]:
        """Yield every set of axes of some small shapes, and rows of every short length."""
        for shape in ((3, 4), (2, 3, 4), (3, 3, 3), (2, 1, 3), (2, 3, 4, 5), (2, 3, 2, 3, 2)):
            sets = itertools.product((0, 1), repeat=len(shape))
            for reduced, keepdims in itertools.product(sets, (False, True)):
                yield setting(shape=shape, reduced=reduced, keepdims=keepdims)
        for length in range(1, 141 if deep else 71):
            yield partial(_with_telling_values, (2, length), (0, 1))

    def layers(self) -> Iterator[tuple[str, Knobs]]:
        for network, shape, reduced in _LAYERS:
            yield network, {"shape": shape, "reduced": reduced}

    def two_sizes(self, first: int, second: int) -> list[Knobs]:
        return [{"shape": (first, second), "reduced": (0, 1)}]

    def many_outputs(self, reach: int) -> Iterator[Variation]:
        """Yield many short rows, and as many short columns."""
        count = huge.beyond(reach) // huge.SLICES
        yield setting(shape=(count, huge.SLICES), reduced=(0, 1))
        yield setting(shape=(huge.SLICES, count), reduced=(1, 0))

    def cut(self, p: Reduce, shapes: Shapes, backward: bool) -> Cut | None:
        """Return a miniature with fewer rows, each of them whole."""
        (shape,) = shapes
        axes = p.axes_in(shape)
        kept = (size if axis in axes else huge.shortened(size) for axis, size in enumerate(shape))
        return Cut({"shape": tuple(kept)})

    def sources(self, arrays: list[Array], p: Reduce, index: Shape) -> Sources | None:
        x = arrays[0]
        axes = p.axes_in(x.shape)
        kept = iter(index[axis] for axis in range(len(index)) if not (p.keepdims and axis in axes))
        where = tuple(slice(None) if axis in axes else next(kept) for axis in range(x.ndim))
        row = x[where]
        if not row.size:
            return None
        grid = row.reshape(-1, row.shape[-1])
        label = ", ".join(":" if isinstance(entry, slice) else str(entry) for entry in where)
        return Sources(f"x[{label}]", grid, np.ones(grid.shape, bool))


class Summing(Reducing):
    """Generates sums, for which a row of no cells is an ordinary one."""

    def is_degenerate(self, shapes: Shapes, output: Shape) -> bool:
        return False

    def degenerate(self) -> Iterator[Variation]:
        return iter(())


class Minimizing(Reducing):
    def adjusted(self, arrays: list[Array], p: Any, seed: int, backward: bool) -> list[Array]:
        """Reverse the order of x in half of the cases, since the patterns are aimed at maxima."""
        x, *dy = arrays
        if not SeedBits.FILLING.pick(seed, (False, True)):
            return arrays
        return [flipped(x), *dy]


class Locating(Reducing):
    """Generates reductions over one axis."""

    traits: ClassVar = {
        name: text
        for name, text in Reducing.traits.items()
        if name not in ("several_reduced", "axes_apart", "axes_unsorted")
    }

    def _taken(self, axes: list[int]) -> list[int]:
        return axes[-1:]

    def _draw_reduced(self, dice: Dice, rank: int) -> Shape:
        reduced = dice.between(0, rank - 1)
        return tuple(int(axis == reduced) for axis in range(rank))

    def output_shape(self, p: Reduce, shapes: Shapes) -> Shape:
        p.require_one_axis()
        return p.output_shape(shapes[0])


def _is_sorted(p: Reduce, shape: Shape) -> bool:
    return tuple(axis % len(shape) for axis in p.axes) == p.axes_in(shape)


def _with_telling_values(shape: Shape, reduced: Shape, knobs: Knobs) -> Iterator[Knobs]:
    pattern = SeedBits.DETAIL.pick(knobs["seed"], _TELLING_PATTERNS)
    yield {**knobs, "shape": shape, "reduced": reduced, "pattern": pattern}
