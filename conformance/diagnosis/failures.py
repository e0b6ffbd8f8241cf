"""The raw material of diagnosis: a failing case, and a set of failing and passing cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from ...reference.arrays import Array
from ...reports.record import Finding
from ..display.findings import finding_of
from ..execution.failure import Failure
from ..execution.judge import Trial
from ..execution.session import Died
from ..ops.case import Case
from ..ops.conditions import Table
from ..ops.traits import EXTREME_MAGNITUDES

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Failed:
    """A case together with its failure."""

    case: Case
    failure: Failure
    batch: Sequence[Case] = ()  # the cases that ran with it, in the same process
    index: int = 0  # the case's position in `batch`
    drawn: Finding | None = None  # a finding with the backend's answer, if that was kept

    @classmethod
    def of(cls, death: Died, batch: Sequence[Case]) -> "Failed":
        """Return the failure of the case in `batch` on which a worker died."""
        return cls(batch[death.index], death.failure, batch, death.index)

    @property
    def finding(self) -> Finding:
        """This failure as a finding. Unless one was drawn, it lacks the backend's answer."""
        if self.drawn:
            return self.drawn
        arrays = self.case.cells()
        trial = Trial(self.case, arrays, self.case.expected(arrays), failure=self.failure)
        return finding_of(trial)

    @property
    def is_answered(self) -> bool:
        """Whether an answer came back, whose signs could be read."""
        kind = self.failure.kind
        return kind in ("value", "shape") or (kind != "crash" and bool(self.failure.symptoms))

    @property
    def is_blurred(self) -> bool:
        """Whether the case's values are so large or small that any bug may show any sign."""
        return not EXTREME_MAGNITUDES.isdisjoint(self.case.traits)


@dataclass(frozen=True)
class Evidence:
    """Cases of one op that were seen to fail or to pass, from which conditions are learnt."""

    failing: Sequence[Failed] = ()
    passing: Sequence[Case] = ()

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence([*self.failing, *other.failing], [*self.passing, *other.passing])

    @cached_property
    def table(self) -> Table:
        """All the cases as rows, the failing ones first. A mask over the rows is called marks."""
        return Table([*cases_of(self.failing), *self.passing])

    def counts(self, marks: Array) -> tuple[int, int]:
        """Return how many of the marked rows failed, and how many passed."""
        failed = int(np.count_nonzero(marks[: len(self.failing)]))
        return failed, int(np.count_nonzero(marks)) - failed

    def passing_among(self, marks: Array) -> list[Case]:
        return [self.passing[row] for row in np.flatnonzero(marks[len(self.failing) :]).tolist()]


def cases_of(failures: Sequence[Failed]) -> list[Case]:
    return [failed.case for failed in failures]


def cheapest_first(failures: Sequence[Failed]) -> list[Failed]:
    return sorted(failures, key=lambda failed: failed.case.work)


def thinned(items: Sequence[T], most: int) -> list[T]:
    """Return at most `most` of the items, evenly spread."""
    return list(items[:: len(items) // most + 1])
