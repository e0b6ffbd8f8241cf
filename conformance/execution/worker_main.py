"""The worker process's main loop, which runs one backend's tasks until its pipe closes.

The first message is the `Job`. Each later one is `(task, arguments)`, and is answered with
`(result, None)` or `(None, error)`.
"""

import faulthandler
import gc
import os
import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import NoReturn

from ...backends import Unavailable, hooks
from ...backends.errors import LoadError, NoKernel
from ...backends.native_runtime import sanitizers
from .board import Board
from .session import Died, Job, Session


class Preload(Exception):
    """The worker must start again, with these libraries loaded before any other."""


@contextmanager
def infrequent_gc() -> Iterator[None]:
    """Run the garbage collector less often.

    By default, Python would search each batch of cases for cycles many times.
    """
    before = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@infrequent_gc()
def serve(pipe: int, board_file: int, after_task: Callable[[Job], None]) -> None:
    """Answer the parent's requests on `pipe`, calling `after_task` after each.

    `board_file` is the shared file in which the worker says what it is running.
    """
    faulthandler.enable(all_threads=False)
    for descriptor in (pipe, board_file):
        os.set_inheritable(descriptor, False)
    connection = Connection(pipe)
    board = Board(board_file)
    board.sign()
    hooks.stopped_clock = board.stopped

    def start_again(libraries: Sequence[str]) -> NoReturn:
        # This exits on the spot, because the adapter might catch an exception.
        connection.send((None, Preload(*libraries)))
        os._exit(0)

    job = connection.recv()
    session = None
    if job.instrument:
        # llvmpipe's threads would fight over the counters. In a judged run they show races.
        os.environ.setdefault("LP_NUM_THREADS", "0")
        # Counters keep loops from vectorising anyway, and this compiles sooner.
        os.environ.setdefault("NUMBA_OPT", "1")
    sanitizers.set_up(start_again, everywhere=job.settings.sanitize and not job.instrument)
    try:
        while True:
            request = connection.recv_bytes()
            try:
                session = session or Session(job, board, guard_pages=True)
                # The backend is loaded first, since a case may be of an op that it defines.
                task, arguments = pickle.loads(request)
                connection.send((task(session, *arguments), None))
            except Exception as error:
                connection.send((None, _sendable(error)))
            after_task(job)
    except (EOFError, ConnectionError):
        if session:
            session.close()


def _sendable(error: Exception) -> Exception:
    """Return an equivalent of the error that the parent process can unpickle.

    The original's class may be the adapter's, which the parent has not imported.
    """
    if isinstance(error, Died):
        return error
    for kind in (NoKernel, LoadError, Unavailable, MemoryError):
        if isinstance(error, kind):
            return kind(str(error))
    return RuntimeError(f"in a worker:\n{traceback.format_exc()}")
