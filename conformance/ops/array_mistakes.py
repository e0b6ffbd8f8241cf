"""Common mistakes in broadcasts, and in pad, permute, tile and gather_elements.

Each mistake predicts the wrong answer that a kernel with that bug gives, from the op's reference,
the method's arrays and the parameters. A finding that matches the prediction names the mistake. An
operand of a broadcast is *stretched* along an axis where its size is 1 or missing.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...reference import gather_elements
from ...reference.arrays import Array, Shape
from ...reference.broadcasts import Kind
from ...reference.expected import Expected
from .common_mistakes import Mistake, Reference, misread, overwriting


def _wrong_stretch(key: str, text: str, stretch: Callable[[Array, Shape], Array]) -> Mistake:
    """Return the mistake of bringing each smaller operand to the output's shape with `stretch`."""

    def predict(reference: Reference, arrays: list[Array], p: Any) -> Any:
        shape = p.require_arrays(*arrays)
        stretched = [
            array.reshape(shape) if array.size == math.prod(shape) else stretch(array, shape)
            for array in arrays
        ]
        return reference(stretched, p)

    return Mistake(key, text, predict, forward_only=True)


def _aligned_at_first_axis(array: Array, shape: Shape) -> Array:
    return np.broadcast_to(array.reshape(array.shape + (1,) * (len(shape) - array.ndim)), shape)


STRETCHING = (
    Mistake(
        "operands_swapped",
        "a and b are swapped",
        lambda reference, arrays, p: reference([*arrays[:-2], arrays[-1], arrays[-2]], p),
        forward_only=True,
    ),
    _wrong_stretch(
        "first_only",
        "only the first element of a smaller operand is read",
        lambda array, shape: np.broadcast_to(array.ravel()[:1].reshape(()), shape),
    ),
    _wrong_stretch("wrapped", "a smaller operand is indexed modulo its size", np.resize),
    _wrong_stretch("front_aligned", "shapes are aligned at the first axis", _aligned_at_first_axis),
)


def _truncated_quotient(reference: Reference, arrays: list[Array], p: Any) -> Any:
    a, b = arrays
    return reference([np.asarray(a - np.fmod(a, b)), b], p)


def _nan_for_a_negative_base(reference: Reference, arrays: list[Array], p: Any) -> Any:
    a, b = arrays
    return reference([np.where(a < 0, a.dtype.type(np.nan), a), b], p)


def _larger_branch(reference: Reference, arrays: list[Array], p: Any) -> Expected:
    a, b = arrays
    return Expected(np.asarray(np.maximum(a, a * b)), a.dtype)


def _as_truth_values(reference: Reference, arrays: list[Array], p: Any) -> Any:
    return reference([np.asarray(array != 0).astype(array.dtype) for array in arrays], p)


def _through_float32(reference: Reference, arrays: list[Array], p: Any) -> Any:
    return reference([array.astype(np.float32).astype(array.dtype) for array in arrays], p)


def _forward_mistake(key: str, text: str, predict: Callable[..., Any]) -> tuple[Mistake]:
    return (Mistake(key, text, predict, forward_only=True),)


_NARROWED = _forward_mistake(
    "through_float32", "the operands are rounded to float32", _through_float32
)
OF_KIND = {
    Kind.WHOLE_QUOTIENT: _forward_mistake(
        "truncated", "the quotient is rounded towards 0, not down", _truncated_quotient
    )
    + _NARROWED,
    Kind.POWER: _forward_mistake(
        "negative_base",
        "a negative base gives NaN even with a whole exponent, as exp(b * log(a)) does",
        _nan_for_a_negative_base,
    )
    + _forward_mistake(
        "base_abs",
        "the sign of the base is dropped",
        lambda reference, arrays, p: reference([np.abs(arrays[0]), arrays[1]], p),
    ),
    Kind.SLOPE: _forward_mistake(
        "larger_branch", "the result is max(a, a * b), which is wrong for b above 1", _larger_branch
    ),
    Kind.COMPARISON: _NARROWED,
    Kind.BITS: _forward_mistake(
        "logical", "integers are taken as true or false, not bit by bit", _as_truth_values
    ),
}


