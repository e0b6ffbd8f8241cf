"""Runs gcov for a backend that is a separate program, on the notes that gcc left beside it.

The program's counting copy is a second build, made with counters. Its notes (.gcno files) describe
its lines and branches, and its data (.gcda files) hold the counts.
"""

import glob
import json
import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ....backends.native_runtime import toolchain
from ....backends.native_runtime.errors import LibraryError


class Notes:
    """The .gcno files of one counting copy. Raises LibraryError if there are none."""

    def __init__(self, program: str) -> None:
        self._files = sorted(
            Path(program).absolute().parent.glob(f"{glob.escape(Path(program).name)}*.gcno")
        )
        if not self._files:
            raise LibraryError(f"there is no {Path(program).name}*.gcno beside it")
        self._gcov = _gcov_for(self._files[0])

    def report(self, data: Mapping[str, bytes]) -> list[dict[str, Any]]:
        """Return gcov's record of each source file.

        `data` has the .gcda files by name, and may be empty.
        """
        with TemporaryDirectory() as folder:
            for notes in self._files:
                Path(folder, notes.name).symlink_to(notes)
                if (name := notes.with_suffix(".gcda").name) in data:
                    Path(folder, name).write_bytes(data[name])
            command = [*self._gcov, "--json-format", "--stdout", "--branch-probabilities"]
            printed = toolchain.run(
                [*command, *(notes.name for notes in self._files)], "gcov failed", folder
            )
        # Paths are resolved from the notes' folder, which stays right if the project is moved.
        files = [file for unit in printed.splitlines() for file in json.loads(unit)["files"]]
        return [
            {**file, "file": str((self._files[0].parent / file["file"]).resolve())}
            for file in files
        ]

    def sources(self) -> list[Path]:
        """Return the program's source files, without poolcert's header or the system's."""
        files = dict.fromkeys(Path(file["file"]) for file in self.report({}))
        return [
            file for file in files if file.name != "poolcert.h" and not file.is_relative_to("/usr")
        ]


def _gcov_for(notes: Path) -> list[str]:
    """Return the command for a gcov that can read `notes`.

    It must have gcc's version, but may be built for any processor.
    """
    if chosen := shlex.split(os.environ.get("GCOV", "")):
        return chosen
    # The file gives gcc's version backwards. Turned round, "B22*" is 12.2.
    _, _, units, tens = notes.read_bytes()[4:8].ljust(4)
    name = f"gcov-{10 * (tens - ord('A')) + units - ord('0')}"
    cross_tools = (
        str(path) for folder in os.get_exec_path() for path in Path(folder).glob(f"*-{name}")
    )
    return [shutil.which(name) or next(cross_tools, "gcov")]
