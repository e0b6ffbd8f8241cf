"""Records what the kernels of one call under test did.

The judge opens a `Ledger` around each call of a backend, with `keeping`. Watchers, emulators and
backends write to it through this module's functions, which record nothing outside such a call.
Afterwards the judge reads whether a kernel ran, whether something else answered (a fallback), and
whether an emulator saw a fault (a hazard).
"""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from ...reference.arrays import Array
from ...reference.errors import shortened
from .. import hooks
from ..errors import OverLimit, describe_error

T = TypeVar("T")

Results = defaultdict[str, deque[Any]]  # what each kernel returned, launch by launch


# In a very large case, an emulator runs a launch in full only up to this many blocks.
_MOST_BLOCKS_IN_FULL = 256
EDGE_BLOCKS = 4  # Of a larger launch it runs so many along each axis, half at each end.


class Blocks(IntEnum):
    """Which blocks of a launch an emulator is to run, as in native_runtime/device/runtime.cpp."""

    NONE = 0
    ALL = 1
    EDGES = 2


class Fallback(NamedTuple):
    """Why something other than the kernel answered a call."""

    reason: str
    # Later calls would fall back too, and the user did not choose that.
    is_for_good: bool = False
    # The code that answered is not under test, so it cannot fail a case either.
    is_foreign: bool = False


class Hazard(NamedTuple):
    """What an emulator saw a kernel do that a GPU forbids, whatever the answer."""

    # The kind of the finding, or "unavailable" if it is the emulator that falls short.
    kind: str
    message: str
    places: tuple[str, ...]  # the lines of source, as in "pool.cu:14"


@dataclass
class Ledger:
    """The record of one call of a backend."""

    is_judged: bool = True  # False for a call that only comes before the one under test
    ran: bool = False  # whether a kernel ran in the part of the call that is judged
    launched: set[str] = field(default_factory=set)  # the names of the kernels that ran
    fallback: Fallback | None = None
    hazard: Hazard | None = None  # only the first is kept
    # These are added to the message if the call fails. One that is costly to write is a function.
    remarks: list[str | Callable[[], str]] = field(default_factory=list)
    # A library that the code under test plugs into, and what it answers without that code.
    hosts_answer: tuple[str, Sequence[Array]] | None = None
    grid: tuple[int, ...] = ()  # the most blocks that a launch had along each axis, where known
    # Called when an interpreter has made progress, so that a slow call is not taken for a hang.
    on_step: Callable[[], None] = lambda: None
    # Returns a context whose time does not count towards the call's timeout.
    stopped_clock: Callable[[], AbstractContextManager[Any]] = nullcontext
    # These two serve the test of whether an answer depends on the kernels at all. While `recorded`
    # is set, the kernels' results are kept in it. While `replayed` is set, no kernel runs, and each
    # launch returns a kept result.
    recorded: Results | None = None
    replayed: Results | None = None
    # These three serve a very large case, of whose launches an emulator may run only some blocks.
    may_skip_blocks: bool = False
    # Once blocks have been skipped, this marks the addresses to which the others stored a value.
    was_written: Callable[[Array], Array] | None = None
    unfinished: str = ""  # why the emulator has not run a launch to its end

    def require_every_launch(self) -> None:
        """Raise OverLimit if the emulator has given up a launch."""
        if self.unfinished:
            raise OverLimit(self.unfinished)


_ledger_by_thread: dict[int, Ledger] = {}
# The last error of building a kernel in this process, which may explain why no kernel ran.
build_errors: deque[str] = deque(maxlen=1)


@contextmanager
def keeping(ledger: Ledger) -> Iterator[None]:
    """Make `ledger` this thread's current ledger inside the block."""
    thread = threading.get_ident()
    outer = _ledger_by_thread.get(thread)
    _ledger_by_thread[thread] = ledger
    try:
        yield
    finally:
        if outer is None:
            del _ledger_by_thread[thread]
        else:
            _ledger_by_thread[thread] = outer


def _current() -> Ledger | None:
    """Return the ledger of the call under test, or None outside any call.

    A thread that the backend started has no ledger of its own. So while only one call is open,
    every thread gets that call's ledger.
    """
    ledgers = _ledger_by_thread.copy()
    if len(ledgers) == 1:
        return next(iter(ledgers.values()))
    return ledgers.get(threading.get_ident())


def launch(kernel: str, run: Callable[[], T]) -> T:
    """Run the kernel of that name by calling `run`, and note that it ran or what it raised.

    While the ledger replays, return a recorded result and run nothing.
    """
    ledger = _current()
    if ledger is None:
        return run()
    if ledger.replayed is not None:
        ledger.ran = True
        results = ledger.replayed[kernel]
        return results.popleft() if results else None  # type: ignore[return-value]
    result = noting_errors(kernel, run)
    ledger.ran = True
    ledger.launched.add(kernel)
    if ledger.recorded is not None:
        ledger.recorded[kernel].append(result)
    return result


