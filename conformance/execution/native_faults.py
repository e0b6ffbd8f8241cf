"""Makes a crashing worker log its native backtrace, and which array it overran.

`last_words.py` reads that report in the parent process.
"""

import ctypes
import json
import os
import signal
import sys
from typing import Any

from ...backends.native_runtime.source_lines import library_and_offset
from .guarded_memory import Arena

MARK = "poolcert's fault report: "  # starts the report's line in the log

_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_SA_SIGINFO = 4  # the flag that makes Linux pass a siginfo_t to the handler
_MOST_FRAMES = 48  # the handler's own frames take up some of these
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)
_SI_ADDR = 2  # the position of the faulting address in a siginfo_t, in 64-bit words
_installed: list[Any] = []  # ctypes frees a callback that nothing refers to


class _Sigaction(ctypes.Structure):
    """C's `struct sigaction`, as 64-bit Linux lays it out."""

    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_byte * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


def describe_faults(arena: Arena) -> None:
    """Install signal handlers that write a report to standard error on a crash.

    Running Python in a signal handler is unsafe, so use this only for a case that is known to
    crash. It does nothing except on 64-bit Linux.
    """
    libc = ctypes.CDLL(None)
    if sys.platform != "linux" or sys.maxsize < 1 << 32 or not hasattr(libc, "backtrace"):
        return
    frames = (ctypes.c_size_t * _MOST_FRAMES)()
    old_actions = {number: _Sigaction() for number in _SIGNALS}
    libc.backtrace(frames, 1)  # the first call loads a library, which is unsafe in a handler

    def report(number: int, info: Any, context: Any) -> None:
        libc.alarm(3)  # ends the process if this handler blocks on a lock that the crash left taken
        # On return the fault recurs, and meets the handler that there was before.
        libc.sigaction(number, ctypes.byref(old_actions[signal.Signals(number)]), None)
        addresses = frames[: libc.backtrace(frames, _MOST_FRAMES)]
        places = list(filter(None, map(library_and_offset, addresses)))
        overrun = arena.describe_address(info[_SI_ADDR] or 0) if number == signal.SIGSEGV else None
        os.write(2, f"\n{MARK}{json.dumps([overrun, places])}\n".encode())

    action = _Sigaction(_Handler(report), flags=_SA_SIGINFO)
    _installed.append(action)
    for number, old_action in old_actions.items():
        libc.sigaction(number, ctypes.byref(action), ctypes.byref(old_action))
