"""A folder that poolcert shares with its user. A manifest says which files are poolcert's."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PureWindowsPath

import msgspec

from .errors import ReportError
from .layout import MANIFEST, is_report_file


class _Manifest(msgspec.Struct):
    written_by_poolcert: list[str]


def replace_files(
    folder: Path, files: Mapping[str, bytes], is_outdated: Callable[[str], bool] = is_report_file
) -> None:
    """Write `files`, and remove the outdated ones that poolcert wrote there before.

    A report and an export may share a folder, and each replaces only its own files.
    """
    check_names(folder, files)
    with _explained(folder):
        earlier = owned_files(folder)
        # Claim the names first, so that the next run can clean up after an interrupted one.
        _write_manifest(folder, earlier | files.keys())
        for name, content in files.items():
            _write_atomically(folder / name, content)
        outdated = set(filter(is_outdated, earlier - files.keys()))
        for name in outdated:
            _remove(folder, name)
        _write_manifest(folder, (earlier | files.keys()) - outdated)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a lock on the folder, so that runs take turns. Some network file systems have none."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def check_names(folder: Path, names: Iterable[str]) -> None:
    """Raise unless each of `names` can be written without harm to a file of the user's."""
    with _explained(folder):
        owned = owned_files(folder)
        for name in names:
            path = folder / name
            if not is_inside(folder, name):
                raise ReportError(f"cannot write {name!r}: it is not a file inside {folder}")
            if os.path.lexists(path) and (name not in owned or path.is_dir()):
                raise _in_the_way(path)
        for parent in {(folder / name).parent for name in names}:
            _check_writable(parent)


def is_inside(folder: Path, name: str) -> bool:
    """Return whether `name` is a plain relative path that no link leads out of the folder."""
    if "\\" in name or "\0" in name or PureWindowsPath(name).drive or name == MANIFEST:
        return False
    if {"", ".", ".."} & set(name.split("/")):
        return False
    return Path(os.path.realpath((folder / name).parent)).is_relative_to(os.path.realpath(folder))


def _check_writable(folder: Path) -> None:
    """Raise unless a file can be made in the folder, or in the nearest parent that exists."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise ReportError(f"cannot write a report to {folder}: {existing} is not a folder")
    # Only trying tells: os.access knows nothing of quotas, and says yes to root.
    trial = _temporary(existing)
    trial.touch(exist_ok=False)
    trial.unlink()


def owned_files(folder: Path) -> set[str]:
    """Return the names in the folder's manifest: the only files that poolcert may replace."""
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return set()
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise _in_the_way(path) from None
    return {name for name in manifest.written_by_poolcert if is_inside(folder, name)}


def _write_manifest(folder: Path, names: Iterable[str]) -> None:
    content = msgspec.json.encode(_Manifest(sorted(names)))
    _write_atomically(folder / MANIFEST, msgspec.json.format(content) + b"\n")


def _write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a reader, or an interrupted run, never sees a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary(path.parent)
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _temporary(folder: Path) -> Path:
    # tempfile's files are private to their owner, and a report is meant to be served.
    return folder / f".poolcert-{os.urandom(8).hex()}.tmp"


def _remove(folder: Path, name: str) -> None:
    """Remove a file, and the subfolders that this leaves empty."""
    path = folder / name
    if path.is_file():
        path.unlink()
    with suppress(OSError):  # other files are still in it
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _in_the_way(path: Path) -> ReportError:
    return ReportError(
        f"{path} is in the way, and poolcert did not write it: move it, or choose another --out"
    )


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    """Turn an OSError into a short error that names the folder."""
    try:
        yield
    except OSError as error:
        raise ReportError(f"cannot write a report to {folder}: {error.strerror}") from error
