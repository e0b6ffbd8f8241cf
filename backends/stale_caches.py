"""Removes what Python and numba have compiled from older versions of the user's files."""

import glob
import os
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from .errors import is_in_a_project
from .reading.files import PythonFile
from .reading.reach import everything_in


def drop_stale_caches(source: PythonFile) -> None:
    """Delete the outdated bytecode, and numba's caches, of `source` and the files that it reaches.

    Otherwise old code could run in place of the source that is certified. Python misses an edit
    that keeps a file's size and comes within the same second. numba's `cache=True` keeps the values
    that constants once had, wherever they came from. Calls under test ignore numba's cache, so it
    matters only for the functions that are compiled during the import.
    """
    reached = {code.file.path for code in everything_in(source).code}
    for path in (path for path in reached if is_in_a_project(str(path))):
        # There may be no cache. Or its folder is read-only, and then nobody edits the source.
        with suppress(OSError):
            for index in _numba_indices(path):
                index.unlink(missing_ok=True)
            bytecode = Path(cache_from_source(path))
            if bytecode.stat().st_mtime_ns <= path.stat().st_ctime_ns:
                bytecode.unlink()


def _numba_indices(path: Path) -> list[Path]:
    name = f"{glob.escape(path.stem)}.*.nbi"
    if folder := os.environ.get("NUMBA_CACHE_DIR"):
        return list(Path(folder).glob(f"{glob.escape(path.parent.name)}_*/{name}"))
    return list(path.parent.glob(f"__pycache__/{name}"))
