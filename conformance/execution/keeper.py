"""Forks workers, each under a keeper that lets no process outlive the worker or the run.

A thread in the worker could not: a kernel may hold the GIL for ever, or start a daemon. Forking
makes a new worker cost milliseconds, where importing numpy again would cost half a second.
"""

import ctypes
import gc
import mmap
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module

import psutil

from .worker_main import serve

_SET_DEATH_SIGNAL, _ADOPT_ORPHANS = 1, 36  # options of prctl
# It may take longer to import than all the rest. Once a worker has needed it, later ones share it.
_SLOW_IMPORT = "ml_dtypes"


def launch_workers() -> None:
    """One for each request on standard input. This process never loads a backend."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    import_module("..probes", __package__)  # every worker lists its files with them
    gc.freeze()  # or each worker would copy these pages to search them, above all as it exits
    is_needed = mmap.mmap(-1, 1)
    with socket.socket(fileno=os.dup(0)) as requests, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if is_needed[0]:
                import_module(_SLOW_IMPORT)
            if not os.fork():
                break
            for descriptor in descriptors:
                os.close(descriptor)
    if not descriptors:
        os._exit(0)
    lifeline, log, *ends = descriptors
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _prctl(_ADOPT_ORPHANS, 1)
    if worker := os.fork():
        for descriptor in ends:
            os.close(descriptor)
        _keep(worker, lifeline)
    os.close(lifeline)
    os.setpgid(0, 0)
    _prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)
    for stream in (1, 2):
        os.dup2(log, stream)
    if random := sys.modules.get("numpy.random"):
        random.seed()

    def after_task() -> None:
        is_needed[0] |= _SLOW_IMPORT in sys.modules

    serve(ends[0], ends[1], after_task)


def _keep(worker: int, lifeline: int) -> None:
    """Kills the worker when the run lets go of the lifeline, on which its exit code goes back."""
    threading.Thread(target=_kill_at_end_of, args=(lifeline, worker), daemon=True).start()
    while (ended := os.wait())[0] != worker:
        pass
    with suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    _kill_orphans()
    with suppress(OSError):
        os.write(lifeline, b"%d" % os.waitstatus_to_exitcode(ended[1]))
    os._exit(0)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _kill_at_end_of(lifeline: int, worker: int) -> None:
    with suppress(OSError):
        os.read(lifeline, 1)
    with suppress(OSError):
        os.kill(worker, signal.SIGKILL)


def _kill_orphans() -> None:
    with suppress(ChildProcessError):  # none is left
        while True:
            os.waitpid(-1, os.WNOHANG)
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            os.wait()
