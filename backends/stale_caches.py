"""Removes what Python and numba have compiled from older versions of the user's files."""

import glob
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from .errors import is_in_a_project
from .reading.files import PythonFile
from .reading.reach import everything_in


def drop_stale_caches(source: PythonFile) -> None:
    """Both would otherwise run old code in place of the source that is certified.

    Python misses an edit that keeps a file's size and comes within the same second. numba's
    `cache=True` misses any edit to a function or a constant in another file. Calls under test
    ignore numba's cache, so this is for the functions that it compiles during the import.
    """
    reached = {code.file.path for code in everything_in(source).code}
    changed = {path: path.stat().st_ctime_ns for path in reached if is_in_a_project(str(path))}
    for path in changed:
        _drop_if_older(Path(cache_from_source(path)), changed[path])
        for index in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.nbi"):
            _drop_if_older(index, max(changed.values()))


def _drop_if_older(cached: Path, nanoseconds: int) -> None:
    with suppress(OSError):  # there is none, or the folder is read-only and nobody edits it
        if cached.stat().st_mtime_ns <= nanoseconds:
            cached.unlink()
