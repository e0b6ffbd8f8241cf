"""A disk cache for the instrumented code that numba compiles, apart from that of the shipped code.

numba's own cache has an index that two workers can overwrite, which pairs one signature with
another's code. Here each entry is one file, named after its key and written in one step.
"""

import hashlib
import os
import pickle
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numba
import platformdirs
from numba.core import serialize

from ....backends.paths import remove_unused


class Folder:
    """The cache entries for one version of the sources, which `fingerprint` identifies."""

    def __init__(self, fingerprint: str) -> None:
        self.path = platformdirs.user_cache_path("poolcert") / "numba" / fingerprint
        self.writable = True
        with suppress(OSError):  # a run without a cache is only slower
            self.path.mkdir(parents=True, exist_ok=True)
            os.utime(self.path)
            remove_unused(self.path.parent)

    def entries(self, cache_path: str, filename_base: str, source_stamp: object) -> "Entries":
        """Return one function's entries. numba calls this in place of IndexDataCacheFile."""
        return Entries(self, repr((numba.__version__, cache_path, filename_base, source_stamp)))


@dataclass
class Entries:
    """One function's entries, with the methods of numba's IndexDataCacheFile."""

    folder: Folder
    function: str

    def load(self, key: object) -> object:
        try:
            stored_key, data = pickle.loads(self._file(key).read_bytes())
        except Exception:  # missing or damaged: compile again
            return None
        return data if stored_key == key else None

    def save(self, key: object, data: object) -> None:
        if self.folder.writable:
            file = self._file(key)
            partial = file.with_suffix(f".{os.getpid()}")
            with suppress(OSError):
                partial.write_bytes(serialize.dumps((key, data)))
                partial.replace(file)

    def flush(self) -> None:
        """Delete all of this function's entries."""
        for file in self.folder.path.glob(f"{_digest(self.function)}-*.nbc"):
            file.unlink(missing_ok=True)

    def _file(self, key: object) -> Path:
        return self.folder.path / f"{_digest(self.function)}-{_digest(repr(key))}.nbc"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
