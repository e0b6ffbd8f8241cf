"""The memory mappings in which `guarded_memory.py` puts arrays, with guards and canaries."""

import ctypes
import mmap
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ...backends.lazy_memory import MOST_FILLED_BYTES, advise, mapped
from ...reference.arrays import Array

_CANARY_BYTES = 256
_PAGE = mmap.PAGESIZE
# A guard is several pages long, so that an access some way past the end still hits it.
_GUARD_BYTES = 16 * _PAGE
# Regions are reused from case to case. The least capacity lets small arrays share any region,
# and a region above the largest is freed, so that one big case does not pin its memory.
_LEAST_CAPACITY = 1 << 16
_LARGEST_REUSED = 1 << 22


class Region:
    """A memory mapping that holds one array at a time, with a guard area at each end.

    The attributes that locate things are byte offsets into the mapping.
    """

    def __init__(self, size: int, guard_pages: bool) -> None:
        needed = max(size, _LEAST_CAPACITY) + 2 * _CANARY_BYTES
        room = -(-needed // _PAGE) * _PAGE  # rounded up to whole pages
        self.capacity = room - 2 * _CANARY_BYTES
        # A huge array's guards are as long as itself, since a wrapped offset leads that far.
        guard = room if size > MOST_FILLED_BYTES else _GUARD_BYTES
        self._memory = mapped(room + 2 * guard)
        self._bytes = np.frombuffer(self._memory, np.uint8)
        # The usable memory lies between these offsets.
        self._low = guard
        self._high = guard + room
        # Without guard pages, the array stands back from its end to leave room for a canary.
        self._margin = 0 if guard_pages else _CANARY_BYTES
        if guard_pages:
            for offset in (0, self._high):
                if _mprotect()(self._bytes.ctypes.data + offset, guard, 0):
                    raise OSError(ctypes.get_errno(), "cannot protect a guard page")

    def hold(
        self, shape: Sequence[int], dtype: np.dtype[Any], size: int, at_end: bool, poison: int
    ) -> Array:
        """Return a new array of `size` bytes at one end, with its canaries poisoned."""
        self._start = self._high - self._margin - size if at_end else self._low + self._margin
        self._stop = self._start + size
        self._itemsize = dtype.itemsize
        self._canary_start = max(self._start - _CANARY_BYTES, self._low)
        self._canary_stop = min(self._stop + _CANARY_BYTES, self._high)
        self._bytes[self._canary_start : self._start] = poison
        self._bytes[self._stop : self._canary_stop] = poison
        array: Array = np.ndarray(shape, dtype, memoryview(self._memory)[self._start : self._stop])
        self._array_ref = weakref.ref(array)
        return array

    def holds(self, array: Array) -> bool:
        return self._array_ref() is array

    @property
    def address(self) -> int:
        """Return the address of the array's first byte."""
        return self._bytes.ctypes.data + self._start

    def fill(self, poison: int) -> None:
        self._bytes[self._start : self._stop] = poison

    def speed_up_reading(self) -> None:
        """Let a kernel that reads all the zeros do so with few page faults."""
        advise(self._memory, "MADV_HUGEPAGE")

    def describe_address(self, address: int) -> str | None:
        """Say how far outside the array an address is, or return None if it is not mapped here."""
        offset = address - self._bytes.ctypes.data
        if not 0 <= offset < len(self._bytes):
            return None
        if offset < self._start:
            side = "before the start of"
            gap = self._start - 1 - offset
        else:
            side = "past the end of"
            gap = offset - self._stop
        count = gap // self._itemsize + 1
        return f"{count:,} {'element' if count == 1 else 'elements'} {side}"

    def is_reusable(self) -> bool:
        """Return whether nothing refers to the array any more, and the region is worth keeping."""
        return self._array_ref() is None and self.capacity <= _LARGEST_REUSED

    def content(self) -> bytes:
        return self._memory[self._start : self._stop]

    def broken_canary(self, poison: int) -> str | None:
        """Return the side of the array on which a canary was overwritten, if one was."""
        if self._memory[self._canary_start : self._start].strip(bytes([poison])):
            return "before the start of"
        if self._memory[self._stop : self._canary_stop].strip(bytes([poison])):
            return "past the end of"
        return None


@cache
def _mprotect() -> Any:
    """Return the C library's `mprotect`, which Python's `mmap` module does not expose."""
    function = ctypes.CDLL(None, use_errno=True).mprotect
    function.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return function
