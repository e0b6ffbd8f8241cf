"""The traits that every op has: those of its values and of its arrays' strides."""

import math
import sys
from collections.abc import Mapping

import numpy as np

from ...reference.arrays import Array, float_info, is_float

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

# For a finding's severity: what few callers meet, and what almost none does.
UNUSUAL = {*VIEWS, "cropped", "wide_pads", "short_input", "late_window", "upsampling"}
UNUSUAL |= {"fractional_norm", "high_rank", "many_inputs", "skipped_index", "all_false"}
UNUSUAL |= {"invalid_call"}
EXTREME = {"nan", "inf", "neg_inf", "subnormal", "empty_window", "lowest_window"}
EXTREME |= {"empty_batch", "no_channels", "empty_input", "empty_output", "rank_0"}
EXTREME_MAGNITUDES = {"large_values", "tiny_values", "tiny_powers"}

_LANDMARKS = np.array([-sys.float_info.max, 0, math.ulp(0), math.inf, math.nan])


def value_traits(array: Array) -> Mapping[str, object]:
    if array.size == 0:
        return {}
    # One sort answers nearly everything: -inf comes first, and +inf and NaN last.
    values = array.astype(np.float64).ravel()
    values.sort()
    first, zero, positive, infinite, nan = values.searchsorted(_LANDMARKS).tolist()
    finite = values[first:infinite]
    nearest_zero = (
        values[max(zero - 1, first) : zero].tolist() + values[positive:infinite][:1].tolist()
    )
    least = min(map(abs, nearest_zero), default=math.inf)
    normal = float(float_info(array.dtype).smallest_normal) if is_float(array.dtype) else 0
    return {
        "nan": nan < len(values),
        "inf": infinite < nan,
        "neg_inf": first > 0,
        "negative": first < zero,
        "zero": zero < positive,
        "ties": np.count_nonzero(values[1:] == values[:-1]),
        "fractions": np.count_nonzero(finite != np.rint(finite)),
        "large_values": len(finite) and max(-finite[0], finite[-1]) > 2048,
        "tiny_values": least < 2.0**-12,
        "subnormal": least < normal,
    }
