"""Places a case's arrays in memory so that a kernel's out-of-bounds accesses show.

An array lies flush against a guard page at one end, so that touching one element too far is a
segmentation fault. The case's seed picks the end. The other end, or both ends without guard pages,
has a canary: known bytes that are checked after the call. Canaries and fresh output buffers are
filled with poison, a byte that makes a NaN or a huge number in a float.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...backends.lazy_memory import MOST_FILLED_BYTES
from ...reference.arrays import Array, Shape, as_dtype
from ..generators.seed_bits import SeedBits
from ..ops import call_forms
from ..ops.case import Case
from ..ops.excerpts import Excerpt
from ..ops.traits import FAR_STRIDED
from . import views
from .regions import Region
from .shader_checks import ShaderChecks

# As floats, these bytes make NaN and a huge number. A maximum may skip the NaN, but not the number.
_POISONS = (0xFF, 0x7B)
# Each region is a memory mapping of its own, so a case's further arrays go unguarded.
_MOST_REGIONS = 256
_OUTPUT_VIEWS = ("stepped", "transposed", "sliced")  # Stored ids pick from these by their seeds.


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
    """The guarded memory for one case at a time: its inputs, and the buffers of `self.empty`."""

    def __init__(self, guard_pages: bool) -> None:
        self.guard_pages = guard_pages
        self.shaders = ShaderChecks(None)
        # The part of the case's seed that picks how an adapter calls a plain function or module.
        self.usage = 0
        self._aligns = False
        self._spare: list[Region] = []
        self._used: list[_Held] = []
        self._poison = _POISONS[0]
        self._at_end = False

    def lay_out(self, case: Case, arrays: Sequence[Array]) -> list[Array]:
        """Start a new case, and return guarded copies of its arrays with the strides it wants.

        For a case with a miniature, `arrays` are the miniature's, and go to the edges of zeros.
        """
        regions = [held.region for held in self._used]
        self._used = []
        # A backend may keep an array for later calls, and its memory is then its own.
        self._spare += filter(Region.is_reusable, regions)
        self.shaders = ShaderChecks(case)
        self._poison = poison_of(case)
        self._at_end = ends_at_guard(case) and not self._aligns
        self.usage = case.seed >> SeedBits.USAGE
        if case.miniature:
            return self._lay_out_edges(case, arrays)
        inputs = []
        for index, (operand, array) in enumerate(zip(case.operands, arrays, strict=True)):
            kind = views.kind_for(case, index, array)
            copy = self._view(operand.name, case, kind, array.shape, array.dtype)
            copy[...] = array
            if held := self._holder_of(copy):
                held.watch(copy.tobytes if kind == FAR_STRIDED else None)
            inputs.append(copy)
        return inputs

    def output_for(self, case: Case, inputs: Sequence[Array]) -> Array | None:
        """Return the array that the case's form passes as `out`, or None if it passes none."""
        if case.form in (None, call_forms.PYTHON_SCALAR):
            return None
        shape = case.output_shape
        if case.form == call_forms.IN_PLACE:
            out = inputs[call_forms.overwritten(case.operands, shape, case.seed)]
        else:
            is_strided = case.form == call_forms.STRIDED_OUT
            kind = SeedBits.DETAIL.pick(case.seed, _OUTPUT_VIEWS) if is_strided else None
            shape = call_forms.too_small(shape) if case.form == call_forms.SMALL_OUT else shape
            out = self._view("out", case, kind, shape, as_dtype(case.output_dtype))
        self.allow_writing(out)
        return out

    def allow_writing(self, array: Array) -> None:
        """Let the call write to this array of the case's, though not between its elements."""
        if (held := self._holder_of(array)) and held.sample:
            held.content = None
        elif held:
            held.watch()
            held.writable = array

    def empty(self, shape: int | Sequence[int], dtype: np.dtype[Any]) -> Array:
        """Return a guarded buffer full of poison, in which an unwritten element shows."""
        shape = tuple(shape) if np.iterable(shape) else (shape,)
        return self._allocate("a buffer from self.empty", dtype, shape)

    def align(self) -> None:
        """From now on, start each array at a round address, as a kernel for a GPU may expect."""
        self._aligns = True

    @property
    def was_misaligned(self) -> bool:
        """Return whether the current case was laid out unaligned, before `align` was called."""
        return self._aligns and self._at_end

    def damage(self) -> str | None:
        """Describe the first out-of-bounds access or changed input of this case, if any."""
        for held in self._used:
            if side := held.region.broken_canary(self._poison):
                return f"wrote out of bounds, {side} {held.name}"
            if held.is_changed():
                is_output = held.writable is not None
                what = "wrote between the elements of" if is_output else "changed its input"
                return f"{what} {held.name}"
        return self.shaders.stray

    def describe_address(self, address: int) -> str | None:
        """Describe an address in a guard page, as in "2 elements past the end of x"."""
        for held in self._used:
            if distance := held.region.describe_address(address):
                return f"{distance} {held.name}"
        return None

    def _lay_out_edges(self, case: Case, cells: Sequence[Array]) -> list[Array]:
        """Return the case's arrays at their real size, which take memory only at their edges."""
        inputs = []
        for index, operand in enumerate(case.operands):
            zeros = partial(self._allocate, operand.name, as_dtype(operand.dtype), is_zero=True)
            kind = views.kind_for(case, index, cells[index])
            inputs.append(views.view_of(kind, operand.shape, case.view_axis(operand.shape), zeros))
        case.write_edges(inputs, cells)
        for array, excerpt in zip(inputs, case.input_excerpts(), strict=True):
            if held := self._holder_of(array):
                held.watch(partial(_bytes_in, excerpt, array))
                held.region.speed_up_reading()
        return inputs

    def _view(
        self, name: str, case: Case, kind: str | None, shape: Shape, dtype: np.dtype[Any]
    ) -> Array:
        axis = case.view_axis(shape) if kind else None
        return views.view_of(kind, shape, axis, partial(self._allocate, name, dtype))

    def _holder_of(self, array: Array) -> "_Held | None":
        """Return the record of the memory behind one of the case's arrays, if that is guarded."""
        owner = array.base if isinstance(array.base, np.ndarray) else array
        return next((held for held in reversed(self._used) if held.region.holds(owner)), None)

    def _allocate(
        self, name: str, dtype: np.dtype[Any], shape: Sequence[int], is_zero: bool = False
    ) -> Array:
        """Return an array between guards, which is full of poison unless it is very large."""
        size = math.prod(map(int, shape)) * dtype.itemsize
        if size < 0 or len(self._used) >= _MOST_REGIONS:
            array = np.empty(shape, dtype)
            array.reshape(-1).view(np.uint8)[:] = 0 if is_zero else self._poison
            return array
        region = self._spare.pop() if self._spare and not is_zero else None
        if region is None or region.capacity < size:
            region = Region(size, self.guard_pages)
        self._used.append(_Held(name, region))
        array = region.hold(shape, dtype, size, self._at_end, self._poison)
        if not is_zero and size <= MOST_FILLED_BYTES:
            region.fill(self._poison)
        return array


@dataclass
class _Held:
    """One array of the current case, with what it takes to see whether the call has changed it."""

    name: str
    region: Region
    content: bytes | None = None  # before the call, unless the call may write anywhere in it
    writable: Array | None = None  # the elements that the call may write to
    # If the memory is too large to copy, this reads the part of it that `content` stands for.
    sample: Callable[[], bytes] | None = None

    def watch(self, sample: Callable[[], bytes] | None = None) -> None:
        """Remember what the memory holds now, or a sample of it."""
        self.sample = sample
        self.content = (sample or self.region.content)()

    def is_changed(self) -> bool:
        if self.content is None:
            return False
        if self.writable is None:
            return self.content != (self.sample or self.region.content)()
        allowed = bytearray(self.content)
        view = self.writable
        offset = view.ctypes.data - self.region.address
        np.ndarray(view.shape, view.dtype, allowed, offset, view.strides)[...] = view
        return allowed != self.region.content()


def _bytes_in(excerpt: Excerpt, array: Array) -> bytes:
    return excerpt.taken_from(array).tobytes()
