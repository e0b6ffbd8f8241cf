"""What every probe speaks: places in a source file, and how often they were passed."""

from dataclasses import dataclass, field
from typing import Protocol

Position = tuple[str, int, int]  # path, line, column
# A position and what happens there. Workers number their counters privately, and meet on these.
Site = tuple[str, int, int, str]


class Named(Protocol):
    """All that a probe knows of a case."""

    @property
    def id(self) -> str: ...


@dataclass
class Decision:
    """A place where control takes one of several branches."""

    branches: list[Site]  # the last item of each is its label
    lines: tuple[int, ...]  # of the whole condition
    constants: tuple[int, ...] = ()
    comparisons: tuple[Position, ...] = ()


@dataclass
class Outline:
    """What can run in one file."""

    lines: dict[int, Site] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    excluded: set[int] = field(default_factory=set)
    waived: set[Site] = field(default_factory=set)  # branches that lead into excluded code


@dataclass
class Tally:
    """What one worker counted since its last drain."""

    counts: dict[Site, int] = field(default_factory=dict)
    witnesses: dict[Site, str] = field(default_factory=dict)
    # By path, what ran while it was imported. Each worker repeats that, even for a lazy import.
    imports: dict[str, dict[Site, int]] = field(default_factory=dict)
    unmeasured: dict[str, str] = field(default_factory=dict)  # the reason, by path


@dataclass(frozen=True)
class Gap:
    """A branch that no case took, although its decision was reached."""

    key: Site
    path: str
    lines: tuple[int, ...]
    constants: tuple[int, ...]  # nearest first
    witness: str | None  # a case that took another branch of the decision
    comparisons: tuple[Position, ...] = ()  # its own keys in `Meter.comparisons()`


class Probe(Protocol):
    """Counts for one language."""

    def trace(self, enabled: bool) -> None: ...

    def end_case(self, case: Named) -> None: ...

    def comparisons(self) -> dict[Position, tuple[int, int]]: ...

    def drain_into(self, tally: Tally) -> None: ...

    def close(self) -> None: ...
