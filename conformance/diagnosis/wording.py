"""A bug as a finding: its title, its "when" line and its witnesses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...reference.arrays import LAYOUTS
from ...reports.record import Finding, Witness
from ..ops.invalid_calls import BREACHES
from ..ops.table import OPS
from ..ops.traits import EXTREME
from .cause import Cause, candidates
from .conditions import Condition
from .explanations import explanation_text, explanation_title
from .known_deviations import entry_text
from .op_results import Failed, OpResults, thinned
from .severity import rank, severity_of
from .trigger import Evidence, Trigger, learn, listed

_MOST_CONSULTED = 1_500
_ENOUGH_FAILURES = _ENOUGH_PASSES = 20
_FEW = 6
_LEAST_EXPLAINED = 0.25
_SYMPTOMS = {"value": "wrong values", "shape": "a wrong shape", "timeout": "hangs"}
_LONGEST_TITLE = 100


def in_order(causes: Sequence[Cause]) -> list[Cause]:
    """The one that shows the bug best comes first."""

    for cause in causes:
        cause.finding.severity = severity_of(cause)
    _drop_chance_explanations(causes)

    def key(cause: Cause) -> tuple[object, ...]:
        finding, case = cause.finding, cause.case
        is_bare = not (finding.explanation_key or finding.backtrace)
        return rank(finding)[0], is_bare, OPS[case.op].backward, case.size

    return sorted(causes, key=key)


def _drop_chance_explanations(causes: Sequence[Cause]) -> None:
    """On a few small cases, many a mistake gives the same answer as the bug."""
    explained, failed = Counter[tuple[str, str]](), Counter[str]()
    for cause in causes:
        explained[cause.case.op, cause.finding.explanation_key] += len(cause.members)
        failed[cause.case.op] += len(cause.members)
    for cause in causes:
        fitting = explained[cause.case.op, cause.finding.explanation_key]
        if fitting < _LEAST_EXPLAINED * failed[cause.case.op]:
            cause.finding.explanation_key = ""


def finding_for(causes: Sequence[Cause], by_op: Mapping[str, OpResults]) -> Finding:
    """`causes` are `in_order`."""
    first, finding = causes[0], replace(causes[0].finding)
    own = [cause for cause in causes if cause.case.op == first.case.op]
    fitted = {one.case.op for one in causes if finding.explanation_key in one.explanations}
    if any(one.kind == "value" and one.case.op not in fitted for one in causes):
        first = replace(first, only_in_part=True)  # so no profile would mend all of it
    trigger = Trigger()
    if finding.kind != "state":
        trigger, finding.conditions = _when(own, by_op[finding.op])
        entries = (_known_entry(cause, by_op[cause.case.op]) for cause in causes)
        finding.known_entry = "\n".join(dict.fromkeys(entries))
    finding.explanation = _explanation(first)
    finding.title = _title(first, trigger)
    finding.failing = sum(len(cause.members) for cause in causes)
    finding.history = [case.id for case in first.history]
    finding.network = next(filter(None, (cause.finding.network for cause in causes)), "")
    finding.suspect = next(filter(None, (cause.finding.suspect for cause in causes)), "")
    ops = dict.fromkeys(cause.case.op for cause in causes)
    finding.witnesses = [_witness([one for one in causes if one.case.op == op]) for op in ops]
    return finding


def members_of(causes: Sequence[Cause]) -> list[Failed]:
    return [failed for cause in causes for failed in cause.members]


def _witness(causes: Sequence[Cause]) -> Witness:
    case, members = causes[0].case, members_of(causes)
    traits = sorted(set[str]().union(*(one.traits for one in members)))
    return Witness(case.op, case.id, len(members), traits)


def _when(causes: Sequence[Cause], op_results: OpResults) -> tuple[Trigger, str]:
    """Only conditions that every failing case meets, and without which cases were seen to pass."""
    members = members_of(causes)
    judged = op_results.evidence(members)
    probes = sum((cause.probes for cause in causes), Evidence())
    if not (judged.passing or probes.passing):
        return Trigger(), "in every case that was judged" if len(members) > 1 else ""
    certain = [one.seen for one in thinned(members, _MOST_CONSULTED)]
    trigger = learn(pool := list(candidates(causes, certain)), judged, probes)
    trigger = _with_parameters(trigger, pool, judged)
    absent = [one.text for one in trigger.conditions if one.is_absence and one.text not in EXTREME]
    parts = [f"only with {trigger}"] if str(trigger) else []
    parts += [f"never with {listed(absent, 'or')}"] if absent else []
    if never := _ruled_out(trigger, judged + probes):
        parts.append(f"never in {listed(never, 'or')}")
    if not parts and len(members) < _ENOUGH_FAILURES:
        needs = op_results.in_order(causes[0].needs.intersection(*(one.traits for one in members)))
        parts += [f"too few cases to tell; all have {listed(needs[:6], 'and')}"] if needs else []
    if len(members) >= _ENOUGH_FAILURES:
        passed = judged.counts(trigger.covers(judged.table))[1]
        passed_all = passed * op_results.counts.passed / max(len(judged.passing), 1)
        share, which = len(members) / (len(members) + passed_all), "such" if parts else "all"
        parts.append(f"in about {share:.0%} of {which} cases" if share >= 0.01 else "in few cases")
    return trigger, "; ".join(parts)


def _with_parameters(trigger: Trigger, pool: Sequence[Condition], judged: Evidence) -> Trigger:
    """A parameter's name tells a reader the most, as ceil_mode does beside overhang."""
    inside = trigger.covers(table := judged.table)
    names = table.rows[0].case.family.options if len(table) else {}
    named = {one.text: one for one in pool if one.text in names and not one.is_absence}
    for one in trigger.conditions:
        named.pop(one.text, None)
    implied = (
        one for one in named.values() if one.test(table)[inside].all() > one.test(table).all()
    )
    return Trigger((*(implied if inside.sum() >= _FEW else ()), *trigger.conditions))


