"""--time: times a few cases, and chooses limits under which a run takes about that long.

The limits are ordinary settings, so they repeat the same run on any machine. A case's work is a
measure of its size.
"""

import time
from contextlib import suppress
from statistics import fmean, median
from typing import Any, NamedTuple

from ..execution.session import Died, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.declaration import Declaration
from ..planning.levels import LEVELS
from ..planning.settings import Settings
from .second_block import second_block_cases

# The shares of the time for judging cases, and for timing them here. The rest is for starting,
# counting branches, and tracing what fails.
_FOR_JUDGING = 0.25
_FOR_TIMING = 0.04
_LONGEST_CASE = 0.002  # the share of the time for judging that one case may take
_ENOUGH_CASES = 300  # large cases are given up before the number of cases falls below this
# However short the time is, the limits are no lower than these.
_LEAST_CASES = 20
_LEAST_CALLS = 2  # of each op, not counting their repeats
_LEAST_WORK = 256
# At most this many cases are timed, from this many ops.
_MOST_TIMED = 48
_MOST_OPS = 8
# A first call that is this many times as slow as the second is taken to compile. Each call is then
# repeated with other values, which costs little.
_COMPILES = 4
_MOST_REPEATS = 8


class _Timed(NamedTuple):
    work: int
    first: float  # seconds for the first call of the case
    again: float  # seconds for the second


def limits_for(
    worker: Worker, declared: Declaration, settings: Settings, seconds: float
) -> dict[str, Any]:
    """Return the fields of Settings that fit a run into `seconds`, summed over all workers."""
    # Anchors are cases that are known to be in the backend's scope.
    anchors_by_op = [worker.call(Session.survey, op).anchors for op in declared.ops[:_MOST_OPS]]
    cases = [case for anchors in anchors_by_op for case in anchors]
    cases = sorted(cases, key=lambda case: case.work)[:: len(cases) // (_MOST_TIMED + 1) + 1]
    for_judging = seconds * _FOR_JUDGING
    timings: list[_Timed] = []
    with suppress(Died):  # the run itself will meet that fault again
        for case in cases:
            timings.append(worker.call(_timed, case))
            # The first case is left out, since it may load things.
            spent = sum(timed.first + timed.again for timed in timings[1:])
            is_slow = fmean(timed.again for timed in timings) * _ENOUGH_CASES > for_judging
            if len(timings) > 4 and (is_slow or spent > seconds * _FOR_TIMING):
                break
    budgets = LEVELS[settings.level].budgets(declared.ops, declared.case_limit(settings.max_cases))
    full_budget = sum(budgets.values())
    later = timings[1 + len(timings) // 4 :]
    if not later:
        return {"max_cases": min(_ENOUGH_CASES, full_budget)}
    slower = median(timed.first / timed.again for timed in later)
    repeats = settings.repeats or (min(int(slower), _MOST_REPEATS) if slower > _COMPILES else 1)
    per_case = fmean(timed.first + (repeats - 1) * timed.again for timed in later) / repeats
    largest = timings[-1]
    affordable = int(largest.work * for_judging * _LONGEST_CASE / largest.again)
    work = max(largest.work, affordable, _LEAST_WORK)
    for anchors in anchors_by_op:
        # The limit must leave room for cases that launch more than one block on a GPU.
        wide = second_block_cases(worker, anchors, seconds * _FOR_TIMING)
        work = max([work, *(case.work for case in wide)])
    least_cases = max(_LEAST_CASES, repeats * _LEAST_CALLS * len(declared.ops))
    return {
        "max_cases": min(max(int(for_judging / per_case), least_cases), full_budget),
        "max_work": min(work, settings.max_work or work),
        "repeats": repeats if repeats > 1 else None,
    }


def _timed(session: Session, case: Case) -> _Timed:
    times = [time.perf_counter()]
    for _ in range(2):
        session.trial(case)
        times.append(time.perf_counter())
    return _Timed(case.work, times[1] - times[0], times[2] - times[1])
