"""Loads the emulated CUDA device, and connects it to Python. Its own code is in device/.

The device is one shared library for the whole process. It runs each launch on the CPU, and checks
every access against the memory that was declared to it. Its launches and its reports of faults go
to the ledger, the record of the call under test.
"""

import ctypes
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...reference.arrays import Array
from .. import hooks
from ..evidence import ledger
from .build import build
from .recipe import Recipe
from .source_lines import frames_at, library_and_offset

EMULATED = "CUDA was compiled as host C++, and ran on the CPU"

_SOURCE = str(Path(__file__).with_name("device") / "runtime.cpp")
# By this soname, each CUDA library finds the copy of the device that is already loaded.
_FLAGS = ("-std=c++20", "-g0", "-Wl,-soname,libpoolcert_device.so")
# The linker sends a library's calls of these to the device. The last two are `new` and `new[]`.
_WRAPPED = ("memcpy", "memset", "malloc", "_Znwm", "_Znam")
_NON_USER_PATHS = ("/usr/include/", "/usr/lib/", "_on_host.h", "/torch/include/")

_runtime: Any = None  # the device's library, once it is loaded
_declared: set[int] = set()  # the ids of the living owners of declared memory


class Space(IntEnum):
    """Who may touch some memory, as in include/device_on_host.h."""

    DEVICE = 0
    HOST = 1
    MANAGED = 2  # both may


@cache
def load_and_get_linker_flags() -> tuple[str, ...]:
    """Load the device, and return the flags that link a CUDA library to it."""
    global _runtime
    path = str(build(Recipe((_SOURCE,), _FLAGS)).library)
    _runtime = ctypes.CDLL(path)
    _runtime.poolcert_connect(_on_report, _blocks_to_run)
    _runtime.poolcert_know_all_memory.restype = ctypes.c_bool
    return path, "-Wl," + ",".join(f"--wrap={name}" for name in _WRAPPED)


def register(library: ctypes.CDLL) -> bool:
    """Return whether a loaded library has kernels. If so, new memory is aligned from now on."""
    if _runtime is None or not hasattr(library, "poolcert_has_kernels"):
        return False
    _runtime.poolcert_align_memory()
    return True


def declare(owner: object, start: int, size: int, item_size: int, space: Space, name: str) -> None:
    """Tell the device who may touch some memory, for as long as its owner lives.

    `size` and `item_size` are in bytes, and `name` is what reports call the memory.
    """
    if _runtime is None:
        return
    sizes = ctypes.c_size_t(size), ctypes.c_size_t(item_size)
    _runtime.poolcert_declare(ctypes.c_void_p(start), *sizes, space, name.encode())
    if id(owner) not in _declared:
        _declared.add(id(owner))
        weakref.finalize(owner, _forget, id(owner), start)


def _forget(owner_id: int, start: int) -> None:
    _declared.discard(owner_id)
    _runtime.poolcert_forget(ctypes.c_void_p(start))


@contextmanager
def calling(knows_all_memory: bool) -> Iterator[None]:
    """Prepare the device for the block, which calls into a library that has kernels.

    With `knows_all_memory`, memory that was neither declared nor allocated on the device counts as
    the host's, and a kernel that touches it is reported.
    """
    hooks.emulated_calls += 1
    if arena := hooks.arena():
        arena.align()
    before = _runtime.poolcert_know_all_memory(knows_all_memory)
    try:
        yield
    finally:
        _runtime.poolcert_know_all_memory(before)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_uint, ctypes.c_uint)  # type: ignore[untyped-decorator]
def _blocks_to_run(*grid: int) -> ledger.Blocks:
    """Note a launch in the ledger, and tell the device which of its blocks to run.

    The ledger leaves launches out while it tests whether an answer depends on the kernel.
    """
    if ledger.is_unfinished():
        return ledger.Blocks.NONE
    allowed: list[bool] = []
    ledger.note_grid(*grid)
    ledger.launch("a CUDA kernel", lambda: allowed.append(True))
    return ledger.blocks_to_run(grid, _was_written) if allowed else ledger.Blocks.NONE


def _was_written(addresses: Array) -> Array:
    """Mark the addresses to which the last launch has stored a value, and not atomically."""
    marks = [
        _runtime.poolcert_was_written(ctypes.c_void_p(at)) for at in addresses.ravel().tolist()
    ]
    return np.array(marks, bool).reshape(addresses.shape)


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p)  # type: ignore[untyped-decorator]
def _on_report(kind: bytes, text: bytes, *sites: int | None) -> None:
    """Put a report of the device's into the ledger.

    `sites` are addresses in the kernel's code, whose lines replace "{0}" and "{1}" in the text.
    """
    places = [_place_of(site) for site in sites if site]
    message = text.decode(errors="replace")
    for number, place in enumerate(places):
        message = message.replace(f"{{{number}}}", place)
    if kind == b"remark":
        ledger.note_remark(message)
    elif kind == b"limit":
        ledger.note_unfinished(message)
    else:
        ledger.note_hazard(kind.decode(), message, places)


def _place_of(return_address: int) -> str:
    """Return the line that made a call, as in "pool.cu:14", and prefer a line of the user's."""
    # A return address lies just after its call, perhaps on the next line.
    location = library_and_offset(return_address - 1)
    places = [frame.place for frame in frames_at(*location)] if location else []
    user_places = [place for place in places if not any(part in place for part in _NON_USER_PATHS)]
    return os.path.basename([*user_places, *places, "an unknown line"][0])
