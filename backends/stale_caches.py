"""Removes what Python and numba have compiled from older versions of the user's files."""

import glob
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from .errors import is_in_a_project
from .reading.files import PythonFile
from .reading.reach import everything_in


def drop_stale_caches(source: PythonFile) -> None:
    """Delete the outdated bytecode and numba caches of `source` and the user's files it reaches.

    Otherwise old code could run in place of the source that is certified. Python misses an edit
    that keeps a file's size and comes within the same second. numba's `cache=True` misses any edit
    to a function or a constant in another file. Calls under test ignore numba's cache, so that
    cache matters only for the functions that are compiled during the import.
    """
    reached = {code.file.path for code in everything_in(source).code}
    changed_at = {path: path.stat().st_ctime_ns for path in reached if is_in_a_project(str(path))}
    for path in changed_at:
        _drop_if_older(Path(cache_from_source(path)), changed_at[path])
        for numba_index in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.nbi"):
            _drop_if_older(numba_index, max(changed_at.values()))


def _drop_if_older(cached: Path, edit_time_ns: int) -> None:
    # The file may not exist. Or its folder is read-only, and then nobody edits the source either.
    with suppress(OSError):
        if cached.stat().st_mtime_ns <= edit_time_ns:
            cached.unlink()
