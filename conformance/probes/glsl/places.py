"""Maps offsets in a shader's preprocessed text back to the places that its author wrote.

Each set of defines gives a variant with another text, and the counts of all variants are added up
by these places. A row is a line of the preprocessed text, from 0, and a line is one of a source
file, from 1. A piece is a token that knows where it was written, and which macros it came from.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ....backends.languages import GLSL

if TYPE_CHECKING:
    from ....backends.gl_runtime.preprocessor import Expansion, Piece

_LONGEST_QUOTE = 72  # characters of code in a branch's label


class Place(NamedTuple):
    """Where a stretch of code was written, and what to call it."""

    path: str | None  # None in a file that is not measured
    line: int
    column: int
    quote: str  # the code, for the report
    name: str  # the same in every variant, unlike the quote of code inside a macro


class PlainPlaces:
    """The places of a text that is taken as it stands, so that rows are the file's own lines."""

    def __init__(self, text: str, path: str | None) -> None:
        self.text = text
        self._path = path
        self._row_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def row(self, offset: int) -> int:
        return bisect_right(self._row_starts, offset) - 1

    def line(self, offset: int) -> tuple[str | None, int]:
        """Return the path and the line number at which `offset` was written."""
        return self._path, self.row(offset) + 1

    def place(self, start: int, end: int) -> Place:
        """Return the place of `text[start:end]`."""
        quote = _quoted(self.text[start:end])
        return Place(*self.line(start), start - self._row_starts[self.row(start)], quote, quote)

    def is_given(self, offset: int) -> bool:
        """Return whether the token at `offset` comes from a define that the adapter gives."""
        return False


class ExpandedPlaces(PlainPlaces):
    """The places of a preprocessed text, traced back through includes and macros.

    `paths` has each file's path in the report, or None if the file is not measured. `given` names
    the defines that the adapter gives.
    """

    def __init__(
        self, expansion: "Expansion", paths: Mapping[str, str | None], given: Collection[str]
    ) -> None:
        super().__init__(expansion.source.text, None)
        self._expansion = expansion
        self._paths = paths
        self._given = set(given)

    def line(self, offset: int) -> tuple[str | None, int]:
        origin = self._expansion.source.origins[self.row(offset)]
        return self._paths.get(origin.path), origin.line

    def place(self, start: int, end: int) -> Place:
        """Return the place of `text[start:end]`, quoted as written unless it is inside a macro."""
        before, first, _ = self._around(start)
        _, last, after = self._around(end - 1)
        low = _written_range(before, first, []).start
        high = _written_range([], last, after).stop
        first_origin = self._expansion.source.origins[self.row(start)]
        last_origin = self._expansion.source.origins[self.row(end - 1)]
        pieces = [
            piece
            for line in range(first_origin.line, last_origin.line + 1)
            for piece in self._expansion.written.get(first_origin._replace(line=line), ())
        ]
        column = max(low - pieces[0].written_at, 0) if pieces else 0
        quote = _quoted("".join(piece.text for piece in pieces if low <= piece.written_at < high))
        starts_in_macro = first.macros and before and before[-1].macros
        ends_in_macro = last.macros and after and after[0].macros
        if not (starts_in_macro or ends_in_macro):
            return Place(*self.line(start), column, quote, quote)
        # The keyword or operator beside the code tells one condition of a macro from another.
        neighbour = before[-1] if starts_in_macro else after[0]
        name = f"macro at {neighbour.macros[0]}:{neighbour.written_at}"
        return Place(*self.line(start), column, _quoted(self.text[start:end]), name)

    def is_given(self, offset: int) -> bool:
        return not self._given.isdisjoint(self._around(offset)[1].macros)

    def _around(self, offset: int) -> tuple[list["Piece"], "Piece", list["Piece"]]:
        """Return the pieces before `offset` in its row, the piece at it, and those after it."""
        row = self.row(offset)
        pieces = self._expansion.pieces[row]
        at = (
            bisect_right(pieces, offset - self._row_starts[row], key=lambda piece: piece.offset) - 1
        )
        return pieces[:at], pieces[at], pieces[at + 1 :]


def _written_range(before: list["Piece"], piece: "Piece", after: list["Piece"]) -> range:
    """Return the range of the written file that a piece stands for.

    A token from a macro stands for all that lies between the plain tokens around it.
    """
    if not piece.macros:
        return range(piece.written_at, piece.written_at + 1)
    low = next((token.written_at + 1 for token in reversed(before) if not token.macros), 0)
    return range(low, next((token.written_at for token in after if not token.macros), 1 << 62))


def _quoted(code: str) -> str:
    """Return code in backticks for a branch's label: on one line, cut short, without comments."""
    text = " ".join(GLSL.comment.sub(" ", code).split())
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + '…'}`"
