"""Checks the promises that a kernel makes to Triton's compiler, which takes them on trust.

A false promise may give wrong code on a GPU, and changes nothing in the interpreter. So these
functions replace `tl.multiple_of` and `tl.max_constancy`, and report it as a fault of the kernel.
`tl.max_contiguous` is not checked: right kernels promise it for lanes that they then mask.
"""

from typing import Any

import triton.language as tl

from ..evidence import ledger
from .triton_memory import ADDRESS_BITS, users_line


def checked_multiple(value: Any, multiples: Any) -> Any:
    """Stand in for `tl.multiple_of`, and report a value that is no such multiple.

    For a block, the promise is about the start of each contiguous run. Only the first lane is sure
    to be such a start, so only it is checked.
    """
    if multiple := _promised_number(value, multiples):
        first = int(value.handle.data.flat[0])
        if value.dtype.is_ptr():
            first &= int(ADDRESS_BITS)  # The higher bits are the emulation's tag.
        if first % multiple:
            _report_false_promise(f"the value is no multiple of {multiple}")
    return value


def checked_constancy(value: Any, lengths: Any) -> Any:
    """Stand in for `tl.max_constancy`, and report a value that changes within a promised run."""
    if (length := _promised_number(value, lengths)) and value.handle.data.size % length == 0:
        runs = value.handle.data.reshape(-1, length)
        if (runs != runs[:, :1]).any():
            _report_false_promise(f"the value changes within a run of {length} lanes")
    return value


def _promised_number(value: Any, promised: Any) -> int:
    """Return the number promised of a scalar or a block with one axis, or 0 to check nothing."""
    if isinstance(promised, list | tuple) and len(promised) == 1:
        promised = promised[0]
    if isinstance(value, tl.tensor) and isinstance(promised, int | tl.constexpr):
        return int(getattr(promised, "value", promised))
    return 0


def _report_false_promise(truth: str) -> None:
    place = users_line()
    ledger.note_hazard("memory", f"a false promise to the compiler, at {place}; {truth}", [place])
