"""Removes what Python and numba have compiled from older versions of the user's files.

Otherwise old code could run in place of the source that is certified. Python misses an edit that
keeps a file's size and comes within the same second. numba's `cache=True` keeps the functions and
constants that a kernel once used, wherever they came from. Calls under test ignore numba's cache,
so it matters only for the functions that are compiled during the import.
"""

import glob
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from .errors import is_in_a_project
from .reading.files import PythonFile
from .reading.reach import everything_in


@contextmanager
def without_stale_caches(source: PythonFile | None) -> Iterator[None]:
    """Delete the caches of each file that `source` reaches by name, or that the block imports."""
    for path in {code.file.path for code in everything_in(source).code} if source else ():
        _drop_caches(path)
    sys.meta_path.insert(0, finder := _BeforeEachImport())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _BeforeEachImport:
    """Deletes a module's caches, and leaves it to the other finders to find it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        is_ours = name.partition(".")[0] == __name__.partition(".")[0]
        if not is_ours and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            _drop_caches(Path(spec.origin))


def _drop_caches(path: Path) -> None:
    if not is_in_a_project(str(path)):
        return
    # There may be no cache. Or its folder is read-only, and then nobody edits the source.
    with suppress(OSError):
        for index in _numba_indices(path):
            index.unlink(missing_ok=True)
        bytecode = Path(cache_from_source(path))
        if bytecode.stat().st_mtime_ns <= path.stat().st_ctime_ns:
            bytecode.unlink()


def _numba_indices(path: Path) -> list[Path]:
    folder, within = path.parent, "__pycache__"
    if moved := os.environ.get("NUMBA_CACHE_DIR"):
        folder, within = Path(moved), f"{glob.escape(path.parent.name)}_*"
    names = (f"{prefix}{glob.escape(path.stem)}.*.nbi" for prefix in ("", "guf-"))
    return [index for name in names for index in folder.glob(f"{within}/{name}")]
