"""The dtypes and layouts that arrays come in, and checks of an array's dtype and shape."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import invalid

Array = NDArray[Any]
Shape = tuple[int, ...]

FLOATS = ("float32", "float64", "float16", "bfloat16")
NARROW_INTEGERS = ("int32", "int8", "uint8")
INTEGERS = (*NARROW_INTEGERS, "int64")
NUMBERS = (*FLOATS, *INTEGERS)
DTYPES = (*NUMBERS, "bool")
QUANTIZED = ("int8", "uint8", "int16")
# Only the quantised ops take int16, so an adapter that declares DTYPES is never given it.
ALL_DTYPES = (*DTYPES, "int16")
# A layout is the order of an array's axes: batch, channels, depth, height and width.
LAYOUTS = ("BCW", "BWC", "BCHW", "BHWC", "BWHC", "BCDHW", "BDHWC")


@cache
def as_dtype(name: str) -> np.dtype[Any]:
    """Return the numpy dtype that has this name, which may be bfloat16."""
    if name != "bfloat16":
        return np.dtype(name)
    # ml_dtypes is imported late because that can take a second, which every worker would pay.
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


@cache
def float_info(dtype: np.dtype[Any]) -> Any:
    """Return `np.finfo(dtype)`, or its equivalent for bfloat16."""
    if dtype.kind == "f":
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def is_float(dtype: np.dtype[Any]) -> bool:
    # bfloat16's kind is not "f".
    return dtype.type.__name__ in FLOATS


def lowest(dtype: np.dtype[Any]) -> float:
    """Return the identity of a maximum: -inf, or an integer dtype's least value."""
    return -np.inf if is_float(dtype) else int(np.iinfo(dtype).min)


def lowest_finite(dtype: np.dtype[Any]) -> float:
    return float(float_info(dtype).min) if is_float(dtype) else lowest(dtype)


def can_store(dtype: str, *values: float) -> bool:
    """Return whether a dtype can store all these values. A float dtype may round them."""
    if dtype in FLOATS:
        return True
    low, high = (0, 1) if dtype == "bool" else integer_range(dtype)
    return all(low <= value <= high and value == int(value) for value in values)


@cache
def integer_range(dtype: str) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


@cache
def spatial_axes(layout: str) -> Shape:
    """Return the positions of D, H and W in the layout, in that order."""
    return tuple(layout.index(letter) for letter in "DHW" if letter in layout)


def spatial_size(shape: Sequence[int], layout: str) -> Shape:
    """Return the (D, H, W) part of a shape, or raise if the shape does not fit the layout."""
    if len(shape) != len(layout):
        raise invalid("shape", tuple(shape), f"layout {layout} needs {len(layout)} axes")
    return tuple([shape[axis] for axis in spatial_axes(layout)])


def with_sizes(shape: Sequence[int], axes: Sequence[int], sizes: Sequence[int]) -> Shape:
    """Return `shape` with `sizes` in place of the sizes of `axes`."""
    resized = list(shape)
    for axis, size in zip(axes, sizes, strict=True):
        resized[axis] = size
    return tuple(resized)


def require_shape(argument: str, array: Array, shape: Shape) -> None:
    if array.shape != shape:
        raise invalid(f"{argument}.shape", array.shape, f"must be {shape}")


def require_float(argument: str, array: Array) -> None:
    if not is_float(array.dtype):
        raise invalid(f"{argument}.dtype", str(array.dtype), f"must be one of {', '.join(FLOATS)}")
