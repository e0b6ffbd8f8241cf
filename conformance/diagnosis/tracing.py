"""From one failing case to its cause: shrunk, probed and, if it can be, explained."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...reference.profiles import PROFILES
from ...reports.record import Finding
from ..execution.judge import FATAL
from ..execution.last_words import BAD_ADDRESS
from ..ops.case import Case
from ..planning.declaration import Declaration
from ..planning.shrink import shrink
from .cause import Cause, candidates, error_text
from .measures import Seen, Table
from .neighbours import Neighbours
from .op_results import Failed, OpResults, thinned
from .order_dependence import trace_state, untraceable
from .reruns import Likeness, Rerunner
from .severity import layers_that_may_meet
from .trigger import learn, with_needed_traits

PREDICTED = ("value", "shape")  # the kinds that an explanation can account for

_MOST_EXAMINED, _FIRST_EXAMINED = 300, 16
_FIRST_PROBES, _FURTHER_PROBES = 120, 100
# Each step that still crashes costs a new process, and each that still hangs a wait.
_STEPS = {"crash": 24, "timeout": 8, "state": 24}
_SHORT_TIMEOUT = 1.5
_MOST_MOVED = 2_000  # elements, which its id may have to list


class Tracer:
    def __init__(self, op_results: OpResults, declared: Declaration, rerunner: Rerunner) -> None:
        self._op_results, self._declared, self._rerunner = op_results, declared, rerunner

    def shrunk(self, seed: Failed, earlier: Sequence[Cause], share: float = 0.6) -> Case:
        """Without slipping into an earlier cause, on that share of the calls that are left."""
        kind, worker = seed.failure.kind, self._rerunner.worker
        plainest = self._declared.plainest_traits(seed.case.op)
        deadly = [old.case.traits - plainest for old in earlier if old.kind in FATAL]
        deadly = [traits for traits in deadly if not traits <= seed.traits]
        rivals = [old for old in earlier if old.kind == kind and kind not in (*FATAL, "error")]
        rivals = [old for old in rivals if not old.telling_key]
        triggers = [old.trigger for old in rivals if not old.trigger.holds_for(seed.seen)]
        likeness = _likeness(seed, earlier)

        def first_failing(cases: Sequence[Case]) -> Case | None:
            cases = [one for one in cases if not any(some <= one.traits for some in deadly)]
            for trigger in triggers:
                inside = trigger.covers(Table(list(map(Seen.of, cases))))
                cases = list(itertools.compress(cases, ~inside))
            return self._rerunner.first_failing(likeness, cases)

        # Inside another's trigger, a leap would land on that one's case.
        leaps = not any(old.owns(seed.seen) for old in rivals)
        timeout, calls = worker.timeout, self._rerunner.left * share
        if kind == "timeout":
            worker.timeout = min(timeout, _SHORT_TIMEOUT)
        try:
            steps = _STEPS.get(kind, 400)
            return shrink(seed.case, self._declared, first_failing, steps, calls, leaps)
        finally:
            worker.timeout = timeout

    def root(self, seed: Failed, case: Case, earlier: Sequence[Cause]) -> Case:
        """What a shrunk case turns into, when it need not keep out of earlier triggers."""
        kind, kinds = seed.failure.kind, {old.kind for old in earlier}
        if kind not in PREDICTED or kind not in kinds or not kinds.isdisjoint(FATAL):
            return case
        likeness = _likeness(seed, earlier)._replace(unless=())
        first_failing = partial(self._rerunner.first_failing, likeness)
        return shrink(case, self._declared, first_failing, 100, max(self._rerunner.left / 5, 100))

    def cause_of(
        self, seed: Failed, case: Case, others: Sequence[Failed], earlier: Sequence[Cause]
    ) -> Cause:
        """That of a failure which shrank to `case`. It claims those of `others` that go with it."""
        kind, rerunner, likeness = seed.failure.kind, self._rerunner, _likeness(seed, earlier)
        alike = [one for one in others if (one.failure.kind, _error_of(one)) == likeness[:2]]
        finding = rerunner.afresh(case)
        if finding is None or finding.kind != kind:
            case, finding = seed.case, rerunner.afresh(seed.case)
        if finding is None:
            return self._of_earlier_calls(seed, alike)
        if seed.failure.signal:
            finding = self._of_a_signal(case, finding)
        if finding.message.startswith(BAD_ADDRESS):
            finding.kind = "memory"

        needs = case.traits & seed.traits - self._declared.plainest_traits(case.op)
        cause = Cause(case, finding, kind, needs=needs)
        if kind not in FATAL:
            cause.failure = rerunner.failure(case)
            self._probe(cause, likeness)
        pool = list(candidates([cause], [seed.seen] * (kind in FATAL)))
        trigger = learn(pool, self._op_results.evidence(alike), cause.probes)
        cause.trigger = with_needed_traits(trigger, pool, cause.probes)
        cause.members = alike if likeness.error else cause.own_among(alike)
        if kind in PREDICTED:
            self._explain(cause, [one for one in others if one.failure.kind in PREDICTED])
        if kind not in FATAL:
            self._find_network(cause, likeness)
            if case.size <= _MOST_MOVED and (stray := rerunner.at_the_other_end(case)):
                cause.case, cause.finding = stray[0], Rerunner.unanswered(*stray)
        return cause

    def examined(self, key: str, failures: Sequence[Failed]) -> dict[int, bool]:
        """Whether an explanation fits, by identity, for as many of the first as can be afforded."""
        cases = [one.case for one in failures[:_MOST_EXAMINED]]
        fitting = self._rerunner.fitting(key, cases[: self._rerunner.affordable(cases)])
        return dict(zip(map(id, failures), fitting, strict=False))

    def _of_earlier_calls(self, seed: Failed, alike: Sequence[Failed]) -> Cause:
        traced = trace_state(seed, alike, self._rerunner)
        case, history, finding = traced or untraceable(seed)
        members = list(alike)
        # A bug that needs no earlier call may be among them.
        few = sorted(thinned(alike, _FIRST_EXAMINED), key=lambda one: one.case.work)
        first = few[1:] and self._rerunner.first_failure_afresh([one.case for one in few])
        if first and few[first[0]] is not seed and self._rerunner.afresh(few[first[0]].case):
            members = [seed]
        kind = seed.failure.kind
        return Cause(case, finding, kind, members, history=history, reproduced=bool(traced))

    def _of_a_signal(self, case: Case, finding: Finding) -> Finding:
        if (traced := self._rerunner.with_backtrace(case)) is not None:
            finding = replace(finding, message=traced.message, backtrace=list(traced.backtrace))
        if traced and traced.kind == "memory":
            return replace(finding, kind="memory")
        if self._rerunner.dies_without_guard_pages(case):
            return finding
        message = f"touched memory outside its arrays, and hit a guard page: {finding.message}"
        return replace(finding, kind="memory", message=message)

    def _probe(self, cause: Cause, likeness: Likeness) -> None:
        case, rerunner = cause.case, self._rerunner
        # A pattern fills arrays of any shape better than repeated values do.
        plain = [replace(case, values=None, pattern=name) for name in ("uniform", "ramp")]
        start = (case.values is not None and rerunner.first_failing(likeness, plain)) or case
        neighbours = Neighbours(start, self._declared)
        near = rerunner.evidence(
            likeness, [*itertools.islice(neighbours.one_step(), _FIRST_PROBES)]
        )
        failing = [start, *(seen.case for seen in near.failing)]
        further = rerunner.evidence(likeness, [*neighbours.further(failing, _FURTHER_PROBES)])
        cause.one_step_away, cause.probes = near.failing, near + further

    def _explain(self, cause: Cause, failures: Sequence[Failed]) -> None:
        """Give the cause an explanation if one fits, and then the failures that it fits."""
        rerunner = self._rerunner
        cause.explanations = rerunner.explanations(cause.case)
        far = [one.case for one in thinned(_cheap_half(cause.members), _FIRST_EXAMINED)]
        # On a few small cases, many a mistake gives the same answer by chance.
        near = [one.case for one in thinned(cause.probes.failing, _FIRST_EXAMINED)]
        scores = {}
        for key in cause.explanations:
            hits, near_hits = (sum(rerunner.fitting(key, some)) for some in (far, near))
            # Two bugs may share a trigger. Then one fits all that is near, and some of the rest.
            fits_one = near_hits >= 0.9 * len(near) > 0 and hits >= len(far) / 4
            if fits_one or hits + near_hits >= 0.6 * (len(far) + len(near)):
                scores[key] = key not in PROFILES, hits + near_hits
        if (best := max(scores, key=scores.__getitem__, default=None)) is None:
            return
        cause.finding.explanation_key = best
        cause.only_in_part = rerunner.is_contradicted(best, self._op_results.passing)
        if not cause.telling_key:
            return
        # Those that the trigger does not cover come first, as the likeliest to have another cause.
        covered = set(map(id, cause.members))
        fits = self.examined(best, sorted(failures, key=lambda one: id(one) in covered))
        cause.members = [one for one in failures if fits.get(id(one), id(one) in covered)]

    def _find_network(self, cause: Cause, likeness: Likeness) -> None:
        layers = layers_that_may_meet(cause, self._declared)
        if met := self._rerunner.first_failing(likeness, [case for _, case in layers]):
            key = cause.finding.explanation_key
            if not key or all(self._rerunner.fitting(key, [met])):
                cause.finding.network = next(name for name, case in layers if case is met)


def _likeness(seed: Failed, earlier: Sequence[Cause]) -> Likeness:
    """How a case must fail to be like this one, and unlike those earlier ones that it is unlike."""
    keys = tuple(filter(None, (old.telling_key for old in earlier)))
    around = (old for old in earlier if old.trigger.holds_for(seed.seen))
    lacking = frozenset[str]().union(*(old.lacking_in(seed.seen) for old in around))
    return Likeness(seed.failure.kind, _error_of(seed), keys, lacking)


def _error_of(failed: Failed) -> str:
    return error_text(failed.failure.message) if failed.failure.kind == "error" else ""


def _cheap_half(failures: Sequence[Failed]) -> list[Failed]:
    return sorted(failures, key=lambda one: one.case.work)[: len(failures) // 2 + 3]
