"""Explains a worker's death from its exit code and its log.

The log may hold a sanitizer's report, the fault report that `native_faults.py` writes, a Python
traceback from `faulthandler`, and whatever the backend printed.
"""

import ctypes
import itertools
import json
import os
import re
import signal
from collections.abc import Iterator, Sequence

from ...backends.native_runtime.source_lines import frames_at
from .judge import Failure
from .native_faults import MARK
from .symptoms import BAD_ADDRESS

_CTYPES_FOLDER = os.path.dirname(ctypes.__file__)
_UBSAN_ERROR = re.compile(r"([^/\n]+:\d+):\d+: runtime error: (.*)")
_ASAN_ERROR = re.compile(r"ERROR: AddressSanitizer: (?:attempting )?([\w-]+)")
_ASAN_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+)", re.MULTILINE)
_ASAN_FRAME = re.compile(r"^ +#\d+ \S+ in .* (\S+:\d+)(?::\d+)?$", re.MULTILINE)
_FAULT_REPORT = re.compile(rf"\n{re.escape(MARK)}(.*)\n")
_SYSTEM_LIBRARY = re.compile(r"^/(usr/)?lib|python[\d.]*(\.so[\d.]*)?$|/_ctypes|/libffi|vdso")
# These keep a finding's backtrace, and a line that it quotes from the log, short enough to read.
_MOST_FRAMES = 6
_LONGEST_QUOTE = 200


def cause_of_death(code: int, log: str) -> Failure:
    """Return the failure that a dead worker's log shows. A negative exit code is a signal."""
    death = Failure("crash", "", signal=max(-code, 0))
    if error := _UBSAN_ERROR.search(log):
        place, problem = error.groups()
        message = f"UndefinedBehaviorSanitizer: {problem[:_LONGEST_QUOTE]}, at {place}"
        return death._replace(message=message, backtrace=(place,))
    if error := _ASAN_ERROR.search(log):
        return _with_asan_details(death, error[1], log)
    return _with_crash_details(death, code, log)


def _with_asan_details(death: Failure, problem: str, log: str) -> Failure:
    """Add the access that AddressSanitizer reports, and the first line outside the sanitizer."""
    message = f"AddressSanitizer: {problem}"
    if access := _ASAN_ACCESS.search(log):
        message += f", a {access[1].lower()} of {access[2]} bytes"
    frames = [frame for frame in _ASAN_FRAME.findall(log) if "/libsanitizer/" not in frame]
    backtrace: tuple[str, ...] = ()
    if frames:
        backtrace = (os.path.basename(frames[0]),)
        message += f", at {backtrace[0]}"
    return death._replace(message=message, backtrace=backtrace, symptoms=frozenset({BAD_ADDRESS}))


def _with_crash_details(death: Failure, code: int, log: str) -> Failure:
    """Add where the worker died and what it last printed. A hit guard page is a memory failure."""
    report = _FAULT_REPORT.search(log)
    overrun, frames = json.loads(report[1]) if report else (None, [])
    backtrace = tuple(itertools.islice(_source_lines(frames), _MOST_FRAMES))
    headline = _how_it_ended(code, backtrace)
    printed, _, traceback = _FAULT_REPORT.sub("", log).partition("Fatal Python error")
    place = _python_line(traceback)
    message = f"{headline} ({place})" if place else headline
    if printed_lines := printed.strip().splitlines():
        message += f"; last printed: {printed_lines[-1][:_LONGEST_QUOTE]}"
    if overrun:
        death = death._replace(kind="memory")
        message = f"touched memory {overrun}, and hit a guard page: {message}"
        headline = f"touched memory {overrun}"
        if backtrace:
            headline += f", at {backtrace[0].split()[0]}"
    return death._replace(message=message, backtrace=backtrace, place=place, headline=headline)


def _how_it_ended(code: int, backtrace: Sequence[str]) -> str:
    """Name the signal or the exit status, with the line of native code if that is known."""
    signal_name = (signal.strsignal(-code) or "") if code < 0 else ""
    if backtrace:
        return f"{signal_name.lower()} at {backtrace[0].split()[0]}"
    return (
        f"the process died: {signal_name}"
        if signal_name
        else f"the process exited with status {code}"
    )


def _python_line(traceback: str) -> str:
    """Return the innermost line of a `faulthandler` traceback, as in "mine.py, line 7"."""
    frames = re.findall(r'File "([^<].*)", line (\d+)', traceback)
    # The caller of ctypes says more than a line inside it.
    frames = [frame for frame in frames if os.path.dirname(frame[0]) != _CTYPES_FOLDER]
    return next((f"{os.path.basename(path)}, line {line}" for path, line in frames), "")


def _source_lines(frames: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Yield lines such as "pool.c:14 in average" for the kernel's frames with debugging symbols.

    Each frame is a library and an offset into it, and the innermost comes first.
    """
    # The signal handler's own frames end where the C library called it.
    interrupted = list(itertools.dropwhile(lambda frame: "/libc." not in frame[0], frames))[1:]
    for depth, (library, offset) in enumerate(interrupted):
        if _SYSTEM_LIBRARY.search(library):
            continue
        # A caller's address is that of the instruction after its call.
        for frame in frames_at(library, offset - 1 if depth else offset):
            yield f"{os.path.basename(frame.place)} in {_plain_name(frame.function)}"


def _plain_name(function: str) -> str:
    """Return a C++ function's name without return type, template arguments or parameters."""
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", function)) != function:
        function = shorter
    return (function.removesuffix(" const").split() or ["?"])[-1]
