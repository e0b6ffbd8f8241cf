"""Coverage, added up."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .record import Line, Result, SourceFile

LineState = Literal["covered", "partial", "uncovered", "excluded"]


@dataclass(frozen=True)
class Totals:
    """What ran of the measured code. Excluded lines and their branches count on neither side."""

    taken: int
    total: int
    lines_run: int
    lines: int
    excluded: int  # lines
    waived: int  # branches, on the other lines
    measured: bool  # some of the code was measured
    unmeasured: bool  # some of the code was not, so the numbers describe only a part

    @property
    def percent(self) -> float:
        """Branches taken, not rounded. It is 0 if nothing ran, even with no branch to take."""
        if self.total:
            return 100 * self.taken / self.total
        return 100.0 if self.lines_run else 0.0


def branch_totals(result: Result) -> Totals:
    return _add_up(result.coverage, wrapper=result.adapter_only is not None)


def file_totals(source: SourceFile) -> Totals:
    return _add_up([source], wrapper=False)


def counted_lines(source: SourceFile) -> list[Line]:
    if source.unmeasured is not None:
        return []
    return sorted((line for line in source.lines if not line.excluded), key=lambda line: line.line)


def branches_taken(line: Line) -> int:
    return sum(branch.count > 0 for branch in line.branches)


def line_state(line: Line) -> LineState:
    if line.excluded:
        return "excluded"
    if line.count == 0:
        return "uncovered"
    return "covered" if branches_taken(line) == len(line.branches) else "partial"


def _add_up(sources: Iterable[SourceFile], *, wrapper: bool) -> Totals:
    sources = list(sources)
    measured = [source for source in sources if source.unmeasured is None]
    lines = [line for source in measured for line in counted_lines(source)]
    return Totals(
        taken=sum(map(branches_taken, lines)),
        total=sum(len(line.branches) for line in lines),
        lines_run=sum(line.count > 0 for line in lines),
        lines=len(lines),
        excluded=sum(line.excluded for source in measured for line in source.lines),
        waived=sum(line.waived for line in lines),
        measured=bool(measured),
        unmeasured=wrapper or not measured or len(measured) < len(sources),
    )
