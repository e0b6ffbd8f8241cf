"""Gathers what a run needs before it loads the backend. `engine.execute` carries the plan out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...backends import Unavailable
from ...reports.record import Deviation
from ..diagnosis.known_deviations import read_known
from ..execution.backend_spec import BackendLike, BackendSpec
from ..execution.launcher import Launcher
from ..execution.session import Died, Job, Session
from ..execution.workers import lone_worker
from ..models import Model, read_model
from ..ops.registry import op_named
from ..planning.deadlines import NEVER, Clock, OutOfTime
from ..planning.declaration import Declaration
from ..planning.settings import Settings
from ..probes.source_watch import SourceWatch
from .baseline import Baseline
from .profile_search import closest_profile

# It is called with the name of the stage, the number of cases judged so far, and the budget.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Plan:
    """The backend to test, the settings, and the contents of the files that the user named."""

    target: BackendSpec
    job: Job  # with the settings, in which --detect-profile is settled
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
    """Read the user's files, and settle --detect-profile by trying a few cases.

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
    if settings.detect_profile:
        progress("trying profiles", 0, 0)
        # The run itself will meet any of these errors again, and report it.
        with suppress(Unavailable, Died, OutOfTime):
            plan = _with_closest_profile(plan)
    return plan


def _with_closest_profile(plan: Plan) -> Plan:
    with lone_worker(
        plan.job, isolated=plan.settings.workers > 0, launcher=plan.launcher
    ) as worker:
        profile = closest_profile(worker, plan.declaration(worker.call(Session.declaration)))
    settings = replace(plan.settings, profile=None)
    return replace(plan, job=replace(plan.job, settings=settings, profile=profile))
