"""Reads the counters of a backend that is a separate program, through its pipe.

The program sends its .gcda files, which hold its totals since it started. gcov is given the same
files with only the counts that are new since the last report.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....backends import Unsupported
from ....backends.native_runtime.errors import LibraryError
from ....backends.pipe.link import Link
from ....backends.pipe.reply import Fault
from ....backends.pipe.request import COUNTS
from .notes import Notes

_ARCS = 0x01A10000  # the tag of a function's counters in a .gcda file
_FILE_HEAD = 16  # bytes before the first record of a .gcda file

# A part of a .gcda file: the counters of one function, or bytes that are copied as they are.
Piece = bytes | NDArray[np.int64]


class PipedCounters:
    """A program's counters, with the methods that `Binary` has for a library's.

    Raises LibraryError if the program sends no counts.
    """

    def __init__(self, link: Link, notes: Notes) -> None:
        self._notes = notes
        self.follow(link)
        self._pending = self._last  # what ran as the program started, such as main

    def follow(self, link: Link) -> None:
        """Read from a program that has just started, or restarted and so counts from 0 again."""
        self._link = link
        self._last = self._fetch()

    def counters(self) -> NDArray[np.int64]:
        """Return the counts since the last report."""
        if self._link.is_open:
            totals = self._fetch()
            self._pending = self._pending + totals - self._last
            self._last = totals
        return self._pending

    def report(self, only_entered: bool = False) -> list[dict[str, Any]]:
        """Return gcov's record of each source file, always whole. The counts start again from 0."""
        remaining = self._pending
        self._pending = np.zeros_like(remaining)
        data = dict.fromkeys(self._files, b"")
        for name, pieces in self._files.items():
            for piece in pieces:
                if isinstance(piece, bytes):
                    data[name] += piece
                else:
                    counts, remaining = remaining[: len(piece)], remaining[len(piece) :]
                    data[name] += struct.pack("<2I", _ARCS, counts.nbytes) + counts.tobytes()
        return self._notes.report(data)

    def comparisons(self) -> dict[tuple[str, str, int], list[int]]:
        return {}

    def trace(self, enabled: bool) -> None:
        """Do nothing: no operands cross the pipe, so the branch search has only the constants."""

    def take_operands(self) -> list[list[int]]:
        return []

    def _fetch(self) -> NDArray[np.int64]:
        """Ask the program for its .gcda files, keep their pieces, and return all their counters."""
        try:
            parts = list(_length_prefixed(self._link.ask(struct.pack("<2I", COUNTS, 0), None)))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            self._files = {Path(name.decode()).name: list(_pieces(data)) for name, data in pairs}
            pieces = (piece for file_pieces in self._files.values() for piece in file_pieces)
            return np.concatenate([piece for piece in pieces if not isinstance(piece, bytes)])
        except (Unsupported, Fault, ValueError, struct.error) as error:
            raise LibraryError(f"the program sends no counts: {error}") from None


def _length_prefixed(data: bytes) -> Iterator[bytes]:
    """Yield the parts of a reply, each of which follows its length in 4 bytes."""
    while data:
        end = 4 + struct.unpack_from("<I", data)[0]
        yield data[4:end]
        data = data[end:]


def _pieces(gcda: bytes) -> Iterator[Piece]:
    """Split a .gcda file into each function's counters and the bytes between them."""
    yield gcda[:_FILE_HEAD]
    offset = _FILE_HEAD
    while offset + 8 <= len(gcda):
        start = offset
        tag, length = struct.unpack_from("<Ii", gcda, start)
        offset = start + 8 + max(length, 0)
        if tag != _ARCS:
            yield gcda[start:offset]
        elif length < 0:
            # Counters that are all 0 are left out of the file, and their length is negated.
            yield np.zeros(-length // 8, np.int64)
        else:
            yield np.frombuffer(gcda[start + 8 : offset], "<i8")
    yield gcda[offset:]
