"""Settles all that a run needs before it judges a case. `engine.execute` carries the plan out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...backends import Unavailable
from ...reports.record import Deviation
from ..diagnosis.known_deviations import read_known
from ..execution.backend_spec import BackendLike, BackendSpec
from ..execution.launcher import Launcher
from ..execution.plain_calls import is_slow, lacks_of
from ..execution.session import Died, Job, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import lone_worker
from ..models import Model, read_model
from ..ops.registry import op_named
from ..planning.deadlines import NEVER, Clock, OutOfTime
from ..planning.declaration import Declaration
from ..planning.settings import Settings
from ..probes.source_watch import SourceWatch
from .baseline import Baseline
from .profile_search import closest_profile
from .time_budget import limits_for

# It is called with the name of the stage, the number of cases judged so far, and the budget.
Progress = Callable[[str, int, int], None]
# A backend that is slow to compile gets this many cases, with other values, for each model. At
# these levels a run is also sized as by --time, with so many seconds for each op.
_CASES_PER_MODEL = 8
_SECONDS_FOR_A_COMPILER = {"quick": 10, "standard": 60}
_LEAST_OPS = 12
_MOST_QUOTED = 5  # refusals


@dataclass(frozen=True)
class Plan:
    """The backend to test, the settings, and the contents of the files that the user named."""

    target: BackendSpec
    job: Job  # with the settings, in which --time and --detect-profile are settled
    known: Sequence[Deviation]
    model: Model | None
    baseline: Baseline | None
    files: SourceWatch  # notices if the backend's files change during the run
    launcher: Launcher | None = None  # one that outlives the run, and has imported what is slow
    fingerprint: str = ""  # see `Result.fingerprint`
    refusals: Sequence[str] = ()  # of plain calls, which leave the run incomplete
    clock: Clock = field(default_factory=Clock)

    @property
    def settings(self) -> Settings:
        return self.job.settings

    def declaration(self, declared: Declaration) -> Declaration:
        """Return a worker's declaration, once this process knows all the declared ops too."""
        with self.target.importing_for_unknown_ops():
            for op in declared.ops:
                op_named(op)
        return declared


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def prepare(
    backend: BackendLike,
    settings: Settings,
    progress: Progress = no_progress,
    launcher: Launcher | None = None,
) -> Plan:
    """Read the user's files, and settle --detect-profile and --time by trying a few cases.

    Raise ValueError for a file that cannot be read, and LoadError for a backend that cannot load.
    """
    clock = Clock(settings.time or NEVER)
    target = BackendSpec.of(backend, settings.like)
    with target.importing_for_unknown_ops():
        known = read_known(settings.known)
    model = None if settings.model is None else read_model(settings.model, settings.sizes)
    baseline = Baseline(settings.baseline) if settings.baseline else None
    files = SourceWatch()
    if target.file:
        files.expect(target.file.resolve())
    job = Job(
        target.for_workers() if settings.workers else target.given, settings, deadline=clock.end
    )
    plan = Plan(target, job, known, model, baseline, files, launcher, clock=clock)
    # The run itself will meet any of these errors again, and report it.
    with suppress(Unavailable, Died, OutOfTime):
        if settings.detect_profile:
            progress("trying profiles", 0, 0)
            plan = _with_closest_profile(plan)
        if settings.time:
            progress("timing a few cases", 0, 0)
            plan = _fitted_into(settings.time, plan)
    return plan


def with_trial_calls(
    plan: Plan, pool: WorkerPool, declared: Declaration, progress: Progress
) -> Plan:
    """Return the plan with what the backend lacks left out, and with fewer cases if it is slow."""
    lacks = {}
    for op, lack in lacks_of(pool, declared.ops):
        progress(f"trial calls of {op}", 0, 0)
        lacks[op] = lack
    lacked = frozenset((op, name) for op, lack in lacks.items() for name in lack.names)
    refused = {op: lack.refusal for op, lack in lacks.items() if lack.refusal}
    # A backend need not have an op, unless the user has asked for it or it has no other.
    missed = list(refused) if plan.settings.op or len(refused) == len(lacks) else []
    refusals = [
        f"{op}: every plain call was refused: {refused[op]}" for op in missed[:_MOST_QUOTED]
    ]
    plan = replace(plan, job=replace(plan.job, lacked=lacked), refusals=refusals)
    settings = plan.settings
    if settings.repeats or settings.shard or not is_slow(pool):
        return plan
    seconds_per_op = _SECONDS_FOR_A_COMPILER.get(settings.level)
    if seconds_per_op and not settings.max_cases:
        ops = len(declared.without(lacked).ops)
        plan = _fitted_into(seconds_per_op * max(ops, _LEAST_OPS), plan)
        settings = replace(
            plan.settings, max_cases=max(plan.settings.max_cases or 0, _CASES_PER_MODEL * 2 * ops)
        )
    return replace(
        plan, job=replace(plan.job, settings=replace(settings, repeats=_CASES_PER_MODEL))
    )


def _with_closest_profile(plan: Plan) -> Plan:
    with lone_worker(
        plan.job, isolated=plan.settings.workers > 0, launcher=plan.launcher
    ) as worker:
        profile = closest_profile(worker, plan.declaration(worker.call(Session.declaration)))
    settings = replace(plan.settings, profile=None)
    return replace(plan, job=replace(plan.job, settings=settings, profile=profile))


def _fitted_into(seconds: float, plan: Plan) -> Plan:
    """Return the plan with --time replaced by limits on the number and size of its cases."""
    settings = plan.settings
    with lone_worker(plan.job, isolated=settings.workers > 0, launcher=plan.launcher) as worker:
        declared = plan.declaration(worker.call(Session.declaration))
        workers = 1 if declared.exclusive else max(settings.workers, 1)
        limits = limits_for(worker, declared, settings, seconds * workers)
    return replace(plan, job=replace(plan.job, settings=replace(settings, time=None, **limits)))
