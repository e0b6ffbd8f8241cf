"""Hands cases to the workers, books the outcomes, and goes on after a case that kills a worker.

Outcomes are booked in the order of the cases, and whatever ran ahead of a death is run again. So
the result is the same for any number of workers.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from ..reports.record import Counts
from .batches import Feed, in_batches
from .case import Case
from .crew import Crew
from .examiner import Examiner
from .known import Entry
from .ledger import Failed, Ledger
from .memory import ends_at_guard
from .scope import Declaration
from .session import Outcome, Session
from .spool import Spool
from .triage import Cause, Triage
from .workers import Died, Worker

_MOST_DEATHS = {"crash": 6, "timeout": 2}  # for each op
_MOST_DEAD_OPS = 3  # before a backend that has passed nothing is given up
_HOPELESS_AFTER = 300
_MOST_STALLS = 2  # timeouts that do not come back, and are forgiven


class Sweep:
    def __init__(
        self,
        crew: Crew,
        declared: Declaration,
        known: Sequence[Entry],
        on_progress: Callable[[int], None],
    ) -> None:
        self.ledgers = {op: Ledger(op, declared) for op in declared.ops}
        self.deviations = [(entry, entry.record()) for entry in known if entry.op in self.ledgers]
        self.fatal: dict[str, list[Cause]] = {op: [] for op in declared.ops}
        self.stopped: dict[str, str] = {}  # why an op was not given its whole budget
        self.aligned = False  # whether the backend needs arrays on a vector's boundary
        self.ran = Spool()
        self.on_outcome: Callable[[Case, str, Outcome], None] | None = None  # told the status too
        self._crew, self._declared, self._on_progress = crew, declared, on_progress
        self._known = known
        self._stalls = 0

    @property
    def counts(self) -> Counts:
        return sum((ledger.counts for ledger in self.ledgers.values()), Counts())

    def causes(self, worker: Worker, op: str) -> list[Cause]:
        """Of all the op's failures, the commonest first."""
        triage = self._triage(op, worker)
        causes = [*triage.merged(self.fatal[op]), *triage.causes(self.ledgers[op].failures)]
        return sorted(causes, key=lambda cause: -len(cause.members))

    def _triage(self, op: str, worker: Worker) -> Triage:
        return Triage(self.ledgers[op], self._declared, Examiner(worker, self._known))

    def run(self, feed: Feed, wanted: int, op: str | None = None, spool: bool = True) -> int:
        """Judge up to `wanted` cases, or until `op` is stopped. Returns how many were judged."""
        start = self.counts.judged
        while (left := wanted - self.counts.judged + start) > 0 and op not in self.stopped:
            if not self._round(feed, left, op, spool):
                break
        return self.counts.judged - start

    def run_witnesses(self) -> None:
        """An entry whose witness no longer fails as it says is stale."""
        for entry, record in self.deviations:
            result = self._crew.one(lambda worker: _judge(worker, [entry.witness]))  # noqa: B023
            failure = result.failure if isinstance(result, Died) else result[0].failure
            traits = entry.witness.traits
            record.stale = failure is None
            if failure and entry.covers(entry.witness, traits, failure.kind):
                self.ledgers[entry.op].add("known", [traits])
                record.cases += 1
            elif failure:
                self._book([entry.witness], [Outcome(traits, failure)])

    def is_open(self, case: Case) -> bool:
        """False for a case that is likely to kill a worker for a cause that is known by now."""
        if case.op in self.stopped or any(
            cause.needs and cause.needs <= case.traits for cause in self.fatal[case.op]
        ):
            return False
        lethal = (entry for entry, record in self.deviations if entry.is_fatal and not record.stale)
        return not any(one.op == case.op and one.applies_to(case, case.traits) for one in lethal)

    def _round(self, feed: Feed, wanted: int, op: str | None, spool: bool) -> bool:
        """Whether there may be more to do."""
        sent: deque[list[Case]] = deque()

        def batches() -> Iterator[list[Case]]:
            cases = itertools.islice(filter(self.is_open, feed), wanted)
            for batch in in_batches(map(self.placed, cases)):
                sent.append(batch)
                yield batch

        booked, death = False, None
        with closing(self._crew.map(_judge, batches())) as results:
            for result in results:
                batch, booked = sent.popleft(), True
                if isinstance(result, Died):
                    death = Failed(
                        batch[result.index], result.failure, frozenset(), batch, result.index
                    )
                    sent.appendleft(batch[: result.index] + batch[result.index + 1 :])
                    break
                stopped = len(self.stopped)
                self._book(batch, result)
                self.ran.put(batch if spool else ())
                if len(self.stopped) > stopped:
                    break
        feed.put_back([case for batch in sent for case in batch])
        if death:
            self._survive(replace(death, traits=death.case.traits), feed)
        return booked

    def placed(self, case: Case) -> Case:
        return replace(case, seed=case.seed | 1) if self.aligned and ends_at_guard(case) else case

    def _book(self, batch: Sequence[Case], outcomes: Sequence[Outcome]) -> None:
        groups = defaultdict(list)
        for index, (case, (traits, failure, refusal)) in enumerate(
            zip(batch, outcomes, strict=True)
        ):
            status = "passed"
            if refusal is not None:
                status = "unsupported"
                self.ledgers[case.op].keep_refusal(refusal)
            elif failure and self._excuse(case, traits, failure.kind):
                status = "known"
            elif failure:
                status = "failed"
                self.ledgers[case.op].keep_failure(Failed(case, failure, traits, batch, index))
            else:
                self.ledgers[case.op].keep_pass(case)
            groups[case.op, status].append(traits)
            if self.on_outcome:
                self.on_outcome(case, status, outcomes[index])
        for (op, status), cases in groups.items():
            self.ledgers[op].add(status, cases)
            counts = self.ledgers[op].counts
            # The more that pass, the longer it goes on: a second cause may show among those.
            if counts.failed >= (_HOPELESS_AFTER + counts.passed * 4 if counts.passed else 50):
                self.stopped.setdefault(op, "most cases failed")
            if counts.unsupported >= _HOPELESS_AFTER * 3 and not counts.judged:
                self.stopped.setdefault(op, "every case was refused")
        self._on_progress(self.counts.judged)

    def _excuse(self, case: Case, traits: frozenset[str], kind: str) -> bool:
        for entry, record in self.deviations:
            if entry.covers(case, traits, kind):
                record.cases += 1
                return True
        return False

    def _survive(self, death: Failed, feed: Feed) -> None:
        op, kind = death.case.op, death.failure.kind
        if kind == "crash" and self._crew.one(lambda w: Examiner(w).needs_alignment(death.case)):
            self.aligned = True
            feed.put_back([death.case])
            return
        if self._excuse(death.case, death.traits, kind):
            self._book_death(death, "known")
            return
        # Kept at once, so that an interruption does not lose it.
        self.ledgers[op].keep_failure(death)
        cause = self._crew.one(lambda w: self._triage(op, w).investigate(death, [death], []))
        self.ledgers[op].failures.pop()
        if kind == "timeout" and not cause.reproduced and self._stalls < _MOST_STALLS:
            # The machine was busy, or the backend was filling a cache on disk.
            self._stalls += 1
            feed.put_back([death.case])
            return
        self._book_death(death, "failed")
        # What the simplest case has, every case may have, so it tells no cases apart.
        cause.needs = frozenset(filter(_is_feature(cause, self._declared), cause.needs))
        self.fatal[op].append(cause)

        hopeless = not (cause.needs or death.index or self.ledgers[op].counts.passed)
        if hopeless or sum(one.kind == kind for one in self.fatal[op]) >= _MOST_DEATHS[kind]:
            self.stopped[op] = "its cases kept killing the worker"
        if not self.counts.passed and len(self.stopped) >= _MOST_DEAD_OPS:
            self.stopped = dict.fromkeys(self.ledgers, "no op survived a case") | self.stopped

    def _book_death(self, death: Failed, status: str) -> None:
        self.ledgers[death.case.op].add(status, [death.traits])
        if self.on_outcome:
            self.on_outcome(death.case, status, Outcome(death.traits, death.failure))


def _is_feature(cause: Cause, declared: Declaration) -> Callable[[str], bool]:
    plainest = {*declared.dtypes_of(cause.case.op)[:1], *declared.layouts[:1]}
    plainest |= {f"{len(layout) - 2}d" for layout in declared.layouts[:1]}
    plainest.add(min(declared.profiles, key=lambda profile: len(profile.differences())).name)
    return lambda trait: trait not in plainest


def _judge(worker: Worker, batch: Sequence[Case]) -> list[Outcome] | Died:
    try:
        return worker.call(Session.outcomes, batch)
    except Died as death:
        return death
