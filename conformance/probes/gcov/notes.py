"""The notes that gcc leaves beside a program's counting copy, and the gcov that reads them."""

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
    """Raises LibraryError if there are none."""

    def __init__(self, program: str) -> None:
        self._files = sorted(
            Path(program).absolute().parent.glob(f"{glob.escape(Path(program).name)}*.gcno")
        )
        if not self._files:
            raise LibraryError(f"there is no {Path(program).name}*.gcno beside it")
        self._gcov = _gcov_for(self._files[0])

    def report(self, data: Mapping[str, bytes]) -> list[dict[str, Any]]:
        """gcov's record of each file. `data` has the .gcda files by name, and may be empty."""
        with TemporaryDirectory() as folder:
            for notes in self._files:
                Path(folder, notes.name).symlink_to(notes)
                if (name := notes.with_suffix(".gcda").name) in data:
                    Path(folder, name).write_bytes(data[name])
            command = [*self._gcov, "--json-format", "--stdout", "--branch-probabilities"]
            printed = toolchain.run(
                [*command, *(one.name for one in self._files)], "gcov failed", folder
            )
        # From the notes' own folder, which holds after the project is moved.
        files = [file for unit in printed.splitlines() for file in json.loads(unit)["files"]]
        return [
            {**file, "file": str((self._files[0].parent / file["file"]).resolve())}
            for file in files
        ]

    def sources(self) -> list[Path]:
        files = dict.fromkeys(Path(file["file"]) for file in self.report({}))
        return [one for one in files if one.name != "poolcert.h" and not one.is_relative_to("/usr")]


def _gcov_for(notes: Path) -> list[str]:
    """Any processor's will do, but only of gcc's own version. "B22*", read backwards, is 12.2."""
    if chosen := shlex.split(os.environ.get("GCOV", "")):
        return chosen
    _, _, units, tens = notes.read_bytes()[4:8].ljust(4)
    name = f"gcov-{10 * (tens - ord('A')) + units - ord('0')}"
    crossed = (str(one) for folder in os.get_exec_path() for one in Path(folder).glob(f"*-{name}"))
    return [shutil.which(name) or next(crossed, "gcov")]
