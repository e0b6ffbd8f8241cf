"""Reads a program's reply to a request, and checks every part of it.

Users' programs write this format (docs/protocol.md), so it must always stay readable.
"""

import struct
from collections.abc import Callable

from ..errors import Unsupported

MAGIC = b"PCR1"  # the first bytes of every reply
_LONGEST_TEXT = 4096  # the protocol's limit on the bytes of a refusal or an error message
# Coverage counts have no length that is known beforehand, so this caps the memory that they take.
_LONGEST_COUNTS = 1 << 26
# The statuses of a reply.
_ANSWER, _REFUSAL, _ERROR, _MEMORY = range(4)

# Returns that many bytes, or fewer only at the end of the stream.
Read = Callable[[int], bytes]


class Fault(Exception):
    """A failure of the program. `kind` is the kind of finding: "error", "memory" or "crash"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def read_reply(read: Read, expected: int | None) -> bytes:
    """Read one reply and return its answer, which must have `expected` bytes unless that is None.

    Raise Unsupported for a refusal, Fault for a reported failure or a malformed reply, and EOFError
    if nothing came.
    """
    # The first byte is checked alone, since a short stray print may be all that ever comes.
    start = read(1)
    if not start:
        raise EOFError
    if start == MAGIC[:1]:
        start += read(3)
    if not MAGIC.startswith(start):
        raise Fault("error", "printed to standard output, which is for replies; use standard error")
    status, length = struct.unpack("<2I", _read_exactly(read, 8))
    if status > _MEMORY:
        raise Fault("error", f"replied with the unknown status {status}")
    if status == _ANSWER and expected is not None:
        is_allowed = length == expected
        wanted = f"{expected:,}"
    else:
        limit = _LONGEST_COUNTS if status == _ANSWER else _LONGEST_TEXT
        is_allowed = length <= limit
        wanted = f"at most {limit:,}"
    if not is_allowed:
        raise Fault(
            "error", f"replied with a length of {length:,} bytes, where it must be {wanted}"
        )
    payload = _read_exactly(read, length)
    if status == _ANSWER:
        return payload
    text = payload.decode(errors="replace")
    if status == _REFUSAL:
        raise Unsupported(text)
    if status == _MEMORY:
        raise Fault("memory", text)
    raise Fault("error", f"reported an error: {text}")


def _read_exactly(read: Read, count: int) -> bytes:
    if len(data := read(count)) < count:
        raise Fault("error", f"gave a short reply: it ended after {len(data):,} of {count:,} bytes")
    return data
