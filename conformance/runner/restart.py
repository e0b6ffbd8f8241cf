"""Starts a run again with a costlier check, for a fault that only that check can pin on a case.

One such check is a sentinel: a case that is known to pass, and is run after every other case to
find the one that spoils the process.
"""

from collections.abc import Sequence
from typing import Any

from ..diagnosis.reruns import Likeness, Rerunner
from ..execution.session import Outcome, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.shrink import simplest_in

_MOST_BLIND_TRIES = 2  # attempts to find a sentinel before any case has passed


class Restart(Exception):
    """Tells the engine to start again. `faults` say what was seen; `checks` are fields of Job."""

    def __init__(self, *faults: str, **checks: Any) -> None:
        super().__init__(*faults)
        self.faults = faults
        self.checks = checks


class SpoilWatch:
    """Notices a process in which every call raises, as after a CUDA error."""

    def __init__(self) -> None:
        self._passed: Case | None = None  # a cheap case that has passed, to use as the sentinel
        self._blind_tries = 0

    def check(self, worker: Worker, batch: Sequence[Case], outcomes: Sequence[Outcome]) -> None:
        """Raise Restart if a batch ends in an error, and so does a case that passes elsewhere."""
        pairs = zip(batch, outcomes, strict=True)
        passed = [
            case for case, outcome in pairs if not outcome.failure and outcome.refusal is None
        ]
        passed = [case for case in passed if not case.invalid]
        self._passed = min(passed, key=lambda case: case.work, default=self._passed)
        last = outcomes[-1].failure
        if not last or last.kind != "error":
            return
        rerunner = Rerunner(worker)
        sentinels = [self._passed] if self._passed else []
        if not sentinels and self._blind_tries < _MOST_BLIND_TRIES:
            # The very first call may have spoiled the process, so guess at cases that would pass.
            plain = sorted(batch, key=lambda case: len(case.traits))[:2]
            self._blind_tries += 1
            sentinels = [worker.call(_simplest, plain[0]), *plain]
        for sentinel in sentinels:
            if not rerunner.first_failing(Likeness(["error"]), [sentinel]):
                return
            # A candidate runs twice, since a case that passes may itself spoil the process.
            for candidate in (worker.call(_simplest, sentinel), sentinel):
                if rerunner.afresh(candidate, [candidate]) is None:
                    fault = f"from some call on, every call {last.message}"
                    raise Restart(fault, sentinel=candidate.id)


def _simplest(session: Session, case: Case) -> Case:
    return simplest_in(session.scope, case)
