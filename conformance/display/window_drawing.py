"""The window that the parameters give a wrong element, laid over its input plane."""

from typing import NamedTuple

from ...reference.arrays import Array
from ...reference.geometry import Axis
from ...reports.record import Drawing, Tile
from ..execution.judge import number_text
from ..ops.case import Case
from ..ops.table import OPS

_MOST_ROWS = 12
_MOST_COLUMNS = 20


class _Spot(NamedTuple):
    position: int
    kind: str
    tapped: bool


def drawing(case: Case, x: Array, wrong: tuple[int, ...]) -> Drawing | None:
    """Return the last two pooled axes. For a gradient, with a window that covers the element."""
    axes = case.family.pooled_axes(case.p, case.shapes)
    index = list(wrong)
    caption = f"from which output{index} should come"
    if backward := OPS[case.op].backward:
        for number, (windows, geometry) in axes.items():
            over = (o for o in range(windows) if wrong[number] in _taps(*geometry(o)))
            index[number] = next(over, -1)
        caption = f"of dy{index} over x; it covers output{list(wrong)}"
    if not axes or -1 in index:
        return None
    lines = {number: _line(*geometry(index[number])) for number, (_, geometry) in axes.items()}
    for number in list(lines)[:-2]:
        depths = [spot.position for spot in lines.pop(number) if spot[1:] == ("cell", True)]
        if not depths or (backward and wrong[number] not in depths):
            return None
        index[number] = wrong[number] if backward else depths[0]
        caption += f", at depth {index[number]}"

    def tile(*spots: _Spot) -> Tile:
        tapped, kinds = all(spot.tapped for spot in spots), [spot.kind for spot in spots]
        if "overhang" in kinds or "padding" in kinds:
            return Tile("", "overhang" if "overhang" in kinds else "padding", tapped)
        for number, spot in zip(reversed(lines), reversed(spots), strict=False):
            index[number] = spot.position
        text = number_text(x[tuple(index)])
        return Tile(text, "cropped" if "cropped" in kinds else "cell", tapped)

    *_, down, across = [[_Spot(0, "cell", True)], *lines.values()]
    rows, columns = _near_window(down, _MOST_ROWS), _near_window(across, _MOST_COLUMNS)
    caption += " (in part)" if len(rows) * len(columns) < len(down) * len(across) else ""
    return Drawing(caption, [[tile(row, column) for column in columns] for row in rows])


def _taps(axis: Axis, window: int) -> range:
    first = window * axis.stride - axis.before
    return range(first, first + axis.kernel * axis.dilation, axis.dilation)


def _line(axis: Axis, window: int) -> list[_Spot]:
    def kind(position: int) -> str:
        if 0 <= position < axis.size:
            return "cell" if axis.start <= position < axis.stop else "cropped"
        return "padding" if position < axis.padded_stop else "overhang"

    taps = _taps(axis, window)
    positions = range(min(-axis.before, 0), max(axis.size, axis.padded_stop, taps[-1] + 1))
    return [_Spot(position, kind(position), position in taps) for position in positions]


def _near_window(line: list[_Spot], most: int) -> list[_Spot]:
    first = next(number for number, spot in enumerate(line) if spot.tapped)
    return line[max(min(first - 2, len(line) - most), 0) :][:most]
