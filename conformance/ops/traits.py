"""The traits that any op's case may have: those of its values, strides and number of axes.

A trait is a named fact about a case, which conditions and reports refer to. The tables
map each name to the meaning that users are shown. The traits of an op's parameters belong to its
generator.
"""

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
FAR_STRIDED = "far_strided"
VIEWS = {
    "transposed": "an operand whose axes are permuted in memory",
    "stepped": "an operand with gaps between its elements",
    "reversed": "an operand with a negative stride",
    "zero_stride": "an operand that repeats along an axis with stride 0",
    "expanded": "an operand that repeats along its last axes with stride 0, like a sum's gradient",
    "channels_last": "an operand whose second axis is innermost in memory",
    "sliced": "an operand whose rows, or innermost channels, are parts of longer ones",
    "offset": "an operand that does not start its storage",
    FAR_STRIDED: "a small operand with a stride so long that it spans 2^31 elements or more",
}
FORMS = {
    "python_scalar": "an operand that is a Python number",
    "given_out": "an output from the caller, which holds old values",
    "strided_out": "an output from the caller that is not contiguous",
    "in_place": "an output from the caller that is one of the inputs",
    "small_out": "an output from the caller that is too small",
}
HUGE = "huge"
DY_VIEW = "dy_view"
_OTHERS = {
    HUGE: "an array that spans over 2^27 elements, or a stride or dilation above 2^24",
    DY_VIEW: "a dy that is a view of any kind",
}
RANKS = {f"{rank}d": f"{rank} spatial axes" for rank in (1, 2, 3)}
SHARED_TRAITS = VALUE_TRAITS | VIEWS | FORMS | _OTHERS | RANKS

# These sets decide a finding's severity. Few callers meet a case with an UNUSUAL trait, and almost
# none meets a case with an EXTREME trait.
UNUSUAL = {*VIEWS, "cropped", "wide_pads", "short_input", "late_window", "upsampling"}
UNUSUAL |= {"fractional_norm", "high_rank", "many_inputs", "skipped_index", "all_false"}
UNUSUAL |= {"box_wholly_outside", "empty_box", "axes_unsorted"}
UNUSUAL |= {"invalid_call", HUGE, DY_VIEW, *FORMS}
EXTREME = {"nan", "inf", "neg_inf", "subnormal", "empty_window", "lowest_window"}
EXTREME |= {"empty_batch", "no_channels", "empty_input", "empty_output", "rank_0"}
EXTREME |= {"no_boxes", "inverted_box"}
EXTREME_MAGNITUDES = {"large_values", "tiny_values", "tiny_powers"}

# Sorted values are split at these points into -inf, negative, zero, positive, +inf and NaN.
_CLASS_BOUNDARIES = np.array([-sys.float_info.max, 0, math.ulp(0), math.inf, math.nan])


def value_traits(array: Array) -> Mapping[str, object]:
    """Return, for each of VALUE_TRAITS, a value that is true if the array has the trait."""
    if array.size == 0:
        return {}
    # One sort answers nearly everything: -inf comes first, and +inf and NaN last.
    values = array.astype(np.float64).ravel()
    values.sort()
    starts = values.searchsorted(_CLASS_BOUNDARIES).tolist()
    finite_start, zero_start, positive_start, inf_start, nan_start = starts
    finite = values[finite_start:inf_start]
    last_negative = values[finite_start:zero_start][-1:].tolist()
    first_positive = values[positive_start:inf_start][:1].tolist()
    least_magnitude = min(map(abs, last_negative + first_positive), default=math.inf)
    smallest_normal = float(float_info(array.dtype).smallest_normal) if is_float(array.dtype) else 0
    exact = np.sort(array, axis=None) if array.dtype == np.int64 else values  # float64 rounds those
    return {
        "nan": nan_start < len(values),
        "inf": inf_start < nan_start,
        "neg_inf": finite_start > 0,
        "negative": finite_start < zero_start,
        "zero": zero_start < positive_start,
        "ties": np.count_nonzero(exact[1:] == exact[:-1]),
        "fractions": np.count_nonzero(finite != np.rint(finite)),
        "large_values": len(finite) and max(-finite[0], finite[-1]) > 2048,
        "tiny_values": least_magnitude < 2.0**-12,
        "subnormal": least_magnitude < smallest_normal,
    }
