"""Tests what a finding will say of a bug as a whole, after it has been examined in each op.

The claims are the signs and region of its wrong answers, an explanation, a layer of a well-known
network that it fails, and a profile (a choice for each convention) under which it is no bug.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...reference.profiles import PROFILES
from ...reports.record import Signature
from ..ops.case import Case
from ..planning.declaration import Declaration
from .cause import Bug
from .examination import Examined, candidate_keys, shown_by_all
from .explanations import PREDICTED, declaration, explanations_of
from .failures import cases_of, thinned
from .op_results import OpResults
from .region import region_of
from .reruns import Rerunner
from .severity import layers_that_may_meet
from .signatures import covers, is_fatal, shows_in_one_call

_LEAST_FIT = 0.8  # the share of the failures that an explanation must fit
_LEAST_VAGUE_FIT = 0.95  # the same for an explanation that many bugs fit
_PROFILES_TRIED = 3
_MOST_FOR_A_PROFILE = 200  # cases in each of the samples that a profile must pass

Choices = Mapping[str, str]


def with_claims(
    bug: Bug,
    in_ops: Sequence[Examined],
    by_op: Mapping[str, OpResults],
    declared: Declaration,
    rerunner: Rerunner,
    other_choices: Choices,
) -> Bug:
    """Return the bug with its signatures, and with each claim that holds up.

    `in_ops` is in the order of `bug.ops`. `other_choices` are the choices of convention that
    explain the backend's other bugs.
    """
    first = in_ops[0]
    bug = replace(bug, signatures=[examined.signature for examined in in_ops])
    if not shows_in_one_call(first.signature):
        return bug
    signs = shown_by_all([failed for examined in in_ops for failed in examined.failing])
    regions = {region_of(examined.failing) for examined in in_ops}
    bug = replace(bug, signs=signs, region=regions.pop() if len(regions) == 1 else None)
    bug = _with_explanation(bug, first, by_op[bug.ops[0]].passing, rerunner)
    bug = replace(bug, network=_failing_layer(bug, first.signature, declared, rerunner))

    # The whole kernel has to pass with a profile, and not only this bug's cases.
    failing = cases_of([failed for results in by_op.values() for failed in results.all_failures()])
    passing = [case for results in by_op.values() for case in results.passing]
    cases = [*_cheap_sample(failing), *_cheap_sample(cases_of(first.failing))]
    cases += _cheap_sample(passing)
    profiles = dict(_profiles_to_try(bug, declared, other_choices))
    for text in list(profiles)[:_PROFILES_TRIED]:
        if not rerunner.is_late and rerunner.pass_under(profiles[text], cases):
            return replace(bug, profile=text)
    return bug


def _with_explanation(
    bug: Bug, examined: Examined, passing: Sequence[Case], rerunner: Rerunner
) -> Bug:
    """Return the bug with the first explanation that fits nearly all its failures, if any."""
    lead = bug.causes[0]
    answered = [failed for failed in examined.compared if failed.failure.kind in PREDICTED]
    compared = [failed for failed in answered if not failed.is_blurred] or answered
    # A kernel that makes a mistake may do anything with a NaN.
    passing = [case for case in passing if "nan" in lead.case.traits or "nan" not in case.traits]
    for key in candidate_keys(bug.causes_in(lead.case.op)):
        hits = sum(key in failed.failure.symptoms for failed in compared)
        least = _LEAST_VAGUE_FIT if explanations_of(lead.case.op)[key].is_vague else _LEAST_FIT
        if key in lead.explanations and hits >= least * len(compared) > 0:
            is_partial = rerunner.is_contradicted(key, passing)
            return replace(bug, explanation=key, fit=(hits, len(compared)), is_partial=is_partial)
    return bug


def _failing_layer(
    bug: Bug, signature: Signature, declared: Declaration, rerunner: Rerunner
) -> tuple[str, Case] | None:
    """Return a well-known network's name, and a layer of it that was run and shows this bug."""
    if is_fatal(signature):
        return None
    for network, case in layers_that_may_meet(bug.causes[0].case, signature.when, declared):
        if rerunner.is_late:
            break
        failing = rerunner.run_all([case], signature.symptom.signs).failing
        if failing and covers(signature, failing[0]):
            return network, case
    return None


def _cheap_sample(cases: Sequence[Case]) -> list[Case]:
    """Return some of the cases, without the costliest tenth."""
    by_cost = sorted(cases, key=lambda case: case.work)
    return thinned(by_cost[: len(cases) * 9 // 10 + 1], _MOST_FOR_A_PROFILE)


def _profiles_to_try(
    bug: Bug, declared: Declaration, other_choices: Choices
) -> Iterator[tuple[str, Choices]]:
    """Yield how to declare each set of choices that would make the shrunk case right."""
    lead = bug.causes[0]
    by_key = explanations_of(lead.case.op)
    for key in (bug.explanation, *lead.explanations):
        if not (key and by_key[key].choices):
            continue
        choices = {**other_choices, **by_key[key].choices}
        if not declared.callables:
            yield declaration(replace(lead.case.p.profile, **choices)), choices
            continue
        # A function has only the named profiles to choose from.
        for profile in sorted(PROFILES.values(), key=lambda named: len(named.differences())):
            if all(choice in profile.accepted(name) for name, choice in choices.items()):
                yield f"--profile {profile.name}", profile.differences()
