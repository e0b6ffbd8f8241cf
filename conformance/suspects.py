"""The branch of the backend's source that the failing cases take and the passing ones do not."""

from collections.abc import Sequence

from .case import Case
from .probes.model import Site
from .session import Session
from .triage import Cause
from .workers import Died, Worker

_FAILING = 30
_LEAST_FAILING = 3
_LEAST_PASSING = 50


def suspect(worker: Worker, cause: Cause, passing: Sequence[Case]) -> str:
    """A sentence that states what was seen, or nothing. `worker` runs instrumented code."""
    failing = sorted((one.case for one in cause.members), key=lambda case: case.work)
    if cause.history or len(failing) < _LEAST_FAILING or len(passing) < _LEAST_PASSING:
        return ""
    examined = [cause.case, *failing[:: len(failing) // _FAILING + 1]]
    try:
        sites = worker.call(_only_failing, examined, passing)
    except Died:
        return ""
    if not sites:
        return ""
    # Of nested conditions, the last is the nearest to the code that they guard.
    path, line, _, label = max(sites)
    return (
        f"{path}, line {line}: {label} in all {len(examined)} failing cases that were traced, "
        f"and in none of {len(passing)} passing ones"
    )


def _only_failing(session: Session, failing: Sequence[Case], passing: Sequence[Case]) -> set[Site]:
    def branches(cases: Sequence[Case]) -> set[Site]:
        for index, case in enumerate(cases):
            session.run(case, index)
            session.meter.end_case(case)
        return set(session.meter.drain().witnesses)

    branches(failing[:1])  # whatever loading the backend counts is drained with this
    return set.intersection(*(branches([case]) for case in failing)) - branches(passing)