def _unsummed(reference: Reference, arrays: list[Array], p: Any) -> tuple[Expected, ...]:
    """Return the gradients of a and b at the output's shape, before they are summed back."""
    return tuple(reference(list(np.broadcast_arrays(*arrays)), p))


def _one_term(
    position: int, reference: Reference, arrays: list[Array], p: Any
) -> tuple[Expected, ...]:
    """Return gradients that hold only the term at `position` along each stretched axis."""

    def term(unsummed: Any, operand: Array) -> Expected:
        if not unsummed.value.size:
            raise ValueError("there is no term")
        sizes = (1,) * (unsummed.value.ndim - operand.ndim) + operand.shape
        where = tuple(position if size == 1 else slice(None) for size in sizes)
        value = np.reshape(unsummed.value[where], operand.shape)
        bound = np.reshape(unsummed.bound[where], operand.shape)
        return Expected(value, unsummed.dtype, bound)

    *_, a, b, _dy = arrays
    return tuple(map(term, _unsummed(reference, arrays, p), (a, b)))


def _averaged(reference: Reference, arrays: list[Array], p: Any) -> tuple[Expected, ...]:
    """Return the gradients of a and b, each divided by the number of terms in its sums."""

    def mean(total: Expected) -> Expected:
        terms = max(arrays[-1].size // max(total.value.size, 1), 1)
        return replace(total, value=total.value / terms)

    return tuple(map(mean, reference(arrays, p)))


SUMMING_BACK = (
    Mistake("unsummed", "a gradient is not summed back to its operand's shape", _unsummed),
    overwriting(partial(_one_term, -1)),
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


def _unmoved(reference: Reference, arrays: list[Array], p: Any) -> Expected:
    """Return the op's data (x, or dy for a gradient) reshaped, where it should be transposed."""
    return Expected(arrays[-1].reshape(reference(arrays, p).value.shape), arrays[-1].dtype)


def _inverse_permutation(reference: Reference, arrays: list[Array], p: Any) -> Expected:
    """Return x transposed by the inverse of `p.order`, or dy transposed by `p.order` itself."""
    is_backward = len(arrays) > 1
    moved = arrays[-1].transpose(p.order if is_backward else np.argsort(p.order).tolist())
    return Expected(moved, moved.dtype)


PERMUTATION = (
    Mistake("inverse", "the permutation is confused with its inverse", _inverse_permutation),
    Mistake("unmoved", "only the shape changes, and the data is not moved", _unmoved),
)


def _interleaved(reference: Reference, arrays: list[Array], p: Any) -> Expected:
    (x,) = arrays
    for axis, repeat in enumerate(p.repeats):
        x = x.repeat(repeat, axis)
    return Expected(x, x.dtype)


def _repeated_flat(reference: Reference, arrays: list[Array], p: Any) -> Expected:
    return Expected(np.resize(arrays[0], p.output_shape(arrays[0].shape)), arrays[0].dtype)


TILE = (
    Mistake(
        "interleaved",
        "each element is repeated, and not the whole axis",
        _interleaved,
        forward_only=True,
    ),
    Mistake("flat", "the input is repeated as one flat run", _repeated_flat, forward_only=True),
    misread(
        "reversed", "repeats are read from the last axis", lambda p: {"repeats": p.repeats[::-1]}
    ),
)


def _negative_as_zero(reference: Reference, arrays: list[Array], p: Any) -> Any:
    return reference([arrays[0], np.maximum(arrays[1], 0), *arrays[2:]], p)


def _elements_overwritten(reference: Reference, arrays: list[Array], p: Any) -> Expected:
    """Return the dx of a gather_elements that keeps only the last dy where indices repeat."""
    x, indices, dy = arrays
    dx = np.zeros(x.size, x.dtype)
    dx[gather_elements(np.arange(x.size).reshape(x.shape), indices, p)] = dy
    return Expected(dx.reshape(x.shape), dx.dtype)


ELEMENTS = (Mistake("clip", "a negative index is taken as 0", _negative_as_zero),)
ELEMENTS_GRADIENT = (overwriting(_elements_overwritten),)
