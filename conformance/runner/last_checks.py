"""Checks of an op as a whole, at the end of a run: a memory leak, and an unused kernel.

To knock a kernel out is to run a case again with the kernel's launch skipped. If the answer is
still right, the backend bypasses the kernel.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from ...backends.evidence.kinds import LIBRARY, Kind
from ..diagnosis.failures import Failed
from ..execution.judge import trials_of
from ..execution.knock_out import UNUSED
from ..execution.leaks import leak_in, suspect_among
from ..execution.session import Died, Session
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from ..ops.case import Case
from .run_results import RunResults

# Growth of the workers during one op's cases. Much of it is poolcert's own, so it only says where
# a closer look is worth the time.
_SUSPICIOUS_GROWTH = 8 << 20
# One pass in this many is knocked out, which adds a tenth to a short run.
_SAMPLE_SHARE = 20
_LEAST_SAMPLE = 16
# One knocked-out case in this many must stay right before the run starts again to knock out every
# case. A buffer that no kernel wrote is right by chance now and then.
_BYPASS_SHARE = 8
_LEAST_BYPASSES = 2


def find_leaks(pool: WorkerPool, results: RunResults) -> Iterator[Failed]:
    """Yield a leaking case for each op that made the workers grow, if a new process confirms it."""

    def leak_among(cases: Sequence[Case], worker: Worker) -> Failed | None:
        case = None
        try:
            case = worker.call(suspect_among, cases)
            if case is None:
                return None
            worker.close()  # the finding's script will have a new process too
            failure = worker.call(leak_in, case)
        except Died as death:
            results.unexplained.append(Failed.of(death, [case] if case else cases))
            return None
        return Failed(case, failure) if failure else None

    for op_results in results.by_op.values():
        is_suspect = op_results.growth > _SUSPICIOUS_GROWTH
        _, leakiest_batch = op_results.largest_growth
        cases = [*leakiest_batch, *op_results.passing[:5]]
        if is_suspect and (leak := pool.on_any_worker(partial(leak_among, cases))):
            yield leak


def ops_that_bypass_their_kernel(
    pool: WorkerPool, results: RunResults, processes: int
) -> tuple[str, ...]:
    """Return the ops in whose sample of passes some answers do not need the kernel."""

    def bypasses(worker: Worker, op: str) -> bool:
        op_results = results.by_op[op]
        # The first cases of a run have the most traits, and are the least typical.
        sample = op_results.launching[-max(op_results.launched // _SAMPLE_SHARE, _LEAST_SAMPLE) :]
        with suppress(Died):  # an op that crashes without its kernel does need it
            return worker.call(_bypasses, sample, processes > 0)
        return False

    # An op with a wrong answer has a finding anyway.
    ops = [
        op
        for op, op_results in results.by_op.items()
        if op_results.launching and not op_results.counts.failed
    ]
    return tuple(itertools.compress(ops, pool.map(bypasses, ops)))


def _bypasses(session: Session, cases: Sequence[Case], may_crash: bool) -> bool:
    """Return whether enough of these cases stay right when their kernel is knocked out."""
    # Native code may return a pointer, which is stale when it is returned a second time.
    if not may_crash and LIBRARY in session.kernel_kinds(cases[0]):
        return False
    trials = (session.knock_out(trial, beyond_luck=True) for trial in trials_of(cases, judged=True))
    enough = min(max(len(cases) // _BYPASS_SHARE, _LEAST_BYPASSES), len(cases))
    return sum(trial.fallback is UNUSED for trial in trials) >= enough


def reachable_kernels(pool: WorkerPool, results: RunResults) -> list[Kind]:
    """Return the kinds of kernel that the ops with launches can reach, each with its names."""
    cases = [case for op_results in results.by_op.values() for case in op_results.launching]
    return pool.call(_kinds_of, cases) if cases else []


def _kinds_of(session: Session, cases: Sequence[Case]) -> list[Kind]:
    kinds = (kind for case in cases for kind in session.kernel_kinds(case))
    return list({(kind.title, kind.names): kind for kind in kinds}.values())
