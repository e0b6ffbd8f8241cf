"""Traces a failure that a new process does not show, to the earlier calls that bring it about."""

from collections.abc import Sequence
from dataclasses import replace

from ..ops.case import Case
from .failures import Failed, cheapest_first
from .reruns import Rerunner

_PAIRS_TRIED = 5
_BATCHES_TRIED = 2
# One small case is repeated this often, unless that would exceed `_REPEATED_WORK` in all.
_REPEATS = 5_000
_REPEATED_WORK = 5_000_000


def trace_state(
    seed: Failed, alike: Sequence[Failed], rerunner: Rerunner
) -> tuple[Failed, Sequence[Case]] | None:
    """Return a failing case that passes alone and the calls to run before it, or None.

    Three kinds of sequence are tried, each in a new process: a failing case after the one that came
    before it, one case many times, and a failing case after all of its batch.
    """
    followers = [failed for failed in alike if failed.index]
    # A twin shares its seed with the case before it.
    twins = [
        failed for failed in followers if failed.batch[failed.index - 1].seed == failed.case.seed
    ]
    by_size = cheapest_first(twins or followers or [seed])
    tried = by_size[: _PAIRS_TRIED if twins else 1]
    pairs = [failed.batch[failed.index - 1 : failed.index + 1] for failed in tried if failed.index]
    batches = [failed.batch[: failed.index + 1] for failed in followers[:_BATCHES_TRIED]]
    small = by_size[0].case
    repeats = [small] * min(_REPEATS, _REPEATED_WORK // (small.work + 1))

    for calls in (*pairs, repeats, *batches):
        first = rerunner.first_failure_afresh(calls)
        if not (first and first.index) or rerunner.afresh(first.case):
            continue
        history = calls[: first.index]
        if calls is not repeats:
            history = _shortest_history(first.case, history, rerunner)
        if again := rerunner.afresh(first.case, history):
            after = "one other call" if len(history) == 1 else f"{len(history):,} other calls"
            return _as_state(again, f"right in a new process, but after {after}"), history
        if calls is repeats:
            opening = f"fails now and then, here in call {first.index + 1:,} of one case"
            return _as_state(first, opening), calls[1:]
    return None


def _shortest_history(case: Case, history: Sequence[Case], rerunner: Rerunner) -> Sequence[Case]:
    """Halve the history for as long as the case still fails after one of the halves."""
    half = len(history) // 2
    for part in (history[half:], history[:half]):
        if half and rerunner.afresh(case, part):
            return _shortest_history(case, part, rerunner)
    return history


def untraceable(seed: Failed) -> Failed:
    """Return the failure of a case that no sequence of calls has made fail again."""
    closing = (
        ". The answer depends on earlier calls, on uninitialised memory or on timing. No sequence "
        "of calls was found that brings it back, so its script may pass while the bug is there"
    )
    return _as_state(seed, "right in a new process, but during the run", closing)


def _as_state(failed: Failed, opening: str, closing: str = "") -> Failed:
    """Return the failure with the kind "state", and its message between these texts."""
    message = f"{opening}: {failed.failure.message}{closing}"
    headline = "what a call gives depends on earlier calls, or on chance"
    failure = failed.failure._replace(kind="state", message=message, headline=headline, place="")
    return Failed(
        failed.case, failure, drawn=replace(failed.finding, kind="state", message=message)
    )
