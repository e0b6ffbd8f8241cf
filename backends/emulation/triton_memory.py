"""Checks that each access of a Triton launch lies in its own tensor, and races with no other.

The patched interpreter sends every load, store and atomic through `Memory.checked`. A "lane" is one
element of a block. A fault goes to the ledger, the record of the call under test, and fails the
case. The search for races is in triton_races.py.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from ...reference.arrays import Array
from ..evidence import ledger
from . import tensor_places
from .triton_races import Access, Order, Shadow, Verb

# A pointer carries a tag, the number of its argument, above the 48 bits that an address uses. The
# tag survives pointer arithmetic, so an overrun that lands in another tensor is still caught.
_TAG_SHIFT = np.uint64(48)
ADDRESS_BITS = np.uint64((1 << 48) - 1)
_NON_USER_FOLDERS = (*triton.__path__, str(Path(__file__).parent))


class _Buffer:
    """The memory of a tensor, under the name of a kernel's parameter."""

    def __init__(self, name: str, tensor: Any) -> None:
        storage = tensor.untyped_storage()
        self.name = name
        self.start = storage.data_ptr()
        self.size = storage.nbytes()


class Memory:
    """The tensors that one launch was given, and who has touched their cells."""

    def __init__(self, arguments: dict[str, Any], warps: int) -> None:
        self.order = Order(has_one_warp=warps == 1)
        self._buffers: list[_Buffer] = []
        self._tags: dict[int, int] = {}  # by the id of an argument
        self._shadows: dict[tuple[int, int], Shadow] = {}  # by start and by width of an element
        for name, value in arguments.items():
            for label, argument, tensor in _pointer_arguments(name, value):
                self._buffers.append(_Buffer(label, tensor))
                self._tags.setdefault(id(argument), len(self._buffers))

    def tag_of(self, argument: Any) -> Any:
        """Return the bits to add to an argument's pointer. They are 0 for an unknown argument."""
        return np.uint64(self._tags.get(id(argument), 0)) << _TAG_SHIFT

    def accumulated(self) -> list[str]:
        """Return the names of the tensors that the launch has both read and written."""
        starts = {start for (start, _), shadow in self._shadows.items() if shadow.is_accumulated}
        return [buffer.name for buffer in self._buffers if buffer.start in starts]

    def was_written(self, addresses: Array) -> Array:
        """Mark the addresses of cells to which the launch has made a plain store."""
        marks = np.zeros(addresses.shape, bool)
        for shadow in self._shadows.values():
            marks |= shadow.was_written(addresses)
        return marks

    def checked(self, pointers: Any, mask: Any, verb: Verb, values: Any = None) -> tuple[Any, Any]:
        """Check an access, report any fault, and return the untagged pointers and the mask to use.

        If any lane is out of bounds, the mask is all false, so no memory is touched. `values` has
        what a store writes.
        """
        width = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        untagged = pointers.data & ADDRESS_BITS
        allowed = np.broadcast_to(mask, untagged.shape).astype(bool)
        lanes = np.flatnonzero(allowed)
        addresses = untagged.ravel()[lanes].astype(np.int64)
        access = self.order.next_access(verb, users_line())
        tags = pointers.data.ravel()[lanes] >> _TAG_SHIFT
        for buffer, selection in self._by_buffer(tags, addresses):
            offsets = addresses[selection] - (buffer.start if buffer else 0)
            if buffer is None or offsets.min() < 0 or offsets.max() > buffer.size - width:
                _report_out_of_bounds(buffer, offsets, width, access)
                allowed = np.zeros(untagged.shape, bool)
                break
            shadow = self._shadows.get((buffer.start, width))
            if shadow is None:
                shadow = Shadow(self.order, buffer.name, buffer.start, buffer.size // width, width)
                self._shadows[buffer.start, width] = shadow
            stored = None if values is None else np.broadcast_to(values, untagged.shape).ravel()
            shadow.note(access, offsets // width, lanes[selection], stored)
        return TensorHandle(untagged, pointers.dtype), TensorHandle(allowed, tl.int1)

    def pass_atomic(self, pointers: Any, mask: Any, semantics: Any) -> None:
        """Order the accesses around an atomic on a single cell, which may be a lock or a count.

        `pointers` and `mask` are as `checked` returns them.
        """
        addresses = pointers.data[mask.data]
        if addresses.size == 1 and not str(semantics).endswith("RELAXED"):
            self.order.pass_atomic(int(addresses[0]))

    def _by_buffer(self, tags: Array, addresses: Array) -> Iterator[tuple[_Buffer | None, Any]]:
        """Yield each buffer that the lanes point into, with an index that selects those lanes.

        Lanes that point into no known buffer come last, with None.
        """
        if not tags.size:
            return
        if 0 < tags[0] <= len(self._buffers) and (tags == tags[0]).all():
            yield self._buffers[int(tags[0]) - 1], slice(None)
            return
        unplaced = np.ones(tags.shape, bool)
        for tag, buffer in enumerate(self._buffers, 1):
            selection = tags == tag
            if selection.any():
                unplaced &= ~selection
                yield buffer, selection
        # A pointer that was loaded from a table of addresses has no tag.
        addressed = [_Buffer("a tensor", tensor) for tensor in tensor_places.addressed]
        for buffer in (*self._buffers, *addressed):
            selection = (
                unplaced & (addresses >= buffer.start) & (addresses < buffer.start + buffer.size)
            )
            if selection.any():
                unplaced &= ~selection
                yield buffer, selection
        if unplaced.any():
            yield None, unplaced


def _pointer_arguments(name: str, value: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield (name, object that becomes a pointer, its tensor) for each pointer in an argument."""
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _pointer_arguments(f"{name}[{index}]", item)
    elif isinstance(value, torch.Tensor):
        yield name, value, value
    elif hasattr(value, "data_ptr"):  # such as what triton.reinterpret returns
        wrapped = (member for member in vars(value).values() if isinstance(member, torch.Tensor))
        yield from ((name, value, tensor) for tensor in wrapped)
    elif isinstance(getattr(value, "base", None), torch.Tensor):  # a tensor descriptor
        yield name, value.base, value.base


def users_line() -> str:
    """Return the innermost line of the user's code on the stack, as in "pool.py:14"."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_NON_USER_FOLDERS):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _report_out_of_bounds(
    buffer: _Buffer | None, offsets: Array, width: int, access: Access
) -> None:
    """Report how far outside its buffer an access went. `offsets` and `width` are in bytes."""
    if buffer is None:
        where = "outside every tensor on the GPU"
    elif not buffer.size:
        where = f"through the null pointer of the empty {buffer.name}"
    else:
        past = offsets[offsets > buffer.size - width] - buffer.size + width
        if past.size:
            distances = past
            side = "past the end of"
        else:
            distances = -offsets[offsets < 0]
            side = "before"
        count = -(-int(distances.min()) // width)  # rounded up
        noun = "element" if count == 1 else "elements"
        where = f"{count:,} {noun} {side} {buffer.name}"
    verb = "read" if access.verb is Verb.READS else "wrote"
    ledger.note_hazard("memory", f"{verb} {where}, at {access.place}", [access.place])
