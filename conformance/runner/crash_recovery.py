"""What a case that killed its worker means for the rest of the run."""

from ..diagnosis.cause import Cause
from ..diagnosis.op_results import Failed
from ..diagnosis.reruns import Rerunner
from ..diagnosis.tracing import Tracer
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from .run_results import RunResults

_MOST_DEATHS = {"crash": 6, "timeout": 2, "state": 6}  # for each op
_MOST_DEAD_OPS = 3  # before a backend that has passed nothing is given up
_MOST_UNEXPLAINED = 3


class CrashRecovery:
    def __init__(self, pool: WorkerPool, results: RunResults) -> None:
        self._pool, self._results = pool, results

    def settle(self, death: Failed) -> bool:
        """Record a death, or return False if its case is to run again."""
        results, case, kind = self._results, death.case, death.failure.kind
        if kind == "crash" and self._pool.one(lambda w: Rerunner(w).needs_alignment(case)):
            results.aligned = True
            return False
        if results.excuse(case, death.traits, kind):
            results.record_death(death, "known")
            return True
        cause = self._pool.one(lambda worker: self._investigate(worker, death))
        if not cause.reproduced:
            results.unexplained.append(death)
            if len(results.unexplained) >= _MOST_UNEXPLAINED:
                results.stopped[case.op] = "its worker kept dying, for no cause that was found"
            return False
        results.record_death(death, "failed")
        results.fatal[case.op].append(cause)
        self._stop_if_hopeless(death, cause)
        return True

    def _investigate(self, worker: Worker, death: Failed) -> Cause:
        results = self._results
        op_results = results.by_op[death.case.op]
        # Kept meanwhile, so that an interruption does not lose it.
        op_results.keep_failure(death)
        tracer = Tracer(op_results, results.declared, Rerunner(worker, results.known))
        earlier = results.fatal[death.case.op]
        cause = tracer.cause_of(death, tracer.shrunk(death, earlier), [death], earlier)
        op_results.failures.pop()
        return cause

    def _stop_if_hopeless(self, death: Failed, cause: Cause) -> None:
        results, op, kind = self._results, death.case.op, death.failure.kind
        hopeless = not (cause.needs or death.index or results.by_op[op].counts.passed)
        if hopeless or sum(one.kind == kind for one in results.fatal[op]) >= _MOST_DEATHS[kind]:
            results.stopped[op] = "its cases kept killing the worker"
        if not results.counts.passed and len(results.stopped) >= _MOST_DEAD_OPS:
            results.stopped = (
                dict.fromkeys(results.by_op, "no op survived a case") | results.stopped
            )