def _ruled_out(trigger: Trigger, evidence: Evidence) -> list[str]:
    """The layouts that "channels last" stands against."""
    if all(one.text != "channels last" for one in trigger.conditions):
        return []
    passes = {name: evidence.counts(evidence.table.has(name))[1] for name in LAYOUTS}
    return [name for name in LAYOUTS if name[-1] != "C" and passes[name] >= _ENOUGH_PASSES]


def _explanation(cause: Cause) -> str:
    key = cause.finding.explanation_key
    return key and explanation_text(cause.case.op, key, cause.only_in_part)


def _title(cause: Cause, trigger: Trigger) -> str:
    finding, case = cause.finding, cause.case
    # Whatever a kernel does fits a choice that leaves it unspecified.
    if (key := finding.explanation_key) and not key.endswith("=unspecified"):
        return explanation_title(case.op, key, case.p.profile, cause.only_in_part)
    if finding.kind == "state":
        return "what a call gives depends on earlier calls, or on chance"
    if finding.kind == "accepted" and case.invalid:
        return f"answers a call with {BREACHES[case.invalid][0]}"
    symptom = _SYMPTOMS.get(finding.kind) or _gist(finding)
    whole = f"{symptom} with {trigger}"
    return whole if str(trigger) and len(whole) <= _LONGEST_TITLE else symptom


def _gist(finding: Finding) -> str:
    if finding.kind == "error":
        return finding.message.partition(":")[0].replace("raised", "raises")
    if finding.backtrace and "guard page" in finding.message:
        return f"{finding.message.partition(', and')[0]}, at {finding.backtrace[0].split()[0]}"
    return finding.message.partition(", and hit")[0].partition(" (")[0].partition(";")[0]


def _known_entry(cause: Cause, op_results: OpResults) -> str:
    # An entry with no condition would excuse every other failure of the op too.
    is_rare = op_results.counts.passed > len(cause.members)
    traits = op_results.common_traits(cause.members, cause.case)
    traits = traits or (op_results.in_order(cause.case.traits) if is_rare else [])
    kinds = dict.fromkeys([cause.kind, *(one.failure.kind for one in cause.members)])
    return entry_text(cause.case, kinds, traits, _explanation(cause) or cause.finding.message)
