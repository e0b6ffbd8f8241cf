"""Runs a function in a forked process, where a crash or damaged memory does no harm."""

import faulthandler
import os
import pickle
import signal
import traceback
import warnings
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def in_a_copy_of_the_process(function: Callable[[], T], most_seconds: int = 0) -> T | None:
    """Run `function` in a forked child and return its result.

    Return None if the function raises, dies or takes longer than `most_seconds` (0 sets no limit).
    The pickled result must fit in a pipe's buffer, because it is read only after the child exits.
    """
    read_end, write_end = os.pipe()
    # Python warns about a fork in a process that has threads.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(most_seconds)
            os.write(write_end, pickle.dumps(function()))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(write_end)
    os.waitpid(child, 0)
    # A process that the function started may still hold the pipe open.
    os.set_blocking(read_end, False)
    with open(read_end, "rb") as pipe:
        pickled = pipe.read()
    return pickle.loads(pickled) if pickled else None
