"""The hashes of a backend's files, so that a verdict is never shown beside other code."""

import hashlib
import os
import subprocess
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ...backends.languages import languages_of

_MOST_NEIGHBOURS = 500


class SourceWatch:
    def __init__(self) -> None:
        self._root = Path.cwd()
        self._first: dict[Path, str] = {}
        self._used: set[Path] = set()

    def expect(self, file: Path) -> None:
        """Hash a file and the code beside it, any of which may be loaded later."""
        with suppress(OSError):
            beside = sorted(path for path in file.parent.iterdir() if _is_code(path.name))
            self._remember([file, *map(Path.resolve, beside[:_MOST_NEIGHBOURS])])

    def use(self, root: Path, files: Collection[Path]) -> None:
        for file in {file.parent: file for file in files if file not in self._first}.values():
            self.expect(file)
        self._remember(files)
        self._root, self._used = root, self._used.union(files)

    def hashes(self) -> dict[str, str]:
        """As they were first seen, by path from the adapter's folder."""
        return {
            self._name(file): self._first[file] for file in sorted(self._used) if self._first[file]
        }

    def changed(self) -> list[str]:
        return [self._name(file) for file in sorted(self._used) if _hash(file) != self._first[file]]

    def commit(self) -> str:
        """Empty unless git has some of the files."""
        files = [str(file) for file in sorted(self._used) if file.is_relative_to(self._root)]
        with suppress(OSError, subprocess.SubprocessError):
            if files and self._git("ls-files", "--", *files):
                dirty = self._git("status", "--porcelain", "--", *files)
                return self._git("rev-parse", "HEAD") + (" with changes" if dirty else "")
        return ""

    def _remember(self, files: Iterable[Path]) -> None:
        self._first |= {file: _hash(file) for file in files if file not in self._first}

    def _name(self, file: Path) -> str:
        return Path(os.path.relpath(file, self._root)).as_posix()

    def _git(self, *words: str) -> str:
        command = ["git", "--no-optional-locks", "--literal-pathspecs", *words]
        done = subprocess.run(command, cwd=self._root, capture_output=True, check=True, timeout=30)
        return done.stdout.decode(errors="replace").strip()


def _is_code(name: str) -> bool:
    return bool(languages_of(name) or languages_of(name, headers=True))


def _hash(file: Path) -> str:
    with suppress(OSError):
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
    return ""
