"""Carries out a plan: judge, count, search, and diagnose the failures."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path

from ...backends import Unavailable
from ...backends.discovery import LoadError
from ...reports.record import NO_COVERAGE, Result
from ..diagnosis.failures import Failed
from ..execution.launcher import Launcher
from ..execution.session import Died, Job, Session
from ..execution.worker_pool import WorkerPool
from ..ops.case import Case
from ..probes import Sources
from ..probes.sources import NO_SOURCES
from .branch_search import BranchSearch
from .coverage_run import CoverageRun
from .diagnosing import examine_bugs, locate_causes, trace_failures
from .dispatch import Dispatcher
from .excuses import Excuses
from .judging import Judging
from .last_checks import bypassing_ops, held_kinds, leaks
from .plan import Plan, Progress, no_progress
from .report import Report
from .restart import Restart
from .result_builder import ResultBuilder
from .run_results import RunResults


def execute(
    plan: Plan,
    out: Report | None = None,
    progress: Progress = no_progress,
    on_first_failure: Callable[[Failed], None] | None = None,
) -> Result:
    """Raises LoadError if the backend does not load. `out` is kept up to date on the way."""
    if out:
        out.next_backend()
    builder = ResultBuilder(plan)
    observer = _Observer(out, progress, on_first_failure)
    job = plan.job
    signs: list[str] = []
    while True:
        try:
            with ExitStack() as resources:
                _Attempt(plan, job, builder, observer, resources).run(signs)
        except Restart as restart:
            job = replace(job, **restart.checks)
            signs += restart.signs
            builder = ResultBuilder(plan, builder.start)
            continue
        except Unavailable as error:
            builder.result.shortfalls.append(f"unavailable: {error}")
            builder.result.unavailable = True
        except Died as death:
            builder.result.shortfalls.append(f"the run ended, as between two cases {death}")
        except KeyboardInterrupt:
            builder.result.shortfalls.append("the run was interrupted")
            builder.result.interrupted = True
        result = builder.finish()
        if out:
            out.write(result)
        return result


class _Observer:
    """Tells the user how the run is going."""

    def __init__(
        self,
        out: Report | None,
        progress: Progress,
        on_first_failure: Callable[[Failed], None] | None,
    ) -> None:
        self.out = out
        self._progress = progress
        self._on_first_failure = on_first_failure

    def update(self, stage: str, budget: int, results: RunResults, builder: ResultBuilder) -> None:
        counts = results.counts
        self._progress(stage, counts.judged, budget)
        if results.first_failure and self._on_first_failure:
            self._on_first_failure(results.first_failure)
            self._on_first_failure = None
        if self.out and counts.judged and self.out.is_due(bool(counts.failed)):
            self.out.write(builder.so_far())


class _Attempt:
    """One go at a run. A sign of a fault that needs stricter checks raises Restart."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        builder: ResultBuilder,
        observer: _Observer,
        resources: ExitStack,
    ) -> None:
        self._plan = plan
        self._builder = builder
        self._observer = observer
        self._resources = resources
        self._stage = "starting"
        self._launcher = resources.enter_context(closing(Launcher()))
        self._pool = resources.enter_context(WorkerPool(job, job.settings.workers, self._launcher))
        self._results = self._start()
        self._declared = self._results.declared
        self._processes = min(job.settings.workers, 1 if self._declared.exclusive else 1 << 16)
        self._dispatcher = Dispatcher(self._pool, self._results, self._report_progress)
        resources.enter_context(closing(self._dispatcher.ran))
        self._judging = Judging(self._pool, self._dispatcher, self._results, self._begin)

    def _start(self) -> RunResults:
        plan, pool, out = self._plan, self._pool, self._observer.out
        pool.warm_up()
        if out:
            out.warm_up()
        declared = plan.declaration(pool.call(Session.declaration))
        if declared.exclusive:
            pool.keep_one()
        old_findings = plan.baseline.result_for(declared.name).findings if plan.baseline else []
        self._builder.declare(declared)
        if out:
            out.claim(declared.name)
        environment = pool.call(Session.environment)
        self._builder.result.shortfalls += pool.call(Session.misplaced)
        plan.files.use(*pool.call(Session.files))
        pool.prepare_others(lambda worker: worker.call(Session.environment))
        results = RunResults(declared, Excuses(plan.known, old_findings, declared), plan.settings)
        self._builder.begin(results, environment, pool.job.canary)
        return results

    def run(self, signs: Sequence[str]) -> None:
        """`signs` are the faults that earlier attempts saw."""
        pool, results, result = self._pool, self._results, self._builder.result
        self._judging.judge_first_part(self._builder.layers, result.max_cases)
        self._note_files()
        counter = self._counter()
        with self._counting(counter):
            found = self._search(counter)
        self._judging.judge_the_rest(itertools.chain.from_iterable(found))
        with self._counting(counter):
            result.coverage = counter.coverage.files()
            result.uncounted = counter.uncounted

        self._note_files()
        for leak in leaks(pool, results):
            results.add_leak(leak)
        self._begin("shrinking")
        trace_failures(pool, results)
        with self._counting(counter):
            locate_causes(counter, results)
            if not results.counts.failed:
                results.unexplained += counter.unexplained()
        self._begin("testing the findings")
        examine_bugs(pool, results)

        # Last of all, since a launch that is left out may spoil the backend's state.
        self._builder.note_kernels(held_kinds(pool, results), results.kernels)
        if not pool.job.knocks_out and (ops := bypassing_ops(pool, results, self._processes)):
            raise Restart(knocks_out=ops)
        pool.rest()
        if pool.closing_failure:
            self._builder.add_closing(pool.closing_failure)
        if not (results.counts.failed or results.counts.known):
            result.shortfalls += [f"{sign}; it did not recur" for sign in signs]

    def _note_files(self) -> None:
        """Cases may have loaded more, and run more in emulation."""
        for found in self._pool.each_alive(lambda worker: worker.call(Session.files)):
            self._plan.files.use(*found)
        for sentences in self._pool.each_alive(lambda worker: worker.call(Session.emulated)):
            self._builder.note_emulation(sentences)

    def _counter(self) -> CoverageRun:
        pool, result = self._pool, self._builder.result
        sources = Sources(Path.cwd(), ())
        if not pool.job.settings.no_coverage:
            pool.call(Session.declaration)  # so that at least one worker is alive
            found = pool.each_alive(lambda worker: worker.call(Session.sources))
            sources = reduce(Sources.union, found)
        result.adapter_only = sources.adapter_only
        if not sources.files:
            result.unmeasured = NO_SOURCES if sources.listed else NO_COVERAGE
        backend = self._plan.target.for_workers() if sources.measurable else pool.job.backend
        job = replace(pool.job, backend=backend)
        counter = CoverageRun(job, sources, self._processes, self._launcher)
        self._resources.enter_context(counter.pool)
        return counter

    @contextmanager
    def _counting(self, counter: CoverageRun) -> Iterator[None]:
        """Count what has been judged. Inside, the counting workers have the backend."""
        self._begin("counting branches")
        if self._declared.exclusive:
            self._pool.rest()
        counter.count_judged(self._dispatcher.ran)
        yield
        if self._declared.exclusive:
            counter.pool.rest()

    def _search(self, counter: CoverageRun) -> Iterator[Sequence[Case]]:
        def in_scope(cases: Sequence[Case]) -> list[Case]:
            cases = list(self._dispatcher.runnable(cases))
            return list(itertools.compress(cases, self._pool.call(Session.in_scope, cases)))

        self._begin("searching")
        settings = self._plan.settings
        search = BranchSearch(counter, self._judging.anchors, in_scope, settings.seed)
        self._resources.enter_context(closing(search.tried))
        if counter.working and settings.search:
            try:
                self._builder.result.searched = search.run(self._judging.room_for_search)
            except (LoadError, Unavailable, Died) as error:
                counter.give_up(error)
        return search.tried.take()

    def _begin(self, stage: str) -> None:
        self._stage = stage
        self._report_progress()

    def _report_progress(self) -> None:
        self._observer.update(self._stage, self._judging.budget, self._results, self._builder)
