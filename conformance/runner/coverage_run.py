"""Measures coverage, by running the judged cases again on instrumented code.

The instrumented code only counts lines and branches. Its answers are never judged.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from ...backends import Unavailable, device
from ...backends.discovery import LoadError
from ..diagnosis.failures import Failed
from ..execution.judge import trials_of
from ..execution.launcher import Launcher
from ..execution.queues import CoverageBacklog
from ..execution.session import Died, Job, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..ops.case import Case
from ..probes import Coverage, Sources, Tally
from ..probes.model import Position
from .restart import Restart

# Instrumented code is slower, and may have to be compiled.
_TIMEOUT_FACTOR = 4
_LEAST_TIMEOUT = 10
_MOST_DEATHS = 3  # in one batch, before counting is given up
RARE = 12  # a branch that was taken less often is worth more cases

# The two operands of each comparison that a case made, by its position in the source.
Comparisons = dict[Position, tuple[int, int]]


class Counted(NamedTuple):
    """What a worker counted in one batch."""

    setup: Tally  # before the cases, such as while the backend loaded
    tally: Tally  # in the cases
    comparisons: list[Comparisons]  # for each case; empty unless they were traced
    fatal: list[Failed]  # the cases that killed the worker
    hazard: str = ""  # what the emulation saw in a case that a real GPU has been judged on


class CoverageRun:
    """The workers that run instrumented code, and the coverage that they have measured."""

    def __init__(self, job: Job, sources: Sources, processes: int, launcher: Launcher) -> None:
        self.coverage = Coverage(sources)
        self.working = bool(sources.measurable)
        timeout = max(job.settings.timeout * _TIMEOUT_FACTOR, _LEAST_TIMEOUT)
        settings = replace(job.settings, timeout=timeout)
        self.pool = WorkerPool(
            replace(job, settings=settings, instrument=sources), max(processes, 1), launcher
        )
        self.uncounted = 0  # the judged cases that were not run again
        self._judged_with = job.settings
        self._deaths: list[Failed] = []
        self._paths = [source.path for source in sources.measurable]

    def count_judged(self, judged: CoverageBacklog) -> None:
        """Count each op's first cases, and later ones until they could only raise the counts."""
        self.count(judged.first.take())
        left = judged.later.cases
        if left and self.working and not self.coverage.is_whole(RARE):
            left -= self.count(judged.later.take(), until_whole=True)
        if self.working:
            self.uncounted += left
        judged.later.clear()

    def count(self, batches: Iterable[Sequence[Case]], until_whole: bool = False) -> int:
        """Count batches, or stop at full coverage if `until_whole`. Return the number of cases."""
        cases = 0
        try:
            with closing(self.pool.map(run_batch, batches if self.working else ())) as answers:
                for number, counted in enumerate(answers, 1):
                    self.add(counted)
                    cases += len(counted.comparisons)
                    # Check only after 1, 4, 9, ... batches, as a check costs about as much as one.
                    is_due = until_whole and math.isqrt(number) ** 2 == number
                    if is_due and self.coverage.is_whole(RARE):
                        break
        except (LoadError, Unavailable, Died) as error:
            self.give_up(error)
        return cases

    def add(self, counted: Counted) -> None:
        """Add a batch's counts. Raise Restart if it shows a fault that judging cannot see yet."""
        self.coverage.add_setup(counted.setup)
        self.coverage.add(counted.tally)
        self._deaths += counted.fatal
        if counted.tally.stray and not self.pool.job.checks_shaders:
            raise Restart(f"a shader {counted.tally.stray}", checks_shaders=True)
        if counted.hazard:  # a GPU shows a race only by luck, so the finding needs the emulation
            settings = replace(self._judged_with, device="emulated")
            raise Restart(f"in emulation, {counted.hazard}", settings=settings)

    def unexplained(self) -> list[Failed]:
        """Return the deaths that do not recur. A death that does is blamed on the counters."""
        deaths = self._deaths[:_MOST_DEATHS]
        again = self.pool.map(lambda worker, death: run_batch(worker, [death.case]), deaths)
        return [death for death, counted in zip(deaths, again, strict=True) if not counted.fatal]

    def give_up(self, error: Exception) -> None:
        """Stop counting, and mark every source file as not measured because of this error."""
        self.working = False
        reason = f"the instrumented code did not run: {error}"
        self.coverage.add(Tally(unmeasured=dict.fromkeys(self._paths, reason)))


def run_batch(worker: Worker, cases: Sequence[Case], trace: bool = False) -> Counted:
    """Count a batch, starting over without each case that kills the worker.

    With `trace`, also record the operands of each case's comparisons, for the search.
    """
    fatal: list[Failed] = []
    while True:
        try:
            skipped = [death.index for death in fatal]
            return worker.call(_count, cases, skipped, trace)._replace(fatal=fatal)
        except Died as death:
            fatal.append(Failed.of(death, cases))
            if trace:
                # The search has found what it was looking for, and the rest can wait.
                cases = cases[: death.index + 1]
            elif len(fatal) >= _MOST_DEATHS:
                raise


def _count(session: Session, cases: Sequence[Case], fatal: list[int], trace: bool) -> Counted:
    """Count a batch in the worker, skipping the cases whose indices are in `fatal`."""
    session.backend  # noqa: B018 - so that what __init__ runs is in the setup's tally
    meter = session.meter
    setup = meter.drain()
    comparisons = []
    meter.tracing = trace
    hazard = ""
    for index, trial in enumerate(trials_of(cases, judged=False)):
        if index not in fatal:
            session.run(trial, index)
            meter.end_case(trial.case)
            if trial.ledger.hazard and device.replaces_a_gpu:
                hazard = hazard or trial.ledger.hazard.message
        comparisons.append(meter.comparisons() if trace and index not in fatal else {})
    return Counted(setup, meter.drain(), comparisons, [], hazard)
