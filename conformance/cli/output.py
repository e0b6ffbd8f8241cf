"""Standard streams that cannot fail: a closed pipe must not cost a run its report or its status."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO


@contextmanager
def forgiving_output() -> Iterator[None]:
    """Replace stdout and stderr with streams that never raise."""
    with open(os.devnull, "w") as nowhere:
        out: Any = _Forgiving(sys.stdout or nowhere, nowhere)
        err: Any = _Forgiving(sys.stderr or nowhere, nowhere)
        with redirect_stdout(out), redirect_stderr(err):
            try:
                yield
            finally:
                out.flush()


class _Forgiving:
    """A stream that escapes what it cannot encode, and discards output once its pipe has closed."""

    def __init__(self, stream: TextIO, nowhere: TextIO) -> None:
        self._stream = stream
        self._nowhere = nowhere

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        self._try(self._stream.write, text.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, action: Callable[..., object], *arguments: str) -> None:
        """Write or flush. If that fails, point the stream's descriptor at the null device."""
        try:
            action(*arguments)
        except OSError:
            # Python flushes once more as it exits, and would change the status.
            with suppress(OSError):
                os.dup2(self._nowhere.fileno(), self._stream.fileno())
