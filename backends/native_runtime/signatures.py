"""Converts ctypes types to a form that pickles, and back.

A backend may be sent to a worker process together with its `Library`, whose functions must keep
their `argtypes` and `restype`.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np


class _MadeType(NamedTuple):
    """Describes a type that a function made, which pickle could not find by name."""

    maker: str
    arguments: tuple[Any, ...]


def packed(c_type: Any) -> Any:
    """Return a ctypes type, or a nested list of them, in a form that pickles."""
    if isinstance(c_type, list | tuple):
        return [packed(member) for member in c_type]
    if hasattr(c_type, "_dtype_"):
        return _MadeType(
            "ndpointer", (c_type._dtype_, c_type._ndim_, c_type._shape_, c_type._flags_)
        )
    if isinstance(c_type, type) and issubclass(c_type, ctypes._Pointer):
        return _MadeType("pointer", (packed(c_type._type_),))
    if isinstance(c_type, type) and issubclass(c_type, ctypes.Array):
        return _MadeType("array", (packed(c_type._type_), c_type._length_))
    return c_type


def unpacked(c_type: Any) -> Any:
    """Return the ctypes type, or the list of them, that `packed` was given."""
    match c_type:
        case _MadeType("ndpointer", arguments):
            return np.ctypeslib.ndpointer(*arguments)
        case _MadeType("pointer", (target,)):
            return ctypes.POINTER(unpacked(target))
        case _MadeType("array", (element, length)):
            return unpacked(element) * length
        case list():
            return [unpacked(member) for member in c_type]
    return c_type
