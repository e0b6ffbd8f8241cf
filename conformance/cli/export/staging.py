"""Holds an export's files in a scratch file until all are ready, as they may not fit in memory."""

import os
from collections.abc import Iterator, Mapping
from typing import IO

_LISTING_BYTES = 8  # what the folder's list of its own files takes for a name, besides the name


class Staged(Mapping[str, bytes]):
    """A mapping from file names to contents. `size` is the bytes that the folder will take."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._chunks: dict[str, list[tuple[int, int]]] = {}  # offsets and lengths in the scratch
        self.size = 0

    def add(self, files: Mapping[str, bytes]) -> None:
        """Append each content to the file of its name, which is made if it is new."""
        self.size += self.room_for(files)
        for name, content in files.items():
            start = self._scratch.seek(0, os.SEEK_END)
            length = self._scratch.write(content)
            # The name moves to the end, so that a manifest is written after the files it names.
            self._chunks[name] = self._chunks.pop(name, [])
            self._chunks[name].append((start, length))

    def room_for(self, files: Mapping[str, bytes]) -> int:
        """Return the bytes by which adding these files would grow `size`."""
        listed = sum(len(name) + _LISTING_BYTES for name in files if name not in self._chunks)
        return listed + sum(map(len, files.values()))

    def __getitem__(self, name: str) -> bytes:
        self._scratch.flush()
        file = self._scratch.fileno()
        return b"".join(os.pread(file, length, start) for start, length in self._chunks[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._chunks)

    def __len__(self) -> int:
        return len(self._chunks)
