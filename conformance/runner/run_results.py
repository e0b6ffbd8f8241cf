"""What has been judged so far: each op's results, the known deviations, and the ops given up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from ...reports.record import Counts
from ..diagnosis.cause import Cause
from ..diagnosis.known_deviations import Entry
from ..diagnosis.op_results import Failed, OpResults
from ..execution.session import Outcome
from ..ops.case import Case
from ..planning.declaration import Declaration

_MOST_RESTARTS = 20  # for each op; an emulator or a board is slow to start
_HOPELESS_AFTER = 300


class RunResults:
    def __init__(self, declared: Declaration, known: Sequence[Entry], fail_fast: bool) -> None:
        self.declared, self.known, self._fail_fast = declared, known, fail_fast
        self._restarts: Counter[str] = Counter()
        self.by_op = {op: OpResults(op, declared) for op in declared.ops}
        self.deviations = [(entry, entry.record()) for entry in known if entry.op in self.by_op]
        self.fatal: dict[str, list[Cause]] = {op: [] for op in declared.ops}
        self.stopped: dict[str, str] = {}  # why an op was not given its whole budget
        self.unexplained: list[Failed] = []  # deaths that could not be brought about again
        self.kernels: set[str] = set()  # the names of those that ran
        self.first_failure: Failed | None = None
        self.aligned = False  # whether the backend needs arrays on a vector's boundary
        self.on_outcome: Callable[[Case, str, Outcome], None] | None = None  # told the status too

    @property
    def counts(self) -> Counts:
        return sum((one.counts for one in self.by_op.values()), Counts())

    def is_open(self, case: Case) -> bool:
        """False for a case that is likely to kill a worker for a cause that is known by now."""
        if not self.declared.is_selected(case):  # its values may have changed since it was planned
            return False
        if case.op in self.stopped or any(
            cause.needs and cause.needs <= case.traits for cause in self.fatal[case.op]
        ):
            return False
        lethal = (entry for entry, record in self.deviations if entry.is_fatal and not record.stale)
        return not any(one.op == case.op and one.applies_to(case, case.traits) for one in lethal)

    def record(self, batch: Sequence[Case], outcomes: Sequence[Outcome]) -> None:
        groups = defaultdict(list)
        for index, (case, outcome) in enumerate(zip(batch, outcomes, strict=True)):
            status = self._keep(batch, index, outcome)
            groups[case.op, status].append(outcome.traits)
            if self.on_outcome:
                self.on_outcome(case, status, outcome)
        for (op, status), cases in groups.items():
            self._add(op, status, cases)
        for op, _ in groups:
            if why := _why_hopeless(self.by_op[op].counts):
                self.stopped.setdefault(op, why)

    def record_death(self, death: Failed, status: str) -> None:
        self.first_failure = self.first_failure or (death if status == "failed" else None)
        self._add(death.case.op, status, [death.traits])
        if self.on_outcome:
            self.on_outcome(death.case, status, Outcome(death.traits, death.failure))

    def excuse(self, case: Case, traits: frozenset[str], kind: str) -> bool:
        """Whether a known deviation covers this failure. If so, it is counted there."""
        for entry, record in self.deviations:
            if entry.covers(case, traits, kind):
                record.cases += 1
                return True
        return False

    def _add(self, op: str, status: str, cases: Sequence[frozenset[str]]) -> None:
        self.by_op[op].add(status, cases)
        if status == "failed" and self._fail_fast:
            self.stopped = dict.fromkeys(self.by_op, "--fail-fast stops at the first finding")

    def _keep(self, batch: Sequence[Case], index: int, outcome: Outcome) -> str:
        """Keep what a report needs of one case, and return its status."""
        case = batch[index]
        traits, failure, refusal, *_ = outcome
        op_results = self.by_op[case.op]
        self.kernels |= outcome.kernels
        op_results.most_blocks = max(op_results.most_blocks, outcome.blocks)
        if refusal is not None:
            op_results.keep_refusal(refusal)
            return "unsupported"
        if failure is None:
            # A fallback's answer is no pass, but it does show where a fault is absent.
            op_results.keep_pass(case, traits)
            if outcome.fallback:
                op_results.keep_fallback(case, outcome.fallback.reason)
                if outcome.fallback.is_for_good:
                    self.stopped.setdefault(case.op, outcome.fallback.reason)
                return "fell_back"
            if outcome.is_kernels_pass:
                op_results.keep_launch(case)
            return "passed"
        if self.excuse(case, traits, failure.kind):
            return "known"
        op_results.keep_failure(failed := Failed(case, failure, traits, batch, index))
        self.first_failure = self.first_failure or failed
        self._restarts[case.op] += failure.kind == "crash"
        if self._restarts[case.op] >= _MOST_RESTARTS:
            self.stopped.setdefault(case.op, "its cases kept killing the program")
        return "failed"


def _why_hopeless(counts: Counts) -> str | None:
    # The more that pass, the longer it goes on: a second cause may show among those.
    if counts.failed >= (_HOPELESS_AFTER + counts.passed * 4 if counts.passed else 50):
        return "most cases failed"
    if counts.unsupported >= _HOPELESS_AFTER * 3 and not counts.judged:
        return "every case was refused"
    return None
