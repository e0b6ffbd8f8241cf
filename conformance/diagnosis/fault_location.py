"""Finds the branch of the backend's source that failing cases take and passing cases do not.

A finding names that branch as its suspect.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

from ..execution.failure import FATAL
from ..execution.judge import Trial
from ..execution.session import Died, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..probes.model import Site
from .cause import Cause
from .failures import cases_of, cheapest_first, thinned
from .op_results import OpResults

# These limit the cases that are run again on the slow, instrumented code.
_MOST_FAILING = 30
_MOST_NEARBY = 60
# With fewer cases than these, a branch could stand out by chance.
_LEAST_FAILING = 3
_LEAST_PASSING = 50
# A case may pass through a faulty branch because its values hide the fault. But if more than this
# share of the cases that take a branch pass, the branch only leads towards the fault.
_MOST_HIDDEN = 0.2


def with_suspect_branch(worker: Worker, cause: Cause, op_results: OpResults) -> Cause:
    """Return the cause with its branch, if one stands out. `worker` runs instrumented code."""
    failing = cases_of(cheapest_first(cause.members))
    passing = op_results.passing
    if cause.kind in FATAL or len(failing) < _LEAST_FAILING or len(passing) < _LEAST_PASSING:
        return cause
    # A branch that only correlates with the bug is likely to be taken by passing nearby cases too.
    nearby = thinned(cause.nearby.passing, _MOST_NEARBY)
    traced = [cause.case, *thinned(failing[: len(failing) * 9 // 10 + 1], _MOST_FAILING)]
    try:
        taken = worker.call(_branches, [*traced, *passing, *nearby])
    except Died:
        return cause
    of_passing = taken[len(traced) : len(traced) + len(passing)]
    of_nearby = taken[len(traced) + len(passing) :]
    # Of nested conditions, the last is the nearest to the code that they guard.
    common = sorted(set.intersection(*taken[: len(traced)]), reverse=True)
    passes = {site: sum(site in sites for sites in (*of_passing, *of_nearby)) for site in common}
    if not passes:
        return cause
    site = min(passes, key=passes.__getitem__)
    # A branch that most passing cases take too says nothing about the fault.
    if 2 * passes[site] > len(passing) + len(nearby):
        return cause
    # Estimate from the sample how many of all the run's passes took the branch.
    hidden = sum(site in sites for sites in of_passing) / len(passing) * op_results.counts.passed
    if hidden > _MOST_HIDDEN * (hidden + len(failing)):
        return cause
    if sum(site in sites for sites in of_nearby) > _MOST_HIDDEN * len(nearby):
        return cause
    evidence = (
        f"in all {len(traced)} failing cases that were traced, "
        f"and in {passes[site] or 'none'} of {len(passing) + len(nearby)} passing ones"
    )
    return replace(cause, branch=site, branch_evidence=evidence)


def _branches(session: Session, cases: Sequence[Case]) -> list[set[Site]]:
    """Run the cases on instrumented code, and return the branches that each one took."""

    def branches(case: Case) -> set[Site]:
        session.run(Trial.of(case), 0)
        session.meter.end_case(SimpleNamespace(id=""))
        return set(session.meter.drain().witnesses)

    branches(cases[0])  # This drains the counts from loading the backend.
    return list(map(branches, cases))
