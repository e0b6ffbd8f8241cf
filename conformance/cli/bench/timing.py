"""Judges each entrant's result, and has pytest-benchmark time those that are right."""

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
from ...execution.judge import compare
from ...ops.case import Case
from .entrants import Call, Entrant
from .layers import Work

# The user's own configuration, conftest files and plugins are for their tests.
_PYTEST = (
    *("-c", os.devnull, "-o", "addopts=", "--noconftest", "--assert=plain", "--capture=no"),
    *("-p", "no:terminal", "-p", "no:cacheprovider", "-p", "pytest_benchmark.plugin"),
    *("--benchmark-min-rounds=5", "--benchmark-disable-gc"),
)


Entries = Sequence[tuple[Work, Entrant]]
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Clock:
    seconds: float  # to spend on each timing
    cpu_time: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.seconds < math.inf:
            raise invalid("seconds", self.seconds, "must be positive")

    def arguments(self) -> list[str]:
        timer = "process_time" if self.cpu_time else "perf_counter"
        return [f"--benchmark-max-time={self.seconds}", f"--benchmark-timer=time.{timer}"]


def time_all(entries: Entries, clock: Clock, progress: Progress) -> list[Timing]:
    """Entries of the same work should be neighbours: they then share its right answer."""
    plugin = _Plugin(entries, progress)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        patch.delenv("PYTEST_XDIST_WORKER", raising=False)  # would switch timing off
        status = pytest.main([*_PYTEST, *clock.arguments()], [plugin])
    if status == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if len(plugin.timings) != len(entries):
        raise RuntimeError(f"pytest ended with status {status}: {plugin.problem}")
    return plugin.timings


class _Plugin:
    """Gives pytest an item for each entry, in place of those that it would collect from files."""

    def __init__(self, entries: Entries, progress: Progress) -> None:
        self.timings: list[Timing] = []
        self.problem = ""
        self._entries, self._progress = entries, progress
        self._latest: tuple[Case, list[Array], tuple[Expected, ...]] | None = None

    def pytest_collection(self, session: pytest.Session) -> bool:
        session.items = [self._item(session, *entry) for entry in self._entries]
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.problem = self.problem or report.longreprtext

    @pytest.hookimpl(tryfirst=True)
    def pytest_benchmark_group_stats(self) -> list[object]:
        return []  # its own table would repeat ours

    def _item(self, session: pytest.Session, work: Work, entrant: Entrant) -> pytest.Item:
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
        case = work.case(entrant.profile)
        arrays, expected = self._with_answer(case)
        # Copies, so that a kernel that writes to its input spoils no other's turn.
        call = entrant.prepare(work, case, [array.copy() for array in arrays])
        first = call()
        if entrant.role != "copy" and (wrong := compare(expected, entrant.answer(work, first))):
            timing.failure = wrong.message
            return
        del first
        last = _time(call, benchmark, timing)
        if entrant.role != "copy" and (wrong := compare(expected, entrant.answer(work, last))):
            timing.failure = f"after repeated calls, {wrong.message}"
            timing.best = timing.median = None

    def _with_answer(self, case: Case) -> tuple[list[Array], tuple[Expected, ...]]:
        if self._latest is None or self._latest[0] != case:
            self._latest, arrays = None, case.arrays()
            self._latest = (case, arrays, case.expected(arrays))
        return self._latest[1:]


def _time(call: Call, benchmark: Any, timing: Timing) -> Any:
    wall, processor = time.perf_counter(), time.process_time()
    returned = benchmark(call)
    timing.cores = (time.process_time() - processor) / (time.perf_counter() - wall)
    stats = benchmark.stats.stats
    timing.best, timing.median, timing.rounds = stats.min, stats.median, stats.rounds
    return returned
