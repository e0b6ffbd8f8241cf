"""The elements of a broadcast's operands from which a wrong element should come."""

import numpy as np

from ...reference.arrays import Array, Shape
from ...reports.record import Drawing, Tile
from ..execution.judge import Trial, number_text
from ..ops.table import OPS

_NEIGHBOURS = 6


def operand_drawing(trial: Trial, wrong: Shape) -> Drawing | None:
    """Return a row of each operand. A gradient has none: its element sums many terms."""
    case = trial.case
    if OPS[case.op].backward or not (places := case.family.meeting(case.shapes, wrong)):
        return None
    labels = [f"{arg.name}{list(place)}" for arg, place in zip(case.operands, places, strict=True)]
    expected, got = (number_text(y[wrong]) for y in (trial.expected[0].answer(), trial.got[0]))
    caption = f"of output{list(wrong)}: the marked cells should give {expected}, but it is {got}"
    return Drawing(caption, list(map(_row, trial.arrays, places)), "operands", labels)


def _row(array: Array, place: Shape) -> list[Tile]:
    line = np.atleast_1d(array[place[:-1]])
    marked = place[-1] if place else 0
    shown = range(len(line))[max(marked - _NEIGHBOURS, 0) : marked + _NEIGHBOURS + 1]
    return [Tile(number_text(line[position]), "cell", position == marked) for position in shown]
