"""Checks of an op as a whole, which no single case shows: a leak, and an unused kernel."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from ...backends.evidence.watchers import LIBRARY
from ..diagnosis.op_results import Failed
from ..execution.judge import Failure
from ..execution.knock_out import answers_without_kernel
from ..execution.leaks import leak_in, suspect_among
from ..execution.session import Died, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..ops.case import Case
from .run_results import RunResults

# Growth of the workers during one op's cases. Much of it is poolcert's own, so it only says where
# a closer look is worth the time.
_SUSPICIOUS_GROWTH = 8 << 20


def leaks(pool: WorkerPool, results: RunResults) -> Iterator[tuple[Case, Failure]]:
    def leak_among(cases: Sequence[Case], worker: Worker) -> tuple[Case, Failure] | None:
        case = None
        try:
            if (case := worker.call(suspect_among, cases)) is None:
                return None
            worker.close()  # the finding's script will have a new process too
            failure = worker.call(leak_in, case)
        except Died as death:
            results.unexplained.append(Failed.of(death, [case] if case else cases))
            return None
        return (case, failure) if failure else None

    for op_results in results.by_op.values():
        is_suspect = op_results.growth > _SUSPICIOUS_GROWTH
        if is_suspect and (leak := pool.one(partial(leak_among, op_results.swelling[1]))):
            yield leak


def bypassing_ops(pool: WorkerPool, results: RunResults, processes: int) -> list[str]:
    """Return the ops whose answers stay right when their kernels are kept from running."""

    def bypasses(worker: Worker, op: str) -> bool:
        with suppress(Died):  # then it does need its kernel
            return worker.call(_bypasses, results.by_op[op].launching, processes > 0)
        return False

    # An op with a wrong answer has shown that its kernel matters, or has a finding anyway.
    ops = [op for op, own in results.by_op.items() if own.launching and not own.counts.failed]
    return [op for op, found in zip(ops, pool.map(bypasses, ops), strict=True) if found]


def _bypasses(session: Session, cases: Sequence[Case], may_crash: bool) -> bool:
    # Native code may return a pointer, which is stale when it is returned a second time.
    if not may_crash and LIBRARY in session.kernel_kinds(cases[0]):
        return False
    return answers_without_kernel(session, cases)
