"""Measures coverage, by running the judged cases again on instrumented code.

The instrumented code only counts lines and branches. Its answers are never judged.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...backends import Unavailable, device
from ...backends.discovery import LoadError
from ...reports.record import SourceFile
from ..diagnosis.failures import Failed
from ..execution.judge import trials_of
from ..execution.launcher import Launcher
from ..execution.queues import CoverageBacklog
from ..execution.session import Died, Job, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.deadlines import ALREADY_PASSED, NEVER, OutOfTime, has_passed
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
        # The judged cases that were not run again, as there was no need or no time.
        self.uncounted = 0
        self.too_late = 0
        self._counted = 0
        self._judged_with = job.settings
        self._deaths: list[Failed] = []
        self._paths = [source.path for source in sources.measurable]

    def count_judged(self, judged: CoverageBacklog, deadline: float) -> None:
        """Count each op's first cases, and later ones until they could only raise the counts.

        Of the later ones, those go first whose ops have come near a rare branch.
        """
        wanted = judged.cases
        before = self._counted
        if self.too_late:  # The workers may have been stopped, and would have to load again.
            deadline = ALREADY_PASSED
        self._count_batches(judged.first.take(), deadline)
        is_whole = False
        # The rounds grow, since the checks between them cost about as much as a batch.
        for batches in itertools.count(1, 2):
            if not (judged.cases and self.working) or has_passed(deadline):
                break
            ops = {case.partition("/")[0] for case in self.coverage.witnesses_near_rare(RARE)}
            # A branch that is only rare is not worth the cases of all the other ops.
            if is_whole := self.coverage.is_whole(RARE if judged.has_later(ops) else 1):
                break
            self._count_batches(judged.take_later(ops, batches), deadline)
        left = wanted - (self._counted - before)
        if is_whole:
            self.uncounted += left
        elif self.working:
            self.too_late += left
        judged.clear()

    def _count_batches(self, batches: Iterable[Sequence[Case]], deadline: float) -> None:
        """Count the cases of these batches that can begin before the deadline."""
        in_time = itertools.takewhile(lambda _: self.working and not has_passed(deadline), batches)
        try:
            for counted in self.pool.map(partial(run_batch, deadline=deadline), in_time):
                self.add(counted)
                self._counted += len(counted.comparisons)
        except (LoadError, Unavailable, Died) as error:
            self.give_up(error)
        except OutOfTime:
            pass  # `count_judged` sees what is missing.

    def add(self, counted: Counted) -> None:
        """Add a batch's counts. Raise Restart if it shows a fault that judging cannot see yet."""
        self.coverage.add_setup(counted.setup)
        self.coverage.add(counted.tally)
        self._deaths += counted.fatal
        if counted.hazard:  # a GPU shows a race only by luck, so the finding needs the emulation
            settings = replace(self._judged_with, device="emulated")
            raise Restart(f"in emulation, {counted.hazard}", settings=settings)

    def unexplained(self) -> list[Failed]:
        """Return the deaths that do not recur. A death that does is blamed on the counters."""
        deaths = self._deaths[:_MOST_DEATHS]
        again = self.pool.map(lambda worker, death: run_batch(worker, [death.case]), deaths)
        return [death for death, counted in zip(deaths, again, strict=True) if not counted.fatal]

    def files(self) -> list[SourceFile]:
        """Return the source files, which are not measured if there was no time for any case."""
        if self.too_late and not self._counted:
            self.give_up(OutOfTime("the time ran out"))
        return self.coverage.files()

    def give_up(self, error: Exception) -> None:
        """Stop counting, and mark every source file as not measured because of this error."""
        self.working = False
        reason = f"the instrumented code did not run: {error}"
        self.coverage.add(Tally(unmeasured=dict.fromkeys(self._paths, reason)))


def run_batch(
    worker: Worker, cases: Sequence[Case], trace: bool = False, deadline: float = NEVER
) -> Counted:
    """Count a batch, starting over without each case that kills the worker.

    With `trace`, also record the operands of each case's comparisons, for the search.
    """
    fatal: list[Failed] = []
    while True:
        try:
            skipped = [death.index for death in fatal]
            return worker.call(_count, cases, skipped, trace, deadline)._replace(fatal=fatal)
        except Died as death:
            fatal.append(Failed.of(death, cases))
            if trace:
                # The search has found what it was looking for, and the rest can wait.
                cases = cases[: death.index + 1]
            elif len(fatal) >= _MOST_DEATHS:
                raise


def _count(
    session: Session, cases: Sequence[Case], fatal: list[int], trace: bool, deadline: float
) -> Counted:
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
        if has_passed(deadline):
            break
    return Counted(setup, meter.drain(), comparisons, [], hazard)
