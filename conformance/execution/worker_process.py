"""The parent's side of one worker process.

It starts the process, sends it tasks, and stops it if it hangs or takes too much memory. The board
is shared memory in which the worker says what it is running. The lifeline is a socket to the
worker's keeper (`keeper.py`), which kills the worker on request and sends back its exit code.
"""

import os
import signal
import socket
import tempfile
import time
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any

import psutil

from ...backends.errors import LoadError, LoadTimeout
from ..planning.deadlines import OutOfTime, StoppedInACall, has_passed
from . import allowances, board
from .allowances import Allowance
from .failure import Failure
from .last_words import cause_of_death
from .launcher import Launcher
from .session import Died, Job
from .stopwatch import Stopwatch

MEMORY_LIMIT = 2 << 30  # how much one case may grow its worker by
# The import, and methods such as __init__, may take this many times a case's timeout, and at least
# this many seconds.
SETUP_TIMEOUTS = 4
LEAST_SETUP_SECONDS = 60
CLOSE_SECONDS = 5  # how long a worker may take to exit before it is killed

# A case gets one more timeout for each so many elements that it touches, up to a limit. Otherwise
# a kernel in plain Python would seem to hang on a layer of a real network.
_WORK_PER_TIMEOUT = 1 << 19
_MOST_TIMEOUTS = 8
_SHARE_FOR_A_HUGE_CASE = 0.2  # of the time until the deadline
_POLL_SECONDS = 0.05  # between checks of a busy worker's time and memory
_HASTY_POLL_SECONDS = 0.01  # in a very large case, where a kernel may fill gigabytes in a second
_LONGEST_LOG = 1 << 20  # in bytes; a longer log is emptied, so that printing cannot fill the disk


