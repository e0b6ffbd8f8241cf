"""Keeps this machine's paths out of what is stored, so that a report works in any checkout."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

from ...backends.discovery import command_in, spec_of_command, split_spec
from ...backends.program import split_command
from ...reports.claims import replay_command
from ...reports.record import Result, SourceFile
from ..diagnosis.reproducer import Spelled

# It may follow a flag, as in -I/opt/include.
_ABSOLUTE = re.compile(r"(?:(?<![\w./~)\]>-])|(?<=-[IL]))(/[\w.+-]+)(?:/[\w.+@=-]+)+")


def project_root(spec: str | None, out: str | Path | None) -> Path:
    """The working directory. For an adapter outside it, the folder that has it and the report."""
    here, location = Path.cwd(), split_spec(spec or "")[0]
    folder = Path(os.path.abspath(location)).parent
    if not location.endswith(".py") or folder.is_relative_to(here):
        return here
    shared = Path(os.path.commonpath([folder, os.path.abspath(out or folder)]))
    return folder if shared == shared.parent else shared


def relative_spec(spec: str, root: Path) -> str:
    if command := command_in(spec):
        words = split_command(command)
        relative = [_relative(word, root) for word in words]
        if words and shutil.which(os.path.basename(words[0])) == words[0]:
            relative[0] = os.path.basename(words[0])
        return spec if relative == words else spec_of_command(shlex.join(relative))
    location, name = split_spec(spec)
    if not location.endswith(".py"):
        return spec
    return ":".join(filter(None, (os.path.relpath(location, root), name)))


def relative_options(options: Mapping[str, Any], root: Path) -> dict[str, Any]:
    return {
        key: _relative(one, root) if isinstance(one, str) else one for key, one in options.items()
    }


def _relative(word: str, root: Path) -> str:
    """Return a word as it is, unless it is the absolute path of a file or a folder."""
    if not (os.path.isabs(word) and os.path.exists(word)) or word.startswith("/dev/"):
        return word
    path = os.path.relpath(word, root)
    return path if path.startswith("../") else f"./{path}"


def spelled_for_script(spec: str, out: str | Path | None) -> Spelled:
    root = project_root(spec, out)
    scripts = Path(os.path.abspath(out or root), "backend", "findings")
    is_found = scripts.is_relative_to(root) or not split_spec(spec)[0].endswith(".py")
    return Spelled(
        repr(relative_spec(spec, root)), "" if is_found else os.path.relpath(root, scripts)
    )


def portable(result: Result, root: Path) -> Result:
    """Return the result with each path relative to `root`, or else cut down to its file's name."""
    spec = relative_spec(result.spec, root)
    options = relative_options(result.options, root)
    commands = [
        (replay_command(result.spec, {}), replay_command(spec, {})),
        *(
            (shlex.quote(f"{key}={result.options[key]}"), shlex.quote(f"{key}={options[key]}"))
            for key in options
        ),
    ]

    def cleaned(part: Any) -> Any:
        if isinstance(part, str):
            if "/" not in part:
                return part
            for absolute, relative in commands:
                part = part.replace(absolute, relative)
            return _ABSOLUTE.sub(
                _without_folders, part.replace(f"{root}/", "") if root.name else part
            )
        if isinstance(part, list):
            return list(map(cleaned, part))
        if isinstance(part, dict):
            return {cleaned(key): cleaned(value) for key, value in part.items()}
        if isinstance(part, SourceFile):  # its text is the user's, and stays as it is
            location = part.location and os.path.relpath(part.location, root)
            return replace(
                part,
                location=location,
                unmeasured=cleaned(part.unmeasured),
                note=cleaned(part.note),
            )
        if is_dataclass(part) and not isinstance(part, type):
            return replace(
                part,
                **{name: cleaned(value) for name, value in vars(part).items() if name != "pairs"},
            )
        return part

    return cleaned(replace(result, spec=spec, options=options))  # type: ignore[no-any-return]


def _without_folders(path: re.Match[str]) -> str:
    """Only what starts in a folder of this machine is a path; a case id has slashes too."""
    return (
        f".../{os.path.basename(path[0])}"
        if os.path.isdir(path[1]) and path[1] != "/dev"
        else path[0]
    )
