"""The stages of one backend's run: plan, judge, count, search, and trace the failures."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

from ...backends import Unavailable
from ...backends.discovery import LoadError
from ...reports.record import NO_COVERAGE, TAKEN_FOR, Result
from ..diagnosis.cause import Cause
from ..diagnosis.fault_location import locate
from ..diagnosis.known_deviations import read_known
from ..diagnosis.op_results import Failed
from ..diagnosis.reruns import Rerunner
from ..diagnosis.triage import Triage
from ..execution.backend_spec import BackendLike, BackendSpec
from ..execution.judge import FATAL
from ..execution.launcher import Launcher
from ..execution.session import Died, Job, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..generators.family import Dice
from ..models import read_model
from ..ops.case import Case
from ..ops.registry import op_named
from ..planning.case_stream import Part, Survey, with_other_values
from ..planning.levels import LEVELS
from ..planning.settings import Settings
from ..probes import Sources
from ..probes.sources import NO_SOURCES
from .baseline import Baseline
from .branch_search import BranchSearch
from .coverage_run import CoverageRun
from .dispatch import Dispatcher
from .last_checks import bypassing_ops, held_kinds, leaks
from .profile_search import closest_profile
from .queues import Feed, in_batches, interleaved
from .report import Report
from .restart import Restart
from .result_builder import ResultBuilder
from .run_results import RunResults
from .second_block import second_block_cases
from .source_watch import SourceWatch
from .time_budget import limits_for

# What is being done, the cases judged so far, and the budget.
Progress = Callable[[str, int, int], None]

_SEARCH_SHARE = 5  # one case in this many is the search's, or the stream's if the search ends early
_MIXED_SHARE = 10
# Tracing may cost as many calls as were judged, and never has fewer than these.
_LEAST_TRACING, _LEAST_FOR_AN_OP = 4_000, 1_000


@dataclass
class _Plan:
    """One op's part of the run."""

    op: str
    anchors: Sequence[Case]
    feed: Feed
    left: int  # of its budget
    mixed: int  # the cases that it runs between those of other ops


