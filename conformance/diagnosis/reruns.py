"""The experiments that tracing a failure needs, on a worker that may die in any of them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from ...reports.record import Finding
from ..execution.guarded_memory import Arena, aligned, ends_at_guard
from ..execution.judge import Failure, Trial
from ..execution.native_faults import describe_faults
from ..execution.session import Died, Session
from ..execution.symptoms import Symptoms
from ..execution.workers import Worker
from ..generators.seed_bits import SeedBits
from ..ops.case import Case
from ..planning.shrink import cost
from .cause import error_text
from .explanations import contradicts, explanations, fits
from .findings import finding_of
from .known_deviations import Entry
from .measures import Seen
from .trigger import Evidence

T = TypeVar("T")

_NEW_PROCESS = 60  # what one costs, in calls


class Likeness(NamedTuple):
    """What makes a failure the same as another."""

    kind: str
    error: str = ""  # its text, if that matters
    unless: tuple[str, ...] = ()  # explanations that must not fit
    without: Symptoms = frozenset()  # none of which it may show

    def holds(self, trial: Trial) -> bool:
        if trial.failure is None or trial.failure.kind != self.kind:
            return False
        if self.error and self.error != error_text(trial.failure.message):
            return False
        if self.without & trial.failure.symptoms:
            return False
        return not any(fits(explanation, trial) for explanation in self.unless)


class _Probed(NamedTuple):
    traits: frozenset[str] = frozenset()
    symptoms: Symptoms = frozenset()
    fails: bool | None = None  # None for a case that tells nothing


class Rerunner:
    def __init__(
        self, worker: Worker, known: Sequence[Entry] = (), calls: float = math.inf
    ) -> None:
        self.worker, self._known = worker, known
        self.left = calls  # of its allowance, which its users keep to

    def affordable(self, cases: Sequence[Case]) -> int:
        """How many of these cases fit in half of what is left."""
        totals = itertools.accumulate(cost([case]) for case in cases)
        return sum(total <= self.left / 2 for total in totals)

    def first_failing(self, likeness: Likeness, cases: Sequence[Case]) -> Case | None:
        """The first case in scope that fails in this way."""
        cases = [case for case in cases if not self._is_known(case, likeness.kind)]
        while cases:
            try:
                index = self.worker.call(_first_failing, likeness, cases)
            except Died as death:
                self.left -= cost(cases[: death.index]) + _NEW_PROCESS
                if death.failure.kind == likeness.kind:
                    return cases[death.index]
                cases = cases[death.index + 1 :]
            else:
                self.left -= cost(cases if index is None else cases[: index + 1])
                return None if index is None else cases[index]
        return None

    def evidence(self, likeness: Likeness, cases: Sequence[Case]) -> Evidence:
        """Those that fail in this way and those that pass, up to the first that is fatal."""
        cases = [case for case in cases if not self._is_known(case, likeness.kind, or_fatal=True)]
        cases = cases[: self.affordable(cases)]
        self.left -= cost(cases)
        while True:
            try:
                outcomes = self.worker.call(_outcomes, likeness, cases)
                break
            except Died as death:
                cases, self.left = cases[: death.index], self.left - _NEW_PROCESS
        rows: dict[bool | None, list[Seen]] = defaultdict(list)
        for case, (traits, symptoms, fails) in zip(cases, outcomes, strict=True):
            rows[fails].append(Seen(case, traits, symptoms))
        return Evidence(rows[True], rows[False])

    def failure(self, case: Case) -> Failure | None:
        """None if it passes, or is fatal."""
        return self._unless_dead(_failure, case)

    def with_backtrace(self, case: Case) -> Failure | None:
        """How a case ends a process that reports on its own fault."""
        self.worker.close()
        try:
            self.worker.call(_run_watched, case)
        except Died as death:
            return (
                death.failure if death.failure.backtrace or death.failure.kind == "memory" else None
            )
        self.worker.close()
        return None

    def afresh(self, case: Case, history: Sequence[Case] = ()) -> Finding | None:
        """What is wrong with a case in a new process, in which only `history` ran before."""
        self.left -= cost([*history, case]) + _NEW_PROCESS
        self.worker.close()
        try:
            return self.worker.call(_finding, case, history)
        except Died as death:
            return self.unanswered(case, death.failure) if death.index == len(history) else None

    def first_failure_afresh(self, cases: Sequence[Case]) -> tuple[int, Finding] | None:
        """Which of these fails first, and how, when a new process runs them in order."""
        self.left -= _NEW_PROCESS
        self.worker.close()
        try:
            return self.worker.call(_first_failure, cases)
        except Died as death:
            return death.index, self.unanswered(cases[death.index], death.failure)

    @staticmethod
    def unanswered(case: Case, failure: Failure) -> Finding:
        arrays = case.arrays()
        return finding_of(Trial(case, arrays, case.expected(arrays), failure=failure))

    def explanations(self, case: Case) -> list[str]:
        return self._unless_dead(_explanations, case) or []

    def fitting(self, explanation: str, cases: Sequence[Case]) -> list[bool]:
        self.left -= cost(cases)
        return self._unless_dead(_fitting, explanation, cases) or [False] * len(cases)

    def is_contradicted(self, explanation: str, passing: Sequence[Case]) -> bool:
        return bool(self._unless_dead(_is_contradicted, explanation, passing))

    def at_the_other_end(self, case: Case) -> tuple[Case, Failure] | None:
        """A stray access that meets poison or a canary hits a guard page if the array moves."""
        moved = replace(case, seed=case.seed ^ 1 << SeedBits.GUARDED_END)
        moved = moved if case.values is not None else moved.with_arrays(case.arrays())
        if self._unless_dead(_runs, moved):
            return None
        failure = self.with_backtrace(moved)
        return (moved, failure) if failure and failure.kind == "memory" else None

    def dies_without_guard_pages(self, case: Case) -> bool:
        return not self._unless_dead(_survives_unguarded, case)

    def needs_alignment(self, case: Case) -> bool:
        """Whether a crash comes only from arrays that do not start on a vector's boundary."""
        if not ends_at_guard(case) or not self.dies_without_guard_pages(case):
            return False
        placed = aligned(case.with_arrays(case.arrays()))
        # Once more at the end, or a crash that comes now and then could pass for this.
        return not self.first_failing(
            Likeness("crash"), [placed]
        ) and self.dies_without_guard_pages(case)

    def _unless_dead(self, task: Callable[..., T], *arguments: object) -> T | None:
        try:
            return self.worker.call(task, *arguments)
        except Died:
            return None

    def _is_known(self, case: Case, kind: str, or_fatal: bool = False) -> bool:
        return any(
            one.applies_to(case, case.traits)
            if or_fatal and one.is_fatal
            else one.covers(case, case.traits, kind)
            for one in self._known
            if one.op == case.op
        )


