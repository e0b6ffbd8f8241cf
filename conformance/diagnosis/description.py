"""Writes an examined bug as the finding that the user reads. No case is run here."""

import textwrap
from dataclasses import replace

from ...reports.finding_words import headline_of, worded
from ...reports.record import Finding, Witness
from ..ops.invalid_calls import BREACHES
from .cause import Bug
from .explanations import explanations_of, is_telling
from .severity import order_of, severity_of

_LONGEST_HEADLINE = 100
_MOST_OF_A_BUG = 0.9  # the share of an op's failures that a branch must account for to be named


def finding_for(bug: Bug) -> Finding:
    """Return the finding of a bug, built on the case of its clearest cause."""
    lead = bug.causes[0]
    layer = [bug.network[1]] if bug.network else []
    finding = replace(
        lead.shown.finding,
        severity=min((severity_of(cause, layer) for cause in bug.causes), key=order_of),
        failing=max(len(bug.members), 1),
        history=[case.id for case in lead.history],
        witnesses=[_witness(bug, op) for op in bug.ops],
        signatures=list(bug.signatures),
        suspect=_suspect(bug),
        profile=bug.profile,
        network=bug.network[0] if bug.network else "",
        network_case=bug.network[1].id if bug.network else "",
        against_baseline="unchanged" if bug.is_old else "",
    )
    if overflow := lead.overflow:
        evidence = (
            f"it fails with an array of {lead.case.largest_array:,} elements, and like calls "
            f"pass with {overflow.passed_with:,}; a 32-bit integer ends between the two"
        )
        headline = f"an offset or a size overflows at {overflow.limit}"
        return worded(replace(finding, explanation=evidence), headline, "always")
    headline = ""
    if bug.explanation:
        explanation = explanations_of(finding.op)[bug.explanation]
        headline = explanation.headline
        claim = explanation.claim
        hits, compared = bug.fit
        if hits < compared:
            claim += f" (in {hits:,} of {compared:,} failing cases, nearby ones included)"
        finding = replace(finding, explanation=claim, explanation_key=bug.explanation)
    if finding.kind != lead.kind:  # a stray access says more than the wrong value that it leads to
        return worded(finding, _plain_headline(bug))
    if headline and is_telling(finding.op, bug.explanation):
        return worded(finding, headline, "in part" if bug.is_partial else "always")
    return worded(finding, f"{headline or _plain_headline(bug)} {bug.region or ''}".strip())


def _plain_headline(bug: Bug) -> str:
    """Return a headline from the symptom alone, without an explanation."""
    shown = bug.causes[0].shown
    failure = shown.failure
    if failure.kind == "accepted" and shown.case.invalid:
        return f"answers a call with {BREACHES[shown.case.invalid][0]}"
    headline = headline_of(failure.kind, bug.signs) or failure.headline or failure.message
    return textwrap.shorten(headline, _LONGEST_HEADLINE, placeholder=" ...")


def _suspect(bug: Bug) -> str:
    """Return the line of the backend's source that raises or holds the bug, or "" if unknown."""
    for cause in bug.causes:
        failure = cause.shown.failure
        if failure.kind == "error" and failure.place:
            return f"{failure.place} raises it"
        in_op = bug.causes_in(cause.case.op)
        in_branch = sum(len(other.members) for other in in_op if other.branch == cause.branch)
        if cause.branch and in_branch >= _MOST_OF_A_BUG * sum(
            len(other.members) for other in in_op
        ):
            path, line, _, label = cause.branch
            return f"{path}, line {line}: {label} {cause.branch_evidence}"
    return ""


def _witness(bug: Bug, op: str) -> Witness:
    causes = bug.causes_in(op)
    members = [failed for cause in causes for failed in cause.members]
    traits = sorted(set[str]().union(*(failed.case.traits for failed in members)))
    return Witness(op, causes[0].shown.case.id, len(members), traits)
