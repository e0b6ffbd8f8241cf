"""Runs `poolcert export`: writes cases and a manifest into a folder, replacing the last export.

The cases are .npy files with ONNX node tests, or C headers. The scope is the set of cases that may
be exported.
"""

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

FORMAT = 1  # the version of the manifest's format
MANIFEST = "manifest.json"
# A case that does not fit in --max-bytes is skipped, since a smaller one may follow. After this
# many in a row, the folder counts as full.
_MOST_MISFITS = 20
_RESERVED_BYTES = 100  # for the manifest's end, and the frame of the folder's list of files

# Takes a case and a name for it. Returns its entry in the manifest, and the bytes to add to files.
Writer = Callable[[Solved, str], tuple[dict[str, Any], Files]]

# The manifest of a .npy export tells a rig's author how to read and compare the arrays.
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
    """Write an export, and return a line that says what was written.

    With `program`, only the cases that this backend declares are exported.
    """
    check_names(folder, [MANIFEST])
    if (owned := owned_files(folder)) and MANIFEST not in owned:
        raise ReportError(f"{folder} holds a report of poolcert's: choose another --out")
    scope = scope_of(settings, program, max_bytes)
    is_c = form == "c"
    opening, closing = c_headers.frame(list(scope.declared.ops)) if is_c else ({}, {})
    with tempfile.TemporaryFile() as scratch:
        files = Staged(scratch)
        files.add(opening | {MANIFEST: _manifest_head(settings, scope, {} if is_c else _NOTES)})
        room = math.inf
        if max_bytes is not None:
            room = max_bytes - _RESERVED_BYTES - files.room_for(closing)
        cases = solved_cases(scope, settings, in_turns=max_bytes is not None)
        counts = _stage(cases, c_headers.c_case if is_c else _npy_writer(), files, room)
        if not counts["cases"]:
            if counts["too large"]:
                raise ValueError(f"no case fits: the other files take {files.size:,} bytes")
            within = f" within {scope.declared.flags}" if scope.declared.flags else ""
            raise ValueError(f"no case is left to export{within}")
        files.add(closing | {MANIFEST: b"\n]}\n"})
        replace_files(folder, files, lambda name: not is_report_file(name))
    written = plural(counts["cases"], "case")
    if is_c:
        return f"{written}, {files.size / 1e3:,.0f} kB. Compile with -DPC_RUNNER -I{folder}"
    hint = "" if find_spec("onnx") else " (they need: pip install 'poolcert[onnx]')"
    return (
        f"{written} and {plural(counts['onnx'], 'ONNX node test')}{hint}, {files.size / 1e6:.1f} MB"
    )


def _stage(cases: Iterable[Solved], write: Writer, files: Staged, room: float) -> Counter[str]:
    """Add the cases to `files`, as far as the total stays within `room` bytes.

    Return how many were added: for each op, in all ("cases") and with a node test ("onnx"),
    and how many did not fit ("too large").
    """
    counts: Counter[str] = Counter()
    misfits = 0
    for solved in cases:
        op = solved.case.op
        entry, case_files = write(solved, f"{op}_{counts[op]:04}")
        # The manifest has a line for each case, so that grep finds a whole one.
        case_files[MANIFEST] = (b",\n" if counts["cases"] else b"\n") + json.dumps(entry).encode()
        if files.size + files.room_for(case_files) > room:
            counts["too large"] += 1
            misfits += 1
            if misfits == _MOST_MISFITS:
                break
            continue
        misfits = 0
        files.add(case_files)
        counts.update([op, "cases"])
        if entry.get("onnx"):
            counts["onnx"] += 1
    return counts


def _npy_writer() -> Writer:
    """Return a writer of .npy files, which adds ONNX node tests if onnx is installed."""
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
    """Return the manifest's JSON up to the opening bracket of its list of cases."""
    profiles = {
        profile.name: {key: getattr(profile, key) for key in CHOICES}
        for profile in scope.declared.profiles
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
