"""Draws the elements of a broadcast's operands from which a wrong output should have come."""

import numpy as np

from ...reference.arrays import Array, Shape
from ...reports.record import Drawing, Tile
from ..execution.comparison import number_text
from ..execution.judge import Trial
from ..ops.table import OPS

_NEIGHBOURS = 6  # how many elements are shown on each side of the marked one


def operand_drawing(trial: Trial, wrong: Shape) -> Drawing | None:
    """Return a row of each operand, marking the element that goes into the output at `wrong`.

    Return None if the op is no broadcast, or is a gradient, whose elements sum many terms.
    """
    case = trial.case
    if OPS[case.op].backward:
        return None
    indices = case.family.meeting(case.shapes, wrong)
    if not indices:
        return None
    labels = [
        f"{operand.name}{list(index)}"
        for operand, index in zip(case.operands, indices, strict=True)
    ]
    expected = number_text(trial.expected[0].answer()[wrong])
    got = number_text(trial.got[0][wrong])
    caption = f"of output{list(wrong)}: the marked cells should give {expected}, but it is {got}"
    return Drawing(caption, list(map(_row, trial.arrays, indices)), "operands", labels)


def _row(array: Array, index: Shape) -> list[Tile]:
    """Return the tiles for the element at `index` and its neighbours along the last axis."""
    line = np.atleast_1d(array[index[:-1]])
    marked = index[-1] if index else 0
    shown = range(len(line))[max(marked - _NEIGHBOURS, 0) : marked + _NEIGHBOURS + 1]
    return [Tile(number_text(line[position]), "cell", position == marked) for position in shown]
