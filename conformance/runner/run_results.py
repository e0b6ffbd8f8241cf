"""What a run has seen so far, which every stage adds to and the result is built from.

A case's status is a field of `Counts`, such as "passed". An excuse is a known deviation or a
finding of the baseline.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from ...backends.errors import LoadError
from ...reports.record import Counts
from ..diagnosis.cause import Bug, Cause
from ..diagnosis.failures import Failed
from ..diagnosis.op_results import OpResults
from ..execution.failure import Failure
from ..execution.session import Outcome
from ..ops.case import Case
from ..ops.conditions import meets
from ..planning.declaration import Declaration
from ..planning.settings import Settings
from .excuses import Excuses

_MOST_CRASHES = 20  # for each op; an emulator or a board is slow to start
_MOST_COMPILE_FAILURES = 20  # enough for a shader with defines to have compiled with some of them
_MODELS_TRIED = 6  # A slow compiler is stopped once this many models have only fallen back.
_HOPELESS_AFTER = 300  # the scale of failures or refusals at which an op is stopped


class RunResults:
    """Each op's totals, the causes of its failures, and the ops that were stopped early."""

    def __init__(self, declared: Declaration, excuses: Excuses, settings: Settings) -> None:
        self.declared = declared
        self.excuses = excuses
        self.settings = settings
        self.by_op = {op: OpResults(op, declared) for op in declared.ops}
        # The causes that kill a worker, which are traced as soon as they are met.
        self.fatal: dict[str, list[Cause]] = {op: [] for op in declared.ops}
        self.traced: dict[str, list[Cause]] = {}  # all of an op's causes, once they are known
        self.bugs: list[Bug] | None = None  # once the causes are merged and examined
        self.leaks: list[Bug] = []
        self.stopped: dict[str, str] = {}  # why an op was not given its whole budget
        self.stopping_op: str | None = None  # the op at whose failure --fail-fast stopped them all
        self.is_cut_by_time = False  # whether a deadline has kept planned cases from running
        self.unexplained: list[Failed] = []  # deaths that could not be brought about again
        self.kernels: set[str] = set()  # the names of the kernels that ran
        self.first_failure: Failed | None = None
        self.aligned = False  # whether the backend needs arrays on a vector's boundary
        # If set, this is called with each case, its status and its outcome.
        self.on_outcome: Callable[[Case, str, Outcome], None] | None = None
        self._compile_failures: list[Failure] = []
        self._crashes: Counter[str] = Counter()
        self._run_failures: Counter[str] = Counter()  # the failures that fail the run, by op

    @property
    def counts(self) -> Counts:
        return sum((op_results.counts for op_results in self.by_op.values()), Counts())

    def may_run(self, case: Case) -> bool:
        """Return whether a case is selected, its op goes on, and it meets no known crash."""
        if not self.declared.is_selected(case):  # its values may have changed since it was planned
            return False
        triggers = (cause.trigger for cause in self.fatal[case.op] if cause.trigger)
        is_deadly = any(meets(case, when) for when in triggers) or self.excuses.holds_back(case)
        return not (case.op in self.stopped or is_deadly)

    def fails_the_run(self, failed: Failed) -> bool:
        """Return whether --fail-on includes this kind of failure."""
        kinds = self.settings.failing_kinds
        return not kinds or failed.failure.kind in kinds

    def record(self, batch: Sequence[Case], outcomes: Sequence[Outcome]) -> None:
        """Count a batch's outcomes, and stop any op that is not worth more cases."""
        groups = defaultdict(list)
        for index, (case, outcome) in enumerate(zip(batch, outcomes, strict=True)):
            case.learn_traits(outcome.traits)
            status = self._keep(batch, index, outcome)
            groups[case.op, status].append(outcome.traits)
            if self.on_outcome:
                self.on_outcome(case, status, outcome)
        for (op, status), cases in groups.items():
            self.by_op[op].add(status, cases)
        for op, _ in groups:
            counts = self.by_op[op].counts
            if why := _why_hopeless(counts, self._run_failures[op], self.settings.repeats):
                self.stopped.setdefault(op, why)

    def require_shaders_to_compile(self) -> None:
        """Raise LoadError for a shader that has compiled in no case, as there is nothing to judge.

        A shader that fails only with some defines is a finding.
        """
        for failure in self._compile_failures:
            if failure.uncompiled not in self.kernels:
                raise LoadError(failure.message)

    def record_death(self, death: Failed, status: str) -> None:
        self.by_op[death.case.op].add(status, [death.case.traits])
        if self.on_outcome:
            self.on_outcome(death.case, status, Outcome(death.case.traits, death.failure))

    def excuse(self, failed: Failed) -> str | None:
        """Return the status of a failure that an excuse covers, or None if none does."""
        if (excuse := self.excuses.take(failed)) is None:
            return None
        if excuse.is_known:
            return "known"
        # The slice is this failure, or empty once the excuse keeps no more.
        self.by_op[failed.case.op].set_aside += excuse.failures[excuse.count - 1 :]
        return "failed"

    def note_new_failure(self, failed: Failed) -> None:
        """Note a failure that nothing excuses, which may stop its op or, with --fail-fast, all."""
        op = failed.case.op
        self._crashes[op] += failed.failure.kind == "crash"
        if self._crashes[op] >= _MOST_CRASHES:
            self.stopped.setdefault(op, "its cases kept killing the process")
        if self.fails_the_run(failed):
            self.first_failure = self.first_failure or failed
            self._run_failures[op] += 1
            if self.settings.fail_fast and not self.excuses.may_cover_once_traced(op):
                self.stopping_op = self.stopping_op or op
                self.stopped = dict.fromkeys(self.by_op, "--fail-fast stops at the first finding")

    def add_leak(self, leak: Failed) -> None:
        excuse = self.excuses.take(leak)
        if not (excuse and excuse.is_known):
            cause = Cause(leak, leak)
            self.leaks.append(Bug([cause], signatures=[cause.signature], is_old=bool(excuse)))

    def _keep(self, batch: Sequence[Case], index: int, outcome: Outcome) -> str:
        """Keep what a report needs of one case, and return its status."""
        case = batch[index]
        op_results = self.by_op[case.op]
        self.kernels |= outcome.kernels
        op_results.most_blocks = max(op_results.most_blocks, outcome.blocks)
        if outcome.is_over_limit and outcome.refusal:
            op_results.keep_not_judged(outcome.refusal)
            return "over_limit"
        if outcome.refusal is not None:
            op_results.keep_refusal(outcome.refusal)
            return "unsupported"
        if outcome.failure is None:
            # A fallback's answer is no pass, but it does show where a fault is absent.
            op_results.keep_pass(case)
            if outcome.fallback:
                op_results.keep_fallback(case, outcome.fallback.reason)
                if outcome.fallback.is_for_good:
                    self.stopped.setdefault(case.op, outcome.fallback.reason)
                return "fell_back"
            if outcome.is_kernels_pass:
                op_results.keep_launch(case)
            return "passed"
        failed = Failed(case, outcome.failure, batch, index)
        if status := self.excuse(failed):
            return status
        if outcome.failure.uncompiled:
            self._compile_failures.append(outcome.failure)
            if len(self._compile_failures) == _MOST_COMPILE_FAILURES:
                self.require_shaders_to_compile()
        op_results.keep_failure(failed)
        self.note_new_failure(failed)
        return "failed"


def _why_hopeless(counts: Counts, failed: int, repeats: int | None) -> str | None:
    """Return why an op should get no more cases, or None if it should go on."""
    # The more cases pass, the longer the op goes on, since a second bug may show among such cases.
    if failed >= (_HOPELESS_AFTER + counts.passed * 4 if counts.passed else 50):
        return "most cases failed"
    if counts.unsupported >= _HOPELESS_AFTER * 3 and not counts.judged:
        return "every case was refused"
    # Only a backend that is slow to compile gets repeats, and it cannot be searched for long.
    if repeats and counts.fell_back >= _MODELS_TRIED * repeats and not counts.judged:
        return "every case fell back"
    if counts.over_limit >= _HOPELESS_AFTER * 3 and not counts.judged:
        return "every case met a limit"
    return None
