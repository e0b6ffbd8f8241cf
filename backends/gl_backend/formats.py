"""The float dtypes of the GL backend, each described by the uniforms of shaders/elements.glsl."""

from ...reference.arrays import Array
from ...reference.errors import one_of

FORMATS = {
    "float32": {"element_bits": 32, "fraction_bits": 23},
    "float16": {"element_bits": 16, "fraction_bits": 10},
}


def dtype_of(x: Array) -> str:
    """Return x's dtype as a key of FORMATS. Raise InvalidParameter for any other dtype."""
    return one_of("x.dtype", x.dtype.type.__name__, FORMATS)


def require_same_dtype(x: Array, dy: Array) -> None:
    one_of("dy.dtype", dy.dtype.type.__name__, (dtype_of(x),))