def noting_errors(kernel: str, run: Callable[[], T]) -> T:
    """Run code that leads to a kernel, and note a fallback if that code raises.

    If the backend catches the error and answers all the same, the answer is not the kernel's.
    """
    try:
        return run()
    except Exception as error:
        fall_back(f"{kernel} raised {shortened(describe_error(error))}")
        raise


@contextmanager
def building() -> Iterator[None]:
    """Stop the clock while a kernel is built, and keep any error, which the user may swallow."""
    try:
        with compiling():
            yield
    except Exception as error:
        build_errors.append(f"{type(error).__name__}: {shortened(error)}")
        raise


def fall_back(reason: str, is_for_good: bool = False, is_foreign: bool = False) -> None:
    """Note that this call's answer will not be the kernel's.

    The first reason is kept, unless a later one `is_for_good`. `Fallback` explains both flags.
    """
    if (ledger := _current()) and (is_for_good or not ledger.fallback):
        ledger.fallback = Fallback(reason, is_for_good, is_foreign)


def compiling() -> AbstractContextManager[Any]:
    """Return a context that stops the clock, as a compiler's time is not the kernel's."""
    ledger = _current()
    return ledger.stopped_clock() if ledger else hooks.stopped_clock()


def note_hazard(kind: str, message: str, places: Sequence[str] = ()) -> None:
    """Note a fault that an emulator saw, unless the call has one already."""
    if (ledger := _current()) and not ledger.hazard:
        ledger.hazard = Hazard(kind, message, tuple(dict.fromkeys(places)))


def note_unfinished(reason: str) -> None:
    """Note that the emulator has given up a launch, so that the call cannot be judged."""
    if ledger := _current():
        ledger.unfinished = reason


def is_unfinished() -> bool:
    return bool((ledger := _current()) and ledger.unfinished)


def note_remark(remark: str | Callable[[], str]) -> None:
    """Note a hint to show if the call fails, unless the call has one already."""
    if (ledger := _current()) and not ledger.remarks:
        ledger.remarks.append(remark)


def note_hosts_answer(library: str, answer: Sequence[Array]) -> None:
    """Note what a library answers by itself, so that its own bugs are not blamed on a plug-in."""
    if ledger := _current():
        ledger.hosts_answer = library, [array.copy() for array in answer]


def has_run() -> bool:
    """Return whether a kernel has run in the call in progress. Outside one, that is not known."""
    ledger = _current()
    return ledger is None or ledger.ran


def note_step() -> None:
    """Tell whoever watches for a hang that the call is making progress."""
    if ledger := _current():
        ledger.on_step()


def note_grid(*blocks: int) -> None:
    """Note a launch's number of blocks along up to three axes, and keep the most for each."""
    if ledger := _current():
        grid = (*blocks, 1, 1)[:3]
        ledger.grid = tuple(map(max, grid, ledger.grid or grid))


def may_skip_blocks() -> bool:
    """Return whether the call in progress is so large that only a part of it may be emulated."""
    ledger = _current()
    return ledger is not None and ledger.may_skip_blocks


def blocks_to_run(grid: Sequence[int], was_written: Callable[[Array], Array]) -> Blocks:
    """Return which blocks of a launch to emulate. `was_written` is for use after that launch."""
    ledger = _current()
    if not (ledger and ledger.may_skip_blocks):
        return Blocks.ALL
    if ledger.was_written:  # This launch might read what the skipped blocks were to write.
        ledger.unfinished = "the emulation ran a part of one launch, and so could not run the next"
        return Blocks.NONE
    if math.prod(grid) <= _MOST_BLOCKS_IN_FULL:
        return Blocks.ALL
    ledger.was_written = was_written
    return Blocks.EDGES


@contextmanager
def unjudged() -> Iterator[None]:
    """Give a ledger of its own to a call that only comes before the one under test.

    Its launches are no evidence for the call under test. Only a fallback for good carries over.
    """
    outer = _current() or Ledger()
    inner = Ledger(is_judged=False, on_step=outer.on_step, stopped_clock=outer.stopped_clock)
    with keeping(inner):
        yield
    if inner.fallback and inner.fallback.is_for_good:
        fall_back(*inner.fallback)


def is_open() -> bool:
    """Return whether a call under test is in progress."""
    return _current() is not None


def is_judged() -> bool:
    """Return whether a call is in progress whose answer will be judged."""
    ledger = _current()
    return ledger is not None and ledger.is_judged


def start_over() -> None:
    """Forget the launches so far, which only prepared the part of the call that is judged."""
    if ledger := _current():
        ledger.ran = False
