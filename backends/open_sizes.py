"""Says which calls leave out their defaults, and which go through a model with open sizes.

Such a model first gets inputs of another shape, so that a size which it has wrongly kept shows.
Each choice follows from the call alone, so a replay makes it too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..reference import Adaptive, Elementwise, Pool, Reduce
from ..reference.arrays import Array

_MOST_ELEMENTS = 1 << 16  # of a call that is made twice


def omits_defaults(arrays: Sequence[Array]) -> bool:
    """Return True for about half of the calls, whether or not they have open sizes."""
    return sum(arrays[0].shape) // 2 % 2 == 1


def has_open_sizes(arrays: Sequence[Array], p: Any) -> bool:
    """Return True for about half of the calls whose parameters suit larger inputs too."""
    if not isinstance(p, Pool | Adaptive | Elementwise | Reduce):
        return False
    if not all(0 < array.size <= _MOST_ELEMENTS for array in arrays):
        return False
    return sum(size for array in arrays for size in array.shape if size > 1) % 2 == 1


def enlarged(array: Array) -> Array:
    """Return the array with one more position on each axis but those of size 1, which stay."""
    return np.pad(array, _pads(array), "wrap") if array.ndim else array


def enlarged_source(name: str, array: Array) -> str:
    """Return an expression for `enlarged`, given the array's name."""
    return f"np.pad({name}, {_pads(array)}, 'wrap')" if array.ndim else name


def _pads(array: Array) -> list[tuple[int, int]]:
    return [(0, int(size > 1)) for size in array.shape]


def remark(arrays: Sequence[Array]) -> str:
    shapes = " and ".join(str(enlarged(array).shape) for array in arrays)
    return f"the model had open sizes, and had just run on {shapes}"
