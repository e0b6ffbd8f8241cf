"""The dtypes and layouts that arrays come in."""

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
DTYPES = (*FLOATS, *NARROW_INTEGERS, "int64", "bool")
QUANTIZED = ("int8", "uint8", "int16")
# Only quantised pooling takes int16, so an adapter that declares DTYPES is never given it.
ALL_DTYPES = (*DTYPES, "int16")
LAYOUTS = ("BCW", "BWC", "BCHW", "BHWC", "BWHC", "BCDHW", "BDHWC")


@cache
def as_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    # Only here, because it can take a second to import, and every worker would pay that.
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


@cache
def float_info(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def is_float(dtype: np.dtype[Any]) -> bool:
    # bfloat16's kind is not "f".
    return dtype.type.__name__ in FLOATS


def lowest(dtype: np.dtype[Any]) -> float:
    """The maximum of no cells."""
    return -np.inf if is_float(dtype) else int(np.iinfo(dtype).min)


def lowest_finite(dtype: np.dtype[Any]) -> float:
    return float(float_info(dtype).min) if is_float(dtype) else lowest(dtype)


def holds(dtype: str, *values: float) -> bool:
    """Whether a dtype has these values. A float may round them."""
    if dtype in FLOATS:
        return True
    low, high = (0, 1) if dtype == "bool" else integer_range(dtype)
    return all(low <= value <= high and value == int(value) for value in values)


@cache
def integer_range(dtype: str) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


@cache
def spatial_axes(layout: str) -> Shape:
    """Where D, H and W stand in the layout, in that order."""
    return tuple(layout.index(letter) for letter in "DHW" if letter in layout)


def spatial_size(shape: Sequence[int], layout: str) -> Shape:
    """The (D, H, W) part of a shape."""
    if len(shape) != len(layout):
        raise invalid("shape", tuple(shape), f"layout {layout} needs {len(layout)} axes")
    return tuple([shape[axis] for axis in spatial_axes(layout)])


def with_sizes(shape: Sequence[int], axes: Sequence[int], sizes: Sequence[int]) -> Shape:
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
