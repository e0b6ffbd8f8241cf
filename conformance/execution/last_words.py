"""What a worker's log says about its death."""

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

_CTYPES = os.path.dirname(ctypes.__file__)
_UNDEFINED = re.compile(r"([^/\n]+:\d+):\d+: runtime error: (.*)")
_ADDRESS = re.compile(r"ERROR: AddressSanitizer: (?:attempting )?([\w-]+)")
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+)", re.MULTILINE)
_FRAME = re.compile(r"^ +#\d+ \S+ in .* (\S+:\d+)(?::\d+)?$", re.MULTILINE)
_REPORT = re.compile(rf"\n{re.escape(MARK)}(.*)\n")
_NOT_THE_KERNELS = re.compile(r"^/(usr/)?lib|python[\d.]*(\.so[\d.]*)?$|/_ctypes|/libffi|vdso")
_MOST_FRAMES = 6


def cause_of_death(code: int, log: str) -> Failure:
    death = Failure("crash", "", max(-code, 0))
    if undefined := _UNDEFINED.search(log):
        message = f"UndefinedBehaviorSanitizer: {undefined[2][:200]}, at {undefined[1]}"
        return death._replace(message=message, backtrace=(undefined[1],))
    if address := _ADDRESS.search(log):
        access = [f", a {how.lower()} of {size} bytes" for how, size in _ACCESS.findall(log)]
        lines = [
            os.path.basename(one) for one in _FRAME.findall(log) if "/libsanitizer/" not in one
        ]
        message = "".join(
            [f"AddressSanitizer: {address[1]}", *access[:1], *map(", at ".__add__, lines[:1])]
        )
        symptoms = frozenset({BAD_ADDRESS})
        return death._replace(message=message, backtrace=tuple(lines[:1]), symptoms=symptoms)

    report = _REPORT.search(log)
    missed, places = json.loads(report[1]) if report else (None, [])
    backtrace = tuple(itertools.islice(_source_lines(places), _MOST_FRAMES))
    headline = _how_it_ended(code, backtrace)
    printed, _, trace = _REPORT.sub("", log).partition("Fatal Python error")
    place = _python_line(trace)
    message = headline + (f" ({place})" if place else "")
    for line in printed.strip().splitlines()[-1:]:
        message += f"; last printed: {line[:200]}"
    if missed:
        message = f"touched memory {missed}, and hit a guard page: {message}"
        headline = f"touched memory {missed}"
        headline += f", at {backtrace[0].split()[0]}" if backtrace else ""
    death = death._replace(message=message, backtrace=backtrace, place=place, headline=headline)
    return death._replace(kind="memory") if missed else death


def _how_it_ended(code: int, backtrace: Sequence[str]) -> str:
    name = (code < 0 and signal.strsignal(-code)) or ""
    if backtrace:
        return f"{name.lower()} at {backtrace[0].split()[0]}"
    return f"the process died: {name}" if name else f"the process exited with status {code}"


def _python_line(trace: str) -> str:
    frames = re.findall(r'File "([^<].*)", line (\d+)', trace)
    # The caller of ctypes says more than a line inside it.
    frames = [frame for frame in frames if os.path.dirname(frame[0]) != _CTYPES]
    return next((f"{os.path.basename(path)}, line {line}" for path, line in frames), "")


def _source_lines(places: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Such as "pool.c:14 in average", for the frames that have debugging information."""
    # The handler's own frames end where the C library called it.
    frames = list(itertools.dropwhile(lambda place: "/libc." not in place[0], places))[1:]
    for depth, (library, offset) in enumerate(frames):
        if _NOT_THE_KERNELS.search(library):
            continue
        # A caller's address is that of the instruction after its call.
        for frame in frames_at(library, offset - bool(depth)):
            yield f"{os.path.basename(frame.place)} in {_plain_name(frame.function)}"


def _plain_name(function: str) -> str:
    """Without C++'s return type, template arguments and parameters."""
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", function)) != function:
        function = shorter
    return (function.removesuffix(" const").split() or ["?"])[-1]
