"""--time: from a few timed cases to limits on their number and size, which repeat the run."""

import time
from contextlib import suppress
from statistics import fmean
from typing import Any

from ..execution.session import Died, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.declaration import Declaration
from ..planning.levels import LEVELS
from ..planning.settings import Settings

# Of the time. The rest is for starting, counting, and tracing what fails.
_FOR_JUDGING, _FOR_TIMING = 0.25, 0.03
_ENOUGH_CASES = 300  # sizes are given up before the number falls below this
_LEAST_CASES, _LEAST_WORK = 20, 64
_TIMED = 48
_LONGEST_CASE = 0.02  # of the time for judging


def limits_for(
    worker: Worker, declared: Declaration, settings: Settings, seconds: float
) -> dict[str, Any]:
    """`seconds` are those of all workers together."""
    cases = [case for op in declared.ops[:8] for case in worker.call(Session.survey, op).anchors]
    cases = sorted(cases, key=lambda case: case.work)[:: len(cases) // _TIMED + 1]
    judging, timed = seconds * _FOR_JUDGING, list[float]()
    with suppress(Died):  # the run itself will find that case again
        for case in cases[:1]:
            worker.call(_seconds, case)  # the first may compile
        for case in cases:
            timed.append(worker.call(_seconds, case))
            is_slow = fmean(timed) * _ENOUGH_CASES > judging or sum(timed) > seconds * _FOR_TIMING
            if is_slow and len(timed) > 3 and case.work >= _LEAST_WORK:
                break
    if not timed:
        return {"max_cases": settings.max_cases or _ENOUGH_CASES}
    work = max(cases[len(timed) - 1].work, _LEAST_WORK)
    if len(timed) == len(cases):
        work = max(int(work * judging * _LONGEST_CASE / timed[-1] / 10), work)
    whole = sum(LEVELS[settings.level].budgets(declared.ops, settings.max_cases).values())
    # The planned cases are larger than these random ones.
    affordable = max(int(judging / fmean(timed[len(timed) // 4 :])), _LEAST_CASES)
    return {"max_cases": min(affordable, whole), "max_work": min(work, settings.max_work or work)}


def _seconds(session: Session, case: Case) -> float:
    start = time.perf_counter()
    session.trial(case)
    return time.perf_counter() - start