def _first_failing(session: Session, likeness: Likeness, cases: Sequence[Case]) -> int | None:
    for index, case in enumerate(cases):
        if session.scope.allows(case) and likeness.holds(session.trial(case, index)):
            return index
    return None


def _outcomes(session: Session, likeness: Likeness, cases: Sequence[Case]) -> list[_Probed]:
    def outcome(index: int, case: Case) -> _Probed:
        if not session.scope.allows(case):
            return _Probed()
        trial = session.trial(case, index)
        traits = case.traits_given(trial.arrays)
        if trial.failure and likeness.holds(trial):
            return _Probed(traits, trial.failure.symptoms, True)
        passes = case.has_elements and not (trial.failure or trial.refusal)
        return _Probed(traits, fails=False) if passes else _Probed()

    return list(itertools.starmap(outcome, enumerate(cases)))


def _failure(session: Session, case: Case) -> Failure | None:
    return session.trial(case).failure


def _runs(session: Session, case: Case) -> bool:
    session.run(Trial.of(case), 0)
    return True


def _run_watched(session: Session, case: Case) -> None:
    session.backend  # noqa: B018 - loading it may set handlers of its own
    describe_faults(session.arena)
    _runs(session, case)


def _first_failure(session: Session, cases: Sequence[Case]) -> tuple[int, Finding] | None:
    trials = ((index, session.trial(case, index)) for index, case in enumerate(cases))
    return next(((index, finding_of(trial)) for index, trial in trials if trial.failure), None)


def _finding(session: Session, case: Case, history: Sequence[Case]) -> Finding | None:
    session.outcomes(history)
    trial = session.trial(case, len(history))
    return finding_of(trial) if trial.failure else None


def _explanations(session: Session, case: Case) -> list[str]:
    return explanations(session.trial(case))


def _fitting(session: Session, explanation: str, cases: Sequence[Case]) -> list[bool]:
    return [fits(explanation, session.trial(case, index)) for index, case in enumerate(cases)]


def _is_contradicted(session: Session, explanation: str, passing: Sequence[Case]) -> bool:
    return any(contradicts(explanation, session.trial(case, n)) for n, case in enumerate(passing))


def _survives_unguarded(session: Session, case: Case) -> bool:
    guarded, session.arena = session.arena, Arena(guard_pages=False)
    try:
        return _runs(session, case)
    finally:
        session.arena = guarded
