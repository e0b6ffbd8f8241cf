"""Adds up the line and branch counts of a result's source files."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from .record import Function, Line, Result, SourceFile

LineState = Literal["covered", "partial", "uncovered", "excluded"]


@dataclass(frozen=True)
class Totals:
    """What ran of the measured code.

    Excluded lines count on neither side, and nor do those of the functions that are set aside.
    """

    taken: int
    total: int
    lines_run: int
    lines: int
    excluded: int  # lines
    waived: int  # branches, on the other lines
    functions: int
    never_entered: int  # of those
    measured: bool  # some of the code was measured
    unmeasured: bool  # some of the code was not, so the numbers describe only a part

    @property
    def percent(self) -> float:
        """Branches taken, or lines run if there is no branch. It is not rounded."""
        if self.total:
            return 100 * self.taken / self.total
        return 100 * self.lines_run / max(self.lines, 1)

    @property
    def share_text(self) -> str:
        if self.total:
            return f"{self.taken} of {self.total} branches were taken"
        return f"there are no branches, and {self.lines_run} of {self.lines} lines ran"


def branch_totals(result: Result) -> Totals:
    return _add_up(result.coverage, is_adapter_only=result.adapter_only is not None)


def file_totals(source: SourceFile) -> Totals:
    return _add_up([source], is_adapter_only=False)


class FunctionRow(NamedTuple):
    """A function with the totals of its own lines, without those of the functions inside it."""

    source: SourceFile
    function: Function
    totals: Totals


def functions_of(source: SourceFile) -> list[FunctionRow]:
    lines: dict[int, list[Line]] = {id(function): [] for function in source.functions}
    for line, owners in _with_owners(source):
        for function in owners:
            lines[id(function)].append(line)
    return [
        FunctionRow(source, function, file_totals(SourceFile("", lines[id(function)])))
        for function in source.functions
    ]


def counted_functions(result: Result) -> list[FunctionRow]:
    """Return the functions that the figures are about, file by file."""
    return [
        row for source in result.coverage for row in functions_of(source) if row.function.counts
    ]


def counted_lines(source: SourceFile) -> list[Line]:
    """Return the lines that count towards the coverage figures, in order."""
    if source.unmeasured is not None:
        return []
    aside = lines_set_aside(source)
    lines = (line for line in source.lines if not (line.excluded or line.line in aside))
    return sorted(lines, key=lambda line: line.line)


def lines_set_aside(source: SourceFile) -> set[int]:
    """Return the lines of the functions that are not entered, callable or required."""
    return {
        line.line
        for line, owners in _with_owners(source)
        if owners and not (line.count or any(owner.counts for owner in owners))
    }


def never_entered(source: SourceFile) -> list[Function]:
    """Return the functions that no case entered, starting with those that are in the figures."""
    unentered = (function for function in source.functions if not function.calls)
    return sorted(unentered, key=lambda function: (not function.required, not function.counts))


def was_entered(source: SourceFile) -> bool:
    """Return whether any code of a measured file ran."""
    return any(line.count for line in source.lines) or any(f.calls for f in source.functions)


def merged_functions(functions: Iterable[Function]) -> list[Function]:
    """Add up the calls of each function over several builds or shards.

    These agree on where a body ends, but not always on its first line or its namespace.
    """
    merged: dict[tuple[int, str], Function] = {}
    for function in sorted(
        functions, key=lambda function: (function.line, -len(function.name), function.name)
    ):
        key = function.last, function.short_name
        same = merged.get(key, replace(function, calls=0))
        is_callable = same.is_callable or function.is_callable
        merged[key] = replace(same, calls=same.calls + function.calls, is_callable=is_callable)
    return list(merged.values())


def _with_owners(source: SourceFile) -> list[tuple[Line, list[Function]]]:
    """Return each line with the innermost function that holds it, or all that share a body."""
    lines = sorted(source.lines, key=lambda line: line.line)
    numbers = [line.line for line in lines]
    owners: list[list[Function]] = [[] for _ in lines]
    for function in sorted(source.functions, key=lambda function: function.first - function.last):
        for index in range(
            bisect_left(numbers, function.first), bisect_right(numbers, function.last)
        ):
            owners[index] = [
                *(other for other in owners[index] if other.body == function.body),
                function,
            ]
    return list(zip(lines, owners, strict=True))


def branches_taken(line: Line) -> int:
    return sum(branch.count > 0 for branch in line.branches)


def line_state(line: Line) -> LineState:
    """Return how fully a line ran, which decides its colour on the page."""
    if line.excluded:
        return "excluded"
    if line.count == 0:
        return "uncovered"
    return "covered" if branches_taken(line) == len(line.branches) else "partial"


def _add_up(sources: Iterable[SourceFile], *, is_adapter_only: bool) -> Totals:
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
        functions=sum(len(source.functions) for source in measured),
        never_entered=sum(len(never_entered(source)) for source in measured),
        measured=bool(measured),
        unmeasured=is_adapter_only or not measured or len(measured) < len(sources),
    )
