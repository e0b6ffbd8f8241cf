"""Workers: handles on a loaded backend (a session), in a process of its own or in this one."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from typing import Protocol, TypeVar, TypeVarTuple

from ..planning.deadlines import OutOfTime, has_passed
from .board import Board
from .failure import Failure
from .launcher import Launcher
from .session import Died, Job, Session
from .worker_main import Preload
from .worker_process import CLOSE_SECONDS, WorkerProcess

R = TypeVar("R")
A = TypeVarTuple("A")

# A worker is replaced once it has grown by this many bytes since its first task with cases, so that
# a backend's leak or cache cannot exhaust the machine.
_MOST_GROWTH = 512 << 20


class Worker(Protocol):
    """Runs tasks on a session, which it starts when it needs one."""

    timeout: float  # for one case, in seconds
    deadline: float  # past this, a task raises OutOfTime
    growth: int  # of its memory in the last task, in bytes

    @property
    def alive(self) -> bool: ...

    def call(self, task: Callable[[Session, *A], R], *arguments: *A) -> R:
        """Run `task(session, *arguments)`. A worker that is not alive starts afresh."""
        ...

    def narrow(self, job: Job) -> None:
        """From the next task on, use a job that differs in its limits, or what the backend lacks.

        This does not wait for the worker, which may still be loading the backend.
        """
        ...

    def close(self) -> None: ...

    def abort(self) -> None:
        """End the worker at once. Any thread may call this."""


@contextmanager
def lone_worker(job: Job, isolated: bool, launcher: Launcher | None = None) -> Iterator[Worker]:
    """Provide a single worker outside any pool, in a process of its own if `isolated`."""
    with nullcontext(launcher) if launcher else closing(Launcher()) as starter:
        worker: Worker = ProcessWorker(job, starter) if isolated else LocalWorker(job)
        with closing(worker):
            yield worker


def closing_failure(worker: Worker) -> Failure | None:
    """Close a worker, and say what went wrong in the backend's `close`."""
    try:
        return worker.call(Session.close) if worker.alive else None
    except Died as death:
        return death.failure._replace(message=f"in close(), {death.failure.message}")
    finally:
        worker.close()


class LocalWorker:
    """A worker in this process, for --jobs 0. It survives no crash and stops no hang."""

    def __init__(self, job: Job) -> None:
        self.timeout = job.settings.timeout
        self.deadline = job.deadline
        self.growth = 0
        self._job = job
        self._session: Session | None = None

    @property
    def alive(self) -> bool:
        return self._session is not None

    def call(self, task: Callable[[Session, *A], R], *arguments: *A) -> R:
        if has_passed(self.deadline):
            raise OutOfTime
        self._session = self._session or Session(self._job, Board(), guard_pages=False)
        try:
            return task(self._session, *arguments)
        except Died:
            self.close()
            raise

    def narrow(self, job: Job) -> None:
        self._job = job
        if self._session:
            self._session.narrow(job)

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def abort(self) -> None:
        self.close()


class ProcessWorker:
    """A worker in a separate process, which is replaced after it dies or grows too large."""

    def __init__(self, job: Job, launcher: Launcher) -> None:
        self._launcher = launcher
        self.timeout = job.settings.timeout
        self.deadline = job.deadline
        self.growth = 0
        self._job = job
        self._narrower: Job | None = None  # the job to change to before the next task
        self._process: WorkerProcess | None = None
        self._preload: tuple[str, ...] = ()
        # The process's bytes after its first task with cases and after its last task, or else 0.
        self._first_memory = self._last_memory = 0
        self._aborted = False

    @property
    def alive(self) -> bool:
        return self._process is not None

    def start(self) -> WorkerProcess:
        """Return the process, and start it first if there is none."""
        if self._process is None:
            self._process = WorkerProcess(self._job, self._launcher, self._preload)
            self._first_memory = self._last_memory = 0
        return self._process

    def call(self, task: Callable[[Session, *A], R], *arguments: *A) -> R:
        """Run `task(session, *arguments)` in the process, and return or raise what it does.

        The task runs again in a new process if the backend asks for libraries to be preloaded,
        refuses a case by aborting, or has to be stopped in a very large case.
        """
        if has_passed(self.deadline):
            raise OutOfTime
        if self._first_memory and self._last_memory - self._first_memory > _MOST_GROWTH:
            self.close()
        if job := self._narrower:
            self._narrower = None
            self._job = replace(job, ended=self._job.ended)
            if self.alive:
                self.call(Session.narrow, replace(job, backend=""))  # It has its backend already.
        process = self.start()
        try:
            if self._aborted:
                raise InterruptedError
            result, error = process.exchange((task, arguments), self.timeout, self.deadline)
            if isinstance(error, Died | Preload):
                raise error
        except BaseException as ending:
            self._process = None
            key = process.refusable_case
            process.end(grace=0)
            failure = ending.failure if isinstance(ending, Died) else None
            if key and failure and (failure.is_deliberate or failure.is_over_limit):
                self._job = replace(self._job, ended={**self._job.ended, key: failure})
            elif isinstance(ending, Preload) and not self._preload:
                self._preload = ending.args
            else:
                raise
            return self.call(task, *arguments)
        if error:
            raise error
        memory = process.memory()
        self.growth = memory - self._last_memory if self._last_memory else 0
        self._last_memory = memory
        if not self._first_memory and process.has_run_cases:
            self._first_memory = memory
        return result  # type: ignore[no-any-return]

    def narrow(self, job: Job) -> None:
        self._narrower = job

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.end(grace=CLOSE_SECONDS)

    def abort(self) -> None:
        self._aborted = True
        if process := self._process:
            process.kill()
