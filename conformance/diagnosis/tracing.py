"""From one failing case to its cause: shrunk, probed and, if it can be, explained."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ...reference.profiles import PROFILES
from ...reports.condition import Compares, Condition, Has, Lacks, Term
from ..execution.judge import FATAL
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
from .refutation import delimit
from .reruns import Likeness, Rerunner
from .signatures import covers, missing_signs

_MOST_EXAMINED = 300  # failures, for whether an explanation fits them
_FIRST_EXAMINED = 16  # the same, to choose among explanations
_FIRST_PROBES = 120  # one step from the shrunk case
_FURTHER_PROBES = 100  # a step from those of them that fail
# Steps of shrinking. Each that still crashes costs a new process, and each that still hangs a wait.
_STEPS = {"crash": 24, "timeout": 8, "state": 24}
_MOST_STEPS = 400
_CALLS_FOR_A_CRASH = 1_500  # to find its condition: about twenty new processes
_MOST_MOVED = 2_000  # elements, which the id of a moved case may have to list


class Tracer:
    def __init__(self, op_results: OpResults, declared: Declaration, rerunner: Rerunner) -> None:
        self._op_results = op_results
        self._declared = declared
        self._rerunner = rerunner

    def shrunk(self, seed: Failed, earlier: Sequence[Cause], share: float = 0.6) -> Case:
        """Shrink on that share of the calls left, without slipping into an earlier cause."""
        kind = seed.failure.kind
        rivals = [old for old in earlier if old.kind == kind != "error" and not old.telling_key]
        rivals += [old for old in earlier if old.kind in FATAL]
        avoided = [old.trigger for old in rivals if not meets(seed.case, old.trigger)]
        likeness = _likeness(seed, earlier)
        # After memory is spoiled, a process may die anywhere.
        if kind == "crash" and not self._rerunner.first_failing(likeness, [seed.case]):
            likeness = likeness._replace(origins=())

        def first_failing(cases: Sequence[Case]) -> Case | None:
            for trigger in avoided:
                cases = list(itertools.compress(cases, ~Table(cases).meeting(trigger)))
            failed = self._rerunner.first_failing(likeness, cases)
            return failed.case if failed else None

        # Inside another's trigger, a leap would land on that one's case.
        leaps = not any(covers(old.signature, seed) for old in rivals)
        steps = _STEPS.get(kind, _MOST_STEPS)
        calls = self._rerunner.left * share
        with self._rerunner.expecting(likeness):
            return shrink(seed.case, self._declared, first_failing, steps, calls, leaps)

    def root(self, seed: Failed, case: Case, earlier: Sequence[Cause]) -> Case:
        """Shrink a case again, and now let it enter the triggers of earlier causes."""
        kinds = {old.kind for old in earlier}
        if seed.failure.kind not in kinds.intersection(PREDICTED) or not kinds.isdisjoint(FATAL):
            return case
        likeness = _likeness(seed, earlier)
        likeness = likeness._replace(without=likeness.without.difference(explanations_of(case.op)))

        def first_failing(cases: Sequence[Case]) -> Case | None:
            failed = self._rerunner.first_failing(likeness, cases)
            return failed.case if failed else None

        return shrink(case, self._declared, first_failing, 100, max(self._rerunner.left / 5, 100))

    def cause_of(
        self, seed: Failed, case: Case, others: Sequence[Failed], earlier: Sequence[Cause]
    ) -> Cause:
        """Return the cause of a failure that shrank to `case`, with its members among `others`."""
        kind = seed.failure.kind
        likeness = _likeness(seed, earlier)
        alike = [failed for failed in others if Likeness.of(seed.failure).holds(failed.failure)]
        shrunk = self._rerunner.afresh(case)
        if shrunk is None or shrunk.failure.kind != kind:
            shrunk = self._rerunner.afresh(seed.case)
        if shrunk is None:
            return self._of_earlier_calls(seed, alike)

        needs = shrunk.case.traits & seed.case.traits - self._declared.plainest_traits(case.op)
        cause = Cause(shrunk, closer_look(shrunk, self._rerunner), alike, needs=needs)
        judged = self._op_results.evidence(alike)
        if kind in FATAL:
            # Found at once, so that the cases which meet it can be held back.
            rerunner = Rerunner(self._rerunner.worker, self._rerunner.others, _CALLS_FOR_A_CRASH)
            trail = self._rerunner.trail
            is_alike = Likeness.of(shrunk.failure).holds
            probes = Evidence(
                [old for old in trail.failing if is_alike(old.failure)], trail.passing
            )
            trigger, probes = delimit(judged, [shrunk, seed], probes, rerunner, self._declared)
            return replace(cause, trigger=trigger, probes=probes)
        cause = self._probed(cause, likeness, judged)
        if kind != "error":
            cause = replace(cause, members=cause.own_among(alike))
        if kind in PREDICTED:
            predicted = [failed for failed in others if failed.failure.kind in PREDICTED]
            cause = self._explained(cause, predicted)
        return cause

    def fitting(self, key: str, failures: Sequence[Failed]) -> dict[Failed, bool]:
        """Say whether an explanation fits, for as many of the first failures as can be afforded."""
        cases = self._rerunner.affordable(cases_of(failures[:_MOST_EXAMINED]))
        again = self._rerunner.evidence(Likeness(PREDICTED), cases, [key]).failing
        fits = {id(failed.case) for failed in again if key in failed.failure.symptoms}
        return {failed: id(failed.case) in fits for failed in failures[: len(cases)]}

    def _of_earlier_calls(self, seed: Failed, alike: Sequence[Failed]) -> Cause:
        traced = trace_state(seed, alike, self._rerunner)
        shown, history = traced or (untraceable(seed), ())
        # A bug that needs no earlier call may be among them.
        few = cheapest_first(thinned(alike, _FIRST_EXAMINED))
        first = self._rerunner.first_failure_afresh(cases_of(few)) if few[1:] else None
        if first and few[first.index] is not seed and self._rerunner.afresh(first.case):
            alike = [seed]
        return Cause(shown, shown, alike, history=history, is_reproduced=bool(traced))

    def _probed(self, cause: Cause, likeness: Likeness, judged: Evidence) -> Cause:
        """Run the cases around the shrunk one, and guess from them what sets the failure off."""
        rerunner = self._rerunner
        start = cause.case
        if start.values is not None:
            # A pattern fills arrays of any shape better than repeated values do.
            plain = [replace(start, values=None, pattern=name) for name in ("uniform", "ramp")]
            start = (rerunner.first_failing(likeness, plain) or cause.shrunk).case
        neighbours = Neighbours(start, self._declared)
        near = rerunner.evidence(
            likeness, [*itertools.islice(neighbours.one_step(), _FIRST_PROBES)]
        )
        further = neighbours.further([start, *cases_of(near.failing)], _FURTHER_PROBES)
        probes = near + rerunner.evidence(likeness, list(further))

        # A neighbour may fail for another cause, so the terms that it breaks are candidates too.
        own = shared_terms(Table([cause.case]))
        pool = dict.fromkeys(own + shared_terms(Table([cause.case, *cases_of(near.failing)])))
        # Any bug is hidden by some values, and that is no part of its trigger.
        traits = cause.case.family.traits
        terms = [term for term in pool if not isinstance(term, Lacks) or term.trait in traits]
        # There are many bounds and remainders that a shrunk case meets by being small.
        least_rates = [
            0.5 * (not isinstance(term, Has | Lacks) and is_met_by_plain_cases(term, start.op))
            for term in terms
        ]
        trigger = learn(terms, judged, probes, least_rates)
        return replace(cause, probes=probes, trigger=_with_needed_traits(trigger, terms, probes))

    def _explained(self, cause: Cause, failures: Sequence[Failed]) -> Cause:
        """Give the cause an explanation if one fits, and then the failures that it fits."""
        cause = replace(cause, explanations=self._rerunner.explanations(cause.case))
        every = explanations_of(cause.case.op)
        keys = [key for key in cause.explanations if not every[key].is_vague]
        cheap = cheapest_first(cause.members)[: len(cause.members) // 2 + 3]
        # On a few small cases, many a mistake gives the same answer by chance.
        far, near = (
            self._rerunner.evidence(
                Likeness(PREDICTED), cases_of(thinned(some, _FIRST_EXAMINED)), keys
            )
            for some in ((cheap, cause.probes.failing) if keys else ((), ()))
        )
        scores = {}
        for key in keys:
            far_hits = sum(key in failed.failure.symptoms for failed in far.failing)
            near_hits = sum(key in failed.failure.symptoms for failed in near.failing)
            # Two bugs may share a trigger. Then one fits all that is near, and some of the rest.
            fits_one = near_hits >= 0.9 * len(near.failing) > 0 and far_hits >= len(far.failing) / 4
            if fits_one or far_hits + near_hits >= 0.6 * (len(far.failing) + len(near.failing)):
                scores[key] = key not in PROFILES, far_hits + near_hits
        if not scores:
            return cause
        best = max(scores, key=scores.__getitem__)
        # Those that the trigger does not cover come first, as the likeliest to have another cause.
        covered = set(cause.members)
        fits = self.fitting(best, sorted(failures, key=covered.__contains__))
        members = [failed for failed in failures if fits.get(failed, failed in covered)]
        return replace(cause, explanation=best, members=members)


def closer_look(failed: Failed, rerunner: Rerunner) -> Failed:
    """Return a failure with its backtrace, or as the stray access that is behind it."""
    case, failure = failed.case, failed.failure
    if failure.kind not in FATAL:
        return (case.size <= _MOST_MOVED and rerunner.at_the_other_end(case)) or failed
    if failure.signal:
        failure = rerunner.with_backtrace(case) or failure
        if failure.kind != "memory" and not rerunner.dies_without_guard_pages(case):
            headline = "touched memory outside its arrays"
            message = f"{headline}, and hit a guard page: {failure.message}"
            failure = failure._replace(kind="memory", message=message, headline=headline)
    return Failed(
        case, failure._replace(kind="memory") if BAD_ADDRESS in failure.symptoms else failure
    )


def _with_needed_traits(trigger: Condition, pool: Sequence[Term], probes: Evidence) -> Condition:
    """A second bug among the judged cases hides a trait from `learn`, but not from the probes."""
    if len(probes.failing) < 8:
        return trigger
    op = probes.failing[0].case.op
    for term in pool:
        if isinstance(term, Compares) or is_met_by_plain_cases(term, op):
            continue
        lacking = ~probes.table.marks(term)
        cured = probes.counts(probes.table.meeting(trigger) & lacking)[1]
        if cured >= 3 and not probes.counts(lacking)[0]:
            trigger = Condition.of([*trigger.terms, term])
    return trigger


def _likeness(seed: Failed, earlier: Sequence[Cause]) -> Likeness:
    """Return how a case must fail to be like this one, and unlike the causes that it is unlike."""
    without = {old.telling_key for old in earlier if old.telling_key}
    for old in earlier:
        if meets(seed.case, old.trigger):
            without |= missing_signs(old.signature.symptom, seed)
    return Likeness.of(seed.failure)._replace(without=frozenset(without))
