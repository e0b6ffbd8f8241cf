"""Narrows a plan by what a few calls show: what the backend lacks, and how fast it is.

This runs on the workers that go on to judge, since loading a backend may take seconds.
"""

from dataclasses import replace

from ..execution.plain_calls import is_open_ended, is_slow, lacks_of
from ..execution.session import Session
from ..execution.worker_pool import WorkerPool
from ..planning.settings import Settings
from .plan import Plan, Progress
from .time_budget import limits_for

# A backend that is slow to compile gets this many cases, with other values, for each model. At
# these levels a run is also sized as by --time, with so many seconds for each op.
_CASES_PER_MODEL = 8
_SECONDS_FOR_A_COMPILER = {"quick": 10, "standard": 60}
_LEAST_OPS = 12
_MOST_QUOTED = 5  # refusals


def settled(plan: Plan, pool: WorkerPool, progress: Progress) -> Plan:
    """Return the plan with the backend's lacks and the run's limits, and give the pool its job."""
    settings = plan.settings
    plan = replace(plan, job=replace(plan.job, lacked=frozenset()))
    if pool.call(is_open_ended):
        plan = _without_lacks(plan, pool, progress)
        pool.narrow(plan.job)
        if not (settings.repeats or settings.shard) and is_slow(pool):
            settings = _for_a_compiler(settings, len(pool.call(Session.declaration).ops))
    if settings.time:
        progress("timing a few cases", 0, 0)
        settings = _fitted_into_its_time(settings, pool)
    if settings is not plan.settings:
        plan = replace(plan, job=replace(plan.job, settings=settings))
        pool.narrow(plan.job)
    return plan


def _without_lacks(plan: Plan, pool: WorkerPool, progress: Progress) -> Plan:
    """Return the plan without the ops, dtypes and layouts whose plain calls are refused."""
    lacks = {}
    for op, lack in lacks_of(pool, pool.call(Session.declaration).ops):
        progress(f"trial calls of {op}", 0, 0)
        lacks[op] = lack
    lacked = frozenset((op, name) for op, lack in lacks.items() for name in lack.names)
    refused = {op: lack.refusal for op, lack in lacks.items() if lack.refusal}
    # A backend need not have an op, unless the user has asked for it or it has no other.
    missed = list(refused) if plan.settings.op or len(refused) == len(lacks) else []
    refusals = [
        f"{op}: every plain call was refused: {refused[op]}" for op in missed[:_MOST_QUOTED]
    ]
    return replace(plan, job=replace(plan.job, lacked=lacked), refusals=refusals)


def _for_a_compiler(settings: Settings, ops: int) -> Settings:
    """Return settings under which cases share models, in a time that the user can wait for."""
    seconds_per_op = _SECONDS_FOR_A_COMPILER.get(settings.level)
    if seconds_per_op and not (settings.max_cases or settings.time):
        settings = replace(settings, time=seconds_per_op * max(ops, _LEAST_OPS))
    return replace(settings, repeats=_CASES_PER_MODEL)


def _fitted_into_its_time(settings: Settings, pool: WorkerPool) -> Settings:
    """Return the settings with `time` replaced by limits on the number and size of the cases."""
    assert settings.time
    declared = pool.call(Session.declaration)
    seconds = settings.time * (1 if declared.exclusive else max(settings.workers, 1))
    limits = pool.on_any_worker(lambda worker: limits_for(worker, declared, settings, seconds))
    return replace(settings, time=None, **limits)
