"""--detect-profile: finds the profile under which the fewest cases fail.

A profile has one choice for each convention, such as which cell of a tie wins. A loose choice
admits several behaviours.
"""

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

_CASES = 1_200  # shared among the ops
_LEAST_FOR_AN_OP = 150
_MOST_WORK = 3_000  # the cases are small, since each runs under many profiles
# Each change of choice is tried on a sample of the failures, and only the best few on all cases.
_FAILURES_TRIED = 50
_CHOICES_TRIED = 4
_MOST_DEATHS = 5


def closest_profile(worker: Worker, declared: Declaration) -> Profile:
    """Start from the declared profile, and change one choice at a time while fewer cases fail."""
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
        left = {profile: len(search.failing(profile, tried)) for profile in _changed(best)}
        hopeful = [profile for profile in left if left[profile] < len(tried)]
        finalists = sorted(hopeful, key=left.__getitem__)[:_CHOICES_TRIED]
        # Keep the order of `_changed`, which breaks ties.
        outcomes = [
            (search.failing(profile, cases), profile) for profile in left if profile in finalists
        ]
        fewer, better = min(outcomes, key=lambda pair: len(pair[0]), default=(failing, best))
        if len(fewer) >= len(failing):
            break
        failing = fewer
        best = better
    # A loose choice may have won only because another choice was still missing.
    for name, choice in best.differences().items():
        if choice not in LOOSE:
            continue
        for strict in (other for other in CHOICES[name] if other not in LOOSE):
            stricter = replace(best, **{name: strict})
            if len(search.failing(stricter, cases)) <= len(failing):
                best = stricter
                break
    named = (profile for profile in PROFILES.values() if profile == best)
    return next(named, replace(best, name="detected"))


def _changed(profile: Profile) -> Iterator[Profile]:
    """Yield the profiles that are one step away. The strict come first, so that they win a tie."""
    single = [{name: choice} for name, choices in CHOICES.items() for choice in choices]
    for step in sorted([*single, GPU_MAXIMUM], key=_looseness):
        if (changed := replace(profile, **step)) != profile:
            yield changed


def _looseness(step: dict[str, str]) -> tuple[bool, bool]:
    return not LOOSE.isdisjoint(step.values()), "unspecified" in step.values()


class _Search:
    """Tries profiles on a worker, and remembers the cases that have killed it."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._fatal: set[int] = set()  # the `id` of each such case

    def failing(self, profile: Profile, cases: Sequence[Case]) -> list[Case]:
        """Return the cases that fail under a profile, or all of them after too many deaths.

        No profile excuses a crash, so the cases that crash are left out.
        """
        choices = {convention: getattr(profile, convention) for convention in CHOICES}
        while len(self._fatal) < _MOST_DEATHS:
            cases = [case for case in cases if id(case) not in self._fatal]
            try:
                fails = self._worker.call(failing_under, choices, cases)
                return list(itertools.compress(cases, fails))
            except Died as death:
                self._fatal.add(id(cases[death.index]))
        return list(cases)


def _small_cases(session: Session, op: str, count: int) -> list[Case]:
    cases = CaseStream(session.scope, op, QUICK, session.settings.seed).cases(count)
    return list(itertools.islice((case for case in cases if case.work <= _MOST_WORK), count))
