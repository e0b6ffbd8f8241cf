"""Starts a backend's program, and exchanges requests and replies with it (docs/protocol.md)."""

import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from ..errors import LoadError
from .greeting import Greeting
from .reply import Fault, read_reply

# Reading stops after this many bytes, in case a program prints without ever ending its greeting.
_LONGEST_GREETING = 1 << 14
# A message quotes at most this many bytes from each end of the program's standard error.
_QUOTED_BYTES = 300
# With a large pipe, a large array takes fewer switches between the two processes.
_PIPE_BYTES = 1 << 18
# How long to wait for a program that should be exiting.
_SECONDS_TO_EXIT = 2
# Once a reply has begun, this much silence means that it was cut short.
_SECONDS_OF_SILENCE = 10


class Link:
    """A running process of a program, whose greeting has been read."""

    def __init__(self, command: Sequence[str]) -> None:
        self._stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._stderr_offset = 0  # how much of it `remark` has reported
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=self._stderr,
                pipesize=_PIPE_BYTES,
            )
        except OSError as error:
            raise LoadError(f"{command[0]}: {error.strerror}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._input = self._process.stdin.fileno()
        self._output = self._process.stdout.fileno()
        self._buffer = bytearray()
        self._read_timeout = 0  # in seconds; 0 waits for ever
        try:
            self.greeting = Greeting.of(self._read_greeting())
        except ValueError as error:
            self.close()
            raise LoadError(f"{command[0]} is no program for poolcert: {error}") from None

    @property
    def is_open(self) -> bool:
        return not self._stderr.closed

    def ask(self, request: bytes, expected: int | None) -> bytes:
        """Send a request and return the answer, which must have `expected` bytes if that is given.

        Raise Unsupported if the program refuses, or Fault if it fails. A Fault closes the link.
        """
        try:
            with suppress(BrokenPipeError):  # The program may have replied before it exited.
                unsent = memoryview(request)
                while unsent:
                    unsent = unsent[os.write(self._input, unsent) :]
            self._read_timeout = 0  # The kernel may take any time before its reply begins.
            return read_reply(self._read, expected)
        except (EOFError, Fault) as error:
            fault = error if isinstance(error, Fault) else Fault("crash", self._how_it_ended())
            remark = self.remark()
            self.close(grace=0)
            raise Fault(fault.kind, f"the program {fault}{remark}") from None

    def remark(self) -> str:
        """Return a clause for a message that quotes the program's new standard error, or "".

        Of a long text, only the two ends are quoted.
        """
        start = self._stderr_offset
        end = self._stderr_offset = os.fstat(self._stderr.fileno()).st_size
        if end == start:
            return ""
        # Each part is a length and an offset.
        parts = [(end - start, start)]
        if end - start > 2 * _QUOTED_BYTES:
            parts = [(_QUOTED_BYTES, start), (_QUOTED_BYTES, end - _QUOTED_BYTES)]
        text = b" ... ".join(os.pread(self._stderr.fileno(), *part) for part in parts)
        return f"; it printed: {text.decode(errors='replace').strip()}"

    def close(self, grace: float = _SECONDS_TO_EXIT) -> None:
        """Close the program's input, and kill the program if it runs on for `grace` seconds."""
        assert self._process.stdin
        if not self.is_open:
            return
        with self._process, self._stderr:
            self._process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
            self._process.kill()

    def _read(self, count: int) -> bytes:
        """Return `count` bytes of the program's output, or fewer if it ends or falls silent."""
        while len(self._buffer) < count:
            if self._read_timeout:
                readable, _, _ = select.select([self._output], [], [], self._read_timeout)
                if not readable:
                    break
            if not (chunk := os.read(self._output, 1 << 16)):
                break
            self._buffer += chunk
            self._read_timeout = _SECONDS_OF_SILENCE
        data = bytes(self._buffer[:count])
        del self._buffer[:count]
        return data

    def _read_greeting(self) -> str:
        """Return the output up to its first empty line, or only one line if that is no greeting."""
        text = b""
        while not text.replace(b"\r", b"").endswith(b"\n\n") and len(text) < _LONGEST_GREETING:
            if not (chunk := self._read(1)):
                if text.startswith(b"poolcert") or not text:
                    ending = self._how_it_ended() + self.remark()
                    raise ValueError(f"before its greeting's empty line, it {ending}")
                break
            text += chunk
            if chunk == b"\n" and not text.startswith(b"poolcert"):
                break
        return text.decode(errors="replace")

    def _how_it_ended(self) -> str:
        """Return why the program's output has stopped, in words such as "exited with status 1"."""
        try:
            code = self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            return "fell silent"
        return f"died: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}"
