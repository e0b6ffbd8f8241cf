"""Notes each of the user's files that a worker imports or reads, wherever it lies.

A stored result stands for a new run only while all of those are unchanged.
"""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from ...backends.errors import is_in_a_project
from .delegation import module_file

_POOLCERT = Path(__file__).resolve().parents[2]
_NOT_THE_USERS = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", platformdirs.user_cache_dir()),
    *(str(_POOLCERT / part) for part in ("reference", "backends", "reports", "conformance")),
)

_opened: set[str] = set()


@cache
def start_noting() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, _, flags = arguments
            if flags & os.O_ACCMODE == os.O_RDONLY:
                _opened.add(os.path.abspath(path))

    sys.addaudithook(note)


def files_read() -> set[Path]:
    """Return the files so far. One that was looked for in vain counts, since it may appear."""
    modules = map(str, filter(None, map(module_file, list(sys.modules.values()))))
    names = {os.path.realpath(name) for name in (*modules, *_opened) if "__pycache__" not in name}
    return {
        Path(name)
        for name in names
        if is_in_a_project(name) and not name.startswith(_NOT_THE_USERS)
    }
