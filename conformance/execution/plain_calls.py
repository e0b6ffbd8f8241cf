"""Finds which ops, dtypes and layouts a backend behind a standard interface has at all.

Such a backend declares nothing, and covers only a part of its standard. So each op first gets a few
plain calls, and what it refuses in all of them is left out, and listed.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from ..generators.family import Dice
from ..ops.case import Case
from ..planning.sampler import find_anchors
from .session import Died, Session
from .worker_pool import WorkerPool
from .workers import Worker

_CALLS = 3  # that must all be refused
_OPS_AT_ONCE = 2  # It is fixed, so that --jobs does not change what is left out.


class Lack(NamedTuple):
    """What a backend does not have of one op."""

    names: Sequence[str] = ()  # of dtypes and layouts
    refusal: str = ""  # what it said, if it has nothing of the op
    taken: Collection[str] = ()  # the dtypes and layouts in which it has taken a call


def lacks_of(pool: WorkerPool, ops: Sequence[str]) -> Iterator[tuple[str, Lack]]:
    """Yield what the backend lacks of each op.

    One that compiles slowly is not asked again about a dtype or a layout that it has once taken.
    """
    taken: set[str] = set()
    for start in range(0, len(ops), _OPS_AT_ONCE):
        some = ops[start : start + _OPS_AT_ONCE]
        trusted = frozenset(taken if taken and is_slow(pool) else ())
        for op, lack in zip(some, pool.map(partial(_lack_of, trusted), some), strict=True):
            taken.update(lack.taken)
            yield op, lack


def is_slow(pool: WorkerPool) -> bool:
    """Return whether the backend has been slow to compile its calls so far."""
    return any(pool.each_alive(lambda worker: worker.call(_compiles_slowly)))


def _lack_of(trusted: Collection[str], worker: Worker, op: str) -> Lack:
    """Return each dtype and layout in which the backend refuses the op's plain calls."""
    if not worker.call(_may_lack, op):
        return Lack()
    groups = worker.call(_plain_cases, op)
    declared = worker.call(Session.declaration)
    # Without --only and --skip, only the standard itself can have ruled out all plain calls.
    offered = () if declared.flags else (*declared.dtypes_of(op), *declared.layouts_of(op))
    if not groups:
        return Lack(offered)
    refusals = []

    def is_taken(key: tuple[str, str | None]) -> bool:
        for case in groups[key]:
            try:
                refusals.append(worker.call(_refusal, case))
            except Died:  # The run will meet that crash again, and report it.
                return True
            if not refusals[-1]:
                return True
        return False

    first = next(filter(is_taken, groups), None)
    if first is None:
        return Lack(declared.dtypes_of(op), refusals[0])
    # Each other dtype is tried in the layout that works, and each other layout in that dtype.
    others = {dtype: (dtype, first[1]) for dtype, _ in groups}
    others |= {layout: (first[0], layout) for _, layout in groups if layout}
    tried = {name: key for name, key in others.items() if key != first and key in groups}
    lacked = [name for name, key in tried.items() if name not in trusted and not is_taken(key)]
    lacked += [name for name in offered if name not in others]
    return Lack(lacked, taken=others.keys() - set(lacked))


def _compiles_slowly(session: Session) -> bool:
    return session.backend._compiles_slowly()


def is_open_ended(session: Session) -> bool:
    """Return whether trial calls have to settle the backend's scope, or its number of cases."""
    backend = session.backend
    return backend._compiles_slowly() or any(map(backend._may_lack, session.scope.declared.ops))


def _may_lack(session: Session, op: str) -> bool:
    return session.backend._may_lack(op)


def _plain_cases(session: Session, op: str) -> dict[tuple[str, str | None], list[Case]]:
    """Return a few cases with the fewest traits, for each dtype and layout that has any."""
    scope = session.scope
    anchors = find_anchors(scope, op, Dice(op, "plain"))
    plainest = sorted(
        (case for case in anchors if case.has_elements and case.size > 1),
        key=lambda case: len(case.traits_without_values()),
    )
    groups = {
        (dtype, layout): list(islice(_as(session, plainest, dtype, layout), _CALLS))
        for dtype in scope.declared.dtypes_of(op)
        for layout in scope.declared.layouts_of(op) or [None]
    }
    return {key: cases for key, cases in groups.items() if cases}


def _as(session: Session, cases: Sequence[Case], dtype: str, layout: str | None) -> Iterator[Case]:
    for case in cases:
        plain = {"dtype": dtype, "layout": layout, "view": None, "form": None, "pattern": "ramp"}
        if changed := session.scope.admit(case.op, case.knobs() | plain):
            yield changed


def _refusal(session: Session, case: Case) -> str:
    """Return why the backend refuses the case, or "" if it does not."""
    trial = session.trial(case)
    return "" if trial.is_over_limit else trial.refusal or ""
