"""Deals with a case that killed its worker, so that the run can go on.

The case is traced at once to a cause with a trigger: a condition on the cases that crash. Later
cases that meet the trigger are held back, and an op that keeps killing workers is stopped.
"""

from dataclasses import replace

from ..diagnosis.cause import Cause
from ..diagnosis.failures import Failed
from ..diagnosis.reruns import Rerunner
from ..diagnosis.signatures import covers
from ..diagnosis.tracing import Tracer
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from .run_results import RunResults

_MOST_CAUSES = {"crash": 6, "timeout": 2, "state": 6}  # an op with this many of a kind is stopped
_MOST_DEAD_OPS = 3  # stopped ops, after which a backend that has passed nothing is given up
_MOST_UNEXPLAINED = 3  # deaths that do not recur, after which the op of the last is stopped


def handle_death(death: Failed, pool: WorkerPool, results: RunResults) -> bool:
    """Record a death and return True, or return False if its case is to run again."""
    case = death.case
    kind = death.failure.kind
    if kind == "crash" and pool.on_any_worker(
        lambda worker: Rerunner(worker).needs_alignment(case)
    ):
        results.aligned = True
        return False
    if status := results.excuse(death):
        results.record_death(death, status)
        return True
    fatal = results.fatal[case.op]
    for number, cause in enumerate(fatal):
        # A crash without a trigger is not held back, and so comes again.
        is_in_its_place = death.failure.place == cause.shrunk.failure.place
        if kind == "crash" and is_in_its_place and covers(cause.signature, death):
            fatal[number] = replace(cause, members=[*cause.members, death])
            break
    else:
        cause = pool.on_any_worker(lambda worker: _investigate(worker, death, results))
        if not cause.is_reproduced:
            results.unexplained.append(death)
            if len(results.unexplained) >= _MOST_UNEXPLAINED:
                results.stopped[case.op] = "its worker kept dying, for no cause that was found"
            return False
        fatal.append(cause)
    results.record_death(death, "failed")
    results.by_op[case.op].set_aside.append(death)
    results.note_new_failure(death)
    _stop_if_hopeless(death, cause, results)
    return True


def _investigate(worker: Worker, death: Failed, results: RunResults) -> Cause:
    """Shrink a fatal case, and return its cause."""
    op = death.case.op
    op_results = results.by_op[op]
    # List the death while it is traced, so that an interrupted run still reports it.
    op_results.failures.append(death)
    earlier = results.fatal[op]
    others = [*results.excuses.signatures(op), *(old.signature for old in earlier if old.trigger)]
    tracer = Tracer(op_results, results.declared, Rerunner(worker, others))
    cause = tracer.cause_of(death, tracer.shrunk(death, earlier), [death], earlier)
    op_results.failures.pop()
    return cause


def _stop_if_hopeless(death: Failed, cause: Cause, results: RunResults) -> None:
    """Stop an op, or the whole run, if going on would only kill more workers."""
    op = death.case.op
    kind = death.failure.kind
    has_hope = cause.trigger or death.index or results.by_op[op].counts.passed
    if not has_hope or sum(old.kind == kind for old in results.fatal[op]) >= _MOST_CAUSES[kind]:
        results.stopped.setdefault(op, "its cases kept killing the worker")
    if not results.counts.passed and len(results.stopped) >= _MOST_DEAD_OPS:
        results.stopped = dict.fromkeys(results.by_op, "no op survived a case") | results.stopped
