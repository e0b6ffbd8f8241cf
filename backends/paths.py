"""The files that an adapter names, and those that they include; the age of caches."""

import glob
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

Location = str | os.PathLike[str]

_KEPT_SECONDS = 14 * 24 * 3600
# The directive of C and GLSL, or Fortran's statement.
_INCLUDE = re.compile(r"""^[ \t]*#?[ \t]*include[ \t]*["'<]([^"'>\n]+)""", re.MULTILINE | re.I)


def locate(path: Location, caller: str) -> str:
    """The absolute path, looked for beside the file `caller`, then in the working directory."""
    folders = (os.path.dirname(caller), "")
    candidates = [os.path.abspath(os.path.join(folder, path)) for folder in folders]
    for candidate in candidates:
        if os.path.exists(candidate):
            return candidate
    raise FileNotFoundError(f"no such file or folder: {' or '.join(dict.fromkeys(candidates))}")


def locate_all(
    paths: Location | Iterable[Location], caller: str, globs: bool = False
) -> tuple[str, ...]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = (
        (_matches(path, caller) if globs else []) or [locate(path, caller)] for path in several
    )
    return tuple(path for some in found for path in some)


def _matches(pattern: Location, caller: str) -> list[str]:
    for folder in (os.path.dirname(caller), "") if re.search(r"[*?]", str(pattern)) else ():
        if names := glob.glob(os.fspath(pattern), root_dir=folder or None, recursive=True):
            return [os.path.abspath(os.path.join(folder, name)) for name in sorted(names)]
    return []


def with_includes(files: Iterable[str], include_dirs: Sequence[str]) -> list[str]:
    """`files`, then all that they may include, under any `#if`."""
    found = list(dict.fromkeys(files))
    for file in found:
        try:
            names = _INCLUDE.findall(Path(file).read_text("utf-8-sig", "replace"))
        except OSError:
            continue
        folders = (os.path.dirname(file), *include_dirs, os.path.dirname(found[0]))
        for name in names:
            candidates = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            included = next(filter(os.path.isfile, candidates), None)
            if included and included not in found:
                found.append(included)
    return found


def stamps(files: Iterable[str]) -> object:
    """A value that changes when one of the files does."""
    try:
        return tuple((stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, files))
    except OSError:
        return object()  # equal to no other


def remove_unused(cache: Path) -> None:
    """Each edit of a source starts a new folder in a cache."""
    for folder in cache.iterdir():
        with suppress(OSError):  # another worker may be removing it too
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)