class WorkerProcess:
    """One process, from its start to its end. It is never restarted."""

    def __init__(self, job: Job, launcher: Launcher, preload: tuple[str, ...]) -> None:
        self._connection: Connection
        self._connection, worker_end = Pipe()
        # What the backend prints is kept out of the terminal, and shown only if it dies.
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        with worker_end, tempfile.TemporaryFile() as board_file:
            board_file.truncate(board.SIZE)
            self._board = board.Board(board_file.fileno())
            descriptors = (worker_end.fileno(), board_file.fileno())
            self._lifeline = launcher.launch(descriptors, self._log.fileno(), preload)
        self._code: int | None = None
        self._unsent: list[object] = [job]
        self._setup_limit = max(SETUP_TIMEOUTS * job.settings.timeout, LEAST_SETUP_SECONDS)

    @property
    def has_run_cases(self) -> bool:
        return self._board.cases > 0

    @property
    def refusable_case(self) -> int:
        """Return the key of the case that is running if the backend may refuse it, or else 0."""
        return self._board.refusable if self._board.activity == board.CASE else 0

    def exchange(self, request: object, timeout: float, deadline: float) -> Any:
        """Send a request, and return the reply.

        If the worker dies or must be stopped, this raises Died for a case or `close`, and LoadError
        for the rest of the backend's code. At the deadline, it raises OutOfTime.
        """
        self._board.begin_task()
        self._log.truncate(0)
        try:
            while self._unsent:
                self._connection.send(self._unsent.pop())
            self._connection.send(request)
            self._wait_for_reply(timeout, deadline)
            if not self._connection.poll():
                raise EOFError
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._death_error() from None

    def memory(self) -> int:
        """Return the worker's resident bytes, or 0 if it is gone."""
        with suppress(psutil.Error):
            return int(psutil.Process(self._board.process).memory_info().rss)
        return 0

    def kill(self) -> None:
        """Have the keeper kill the worker, without waiting for that."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def end(self, grace: float) -> None:
        """Tell the worker to exit, kill it after `grace` seconds, and free its resources."""
        self._connection.close()
        self._exit_code(grace)
        self._lifeline.close()
        self._log.close()

    def _exit_code(self, grace: float) -> int:
        """Wait for the worker's exit code, and kill the worker after `grace` seconds."""
        if self._code is None:
            if not wait([self._lifeline], grace):
                self.kill()
            self._code = -signal.SIGKILL  # if the keeper is gone too
            with suppress(ConnectionError, ValueError):
                self._code = int(self._lifeline.recv(16))
        return self._code

    def _wait_for_reply(self, timeout: float, deadline: float) -> None:
        """Wait until the worker replies or dies. Raise if a call takes too much time or memory."""
        serial = 0
        memory_before = 0
        stopwatch = Stopwatch(0)
        while not wait([self._connection, self._lifeline], self._poll_seconds()):
            if has_passed(deadline):
                is_same_case = self._board.activity == board.CASE and self._board.serial == serial
                raise (
                    StoppedInACall(self._board.index, stopwatch.seconds)
                    if is_same_case
                    else OutOfTime()
                )
            if os.fstat(self._log.fileno()).st_size > _LONGEST_LOG:
                self._log.truncate(0)
            activity = self._board.activity
            if self._board.serial != serial or activity is None:
                # The backend is in a new call, or in none, so both measurements start again.
                serial = self._board.serial
                memory_before = self.memory()
                stopwatch = Stopwatch(self._board.process)
                continue
            stopwatch.tick()
            if allowance := self._board.allowance:
                most_seconds = min(timeout, (deadline - time.monotonic()) * _SHARE_FOR_A_HUGE_CASE)
                self._require_within(allowance, stopwatch.seconds, most_seconds)
                continue
            timeouts = min(1 + self._board.work // _WORK_PER_TIMEOUT, _MOST_TIMEOUTS)
            limit = timeout * timeouts if activity == board.CASE else self._setup_limit
            if stopwatch.seconds > limit:
                message = f"no answer in {limit:g} s: {stopwatch.evidence()}"
                raise self._blame(activity, Failure("timeout", message, headline="hangs"))
            if activity == board.CASE and self.memory() - memory_before > MEMORY_LIMIT:
                message = f"was stopped after it took more than {MEMORY_LIMIT >> 30} GiB of memory"
                raise self._blame(activity, Failure("crash", message))

    def _require_within(self, allowance: Allowance, seconds: float, most_seconds: float) -> None:
        """Raise Died if a very large case, which has run for `seconds`, has to be stopped."""
        if seconds > allowance.seconds:
            raise self._stop(f"the call took over {allowance.seconds} s, and was stopped")
        if seconds > most_seconds:
            raise self._stop("the call was too slow for --time or --timeout, and was stopped")
        if self.memory() - self._board.memory_before > allowance.mebibytes << 20:
            raise self._stop(f"the call took over {allowance.mebibytes:,} MiB, and was stopped")

    def _poll_seconds(self) -> float:
        return _HASTY_POLL_SECONDS if self._board.allowance else _POLL_SECONDS

    def _stop(self, reason: str) -> Died:
        """Return the end of a very large case that has met a limit."""
        return Died(self._board.index, Failure("timeout", "", headline=reason, is_over_limit=True))

    def _death_error(self) -> Exception:
        """Return the exception that explains the worker's death, from its exit code and its log."""
        code = self._exit_code(CLOSE_SECONDS)
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        is_out_of_memory = code == -signal.SIGKILL or allowances.says_out_of_memory(log)
        if self._board.allowance and is_out_of_memory:
            return self._stop(allowances.OUT_OF_MEMORY)
        failure = cause_of_death(code, log)
        likeliest_activity = board.CASE if self.has_run_cases else "the import"
        return self._blame(self._board.activity or likeliest_activity, failure)

    def _blame(self, activity: str, failure: Failure) -> Exception:
        """Return Died if the failure is a finding, or LoadError if the run cannot go on."""
        if activity in (board.CASE, "close()"):
            return Died(self._board.index, failure)
        hint = "; a larger --timeout allows more" if failure.kind == "timeout" else ""
        when = "" if self.has_run_cases else "while the backend was loading, "
        error = LoadTimeout if failure.kind == "timeout" else LoadError
        return error(f"{when}in {activity}, {failure.message}{hint}")
