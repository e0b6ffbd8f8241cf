"""--time: times a few cases, and chooses limits under which a run takes about that long.

The limits are ordinary settings, so they repeat the same run on any machine. A case's work is a
measure of its size.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, median
from typing import Any, NamedTuple

from ..execution.session import Died, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.case_stream import CaseStream, Part
from ..planning.declaration import Declaration
from ..planning.levels import LEAST_CASES, LEVELS, QUICK
from ..planning.scope import Scope
from ..planning.settings import Settings
from ..planning.variations import LONGEST_SIZES
from .second_block import second_block_cases

# The shares of the time for judging cases, and for timing them here. The rest is for starting,
# counting branches, and tracing what fails.
_FOR_JUDGING = 0.25
_FOR_TIMING = 0.04
_ENOUGH_CASES = 300  # large cases are given up before the number of cases falls below this
_LEAST_WORK = 256  # however short the time is
# The limit on work grows by this factor while the cases with the longest sizes would take less than
# this share of the time.
_GROWTH = 4
_FOR_THE_LONGEST = 0.1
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
    for_judging = seconds * _FOR_JUDGING
    timings = _timings(worker, anchors_by_op, seconds)
    budgets = LEVELS[settings.level].budgets(declared.ops, declared.case_limit(settings.max_cases))
    full_budget = sum(budgets.values())
    later = timings[len(timings) // 4 :]
    if not later:
        return {"max_cases": min(_ENOUGH_CASES, full_budget)}
    slower = median(timed.first / timed.again for timed in later)
    repeats = settings.repeats or (min(int(slower), _MOST_REPEATS) if slower > _COMPILES else 1)
    per_case = fmean(timed.first + (repeats - 1) * timed.again for timed in later) / repeats
    for_the_sample = seconds * _FOR_THE_LONGEST * len(anchors_by_op) / len(declared.ops) / repeats
    work = _most_work(worker, anchors_by_op, max(timings[-1].work, _LEAST_WORK), for_the_sample)
    for anchors in anchors_by_op:
        # The limit must leave room for cases that launch more than one block on a GPU.
        wide = second_block_cases(worker, anchors, seconds * _FOR_TIMING)
        work = max([work, *(case.work for case in wide)])
    least_cases = LEAST_CASES * len(declared.ops)
    return {
        "max_cases": min(max(int(for_judging / per_case), least_cases), full_budget),
        "max_work": min(work, settings.max_work or work),
        "repeats": repeats if repeats > 1 else None,
    }


def _timings(
    worker: Worker, anchors_by_op: Sequence[Sequence[Case]], seconds: float
) -> list[_Timed]:
    """Time ever larger cases, until that has had its share of the time.

    An op's first call in a dtype may load or compile things. So each op is timed in one dtype, and
    without its first call.
    """
    cases = [
        case for anchors in anchors_by_op for case in anchors if case.dtype == anchors[0].dtype
    ]
    cases = sorted(cases, key=lambda case: case.work)[:: len(cases) // (_MOST_TIMED + 1) + 1]
    timings: list[_Timed] = []
    called = set()
    with suppress(Died):  # the run itself will meet that fault again
        for case in cases:
            timed = worker.call(_timed, case)
            if case.op not in called:
                called.add(case.op)
                continue
            timings.append(timed)
            spent = sum(timed.first + timed.again for timed in timings)
            is_slow = (
                fmean(timed.again for timed in timings) * _ENOUGH_CASES > seconds * _FOR_JUDGING
            )
            if len(timings) > 3 and (is_slow or spent > seconds * _FOR_TIMING):
                break
    return timings


def _most_work(
    worker: Worker, anchors_by_op: Sequence[Sequence[Case]], least: int, seconds: float
) -> int:
    """Return a limit on work under which the cases with the longest sizes take about `seconds`."""
    work = least
    with suppress(Died):  # the run itself will meet that fault again
        while work <= _GROWTH * LONGEST_SIZES[0]:
            took = worker.call(_time_the_longest, anchors_by_op, work, seconds / _GROWTH)
            if took > seconds:
                return max(work // _GROWTH, least)
            if took > seconds / _GROWTH:
                break
            work *= _GROWTH
    return work


def _time_the_longest(
    session: Session, anchors_by_op: Sequence[Sequence[Case]], work: int, most: float
) -> float:
    """Return the seconds that the longest cases take, as an estimate if that is above `most`."""
    scope = Scope(replace(session.scope.declared, max_work=work), session.scope.supports)
    cases: list[Case] = []
    for anchors in filter(None, anchors_by_op):
        stream = CaseStream(scope, anchors[0].op, QUICK, session.settings.seed)
        longest = stream.part(Part("longest", 0), anchors)
        # As in `_timings`, another dtype might have to be compiled.
        alike = (scope.admit(c.op, {**c.knobs(), "dtype": anchors[0].dtype}) for c in longest)
        cases += filter(None, alike)
    start = time.perf_counter()
    for done, case in enumerate(cases, 1):
        session.trial(case)
        if (took := time.perf_counter() - start) > most:
            return took * len(cases) / done
    return time.perf_counter() - start


def _timed(session: Session, case: Case) -> _Timed:
    times = [time.perf_counter()]
    for _ in range(2):
        session.trial(case)
        times.append(time.perf_counter())
    return _Timed(case.work, times[1] - times[0], times[2] - times[1])
