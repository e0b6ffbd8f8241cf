"""For a failure that a new process does not show: the earlier calls that bring it about."""

from collections.abc import Sequence
from dataclasses import replace

from ..reports.record import Finding
from .case import Case
from .examiner import Examiner
from .ledger import Failed

_PAIRS_TRIED = 5
_BATCHES_TRIED = 3
_REPEATS = 2_000


def trace_state(
    seed: Failed, alike: Sequence[Failed], examiner: Examiner
) -> tuple[Case, Sequence[Case], Finding] | None:
    """A case that passes alone, what must run before it to make it fail, and the finding."""
    followers = [one for one in alike if one.index]
    # A twin shares its seed with the case before it.
    twins = [one for one in followers if one.batch[one.index - 1].seed == one.case.seed]
    smallest = sorted(twins or followers, key=lambda one: one.case.work)[:_PAIRS_TRIED]
    attempts = [(one.case, one.batch[one.index - 1 : one.index]) for one in smallest]
    attempts += [(one.case, one.batch[: one.index]) for one in followers[:_BATCHES_TRIED]]
    attempts.append((seed.case, [seed.case] * min(_REPEATS, 20_000_000 // (seed.case.work + 1))))

    for case, history in attempts:
        finding = examiner.afresh(case, history)
        if finding is None or (case is not seed.case and examiner.afresh(case)):
            continue
        while len(history) > 1:
            half = len(history) // 2
            for part in (history[half:], history[:half]):
                if shorter := examiner.afresh(case, part):
                    history, finding = part, shorter
                    break
            else:
                break
        calls = "one other call" if len(history) == 1 else f"{len(history)} other calls"
        message = f"right in a new process, but after {calls}: {finding.message}"
        return case, history, replace(finding, kind="state", message=message)
    return None


def untraceable(seed: Failed) -> tuple[Case, Sequence[Case], Finding]:
    finding = Examiner.unanswered(seed.case, seed.failure)
    message = (
        f"right in a new process, but during the run: {finding.message}. The answer depends on "
        "earlier calls, on uninitialised memory or on timing"
    )
    history = seed.batch[: seed.index]
    return seed.case, history, replace(finding, kind="state", message=message)
