"""The element of each operand that meets the others in a wrong element of a broadcast."""

from collections.abc import Sequence

import numpy as np

from ...reference.arrays import Array, Shape
from ...reports.record import Drawing, Tile
from ..execution.judge import number_text
from ..ops.case import Case
from ..ops.table import OPS
from .trigger import listed

_NEIGHBOURS = 6


def operand_drawing(case: Case, arrays: Sequence[Array], wrong: Shape) -> Drawing | None:
    """A row for each operand, along its last axis. For a gradient, the first of its terms."""
    places = case.family.meeting(case.shapes, wrong)
    if not places or 0 in case.output_shape:
        return None
    names = [f"{one.name}{list(place)}" for one, place in zip(case.operands, places, strict=False)]
    where = "the first term of " * OPS[case.op].backward + f"output{list(wrong)}"
    rows = list(map(_row, arrays, places))
    return Drawing(f"{listed(names, 'and')} meet in {where}", rows, "operands")


def _row(array: Array, place: Shape) -> list[Tile]:
    line, own = np.atleast_1d(array[place[:-1]]), place[-1] if place else 0
    shown = range(len(line))[max(own - _NEIGHBOURS, 0) : own + _NEIGHBOURS + 1]
    return [Tile(number_text(line[position]), "cell", position == own) for position in shown]
