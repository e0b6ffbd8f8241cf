"""Runs cases again for diagnosis, on a worker that may die in any of them.

`Rerunner` lives in the main process. The functions that take a `Session` are the tasks that it
sends to the worker. Effort is counted in calls of a small case, which unlike time is the same on
any machine. A key names an explanation of a wrong answer: the worker tests the keys that it is
given, and adds those that fit to the failure's symptoms.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from ...reports.record import Signature
from ..display.findings import finding_of
from ..execution.failure import Failure
from ..execution.guarded_memory import Arena, aligned, ends_at_guard
from ..execution.judge import Trial
from ..execution.native_faults import describe_faults
from ..execution.session import Died, Outcome, Session
from ..execution.symptoms import Symptoms
from ..execution.workers import Worker
from ..generators.seed_bits import SeedBits
from ..ops.case import Case
from ..ops.conditions import meets
from ..planning.deadlines import NEVER, has_passed, part_way_to
from ..planning.scope import if_valid
from ..planning.shrink import cost
from .explanations import add_fitting, contradicts, fitting
from .failures import Evidence, Failed
from .signatures import always_kills, covers

T = TypeVar("T")

_NEW_PROCESS_COST = 60  # in calls
_HANG_COST = 300  # in calls, for the wait on a case that never answers
_MOST_DEATHS = 3  # in `run_all`, since each costs a new process
_PROFILE_BATCH = 50  # cases in one task, so that a wrong profile is given up early
_MOST_OF_THE_TIME = 0.7  # until the worker's own deadline
_SHORT_TIMEOUT = 1.5  # in seconds, for cases that are expected to hang


class Likeness(NamedTuple):
    """A test of whether a failure is like the one that is being traced."""

    kinds: Collection[str]
    origins: Collection[tuple[str, str]] = ()  # each a message and a place; empty if any will do
    without: Symptoms = frozenset()  # the signs and keys that the failure must not show

    @classmethod
    def of(cls, *failures: Failure) -> "Likeness":
        kinds = {failure.kind for failure in failures}
        return cls(kinds, set(filter(None, map(_origin, failures))))

    def holds(self, failure: Failure) -> bool:
        is_alike = failure.kind in self.kinds and self.without.isdisjoint(failure.symptoms)
        origin = _origin(failure)
        return is_alike and (not (origin and self.origins) or origin in self.origins)


def _origin(failure: Failure) -> tuple[str, str] | None:
    """Return the message and place of an error, or of a crash whose place is known."""
    has_origin = failure.kind == "error" or (failure.kind == "crash" and failure.place)
    return (failure.headline or failure.stable_message, failure.place) if has_origin else None


class Rerunner:
    """Runs experiments on one worker, and keeps count of what they cost."""

    def __init__(
        self,
        worker: Worker,
        other_bugs: Sequence[Signature] = (),
        calls: float = math.inf,
        deadline: float = NEVER,
    ) -> None:
        """Failures that `other_bugs` cover say nothing of the bug at hand, and are ignored."""
        self.worker = worker
        self.other_bugs = other_bugs
        self._fatal_bugs = list(filter(always_kills, other_bugs))
        self._calls_left = calls
        self._deadline = min(deadline, part_way_to(worker.deadline, _MOST_OF_THE_TIME))
        self.other_keys: frozenset[str] = frozenset()  # explanations that also mark other bugs
        self.trail = Evidence()  # the cases that `first_failing` has seen to fail or pass
        self.strays: list[Failed] = []  # the failures that `evidence` ignored

    @property
    def is_late(self) -> bool:
        return has_passed(self._deadline)

    @property
    def calls_left(self) -> float:
        """Return what is left to spend. It may be below 0: the callers decide when to stop."""
        return 0 if self.is_late else self._calls_left

    def spend_no_more(self) -> None:
        self._calls_left = 0

    def affordable(self, cases: Sequence[Case]) -> Sequence[Case]:
        """Return the first of these cases that fit in half of the calls left."""
        totals = itertools.accumulate(cost([case]) for case in cases)
        return cases[: sum(total <= self.calls_left / 2 for total in totals)]

    @contextmanager
    def expecting(self, likeness: Likeness) -> Iterator[None]:
        """Shorten the worker's timeout inside the block, if the cases are expected to hang."""
        timeout = self.worker.timeout
        if "timeout" in likeness.kinds:
            self.worker.timeout = min(timeout, _SHORT_TIMEOUT)
        try:
            yield
        finally:
            self.worker.timeout = timeout

    def first_failing(self, likeness: Likeness, cases: Sequence[Case]) -> Failed | None:
        """Return the first case in scope that fails in this way."""
        cases = self._survivable(cases)
        while cases:
            try:
                outcomes = self.worker.call(
                    _outcomes, cases, self._keys_to_test(likeness), likeness
                )
                index = len(outcomes) - 1
                failure = outcomes[-1] and outcomes[-1].failure
                passed = itertools.compress(cases, map(_is_a_pass, cases, outcomes))
                self.trail += Evidence([], list(passed))
            except Died as death:
                index, failure = death.index, self._charge_for(death)
            self._calls_left -= cost(cases[: index + 1])
            if failure and self._is_wanted(failed := Failed(cases[index], failure), likeness):
                self.trail += Evidence([failed])
                return failed
            cases = cases[index + 1 :]
        return None

    def evidence(
        self, likeness: Likeness, cases: Sequence[Case], keys: Collection[str] = ()
    ) -> Evidence:
        """Run the affordable cases, and return the passes and the failures like `likeness`.

        The cases after one that kills the worker, or after the deadline, are dropped.
        """
        cases = self.affordable(self._survivable(cases))
        keys = self._keys_to_test(likeness, keys)
        failures = []
        while True:
            try:
                outcomes = self.worker.call(_outcomes, cases, keys, None, self._deadline)
                break
            except Died as death:
                failures.append(Failed(cases[death.index], self._charge_for(death)))
                cases = cases[: death.index]
        passing = []
        for case, outcome in zip(cases, outcomes, strict=False):
            if outcome is None:
                continue
            self._calls_left -= cost([case])
            case.learn_traits(outcome.traits)
            if outcome.failure:
                failures.append(Failed(case, outcome.failure))
            elif _is_a_pass(case, outcome):
                passing.append(case)
        wanted = [failed for failed in failures if self._is_wanted(failed, likeness)]
        self.strays += [failed for failed in failures if failed not in wanted]
        return Evidence(wanted, passing)

    def run_all(
        self, cases: Sequence[Case], keys: Collection[str], anyway: bool = False
    ) -> Evidence:
        """Run the cases that are in scope, or every case if `anyway`, whatever they cost.

        If the worker dies too often, return only the cases that killed it.
        """
        if not anyway:
            cases = list(itertools.compress(cases, self.worker.call(Session.in_scope, cases)))
        failing: list[Failed] = []
        while len(failing) < _MOST_DEATHS:
            try:
                outcomes = self.worker.call(outcomes_with, cases, keys)
            except Died as death:
                failing.append(Failed(cases[death.index], death.failure))
                cases = [*cases[: death.index], *cases[death.index + 1 :]]
                continue
            pairs = list(zip(cases, outcomes, strict=True))
            failing += [Failed(case, outcome.failure) for case, outcome in pairs if outcome.failure]
            passing = [case for case, outcome in pairs if not (outcome.failure or outcome.refusal)]
            return Evidence(failing, passing)
        return Evidence(failing)

    def afresh(self, case: Case, history: Sequence[Case] = ()) -> Failed | None:
        """Run `history` and then the case in a new process. Return the case's failure, if any."""
        self._calls_left -= cost([*history, case]) + _NEW_PROCESS_COST
        self.worker.close()
        try:
            return self.worker.call(_first_failure, [*history, case], len(history))
        except Died as death:
            return Failed(case, death.failure) if death.index == len(history) else None

    def first_failure_afresh(self, cases: Sequence[Case]) -> Failed | None:
        """Run cases in order in a new process, and return the first failure with its `index`."""
        self._calls_left -= _NEW_PROCESS_COST
        self.worker.close()
        try:
            return self.worker.call(_first_failure, cases, 0)
        except Died as death:
            return Failed.of(death, cases)

    def with_backtrace(self, case: Case) -> Failure | None:
        """Crash a new process with the case, and return the failure if it locates the fault."""
        self.worker.close()
        try:
            self.worker.call(_run_watched, case)
        except Died as death:
            failure = death.failure
            return failure if failure.backtrace or failure.kind == "memory" else None
        self.worker.close()
        return None

    def explanations(self, case: Case) -> list[str]:
        """Return the keys of all the explanations that fit the case's wrong answer."""
        return self._unless_dead(_explanations, case) or []

    def is_contradicted(self, key: str, passing: Sequence[Case]) -> bool:
        """Return whether a case passes that would fail if the explanation always held.

        If there is no time to try them all, assume that one does.
        """
        return bool(self._unless_dead(_is_contradicted, key, passing, self._deadline))

    def pass_under(self, choices: Mapping[str, str], cases: Sequence[Case]) -> bool:
        """Return whether all the cases pass once their profile has these choices."""
        for start in range(0, len(cases), _PROFILE_BATCH):
            failing = self._unless_dead(
                failing_under, choices, cases[start : start + _PROFILE_BATCH]
            )
            if failing is None or any(failing):
                return False
        return True

    def memory_fault_when_moved(self, case: Case) -> Failed | None:
        """Run the case with the guard page at its arrays' other end, and return any memory fault.

        An out-of-bounds access that only met poison or a canary then hits the guard page.
        """
        moved = replace(case, seed=case.seed ^ 1 << SeedBits.GUARDED_END)
        if case.values is None:  # the new seed would give other values
            moved = moved.with_arrays(case.arrays())
        if self._unless_dead(_runs, moved):
            return None
        failure = self.with_backtrace(moved)
        if failure is None or failure.kind != "memory":
            return None
        is_another_bug = self.is_accounted_for(Failed(moved, failure._replace(kind="crash")))
        return None if is_another_bug else Failed(moved, failure)

    def dies_without_guard_pages(self, case: Case) -> bool:
        return not self._unless_dead(_survives_unguarded, case)

    def needs_alignment(self, case: Case) -> bool:
        """Return whether a crash comes only from arrays that start off a vector's boundary."""
        if not ends_at_guard(case) or not self.dies_without_guard_pages(case):
            return False
        with_its_values = case if case.miniature else case.with_arrays(case.arrays())
        if self.first_failing(Likeness(["crash"]), [aligned(with_its_values)]):
            return False
        # Check again, or a flaky crash could be mistaken for a need for alignment.
        return self.dies_without_guard_pages(case)

    def is_accounted_for(self, failed: Failed) -> bool:
        return any(covers(other, failed) for other in self.other_bugs)

    def _survivable(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases that no other bug is known to crash or hang on."""
        fatal = self._fatal_bugs
        return [
            case
            for case in cases
            if not any(bug.op == case.op and bug.when and meets(case, bug.when) for bug in fatal)
        ]

    def _keys_to_test(self, likeness: Likeness, more: Collection[str] = ()) -> set[str]:
        """Return the keys that `_is_wanted` needs. The worker ignores plain signs among them."""
        of_other_bugs = (bug.symptom.signs for bug in self.other_bugs)
        return {*more, *likeness.without, *self.other_keys}.union(*of_other_bugs)

    def _is_wanted(self, failed: Failed, likeness: Likeness) -> bool:
        is_another_bug = self.other_keys & failed.failure.symptoms or self.is_accounted_for(failed)
        return likeness.holds(failed.failure) and not is_another_bug

    def _charge_for(self, death: Died) -> Failure:
        self._calls_left -= _HANG_COST if death.failure.kind == "timeout" else _NEW_PROCESS_COST
        return death.failure

    def _unless_dead(self, task: Callable[..., T], *arguments: object) -> T | None:
        """Return the result of a task, or None if it kills the worker."""
        try:
            return self.worker.call(task, *arguments)
        except Died:
            return None


def outcomes_with(
    session: Session, cases: Sequence[Case], keys: Collection[str], deadline: float = NEVER
) -> list[Outcome]:
    """Judge cases, and add the explanations among `keys` that fit a failure to its symptoms."""
    return session.outcomes(cases, partial(add_fitting, keys), deadline)


def failing_under(
    session: Session, choices: Mapping[str, str], cases: Sequence[Case]
) -> list[bool]:
    """Return for each case whether it fails once its profile has these choices.

    A changed case that the backend does not support counts as failing. One that is invalid or not
    selected does not.
    """

    def fails(index: int, case: Case) -> bool:
        p = replace(case.p, profile=replace(case.p.profile, **choices))
        changed = if_valid(replace(case, p=p), degenerate=True)
        if changed and not session.scope.declared.is_selected(changed):
            return False
        if changed is None:
            return False
        if not session.scope.supports(changed):
            return True
        return session.trial(changed, index).failure is not None

    return list(itertools.starmap(fails, enumerate(cases)))


def _outcomes(
    session: Session,
    cases: Sequence[Case],
    keys: Collection[str],
    until: Likeness | None,
    deadline: float = NEVER,
) -> list[Outcome | None]:
    """Judge cases up to the first failure like `until`. A case out of scope gets None."""
    outcomes: list[Outcome | None] = []
    for index, case in enumerate(cases):
        if not session.scope.allows(case):
            outcomes.append(None)
            continue
        trial = session.trial(case, index)
        add_fitting(keys, trial)
        traits = frozenset() if until else case.traits_with_arrays(trial.arrays)
        outcomes.append(Outcome(traits, trial.failure, trial.refusal))
        if has_passed(deadline) or (until and trial.failure and until.holds(trial.failure)):
            break
    return outcomes


def _is_a_pass(case: Case, outcome: Outcome | None) -> bool:
    """Return whether the answer was right. An empty case is no evidence, so it does not count."""
    is_right = outcome is not None and not outcome.failure and outcome.refusal is None
    return is_right and case.has_elements


def _runs(session: Session, case: Case) -> bool:
    """Run a case and return True, which `_unless_dead` turns into None if the worker dies."""
    session.run(Trial.of(case), 0)
    return True


def _run_watched(session: Session, case: Case) -> None:
    """Run a case with the signal handlers that describe a native fault."""
    session.backend  # noqa: B018 - loading it may set handlers of its own
    describe_faults(session.arena)
    _runs(session, case)


def _first_failure(session: Session, cases: Sequence[Case], start: int) -> Failed | None:
    """Return the first failure from `start` on. The outcomes of earlier cases are ignored."""
    session.outcomes(cases[:start])
    for index in range(start, len(cases)):
        trial = session.trial(cases[index], index)
        if trial.failure:
            return Failed(trial.case, trial.failure, index=index, drawn=finding_of(trial))
    return None


def _explanations(session: Session, case: Case) -> list[str]:
    return fitting(session.trial(case))


def _is_contradicted(session: Session, key: str, passing: Sequence[Case], deadline: float) -> bool:
    return any(
        has_passed(deadline) or contradicts(key, session.trial(case, n))
        for n, case in enumerate(passing)
    )


def _survives_unguarded(session: Session, case: Case) -> bool:
    guarded = session.arena
    session.arena = Arena(guard_pages=False)
    try:
        return _runs(session, case)
    finally:
        session.arena = guarded
