"""The experiments that tracing a failure needs, on a worker that may die in any of them."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from ...reports.record import Signature
from ..display.findings import finding_of
from ..execution.guarded_memory import Arena, aligned, ends_at_guard
from ..execution.judge import Failure, Trial
from ..execution.native_faults import describe_faults
from ..execution.session import Died, Outcome, Session
from ..execution.symptoms import Symptoms
from ..execution.workers import Worker
from ..generators.seed_bits import SeedBits
from ..ops.case import Case
from ..ops.conditions import meets
from ..planning.scope import if_valid
from ..planning.shrink import cost
from .explanations import add_fitting, contradicts, fitting
from .failures import Evidence, Failed
from .signatures import always_kills, covers

T = TypeVar("T")

_NEW_PROCESS = 60  # what one costs, in calls
_HANG = 300  # likewise, the wait for a case that never answers
_MOST_DEATHS = 3
_BATCH = 50
_SHORT_TIMEOUT = 1.5  # in seconds, for cases that are expected to hang


class Likeness(NamedTuple):
    """Which failures an experiment is about."""

    kinds: Collection[str]
    origins: Collection[tuple[str, str]] = ()  # of an error or a crash; empty if any will do
    without: Symptoms = frozenset()  # signs and explanations, none of which it may show

    @classmethod
    def of(cls, *failures: Failure) -> "Likeness":
        kinds = {failure.kind for failure in failures}
        return cls(kinds, set(filter(None, map(_origin, failures))))

    def holds(self, failure: Failure) -> bool:
        is_alike = failure.kind in self.kinds and self.without.isdisjoint(failure.symptoms)
        origin = _origin(failure)
        return is_alike and (not (origin and self.origins) or origin in self.origins)


def _origin(failure: Failure) -> tuple[str, str] | None:
    has_one = failure.kind == "error" or (failure.kind == "crash" and failure.place)
    return (failure.headline or failure.gist, failure.place) if has_one else None


class Rerunner:
    def __init__(
        self, worker: Worker, others: Sequence[Signature] = (), calls: float = math.inf
    ) -> None:
        """`others` are the bugs that are accounted for, whose failures say nothing of this one."""
        self.worker = worker
        self.others = others
        self._deadly = list(filter(always_kills, others))
        self.left = calls  # of its allowance, which its users keep to
        self.other_keys: frozenset[str] = frozenset()  # explanations that mark those bugs too
        self.trail = Evidence()  # what `first_failing` has seen
        self.strays: list[Failed] = []  # failures that it met, and that were of no interest

    def affordable(self, cases: Sequence[Case]) -> Sequence[Case]:
        """Return the first of these cases that fit in half of what is left."""
        totals = itertools.accumulate(cost([case]) for case in cases)
        return cases[: sum(total <= self.left / 2 for total in totals)]

    @contextmanager
    def expecting(self, likeness: Likeness) -> Iterator[None]:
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
                outcomes = self.worker.call(_outcomes, cases, self._keys(likeness), likeness)
                index = len(outcomes) - 1
                failure = outcomes[-1] and outcomes[-1].failure
                passed = itertools.compress(cases, map(_is_a_pass, cases, outcomes))
                self.trail += Evidence([], list(passed))
            except Died as death:
                index, failure = death.index, self._pay_for(death)
            self.left -= cost(cases[: index + 1])
            if failure and self._is_wanted(failed := Failed(cases[index], failure), likeness):
                self.trail += Evidence([failed])
                return failed
            cases = cases[index + 1 :]
        return None

    def evidence(
        self, likeness: Likeness, cases: Sequence[Case], keys: Collection[str] = ()
    ) -> Evidence:
        """Run cases up to the first that is fatal. Those of `keys` that fit become symptoms."""
        cases = self.affordable(self._survivable(cases))
        failures = []
        while True:
            try:
                outcomes = self.worker.call(_outcomes, cases, self._keys(likeness, keys), None)
                break
            except Died as death:
                failures.append(Failed(cases[death.index], self._pay_for(death)))
                cases = cases[: death.index]
        passing = []
        for case, outcome in zip(cases, outcomes, strict=True):
            if outcome is None:
                continue
            self.left -= cost([case])
            case.learn_traits(outcome.traits)
            if outcome.failure:
                failures.append(Failed(case, outcome.failure))
            elif _is_a_pass(case, outcome):
                passing.append(case)
        wanted = [failed for failed in failures if self._is_wanted(failed, likeness)]
        self.strays += [failed for failed in failures if failed not in wanted]
        return Evidence(wanted, passing)

    def each(self, cases: Sequence[Case], keys: Collection[str], anyway: bool = False) -> Evidence:
        """Run all the cases that are in scope, or all `anyway`, up to the third that is fatal."""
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
            return Evidence(
                failing, [case for case, one in pairs if not (one.failure or one.refusal)]
            )
        return Evidence(failing)

    def afresh(self, case: Case, history: Sequence[Case] = ()) -> Failed | None:
        """Run a case in a new process, in which only `history` ran before."""
        self.left -= cost([*history, case]) + _NEW_PROCESS
        self.worker.close()
        try:
            return self.worker.call(_first_failure, [*history, case], len(history))
        except Died as death:
            return Failed(case, death.failure) if death.index == len(history) else None

    def first_failure_afresh(self, cases: Sequence[Case]) -> Failed | None:
        """Run cases in order in a new process. The failure has its `index` among them."""
        self.left -= _NEW_PROCESS
        self.worker.close()
        try:
            return self.worker.call(_first_failure, cases, 0)
        except Died as death:
            return Failed.of(death, cases)

    def with_backtrace(self, case: Case) -> Failure | None:
        """Return how a case ends a process that reports on its own fault."""
        self.worker.close()
        try:
            self.worker.call(_run_watched, case)
        except Died as death:
            failure = death.failure
            return failure if failure.backtrace or failure.kind == "memory" else None
        self.worker.close()
        return None

    def explanations(self, case: Case) -> list[str]:
        return self._unless_dead(_explanations, case) or []

    def is_contradicted(self, key: str, passing: Sequence[Case]) -> bool:
        return bool(self._unless_dead(_is_contradicted, key, passing))

    def pass_under(self, choices: Mapping[str, str], cases: Sequence[Case]) -> bool:
        for start in range(0, len(cases), _BATCH):
            failing = self._unless_dead(failing_under, choices, cases[start : start + _BATCH])
            if failing is None or any(failing):
                return False
        return True

    def at_the_other_end(self, case: Case) -> Failed | None:
        """A stray access that meets poison or a canary hits a guard page if the array moves."""
        moved = replace(case, seed=case.seed ^ 1 << SeedBits.GUARDED_END)
        moved = moved if case.values is not None else moved.with_arrays(case.arrays())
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
        """Whether a crash comes only from arrays that do not start on a vector's boundary."""
        if not ends_at_guard(case) or not self.dies_without_guard_pages(case):
            return False
        if self.first_failing(Likeness(["crash"]), [aligned(case.with_arrays(case.arrays()))]):
            return False
        # Once more, or a crash that comes now and then could pass for this.
        return self.dies_without_guard_pages(case)

    def is_accounted_for(self, failed: Failed) -> bool:
        return any(covers(other, failed) for other in self.others)

    def _survivable(self, cases: Sequence[Case]) -> list[Case]:
        fatal = self._deadly
        return [
            case
            for case in cases
            if not any(bug.op == case.op and bug.when and meets(case, bug.when) for bug in fatal)
        ]

    def _keys(self, likeness: Likeness, more: Collection[str] = ()) -> set[str]:
        """Return the signs that some test here needs. The worker picks out the explanations."""
        return {*more, *likeness.without, *self.other_keys}.union(
            *(b.symptom.signs for b in self.others)
        )

    def _is_wanted(self, failed: Failed, likeness: Likeness) -> bool:
        is_another = self.other_keys & failed.failure.symptoms or self.is_accounted_for(failed)
        return likeness.holds(failed.failure) and not is_another

    def _pay_for(self, death: Died) -> Failure:
        self.left -= _HANG if death.failure.kind == "timeout" else _NEW_PROCESS
        return death.failure

    def _unless_dead(self, task: Callable[..., T], *arguments: object) -> T | None:
        try:
            return self.worker.call(task, *arguments)
        except Died:
            return None


