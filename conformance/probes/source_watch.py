"""Hashes a backend's files during a run, so that a verdict is never shown beside other code."""

import hashlib
import os
import subprocess
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ...backends.languages import languages_of

# Limits the time that is spent on hashing the files of a very large folder.
_MOST_NEIGHBOURS = 500


class SourceWatch:
    """Remembers each file's first hash, and tells which files were edited after that."""

    def __init__(self) -> None:
        self._root = Path.cwd()
        self._first_hashes: dict[Path, str] = {}
        self._used: set[Path] = set()

    def expect(self, file: Path) -> None:
        """Hash a file and the code beside it, any of which may be loaded later."""
        with suppress(OSError):
            beside = sorted(path for path in file.parent.iterdir() if _is_code(path.name))
            self._remember([file, *map(Path.resolve, beside[:_MOST_NEIGHBOURS])])

    def use(self, root: Path, files: Collection[Path]) -> None:
        """Record that the verdict rests on `files`.

        `root` is the folder of the backend's adapter.
        """
        new_by_folder = {file.parent: file for file in files if file not in self._first_hashes}
        for file in new_by_folder.values():
            self.expect(file)
        self._remember(files)
        self._root = root
        self._used = self._used.union(files)

    def hashes(self) -> dict[str, str]:
        """Return the first hash of each used file, by its path from the adapter's folder."""
        return {
            self._relative_name(file): self._first_hashes[file]
            for file in sorted(self._used)
            if self._first_hashes[file]
        }

    def current_hashes(self, files: Iterable[Path]) -> dict[str, str]:
        """Return the hashes of those of these files that `hashes` lacks, by the same paths."""
        return {
            self._relative_name(file): file_hash(file) for file in sorted(set(files) - self._used)
        }

    def changed(self) -> list[str]:
        """Return the used files whose content is no longer what it was when first hashed."""
        return [
            self._relative_name(file)
            for file in sorted(self._used)
            if file_hash(file) != self._first_hashes[file]
        ]

    def commit(self) -> str:
        """Return the git commit of the used files, or "" if git tracks none of them."""
        files = [str(file) for file in sorted(self._used) if file.is_relative_to(self._root)]
        with suppress(OSError, subprocess.SubprocessError):
            if files and self._git("ls-files", "--", *files):
                dirty = self._git("status", "--porcelain", "--", *files)
                return self._git("rev-parse", "HEAD") + (" with changes" if dirty else "")
        return ""

    def _remember(self, files: Iterable[Path]) -> None:
        self._first_hashes |= {
            file: file_hash(file) for file in files if file not in self._first_hashes
        }

    def _relative_name(self, file: Path) -> str:
        return Path(os.path.relpath(file, self._root)).as_posix()

    def _git(self, *arguments: str) -> str:
        command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
        process = subprocess.run(
            command, cwd=self._root, capture_output=True, check=True, timeout=30
        )
        return process.stdout.decode(errors="replace").strip()


def _is_code(name: str) -> bool:
    return bool(languages_of(name) or languages_of(name, headers=True))


def file_hash(file: Path) -> str:
    """Return the SHA-256 of a file, or of the names in a folder, or "" if it cannot be read."""
    with suppress(OSError):
        if file.is_dir():
            names = sorted(set(os.listdir(file)) - {"__pycache__"})
            return hashlib.sha256(repr(names).encode()).hexdigest()
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
    return ""
