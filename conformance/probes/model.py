"""The coverage data that all languages share: places in source files, and their counts.

A probe is the instrumenter for one language. In a worker process it describes each file as an
`Outline` and hands over its counts in a `Tally`. A witness is a case that took a branch. The search
is the part of a run that changes cases so as to take the branches that none has taken.
"""

import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from ...reports.record import Function
from .sources import Source

Position = tuple[str, int, int]  # path, line, column
# A thing that is counted: path, line, column, and a label that is empty unless it is a branch.
# Each worker numbers its counters privately, so counts are added up by site.
Site = tuple[str, int, int, str]


def entry_site(path: str, function: Function) -> Site:
    """Return the site that counts the calls of a function.

    Its column is a negative number made from the name, which keeps it apart from the statements and
    other functions on the same line.
    """
    return path, function.line, -1 - zlib.crc32(function.name.encode()), ""


class Named(Protocol):
    """A case, as a probe sees it.

    A probe keeps the case and not its id, because building an id takes longer than running the
    case.
    """

    @property
    def id(self) -> str: ...


@dataclass
class Decision:
    """A place where control takes one of several branches."""

    branches: list[Site]  # the last item of each is its label
    lines: tuple[int, ...]  # the lines of the whole condition
    constants: tuple[int, ...] = ()  # integers in the code nearby, for the search to try
    comparisons: tuple[Position, ...] = ()  # those whose operands can be traced


@dataclass
class Outline:
    """The lines, decisions and functions of one file that can run, without their counts."""

    lines: dict[int, Site] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    excluded: set[int] = field(default_factory=set)  # lines that a comment excludes
    # Branches that need not be taken: a comment says so, or they lead into excluded lines.
    waived: set[Site] = field(default_factory=set)
    # The label to show for a branch whose site has only an internal name, as inside a macro.
    labels: dict[Site, str] = field(default_factory=dict)
    leads_to: dict[Site, int] = field(default_factory=dict)  # the line that a branch enters
    functions: dict[Site, Function] = field(default_factory=dict)  # by what counts its calls

    def merge(self, other: "Outline") -> None:
        """Add the outline of another variant of this file, such as a build with other defines."""
        known = {tuple(decision.branches) for decision in self.decisions}
        for decision in other.decisions:
            if tuple(decision.branches) not in known:
                known.add(tuple(decision.branches))
                self.decisions.append(decision)
        self.lines |= other.lines
        self.labels = other.labels | self.labels
        self.leads_to = other.leads_to | self.leads_to
        self.functions |= other.functions

    def only(self, wanted: Collection[int]) -> "Outline":
        """Return the part of this outline that is on the `wanted` lines."""
        decisions = [
            replace(decision, branches=branches)
            for decision in self.decisions
            if (branches := [site for site in decision.branches if site[1] in wanted])
        ]
        return replace(
            self,
            lines={number: site for number, site in self.lines.items() if number in wanted},
            decisions=decisions,
            functions={
                site: function
                for site, function in self.functions.items()
                if function.line in wanted
            },
        )

    def waive_lines(self, lines: Collection[int]) -> None:
        """Waive each branch that is on one of `lines`, or whose condition starts or ends on one."""
        for decision in self.decisions:
            if decision.lines[0] in lines or decision.lines[-1] in lines:
                self.waived.update(decision.branches)
            self.waived.update(site for site in decision.branches if site[1] in lines)


@dataclass
class Tally:
    """What one worker has counted since it last handed over, or "drained", its counts."""

    counts: dict[Site, int] = field(default_factory=dict)
    witnesses: dict[Site, Named] = field(default_factory=dict)
    # By path, what ran while the file was imported. Every worker repeats an import, even a lazy
    # one, so these counts are kept apart and are not added up.
    imports: dict[str, dict[Site, int]] = field(default_factory=dict)
    unmeasured: dict[str, str] = field(default_factory=dict)  # the reason, by path
    notes: dict[str, str] = field(default_factory=dict)  # by path
    # By path, the outlines of the shaders and libraries that ran. Every tally repeats them,
    # because an earlier tally may have been dropped.
    outlines: dict[str, Outline] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)  # files first used after the run began

    def add_counts(self, counts: Mapping[Site, int]) -> None:
        for site, count in counts.items():
            self.counts[site] = self.counts.get(site, 0) + count

    def add_outlines(self, outlines: Mapping[str, Outline]) -> None:
        for path, outline in outlines.items():
            self.outlines.setdefault(path, Outline()).merge(outline)


@dataclass(frozen=True)
class Gap:
    """A branch that no case took, although its decision was reached."""

    key: Site
    path: str
    lines: tuple[int, ...]
    constants: tuple[int, ...]  # integers in the code around it, nearest first
    witness: str | None  # a case that took another branch of the decision
    comparisons: tuple[Position, ...] = ()  # the decision's keys in `Meter.comparisons()`


def keep_nearest(
    nearest: dict[Position, tuple[int, int]], operands: Iterable[tuple[Position, tuple[int, int]]]
) -> None:
    """Update `nearest` so that it holds the closest pair of operands for each comparison.

    The search takes their distance as a measure of how near a case came to the other branch.
    """
    for position, pair in operands:
        pairs = nearest.get(position, pair), pair
        nearest[position] = min(pairs, key=lambda sides: (abs(sides[0] - sides[1]), sides))


class Probe(Protocol):
    """Adds counters to the code of one language, and reads them."""

    def trace(self, enabled: bool) -> None:
        """Start or stop recording the operands of integer comparisons."""

    def end_case(self, case: Named) -> None:
        """Make `case`, which has just run, the witness of the branches that it newly took."""

    def comparisons(self) -> dict[Position, tuple[int, int]]:
        """Return the closest operands of each traced comparison in the last case."""

    def drain_into(self, tally: Tally) -> None:
        """Move all that was counted since the last drain into `tally`."""

    def close(self) -> None:
        """Remove the hooks through which this probe instruments code."""
