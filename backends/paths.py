"""File helpers: finds a kernel's sources and includes, detects edits, and cleans up caches."""

import glob
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

Location = str | os.PathLike[str]

# A cache folder that has been unused for this long is deleted.
_KEPT_SECONDS = 14 * 24 * 3600
# Matches the `#include` of C and GLSL, and Fortran's `include` statement.
_INCLUDE = re.compile(r"""^[ \t]*#?[ \t]*include[ \t]*["'<]([^"'>\n]+)""", re.MULTILINE | re.I)


def locate(path: Location, caller: str) -> str:
    """Return `path` made absolute, looking beside the file `caller`, then in the working folder."""
    candidates = places_for(path, caller)
    for candidate in candidates:
        if os.path.exists(candidate):
            return candidate
    raise FileNotFoundError(f"no such file or folder: {' or '.join(dict.fromkeys(candidates))}")


def places_for(path: Location, caller: str) -> list[str]:
    """Return the absolute paths that `locate` tries, in order."""
    return [os.path.abspath(os.path.join(folder, path)) for folder in (os.path.dirname(caller), "")]


def locate_all(
    paths: Location | Iterable[Location], caller: str, globs: bool = False
) -> tuple[str, ...]:
    """Return the absolute paths of one or several paths, each found as by `locate`.

    With `globs`, a pattern stands for its matches. A pattern without any is taken literally.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    located: list[str] = []
    for path in paths:
        matches = _glob_matches(path, caller) if globs else []
        located += matches or [locate(path, caller)]
    return tuple(located)


def _glob_matches(pattern: Location, caller: str) -> list[str]:
    """Return a glob's matches beside the file `caller`, or else in the working directory."""
    if not re.search(r"[*?]", str(pattern)):
        return []
    for folder in (os.path.dirname(caller), ""):
        if names := glob.glob(os.fspath(pattern), root_dir=folder or None, recursive=True):
            return [os.path.abspath(os.path.join(folder, name)) for name in sorted(names)]
    return []


def with_includes(files: Iterable[str], include_dirs: Sequence[str]) -> list[str]:
    """Return `files`, then every file that they may include at any depth, ignoring `#if`."""
    all_files = list(dict.fromkeys(files))
    for file in all_files:  # The list grows during the loop.
        try:
            names = _INCLUDE.findall(Path(file).read_text("utf-8-sig", "replace"))
        except OSError:
            continue
        folders = (os.path.dirname(file), *include_dirs, os.path.dirname(all_files[0]))
        for name in names:
            candidates = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            included = next(filter(os.path.isfile, candidates), None)
            if included and included not in all_files:
                all_files.append(included)
    return all_files


def stamps(files: Iterable[str]) -> object:
    """Return a cache key that changes whenever one of the files changes."""
    try:
        return tuple((stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, files))
    except OSError:
        return object()  # This equals no other key, so a missing file never hits a cache.


def remove_unused(cache: Path) -> None:
    """Delete the old folders of a cache, which gains a folder with each edit of a source."""
    for folder in cache.iterdir():
        with suppress(OSError):  # Another worker may be removing the same folder.
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)
