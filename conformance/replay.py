"""Runs given cases again, and says what is wrong with them.

`reproduce` is behind `poolcert replay` and the script that comes with a finding. `check` judges one
case inside a user's own test.
"""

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
# With more cases than this, `reproduce` prints no passes and stops at the first failure.
_MOST_CASES_LISTED = 20
# The statuses of `reproduce`, which serve as exit statuses. A case that is refused, or that falls
# back to other code than the kernel, is not judged.
_PASSED = 0
_FAILED = 1
_NOT_JUDGED = 3

_threads = threading.local()  # holds each thread's arena for `check`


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

    The cases run in this process, so that a debugger works, unless `isolate` or `sanitize` is set,
    or a case is so large that it may have to be stopped. With `leaks` they are then repeated, to
    see whether memory grows. A relative path is looked for from `near` upwards, and then from the
    working directory upwards.
    """
    if near and options:
        paths = (key for key in options if str(options[key]).startswith(("./", "../")))
        options = {**options, **{key: found_near(near, str(options[key])) for key in paths}}
    settings = Settings(set=options, timeout=timeout, sanitize=sanitize, device=device)
    target = BackendSpec.of(backend)
    if near:
        target = target.found_from(near)
    with target.importing_for_unknown_ops():
        built = [Case.from_id(case) if isinstance(case, str) else case for case in cases]
    isolate = isolate or sanitize or any(case.needs_limits for case in built)
    job = Job(target.for_workers() if isolate else target.given, settings)
    statuses = {_PASSED}
    with lone_worker(job, isolate) as worker:
        for case in built:
            _require_room(case.miniature or case)
            try:
                is_only_case = len(cases) == 1
                status, text = worker.call(_replay, case, is_only_case)
            except Died as death:
                is_crash = death.failure.kind == "crash"
                traced = Rerunner(worker).with_backtrace(case) if is_crash else None
                status = _FAILED
                text = finding_text(Failed(case, traced or death.failure).finding)
            statuses.add(status)
            if status != _PASSED or len(cases) <= _MOST_CASES_LISTED:
                print(text, flush=True)
            if status == _FAILED and len(cases) > _MOST_CASES_LISTED:
                break
        first_leak = None
        if leaks:
            leak_by_case = (worker.call(leak_in, case) for case in built)
            first_leak = next(filter(None, leak_by_case), None)
        for failure in (first_leak, closing_failure(worker)):
            if failure:
                statuses.add(_FAILED)
                print(failure.message, flush=True)
    return _FAILED if _FAILED in statuses else max(statuses)


def _require_room(case: Case) -> None:
    """Raise MemoryError if a case would not fit in the free memory.

    The system may otherwise kill the process rather than refuse it memory.
    """
    needed = _BYTES_PER_ELEMENT * (case.size + math.prod(case.output_shape))
    if needed > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"{case.id[:100]} needs {needed >> 20:,} MiB, and {free >> 20:,} are free"
        )


def failure_text(trial: Trial, spec: str | None = None) -> str:
    """Return the diagnosis of a single failing case, with a command to replay it on `spec`.

    No other failures can bear out a guess, so it offers only an explanation that one case can show.
    """
    finding = replace(
        finding_of(trial), replay=replay_command(spec, {}, trial.case.id) if spec else ""
    )
    for key in fitting(trial):
        explanation = explanations_of(finding.op)[key]
        # A single case may have any size of error, or hold any input's value, by chance.
        if explanation.is_shown_by_one_case:
            finding = replace(finding, explanation=f"on this one case, {explanation.claim}")
            break
    return finding_text(finding)


def _replay(session: Session, case: Case, is_only_case: bool) -> tuple[int, str]:
    """Run one case in the worker, between guard pages. Return its status and the text to print."""
    name = session.scope.declared.name
    if case.op not in session.scope.declared.ops:
        raise LoadError(f"{name} has no method {case.op}")
    if not session.scope.supports(case):
        return _NOT_JUDGED, f"refused: {case.id}\n  {name}.supports() rules it out"
    if not session.arena.guard_pages:
        session.arena = Arena(guard_pages=True)
    trial = session.trial(case)
    if trial.refusal is not None:
        word = "not judged" if trial.is_over_limit else "refused"
        return _NOT_JUDGED, f"{word}: {case.id}\n  {trial.refusal}"
    if trial.fallback:
        return _NOT_JUDGED, f"fell back: {case.id}\n  {trial.fallback.reason}"
    if not trial.failure:
        return _PASSED, f"passed: {case.id}"
    # Among several cases no explanation is offered: the output may match a common mistake only
    # because of what an earlier call left behind.
    return _FAILED, failure_text(trial) if is_only_case else finding_text(finding_of(trial))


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
    """Return this thread's arena: the memory in which `check` puts the arrays of a case."""
    # It has no guard pages, because touching one would end the user's whole test run.
    if not hasattr(_threads, "arena"):
        _threads.arena = Arena(guard_pages=False)
    arena: Arena = _threads.arena
    return arena
