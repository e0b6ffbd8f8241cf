"""The checks that the parameters of all quantised ops share."""

from collections.abc import Sequence

from .arrays import QUANTIZED, Array, can_store, integer_range
from .errors import integers, invalid

Clamp = tuple[int, int] | None


def as_clamp(clamp: Sequence[int] | None) -> Clamp:
    """Return the clamp as (lowest, highest), or raise if it is no such pair."""
    if clamp is None:
        return None
    limits = integers("clamp", clamp)
    if len(limits) != 2 or limits[0] > limits[1]:
        raise invalid("clamp", clamp, "must be (lowest, highest)")
    return limits[0], limits[1]


def quantized_dtypes(*stored: int) -> tuple[str, ...]:
    """Return the quantised dtypes that can store these values."""
    return tuple(dtype for dtype in QUANTIZED if can_store(dtype, *stored))


def result_limits(name: str, array: Array, dtypes: Sequence[str], clamp: Clamp) -> tuple[int, int]:
    """Return the lowest and the highest result, or raise if the array has none of the dtypes."""
    if array.dtype.name not in dtypes:
        rule = f"must be one of {', '.join(QUANTIZED)}, and hold the zero points and the clamp"
        raise invalid(f"{name}.dtype", array.dtype.name, rule)
    return clamp or integer_range(array.dtype.name)
