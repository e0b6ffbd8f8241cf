"""Places a case's arrays in memory so that a kernel's out-of-bounds accesses show.

An array lies flush against a guard page at one end, so that touching one element too far is a
segmentation fault. The case's seed picks the end. The other end, or both ends without guard pages,
has a canary: known bytes that are checked after the call. Canaries and fresh output buffers are
filled with poison, a byte that makes a NaN or a huge number in a float.
"""

import ctypes
import math
import mmap
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...reference.arrays import Array
from ..generators.seed_bits import SeedBits
from ..ops.case import Case
from .shader_checks import ShaderChecks

# As floats, these bytes make NaN and a huge number. A maximum may skip the NaN, but not the number.
_POISONS = (0xFF, 0x7B)
_CANARY_BYTES = 256
_PAGE = mmap.PAGESIZE
# A guard is several pages long, so that an access some way past the end still hits it.
_GUARD_BYTES = 16 * _PAGE
# Each region is a memory mapping of its own, so a case's further arrays go unguarded.
_MOST_REGIONS = 256
# Regions are reused from case to case. The least capacity lets small arrays share any region,
# and a region above the largest is freed, so that one big case does not pin its memory.
_LEAST_CAPACITY = 1 << 16
_LARGEST_REUSED = 1 << 22


def poison_of(case: Case) -> int:
    """Return the byte that fills this case's canaries and fresh output buffers."""
    return SeedBits.POISON.pick(case.seed, _POISONS)


def ends_at_guard(case: Case) -> bool:
    """Return whether the case's arrays end at a guard page. Otherwise they start at one."""
    return SeedBits.GUARDED_END.pick(case.seed, (True, False))


def aligned(case: Case) -> Case:
    """Return the case with a seed that puts its arrays at the start of a page."""
    seed = SeedBits.GUARDED_END.advanced(case.seed, 1)
    return replace(case, seed=seed) if ends_at_guard(case) else case


class Arena:
    """The guarded memory for one case at a time: its inputs, and the buffers of `self.empty`.

    With `checks_shaders`, each GLSL shader is also checked for out-of-bounds indices.
    """

    def __init__(self, guard_pages: bool, checks_shaders: bool = False) -> None:
        self.guard_pages = guard_pages
        self.checks_shaders = checks_shaders
        self.shaders = ShaderChecks(None, checks_shaders)
        # The part of the case's seed that picks how an adapter calls a plain function or module.
        self.usage = 0
        self._aligns = False
        self._spare: list[_Region] = []
        # For each array of the case: its name, its region and, for an input, its original bytes.
        self._used: list[tuple[str, _Region, bytes | None]] = []
        self._poison = _POISONS[0]
        self._at_end = False

    def lay_out(self, case: Case, arrays: Sequence[Array]) -> list[Array]:
        """Start a new case, and return guarded copies of its arrays with the strides it wants."""
        # A backend may keep an array for later calls, and its memory is then its own.
        self._spare += [region for _, region, _ in self._used if region.is_reusable()]
        self._used = []
        self.shaders = ShaderChecks(case, self.checks_shaders)
        self._poison = poison_of(case)
        self._at_end = ends_at_guard(case) and not self._aligns
        self.usage = case.seed >> SeedBits.USAGE
        strided_index = case.view.operand % len(arrays) if case.view else None
        return [
            self._copy_input(operand.name, array, case if index == strided_index else None)
            for index, (operand, array) in enumerate(zip(case.operands, arrays, strict=True))
        ]

    def empty(self, shape: int | Sequence[int], dtype: np.dtype[Any]) -> Array:
        """Return a guarded buffer full of poison, in which an unwritten element shows."""
        shape = tuple(shape) if np.iterable(shape) else (shape,)
        array, region = self._allocate(shape, dtype)
        if region:
            self._used.append(("a buffer from self.empty", region, None))
        return array

    def align(self) -> None:
        """From now on, start each array at a round address, as a kernel for a GPU may expect."""
        self._aligns = True

    @property
    def was_misaligned(self) -> bool:
        """Return whether the current case was laid out unaligned, before `align` was called."""
        return self._aligns and self._at_end

    def damage(self) -> str | None:
        """Describe the first out-of-bounds access or changed input of this case, if any."""
        for name, region, content in self._used:
            if side := region.broken_canary(self._poison):
                return f"wrote out of bounds, {side} {name}"
            if content is not None and content != region.content():
                return f"changed its input {name}"
        return self.shaders.stray

    def describe_address(self, address: int) -> str | None:
        """Describe an address in a guard page, as in "2 elements past the end of x"."""
        for name, region, _ in self._used:
            if distance := region.describe_address(address):
                return f"{distance} {name}"
        return None

    def _copy_input(self, name: str, array: Array, strided_case: Case | None) -> Array:
        """Return a guarded copy of an input.

        If `strided_case` is given, the copy is the kind of non-contiguous view that it asks for.
        """
        axis = strided_case.view_axis(array) if strided_case else None
        kind = None
        if strided_case and strided_case.view and axis is not None:
            kind = strided_case.view.kind
        axis = axis or 0
        shape = list(array.shape)
        if kind == "transposed":
            order = [*range(axis + 1, array.ndim), *range(axis + 1)]
            if axis == array.ndim - 1:  # rotating by all the axes would change nothing
                order.reverse()
            base, region = self._allocate([shape[i] for i in order], array.dtype)
            copy = base.transpose(np.argsort(order))
        elif kind == "stepped":
            shape[axis] = 2 * shape[axis] - 1
            base, region = self._allocate(shape, array.dtype)
            earlier_axes = (slice(None),) * axis
            copy = base[(*earlier_axes, slice(None, None, 2))]
        elif kind == "zero_stride" and _is_constant_along(array, axis):
            shape[axis] = 1
            base, region = self._allocate(shape, array.dtype)
            strides = [0 if i == axis else stride for i, stride in enumerate(base.strides)]
            copy = np.ndarray(array.shape, array.dtype, base, strides=strides)
        else:
            copy, region = self._allocate(shape, array.dtype)
            if kind == "reversed":
                copy = np.flip(copy, axis)
        copy[...] = array
        if region:
            self._used.append((name, region, region.content()))
        return copy

    def _allocate(
        self, shape: Sequence[int], dtype: np.dtype[Any]
    ) -> tuple[Array, "_Region | None"]:
        """Return a poisoned array and its region, which is None if the array is unguarded."""
        size = math.prod(map(int, shape)) * dtype.itemsize
        if size < 0 or len(self._used) >= _MOST_REGIONS:
            array = np.empty(shape, dtype)
            array.reshape(-1).view(np.uint8)[:] = self._poison
            return array, None
        try:
            region = self._spare.pop()
        except IndexError:
            region = _Region(size, self.guard_pages)
        if region.capacity < size:
            region = _Region(size, self.guard_pages)
        return region.hold(shape, dtype, size, self._at_end, self._poison), region


