"""One line of JSON for a result, as `--json` prints it. docs/folders.md describes its fields."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import claims, finding_text, layout
from .record import Finding, Result


def json_line(result: Result, file: str, out_dir: str | Path, is_reused: bool) -> str:
    """Return the line. `file` is what was tested, and `is_reused` says that an earlier run did."""
    folder = layout.backend_folder(out_dir, result.backend)
    fields = {
        "file": file,
        "backend": result.backend,
        "verdict": result.verdict,
        "exit_code": result.exit_code,
        "reasons": result.reasons,
        "scope": claims.scope(result),
        "counts": asdict(result.counts),
        "findings": [_finding_fields(finding, folder) for finding in result.findings],
        "seconds": result.seconds,
        "reused": is_reused,
        "report": str(folder / layout.INDEX),
    }
    return json.dumps(fields)


def _finding_fields(finding: Finding, folder: Path) -> dict[str, Any]:
    return {
        "ops": finding.ops,
        "kind": finding.kind,
        "cause": finding_text.title(finding),
        "what": finding.message.strip(),
        "when": finding.conditions,
        "where": finding.suspect,
        "why": finding.explanation,
        "severity": finding.severity,
        "cases": finding.failing,
        "case_id": finding.case_id,
        "replay": finding.replay,
        "standalone": finding.standalone and str(folder / finding.standalone_file),
    }
