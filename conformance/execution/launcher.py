"""The run's handle on the launcher, the process that forks its workers (see `keeper.py`)."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

# Defaults for the workers. The user's own environment overrides them.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would give each large array back to the system, and fault in the next one.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
# Python never frees some of its memory, and a fault on a guard page is for poolcert to explain.
_ASAN_OPTIONS = "detect_leaks=0:handle_segv=0:quarantine_size_mb=16"
# The launcher's program. Starting it with multiprocessing would run the user's __main__ again.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    f"from {__package__}.keeper import launch_workers; launch_workers()"
)


class Launcher:
    """Starts workers, with one launcher process for each set of preloaded libraries.

    A sanitizer's runtime must be loaded as a process starts, so a fork cannot add it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._requests: dict[tuple[str, ...], socket.socket] = {}  # by what is preloaded

    def launch(
        self, descriptors: Sequence[int], log: int, preload: tuple[str, ...]
    ) -> socket.socket:
        """Start a worker that gets these file descriptors, and prints to `log`.

        Return its lifeline: a socket that kills the worker when closed, and delivers its exit code.
        """
        lifeline, keeper_end = socket.socketpair()
        with self._lock, keeper_end:
            if preload not in self._requests:
                self._requests[preload] = self._start(log, preload)
            # If the launcher has died, the worker's pipe shows it.
            with suppress(ConnectionError):
                socket.send_fds(
                    self._requests[preload], [b"."], [keeper_end.fileno(), log, *descriptors]
                )
        return lifeline

    def close(self) -> None:
        self._resources.close()

    def _start(self, log: int, preload: Sequence[str]) -> socket.socket:
        """Start a launcher process, and return the socket on which it takes requests."""
        environment = _ENVIRONMENT | dict(os.environ)
        if preload:
            additions = {"LD_PRELOAD": ":".join(preload), "ASAN_OPTIONS": _ASAN_OPTIONS}
            for name, added in additions.items():
                environment[name] = ":".join(filter(None, (added, environment.get(name))))
        requests, launcher_end = socket.socketpair()
        with launcher_end:
            process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *map(str, sys.path)],
                stdin=launcher_end.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that Ctrl-C reaches only the run
                env=environment,
            )
        self._resources.enter_context(process)
        self._resources.callback(process.kill)
        return self._resources.enter_context(requests)
