"""The launcher process, which forks each worker under a keeper process.

The keeper sees to it that nothing a worker starts outlives the worker or the run. A thread in the
worker could not do that: a kernel may hold the GIL for ever, or start a daemon. The keeper and the
run share a socket, the lifeline: the run closes it to have the worker killed, and reads the
worker's exit code from it.

Forking makes a new worker cost milliseconds, where importing numpy again would cost half a second.
"""

import atexit
import ctypes
import gc
import io
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import wait
from typing import NoReturn

import psutil

from .slow_imports import SlowImports
from .worker_main import serve

# These are Linux's options PR_SET_PDEATHSIG and PR_SET_CHILD_SUBREAPER of prctl.
_SET_DEATH_SIGNAL = 1
_ADOPT_ORPHANS = 36
_IDLE_SECONDS = 0.5  # between two looks at what the workers have imported


def launch_workers() -> None:
    """Fork a keeper and a worker for each request on standard input, which is a socket.

    This is the launcher's main function. The launcher itself never loads a backend.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    import_module("..probes", __package__)  # every worker needs this to list its backend's files
    # Otherwise each worker's garbage collector would touch, and so copy, the inherited pages.
    gc.freeze()
    slow_imports = SlowImports()
    lifeline, log, pipe, board_file = _fork_keepers(slow_imports)

    # From here on, this process is a keeper.
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _prctl(_ADOPT_ORPHANS, 1)
    if worker := os.fork():
        os.close(pipe)
        os.close(board_file)
        _keep(worker, lifeline)

    # From here on, this process is a worker.
    os.close(lifeline)
    os.setpgid(0, 0)
    _prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)
    for stream in (1, 2):
        os.dup2(log, stream)
    if random := sys.modules.get("numpy.random"):
        random.seed()  # or all workers would inherit the same state
    serve(pipe, board_file, after_task=slow_imports.note_those_in_use)
    _exit_without_teardown()


def _exit_without_teardown() -> None:
    """Run the exit handlers of Python and of C, and flush files, but do not take modules apart.

    With torch loaded that takes half a second, and the run waits for each worker to end.
    """
    atexit._run_exitfuncs()
    files = [item for item in gc.get_objects() if issubclass(type(item), io.IOBase)]
    for stream in (*files, sys.stdout, sys.stderr):
        with suppress(Exception):  # A backend may have closed or replaced it.
            stream.flush()
    ctypes.PyDLL(None).exit(0)


def _fork_keepers(slow_imports: SlowImports) -> list[int]:
    """Fork for each request, and return the request's file descriptors in the child.

    The launcher never returns from here: it exits when the run closes the socket.
    """
    with socket.socket(fileno=os.dup(0)) as requests, open(os.devnull) as devnull:
        os.dup2(devnull.fileno(), 0)
        while True:
            is_asked = wait([requests], _IDLE_SECONDS)
            if is_asked or slow_imports.is_urgent:
                slow_imports.import_those_needed()
            if not is_asked:
                continue
            if not (descriptors := socket.recv_fds(requests, 1, 4)[1]):
                os._exit(0)
            if not os.fork():
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)


def _keep(worker: int, lifeline: int) -> NoReturn:
    """Wait for the worker to end, kill all that it started, send its exit code, and exit."""
    threading.Thread(target=_kill_when_closed, args=(lifeline, worker), daemon=True).start()
    pid, status = os.wait()
    while pid != worker:  # an adopted orphan has ended
        pid, status = os.wait()
    with suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    _kill_orphans()
    with suppress(OSError):
        os.write(lifeline, b"%d" % os.waitstatus_to_exitcode(status))
    os._exit(0)


def _prctl(option: int, value: int) -> None:
    """Set an option of this process on Linux, and do nothing on other systems."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _kill_when_closed(lifeline: int, worker: int) -> None:
    """Kill the worker once the run has closed its end of the lifeline, or has died."""
    with suppress(OSError):
        os.read(lifeline, 1)
    with suppress(OSError):
        os.kill(worker, signal.SIGKILL)


def _kill_orphans() -> None:
    """Kill and reap every descendant of the keeper, even those that left the worker's group."""
    with suppress(ChildProcessError):  # raised when no child is left
        while True:
            os.waitpid(-1, os.WNOHANG)
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            os.wait()
