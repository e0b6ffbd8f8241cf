"""How a person gets a finding back: a command, and a script with the values written out."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...reference.arrays import Array
from ...reports.record import Finding
from ..execution.judge import number_text
from ..ops.case import Case
from ..ops.case_id import as_python, write_number
from ..ops.registry import BUILT_IN
from ..planning.settings import Settings

_MOST_LITERALS = 4_096
_MOST_LITERAL_CASES = 3
_ON_ERROR = """
def cannot_run(kind, error, traceback):
    print(f"cannot run: {kind.__name__}: {error}", file=sys.stderr)
    sys.exit(2)


sys.excepthook = cannot_run  # or Python would exit with 1, as if the bug were there
"""
_NO_BACKEND = repr("(give the backend as an argument)")


class Spelled(NamedTuple):
    """How a script names the backend."""

    python: str  # gives a spec or a class, if anything can
    folder: str = ""  # the way from the script to the project, if the report lies outside that


def script(
    finding: Finding,
    cases: Sequence[Case],
    backend: Spelled,
    settings: Settings,
    leaks: bool = False,
) -> str:
    """Users' text goes in as repr alone."""
    groups = [list(same) for _, same in itertools.groupby(cases)]
    literal = len(groups) <= _MOST_LITERAL_CASES + len(finding.witnesses)
    entries = [
        f"    {_case(same[0], literal)},"
        if len(same) == 1
        else f"    *[{_case(same[0], literal)}] * {len(same)},"
        for same in groups
    ]
    body = "\n".join(entries)
    names = sorted({type(case.p).__name__ for case in cases} | {"Profile"})
    imports = [f"from math import {', '.join(u)}" for u in [_used(["inf", "nan"], body)] if u]
    if "np.array" in body:
        imports += ["", *["import ml_dtypes"] * ("ml_dtypes" in body), "import numpy as np"]
    imports += ["", "from poolcert.conformance import Case, reproduce"]
    imports += [f"from poolcert.reference import {', '.join(u)}" for u in [_used(names, body)] if u]
    keywords = f", options={dict(settings.options)!r}" if settings.options else ""
    if finding.kind in ("crash", "timeout", "memory", "state"):
        keywords += f", isolate=True, timeout={settings.timeout:g}"
    keywords += "".join(f", {name}={value!r}" for name, value in settings.replayed().items())
    if leaks:
        keywords += ", leaks=True"
    near = f"sys.path[0] + {'/' + backend.folder!r}" if backend.folder else "__file__"
    notes = [f"{finding.op}: {finding.message}", finding.call, finding.explanation]
    outputs = (one for one in finding.arrays if one.name.startswith(("expected", "got")))
    notes += [f"{one.name}: {' '.join(one.values)}" for one in outputs if 0 < len(one.values) < 20]
    return "\n".join(
        [
            '"""Exits with 1 while this bug is there, 0 once it is fixed, 2 on an error."""',
            "",
            *(f"# {repr(note)[1:-1]}" for note in notes if note),
            "",
            "import sys",
            "",
            _ON_ERROR,
            *imports,
            "",
            "cases = [",
            body,
            "]",
            f"backend = sys.argv[1] if sys.argv[1:] else {backend.python or _NO_BACKEND}",
            f"sys.exit(reproduce(backend, cases{keywords}, near={near}))",
            "",
        ]
    )


def _used(names: Sequence[str], code: str) -> list[str]:
    words = set("".join(c if c.isalnum() or c in "_/" else " " for c in code).split())
    return [name for name in names if name in words]


def _case(case: Case, literal: bool) -> str:
    if case.op not in BUILT_IN:
        return repr(case.id)  # which is read once the backend has brought its op
    literal = literal and not case.invalid
    arrays = case.arrays() if literal else []
    call = as_python(case.p, case.shapes[0])
    if not literal or sum(array.size + 1 for array in arrays) + len(call) > _MOST_LITERALS:
        return repr(case)
    lines = [f"{case.op!r},"]
    lines += [f"{_array(a)},  # {one.name}" for a, one in zip(arrays, case.operands, strict=True)]
    lines.append(f"p={call},")
    lines.append(f"seed={case.seed},  # places the arrays in memory")
    lines += [f"view={tuple(case.view)!r},"] if case.view else []
    return "Case.of(\n" + "".join(f"        {line}\n" for line in lines) + "    )"


def _array(array: Array) -> str:
    def nested(part: Any) -> str:
        if part.ndim:
            return f"[{', '.join(map(nested, part))}]"
        spelled = write_number(part.item())
        return spelled if spelled in ("-nan", "-0.0") else number_text(part)

    dtype = "ml_dtypes.bfloat16" if array.dtype.name == "bfloat16" else repr(array.dtype.name)
    if array.size == 0:
        return f"np.array([], {dtype}).reshape{array.shape}"
    return f"np.array({nested(array)}, {dtype})"
