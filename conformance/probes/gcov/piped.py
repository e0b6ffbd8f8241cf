"""The counters of a program, which sends all of them through its pipe after each case."""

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
_FILE_HEAD = 16

Piece = bytes | NDArray[np.int64]


class PipedCounters:
    """What `Binary` is to a library. Raises LibraryError if the program sends no counts."""

    def __init__(self, link: Link, notes: Notes) -> None:
        self._notes = notes
        self.follow(link)
        self._pending = self._last  # what its start has run, such as main

    def follow(self, link: Link) -> None:
        """A program that has started again counts from 0."""
        self._link = link
        self._last = self._fetch()

    def counters(self) -> NDArray[np.int64]:
        if self._link.is_open:
            now = self._fetch()
            self._pending, self._last = self._pending + now - self._last, now
        return self._pending

    def report(self) -> list[dict[str, Any]]:
        left, self._pending = self._pending, np.zeros_like(self._pending)
        data = dict.fromkeys(self._files, b"")
        for name, pieces in self._files.items():
            for piece in pieces:
                if not isinstance(piece, bytes):
                    own, left = left[: len(piece)], left[len(piece) :]
                    piece = struct.pack("<2I", _ARCS, own.nbytes) + own.tobytes()
                data[name] += piece
        return self._notes.report(data)

    def comparisons(self) -> dict[tuple[str, str, int], list[int]]:
        return {}

    def trace(self, enabled: bool) -> None:
        """No operands cross the pipe, so the search has the source's constants alone."""

    def take_operands(self) -> list[list[int]]:
        return []

    def _fetch(self) -> NDArray[np.int64]:
        try:
            parts = list(_sized(self._link.ask(struct.pack("<2I", COUNTS, 0), None)))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            self._files = {Path(name.decode()).name: list(_pieces(data)) for name, data in pairs}
            pieces = (piece for some in self._files.values() for piece in some)
            return np.concatenate([piece for piece in pieces if not isinstance(piece, bytes)])
        except (Unsupported, Fault, ValueError, struct.error) as error:
            raise LibraryError(f"the program sends no counts: {error}") from None


def _sized(data: bytes) -> Iterator[bytes]:
    while data:
        end = 4 + struct.unpack_from("<I", data)[0]
        yield data[4:end]
        data = data[end:]


def _pieces(gcda: bytes) -> Iterator[Piece]:
    """Counters that are all 0 are left out of the file, and their length is then negative."""
    yield gcda[:_FILE_HEAD]
    at = _FILE_HEAD
    while at + 8 <= len(gcda):
        tag, length = struct.unpack_from("<Ii", gcda, at)
        start, at = at, at + 8 + max(length, 0)
        if tag != _ARCS:
            yield gcda[start:at]
        else:
            yield (
                np.zeros(-length // 8, np.int64)
                if length < 0
                else np.frombuffer(gcda[start + 8 : at], "<i8")
            )
    yield gcda[at:]
