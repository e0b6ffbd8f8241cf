"""Arrays and floats for a function that has no `argtypes`, where ctypes would refuse them."""

import ctypes
from typing import Any

import numpy as np


def convert_arguments(functions: Any) -> None:
    """`functions` is the class of one library's functions."""
    plain = functions.__call__

    def call(function: Any, *arguments: Any) -> Any:
        return plain(function, *(arguments if function.argtypes else map(_converted, arguments)))

    functions.__call__ = call


def _converted(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, np.generic):
        return np.ctypeslib.as_ctypes(np.asarray(argument))
    return ctypes.c_double(argument) if isinstance(argument, float) else argument
