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

from ...backends import library
from ...backends.native_runtime.source_lines import frames_at
from .failure import Failure
from .native_faults import MARK
from .symptoms import BAD_ADDRESS

_PLUMBING = (
    os.path.dirname(ctypes.__file__),
    *(
        os.path.join(os.path.dirname(library.__file__), name)
        for name in ("native_runtime", "evidence")
    ),
    library.__file__,
)
# What the C library and C++'s runtime print when they, and not the kernel, abort the process.
_CORRUPTION = re.compile(
    r"^(\w*(alloc|free|munmap_chunk)\w*\(\): |double free|corrupted |\*\*\* .* \*\*\*|Fatal glibc)"
    r"|std::bad_alloc|pure virtual method|terminate called without|/include/c\+\+/",
    re.MULTILINE,
)
_PYTHON_FRAME = re.compile(r'File "([^<].*)", line (\d+)')
_FORTRAN_STOP = re.compile(r"^(ERROR )?STOP\b.*", re.MULTILINE)
_COMPLAINT = re.compile(
    r"^(?!#\d).*(assert|check|terminate|what\(\)|error|fail|invalid)", re.IGNORECASE
)
# A message that starts with its place, perhaps after the program's name, as `assert` prints it.
_PLACE_IN_MESSAGE = re.compile(r"(?:[\w.-]+: )?(?:[^:]*/)?([^\s/:]+\.\w+:\d+):\s*")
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
    overrun, bad_target, frames = json.loads(report[1]) if report else (None, None, [])
    backtrace = tuple(itertools.islice(_source_lines(frames), _MOST_FRAMES))
    printed, _, traceback = _FAULT_REPORT.sub("", log).partition("Fatal Python error")
    place = _python_line(traceback)
    death = death._replace(backtrace=backtrace, place=place)
    at = f" at {backtrace[0].split()[0]}" if backtrace else ""

    if (last_words := _deliberate_end(code, printed, traceback)) is not None:
        return _as_deliberate(death, last_words)
    if bad_target is not None:
        headline = f"calls {'a bad' if bad_target else 'a null'} function pointer{at}"
    elif code >= 0:
        headline = f"the process exited with status {code}{at}"
    elif backtrace:
        headline = f"{(signal.strsignal(-code) or '').lower()}{at}"
    else:
        headline = f"the process died: {signal.strsignal(-code)}"
    message = f"{headline} ({place})" if place and not backtrace else headline
    if printed_lines := printed.strip().splitlines():
        message += f"; last printed: {printed_lines[-1][:_LONGEST_QUOTE]}"
    if overrun:
        death = death._replace(kind="memory")
        message = f"touched memory {overrun}, and hit a guard page: {message}"
        headline = f"touched memory {overrun},{at}" if at else f"touched memory {overrun}"
    return death._replace(message=message, headline=headline)


def _deliberate_end(code: int, printed: str, traceback: str) -> str | None:
    """Return the message, which may be empty, of native code that chose to abort or stop.

    Return None for any other death. An abort without a complaint counts only inside a `Library`.
    """
    if code >= 0:
        stop = _FORTRAN_STOP.search(printed)
        return stop[0].strip() if stop else None
    if code != -signal.SIGABRT or _CORRUPTION.search(printed):
        return None
    # A library may print a backtrace of its own below the message.
    lines = [line.strip() for line in printed.strip().splitlines()]
    if complaint := next(filter(_COMPLAINT.search, reversed(lines)), None):
        return complaint
    is_in_library = any(path == library.__file__ for path, _ in _PYTHON_FRAME.findall(traceback))
    return "".join(lines[-1:]) if is_in_library else None


def _as_deliberate(death: Failure, last_words: str) -> Failure:
    """Describe an abort or a stop by its own message, at the line that the message names if any."""
    backtrace = death.backtrace
    if own_place := _PLACE_IN_MESSAGE.match(last_words):
        last_words = last_words[own_place.end() :]
        # The frames above that line are those of the library's function for aborting.
        callers = itertools.dropwhile(lambda frame: frame.split()[0] != own_place[1], backtrace)
        backtrace = tuple(callers) or (own_place[1],)
    verb = "aborts" if death.signal else "stops the process"
    headline = f"{verb} at {backtrace[0].split()[0]}" if backtrace else verb
    message = f"{headline} ({death.place})" if death.place and not backtrace else headline
    if last_words:
        message += f": {last_words[:_LONGEST_QUOTE]}"
    return death._replace(
        message=message, headline=headline, backtrace=backtrace, is_deliberate=True
    )


def _python_line(traceback: str) -> str:
    """Return the innermost line of a `faulthandler` traceback, as in "mine.py, line 7".

    The code that only passes a call on to a library says less than its caller, and is skipped.
    """
    for path, line in _PYTHON_FRAME.findall(traceback):
        if not path.startswith(_PLUMBING):
            return f"{os.path.basename(path)}, line {line}"
    return ""


def _source_lines(frames: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Yield lines such as "pool.c:14 in average" for the kernel's frames with debugging symbols.

    Each frame is a library and an offset into it, and the innermost comes first.
    """
    # The signal handler's own frames end where the C library called it.
    interrupted = list(itertools.dropwhile(lambda frame: "/libc." not in frame[0], frames))[1:]
    for depth, (file, offset) in enumerate(interrupted):
        if _SYSTEM_LIBRARY.search(file):
            continue
        # A caller's address is that of the instruction after its call.
        for frame in frames_at(file, offset - 1 if depth else offset):
            yield f"{os.path.basename(frame.place)} in {_plain_name(frame.function)}"


def _plain_name(function: str) -> str:
    """Return a C++ function's name without return type, template arguments or parameters."""
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", function)) != function:
        function = shorter
    return (function.removesuffix(" const").split() or ["?"])[-1]
