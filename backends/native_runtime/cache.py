"""The cache of builds. An entry serves only while it is whole and its inputs are unchanged.

A request is named by a key over what is known beforehand: the flags, the compilers and the sources.
Only building shows what else the compiler and the linker read, such as a system header or an
archive. So the key's folder lists those files, and holds a folder for each state of them.
"""

import atexit
import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs

from ..paths import remove_unused

_INPUTS = "inputs.json"  # in a key's folder: the files that its last build read
CONTENTS = "contents.json"  # in an entry's folder: the hash of each file, to detect damage


class Entry(NamedTuple):
    """One cached build."""

    folder: Path
    inputs: Sequence[str]  # the files that were read, beyond those in the key


def key_of(*request: object) -> str:
    """Return the key of a request that these values determine."""
    return hashlib.sha256(repr(request).encode()).hexdigest()[:32]


def cached(key: str, build_into: Callable[[Path], Iterable[str]]) -> Entry:
    """Return the cached build for a key, and make it first if none is up to date.

    `build_into` builds in the folder that it is given, and returns the files that it read.
    """
    folder = cache_folder() / key
    folder.mkdir(exist_ok=True)
    _postpone_expiry(folder)
    # Workers start together, and each would otherwise take a core for the same build.
    with (folder / "lock").open("w") as lock:
        with suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        return _find_or_build(key, build_into)


def _find_or_build(key: str, build_into: Callable[[Path], Iterable[str]]) -> Entry:
    """Return an intact entry, or else build one in a private folder and rename it into place.

    The rename keeps other workers from seeing half a build, even where there are no locks.
    """
    listing = cache_folder() / key / _INPUTS
    with suppress(OSError, msgspec.DecodeError):
        entry = _entry(key, msgspec.json.decode(listing.read_bytes(), type=list[str]))
        if _is_intact(entry.folder):
            _postpone_expiry(entry.folder)
            return entry
    remove_unused(cache_folder())
    remove_unused(listing.parent)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as private:
        work = Path(private, "build")
        work.mkdir()
        entry = _entry(key, sorted(set(build_into(work))))
        contents = {file.name: _digest(file) for file in work.iterdir() if file.is_file()}
        (work / CONTENTS).write_bytes(msgspec.json.encode(contents))
        if not _is_intact(entry.folder):  # If it is, another worker was faster.
            with suppress(OSError):
                entry.folder.rename(Path(private, "damaged"))
            try:
                work.rename(entry.folder)
            except OSError:
                if not _is_intact(entry.folder):
                    raise
    store(listing, msgspec.json.encode(entry.inputs))
    return entry


def _entry(key: str, inputs: Sequence[str]) -> Entry:
    """Return the entry for a key and the present state of its inputs. It may not exist yet."""
    # Sizes and times stand for the contents, as torch's libraries are too large to hash on each
    # run. No program can set a file's ctime back.
    states = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(os.stat, inputs)]
    return Entry(cache_folder() / key / key_of(inputs, states), inputs)


def _is_intact(folder: Path) -> bool:
    """Return whether an entry's folder has all of its files, as they were built."""
    try:
        contents = msgspec.json.decode((folder / CONTENTS).read_bytes(), type=dict[str, str])
        return bool(contents) and all(_digest(folder / name) == contents[name] for name in contents)
    except (OSError, msgspec.DecodeError):
        return False


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def store(file: Path, content: bytes) -> None:
    """Make a file in a folder of the cache hold `content`, and keep that folder from expiring."""
    file.parent.mkdir(parents=True, exist_ok=True)
    _postpone_expiry(file.parent)
    if not (file.is_file() and file.read_bytes() == content):
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as temporary:
            temporary.write(content)
        os.replace(temporary.name, file)  # Another worker may be reading the file.


def _postpone_expiry(folder: Path) -> None:
    """Mark a folder as just used, so that `remove_unused` spares it."""
    with suppress(OSError):  # At worst the folder expires early, and is built again.
        os.utime(folder)


def cache_folder() -> Path:
    """Return the user's cache of builds, or a temporary folder if that cannot be written."""
    folder = platformdirs.user_cache_path("poolcert") / "libraries"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else _temporary_cache()


@cache
def _temporary_cache() -> Path:
    folder = tempfile.mkdtemp(prefix="poolcert-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
