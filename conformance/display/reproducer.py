"""Writes the Python script that reproduces a finding, with small cases' values written out."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...reference.arrays import Array
from ...reports.record import Finding
from ..execution.comparison import number_text
from ..ops.case import Case
from ..ops.case_id import as_python, write_number
from ..ops.registry import BUILT_IN
from ..planning.settings import Settings

# Beyond these limits nobody would read the values, so a script gives a case by its id.
_MOST_LITERALS = 4_096  # in one case: its elements, plus the characters of its parameters
_MOST_LITERAL_CASES = 3  # besides the finding's witnesses, one case for each op that has the bug
_MOST_NOTED_VALUES = 19  # of an output that is quoted in the script's opening comment
_ON_ERROR = """
def cannot_run(kind, error, traceback):
    print(f"cannot run: {kind.__name__}: {error}", file=sys.stderr)
    sys.exit(2)


sys.excepthook = cannot_run  # or Python would exit with 1, as if the bug were there
"""
_NO_BACKEND = repr("(give the backend as an argument)")


class ScriptBackend(NamedTuple):
    """How a script names the backend."""

    python: str  # an expression for the backend's spec or class, or "" if there can be none
    folder: str = ""  # the way from the script to the project, if the report lies outside that


def script(
    finding: Finding,
    cases: Sequence[Case],
    backend: ScriptBackend,
    settings: Settings,
    leaks: bool = False,
) -> str:
    """Return a script that runs `cases` in order, and exits with 1 while the bug is there.

    Text that comes from the user goes in only through `repr`, so that it cannot become code.
    """
    case_lines = _case_lines(cases, _MOST_LITERAL_CASES + len(finding.witnesses))
    keywords = _keywords(finding, settings)
    if leaks:
        keywords += ", leaks=True"
    near = f"sys.path[0] + {'/' + backend.folder!r}" if backend.folder else "__file__"
    return "\n".join(
        [
            '"""Exits with 1 while this bug is there, 0 once it is fixed, 2 on an error."""',
            "",
            *_comments(finding),
            "",
            "import sys",
            "",
            _ON_ERROR,
            *_imports(cases, case_lines),
            "",
            "cases = [",
            case_lines,
            "]",
            f"backend = sys.argv[1] if sys.argv[1:] else {backend.python or _NO_BACKEND}",
            f"sys.exit(reproduce(backend, cases{keywords}, near={near}))",
            "",
        ]
    )


def _case_lines(cases: Sequence[Case], most_literal: int) -> str:
    """Return the items of the script's list of cases. A repeated case is written only once."""
    runs = [list(run) for _, run in itertools.groupby(cases)]
    literal = len(runs) <= most_literal
    lines = []
    for run in runs:
        source = _case_source(run[0], literal)
        lines.append(f"    {source}," if len(run) == 1 else f"    *[{source}] * {len(run)},")
    return "\n".join(lines)


def _keywords(finding: Finding, settings: Settings) -> str:
    """Return the keyword arguments that make `reproduce` run as the run did, each after a comma."""
    keywords = f", options={dict(settings.options)!r}" if settings.options else ""
    if finding.kind in ("crash", "timeout", "memory", "state"):
        keywords += f", isolate=True, timeout={settings.timeout:g}"
    return keywords + "".join(f", {name}={value!r}" for name, value in settings.replayed().items())


def _comments(finding: Finding) -> list[str]:
    """Return the lines of the comment that says what went wrong."""
    notes = [f"{finding.op}: {finding.message}", finding.call, finding.explanation]
    for array in finding.arrays:
        is_output = array.name.startswith(("expected", "got"))
        if is_output and 0 < len(array.values) <= _MOST_NOTED_VALUES:
            notes.append(f"{array.name}: {' '.join(array.values)}")
    return [f"# {repr(note)[1:-1]}" for note in notes if note]


def _imports(cases: Sequence[Case], code: str) -> list[str]:
    """Return the import lines that `code`, the source of these cases, needs."""
    lines = []
    if constants := _used(["inf", "nan"], code):
        lines.append(f"from math import {', '.join(constants)}")
    if "np.array" in code:
        lines.append("")
        if "ml_dtypes" in code:
            lines.append("import ml_dtypes")
        lines.append("import numpy as np")
    lines += ["", "from poolcert.conformance import Case, reproduce"]
    class_names = sorted({type(case.p).__name__ for case in cases} | {"Profile"})
    if classes := _used(class_names, code):
        lines.append(f"from poolcert.reference import {', '.join(classes)}")
    return lines


def _used(names: Sequence[str], code: str) -> list[str]:
    """Return the names that occur in `code` as whole words.

    A slash joins words, so that the parts of a case id do not count.
    """
    words = set("".join(char if char.isalnum() or char in "_/" else " " for char in code).split())
    return [name for name in names if name in words]


def _case_source(case: Case, literal: bool) -> str:
    """Return an expression for a case, with its values written out if `literal` and it is small."""
    if case.op not in BUILT_IN:
        return repr(case.id)  # an id is parsed only after the backend has registered its op
    literal = literal and not (case.invalid or case.miniature)
    arrays = case.arrays() if literal else []
    call = as_python(case.p, case.shapes[0])
    if not literal or sum(array.size + 1 for array in arrays) + len(call) > _MOST_LITERALS:
        return repr(case)
    lines = [f"{case.op!r},"]
    for array, operand in zip(arrays, case.operands, strict=True):
        lines.append(f"{_array_source(array)},  # {operand.name}")
    lines.append(f"p={call},")
    lines.append(f"seed={case.seed},  # places the arrays in memory")
    if case.view:
        lines.append(f"view={tuple(case.view)!r},")
    if case.form:
        lines.append(f"form={case.form!r},")
    return "Case.of(\n" + "".join(f"        {line}\n" for line in lines) + "    )"


def _array_source(array: Array) -> str:
    """Return an expression for an array, which keeps the signs of zeros and NaNs."""

    def nested(part: Any) -> str:
        if part.ndim:
            return f"[{', '.join(map(nested, part))}]"
        spelled = write_number(part.item())
        return spelled if spelled in ("-nan", "-0.0") else number_text(part)

    dtype = "ml_dtypes.bfloat16" if array.dtype.name == "bfloat16" else repr(array.dtype.name)
    if array.size == 0:
        return f"np.array([], {dtype}).reshape{array.shape}"
    return f"np.array({nested(array)}, {dtype})"
