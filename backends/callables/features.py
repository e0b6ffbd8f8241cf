"""Says which dtypes, views and call forms an API takes, and so which a callable may be given.

A view is an array that is not contiguous, or lies inside a larger one. A call form is a way to pass
an operand or the output, such as a Python number or `out=`.
"""

from ...reference import Reduce
from ...reference.arrays import DTYPES, FLOATS, NUMBERS
from ...reference.broadcasts import COMBINATIONS
from ...reference.reductions import SUMMED_INTEGERS
from .api_model import Api

OUT_FORMS = ("given_out", "strided_out", "in_place", "small_out")
PYTHON_SCALAR = "python_scalar"
# float32 does not hold every value of these.
WIDER_THAN_FLOAT32 = ("float64", "int32", "int64")

_TORCHS_VIEWS = (
    *("transposed", "stepped", "zero_stride", "expanded", "channels_last", "sliced", "offset"),
    "far_strided",
)
# The arrays of jax and tinygrad have no strides that their callers can see.
_VIEWS = {"torch": _TORCHS_VIEWS, "numpy": (*_TORCHS_VIEWS, "reversed")}
_LACKED_DTYPES = {
    "numpy": {"bfloat16"},
    "keras": {"bfloat16"},
    "tinygrad": {"bfloat16", "float64"},
    # jax narrows 64-bit arrays unless a flag is set.
    "jax": {"float64", "int64"},
    "flax": {"float64", "int64"},
}


def views_of(api: Api) -> tuple[str, ...]:
    return _VIEWS.get(api.library, ())


def dtypes_of(api: Api) -> list[str]:
    """Return the dtypes that the API takes. Every callable is taken to have the first."""
    if api.op in COMBINATIONS:
        dtypes = COMBINATIONS[api.op].kind.dtypes
    elif api.layout or api.op == "mean_axes":
        dtypes = FLOATS
    elif api.op == "sum_axes":
        dtypes = (*FLOATS, *SUMMED_INTEGERS)
    else:
        dtypes = NUMBERS if isinstance(api.sample, Reduce) else DTYPES
    return [dtype for dtype in dtypes if dtype not in _LACKED_DTYPES.get(api.library, ())]
