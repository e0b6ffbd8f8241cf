"""ctypes types in a form that pickles, for a class that travels to a worker with its Library."""

import ctypes
from typing import Any, NamedTuple

import numpy as np


class _Made(NamedTuple):
    """A type that a function made, so that pickle cannot find it by name."""

    maker: str
    arguments: tuple[Any, ...]


def packed(kind: Any) -> Any:
    if isinstance(kind, list | tuple):
        return [packed(one) for one in kind]
    if hasattr(kind, "_dtype_"):
        return _Made("ndpointer", (kind._dtype_, kind._ndim_, kind._shape_, kind._flags_))
    if isinstance(kind, type) and issubclass(kind, ctypes._Pointer):
        return _Made("pointer", (packed(kind._type_),))
    if isinstance(kind, type) and issubclass(kind, ctypes.Array):
        return _Made("array", (packed(kind._type_), kind._length_))
    return kind


def unpacked(kind: Any) -> Any:
    match kind:
        case _Made("ndpointer", arguments):
            return np.ctypeslib.ndpointer(*arguments)
        case _Made("pointer", (target,)):
            return ctypes.POINTER(unpacked(target))
        case _Made("array", (element, length)):
            return unpacked(element) * length
        case list():
            return [unpacked(one) for one in kind]
    return kind
