"""Files that wait to be written. A deep export does not fit in memory."""

import os
from collections.abc import Iterator, Mapping
from typing import IO

_LISTING = 8  # what the folder's list of files has around a name


class Staged(Mapping[str, bytes]):
    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._places: dict[str, list[tuple[int, int]]] = {}
        self.size = 0

    def add(self, files: Mapping[str, bytes]) -> None:
        """To the end of a file that is there already."""
        self.size += self.room_for(files)
        for name, content in files.items():
            place = self._scratch.seek(0, os.SEEK_END), self._scratch.write(content)
            # It moves to the end, so that a manifest never names a file that is yet to be written.
            self._places[name] = self._places.pop(name, [])
            self._places[name].append(place)

    def room_for(self, files: Mapping[str, bytes]) -> int:
        listed = sum(len(name) + _LISTING for name in files if name not in self._places)
        return listed + sum(map(len, files.values()))

    def __getitem__(self, name: str) -> bytes:
        self._scratch.flush()
        file = self._scratch.fileno()
        return b"".join(os.pread(file, length, start) for start, length in self._places[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