class Run:
    def __init__(
        self,
        backend: BackendLike,
        settings: Settings,
        progress: Progress = lambda stage, done, total: None,
        on_first_failure: Callable[[Failed], None] = lambda failed: None,
    ) -> None:
        """Raises ValueError for a file of known deviations, or a model, that cannot be read."""
        self.interrupted, target = False, BackendSpec.of(backend, settings.like)
        self._target, self._settings = target, settings
        with target.with_its_ops():
            self._known = read_known(settings.known)
        self._model = None if settings.model is None else read_model(settings.model, settings.sizes)
        self._baseline = Baseline(settings.baseline) if settings.baseline else None
        self._on_first_failure: Callable[[Failed], None] | None = on_first_failure
        self._processes = settings.workers
        self._job = Job(target.for_workers() if self._processes else target.given, settings)
        self._files = SourceWatch()
        self._emulated: set[str] = set()
        if target.file:
            self._files.expect(target.file.resolve())
        self._progress, self._stage, self._budget = progress, "starting", 0

    def execute(self, out: Report | None = None) -> Result:
        """Raises LoadError if the backend does not load. `out` is kept up to date on the way."""
        self._out, self._signs = out, list[str]()
        if out:
            out.next_backend()
        self._builder = ResultBuilder(self._target, self._settings, self._model, self._files)
        while self._attempt():
            self._builder = self._builder.anew()
        result = self._builder.finish(self._baseline)
        if out:
            out.write(result)
        return result

    def _attempt(self) -> bool:
        """Whether the run is to start again, with a stricter job."""
        result = self._builder.result
        try:
            with ExitStack() as self._resources:
                self._launcher = self._resources.enter_context(closing(Launcher()))
                pool = WorkerPool(self._job, self._processes, self._launcher)
                self._pool = self._resources.enter_context(pool)
                self._start()
                self._certify()
        except Restart as restart:
            self._job = replace(self._job, **restart.checks)
            self._signs += filter(None, [str(restart)])
            return True
        except Unavailable as error:
            result.shortfalls.append(f"unavailable: {error}")
            result.unavailable = True
        except Died as death:
            result.shortfalls.append(f"the run ended, as between two cases {death}")
        except KeyboardInterrupt:
            result.shortfalls.append("the run was interrupted")
            self.interrupted = True
        return False

    def _start(self) -> None:
        pool = self._pool
        pool.warm_up()
        if self._out:
            self._out.warm_up()
        self._declared = pool.one(lambda worker: worker.call(Session.declaration))
        with self._target.with_its_ops():
            for op in self._declared.ops:
                op_named(op)
        if self._declared.exclusive:
            pool.keep_one()
            self._processes = min(self._processes, 1)
        if self._settings.detect_profile:
            self._detect_profile()
        if self._settings.time:
            self._fit_into(self._settings.time)
        if self._baseline:
            self._baseline.choose(self._declared.name)
        self._builder.declare(self._declared)
        if self._out:
            self._out.claim(self._declared.name)
        environment = pool.one(lambda worker: worker.call(Session.environment))
        self._builder.result.shortfalls += pool.one(lambda worker: worker.call(Session.misplaced))
        self._files.use(*pool.one(lambda worker: worker.call(Session.files)))
        pool.prepare_others(lambda worker: worker.call(Session.environment))
        self._results = RunResults(self._declared, self._known, self._settings.fail_fast)
        self._dispatcher = Dispatcher(pool, self._results, self._report_progress)
        self._resources.enter_context(closing(self._dispatcher.ran))
        self._builder.begin(self._results, environment, self._job.canary)

    def _detect_profile(self) -> None:
        self._progress("trying profiles", 0, 0)
        profile = self._pool.one(lambda worker: closest_profile(worker, self._declared))
        self._settings = replace(self._settings, detect_profile=False, profile=None)
        self._builder.detected(profile)
        raise Restart("", settings=self._settings, profile=profile)

    def _fit_into(self, seconds: float) -> None:
        self._progress("timing a few cases", 0, 0)
        workers = max(self._processes, 1)
        limits = self._pool.one(
            lambda worker: limits_for(worker, self._declared, self._settings, seconds * workers)
        )
        self._settings = replace(self._settings, time=None, **limits)
        self._builder.limit(limits)
        raise Restart("", settings=self._settings)

    def _certify(self) -> None:
        from_model, plans = self._plan()
        if self._settings.witnesses:
            self._dispatcher.run_witnesses()
        if self._baseline:
            self._judge_old_witnesses(self._baseline)
        self._judge_model(from_model)
        for plan in plans:
            self._judge(plan, plan.left - plan.left // _SEARCH_SHARE - plan.mixed)
        self._judge_in_turns(plans)

        # Counted last, so that a branch's witness is a small case wherever one takes it.
        for batch in in_batches(self._builder.layers.survived):
            self._dispatcher.ran.put(batch)
        self._note_files()
        counter = self._counter()
        with self._counting(counter):
            found = self._search(counter, plans)
        self._dispatcher.run(
            Feed(itertools.chain.from_iterable(found)), self._unspent(), to_count=False
        )
        self._judge_the_rest(plans)
        with self._counting(counter):
            self._builder.result.coverage = counter.coverage.files()
            self._builder.result.uncounted = counter.uncounted

        self._note_files()
        for leak in leaks(self._pool, self._results):
            self._builder.add_leak(*leak)
        self._trace_failures()
        with self._counting(counter):
            self._name_suspects(counter)
            if not self._results.counts.failed:
                self._results.unexplained += counter.unexplained()
        self._check_the_kernels()
        self._pool.rest()
        if failure := self._pool.closing_failure:
            self._builder.add_closing(failure)
        if not (self._results.counts.failed or self._results.counts.known):
            self._builder.result.shortfalls += [f"{one}; it did not recur" for one in self._signs]

    def _note_files(self) -> None:
        """Cases may have loaded more, and run more in emulation."""
        for found in self._pool.each_alive(lambda worker: worker.call(Session.files)):
            self._files.use(*found)
        self._emulated.update(*self._pool.each_alive(lambda worker: worker.call(Session.emulated)))
        self._builder.note_emulation(self._emulated)

    def _check_the_kernels(self) -> None:
        """Last of all, since a launch that is left out may spoil the backend's state."""
        held = held_kinds(self._pool, self._results)
        self._builder.note_kernels(held, self._results.kernels)
        if not self._job.knocks_out and (
            ops := bypassing_ops(self._pool, self._results, self._processes)
        ):
            raise Restart("", knocks_out=ops)

    def _plan(self) -> tuple[Sequence[Case], list[_Plan]]:
        """This shard's part of the model's cases, and of each op's."""
        ops, shard = self._declared.ops, self._settings.part
        layers, limit = self._builder.layers, self._builder.result.max_cases
        from_model = layers.plan(self._pool, self._declared, limit and self._room_for_model(limit))
        whole = LEVELS[self._settings.level].budgets(ops, limit and limit - len(from_model))
        shares = [shard.share(whole[op], turn) for turn, op in enumerate(ops)]
        self._budget = sum(shares)

        self._begin("planning")
        surveys = self._pool.map(lambda worker, op: worker.call(Session.survey, op), ops)
        plans = []
        for turn, (op, survey) in enumerate(zip(ops, surveys, strict=True)):
            feed = Feed(shard.select(self._stream(op, survey, whole[op]), turn))
            mixed = shares[turn] // _MIXED_SHARE if len(ops) > 1 else 0
            plans.append(_Plan(op, survey.anchors, feed, shares[turn], mixed))
        return from_model[shard.number - 1 :: shard.of], plans

    def _judge(self, plan: _Plan, wanted: int) -> None:
        self._begin(plan.op)
        plan.left -= self._dispatcher.run(plan.feed, wanted, plan.op)

    def _judge_in_turns(self, plans: Sequence[_Plan]) -> None:
        """As in a network, where one op may leave a mode or a buffer behind for the next."""
        self._begin("the ops in turns")
        by_op = self._results.by_op
        before = [by_op[plan.op].counts.judged for plan in plans]
        shares = [itertools.islice(plan.feed, plan.mixed) for plan in plans]
        cases = interleaved(shares, Dice(self._settings.seed, "turns"))
        self._dispatcher.run(Feed(cases), sum(plan.mixed for plan in plans))
        for plan, judged in zip(plans, before, strict=True):
            plan.left -= min(by_op[plan.op].counts.judged - judged, plan.left)

    def _judge_the_rest(self, plans: Sequence[_Plan]) -> None:
        """The ops share what the search has left of the budget."""
        for number, plan in enumerate(plans):
            shares = max(sum(later.left for later in plans[number:]), 1)
            self._judge(plan, min(plan.left, self._unspent() * plan.left // shares))

    def _room_for_model(self, limit: int) -> int:
        """What the level leaves of the limit, but at least half of it."""
        budgets = LEVELS[self._settings.level].budgets(self._declared.ops, limit)
        return max(limit - sum(budgets.values()), limit // 2)

    def _judge_old_witnesses(self, baseline: Baseline) -> None:
        cases = [case for case in baseline.witnesses() if case.op in self._declared.ops]
        allowed = self._pool.one(lambda worker: worker.call(Session.in_scope, cases))
        baseline.note_run(cases := list(itertools.compress(cases, allowed)))
        self._budget += self._dispatcher.run(Feed(cases), len(cases), to_count=False)

    def _judge_model(self, cases: Sequence[Case]) -> None:
        """Before the other cases, whose failures may cut an op short."""
        self._budget += len(cases)
        self._begin("the model")
        self._results.on_outcome = self._builder.layers.record
        self._dispatcher.run(Feed(cases), len(cases), to_count=False)
        self._results.on_outcome = None

    def _stream(self, op: str, survey: Survey, budget: int) -> Iterator[Case]:
        def cases_of(worker: Worker, part: Part) -> list[Case]:
            return worker.call(Session.part, op, part, survey.anchors)

        self._results.by_op[op].left_out = survey.left_out
        cases = survey.cases(partial(self._pool.map, cases_of, ahead=1), budget)
        if self._settings.max_work:
            wide = self._pool.one(lambda worker: second_block_cases(worker, survey.anchors))
            cases = itertools.chain(wide, cases)
        return with_other_values(cases, self._settings.repeats or 1)

    def _counter(self) -> CoverageRun:
        sources = Sources(Path.cwd(), ())
        if not self._settings.no_coverage:
            self._pool.one(lambda worker: worker.call(Session.declaration))
            found = self._pool.each_alive(lambda worker: worker.call(Session.sources))
            sources = reduce(Sources.union, found)
        self._builder.result.adapter_only = sources.adapter_only
        if not sources.files:
            self._builder.result.unmeasured = NO_SOURCES if sources.listed else NO_COVERAGE
        backend = self._target.for_workers() if sources.measurable else self._job.backend
        job = replace(self._job, backend=backend)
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

    def _search(self, counter: CoverageRun, plans: Sequence[_Plan]) -> Iterator[Sequence[Case]]:
        def in_scope(cases: Sequence[Case]) -> list[Case]:
            cases = list(self._dispatcher.runnable(cases))
            allowed = self._pool.one(lambda worker: worker.call(Session.in_scope, cases))
            return list(itertools.compress(cases, allowed))

        self._begin("searching")
        budget = min(sum(plan.left for plan in plans), self._unspent())
        anchors = {plan.op: plan.anchors for plan in plans if plan.anchors}
        search = BranchSearch(counter, anchors, in_scope, self._settings.seed)
        self._resources.enter_context(closing(search.tried))
        if counter.working and self._settings.search:
            try:
                self._builder.result.searched = search.run(budget)
            except (LoadError, Unavailable, Died) as error:
                counter.give_up(error)
        return search.tried.take()

    def _trace_failures(self) -> None:
        results = self._results
        ops = [op for op, own in results.by_op.items() if own.failures or results.fatal[op]]
        calls = max(
            max(results.counts.judged, _LEAST_TRACING) // max(len(ops), 1), _LEAST_FOR_AN_OP
        )

        def causes_of(worker: Worker, op: str) -> list[Cause]:
            op_results, fatal = results.by_op[op], results.fatal[op]
            triage = Triage(op_results, self._declared, Rerunner(worker, self._known, calls))
            if self._settings.fail_fast:
                return fatal[:1] or triage.causes(op_results.failures, most=1)[:1]
            return [*fatal, *triage.causes(op_results.failures, fatal)]

        self._begin("shrinking")
        for op, causes in zip(ops, self._pool.map(causes_of, ops), strict=True):
            self._builder.causes[op] = causes
            for cause in causes if TAKEN_FOR in self._builder.result.environment else ():
                cause.finding.call = self._pool.one(lambda w: w.call(Session.spelled, cause.case))  # noqa: B023

    def _name_suspects(self, counter: CoverageRun) -> None:
        def locate_on(worker: Worker, cause: Cause) -> None:
            locate(worker, cause, self._results.by_op[cause.case.op])

        causes = [cause for some in self._builder.causes.values() for cause in some]
        list(
            counter.pool.map(
                locate_on, (c for c in causes if counter.working and c.kind not in FATAL)
            )
        )

    def _unspent(self) -> int:
        return self._budget - self._results.counts.judged

    def _begin(self, stage: str) -> None:
        self._stage = stage
        self._report_progress()

    def _report_progress(self) -> None:
        counts = self._results.counts
        self._progress(self._stage, counts.judged, self._budget)
        if self._results.first_failure and self._on_first_failure:
            self._on_first_failure(self._results.first_failure)
            self._on_first_failure = None
        if self._out and counts.judged and self._out.is_due(bool(counts.failed)):
            self._out.write(self._builder.so_far())
