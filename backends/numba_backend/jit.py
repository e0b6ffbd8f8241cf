"""How kernels are compiled, and the few array types that they are compiled for."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import ml_dtypes
import numba
import numpy as np

from ...reference.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Each dtype that a kernel sees costs a compilation, so the others widen to float32 or int64.
_WORKING_TYPES: dict[type, type] = {
    np.float16: np.float32,
    ml_dtypes.bfloat16: np.float32,
    np.float32: np.float32,
    np.float64: np.float64,
}


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk.

    numba notices edits only to the file of the function that it caches, so compiled functions
    call no compiled function from another file. There is no fastmath: it assumes away NaN and inf.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def working_type(array: Array) -> type:
    return _WORKING_TYPES.get(array.dtype.type, np.int64)


def read_only(array: Array) -> Array:
    """numba types read-only arrays apart, so a kernel's inputs are all made so."""
    view = array.view()
    view.setflags(write=False)
    return view
