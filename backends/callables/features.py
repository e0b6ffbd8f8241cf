"""Says which dtypes, views and call forms an API takes, and so which a callable may be given.

A view is an array that is not contiguous, or lies inside a larger one. A call form is a way to pass
an operand or the output, such as a Python number or `out=`.
"""

from collections.abc import Iterator

from ...reference.arrays import DTYPES, FLOATS
from .apis import Api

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


def dtypes_of(api: Api) -> Iterator[str]:
    """Yield the dtypes that the API takes, besides float32."""
    has_only_floats = api.layout or api.op == "broadcast_div"
    is_arithmetic = len(api.shapes) == 2
    for dtype in FLOATS if has_only_floats else DTYPES:
        is_lacked = dtype in _LACKED_DTYPES.get(api.library, ())
        if not (dtype == "float32" or is_lacked or (is_arithmetic and dtype == "bool")):
            yield dtype
