"""One backend's run, from the plan to the result."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import reduce
from importlib import metadata

from ..backends import Unavailable
from ..reports.record import Finding, Result
from .case import Case
from .counting import Counter
from .crew import Crew
from .examiner import Examiner
from .known import Entry
from .levels import LEVELS
from .matrix import Survey
from .probes import Sources
from .reproducer import replay_command, script
from .scope import Declaration
from .session import Job, Session
from .settings import Settings
from .sweep import Feed, Sweep
from .target import Target
from .triage import Cause
from .verdict import decide, unjudged
from .workers import Worker

# What is being done, the cases judged so far, and the budget.
Progress = Callable[[str, int, int], None]

_MATRIX_SHARE = 0.8  # of the budget goes before the search, and what the search leaves after it
_MOST_DRAWN = 4  # times the budget, to make up for refused and skipped cases


class Run:
    def __init__(
        self,
        target: Target,
        settings: Settings,
        known: Sequence[Entry] = (),
        progress: Progress = lambda stage, done, total: None,
    ) -> None:
        self.target, self.settings, self._known, self._progress = target, settings, known, progress
        self.interrupted = False
        self._processes = settings.workers
        self._job = Job(target.for_workers() if self._processes else target.given, settings)
        self._result = Result(
            backend=target.given if isinstance(target.given, str) else str(target.given.name),
            verdict="incomplete",
            spec=target.spec or "",
            level=settings.level,
            seed=settings.seed,
            filters={key: list(names) for key, names in asdict(settings.filters).items() if names},
            options={key: str(value) for key, value in settings.options.items()},
        )
        self._sweep: Sweep | None = None
        self._counter: Counter | None = None
        self._findings: dict[str, list[Finding]] = {}
        self._stage, self._budget = "starting", 0

    def execute(self, on_name: Callable[[str], None] = lambda name: None) -> Result:
        """Raises LoadError if the backend does not load."""
        start, gaps = time.monotonic(), []
        try:
            with ExitStack() as self._resources:
                self._crew = self._resources.enter_context(Crew(self._job, self._processes))
                self._crew.warm_up()
                self._declare(self._crew.one(lambda worker: worker.call(Session.declaration)))
                on_name(self._result.backend)
                self._certify()
        except Unavailable as error:
            gaps.append(f"unavailable: {error}")
            self._result.unavailable = True
        except KeyboardInterrupt:
            gaps.append("the run was interrupted")
            self.interrupted = True
        self._result.seconds = round(time.monotonic() - start, 2)
        return self._conclude(gaps)

    def _declare(self, declared: Declaration) -> None:
        self._declared, result = declared, self._result
        if declared.exclusive:
            self._crew.keep_one()
            self._processes = min(self._processes, 1)
        result.backend = declared.name
        result.max_cases = min(
            filter(None, (declared.max_cases, self.settings.max_cases)), default=None
        )
        result.profiles = {profile.name: profile.differences() for profile in declared.profiles}

    def _certify(self) -> None:
        ops, crew = self._declared.ops, self._crew
        environment = crew.one(lambda worker: worker.call(Session.environment))
        self._result.environment = {"poolcert": _version(), **environment}
        sweep = self._sweep = Sweep(crew, self._declared, self._known, self._report)
        self._resources.enter_context(closing(sweep.ran))
        budgets = LEVELS[self.settings.level].budgets(ops, self._result.max_cases)
        self._budget = sum(budgets.values())

        self._begin("planning")
        surveys = crew.map(lambda worker, op: worker.call(Session.survey, op), ops)
        feeds = {
            op: Feed(self._matrix(op, survey, budgets[op]))
            for op, survey in zip(ops, surveys, strict=True)
        }
        sweep.run_witnesses()
        for op in ops:
            self._begin(op)
            budgets[op] -= sweep.run(feeds[op], -int(-budgets[op] * _MATRIX_SHARE), op)

        self._count(sweep)
        for number, op in enumerate(ops):
            self._begin(op)
            left, shares = self._budget - sweep.counts.judged, sum(budgets[o] for o in ops[number:])
            sweep.run(feeds[op], min(budgets[op], left * budgets[op] // max(shares, 1)), op)
        self._count(sweep)

        self._begin("shrinking")
        self._findings.update(zip(ops, crew.map(self._findings_of, ops), strict=True))

    def _matrix(self, op: str, survey: Survey, budget: int) -> Iterator[Case]:
        assert self._sweep is not None
        self._sweep.ledgers[op].out_of_scope = survey.out_of_scope
        parts = self._crew.map(
            lambda worker, part: worker.call(Session.part, op, part, survey.anchors), survey.parts()
        )
        cases = itertools.chain(_consumed(survey.opening), itertools.chain.from_iterable(parts))
        return itertools.islice(cases, _MOST_DRAWN * budget + 1_000)

    def _count(self, sweep: Sweep) -> None:
        self._begin("counting branches")
        if self._counter is None:
            self._crew.one(lambda worker: worker.call(Session.declaration))
            found = self._crew.each_alive(lambda worker: worker.call(Session.sources))
            sources = reduce(Sources.union, found)
            self._result.adapter_only = sources.adapter_only
            job = (
                replace(self._job, backend=self.target.for_workers())
                if sources.measurable
                else self._job
            )
            self._counter = Counter(job, sources, self._processes)
            self._resources.enter_context(self._counter.crew)
        if self._declared.exclusive:
            self._crew.rest()
        self._counter.count(sweep.ran.take())
        if self._declared.exclusive:
            self._counter.crew.rest()

    def _findings_of(self, worker: Worker, op: str) -> list[Finding]:
        assert self._sweep is not None
        triage, fatal = self._sweep.triage(op, worker), self._sweep.fatal[op]
        causes = [*triage.merged(fatal), *triage.causes(self._sweep.ledgers[op].failures)]
        causes.sort(key=lambda cause: -len(cause.members))
        return [self._with_reproducer(triage.finding(cause), cause) for cause in causes]

    def _with_reproducer(self, finding: Finding, cause: Cause) -> Finding:
        cases, settings = [*cause.history, cause.case], self.settings
        if self.target.spec:
            ids = [case.id for case in cases]
            finding.replay = replay_command(self.target.spec, settings.options, ids)
        backend = self.target.as_python()
        finding.script = script(finding, cases, backend, settings.options, settings.timeout)
        return finding

    def _conclude(self, gaps: list[str]) -> Result:
        result, sweep = self._result, self._sweep
        if sweep is not None:
            ledgers = sweep.ledgers.values()
            result.counts, result.ops = sweep.counts, [ledger.record() for ledger in ledgers]
            result.deviations = [record for _, record in sweep.deviations]
            traits = set().union(*(ledger.judged_traits() for ledger in ledgers))
            result.dtypes = [name for name in self._declared.dtypes if name in traits]
            result.layouts = [name for name in self._declared.layouts if name in traits]
            for op in sweep.ledgers:
                result.findings += self._findings[op] if op in self._findings else self._raw(op)
            if sweep.aligned:
                result.environment["alignment"] = "needs arrays that start on a vector's boundary"
            judged = [ledger.op for ledger in ledgers if ledger.counts.judged]
            gaps = gaps or list(unjudged(self._declared, self.settings.filters, judged, traits))
            gaps += [f"{op} was cut short: {why}" for op, why in sweep.stopped.items()]
        for number, finding in enumerate(result.findings, 1):
            finding.reproducer = f"findings/{number}.py"
        if self._counter is not None and not self.interrupted:
            result.coverage = self._counter.coverage.files()
        decide(result, gaps, self.settings.fail_under)
        return result

    def _raw(self, op: str) -> list[Finding]:
        """The findings of a run that ended before they could be shrunk."""
        assert self._sweep is not None
        causes, failures = list(self._sweep.fatal[op]), self._sweep.ledgers[op].failures
        if failures:
            smallest = min(failures, key=lambda one: one.case.work)
            finding = Examiner.unanswered(smallest.case, smallest.failure)
            causes.append(
                Cause(smallest.case, replace(finding, failing=len(failures)), finding.kind)
            )
        return [self._with_reproducer(cause.finding, cause) for cause in causes]

    def _begin(self, stage: str) -> None:
        self._stage = stage
        self._report(self._sweep.counts.judged if self._sweep else 0)

    def _report(self, judged: int) -> None:
        self._progress(self._stage, judged, self._budget)


def _consumed(cases: list[Case]) -> Iterator[Case]:
    """Empties the list as it goes, to free the memory."""
    cases.reverse()
    while cases:
        yield cases.pop()


def _version() -> str:
    try:
        return metadata.version("poolcert")
    except metadata.PackageNotFoundError:
        return "not installed"
