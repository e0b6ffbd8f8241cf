"""Memory that reads as zeros, and takes room only where it is written.

An array of 2^32 elements costs next to nothing this way, as long as nobody fills it.
"""

import math
import mmap
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..reference.arrays import Array
from .errors import OverLimit

# A larger buffer is left as zeros, where a smaller one is filled with poison.
# native_runtime/device/regions.h has the same number.
MOST_FILLED_BYTES = 1 << 28
# Without this flag, Linux refuses a mapping that is larger than the machine's memory. Python names
# it only from 3.13 on.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


def mapped(size: int) -> mmap.mmap:
    """Return `size` bytes of zeros. Raise OverLimit if the system has no addresses for them."""
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    except OSError as error:
        raise OverLimit(f"the system does not map such an array: {error.strerror}") from error
    if size > MOST_FILLED_BYTES:
        advise(memory, "MADV_NOHUGEPAGE")  # or each written element would take 2 MiB
    return memory


def advise(memory: mmap.mmap, advice: str) -> None:
    """Give the system advice on a mapping, if it takes that kind."""
    with suppress(AttributeError, OSError):
        memory.madvise(getattr(mmap, advice))


def lazy_zeros(shape: Sequence[int], dtype: Any) -> Array:
    """Return zeros as `np.zeros` does, even more of them than the machine has memory for."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MOST_FILLED_BYTES:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mapped(size))
