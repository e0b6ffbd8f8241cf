"""Turns a failed trial (one run of one case) into the `Finding` that reports show."""

import itertools
import textwrap

import numpy as np

from ...reference.arrays import Array
from ...reports.record import Drawing, Finding, Shown
from ..execution.comparison import first_index, number_text
from ..execution.judge import Trial
from ..ops import call_forms
from ..ops.case import Case
from ..ops.case_id import as_json, as_python
from .operand_drawing import operand_drawing
from .window_drawing import sources_drawing, window_drawing

# These keep a finding short enough to read.
_MOST_SHOWN = 256  # elements; a larger array is shown by its shape alone
_MOST_ARRAYS = 8  # inputs, and as many pairs of expected and actual outputs
_LONGEST_CALL = 600  # characters
_FORM_TEXTS = {
    call_forms.PYTHON_SCALAR: "b as a Python number",
    call_forms.GIVEN_OUT: "an `out` that holds old values",
    call_forms.STRIDED_OUT: "an `out` that is not contiguous",
    call_forms.SMALL_OUT: "an `out` that is too small",
}


def finding_of(trial: Trial) -> Finding:
    """Return the finding for a failed trial, with its arrays and a drawing of a wrong element."""
    case = trial.case
    assert trial.failure is not None
    if case.miniature:  # Its arrays are too large to show.
        arrays = [Shown(operand.name, list(operand.shape), []) for operand in case.operands]
        drawing = None
    else:
        arrays, drawing = _arrays_and_drawing(trial)
    call = as_python(case.p, case.shapes[0])
    if case.breach:
        call += f", but with {case.breach.text(case.operands)}"
    call += passing_text(case)
    return Finding(
        op=case.op,
        kind=trial.failure.kind,
        case_id=case.id,
        shapes=[list(shape) for shape in case.shapes],
        params=as_json(case.p),
        traits=sorted(case.traits),
        dtype=case.dtype,
        message=trial.failure.message,
        call=textwrap.shorten(call, _LONGEST_CALL),
        arrays=arrays,
        drawing=drawing,
        backtrace=list(trial.failure.backtrace),
    )


def passing_text(case: Case) -> str:
    """Return how the case's arrays are passed, as in ", with out=b", or "" if they are plain."""
    names = [operand.name for operand in case.operands]
    ways = []
    if view := case.view:
        viewed = [name for index, name in enumerate(names) if view.is_for(index, len(names))]
        ways.append(f"{'every input' if viewed[1:] else viewed[0]} as a view ({view.kind})")
    if case.form == call_forms.IN_PLACE:
        ways.append(
            f"out={names[call_forms.overwritten(case.operands, case.output_shape, case.seed)]}"
        )
    elif case.form:
        ways.append(_FORM_TEXTS[case.form])
    return f", with {' and '.join(ways)}" if ways else ""


def _arrays_and_drawing(trial: Trial) -> tuple[list[Shown], Drawing | None]:
    """Return the inputs and outputs as text, and a drawing of a wrong element if there is one."""
    case = trial.case
    arrays, _ = case.as_called(trial.arrays)
    inputs = [
        _shown(operand.name, array) for operand, array in zip(case.operands, arrays, strict=True)
    ]
    outputs = []
    drawing = None
    for number, (right, got) in enumerate(itertools.zip_longest(trial.expected, trial.got)):
        suffix = f" {number}" if len(trial.expected) > 1 else ""
        is_comparable = (
            right and got is not None and (got.shape, got.dtype) == (right.value.shape, right.dtype)
        )
        wrong = right.wrong(got) if is_comparable else None
        if right:
            outputs.append(_shown(f"expected{suffix}", right.answer(), wrong))
        if got is not None:
            outputs.append(_shown(f"got{suffix}", got, wrong))
        if wrong is not None and wrong.any():
            index = first_index(wrong)
            drawing = (
                operand_drawing(trial, index)
                or sources_drawing(case, trial.arrays, index)
                or window_drawing(case, trial.arrays[0], index)
            )
    return inputs[:_MOST_ARRAYS] + outputs[: 2 * _MOST_ARRAYS], drawing


def _shown(name: str, array: Array, wrong: Array | None = None) -> Shown:
    """Return an array as text, with the positions that the mask `wrong` marks.

    The values are left out if there are too many, or if they are objects or strings.
    """
    if array.size > _MOST_SHOWN or array.dtype.kind in "OUS":
        return Shown(name, list(array.shape), [])
    positions = [] if wrong is None else np.flatnonzero(wrong).tolist()
    return Shown(name, list(array.shape), [number_text(value) for value in array.flat], positions)
