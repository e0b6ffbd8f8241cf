"""Times a worker's call for its timeout, without the time that a busy machine kept it waiting."""

import time
from contextlib import suppress

import psutil

# Samples are at least this many seconds apart, because each reads through all the processes.
_SHORTEST_STEP = 0.2
# A step counts for at most this many seconds. A longer one means that the run itself was suspended.
_LONGEST_STEP = 1.0
# A process that waits for the disk or is stopped is usually not at fault. A share of that time
# counts all the same, because a driver can hang in such a state.
_HELD_UP = {psutil.STATUS_DISK_SLEEP, psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP}
_HELD_UP_SHARE = 0.1


class Stopwatch:
    """Adds up in `seconds` the time that counts against a process's timeout.

    While the process or a child is runnable, their processor time counts. While all of them
    sleep, the wall clock counts.
    """

    def __init__(self, process: int) -> None:
        self.seconds = 0.0
        self._busy_seconds = 0.0
        self._process = process
        self._last_tick = time.monotonic()
        self._last_cpu_time: float | None = None

    def tick(self) -> None:
        """Sample the process, and add the time since the last sample to `seconds`."""
        now = time.monotonic()
        if now - self._last_tick < _SHORTEST_STEP:
            return
        cpu_time, states = _sample(self._process)
        last_cpu_time = cpu_time if self._last_cpu_time is None else self._last_cpu_time
        elapsed = min(now - self._last_tick, _LONGEST_STEP)
        busy = min(max(cpu_time - last_cpu_time, 0), elapsed)
        if psutil.STATUS_RUNNING in states:
            asleep = 0.0
        elif states & _HELD_UP:
            asleep = elapsed * _HELD_UP_SHARE
        else:
            asleep = elapsed
        self.seconds += max(busy, asleep)
        self._busy_seconds += busy
        self._last_tick = now
        self._last_cpu_time = cpu_time

    def evidence(self) -> str:
        """Say, for a timeout's message, whether the process was mostly busy or asleep."""
        was_busy = self._busy_seconds > self.seconds / 2
        return "it kept the processor busy" if was_busy else "it was asleep, as in a deadlock"


def _sample(pid: int) -> tuple[float, set[str]]:
    """Return the processor time of a process and its children, and their threads' states."""
    cpu_time = 0.0
    states: set[str] = set()
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                cpu_time += sum(process.cpu_times()[:4])
                states.add(process.status())
                states.update(psutil.Process(thread.id).status() for thread in process.threads())
    return cpu_time, states
