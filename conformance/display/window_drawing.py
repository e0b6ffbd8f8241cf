"""Draws the pooling window behind a wrong output element, laid over its input plane.

A tap is one of the positions that a window reads. A position is a cell of the input, a cell that a
negative pad has cropped, padding, or overhang: past the end of the padding, as in ceil mode.
"""

from typing import NamedTuple

from ...reference.arrays import Array
from ...reference.geometry import Axis
from ...reports.record import Drawing, Tile
from ..execution.comparison import number_text
from ..ops.case import Case
from ..ops.table import OPS

# A larger plane is cut down to the part around the window, so that the drawing fits a screen.
_MOST_ROWS = 12
_MOST_COLUMNS = 20


class _Spot(NamedTuple):
    """One position along one axis, and whether the window has a tap there."""

    position: int
    kind: str
    tapped: bool


def window_drawing(case: Case, x: Array, wrong: tuple[int, ...]) -> Drawing | None:
    """Draw the window of the output element at `wrong` over the last two pooled axes of `x`.

    A gradient's output has the shape of `x`, so there the first window that covers the element is
    drawn. Return None if the op has no windows, or if there is no such window to draw.
    """
    axes = case.family.pooled_axes(case.p, case.shapes)
    backward = OPS[case.op].backward
    # On the pooled axes, this holds first the window's number, and later a position in x.
    index = list(wrong)
    caption = f"from which output{index} should come"
    if backward:
        for number, (windows, geometry) in axes.items():
            covering = (w for w in range(windows) if wrong[number] in _taps(*geometry(w)))
            index[number] = next(covering, -1)
        caption = f"of dy{index} over x; it covers output{list(wrong)}"
    if not axes or -1 in index:
        return None
    lines = {number: _line(*geometry(index[number])) for number, (_, geometry) in axes.items()}

    # A window in three dimensions is drawn at one depth.
    for number in list(lines)[:-2]:
        line = lines.pop(number)
        depths = [spot.position for spot in line if spot.kind == "cell" and spot.tapped]
        if not depths or (backward and wrong[number] not in depths):
            return None
        index[number] = wrong[number] if backward else depths[0]
        caption += f", at depth {index[number]}"
        if len(depths) > 1:
            caption += f" (one of the {len(depths)} depths that it covers)"

    def tile(*spots: _Spot) -> Tile:
        """Return the tile where a row and a column cross."""
        tapped = all(spot.tapped for spot in spots)
        kinds = [spot.kind for spot in spots]
        if "overhang" in kinds or "padding" in kinds:
            return Tile("", "overhang" if "overhang" in kinds else "padding", tapped)
        for number, spot in zip(reversed(lines), reversed(spots), strict=False):
            index[number] = spot.position
        text = number_text(x[tuple(index)])
        return Tile(text, "cropped" if "cropped" in kinds else "cell", tapped)

    single_row = [_Spot(0, "cell", tapped=True)]  # for pooling in one dimension
    *_, all_rows, all_columns = [single_row, *lines.values()]
    rows = _near_window(all_rows, _MOST_ROWS)
    columns = _near_window(all_columns, _MOST_COLUMNS)
    if len(rows) * len(columns) < len(all_rows) * len(all_columns):
        caption += " (in part)"
    return Drawing(caption, [[tile(row, column) for column in columns] for row in rows])


def sources_drawing(case: Case, arrays: list[Array], wrong: tuple[int, ...]) -> Drawing | None:
    """Draw the cells behind a forward op's output at `wrong`, if its family names them."""
    sources = None if OPS[case.op].backward else case.family.sources(arrays, case.p, wrong)
    if sources is None:
        return None
    name, grid, is_read = sources
    # The drawing starts a little before the first cell that is read.
    top, left = (max(int(is_read.any(axis).argmax()) - 2, 0) for axis in (1, 0))
    rows = range(len(grid))[top : top + _MOST_ROWS]
    columns = range(grid.shape[1])[left : left + _MOST_COLUMNS]
    tiles = [
        [
            Tile(number_text(grid[row, column]), "cell", bool(is_read[row, column]))
            for column in columns
        ]
        for row in rows
    ]
    caption = f"from which output{list(wrong)} should come, in {name}"
    if len(rows) * len(columns) < grid.size:
        caption += f" (in part, from row {top} and column {left})"
    return Drawing(caption, tiles)


def _taps(axis: Axis, window: int) -> range:
    """Return the positions that a window reads along an axis. The input starts at 0."""
    first = window * axis.stride - axis.before
    return range(first, first + axis.kernel * axis.dilation, axis.dilation)


def _line(axis: Axis, window: int) -> list[_Spot]:
    """Return every position along an axis, from the first padding to the last or the overhang."""

    def kind(position: int) -> str:
        if 0 <= position < axis.size:
            return "cell" if axis.start <= position < axis.stop else "cropped"
        return "padding" if position < axis.padded_stop else "overhang"

    taps = _taps(axis, window)
    positions = range(min(-axis.before, 0), max(axis.size, axis.padded_stop, taps[-1] + 1))
    return [_Spot(position, kind(position), position in taps) for position in positions]


def _near_window(line: list[_Spot], most: int) -> list[_Spot]:
    """Return at most `most` spots, from a little before the window's first tap."""
    first_tap = next(number for number, spot in enumerate(line) if spot.tapped)
    start = max(min(first_tap - 2, len(line) - most), 0)
    return line[start : start + most]
