"""A failed trial as a person wants to see it: the arrays, and the window behind the error."""

import itertools
import textwrap

import numpy as np

from ...reference.arrays import Array
from ...reports.record import Finding, Shown
from ..execution.judge import Trial, first_index, number_text
from ..ops.case_id import as_json, as_python
from .operand_drawing import operand_drawing
from .window_drawing import drawing

_MOST_SHOWN = 256
_MOST_ARRAYS = 8
_LONGEST_CALL = 600


def finding_of(trial: Trial) -> Finding:
    case = trial.case
    assert trial.failure is not None
    named = zip(case.operands, case.as_called(trial.arrays)[0], strict=True)
    inputs = [_shown(operand.name, array) for operand, array in named]
    outputs, window = [], None
    for number, (right, got) in enumerate(itertools.zip_longest(trial.expected, trial.got)):
        suffix = f" {number}" if len(trial.expected) > 1 else ""
        alike = (
            right and got is not None and (got.shape, got.dtype) == (right.value.shape, right.dtype)
        )
        wrong = right.wrong(got) if alike else None
        outputs += [_shown(f"expected{suffix}", right.answer(), wrong)] if right else []
        outputs += [] if got is None else [_shown(f"got{suffix}", got, wrong)]
        if wrong is not None and wrong.any():
            index = first_index(wrong)
            window = operand_drawing(trial, index)
            window = window or drawing(case, trial.arrays[0], index)
    call = as_python(case.p, case.shapes[0])
    call += f", but with {case.breach.text(case.operands)}" if case.breach else ""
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
        arrays=inputs[:_MOST_ARRAYS] + outputs[: 2 * _MOST_ARRAYS],
        drawing=window,
        backtrace=list(trial.failure.backtrace),
    )


def _shown(name: str, array: Array, wrong: Array | None = None) -> Shown:
    if array.size > _MOST_SHOWN or array.dtype.kind in "OUS":
        return Shown(name, list(array.shape), [])
    positions = [] if wrong is None else np.flatnonzero(wrong).tolist()
    return Shown(name, list(array.shape), [number_text(value) for value in array.flat], positions)
