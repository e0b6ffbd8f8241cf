"""The worker process: serves one backend's tasks until its pipe closes."""

import faulthandler
import gc
import os
import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import NoReturn

from ...backends import Unavailable
from ...backends.discovery import LoadError
from ...backends.native_runtime import sanitizers
from .board import Board
from .session import Died, Session


class Preload(Exception):
    """The worker must start again, with these libraries loaded before any other."""


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """By default, Python searches each batch of cases for cycles many times."""
    before = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@collecting_seldom()
def serve(pipe: int, shared: int, after_task: Callable[[], None]) -> None:
    faulthandler.enable(all_threads=False)
    for descriptor in (pipe, shared):
        os.set_inheritable(descriptor, False)
    connection, board = Connection(pipe), Board(shared)
    board.sign()

    def start_again(libraries: Sequence[str]) -> NoReturn:
        # Not by an exception, which the adapter might catch.
        connection.send((None, Preload(*libraries)))
        os._exit(0)

    job, session = connection.recv(), None
    if job.instrument:
        # llvmpipe's threads would fight over the counters. In a judged run they show races.
        os.environ.setdefault("LP_NUM_THREADS", "0")
    sanitizers.set_up(start_again, everywhere=job.settings.sanitize and not job.instrument)
    try:
        while True:
            request = connection.recv_bytes()
            try:
                session = session or Session(job, board, guard_pages=True)
                # Only now, since a case may be of an op that the adapter defines.
                task, arguments = pickle.loads(request)
                connection.send((task(session, *arguments), None))
            except Exception as error:
                connection.send((None, _to_send(error)))
            after_task()
    except (EOFError, ConnectionError):
        if session:
            session.close()


def _to_send(error: Exception) -> Exception:
    """Not as it is: its class may be the adapter's, which the run has not imported."""
    if isinstance(error, Died):
        return error
    for kind in (LoadError, Unavailable, MemoryError):
        if isinstance(error, kind):
            return kind(str(error))
    return RuntimeError(f"in a worker:\n{traceback.format_exc()}")
