"""Signs of a fault that only a costlier check can pin on its case. The run starts again with it."""

from collections.abc import Sequence
from typing import Any

from ..diagnosis.reruns import Likeness, Rerunner
from ..execution.session import Outcome, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.shrink import simplest_in

_MOST_BLIND_TRIES = 2


class Restart(Exception):
    """`signs` are the faults that were seen, if any, and `checks` are fields of the Job."""

    def __init__(self, *signs: str, **checks: Any) -> None:
        super().__init__(*signs)
        self.signs = signs
        self.checks = checks


class SpoilWatch:
    """Notices a process in which every call raises, as after a CUDA error."""

    def __init__(self) -> None:
        self._passed: Case | None = None
        self._blind_tries = 0

    def check(self, worker: Worker, batch: Sequence[Case], outcomes: Sequence[Outcome]) -> None:
        pairs = zip(batch, outcomes, strict=True)
        passed = [case for case, one in pairs if not one.failure and one.refusal is None]
        passed = [case for case in passed if not case.invalid]
        self._passed = min(passed, key=lambda case: case.work, default=self._passed)
        if not (last := outcomes[-1].failure) or last.kind != "error":
            return
        canaries, rerunner = [self._passed] if self._passed else [], Rerunner(worker)
        if not canaries and self._blind_tries < _MOST_BLIND_TRIES:
            # The very first call may have done it.
            plain = sorted(batch, key=lambda case: len(case.traits))[:2]
            self._blind_tries += 1
            canaries = [worker.call(_simplest, plain[0]), *plain]
        for canary in canaries:
            if not rerunner.first_failing(Likeness(["error"]), [canary]):
                return
            # Twice, since a case that passes may be the one that spoils the process.
            for one in (worker.call(_simplest, canary), canary):
                if rerunner.afresh(one, [one]) is None:
                    raise Restart(f"from some call on, every call {last.message}", canary=one.id)


def _simplest(session: Session, case: Case) -> Case:
    return simplest_in(session.scope, case)
