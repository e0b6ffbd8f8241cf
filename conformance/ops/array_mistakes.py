"""Common mistakes in broadcasts, and in the moves that work on every axis."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...reference import gather_elements
from ...reference.arrays import Array, Shape
from ...reference.expected import Expected
from .common_mistakes import OVERWRITTEN, Mistake, Reference, misread


def _stretched(key: str, text: str, stretch: Callable[[Array, Shape], Array]) -> Mistake:
    def predict(right: Reference, arrays: list[Array], p: Any) -> Any:
        shape = p.require_arrays(*arrays)
        pairs = ((array, array.size == math.prod(shape)) for array in arrays)
        return right(
            [one.reshape(shape) if whole else stretch(one, shape) for one, whole in pairs], p
        )

    return Mistake(key, text, predict, forward_only=True)


def _at_the_front(array: Array, shape: Shape) -> Array:
    return np.broadcast_to(array.reshape(array.shape + (1,) * (len(shape) - array.ndim)), shape)


STRETCHING = (
    Mistake(
        "operands_swapped",
        "a and b are swapped",
        lambda right, arrays, p: right([*arrays[:-2], *arrays[:-3:-1]], p),
        forward_only=True,
    ),
    _stretched(
        "first_only",
        "only the first element of a smaller operand is read",
        lambda array, shape: np.broadcast_to(array.ravel()[:1].reshape(()), shape),
    ),
    _stretched("wrapped", "a smaller operand is indexed modulo its size", np.resize),
    _stretched("front_aligned", "shapes are aligned at the first axis", _at_the_front),
)


def _unsummed(right: Reference, arrays: list[Array], p: Any) -> tuple[Expected, ...]:
    return tuple(right(list(np.broadcast_arrays(*arrays)), p))


def _one_term(position: int, right: Reference, arrays: list[Array], p: Any) -> tuple[Expected, ...]:
    def term(whole: Any, operand: Array) -> Expected:
        if not whole.value.size:
            raise ValueError("there is no term")
        sizes = (1,) * (whole.value.ndim - operand.ndim) + operand.shape
        where = tuple(position if size == 1 else slice(None) for size in sizes)
        value, bound = (np.reshape(one[where], operand.shape) for one in (whole.value, whole.bound))
        return Expected(value, whole.dtype, bound)

    return tuple(map(term, _unsummed(right, arrays, p), arrays[-3:-1]))


def _averaged(right: Reference, arrays: list[Array], p: Any) -> tuple[Expected, ...]:
    def mean(total: Expected) -> Expected:
        terms = max(arrays[-1].size // max(total.value.size, 1), 1)
        return replace(total, value=total.value / terms)

    return tuple(map(mean, right(arrays, p)))


SUMMING_BACK = (
    Mistake("unsummed", "a gradient is not summed back to its operand's shape", _unsummed),
    Mistake(*OVERWRITTEN, partial(_one_term, -1)),
    Mistake("first_term", "a stretched operand gets only its first term", partial(_one_term, 0)),
    Mistake("averaged", "a stretched operand's gradient is a mean, and not a sum", _averaged),
)

_OTHER_MIRROR = {"reflect": "symmetric", "symmetric": "reflect"}

PAD = (
    misread("fill_lost", "the fill value is ignored, and taken as 0", lambda p: {"value": 0}),
    misread(
        "other_mirror",
        "reflect and symmetric are confused: only symmetric repeats the edge",
        lambda p: {"mode": _OTHER_MIRROR.get(p.mode, p.mode)},
    ),
    misread("constant", "mode is ignored, and taken as constant", lambda p: {"mode": "constant"}),
    misread(
        "pads_sides",
        "the pads before and after are swapped",
        lambda p: {"pads": [pair[::-1] for pair in p.pads]},
    ),
    misread("pads_reversed", "pads are read from the last axis", lambda p: {"pads": p.pads[::-1]}),
    misread(
        "pads_uncropped",
        "a negative pad is taken as 0",
        lambda p: {"pads": [np.maximum(pair, 0) for pair in p.pads]},
    ),
)


def _unmoved(right: Reference, arrays: list[Array], p: Any) -> Expected:
    return Expected(arrays[-1].reshape(right(arrays, p).value.shape), arrays[-1].dtype)


def _inverse(right: Reference, arrays: list[Array], p: Any) -> Expected:
    """The op should move its last array by the order, and its gradient by the inverse."""
    moved = arrays[-1].transpose(p.order if arrays[1:] else np.argsort(p.order).tolist())
    return Expected(moved, moved.dtype)


PERMUTATION = (
    Mistake("inverse", "the permutation is confused with its inverse", _inverse),
    Mistake("unmoved", "only the shape changes, and the data is not moved", _unmoved),
)


def _interleaved(right: Reference, arrays: list[Array], p: Any) -> Expected:
    (x,) = arrays
    for axis, repeat in enumerate(p.repeats):
        x = x.repeat(repeat, axis)
    return Expected(x, x.dtype)


def _repeated_flat(right: Reference, arrays: list[Array], p: Any) -> Expected:
    return Expected(np.resize(arrays[0], p.output_shape(arrays[0].shape)), arrays[0].dtype)


TILE = (
    Mistake("interleaved", "each element is repeated, and not the whole axis", _interleaved, True),
    Mistake("flat", "the input is repeated as one flat run", _repeated_flat, True),
    misread(
        "reversed", "repeats are read from the last axis", lambda p: {"repeats": p.repeats[::-1]}
    ),
)


def _negative_as_zero(right: Reference, arrays: list[Array], p: Any) -> Any:
    return right([arrays[0], np.maximum(arrays[1], 0), *arrays[2:]], p)


def _elements_overwritten(right: Reference, arrays: list[Array], p: Any) -> Expected:
    x, indices, dy = arrays
    dx = np.zeros(x.size, x.dtype)
    dx[gather_elements(np.arange(x.size).reshape(x.shape), indices, p)] = dy
    return Expected(dx.reshape(x.shape), dx.dtype)


ELEMENTS = (Mistake("clip", "a negative index is taken as 0", _negative_as_zero),)
ELEMENTS_GRADIENT = (Mistake(*OVERWRITTEN, _elements_overwritten),)
