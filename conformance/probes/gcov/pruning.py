"""Cuts gcc's notes down to the functions that ran, so that gcov is quick on a large file.

gcov reports on every function in the notes (.gcno), which takes a second for ten thousand lines,
and it runs hundreds of times. Notes and data (.gcda) are both a header and then records: a tag, a
length in bytes, and the contents. A function's record is followed by those that describe it.
"""

import struct
from collections.abc import Iterator

_FUNCTION = 0x01000000
_ARC_COUNTERS = 0x01A10000
_COMMON_HEADER = 16  # in bytes: a magic number, the version, a stamp and a checksum
_TAG_AND_LENGTH = struct.Struct("=Ii")


class PrunableNotes:
    """The notes of one object file, as gcc 12 and later write them."""

    def __init__(self, notes: bytes) -> None:
        # The header goes on with the compiler's folder, after its length, and then a flag.
        (folder_length,) = struct.unpack_from("=I", notes, _COMMON_HEADER)
        start = _COMMON_HEADER + 4 + folder_length + 4
        self._header = notes[:start]
        self._records: dict[bytes, bytearray] = {}  # by the identifier of their function
        for function, _, record in _records(notes, start):
            self._records.setdefault(function, bytearray()).extend(record)

    def only_entered(self, data: bytes) -> bytes:
        """Return notes with only the functions that have a count in `data`."""
        entered = {
            function
            for function, tag, record in _records(data, _COMMON_HEADER)
            if tag == _ARC_COUNTERS and any(record[_TAG_AND_LENGTH.size :])
        }
        kept = (records for function, records in self._records.items() if function in entered)
        return b"".join([self._header, *kept])


def _records(file: bytes, start: int) -> Iterator[tuple[bytes, int, bytes]]:
    """Yield each record with its tag, after the identifier of the function that it belongs to."""
    function = b""
    while start + _TAG_AND_LENGTH.size <= len(file):
        tag, length = _TAG_AND_LENGTH.unpack_from(file, start)
        contents = start + _TAG_AND_LENGTH.size
        end = contents + max(length, 0)  # a negative length stands for counters that are all 0
        if tag == _FUNCTION:
            function = file[contents : min(contents + 4, end)]
        yield function, tag, file[start:end]
        start = end
