"""Carries out a plan: judges cases, counts branches, searches for more, and diagnoses failures.

To judge a case is to compare the backend's answer with the reference. To count it is to run it
again on instrumented code, in workers of their own.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path

from ...backends import Unavailable
from ...backends.discovery import LoadError
from ...reports.record import NO_COVERAGE, Result
from ..diagnosis.failures import Failed
from ..display.standalone_script import standalone_script
from ..execution.launcher import Launcher
from ..execution.session import Died, Session
from ..execution.worker_pool import WorkerPool
from ..ops.case import Case
from ..planning.deadlines import OutOfTime, has_passed
from ..probes import Sources
from ..probes.files_read import files_read, may_have_read_unseen_files
from ..probes.sources import NO_SOURCES
from .branch_search import BranchSearch
from .coverage_run import CoverageRun
from .diagnosing import examine_bugs, locate_causes, trace_failures
from .dispatch import Dispatcher
from .excuses import Excuses
from .judging import Judging
from .last_checks import find_leaks, ops_that_bypass_their_kernel, reachable_kernels
from .plan import Plan, Progress, no_progress
from .report import Report
from .restart import Restart
from .result_builder import ResultBuilder
from .run_results import RunResults
from .settling import settled

# With --time, the share of the time left that each stage may take.
_FOR_JUDGING = 0.6
_FOR_COUNTING = 0.35
_FOR_THE_SEARCH = 0.2
_FOR_THE_REST = 0.25
_FOR_TRACING = 0.5
_FOR_EXAMINING = 0.6
# The counting workers are stopped at this share, since the verdict must not wait for their build.
_MOST_FOR_COUNTERS = 0.6
# These replace _FOR_COUNTING and _MOST_FOR_COUNTERS under --fail-under, while no case has failed.
_FOR_NEEDED_COUNTS = (0.75, 0.9)


def execute(
    plan: Plan,
    out: Report | None = None,
    progress: Progress = no_progress,
    on_first_failure: Callable[[Failed], None] | None = None,
) -> Result:
    """Run a plan and return its result, which is also written to `out` from time to time.

    The run starts again with stricter checks whenever a stage raises Restart. Raise LoadError if
    the backend does not load.
    """
    if out:
        out.next_backend()
    builder = ResultBuilder(plan)
    observer = _Observer(out, progress, on_first_failure)
    earlier_faults: list[str] = []
    while True:
        try:
            with ExitStack() as resources:
                launcher = plan.launcher or resources.enter_context(closing(Launcher()))
                pool = resources.enter_context(
                    WorkerPool(plan.job, plan.settings.workers, launcher)
                )
                _load(plan, pool, builder, out)
                if plan.job.lacked is None:
                    plan = settled(plan, pool, observer.note_stage)
                builder = ResultBuilder(plan)
                _Attempt(plan, pool, launcher, builder, observer, resources).run(earlier_faults)
        except Restart as restart:
            plan = replace(plan, job=replace(plan.job, **restart.checks))
            earlier_faults += restart.faults
            builder = ResultBuilder(plan)
            continue
        except Unavailable as error:
            builder.result.shortfalls.append(f"unavailable: {error}")
            builder.result.unavailable = True
        except Died as death:
            builder.result.shortfalls.append(f"the run ended, as between two cases {death}")
        except OutOfTime:
            builder.result.shortfalls.append(f"--time ran out, at this stage: {observer.stage}")
            builder.result.is_cut_by_time = True
        except KeyboardInterrupt:
            builder.result.shortfalls.append("the run was interrupted")
            builder.result.interrupted = True
        result = builder.finish()
        if out:
            out.write(result)
        return result


def _load(plan: Plan, pool: WorkerPool, builder: ResultBuilder, out: Report | None) -> None:
    """Start the workers, and have one of them load the backend and make its instance."""
    pool.warm_up()
    if out:
        out.warm_up()
    declared = plan.declaration(pool.call(Session.declaration))
    if declared.exclusive:
        pool.keep_one()
    builder.declare(declared)  # for the result of a backend that turns out to be unavailable
    if out:
        out.claim(declared.name)
    pool.call(Session.environment)
    pool.prepare_others(lambda worker: worker.call(Session.environment))


def _files_read(session: Session) -> set[Path] | None:
    return None if may_have_read_unseen_files() else files_read()


class _Observer:
    """Tells the user how the run is going."""

    def __init__(
        self,
        out: Report | None,
        progress: Progress,
        on_first_failure: Callable[[Failed], None] | None,
    ) -> None:
        self.out = out
        self.progress = progress
        self.stage = "starting"
        self._on_first_failure = on_first_failure

    def note_stage(self, stage: str, done: int, total: int) -> None:
        self.stage = stage
        self.progress(stage, done, total)

    def update(self, budget: int, results: RunResults, builder: ResultBuilder) -> None:
        """Report progress, announce the first failure once, and write the report if that is due."""
        counts = results.counts
        self.progress(self.stage, counts.judged, budget)
        first = results.first_failure
        # A shader that does not compile may yet stop the run, with the same message.
        if first and self._on_first_failure and not first.failure.uncompiled:
            self._on_first_failure(first)
            self._on_first_failure = None
        if self.out and counts.judged and self.out.is_due(bool(counts.failed)):
            self.out.write(builder.so_far())


class _Attempt:
    """One attempt at a run. It raises Restart on a sign of a fault that needs stricter checks."""

    def __init__(
        self,
        plan: Plan,
        pool: WorkerPool,
        launcher: Launcher,
        builder: ResultBuilder,
        observer: _Observer,
        resources: ExitStack,
    ) -> None:
        self._plan = plan
        self._builder = builder
        self._observer = observer
        self._resources = resources
        self._clock = plan.clock
        self._launcher = launcher
        self._pool = pool
        self._results = self._start()
        self._declared = self._results.declared
        self._processes = min(plan.settings.workers, 1 if self._declared.exclusive else 1 << 16)
        self._dispatcher = Dispatcher(self._pool, self._results, self._report_progress)
        resources.enter_context(closing(self._dispatcher.ran))
        self._judging = Judging(self._pool, self._dispatcher, self._results, self._begin_stage)

    def _start(self) -> RunResults:
        """Record what the backend declares, and return empty results for it."""
        plan = self._plan
        pool = self._pool
        declared = pool.call(Session.declaration)
        old_findings = plan.baseline.result_for(declared.name).findings if plan.baseline else []
        self._builder.declare(declared)
        environment = pool.call(Session.environment)
        self._builder.result.shortfalls += [*plan.refusals, *pool.call(Session.late_declarations)]
        plan.files.use(*pool.call(Session.files))
        results = RunResults(declared, Excuses(plan.known, old_findings, declared), plan.settings)
        self._builder.begin(results, environment, pool.job.sentinel)
        return results

    def run(self, earlier_faults: Sequence[str]) -> None:
        """Run every stage. `earlier_faults` describe what made earlier attempts restart."""
        pool = self._pool
        results = self._results
        result = self._builder.result
        clock = self._clock
        self._judging.judge_first_part(
            self._builder.layers, result.max_cases, clock.after(_FOR_JUDGING)
        )
        results.require_shaders_to_compile()
        self._note_files()
        coverage_run = self._coverage_run()
        with self._counting(coverage_run):
            searched = self._search(coverage_run)
        self._judging.judge_the_rest(
            itertools.chain.from_iterable(searched), clock.after(_FOR_THE_REST)
        )
        results.require_shaders_to_compile()
        with self._counting(coverage_run):
            result.coverage = coverage_run.files()
            result.uncounted = coverage_run.uncounted
            result.late_for_counting = coverage_run.too_late

        self._begin_stage("looking for leaks")
        self._note_files()
        for leak in find_leaks(pool, results):
            results.add_leak(leak)
        self._begin_stage("shrinking")
        found_after = clock.elapsed
        trace_failures(pool, results, clock.for_explaining(_FOR_TRACING, found_after))
        with self._counting(coverage_run):
            with suppress(OutOfTime):  # The findings then name no line.
                locate_causes(coverage_run, results)
            if not results.counts.failed:
                results.unexplained += coverage_run.unexplained()
        self._begin_stage("testing the findings")
        examine_bugs(pool, results, clock.for_explaining(_FOR_EXAMINING, found_after))
        self._add_standalone_scripts()

        # This comes last, since skipping a kernel's launch may spoil the backend's state.
        self._begin_stage("checking that the kernels are used")
        self._builder.note_kernels(reachable_kernels(pool, results), results.kernels)
        if not pool.job.knocks_out and (
            ops := ops_that_bypass_their_kernel(pool, results, self._processes)
        ):
            raise Restart(knocks_out=ops)
        pool.close_sessions()
        if pool.closing_failure:
            self._builder.add_closing(pool.closing_failure)
        if not (results.counts.failed or results.counts.known):
            result.shortfalls += [f"{fault}; it did not recur" for fault in earlier_faults]

    def _add_standalone_scripts(self) -> None:
        for finding in self._builder.findings():
            if finding.kind != "state" and finding.op in self._declared.ops:
                with suppress(Died):  # Writing the call down may have made it.
                    self._builder.standalone[finding.case_id] = self._pool.call(
                        standalone_script, finding
                    )

    def _note_files(self) -> None:
        """Record the files that the workers have loaded so far, and how they emulated kernels."""
        for files in self._pool.each_alive(lambda worker: worker.call(Session.files)):
            self._plan.files.use(*files)
        if self._plan.fingerprint:
            for read in self._pool.each_alive(lambda worker: worker.call(_files_read)):
                if read is None:  # Then nothing can tell that the result still holds.
                    self._builder.result.fingerprint = ""
                else:
                    self._builder.result.files_read |= self._plan.files.current_hashes(read)
        for sentences in self._pool.each_alive(lambda worker: worker.call(Session.emulated)):
            self._builder.note_emulation(sentences)

    def _coverage_run(self) -> CoverageRun:
        """Find the backend's sources, and return the run that will count their branches."""
        pool = self._pool
        result = self._builder.result
        sources = Sources(Path.cwd(), ())
        if not pool.job.settings.no_coverage:
            pool.call(Session.declaration)  # so that at least one worker is alive
            by_worker = pool.each_alive(lambda worker: worker.call(Session.sources))
            sources = reduce(Sources.union, by_worker)
        result.adapter_only = sources.adapter_only
        if not sources.files:
            result.unmeasured = NO_SOURCES if sources.listed else NO_COVERAGE
        backend = self._plan.target.for_workers() if sources.measurable else pool.job.backend
        job = replace(pool.job, backend=backend)
        coverage_run = CoverageRun(job, sources, self._processes, self._launcher)
        self._resources.enter_context(coverage_run.pool)
        return coverage_run

    @contextmanager
    def _counting(self, coverage_run: CoverageRun) -> Iterator[None]:
        """Count the cases judged so far, and leave the block free to use the counting workers.

        An exclusive backend may be loaded only once at a time, so the two pools take turns.
        """
        self._begin_stage("counting branches")
        if self._declared.exclusive:
            self._pool.close_sessions()
        share, most = _FOR_COUNTING, _MOST_FOR_COUNTERS
        if self._plan.settings.fail_under is not None and not self._results.counts.failed:
            share, most = _FOR_NEEDED_COUNTS
        with coverage_run.pool.until(self._clock.after(most)):
            coverage_run.count_judged(self._dispatcher.ran, self._clock.after(share))
            yield
        if self._declared.exclusive:
            coverage_run.pool.close_sessions()

    def _search(self, coverage_run: CoverageRun) -> Iterator[Sequence[Case]]:
        """Search for cases that take the untaken branches, and return them in batches to judge."""

        def in_scope(cases: Sequence[Case]) -> list[Case]:
            cases = list(self._dispatcher.runnable(cases))
            return list(itertools.compress(cases, self._pool.call(Session.in_scope, cases)))

        self._begin_stage("searching")
        settings = self._plan.settings
        search = BranchSearch(
            coverage_run, self._declared, self._judging.anchors, in_scope, settings.seed
        )
        self._resources.enter_context(closing(search.tried))
        if coverage_run.working and settings.search and not coverage_run.too_late:
            deadline = self._clock.after(_FOR_THE_SEARCH)
            try:
                with suppress(OutOfTime):
                    search.run(self._judging.room_for_search, deadline)
            except (LoadError, Unavailable, Died) as error:
                coverage_run.give_up(error)
            self._results.is_cut_by_time |= has_passed(deadline)
        self._builder.result.searched = search.tried.cases
        return search.tried.take()

    def _begin_stage(self, stage: str) -> None:
        self._observer.stage = stage
        self._report_progress()

    def _report_progress(self) -> None:
        self._observer.update(self._judging.budget, self._results, self._builder)
