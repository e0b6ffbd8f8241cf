"""Finds the signature of a bug in one op, by which later runs recognise it.

A signature has a tested condition (`when`), a symptom, and some kept cases with their damage: how
wrong each answer was. A run with a baseline or a known deviation runs the kept cases again to see
whether the bug has got worse. A near miss is a case that breaks just one term of `when`.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ...reports.condition import Condition
from ...reports.record import Damage, Signature, Symptom
from ..execution.failure import FATAL
from ..execution.symptoms import STORED
from ..ops.conditions import Table
from ..planning.declaration import Declaration
from .cause import Cause
from .explanations import explanations_of
from .failures import Evidence, Failed, cases_of, cheapest_first, thinned
from .op_results import OpResults
from .refutation import delimit, near_misses, nearest_first
from .reruns import Likeness, Rerunner
from .signatures import shows_in_one_call

_MOST_RERUN = 200  # of a bug's failures in one op
_ENOUGH_FAILURES = 20  # to give a share, or to say that all of them show a sign
_MOST_ERRORS = 8  # distinct messages; with more, some part of the message always changes
# The cases that a signature keeps. 200 passes show a regression in 1 case of 50 with odds of 98%.
_KEPT_FAILING = 12
_KEPT_INSIDE = 200
_KEPT_NEAR_MISSES = 12  # for each term
_LONGEST_KEPT_ID = 300


class Examined(NamedTuple):
    """What examining a bug in one op has found."""

    signature: Signature
    failing: Sequence[Failed]  # every known failure of the bug in this op
    compared: Sequence[Failed] = ()  # the failures that were tested against the explanations


def examine_in_op(
    causes: Sequence[Cause], op_results: OpResults, declared: Declaration, rerunner: Rerunner
) -> Examined:
    """Find a bug's signature in one op. The rerunner knows the op's other bugs."""
    lead = causes[0]
    members = [failed for cause in causes for failed in cause.members]
    if not shows_in_one_call(lead.signature):
        return Examined(lead.signature, members)

    def is_own(failed: Failed) -> bool:
        return not rerunner.is_accounted_for(failed)

    if lead.kind in FATAL and not causes[1:]:
        rerunner.spend_no_more()  # Its trigger is tested already, and crashes are costly.

    failing = [*(cause.shrunk for cause in causes), *filter(is_own, members)]
    keys = candidate_keys(causes)
    survived = [failed for failed in failing if failed.failure.kind not in FATAL]
    sample = thinned(survived[len(causes) :], _MOST_RERUN)
    sample = [*survived[: len(causes)], *cheapest_first(sample)]
    likeness = Likeness.of(*(failed.failure for failed in sample))
    rerun = rerunner.evidence(likeness, cases_of(sample), keys)

    judged = op_results.evidence(failing[len(causes) :])
    from_tracing = sum((cause.nearby for cause in causes), Evidence())
    from_tracing = Evidence(list(filter(is_own, from_tracing.failing)), from_tracing.passing)
    if all(cause.case.has_huge_array for cause in causes):
        when, nearby = lead.trigger, from_tracing  # Tracing has seen smaller cases pass.
    else:
        when, nearby = delimit(judged, failing, from_tracing, rerunner, declared, keys)
    compared = [*rerun.failing, *nearby.failing[len(from_tracing.failing) :]]
    failing += nearby.failing

    damages = {id(failed.case): failed.failure.damage for failed in sample}
    # Where the same call goes wrong in another way each time, no case shows that it got worse.
    is_steady = not rerun.passing and all(
        failed.failure.damage == damages[id(failed.case)] for failed in rerun.failing
    )
    kept = _kept_near_misses(when, nearby)
    if is_steady:
        kept = _kept_inside(when, rerun.failing or [lead.shrunk], judged, nearby) | kept
    all_failing = cases_of([*op_results.all_failures(), *rerunner.strays])
    signature = Signature(
        op=lead.case.op,
        when=when,
        symptom=_symptom(failing, compared, keys),
        witness=lead.case.id,
        place=next(iter(lead.shown.failure.backtrace), lead.shown.failure.place),
        cases={case: damage for case, damage in kept.items() if len(case) <= _LONGEST_KEPT_ID},
        share=_share(when, members, op_results, nearby),
        is_only=bool(Table(all_failing).meeting(when).all()),
    )
    return Examined(signature, failing, compared)


def candidate_keys(causes: Sequence[Cause]) -> list[str]:
    """Return the explanations that the causes have, and then the vague ones that may fit."""
    by_key = explanations_of(causes[0].case.op)
    vague = (key for key in causes[0].explanations if by_key[key].is_vague)
    chosen = (cause.explanation for cause in causes if cause.explanation)
    return list(dict.fromkeys([*chosen, *vague]))


def shown_by_all(failures: Sequence[Failed]) -> frozenset[str]:
    """Return the signs that all these failures show, if enough of them show any clearly."""
    shown = [f.failure.symptoms for f in failures if f.is_answered and not f.is_blurred]
    return frozenset.intersection(*shown) if len(shown) >= _ENOUGH_FAILURES else frozenset()


def _symptom(failing: Sequence[Failed], compared: Sequence[Failed], keys: Sequence[str]) -> Symptom:
    """Return what the failures have in common: their kinds, error messages and signs."""
    kinds = dict.fromkeys(failed.failure.kind for failed in failing)
    errors = sorted(
        {failed.failure.stable_message for failed in failing if failed.failure.kind == "error"}
    )
    if len(errors) > _MOST_ERRORS:
        errors = [os.path.commonprefix(errors)]  # noqa: RUF071 - these are no paths
    signs = (shown_by_all(failing) & STORED) | (shown_by_all(compared) & set(keys))
    return Symptom(tuple(kinds), tuple(errors), tuple(sorted(signs)))


def _share(
    when: Condition, members: Sequence[Failed], op_results: OpResults, nearby: Evidence
) -> float | None:
    """Return the share of the run's cases inside the condition that failed, if that is known.

    Cases like a fatal one are held back, so the run gives no fair share for a fatal bug.
    """
    if len(members) < _ENOUGH_FAILURES or any(f.failure.kind in FATAL for f in members):
        return None
    passed = op_results.passes_meeting(when)
    # Claim that all fail only if every pass was kept, and no nearby case passed either.
    if op_results.has_all_passes and not passed:
        _, passed_nearby = nearby.counts(nearby.table.meeting(when))
        if not passed_nearby:
            return 1
    return min(round(len(members) / (len(members) + passed), 2), 0.99)


def _kept_inside(
    when: Condition, failing: Sequence[Failed], judged: Evidence, nearby: Evidence
) -> dict[str, Damage]:
    """Return a few failing cases, and the passing ones that meet the condition."""
    plain = [failed for failed in failing if not failed.is_blurred] or failing
    kept = {failed.case.id: failed.failure.damage for failed in thinned(plain, _KEPT_FAILING)}
    passing = thinned(judged.passing_among(judged.table.meeting(when)), _KEPT_INSIDE)
    room = _KEPT_INSIDE - len(passing)
    passing += nearby.passing_among(nearby.table.meeting(when))[: room // 4]
    return kept | {case.id: Damage() for case in passing}


def _kept_near_misses(when: Condition, nearby: Evidence) -> dict[str, Damage]:
    """Return the passing cases that a wider bug would fail first."""
    kept = {}
    for term in when.terms:
        passing = nearby.passing_among(near_misses(when, term, nearby.table))
        nearest = nearest_first(term, passing)[: _KEPT_NEAR_MISSES // 2]
        for case in (*nearest, *thinned(passing, _KEPT_NEAR_MISSES // 2)):
            kept[case.id] = Damage()
    return kept
