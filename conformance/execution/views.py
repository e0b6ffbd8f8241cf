"""Makes the views of `ops/traits.py`: arrays that are not contiguous, or lie inside larger ones."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...reference.arrays import Array, Shape
from ..ops.case import Case

_FARTHEST_STRIDE = 1 << 30  # in elements, so that it fits an int


def kind_for(case: Case, index: int, array: Array) -> str | None:
    """Return the kind of view in which the case passes this operand, or None for a plain array."""
    if not (case.view and case.view.is_for(index, len(case.operands))):
        return None
    # A stride of 0 can hold only values that repeat.
    if case.view.repeats and case.repeated(array).tobytes() != array.tobytes():
        return None
    return case.view.kind


def view_of(
    kind: str | None, shape: Shape, axis: int | None, allocate: Callable[[Sequence[int]], Array]
) -> Array:
    """Return an unfilled view of this kind and shape, into an array that `allocate` gives.

    `axis` has the odd stride, where the kind leaves a choice. With no axis the array is plain.
    """
    if kind is None or axis is None:
        return allocate(shape)
    axes = range(len(shape))

    def resized(changed: int, size: int) -> list[int]:
        return [size if index == changed else shape[index] for index in axes]

    def in_memory_order(order: Sequence[int]) -> Array:
        return allocate([shape[index] for index in order]).transpose(np.argsort(order))

    match kind:
        case "transposed" if axis == axes[-1]:  # Rotating by all the axes would change nothing.
            return in_memory_order(axes[::-1])
        case "transposed":
            return in_memory_order([*axes[axis + 1 :], *axes[: axis + 1]])
        case "channels_last":
            return in_memory_order([0, *axes[2:], *axes[1:2]])
        case "stepped":
            every_other = (*[slice(None)] * axis, slice(None, None, 2))
            return allocate(resized(axis, 2 * shape[axis] - 1))[every_other]
        case "sliced" if axis == axes[-1]:
            return allocate(resized(axis, shape[-1] + 1))[..., 1:]
        case "sliced" if axis == 1:
            return np.moveaxis(allocate([shape[0], *shape[2:], shape[1] + 1]), -1, 1)[:, :-1]
        case "sliced":
            return allocate(resized(axes[-1], shape[-1] + 1))[..., :-1]
        case "offset":
            return allocate([math.prod(shape) + 1])[1:].reshape(shape)
        case "far_strided":
            return _far_strided(shape, axis, allocate)
        case "reversed":
            return np.flip(allocate(shape), axis)
        case _:
            repeating = axes[axis:] if kind == "expanded" else [axis]
            base = allocate([1 if index in repeating else shape[index] for index in axes])
            strides = [0 if index in repeating else base.strides[index] for index in axes]
            return np.ndarray(shape, base.dtype, base, strides=strides)


def _far_strided(shape: Shape, axis: int, allocate: Callable[[Sequence[int]], Array]) -> Array:
    """Return a view whose last slice along the axis starts at 2^32, or as near as it may."""
    slice_shape = shape[:axis] + shape[axis + 1 :]
    cells = math.prod(slice_shape)
    steps = shape[axis] - 1
    stride = max(min(-(-(1 << 32) // steps), _FARTHEST_STRIDE), cells)
    base = allocate([steps * stride + cells])
    strides = [math.prod(slice_shape[index + 1 :]) for index in range(len(slice_shape))]
    strides.insert(axis, stride)
    return np.ndarray(shape, base.dtype, base, strides=[step * base.itemsize for step in strides])
