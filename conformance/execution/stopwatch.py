"""How long a call has taken, without the time that a busy machine kept it waiting."""

import time
from contextlib import suppress

import psutil

_SHORTEST_STEP = 0.2  # each look reads through all the processes of the machine
_LONGEST_STEP = 1.0  # after a longer one, the run itself was suspended
_HELD_UP = {psutil.STATUS_DISK_SLEEP, psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP}
_HELD_UP_SHARE = 0.1  # of the time, which counts all the same: a driver can hang that way


class Stopwatch:
    """While a process or its children could run, their processor time counts. Else, the clock."""

    def __init__(self, process: int) -> None:
        self.seconds = self._worked = 0.0
        self._process = process
        self._then = time.monotonic()
        self._used: float | None = None

    def tick(self) -> None:
        if (now := time.monotonic()) - (then := self._then) < _SHORTEST_STEP:
            return
        used, states = _look_at(self._process)
        used_then = used if self._used is None else self._used
        passed = min(now - then, _LONGEST_STEP)
        worked = min(max(used - used_then, 0), passed)
        idle_share = 0 if psutil.STATUS_RUNNING in states else 1
        self.seconds += max(
            worked, passed * idle_share * (_HELD_UP_SHARE if states & _HELD_UP else 1)
        )
        self._worked += worked
        self._then, self._used = now, used

    def evidence(self) -> str:
        busy = self._worked > self.seconds / 2
        return "it kept the processor busy" if busy else "it was asleep, as in a deadlock"


def _look_at(pid: int) -> tuple[float, set[str]]:
    """The processor time of a process and its children, and the states of all their threads."""
    used, states = 0.0, set[str]()
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                used += sum(process.cpu_times()[:4])
                states.add(process.status())
                states.update(psutil.Process(thread.id).status() for thread in process.threads())
    return used, states
