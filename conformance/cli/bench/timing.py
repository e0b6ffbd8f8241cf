"""Checks each entrant's answer, and has pytest-benchmark time those that are right.

An entrant is a backend, a runtime or a plain copy. An entry pairs one with a `Work`: a layer in one
layout and direction. Each entry becomes an item of a pytest session inside this process.
"""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from ....backends import Unsupported
from ....backends.errors import describe_error
from ....reference.arrays import Array
from ....reference.errors import invalid
from ....reference.expected import Expected
from ....reports.benchmark import Timing
from ...execution.comparison import compare
from ...ops.case import Case
from .entrants import Call, Entrant
from .layers import Work

# These arguments shut out the user's pytest configuration, conftest files and plugins.
_PYTEST_ARGUMENTS = (
    *("-c", os.devnull, "-o", "addopts=", "--noconftest", "--assert=plain", "--capture=no"),
    *("-p", "no:terminal", "-p", "no:cacheprovider", "-p", "pytest_benchmark.plugin"),
    *("--benchmark-min-rounds=5", "--benchmark-disable-gc"),
)


Entries = Sequence[tuple[Work, Entrant]]
Progress = Callable[[str, int, int], None]  # takes an entry's name, the number done and the total


@dataclass(frozen=True)
class Clock:
    """How long to time each entry for, and whether by processor time or the wall clock."""

    seconds: float  # to spend on each timing
    cpu_time: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.seconds < math.inf:
            raise invalid("seconds", self.seconds, "must be positive")

    def arguments(self) -> list[str]:
        """Return the arguments that ask pytest-benchmark for this clock."""
        timer = "process_time" if self.cpu_time else "perf_counter"
        return [f"--benchmark-max-time={self.seconds}", f"--benchmark-timer=time.{timer}"]


def time_all(entries: Entries, clock: Clock, progress: Progress) -> list[Timing]:
    """Return a timing for each entry.

    Entries of the same work should be neighbours, so that its expected answer is computed once.
    """
    plugin = _Plugin(entries, progress)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        patch.delenv("PYTEST_XDIST_WORKER", raising=False)  # would switch timing off
        status = pytest.main([*_PYTEST_ARGUMENTS, *clock.arguments()], [plugin])
    if status == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if len(plugin.timings) != len(entries):
        raise RuntimeError(f"pytest ended with status {status}: {plugin.problem}")
    return plugin.timings


class _Plugin:
    """Gives pytest an item for each entry, in place of those that it would collect from files."""

    def __init__(self, entries: Entries, progress: Progress) -> None:
        self.timings: list[Timing] = []
        self.problem = ""  # the first error that pytest reports
        self._entries = entries
        self._progress = progress
        self._cached: tuple[Case, list[Array], tuple[Expected, ...]] | None = None

    def pytest_collection(self, session: pytest.Session) -> bool:
        session.items = [self._item(session, *entry) for entry in self._entries]
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.problem = self.problem or report.longreprtext

    @pytest.hookimpl(tryfirst=True)
    def pytest_benchmark_group_stats(self) -> list[object]:
        return []  # its own table would repeat ours

    def _item(self, session: pytest.Session, work: Work, entrant: Entrant) -> pytest.Item:
        """Return the pytest item that times one entry, and records a refusal or an error."""

        def measure(benchmark: Any) -> None:
            self._progress(name, len(self.timings), len(self._entries))
            timing = Timing(work.section, work.name, entrant.name)
            try:
                self._measure(work, entrant, benchmark, timing)
            except Unsupported as refusal:
                timing.refusal = str(refusal) or "no reason given"
            except (Exception, SystemExit) as error:
                timing.failure = f"raised {describe_error(error)}"
            self.timings.append(timing)

        name = f"{entrant.name}[{work.section}, {work.name}]"
        return pytest.Function.from_parent(session, name=name, callobj=measure)

    def _measure(self, work: Work, entrant: Entrant, benchmark: Any, timing: Timing) -> None:
        """Fill in `timing`, or its failure if the first or the last answer is wrong."""
        case = work.case(entrant.profile)
        arrays, expected = self._inputs_and_expected(case)
        # Each entrant gets copies, so that one that writes to its input cannot affect the next.
        call = entrant.prepare(work, case, [array.copy() for array in arrays])
        first = call()
        if entrant.role != "copy" and (failure := compare(expected, entrant.answer(work, first))):
            timing.failure = failure.message
            return
        del first
        last = _time(call, benchmark, timing)
        if entrant.role != "copy" and (failure := compare(expected, entrant.answer(work, last))):
            timing.failure = f"after repeated calls, {failure.message}"
            timing.best = timing.median = None

    def _inputs_and_expected(self, case: Case) -> tuple[list[Array], tuple[Expected, ...]]:
        """Return a case's arrays and right answer, which are cached for the latest case."""
        if self._cached is None or self._cached[0] != case:
            self._cached = None  # frees the last case's arrays before the reference runs
            arrays = case.arrays()
            self._cached = (case, arrays, case.expected(arrays))
        _, arrays, expected = self._cached
        return arrays, expected


def _time(call: Call, benchmark: Any, timing: Timing) -> Any:
    """Time a call, fill in `timing`, and return what the call returned."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    returned = benchmark(call)
    timing.cores = (time.process_time() - cpu_start) / (time.perf_counter() - wall_start)
    stats = benchmark.stats.stats
    timing.best = stats.min
    timing.median = stats.median
    timing.rounds = stats.rounds
    return returned
