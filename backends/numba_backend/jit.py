"""The decorators that compile the numba backend's kernels, and helpers that limit compilation.

numba compiles a kernel again for each combination of argument types, so the backend passes as few
different types as it can.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from ...reference.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Each dtype that a kernel sees costs a compilation, so most widen to a float that holds them.
_WORKING_TYPES: dict[str, type] = {
    **dict.fromkeys(("float16", "bfloat16", "float32"), np.float32),
    **dict.fromkeys(("int8", "uint8", "int32", "float64"), np.float64),
}

# Indices are cast with this, because numba tests a signed index for being negative, and that keeps
# a loop from vectorising.
unsigned = np.uint64
# Constants are cast with this, because numba compiles another version of a function that is called
# with a bare literal.
non_literal = cast(Callable[[int], int], np.int64)
# These stand for an omitted array. None would compile another version of the kernel.
NO_OFFSETS = np.empty(0, np.uint32)
NO_VALUES = np.empty(0, np.float32)


def compiled(function: Function) -> Function:
    """Compile a kernel on its first use, and cache the machine code on disk.

    numba notices edits only to the file of the function that it caches. So compiled functions call
    no compiled function from another file, and the cache must be deleted after an edit to
    `vectors.py`. fastmath is off, because it assumes that there is no NaN or inf.
    """
    return _jit(function, cache=True)


def reassociated(function: Function) -> Function:
    """Compile as `compiled` does, but let sums be taken in any order, so that they vectorise."""
    return _jit(function, cache=True, fastmath={"reassoc"})


def inlined(function: Function) -> Function:
    """Compile a helper that is inlined into kernels, and that Python never calls."""
    return _jit(function, forceinline=True, no_cpython_wrapper=True)


def _jit(function: Function, **options: Any) -> Function:
    # No kernel allocates, so numba's runtime is off. That keeps reference counting out of loops.
    options |= {"_nrt": False, "no_cfunc_wrapper": True}
    decorator = numba.njit(nogil=True, error_model="numpy", **options)
    return cast(Function, decorator(function))


def working_type(array: Array) -> type:
    """Return the dtype in which kernels compute on this array."""
    return _WORKING_TYPES.get(array.dtype.type.__name__, np.int64)


def read_only(array: Array) -> Array:
    """Return a read-only view, as every input of a kernel should be.

    To numba, read-only arrays are a separate type, so a mix of both would compile a kernel twice.
    """
    view = array.view()
    view.setflags(write=False)
    return view
