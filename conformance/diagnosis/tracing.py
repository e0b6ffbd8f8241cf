"""Traces one failing case to its cause: shrinks it, guesses a trigger, seeks an explanation.

`triage` chooses the failure to trace, called the seed. A trigger is a condition that says which
cases fail, made of terms such as `channels >= 8`. It is learnt from the run's cases and from nearby
cases, which differ from the shrunk one in a setting or two. An explanation is a known way to get a
wrong answer, named by a key.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...reference.profiles import PROFILES
from ...reports.condition import Compares, Condition, Has, Lacks, Term
from ..execution.failure import FATAL
from ..execution.symptoms import BAD_ADDRESS
from ..ops.case import Case
from ..ops.conditions import Table, meets
from ..planning.declaration import Declaration
from ..planning.neighbours import Neighbours
from ..planning.shrink import shrink
from ..planning.terms import is_met_by_plain_cases, shared_terms
from .cause import Cause
from .explanations import PREDICTED, explanations_of
from .failures import Evidence, Failed, cases_of, cheapest_first, thinned
from .learning import learn
from .op_results import OpResults
from .order_dependence import trace_state, untraceable
from .overflow import cause_of_overflow, without_huge_array
from .refutation import delimit
from .reruns import Likeness, Rerunner
from .signatures import covers, missing_signs

_MOST_EXAMINED = 300  # failures that are rerun to see whether the chosen explanation fits them
_FIRST_EXAMINED = 16  # failures in a quick sample, such as to choose among explanations
_FIRST_PROBES = 120  # nearby cases that are one step from the shrunk case
_FURTHER_PROBES = 100  # nearby cases that are one more step from those that fail
# The most steps of shrinking, by kind. A step that crashes costs a process, and a hang a long wait.
_STEPS = {"crash": 24, "timeout": 8, "state": 24}
_MOST_STEPS = 400  # for any other kind
_CALLS_FOR_A_CRASH = 1_500  # to find its condition: about twenty new processes
_MOST_MOVED = 2_000  # elements in a case whose arrays are moved, as its id then lists them all


class Tracer:
    """Traces the failures of one op. `earlier` is always the causes that were found before."""

    def __init__(self, op_results: OpResults, declared: Declaration, rerunner: Rerunner) -> None:
        self._op_results = op_results
        self._declared = declared
        self._rerunner = rerunner

    def shrunk(self, seed: Failed, earlier: Sequence[Cause], share: float = 0.6) -> Case:
        """Shrink the seed on `share` of the calls left, without slipping into an earlier cause."""
        start = seed.case
        if start.has_huge_array:
            start = without_huge_array(seed, self._rerunner) or start
            if start.has_huge_array:
                return start
        kind = seed.failure.kind
        # Errors and explained causes are told apart by how they fail, the rest only by triggers.
        rivals = [old for old in earlier if old.kind == kind != "error" and not old.telling_key]
        rivals += [old for old in earlier if old.kind in FATAL]
        avoided = [old.trigger for old in rivals if not meets(seed.case, old.trigger)]
        likeness = _likeness(seed, earlier)
        # After memory is spoiled, a process may die anywhere.
        if kind == "crash" and not self._rerunner.first_failing(likeness, [start]):
            likeness = likeness._replace(origins=())

        def first_failing(cases: Sequence[Case]) -> Case | None:
            for trigger in avoided:
                cases = list(itertools.compress(cases, ~Table(cases).meeting(trigger)))
            return self._first_failing_in_time(likeness, cases)

        # A leap simplifies many settings at once. Inside a rival's trigger it would find the rival.
        leaps = not any(covers(old.signature, seed) for old in rivals)
        steps = _STEPS.get(kind, _MOST_STEPS)
        calls = self._rerunner.calls_left * share
        with self._rerunner.expecting(likeness):
            return shrink(start, self._declared, first_failing, steps, calls, leaps)

    def root(self, seed: Failed, case: Case, earlier: Sequence[Cause]) -> Case:
        """Shrink a case again, free to enter earlier causes' triggers.

        If two causes end at the same root, they are likely to be forms of one bug.
        """
        if case.has_huge_array:
            return case
        kinds = {old.kind for old in earlier}
        if seed.failure.kind not in kinds.intersection(PREDICTED) or not kinds.isdisjoint(FATAL):
            return case
        likeness = _likeness(seed, earlier)
        likeness = likeness._replace(without=likeness.without.difference(explanations_of(case.op)))
        first_failing = partial(self._first_failing_in_time, likeness)
        calls = max(self._rerunner.calls_left / 5, 100)
        return shrink(case, self._declared, first_failing, 100, calls)

    def _first_failing_in_time(self, likeness: Likeness, cases: Sequence[Case]) -> Case | None:
        failed = None if self._rerunner.is_late else self._rerunner.first_failing(likeness, cases)
        return failed.case if failed else None

    def cause_of(
        self, seed: Failed, case: Case, others: Sequence[Failed], earlier: Sequence[Cause]
    ) -> Cause:
        """Return the cause of a failure that shrank to `case`, with its members among `others`."""
        if case.has_huge_array and (cause := cause_of_overflow(seed, others, self._rerunner)):
            return replace(cause, shown=closer_look(cause.shrunk, self._rerunner))
        kind = seed.failure.kind
        likeness = _likeness(seed, earlier)
        alike = [failed for failed in others if Likeness.of(seed.failure).holds(failed.failure)]
        shrunk = self._rerunner.afresh(case)
        if shrunk is None or shrunk.failure.kind != kind:
            shrunk = self._rerunner.afresh(seed.case)
        if shrunk is None:
            return self._cause_in_earlier_calls(seed, alike)

        needs = shrunk.case.traits & seed.case.traits - self._declared.plainest_traits(case.op)
        cause = Cause(shrunk, closer_look(shrunk, self._rerunner), alike, needs=needs)
        judged = self._op_results.evidence(alike)
        if kind in FATAL:
            # Test the trigger at once, so that the run can hold back the cases that meet it.
            rerunner = Rerunner(
                self._rerunner.worker, self._rerunner.other_bugs, _CALLS_FOR_A_CRASH
            )
            trail = self._rerunner.trail
            is_alike = Likeness.of(shrunk.failure).holds
            failing = [failed for failed in trail.failing if is_alike(failed.failure)]
            nearby = Evidence(failing, trail.passing)
            trigger, nearby = delimit(judged, [shrunk, seed], nearby, rerunner, self._declared)
            return replace(cause, trigger=trigger, nearby=nearby)
        cause = self._with_trigger(cause, likeness, judged)
        if kind != "error":
            cause = replace(cause, members=cause.covered_among(alike))
        if kind in PREDICTED:
            predicted = [failed for failed in others if failed.failure.kind in PREDICTED]
            cause = self._with_explanation(cause, predicted)
        return cause

    def fitting(self, key: str, failures: Sequence[Failed]) -> dict[Failed, bool]:
        """Return whether an explanation fits each failure, for as many as can be afforded."""
        cases = self._rerunner.affordable(cases_of(failures[:_MOST_EXAMINED]))
        again = self._rerunner.evidence(Likeness(PREDICTED), cases, [key]).failing
        fits = {id(failed.case) for failed in again if key in failed.failure.symptoms}
        return {failed: id(failed.case) in fits for failed in failures[: len(cases)]}

    def _cause_in_earlier_calls(self, seed: Failed, alike: Sequence[Failed]) -> Cause:
        """Return the cause of a failure that does not happen in a new process."""
        traced = trace_state(seed, alike, self._rerunner)
        shown, history = traced or (untraceable(seed), ())
        # If another of these failures needs no earlier call, leave them all to be traced anew.
        few = cheapest_first(thinned(alike, _FIRST_EXAMINED))
        first = self._rerunner.first_failure_afresh(cases_of(few)) if len(few) > 1 else None
        if first and few[first.index] is not seed and self._rerunner.afresh(first.case):
            alike = [seed]
        return Cause(shown, shown, alike, history=history, is_reproduced=bool(traced))

    def _with_trigger(self, cause: Cause, likeness: Likeness, judged: Evidence) -> Cause:
        """Run the cases around the shrunk one, and guess from them what sets the failure off."""
        rerunner = self._rerunner
        start = cause.case
        if start.values is not None:
            # A pattern fills arrays of any shape better than repeated values do.
            plain = [replace(start, values=None, pattern=name) for name in ("uniform", "ramp")]
            start = (rerunner.first_failing(likeness, plain) or cause.shrunk).case
        neighbours = Neighbours(start, self._declared)
        one_step = list(itertools.islice(neighbours.one_step(), _FIRST_PROBES))
        nearest = rerunner.evidence(likeness, one_step)
        further = neighbours.further([start, *cases_of(nearest.failing)], _FURTHER_PROBES)
        nearby = nearest + rerunner.evidence(likeness, list(further))

        # A nearby case may fail for another cause, so the terms that it breaks stay candidates.
        of_shrunk = shared_terms(Table([cause.case]))
        of_all = shared_terms(Table([cause.case, *cases_of(nearest.failing)]))
        pool = dict.fromkeys(of_shrunk + of_all)
        # A plain case is no view, and has just one dtype and layout. That is no part of a trigger.
        traits = cause.case.family.traits
        terms = [term for term in pool if not isinstance(term, Lacks) or term.trait in traits]
        # A shrunk case meets many bounds and remainders just by being small, so doubt those.
        is_doubtful = (
            not isinstance(term, Has | Lacks) and is_met_by_plain_cases(term, start.op)
            for term in terms
        )
        least_rates = [0.5 if doubtful else 0 for doubtful in is_doubtful]
        trigger = learn(terms, judged, nearby, least_rates)
        return replace(cause, nearby=nearby, trigger=_with_needed_traits(trigger, terms, nearby))

    def _with_explanation(self, cause: Cause, failures: Sequence[Failed]) -> Cause:
        """Return the cause with its best explanation, if any, and the failures that it fits."""
        cause = replace(cause, explanations=self._rerunner.explanations(cause.case))
        by_key = explanations_of(cause.case.op)
        keys = [key for key in cause.explanations if not by_key[key].is_vague]

        def rerun_sample(failing: Sequence[Failed]) -> Evidence:
            sample = cases_of(thinned(failing, _FIRST_EXAMINED))
            return self._rerunner.evidence(Likeness(PREDICTED), sample, keys)

        # On small cases many mistakes give the same answer, so try the run's own failures too.
        cheap = cheapest_first(cause.members)[: len(cause.members) // 2 + 3]
        far = rerun_sample(cheap if keys else ())
        near = rerun_sample(cause.nearby.failing if keys else ())
        scores = {}
        for key in keys:
            far_hits = sum(key in failed.failure.symptoms for failed in far.failing)
            near_hits = sum(key in failed.failure.symptoms for failed in near.failing)
            # If two bugs share a trigger, the key fits the nearby failures but only some others.
            fits_near = near_hits >= 0.9 * len(near.failing) > 0
            fits_one_of_two = fits_near and far_hits >= len(far.failing) / 4
            fits_most = far_hits + near_hits >= 0.6 * (len(far.failing) + len(near.failing))
            if fits_one_of_two or fits_most:
                # A single choice or mistake says more than a whole profile does.
                scores[key] = key not in PROFILES, far_hits + near_hits
        if not scores:
            return cause
        best = max(scores, key=scores.__getitem__)
        # Test the failures outside the trigger first: they are the likeliest to have another cause.
        covered = set(cause.members)
        fits = self.fitting(best, sorted(failures, key=covered.__contains__))
        members = [failed for failed in failures if fits.get(failed, failed in covered)]
        return replace(cause, explanation=best, members=members)


def closer_look(failed: Failed, rerunner: Rerunner) -> Failed:
    """Return a failure with its backtrace, or as the out-of-bounds access that is behind it."""
    case = failed.case
    failure = failed.failure
    if failure.kind not in FATAL:
        if case.size > _MOST_MOVED:
            return failed
        return rerunner.memory_fault_when_moved(case) or failed
    if failure.kind == "crash":
        failure = rerunner.with_backtrace(case) or failure
        if (
            failure.signal
            and failure.kind != "memory"
            and not rerunner.dies_without_guard_pages(case)
        ):
            headline = "touched memory outside its arrays"
            message = f"{headline}, and hit a guard page: {failure.message}"
            failure = failure._replace(kind="memory", message=message, headline=headline)
    if BAD_ADDRESS in failure.symptoms:
        failure = failure._replace(kind="memory")
    return Failed(case, failure)


def _with_needed_traits(trigger: Condition, pool: Sequence[Term], nearby: Evidence) -> Condition:
    """Add to the trigger each trait without which nearby cases pass, and never fail.

    `learn` misses such a trait if a second bug fails the run's cases that lack it.
    """
    if len(nearby.failing) < 8:
        return trigger
    op = nearby.failing[0].case.op
    for term in pool:
        if isinstance(term, Compares) or is_met_by_plain_cases(term, op):
            continue
        lacking = ~nearby.table.marks(term)
        _, cured = nearby.counts(nearby.table.meeting(trigger) & lacking)
        failed_without, _ = nearby.counts(lacking)
        if cured >= 3 and not failed_without:
            trigger = Condition.of([*trigger.terms, term])
    return trigger


def _likeness(seed: Failed, earlier: Sequence[Cause]) -> Likeness:
    """Return how a case must fail to be like the seed, and unlike the earlier causes."""
    without = {old.telling_key for old in earlier if old.telling_key}
    for old in earlier:
        if meets(seed.case, old.trigger):
            without |= missing_signs(old.signature.symptom, seed)
    return Likeness.of(seed.failure)._replace(without=frozenset(without))
