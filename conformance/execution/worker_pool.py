"""A pool of workers, whose results come back in the order in which the work was given.

Each worker holds a session, which is a loaded backend. One thread waits on each busy worker.
"""

import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self, TypeVar, TypeVarTuple

from ..planning.deadlines import has_passed
from .failure import Failure
from .launcher import Launcher
from .session import Job, Session
from .workers import LocalWorker, ProcessWorker, Worker, closing_failure

T = TypeVar("T")
R = TypeVar("R")
A = TypeVarTuple("A")


class WorkerPool:
    """Lends idle workers to tasks, the most recently used first.

    With no `processes`, a single worker runs in the calling thread.
    """

    def __init__(self, job: Job, processes: int, launcher: Launcher) -> None:
        self.job = job
        self.closing_failure: Failure | None = None
        self._workers: list[Worker] = []
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        self._threads = ThreadPoolExecutor(processes) if processes else None
        self._add(ProcessWorker(job, launcher) for _ in range(processes))
        if not processes:
            self._add([LocalWorker(job)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if has_passed(self.job.deadline):
            self.each_alive(lambda worker: None)  # Each stops by itself, and says where it was.
        if kind is not None:
            for worker in self._workers:
                worker.abort()
        self.each_alive(lambda worker: worker.close())
        if self._threads:
            self._threads.shutdown(cancel_futures=True)

    def warm_up(self) -> None:
        """Start the processes together. None loads the backend before its first task."""
        for worker in self._workers:
            if isinstance(worker, ProcessWorker):
                worker.start()

    def keep_one(self) -> None:
        """Close and remove all workers but the last used, for a backend that must run alone."""
        kept, *others = self._take_all()
        for worker in others:
            worker.close()
        self._workers = []
        self._add([kept])

    def prepare_others(self, task: Callable[[Worker], object]) -> None:
        """Start a task in the background on every worker but the last used, which stays free.

        An error is dropped here, and met again by that worker's next task.
        """
        if self._threads:
            last, *others = self._take_all()
            self._idle.put(last)
            for worker in others:
                self._threads.submit(self._lend, worker, task)

    def narrow(self, job: Job) -> None:
        """Give every worker a job that differs only in its limits, or in what the backend lacks."""
        self.job = job
        for worker in self._workers:
            worker.narrow(job)

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Stop any worker that is still busy at this earlier deadline, inside the block."""
        for worker in self._workers:
            worker.deadline = deadline
        try:
            yield
        finally:
            for worker in self._workers:
                worker.deadline = self.job.deadline

    def on_any_worker(self, task: Callable[[Worker], R]) -> R:
        """Wait for an idle worker, and run `task(worker)`."""
        return self._lend(self._idle.get(), task)

    def call(self, task: Callable[[Session, *A], R], *arguments: *A) -> R:
        """Run `task(session, *arguments)` on any worker."""
        return self.on_any_worker(lambda worker: worker.call(task, *arguments))

    def each_alive(self, task: Callable[[Worker], R]) -> list[R]:
        """Run a task on every worker that has a session, once all are idle."""
        workers = self._take_all()
        try:
            alive = [worker for worker in workers if worker.alive]
            return list((self._threads.map if self._threads else map)(task, alive))
        finally:
            for worker in workers:
                self._idle.put(worker)

    def close_sessions(self) -> None:
        """Close every session, and keep the first failure in `closing_failure`.

        The next task starts a new session.
        """
        failures = (self.closing_failure, *self.each_alive(closing_failure))
        self.closing_failure = next(filter(None, failures), None)

    def map(
        self, task: Callable[[Worker, T], R], items: Iterable[T], ahead: int = 8
    ) -> Generator[R, None, None]:
        """Yield `task(worker, item)` for each item, in order.

        Items are read lazily, but up to `ahead` for each worker in advance, so that a slow item
        holds no other worker up.
        """
        if self._threads is None:
            yield from (task(self._workers[0], item) for item in items)
            return

        def on_idle_worker(item: T) -> R:
            return self.on_any_worker(lambda worker: task(worker, item))

        running: deque[Future[R]] = deque()
        try:
            for item in items:
                running.append(self._threads.submit(on_idle_worker, item))
                while running and (running[0].done() or len(running) > ahead * len(self._workers)):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def _lend(self, worker: Worker, task: Callable[[Worker], R]) -> R:
        """Run a task on a worker that was taken from the idle queue, and put the worker back."""
        try:
            return task(worker)
        finally:
            self._idle.put(worker)

    def _add(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            self._workers.append(worker)
            self._idle.put(worker)

    def _take_all(self) -> Sequence[Worker]:
        """Wait until every worker is idle, and take them all from the queue."""
        return [self._idle.get() for _ in self._workers]
