"""Common mistakes in reductions and in pools over boxes, each as a prediction of the wrong answer.

A *row* is the cells that go into one output of a reduction.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...reference import Reduce, Roi
from ...reference.arrays import Array
from ...reference.expected import Expected
from .common_mistakes import Mistake, Reference, misread

# The widths of vectors, warps and blocks, whose multiples a loop may stop at.
_WIDTHS = tuple(2**power for power in range(1, 13))


def _as_rows(x: Array, p: Reduce) -> Array:
    """Return x as (output, cell of its row)."""
    axes = p.axes_in(x.shape)
    return np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, p.cells_in(x.shape))


def _from_rows(reference: Reference, rows: Array, x: Array, p: Reduce) -> Expected:
    """Return the op's answer for these rows, in the shape that it has for x."""
    expected: Expected = reference([rows], Reduce(1, profile=p.profile))
    return expected.reshaped(p.output_shape(x.shape))


def _as_if_last(reference: Reference, arrays: list[Array], p: Reduce) -> Expected:
    (x,) = arrays
    return _from_rows(reference, x.reshape(-1, p.cells_in(x.shape)), x, p)


def _part_of_each_row(key: str, text: str, part: Callable[[int, int], slice]) -> Mistake:
    """Return the mistake of reducing only `part(length, width)` of each row, for some width."""

    def predict(reference: Reference, arrays: list[Array], p: Reduce) -> Expected:
        (x,) = arrays
        rows = _as_rows(x, p)
        parts = {range(rows.shape[1])[part(rows.shape[1], width)] for width in _WIDTHS}
        first, *others = (
            _from_rows(reference, rows[:, cells], x, p)
            for cells in (range(rows.shape[1]), *parts)
            if cells
        )
        return replace(first, others=(*first.others, *others))

    return Mistake(key, text, predict, forward_only=True, is_vague=True)


def _divided_by_one_axis(
    axis: int, reference: Reference, arrays: list[Array], p: Reduce
) -> Expected:
    shape = arrays[0].shape
    mean: Expected = reference(arrays, p)
    factor = p.cells_in(shape) / max(shape[p.axes[axis]], 1)
    assert mean.bound is not None
    return Expected(mean.value * factor, mean.dtype, mean.bound * factor)


AXES = (
    misread(
        "keepdims_flipped",
        "the reduced axes are kept where they should go, or the reverse",
        lambda p: {"keepdims": not p.keepdims},
    ),
    misread(
        "first_axis_only", "only the first of the axes is reduced", lambda p: {"axes": p.axes[0]}
    ),
    misread(
        "last_axis_only", "only the last of the axes is reduced", lambda p: {"axes": p.axes[-1]}
    ),
    misread(
        "axis_abs", "the sign of a negative axis is dropped", lambda p: {"axes": np.abs(p.axes)}
    ),
    misread("axis_0", "a negative axis is taken as 0", lambda p: {"axes": np.maximum(p.axes, 0)}),
    Mistake(
        "as_if_last",
        "the reduced axes are read as if they were the last in memory",
        _as_if_last,
        forward_only=True,
    ),
)
PARTS_OF_ROWS = (
    _part_of_each_row(
        "tail_lost",
        "the cells after the last whole block of a row are left out",
        lambda length, width: slice(length - length % width),
    ),
    _part_of_each_row(
        "first_block_only",
        "only the first block of a row is reduced",
        lambda length, width: slice(width),
    ),
)
MEAN = tuple(
    Mistake(
        f"divisor_of_{which}_axis",
        f"the divisor is the length of the {which} reduced axis alone",
        partial(_divided_by_one_axis, axis),
    )
    for which, axis in (("first", 0), ("last", -1))
)


def _started_at_zero(
    winner: np.ufunc, reference: Reference, arrays: list[Array], p: Any
) -> Expected:
    right: Expected = reference(arrays, p)
    return Expected(np.asarray(winner(right.value, right.dtype.type(0))), right.dtype)


MINIMUM = (
    Mistake(
        "from_0",
        "the minimum is started at zero, not at +inf",
        partial(_started_at_zero, np.minimum),
        forward_only=True,
    ),
)


def _with_boxes(key: str, text: str, change: Callable[[Array, Roi], Array]) -> Mistake:
    """Return the mistake of giving the right answer for the boxes `change(boxes, p)`."""

    def predict(reference: Reference, arrays: list[Array], p: Roi) -> Any:
        x, boxes, *dy = arrays
        return reference([x, change(boxes.astype(np.float64), p), *dy], p)

    return Mistake(key, text, predict)


def _rounded_by(rounding: Callable[[Array], Array]) -> Callable[[Array, Roi], Array]:
    return lambda boxes, p: np.c_[boxes[:, 0], rounding(boxes[:, 1:] * p.scale) / p.scale]


BOXES = (
    misread("unscaled", "the scale is ignored", lambda p: {"scale": 1}),
    misread(
        "inverse_scale", "the boxes are divided by the scale", lambda p: {"scale": 1 / p.scale}
    ),
    _with_boxes(
        "first_item",
        "every box is taken from the first batch item",
        lambda boxes, p: boxes * [0, 1, 1, 1, 1],
    ),
    _with_boxes(
        "xy_swapped", "x and y are swapped in the boxes", lambda boxes, p: boxes[:, [0, 2, 1, 4, 3]]
    ),
    _with_boxes("truncated", "the coordinates are cut to integers", _rounded_by(np.trunc)),
)
ROUNDED_BOXES = (
    _with_boxes(
        "halves_to_even",
        "a coordinate at a half is rounded to even, not away from 0",
        _rounded_by(np.rint),
    ),
    _with_boxes(
        "halves_up",
        "a negative coordinate at a half is rounded up, not away from 0",
        _rounded_by(lambda ends: np.floor(ends + 0.5)),
    ),
    _with_boxes("floored", "the coordinates are rounded down", _rounded_by(np.floor)),
    _with_boxes(
        "last_cell_left_out",
        "a box's last row and column are left out",
        lambda boxes, p: boxes - np.array([0, 0, 0, 1, 1]) / p.scale,
    ),
)
SAMPLING = (
    misread("unaligned", "aligned is ignored, and taken as false", lambda p: {"aligned": False}),
    misread("aligned", "aligned is ignored, and taken as true", lambda p: {"aligned": True}),
    misread("adaptive_samples", "samples is ignored, and taken as 0", lambda p: {"samples": 0}),
    misread("one_sample", "a samples of 0 is taken as 1", lambda p: {"samples": p.samples or 1}),
    misread("two_samples", "a samples of 0 is taken as 2", lambda p: {"samples": p.samples or 2}),
)
