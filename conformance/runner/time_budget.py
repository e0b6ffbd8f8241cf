"""--time: from a few timed cases to the limits that repeat the run, on any machine."""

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

# Of the time. The rest is for starting, counting, and tracing what fails.
_FOR_JUDGING, _FOR_TIMING = 0.25, 0.04
_LONGEST_CASE = 0.002  # of the time for judging
_ENOUGH_CASES = 300  # sizes are given up before the number falls below this
_LEAST_CASES, _LEAST_WORK = 20, 256
_MOST_TIMED, _MOST_OPS, _MOST_REPEATS = 48, 8, 8
_COMPILES = 4  # a first call that takes this many times as long as the second


class _Timed(NamedTuple):
    work: int
    first: float
    again: float


def limits_for(
    worker: Worker, declared: Declaration, settings: Settings, seconds: float
) -> dict[str, Any]:
    """`seconds` are those of all workers together."""
    anchors = [worker.call(Session.survey, op).anchors for op in declared.ops[:_MOST_OPS]]
    cases = [case for some in anchors for case in some]
    cases = sorted(cases, key=lambda case: case.work)[:: len(cases) // (_MOST_TIMED + 1) + 1]
    judging, timed = seconds * _FOR_JUDGING, list[_Timed]()
    with suppress(Died):  # the run itself will meet that fault again
        for case in cases:
            timed.append(worker.call(_timed, case))
            spent = sum(one.first + one.again for one in timed[1:])  # the first may load things
            is_slow = fmean(one.again for one in timed) * _ENOUGH_CASES > judging
            if len(timed) > 4 and (is_slow or spent > seconds * _FOR_TIMING):
                break
    whole = sum(
        LEVELS[settings.level]
        .budgets(declared.ops, declared.case_limit(settings.max_cases))
        .values()
    )
    if not (later := timed[1 + len(timed) // 4 :]):
        return {"max_cases": min(_ENOUGH_CASES, whole)}
    slower = median(one.first / one.again for one in later)
    repeats = settings.repeats or (min(int(slower), _MOST_REPEATS) if slower > _COMPILES else 1)
    each = fmean(one.first + (repeats - 1) * one.again for one in later) / repeats
    work, _, longest = timed[-1]
    work = max(work, int(work * judging * _LONGEST_CASE / longest), _LEAST_WORK)
    for some in anchors:
        wide = second_block_cases(worker, some, seconds * _FOR_TIMING)
        work = max([work, *(case.work for case in wide)])
    return {
        "max_cases": min(max(int(judging / each), _LEAST_CASES), whole),
        "max_work": min(work, settings.max_work or work),
        "repeats": repeats if repeats > 1 else None,
    }


def _timed(session: Session, case: Case) -> _Timed:
    times = [time.perf_counter()]
    for _ in range(2):
        session.trial(case)
        times.append(time.perf_counter())
    return _Timed(case.work, times[1] - times[0], times[2] - times[1])
