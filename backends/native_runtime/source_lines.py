"""Turns an address in native code into the lines of source that it came from.

Reports of a crash or of a race use this to name a line of the user's.
"""

import ctypes
import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class Frame(NamedTuple):
    function: str
    place: str  # a path, a colon and a line number


class _DlInfo(ctypes.Structure):
    """C's `Dl_info`, which `dladdr` fills in."""

    _fields_ = (("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("rest", ctypes.c_void_p * 2))


def library_and_offset(address: int) -> tuple[str, int] | None:
    """Return the loaded library's path and the offset in it, or None if no library is there."""
    symbol = _DlInfo()
    if not ctypes.pythonapi.dladdr(ctypes.c_void_p(address), ctypes.byref(symbol)):
        return None
    return os.fsdecode(symbol.file), address - symbol.base


@cache
def frames_at(library: str, offset: int) -> list[Frame]:
    """Return the functions and lines at an offset in a library, the innermost first.

    There are several where functions were inlined, and none if addr2line cannot tell.
    """
    with suppress(OSError, subprocess.SubprocessError):
        command = ["addr2line", "-fiC", "-e", library, hex(offset)]
        lines = subprocess.check_output(command, text=True, errors="replace", timeout=20)
        return [Frame(*pair) for pair in re.findall(r"^(.*)\n(.+:[1-9]\d*)", lines, re.MULTILINE)]
    return []
