"""Sends batches of cases to the workers, and records their outcomes.

Outcomes are recorded in the order of the cases, and whatever ran ahead of a death is run again. So
the result is the same for any number of workers.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial

from ...reports.record import Finding
from ..diagnosis.failures import Failed
from ..diagnosis.reruns import Rerunner, outcomes_with
from ..execution.failure import FATAL
from ..execution.guarded_memory import aligned
from ..execution.queues import CoverageBacklog, Feed, in_batches
from ..execution.session import Died, Outcome, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.deadlines import NEVER, StoppedInACall, has_passed
from .crash_recovery import handle_death
from .restart import SpoilWatch
from .run_results import RunResults

_LONG_CALL = 2  # seconds, after which a call that --time has ended is worth naming
_LONGEST_HISTORY = 90  # calls before a baseline's case, which must all fit in one batch


class Dispatcher:
    """Judges the cases that it is fed, and recovers when one of them kills its worker."""

    def __init__(
        self, pool: WorkerPool, results: RunResults, on_progress: Callable[[], None]
    ) -> None:
        self.ran = CoverageBacklog()  # the batches whose branches are yet to be counted
        self._pool = pool
        self._results = results
        self._on_progress = on_progress
        self._spoil_watch = None if pool.job.sentinel else SpoilWatch()
        self._unsettled_deaths: dict[int, Failed] = {}  # by the `id` of the case

    def run(
        self,
        feed: Feed,
        wanted: int,
        op: str | None = None,
        to_count: bool = True,
        deadline: float = NEVER,
    ) -> int:
        """Judge up to `wanted` cases, and return how many were judged.

        It ends early if `op` is stopped, or at the deadline. If `to_count` is set, the cases are
        also queued for counting branches.
        """
        results = self._results
        start = results.counts.judged
        while (left := wanted - results.counts.judged + start) > 0 and op not in results.stopped:
            if has_passed(deadline):
                results.is_cut_by_time = True
                break
            if not self._round(feed, left, to_count, deadline):
                break
        return results.counts.judged - start

    def check_excuses(self) -> int:
        """Run the cases of the known deviations and the baseline.

        Return how many judged cases that adds to the budget.
        """
        results = self._results
        for failed in self._pool.on_any_worker(
            lambda worker: results.excuses.check(Rerunner(worker))
        ):
            results.record([failed.case], [Outcome(failed.case.traits, failed.failure)])
            if failed.failure.kind not in FATAL:
                self.ran.put([failed.case])
        # A bug that needs earlier calls is met again only after those.
        sources = (excuse.source for excuse in results.excuses.all)
        findings = {source.case_id: source for source in sources if isinstance(source, Finding)}
        cases = [
            Case.from_id(case_id)
            for finding in findings.values()
            if finding.history
            for case_id in (*finding.history[-_LONGEST_HISTORY:], finding.case_id)
        ]
        cases = list(itertools.compress(cases, self._pool.call(Session.in_scope, cases)))
        self.run(Feed(cases), len(cases), to_count=False)
        return results.counts.judged - results.counts.known

    def runnable(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Yield the cases that the backend is likely to survive, aligned if it needs that."""
        cases = (aligned(case) if self._results.aligned else case for case in cases)
        return filter(self._results.may_run, cases)

    def _round(self, feed: Feed, wanted: int, to_count: bool, deadline: float) -> bool:
        """Judge cases until a worker dies or an op is stopped. Return whether any batch ran."""
        sent: deque[list[Case]] = deque()  # the batches whose outcomes are not yet recorded

        def batches() -> Iterator[list[Case]]:
            for batch in in_batches(itertools.islice(self.runnable(feed), wanted), wanted):
                sent.append(batch)
                yield batch
                if has_passed(deadline):
                    return

        too_late: list[Case] = []
        recorded = False
        death = None
        with closing(self._pool.map(partial(self._judge, deadline=deadline), batches())) as answers:
            for result in answers:
                batch = sent.popleft()
                recorded = True
                if isinstance(result, Failed):
                    death = result
                    sent.appendleft(batch[result.index + 1 :])
                    break
                if len(result) < len(batch):
                    too_late += batch[len(result) :]
                    batch = batch[: len(result)]
                stopped = len(self._results.stopped)
                self._results.record(batch, result)
                if self._unsettled_deaths:
                    for case in batch:
                        # A case that crashed earlier but not on this retry is a flaky crash.
                        if flaky := self._unsettled_deaths.pop(id(case), None):
                            self._results.unexplained.append(flaky)
                self._on_progress()
                self.ran.put(batch if to_count else ())
                if len(self._results.stopped) > stopped:
                    break
        feed.put_back([*too_late, *(case for batch in sent for case in batch)])
        if death:
            # The outcomes of the cases before the fatal one were lost with the worker.
            self.run(Feed(death.batch[: death.index]), death.index, to_count=to_count)
            self._unsettled_deaths.pop(id(death.case), None)
            if not handle_death(death, self._pool, self._results):
                feed.put_back([death.case])
        return recorded

    def _judge(
        self, worker: Worker, batch: Sequence[Case], deadline: float
    ) -> list[Outcome] | Failed:
        """Return the outcomes of a batch, or the failure of the case that killed the worker."""
        try:
            outcomes = worker.call(outcomes_with, batch, self._results.excuses.keys(), deadline)
        except Died as death:
            failed = self._unsettled_deaths[id(batch[death.index])] = Failed.of(death, batch)
            return failed
        except StoppedInACall as stop:
            if stop.seconds >= _LONG_CALL:
                case = batch[stop.index]
                self._results.stopped[case.op] = (
                    f"the time ran out when {case.id} had run for {stop.seconds:.0f} s "
                    "(with a --timeout below that, a hang is a finding)"
                )
            raise
        # The checks below would repeat a very large case with no limit.
        if batch[-1].needs_limits or len(outcomes) < len(batch):
            return outcomes
        self._results.by_op[batch[0].op].note_growth(worker.growth, batch)
        if self._spoil_watch:
            self._spoil_watch.check(worker, batch, outcomes)
        return outcomes
