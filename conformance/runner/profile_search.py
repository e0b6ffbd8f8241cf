"""--detect-profile: the profile under which the fewest cases fail, one choice at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...reference import Profile
from ...reference.profiles import CHOICES, GPU_MAXIMUM, LOOSE, PROFILES
from ..diagnosis.failures import thinned
from ..diagnosis.reruns import failing_under
from ..execution.session import Died, Session
from ..execution.workers import Worker
from ..ops.case import Case
from ..planning.case_stream import CaseStream
from ..planning.declaration import Declaration
from ..planning.levels import QUICK

_CASES, _LEAST_FOR_AN_OP = 1_200, 150
_MOST_WORK = 3_000
_FAILURES_TRIED, _CHOICES_TRIED = 50, 4
_MOST_DEATHS = 5


def closest_profile(worker: Worker, declared: Declaration) -> Profile:
    if not (declared.ops and declared.profiles):
        return PROFILES["canonical"]
    count = min(max(_CASES // len(declared.ops), _LEAST_FOR_AN_OP), QUICK.most_per_op)
    cases = [case for op in declared.ops for case in worker.call(_small_cases, op, count)]
    search = _Search(worker)
    best = declared.profiles[0]
    failing = search.failing(best, cases)
    while failing:
        # A choice that mends no failure need not be tried on the cases that pass.
        tried = thinned(failing, _FAILURES_TRIED)
        left = {one: len(search.failing(one, tried)) for one in _changed(best)}
        hopeful = sorted((one for one in left if left[one] < len(tried)), key=left.__getitem__)
        hopeful = [one for one in left if one in hopeful[:_CHOICES_TRIED]]
        outcomes = [(search.failing(one, cases), one) for one in hopeful]
        fewer, better = min(outcomes, key=lambda pair: len(pair[0]), default=(failing, best))
        if len(fewer) >= len(failing):
            break
        failing, best = fewer, better
    # A loose choice may have won only because another choice was still missing.
    for name, choice in best.differences().items():
        stricter = [one for one in CHOICES[name] if one not in LOOSE] if choice in LOOSE else []
        others = (replace(best, **{name: one}) for one in stricter)
        best = next(
            (one for one in others if len(search.failing(one, cases)) <= len(failing)), best
        )
    return next((one for one in PROFILES.values() if one == best), replace(best, name="detected"))


def _changed(profile: Profile) -> Iterator[Profile]:
    """Yield the profiles that are one step away. The strict come first, so that they win a tie."""
    single = [{name: choice} for name, choices in CHOICES.items() for choice in choices]
    for step in sorted([*single, GPU_MAXIMUM], key=_looseness):
        if (changed := replace(profile, **step)) != profile:
            yield changed


def _looseness(step: dict[str, str]) -> tuple[bool, bool]:
    return not LOOSE.isdisjoint(step.values()), "unspecified" in step.values()


class _Search:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._fatal = worker, set[int]()

    def failing(self, profile: Profile, cases: Sequence[Case]) -> list[Case]:
        """No profile excuses a crash, so such cases are left out."""
        choices = {convention: getattr(profile, convention) for convention in CHOICES}
        while len(self._fatal) < _MOST_DEATHS:
            cases = [case for case in cases if id(case) not in self._fatal]
            try:
                return list(
                    itertools.compress(cases, self._worker.call(failing_under, choices, cases))
                )
            except Died as death:
                self._fatal.add(id(cases[death.index]))
        return list(cases)


def _small_cases(session: Session, op: str, count: int) -> list[Case]:
    cases = CaseStream(session.scope, op, QUICK, session.settings.seed).cases(count)
    return list(itertools.islice((case for case in cases if case.work <= _MOST_WORK), count))
