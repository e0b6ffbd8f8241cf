"""Finds the kernel files of a folder, and the results of earlier runs that still hold for them."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...backends.discovery import BUILT_IN, LoadError
from ...backends.reading.files import read
from ...backends.spec import Spec
from ...reports import layout
from ...reports.errors import ReportError
from ...reports.record import Result
from ...reports.store import read_results
from ..planning.settings import Settings, flags_of
from ..probes.source_watch import file_hash

# Files with these names are no kernels, and folders with such names hold none.
_PASSED_OVER = (".*", "_*", "test_*.py", "*_test.py", "conftest.py", "setup.py", "noxfile.py")
# A folder with one of these is a report, or an environment.
_MARKS_OF_OTHER_FOLDERS = (layout.MANIFEST, "pyvenv.cfg", "conda-meta")
# Environment variables that start with one of these may change how a kernel is built or run.
_READ_BY_TOOLCHAINS = (
    "PATH",
    "PYTHON",
    "LD_",
    "CC",
    "CXX",
    "FC",
    "CFLAGS",
    "CUDA",
    "TRITON",
    "TORCH",
    "NUMBA",
    "OMP",
    "MESA",
    "VK_",
    "POOLCERT",
)
_SETTINGS_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".ini", ".cfg")
_POOLCERT = Path(__file__).parents[2]


class Kernel(NamedTuple):
    """One thing to certify."""

    spec: Spec
    name: str = ""  # if it is a file of a folder, which is then its name in the report
    is_imported: bool = False  # whether another file of that folder imports it


def is_folder(spec: Spec) -> bool:
    """Return whether a word names a folder of kernels, and no backend or package."""
    location = spec.location
    if not (spec.is_bare_name and location not in BUILT_IN and Path(location).is_dir()):
        return False
    is_package = location.isidentifier() and Path(location, "__init__.py").is_file()
    return not (is_package and _defines_anything(Path(location, "__init__.py")))


def _defines_anything(path: Path) -> bool:
    file = read(path, path.parent.name)
    return bool(file and (file.imports or file.definitions))


def kernels_in(folder: Path) -> list[Kernel]:
    """Return the folder's kernel files, at any depth and in sorted order."""
    files = sorted(_python_files(folder), key=lambda path: path.relative_to(folder).as_posix())
    if not files:
        raise LoadError(
            f"{folder} holds no .py file. C, CUDA and shaders need an adapter in Python"
        )
    imported = {name for path in files for name in _imported_by(path)}
    return [
        Kernel(
            Spec(str(path)),
            path.relative_to(folder).with_suffix("").as_posix(),
            path.stem in imported,
        )
        for path in files
    ]


def _python_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if any(fnmatch(path.name, pattern) for pattern in _PASSED_OVER):
            continue
        if not path.is_dir():
            if path.suffix == ".py":
                yield path
        elif not (
            path.is_symlink() or any((path / mark).exists() for mark in _MARKS_OF_OTHER_FOLDERS)
        ):
            yield from _python_files(path)


def _imported_by(path: Path) -> set[str]:
    """Return each part of each dotted name that a file imports."""
    file = read(path, path.stem) if path.is_file() else None
    names = (name for names in file.imports.values() for name in names) if file else ()
    return {part for name in names for part in name.split(".")} - {path.stem}


def fingerprint(kernel: Kernel, settings: Settings) -> str:
    """Return a digest of all that a kernel's result depends on, besides the files that it uses."""
    flags = {
        name: getattr(settings, name) for name in flags_of("certify") if name not in ("out", "jobs")
    }
    given = [flags[name] for name in ("known", "model", "baseline")] + [*settings.options.values()]
    files = [file_hash(file) for name in given if name for file in _files_at(Path(str(name)))]
    environment = sorted(
        item for item in os.environ.items() if item[0].startswith(_READ_BY_TOOLCHAINS)
    )
    parts = [
        kernel.spec,
        file_hash(Path(kernel.spec.location)),
        _optional_files(kernel),
        flags,
        settings.jobs == 0,
        files,
        environment,
        os.getcwd(),
        _installation(),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _optional_files(kernel: Kernel) -> list[str]:
    """Return the names of the files beside a kernel that it may use only if they are there."""
    file = Path(kernel.spec.location)
    modules = _imported_by(file)
    return sorted(
        path.name
        for path in file.parent.iterdir()
        if path.suffix in _SETTINGS_SUFFIXES or path.name.partition(".")[0] in modules
    )


def _files_at(path: Path) -> list[Path]:
    """Return the file that a flag names, or the results in the report that it names."""
    return sorted(path.glob(f"**/{layout.RESULT}")) if os.path.isdir(path) else [path]


@cache
def _installation() -> list[object]:
    """Return what changes with Python, with poolcert's code, and with any installed package."""
    own = sorted(
        (str(path), path.stat().st_mtime_ns)
        for part in ("reference", "backends", "reports", "conformance")
        for path in (_POOLCERT / part).rglob("*.*")
        if "__pycache__" not in path.parts
    )
    folders = (Path(entry) for entry in sys.path if os.path.isdir(entry))
    packages = sorted(
        (path.name, path.stat().st_mtime_ns)
        for folder in folders
        for path in folder.glob("*.dist-info")
    )
    return [sys.version, own, packages]


def earlier_result(kernel: Kernel, digest: str, out: str) -> Result | None:
    """Return the stored result of an earlier run, if nothing that it depends on has changed."""
    stored = layout.backend_folder(out, kernel.name) / layout.RESULT
    with suppress(ReportError):
        (result,) = read_results(stored)
        # What cut an earlier run short, or made it doubtful, may not happen again.
        is_whole = not (
            result.unfinished
            or result.interrupted
            or result.unavailable
            or result.changed
            or result.unexplained
            or (result.is_cut_by_time and result.verdict == "incomplete")
        )
        folder = Path(kernel.spec.location).resolve().parent
        files = result.hashes | result.files_read
        is_same = all(file_hash(folder / path) == sha256 for path, sha256 in files.items())
        if is_whole and is_same and result.fingerprint == digest:
            return result
    return None


def files_beside(kernel: Kernel) -> dict[str, str]:
    """Return the hash of each Python file in a kernel's own folder, by name."""
    return {path.name: file_hash(path) for path in Path(kernel.spec.location).parent.glob("*.py")}
