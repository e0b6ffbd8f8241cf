"""The traits that every op has: those of its values and of its arrays' strides."""

from collections.abc import Mapping

import numpy as np

from ..reference.arrays import Array, is_float
from .values import float_info

VALUE_TRAITS = {
    "nan": "a NaN",
    "inf": "+inf",
    "neg_inf": "-inf",
    "negative": "a finite value below 0",
    "zero": "a zero",
    "ties": "two equal values",
    "fractions": "a value that is no integer",
    "large_values": "a finite magnitude above 2048",
    "tiny_values": "a magnitude above 0 and below 2^-12",
    "subnormal": "a subnormal value",
}
VIEWS = {
    "transposed": "an operand whose axes are permuted in memory",
    "stepped": "an operand with gaps between its elements",
    "reversed": "an operand with a negative stride",
    "zero_stride": "an operand that repeats along an axis with stride 0",
}
RANKS = {f"{rank}d": f"{rank} spatial axes" for rank in (1, 2, 3)}


def value_traits(array: Array) -> Mapping[str, object]:
    if array.size == 0:
        return {}
    with np.errstate(invalid="ignore"):
        ordered = np.sort(array.astype(np.float64), axis=None)
    finite = ordered[np.isfinite(ordered)]
    sizes = np.abs(finite)
    least = sizes.min(where=sizes > 0, initial=np.inf)
    return {
        "nan": ordered[-1] != ordered[-1],
        "inf": len(finite) < len(ordered) and np.inf in ordered,
        "neg_inf": ordered[0] == -np.inf,
        "negative": len(finite) and finite[0] < 0,
        "zero": np.count_nonzero(sizes) < len(sizes),
        "ties": np.count_nonzero(ordered[1:] == ordered[:-1]),
        "fractions": np.count_nonzero(finite != np.rint(finite)),
        "large_values": len(finite) and max(sizes[0], sizes[-1]) > 2048,
        "tiny_values": least < 2.0**-12,
        "subnormal": is_float(array.dtype)
        and least < float(float_info(array.dtype).smallest_normal),
    }
