"""Sends batches of cases to the workers, and records their outcomes.

Outcomes are recorded in the order of the cases, and whatever ran ahead of a death is run again. So
the result is the same for any number of workers.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from ..diagnosis.op_results import Failed
from ..execution.guarded_memory import aligned
from ..execution.session import Died, Outcome, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..ops.case import Case
from .crash_recovery import CrashRecovery
from .queues import Feed, Judged, in_batches
from .restart import SpoilWatch
from .run_results import RunResults


class Dispatcher:
    def __init__(
        self, pool: WorkerPool, results: RunResults, on_progress: Callable[[], None]
    ) -> None:
        self.ran = Judged()
        self._pool, self._results, self._on_progress = pool, results, on_progress
        self._recovery = CrashRecovery(pool, results)
        self._spoil_watch = None if pool.job.canary else SpoilWatch()
        self._dropped: dict[int, Failed] = {}  # deaths not yet settled, by their case's identity

    def run(self, feed: Feed, wanted: int, op: str | None = None, to_count: bool = True) -> int:
        """Judge up to `wanted` cases, or until `op` is stopped. Returns how many were judged."""
        results = self._results
        start = results.counts.judged
        while (left := wanted - results.counts.judged + start) > 0 and op not in results.stopped:
            if not self._round(feed, left, to_count):
                break
        return results.counts.judged - start

    def run_witnesses(self) -> None:
        """An entry whose witness no longer fails as it says is stale."""
        for entry, record in self._results.deviations:
            if not self._results.declared.is_selected(entry.witness):
                continue
            result = self._pool.one(lambda worker: self._judge(worker, entry.witnesses))  # noqa: B023
            outcomes = [result] if isinstance(result, Failed) else result
            failure = next((one.failure for one in outcomes if one.failure), None)
            traits = entry.witness.traits
            record.stale = failure is None
            if failure and entry.covers(entry.witness, traits, failure.kind):
                self._results.by_op[entry.op].add("known", [traits])
                record.cases += 1
            elif failure:
                self._results.record([entry.witness], [Outcome(traits, failure)])

    def runnable(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Those that the backend is likely to survive, placed in memory as it needs them."""
        cases = (aligned(case) if self._results.aligned else case for case in cases)
        return filter(self._results.is_open, cases)

    def _round(self, feed: Feed, wanted: int, to_count: bool) -> bool:
        """Whether there may be more to do."""
        sent: deque[list[Case]] = deque()

        def batches() -> Iterator[list[Case]]:
            for batch in in_batches(itertools.islice(self.runnable(feed), wanted), wanted):
                sent.append(batch)
                yield batch

        recorded, death = False, None
        with closing(self._pool.map(self._judge, batches())) as answers:
            for result in answers:
                batch, recorded = sent.popleft(), True
                if isinstance(result, Failed):
                    death = result
                    sent.appendleft(batch[result.index + 1 :])
                    break
                stopped = len(self._results.stopped)
                self._results.record(batch, result)
                for case in batch if self._dropped else ():
                    # It ran ahead of another death and died, and now it has not.
                    if lost := self._dropped.pop(id(case), None):
                        self._results.unexplained.append(lost)
                self._on_progress()
                self.ran.put(batch if to_count else ())
                if len(self._results.stopped) > stopped:
                    break
        feed.put_back([case for batch in sent for case in batch])
        if death:
            # These died with the worker, and show what it does survive.
            self.run(Feed(death.batch[: death.index]), death.index, to_count=to_count)
            self._dropped.pop(id(death.case), None)
            if not self._recovery.settle(death):
                feed.put_back([death.case])
        return recorded

    def _judge(self, worker: Worker, batch: Sequence[Case]) -> list[Outcome] | Failed:
        try:
            outcomes = worker.call(Session.outcomes, batch)
        except Died as death:
            failed = self._dropped[id(batch[death.index])] = Failed.of(death, batch)
            return failed
        self._results.by_op[batch[0].op].note_growth(worker.growth, batch)
        if self._spoil_watch:
            self._spoil_watch.check(worker, batch, outcomes)
        return outcomes
