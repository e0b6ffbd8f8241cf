"""Writes an export into a folder, in place of the last one there."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ....reference.profiles import CHOICES
from ....reports.errors import ReportError
from ....reports.folder import check_names, owned_files, replace_files
from ....reports.layout import is_report_file
from ....reports.text import plural
from ...planning.scope import Scope
from ...planning.settings import Settings
from . import c_headers
from .answers import Solved
from .npy_files import Files, npy_case
from .selection import scope_of, solved_cases
from .staging import Staged

FORMAT = 1
MANIFEST = "manifest.json"
_MOST_MISFITS = 20  # in a row, before the folder counts as full
_LAST_BYTES = 100  # the manifest's end, and the frame of the folder's list of files

Writer = Callable[[Solved, str], tuple[dict[str, Any], Files]]

_NOTES = {
    "storage": (
        "Every .npy file is little-endian and row-major. A bfloat16 array is stored as uint16: "
        "the upper 16 bits of each float32."
    ),
    "compare": (
        "The shape and dtype must be those of the output. An element is right if it equals the "
        "output's, or both are NaN, or its bound is infinite, or |got - output| <= bound in "
        "float64. A bound of null means 0 everywhere. The sign of a zero is free."
    ),
    "several_answers": (
        "Where NaNs, ties or the profile let several answers be right, the bound is infinite. "
        "Under subnormals=flush, maxima and moves of subnormal values are left out."
    ),
}


def export(
    settings: Settings, folder: Path, form: str, max_bytes: int | None, program: str | None = None
) -> str:
    """Returns a line that says what was written."""
    check_names(folder, [MANIFEST])
    if (owned := owned_files(folder)) and MANIFEST not in owned:
        raise ReportError(f"{folder} holds a report of poolcert's: choose another --out")
    scope = scope_of(settings, program, max_bytes)
    first, last = c_headers.frame(list(scope.declared.ops)) if form == "c" else ({}, {})
    with tempfile.TemporaryFile() as scratch:
        files = Staged(scratch)
        files.add(first | {MANIFEST: _manifest_head(settings, scope, {} if first else _NOTES)})
        room = math.inf if max_bytes is None else max_bytes - _LAST_BYTES - files.room_for(last)
        cases = solved_cases(scope, settings, in_turns=max_bytes is not None)
        counts = _stage(cases, c_headers.c_case if first else _npy_writer(), files, room)
        if not counts["cases"]:
            within = f" within {scope.declared.flags}" if scope.declared.flags else ""
            raise ValueError(
                f"no case fits: the other files take {files.size:,} bytes"
                if max_bytes is not None
                else f"no case is left to export{within}"
            )
        files.add(last | {MANIFEST: b"\n]}\n"})
        replace_files(folder, files, lambda name: not is_report_file(name))
    written = plural(counts["cases"], "case")
    if first:
        return f"{written}, {files.size / 1e3:,.0f} kB. Compile with -DPC_RUNNER -I{folder}"
    hint = "" if find_spec("onnx") else " (they need: pip install 'poolcert[onnx]')"
    return (
        f"{written} and {plural(counts['onnx'], 'ONNX node test')}{hint}, {files.size / 1e6:.1f} MB"
    )


def _stage(cases: Iterable[Solved], write: Writer, files: Staged, room: float) -> Counter[str]:
    counts: Counter[str] = Counter()
    misfits = 0
    for solved in cases:
        op = solved.case.op
        entry, own = write(solved, f"{op}_{counts[op]:04}")
        # A line for each case, so that grep finds a whole one.
        own[MANIFEST] = (b",\n" if counts else b"\n") + json.dumps(entry).encode()
        misfits = misfits + 1 if files.size + files.room_for(own) > room else 0
        if not misfits:
            files.add(own)
            counts.update([op, "cases", *["onnx"] * bool(entry.get("onnx"))])
        elif misfits == _MOST_MISFITS:
            break
    return counts


def _npy_writer() -> Writer:
    has_onnx = find_spec("onnx") is not None
    if has_onnx:
        from .onnx_tests import onnx_test

    def write(solved: Solved, name: str) -> tuple[dict[str, Any], Files]:
        entry, arrays = npy_case(solved, f"cases/{name}")
        folder = f"onnx/test_{name}"
        test = onnx_test(solved, folder) if has_onnx else {}
        return {**entry, "onnx": folder if test else None}, arrays | test

    return write


def _manifest_head(settings: Settings, scope: Scope, notes: dict[str, str]) -> bytes:
    profiles = {
        one.name: {key: getattr(one, key) for key in CHOICES} for one in scope.declared.profiles
    }
    head = {
        "format": FORMAT,
        "level": settings.level,
        "seed": settings.seed,
        **notes,
        "profiles": profiles,
    }
    lines = [f'"{key}": {json.dumps(value)},' for key, value in head.items()]
    return "\n".join(["{", *lines, '"cases": [']).encode()