def outcomes_with(session: Session, cases: Sequence[Case], keys: Collection[str]) -> list[Outcome]:
    """Judge cases, and add the explanations among `keys` that fit a failure to its symptoms."""
    return session.outcomes(cases, partial(add_fitting, keys))


def failing_under(
    session: Session, choices: Mapping[str, str], cases: Sequence[Case]
) -> list[bool]:
    """Say of each case whether it fails, or is ruled out, once its profile has these choices."""

    def fails(index: int, case: Case) -> bool:
        p = replace(case.p, profile=replace(case.p.profile, **choices))
        other = if_valid(replace(case, p=p), degenerate=True)
        if other and not session.scope.declared.is_selected(other):
            return False
        if other is None or not session.scope.supports(other):
            return other is not None
        return session.trial(other, index).failure is not None

    return list(itertools.starmap(fails, enumerate(cases)))


def _outcomes(
    session: Session, cases: Sequence[Case], keys: Collection[str], until: Likeness | None
) -> list[Outcome | None]:
    """None for a case that is out of scope."""
    outcomes: list[Outcome | None] = []
    for index, case in enumerate(cases):
        if not session.scope.allows(case):
            outcomes.append(None)
            continue
        trial = session.trial(case, index)
        add_fitting(keys, trial)
        traits = frozenset() if until else case.traits_given(trial.arrays)
        outcomes.append(Outcome(traits, trial.failure, trial.refusal))
        if until and trial.failure and until.holds(trial.failure):
            break
    return outcomes


def _is_a_pass(case: Case, outcome: Outcome | None) -> bool:
    is_right = outcome is not None and not outcome.failure and outcome.refusal is None
    return is_right and case.has_elements


def _runs(session: Session, case: Case) -> bool:
    session.run(Trial.of(case), 0)
    return True


def _run_watched(session: Session, case: Case) -> None:
    session.backend  # noqa: B018 - loading it may set handlers of its own
    describe_faults(session.arena)
    _runs(session, case)


def _first_failure(session: Session, cases: Sequence[Case], start: int) -> Failed | None:
    """The cases before `start` only have to run."""
    session.outcomes(cases[:start])
    for index in range(start, len(cases)):
        trial = session.trial(cases[index], index)
        if trial.failure:
            return Failed(trial.case, trial.failure, index=index, drawn=finding_of(trial))
    return None


def _explanations(session: Session, case: Case) -> list[str]:
    return fitting(session.trial(case))


def _is_contradicted(session: Session, key: str, passing: Sequence[Case]) -> bool:
    return any(contradicts(key, session.trial(case, n)) for n, case in enumerate(passing))


def _survives_unguarded(session: Session, case: Case) -> bool:
    guarded = session.arena
    session.arena = Arena(guard_pages=False)
    try:
        return _runs(session, case)
    finally:
        session.arena = guarded
