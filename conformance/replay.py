"""Runs given cases, and says what is wrong with them: `reproduce` and `check`."""

import math
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from ..backends import Backend, Unsupported
from ..backends.discovery import LoadError
from ..reports.claims import replay_command
from ..reports.finding_text import finding_text
from .diagnosis.explanations import explanations_of, fitting
from .diagnosis.failures import Failed
from .diagnosis.reruns import Rerunner
from .display.findings import finding_of
from .execution.backend_spec import BackendLike, BackendSpec, found_near
from .execution.guarded_memory import Arena
from .execution.judge import Trial, judge
from .execution.leaks import leak_in
from .execution.session import Died, Job, Session
from .execution.workers import closing_failure, lone_worker
from .ops.case import Case
from .planning.settings import DEFAULT_TIMEOUT, Settings

_BYTES_PER_ELEMENT = 32  # the reference holds several copies in float64
_threads = threading.local()


def reproduce(
    backend: BackendLike,
    cases: Sequence[Case | str],
    *,
    options: Mapping[str, Any] | None = None,
    isolate: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    sanitize: bool = False,
    device: str | None = None,
    leaks: bool = False,
    near: str | Path | None = None,
) -> int:
    """Return 1 if a case fails, else 3 if one is refused or falls back, else 0.

    The cases run in this process, so that a debugger works, unless `isolate` or `sanitize` is set.
    With `leaks` they are then repeated, to see whether memory grows. A relative path is looked
    for from `near` upwards, and then from the working directory upwards.
    """
    if near and options:
        paths = (key for key in options if str(options[key]).startswith(("./", "../")))
        options = {**options, **{key: found_near(near, str(options[key])) for key in paths}}
    settings = Settings(set=options, timeout=timeout, sanitize=sanitize, device=device)
    target, isolate = BackendSpec.of(backend), isolate or sanitize
    target = target.found_from(near) if near else target
    with target.with_its_ops():
        built = [Case.from_id(one) if isinstance(one, str) else one for one in cases]
    job = Job(target.for_workers() if isolate else target.given, settings, checks_shaders=True)
    statuses = {0}
    with lone_worker(job, isolate) as worker:
        for case in built:
            _require_room(case)
            try:
                status, text = worker.call(_replay, case, len(cases) == 1)
            except Died as death:
                traced = death.failure.signal and Rerunner(worker).with_backtrace(case)
                status, text = 1, finding_text(Failed(case, traced or death.failure).finding)
            statuses.add(status)
            if status or len(cases) <= 20:
                print(text, flush=True)
            if status == 1 and len(cases) > 20:
                break
        leaking = (worker.call(leak_in, case) for case in built if leaks)
        for failure in filter(None, (next(filter(None, leaking), None), closing_failure(worker))):
            statuses.add(1)
            print(failure.message, flush=True)
    return 1 if 1 in statuses else max(statuses)


def _require_room(case: Case) -> None:
    """The system may kill a process rather than refuse it memory."""
    needed = _BYTES_PER_ELEMENT * (case.size + math.prod(case.output_shape))
    if needed > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"{case.id[:100]} needs {needed >> 20:,} MiB, and {free >> 20:,} are free"
        )


def failure_text(trial: Trial, spec: str | None = None) -> str:
    """The diagnosis of a case by itself, which has no other failures to bear out a guess."""
    finding = replace(
        finding_of(trial), replay=replay_command(spec, {}, trial.case.id) if spec else ""
    )
    fits = (explanations_of(finding.op)[key] for key in fitting(trial))
    # One case may be of any size of error, or hold any input's value, by chance.
    if best := next((one for one in fits if one.is_shown_by_one_case), None):
        finding = replace(finding, explanation=f"on this one case, {best.claim}")
    return finding_text(finding)


def _replay(session: Session, case: Case, alone: bool) -> tuple[int, str]:
    name = session.scope.declared.name
    if case.op not in session.scope.declared.ops:
        raise LoadError(f"{name} has no method {case.op}")
    if not session.scope.supports(case):
        return 3, f"refused: {case.id}\n  {name}.supports() rules it out"
    if not session.arena.guard_pages:
        session.arena = Arena(guard_pages=True, checks_shaders=True)
    trial = session.trial(case)
    if trial.refusal is not None:
        return 3, f"refused: {case.id}\n  {trial.refusal}"
    if trial.fallback:
        return 3, f"fell back: {case.id}\n  {trial.fallback.reason}"
    if not trial.failure:
        return 0, f"passed: {case.id}"
    # After other calls, a match with a mistake may be the work of what they left behind.
    return 1, failure_text(trial) if alone else finding_text(finding_of(trial))


def check(backend: Backend, case: Case | str) -> None:
    """Raise AssertionError, with the diagnosis, if the backend gets a case or a case id wrong.

    A case that is refused or falls back is rejected under Hypothesis, and elsewhere raises
    Unsupported.
    """
    __tracebackhide__ = True
    if not isinstance(backend, Backend):
        raise TypeError(f"check() takes an instance of a Backend, as in Mine(), not {backend!r}")
    case = Case.from_id(case) if isinstance(case, str) else case
    refusal: str | None = f"{backend.name}.supports() rules out {case.op} here"
    if backend.supports(case.op, case.p, case.shapes, case.dtype):
        trial = judge(backend, case, _arena())
        if trial.failure:
            raise AssertionError(failure_text(trial, BackendSpec.of(backend).spec))
        refusal = f"it fell back: {trial.fallback.reason}" if trial.fallback else trial.refusal
    if refusal is not None:
        hypothesis = sys.modules.get("hypothesis")
        if hypothesis and hypothesis.currently_in_test_context():
            hypothesis.reject()
        raise Unsupported(refusal)


def _arena() -> Arena:
    # No guard pages: a fault would end the whole test run.
    if not hasattr(_threads, "arena"):
        _threads.arena = Arena(guard_pages=False, checks_shaders=True)
    arena: Arena = _threads.arena
    return arena