def _is_constant_along(array: Array, axis: int) -> bool:
    """Return whether all slices along an axis are equal, so that a stride of 0 can hold them."""
    return np.broadcast_to(array.take([0], axis), array.shape).tobytes() == array.tobytes()


class _Region:
    """A memory mapping that holds one array at a time, with a guard area at each end.

    The attributes that locate things are byte offsets into the mapping.
    """

    def __init__(self, size: int, guard_pages: bool) -> None:
        needed = max(size, _LEAST_CAPACITY) + 2 * _CANARY_BYTES
        room = -(-needed // _PAGE) * _PAGE  # rounded up to whole pages
        self.capacity = room - 2 * _CANARY_BYTES
        self._memory = mmap.mmap(-1, room + 2 * _GUARD_BYTES, flags=mmap.MAP_PRIVATE)
        self._bytes = np.frombuffer(self._memory, np.uint8)
        # The usable memory lies between these offsets.
        self._low = _GUARD_BYTES
        self._high = _GUARD_BYTES + room
        # Without guard pages, the array stands back from its end to leave room for a canary.
        self._margin = 0 if guard_pages else _CANARY_BYTES
        if guard_pages:
            for offset in (0, self._high):
                if _mprotect()(self._bytes.ctypes.data + offset, _GUARD_BYTES, 0):
                    raise OSError(ctypes.get_errno(), "cannot protect a guard page")

    def hold(
        self, shape: Sequence[int], dtype: np.dtype[Any], size: int, at_end: bool, poison: int
    ) -> Array:
        """Return a new array of `size` bytes at one end, with it and its canaries poisoned."""
        self._start = self._high - self._margin - size if at_end else self._low + self._margin
        self._stop = self._start + size
        self._itemsize = dtype.itemsize
        self._canary_start = max(self._start - _CANARY_BYTES, self._low)
        self._canary_stop = min(self._stop + _CANARY_BYTES, self._high)
        self._bytes[self._canary_start : self._canary_stop] = poison
        array: Array = np.ndarray(shape, dtype, memoryview(self._memory)[self._start : self._stop])
        self._array_ref = weakref.ref(array)
        return array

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
