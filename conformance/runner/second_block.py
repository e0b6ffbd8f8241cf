"""Cases that make a GPU kernel launch more than one block, for a run whose sizes are limited.

A mistake in a block's offset cannot show in the first block, and a small case needs no other.
"""

import math
import time
from collections.abc import Iterator, Sequence

from ..execution.session import Died, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.scope import varied
from ..planning.shrink import simplest_in

# The lengths of output to try. Each is just above a usual size of block.
_OUTPUTS = tuple(2**power + 1 for power in range(6, 17))
_MOST_TAPS_FOR_AN_OUTPUT = 10  # keeps a long case cheap


def second_block_cases(
    worker: Worker, anchors: Sequence[Case], seconds: float = math.inf
) -> list[Case]:
    """Return, for each axis of the output, the first two cases along it that need more blocks.

    `anchors` are cases that are in scope. An axis is given up at a case that takes over `seconds`.
    """
    if not anchors:
        return []
    smallest = worker.call(_smallest, anchors)
    if smallest is None:
        return []
    chosen = []
    for cases in worker.call(_growing, smallest):
        for index, case in enumerate(cases):
            try:
                grids, took = worker.call(_launch, smallest, case)
            except Died:
                chosen.append(case)  # so that the run meets the fault
                break
            if grids is None:
                return chosen
            if math.prod(grids[1]) > math.prod(grids[0]):
                # This case may use a single lane of the new block, and the next case fills it.
                chosen += cases[index : index + 2]
                break
            if took > seconds:
                break
    return chosen


def _smallest(session: Session, anchors: Sequence[Case]) -> Case | None:
    """Return the simplest case in scope, or None if the op has no kernel with a grid."""
    case = simplest_in(session.scope, min(anchors, key=lambda anchor: anchor.work))
    return case if any(kind.has_grid for kind in session.kernel_kinds(case)) else None


def _growing(session: Session, smallest: Case) -> list[list[Case]]:
    """Return ever longer cases for each axis, each the cheapest that has so many outputs."""
    by_axis: dict[int, dict[int, Case]] = {}
    for outputs in _OUTPUTS:
        for case in sorted(_with_outputs(session, smallest, outputs), key=lambda case: case.work):
            shape = case.output_shape
            by_axis.setdefault(shape.index(max(shape)) - len(shape), {}).setdefault(outputs, case)
    return [list(cases.values()) for cases in by_axis.values()]


def _with_outputs(session: Session, smallest: Case, outputs: int) -> Iterator[Case]:
    """Yield cheap variations of the smallest case whose output has an axis of `outputs` or more."""
    for rung in smallest.family.rungs(outputs):
        for case in varied(smallest.op, rung, {**smallest.knobs(), "pattern": "uniform"}):
            if max(case.output_shape, default=0) < outputs:
                continue
            if case.work <= _MOST_TAPS_FOR_AN_OUTPUT * outputs and session.scope.allows(case):
                yield case


def _launch(
    session: Session, smallest: Case, case: Case
) -> tuple[list[tuple[int, ...]] | None, float]:
    """Run both cases, and return their grids and the seconds that the second took.

    The grids are None if the kernel ran and showed no grid.
    """
    before = session.trial(smallest).ledger
    start = time.perf_counter()
    after = session.trial(case).ledger
    took = time.perf_counter() - start
    return None if after.ran and not after.grid else [before.grid, after.grid], took
