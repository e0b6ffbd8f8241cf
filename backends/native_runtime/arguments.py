"""Converts the arguments of a `Library`'s function for ctypes, and finds the memory behind them.

A GPU, real or emulated, has to be told of that memory before a kernel may touch it.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np


class Memory(NamedTuple):
    """The whole of one array's memory."""

    owner: Any  # the object that keeps it alive
    start: int  # its address
    size: int  # in bytes
    item_size: int  # the bytes of an element


def memory_of(argument: Any) -> Memory | None:
    """Return the whole array that an argument points into, or None if that cannot be known."""
    # A ctypes pointer that numpy made keeps its array in `_arr`.
    array = getattr(argument, "_arr", argument)
    if isinstance(array, ctypes.Array):
        start = ctypes.addressof(array)
        return Memory(array, start, ctypes.sizeof(array), ctypes.sizeof(array._type_))
    if not isinstance(array, np.ndarray):
        return None
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    start, end = np.lib.array_utils.byte_bounds(owner)
    return Memory(owner, start, end - start if owner.size else 0, array.itemsize)


def convert_arguments(function_class: Any) -> None:
    """Let a library's functions take arrays, numpy scalars and floats without `argtypes`.

    `function_class` is the class that ctypes made for the functions of that one library.
    """
    original_call = function_class.__call__

    def call(function: Any, *arguments: Any) -> Any:
        return original_call(
            function, *(arguments if function.argtypes else map(_converted, arguments))
        )

    function_class.__call__ = call


def _converted(argument: Any) -> Any:
    """Return an array as its address, and a float or a numpy scalar as the matching C type."""
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, np.generic):
        return np.ctypeslib.as_ctypes(np.asarray(argument))
    return ctypes.c_double(argument) if isinstance(argument, float) else argument
