"""One worker's process: starts it, sends it tasks, and stops it if it hangs or swells."""

import os
import signal
import socket
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any

import psutil

from ...backends.discovery import LoadError
from . import board
from .judge import Failure
from .last_words import cause_of_death
from .launcher import Launcher
from .session import Died, Job
from .stopwatch import Stopwatch

MEMORY_LIMIT = 2 << 30  # how much one case may grow its worker by
# The limit for the import and the methods that are no op: this many timeouts, or these seconds.
SETUP_TIMEOUTS, LEAST_SETUP_SECONDS = 4, 60
CLOSE_SECONDS = 5

# A layer of a real network must not be called a hang because the kernel is in plain Python.
_WORK_PER_TIMEOUT, _MOST_TIMEOUTS = 1 << 19, 8
_POLL_SECONDS = 0.05
_LONGEST_LOG = 1 << 20


class WorkerProcess:
    def __init__(self, job: Job, launcher: Launcher, preload: tuple[str, ...]) -> None:
        self._connection: Connection
        self._connection, theirs = Pipe()
        # What the backend prints is kept out of the terminal, and shown only if it dies.
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(board.SIZE)
            self._board = board.Board(shared.fileno())
            descriptors = (theirs.fileno(), shared.fileno())
            self._lifeline = launcher.launch(descriptors, self._log.fileno(), preload)
        self._code: int | None = None
        self._unsent: list[object] = [job]
        self._setup_limit = max(SETUP_TIMEOUTS * job.settings.timeout, LEAST_SETUP_SECONDS)

    @property
    def has_run_cases(self) -> bool:
        return self._board.cases > 0

    def exchange(self, request: object, timeout: float) -> Any:
        self._board.begin_task()
        self._log.truncate(0)
        try:
            while self._unsent:
                self._connection.send(self._unsent.pop())
            self._connection.send(request)
            self._wait(timeout)
            if not self._connection.poll():
                raise EOFError
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._death() from None

    def memory(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self._board.process).memory_info().rss)
        return 0

    def kill(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def end(self, grace: float) -> None:
        self._connection.close()
        self._exit_code(grace)
        self._lifeline.close()
        self._log.close()

    def _exit_code(self, grace: float) -> int:
        if self._code is None:
            if not wait([self._lifeline], grace):
                self.kill()
            self._code = -signal.SIGKILL  # if the keeper is gone too
            with suppress(ConnectionError, ValueError):
                self._code = int(self._lifeline.recv(16))
        return self._code

    def _wait(self, timeout: float) -> None:
        serial, baseline, watch = 0, 0, Stopwatch(0)
        while not wait([self._connection, self._lifeline], _POLL_SECONDS):
            if os.fstat(self._log.fileno()).st_size > _LONGEST_LOG:
                self._log.truncate(0)
            activity = self._board.activity
            if self._board.serial != serial or activity is None:
                serial, baseline = self._board.serial, self.memory()
                watch = Stopwatch(self._board.process)
                continue
            watch.tick()
            timeouts = min(1 + self._board.work // _WORK_PER_TIMEOUT, _MOST_TIMEOUTS)
            limit = timeout * timeouts if activity == board.CASE else self._setup_limit
            if watch.seconds > limit:
                message = f"no answer in {limit:g} s: {watch.evidence()}"
                raise self._blame(activity, Failure("timeout", message, headline="hangs"))
            if activity == board.CASE and self.memory() - baseline > MEMORY_LIMIT:
                message = f"was stopped after it took more than {MEMORY_LIMIT >> 30} GiB of memory"
                raise self._blame(activity, Failure("crash", message))

    def _death(self) -> Exception:
        code = self._exit_code(CLOSE_SECONDS)
        self._log.seek(0)
        failure = cause_of_death(code, self._log.read().decode(errors="replace"))
        idle = board.CASE if self.has_run_cases else "the import"
        return self._blame(self._board.activity or idle, failure)

    def _blame(self, activity: str, failure: Failure) -> Exception:
        if activity in (board.CASE, "close()"):
            return Died(self._board.index, failure)
        hint = "; a larger --timeout allows more" if failure.kind == "timeout" else ""
        when = "" if self.has_run_cases else "while the backend was loading, "
        return LoadError(f"{when}in {activity}, {failure.message}{hint}")
