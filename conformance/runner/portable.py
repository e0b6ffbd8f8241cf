"""Keeps this machine's paths out of what is stored, so that a report works in any checkout."""

import os
from dataclasses import replace
from pathlib import Path

from ...backends.discovery import command_in, split_spec
from ...reports.claims import replay_command
from ...reports.record import Result
from ..diagnosis.reproducer import Spelled


def project_root(spec: str | None, out: str | Path | None) -> Path:
    """The working directory. For an adapter outside it, the folder that has it and the report."""
    here, location = Path.cwd(), split_spec(spec or "")[0]
    folder = Path(os.path.abspath(location)).parent
    if not location.endswith(".py") or folder.is_relative_to(here):
        return here
    shared = Path(os.path.commonpath([folder, os.path.abspath(out or folder)]))
    return folder if shared == shared.parent else shared


def relative_spec(spec: str, root: Path) -> str:
    if command_in(spec) and root != root.parent:
        return spec.replace(f"{root}/", "./")
    location, name = split_spec(spec)
    if not location.endswith(".py"):
        return spec
    return ":".join(filter(None, (os.path.relpath(location, root), name)))


def spelled_for_script(spec: str, out: str | Path | None) -> Spelled:
    root = project_root(spec, out)
    scripts = Path(os.path.abspath(out or root), "backend", "findings")
    is_found = scripts.is_relative_to(root) or not split_spec(spec)[0].endswith(".py")
    return Spelled(
        repr(relative_spec(spec, root)), "" if is_found else os.path.relpath(root, scripts)
    )


def portable(result: Result, root: Path) -> Result:
    spec = relative_spec(result.spec, root)

    def cleaned(text: str) -> str:
        text = text.replace(replay_command(result.spec, {}), replay_command(spec, {}))
        return text if root == root.parent else text.replace(f"{root}/", "")

    return replace(
        result,
        spec=spec,
        reasons=list(map(cleaned, result.reasons)),
        shortfalls=list(map(cleaned, result.shortfalls)),
        findings=[
            replace(
                one,
                replay=cleaned(one.replay),
                message=cleaned(one.message),
                known_entry=cleaned(one.known_entry),
                script=one.script.replace(
                    repr(one.message)[1:-1], repr(cleaned(one.message))[1:-1]
                ),
            )
            for one in result.findings
        ],
        coverage=[
            replace(
                file,
                location=file.location and os.path.relpath(file.location, root),
                unmeasured=file.unmeasured and cleaned(file.unmeasured),
            )
            for file in result.coverage
        ],
    )
