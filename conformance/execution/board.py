"""A few numbers in shared memory that say which of the backend's code a worker is running.

The worker writes them. The parent process reads them to time each call, and to blame the right case
when the worker dies. A case's "work" is about how many elements it touches.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import psutil

from .allowances import NO_ALLOWANCE, Allowance

# What the backend may be running, in the words that an error message uses.
CASE = "a case"
ACTIVITIES = (CASE, "the import", "__init__()", "supports()", "environment()", "close()")
SIZE = 80  # in bytes: ten 64-bit numbers

# How often an interpreted kernel may restart its timeout, for each unit of its case's work.
# A kernel may load each element more than once, and a module may be called twice in one case.
_STEPS_PER_WORK = 8

# The position of each number on the board.
_SERIAL, _ACTIVITY, _INDEX, _CASES, _PROCESS, _WORK, _REFUSABLE = range(7)
_SECONDS, _MEBIBYTES, _MEMORY_BEFORE = range(7, 10)


class Board:
    """The worker's status, which can still be read after the worker has died or hung.

    The backend's code runs inside `with board.over(...)` or `with board.doing(...)`. Without the
    `descriptor` of a shared file, the board uses anonymous memory.
    """

    def __init__(self, descriptor: int = -1) -> None:
        self._numbers = memoryview(mmap.mmap(descriptor, SIZE)).cast("q")
        self._steps_left = 0

    @property
    def serial(self) -> int:
        """Return the count of starts and ends of calls, which is odd while the backend runs.

        The parent restarts its stopwatch whenever this changes.
        """
        return self._numbers[_SERIAL]

    @property
    def activity(self) -> str | None:
        """Return what the backend is running, or None between calls."""
        return ACTIVITIES[self._numbers[_ACTIVITY]] if self.serial % 2 else None

    @property
    def index(self) -> int:
        """Return the position, in the current task, of the last case to start."""
        return self._numbers[_INDEX]

    @property
    def cases(self) -> int:
        """Return how many cases the worker has started."""
        return self._numbers[_CASES]

    @property
    def process(self) -> int:
        """Return the worker's process id."""
        return self._numbers[_PROCESS]

    @property
    def work(self) -> int:
        """Return the work of the last case to start, which scales its timeout."""
        return self._numbers[_WORK]

    @property
    def refusable(self) -> int:
        """Return the key of the last case to start if the backend may refuse it, or else 0."""
        return self._numbers[_REFUSABLE]

    @property
    def allowance(self) -> Allowance | None:
        """Return what the running case may take, if it is a very large one."""
        allowance = Allowance(self._numbers[_SECONDS], self._numbers[_MEBIBYTES])
        return allowance if allowance != NO_ALLOWANCE and self.activity == CASE else None

    @property
    def memory_before(self) -> int:
        """Return the worker's resident bytes at the start of the last case with an allowance."""
        return self._numbers[_MEMORY_BEFORE]

    def sign(self) -> None:
        """Write this process's id, which the parent lacks because it does not fork workers."""
        self._numbers[_PROCESS] = os.getpid()

    def begin_task(self) -> None:
        """Reset the index, so that a death is not blamed on a position in an earlier task."""
        self._numbers[_INDEX] = 0

    def over(
        self, index: int, work: int = 0, refusable: int = 0, allowance: Allowance = NO_ALLOWANCE
    ) -> Self:
        """Announce the case at `index` of the task, and return the context to run it in."""
        self._numbers[_INDEX] = index
        self._numbers[_WORK] = work
        self._numbers[_REFUSABLE] = refusable
        self._numbers[_CASES] += 1
        self._numbers[_SECONDS], self._numbers[_MEBIBYTES] = allowance
        self._steps_left = _STEPS_PER_WORK * work
        if allowance != NO_ALLOWANCE:
            self._steps_left = 0
            self._numbers[_MEMORY_BEFORE] = psutil.Process().memory_info().rss
        return self.doing(CASE)

    def step(self) -> None:
        """Restart the timeout, because an interpreted kernel has made progress.

        Each case has a limited number of steps, so an endless loop still times out.
        """
        self._steps_left -= 1
        if self._steps_left > 0:
            self._numbers[_SERIAL] += 2

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Suspend the timeout in the middle of a call, as while a kernel is compiled."""
        was_running = self.serial % 2
        self._numbers[_SERIAL] += was_running
        try:
            yield
        finally:
            self._numbers[_SERIAL] += was_running

    def doing(self, activity: str) -> Self:
        """Announce one of `ACTIVITIES`, and return the context to run it in."""
        self._numbers[_ACTIVITY] = ACTIVITIES.index(activity)
        return self

    def __enter__(self) -> None:
        self._numbers[_SERIAL] += 1

    def __exit__(self, *error: object) -> None:
        self._numbers[_SERIAL] += 1
