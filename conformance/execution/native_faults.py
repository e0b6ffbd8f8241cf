"""Makes a crashing worker log its native backtrace, and which array it overran.

`last_words.py` reads that report in the parent process.
"""

import ctypes
import json
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...backends.native_runtime.source_lines import library_and_offset
from .guarded_memory import Arena

MARK = "poolcert's fault report: "  # starts the report's line in the log

_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_SA_SIGINFO = 4  # the flag that makes Linux pass a siginfo_t to the handler
_MOST_FRAMES = 48  # the handler's own frames take up some of these
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)
_SI_ADDR = 2  # the position of the faulting address in a siginfo_t, in 64-bit words
_AtExit = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)
# The positions in a ucontext_t, in 64-bit words, of the program counter and of the register that
# leads to the return address: the stack pointer on x86, and the link register on Arm.
_REGISTERS = {"x86_64": (21, 20), "aarch64": (55, 53)}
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
    """Install handlers that write a report to standard error on a crash or an exit.

    Running Python in a signal handler is unsafe, so use this only for a case that is known to
    crash. It does nothing except on 64-bit Linux.
    """
    libc = ctypes.CDLL(None)
    if sys.platform != "linux" or sys.maxsize < 1 << 32 or not hasattr(libc, "backtrace"):
        return
    frames = (ctypes.c_size_t * _MOST_FRAMES)()
    old_actions = {number: _Sigaction() for number in _SIGNALS}
    libc.backtrace(frames, 1)  # the first call loads a library, which is unsafe in a handler

    def report(overrun: str | None = None, bad_target: int | None = None) -> None:
        addresses = frames[: libc.backtrace(frames, _MOST_FRAMES)]
        places = list(filter(None, map(library_and_offset, addresses)))
        os.write(2, f"\n{MARK}{json.dumps([overrun, bad_target, places])}\n".encode())

    def on_signal(number: int, info: Any, context: int) -> None:
        libc.alarm(3)  # ends the process if this handler blocks on a lock that the crash left taken
        # On return the fault recurs, and meets the handler that there was before.
        libc.sigaction(number, ctypes.byref(old_actions[signal.Signals(number)]), None)
        if number != signal.SIGSEGV:
            report()
            return
        address = info[_SI_ADDR] or 0
        registers = ctypes.cast(context, ctypes.POINTER(ctypes.c_size_t))
        if _program_counter(registers) == address:
            with _back_at_the_call(registers):
                report(bad_target=address)
        else:
            report(overrun=arena.describe_address(address))

    action = _Sigaction(_Handler(on_signal), flags=_SA_SIGINFO)
    at_exit = _AtExit(lambda status, argument: report())
    _installed.extend([action, at_exit])
    for number, old_action in old_actions.items():
        libc.sigaction(number, ctypes.byref(action), ctypes.byref(old_action))
    libc.on_exit(at_exit, None)  # for C's `exit` and Fortran's `error stop`


def _program_counter(registers: Any) -> int | None:
    places = _REGISTERS.get(platform.machine())
    return registers[places[0]] if places else None


@contextmanager
def _back_at_the_call(registers: Any) -> Iterator[None]:
    """Make the saved registers show the call that jumped to an address with no code.

    No backtrace can start at that address.
    """
    counter, link = _REGISTERS[platform.machine()]
    before = registers[counter], registers[link]
    return_address = registers[link]
    if platform.machine() == "x86_64":
        return_address = ctypes.c_size_t.from_address(registers[link]).value
        registers[link] += 8  # the call pushed that address
    registers[counter] = return_address - 1
    try:
        yield
    finally:
        registers[counter], registers[link] = before
