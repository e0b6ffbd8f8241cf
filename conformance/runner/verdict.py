"""Decides a result's verdict, for a run and for merged shards.

A run has failed if it has findings or other faults. Otherwise it is incomplete if it has gaps
(things that were not judged), and certified if it has none.
"""

from collections.abc import Collection, Iterator, Sequence

from ...reports.claims import (
    incident_text,
    is_mostly_over_limit,
    is_mostly_refused,
    narrowed_by,
    passed_ops,
)
from ...reports.fallbacks import lacks_evidence, traits_with, why_no_evidence
from ...reports.record import EXIT_CODES, JUDGED, Finding, OpResult, Result, Verdict
from ...reports.totals import branch_totals
from ..planning.declaration import Declaration, Filters


def decide(result: Result) -> None:
    """Set the verdict, its reasons and the exit code. A shard leaves some of it to the merge."""
    gaps = result.shortfalls + ([] if result.shard else result.unjudged)
    fail_under = None if result.shard else result.fail_under
    faults = [
        f"a known deviation of {entry.op} is stale (its witness case now passes): {entry.reason}"
        for entry in result.deviations
        if entry.stale
    ]
    if fail_under is not None and (result.coverage or not gaps):
        # Counts that --time has cut short say little about the code.
        if result.late_for_counting or result.is_cut_by_time:
            gaps += _too_little_covered(result, fail_under)
        else:
            faults += _too_little_covered(result, fail_under)
    for why in dict.fromkeys(op.why_cut_short for op in result.ops if op.why_cut_short):
        ops = [op.op for op in result.ops if op.why_cut_short == why]
        gaps.append(f"{', '.join(ops)}: cut short, as {why}")
    gaps += [
        f"{op.op}: most cases were refused ({op.counts.unsupported:,} raised Unsupported)"
        for op in result.ops
        if is_mostly_refused(op)
    ]
    gaps += [
        f"{op.op}: most cases met a limit, and were not judged"
        for op in result.ops
        if is_mostly_over_limit(op)
    ]
    gaps += [why_no_evidence(op) for op in result.ops if lacks_evidence(op) and not result.shard]
    if result.model and not (result.shard or any(layer.counts.judged for layer in result.layers)):
        gaps.append(f"nothing was judged for the model {result.model}")
    gaps += [incident_text(incident) for incident in result.unexplained]
    # A doubt makes even a run with findings incomplete: they may not hold for the code as it is,
    # or be those of the whole run.
    doubts = [f"{path} changed during the run" for path in result.changed]
    if result.unfinished:
        doubts.append("the run has not ended, or was killed")
    notes = [
        f"a known deviation of {entry.op} excuses nothing, as its bug has got worse in "
        f"{entry.worse_in}: {entry.reason}"
        for entry in result.deviations
        if entry.worse_in
    ]

    def verdict(has_findings: bool) -> Verdict:
        if (faults or has_findings) and not doubts:
            return "failed"
        return "incomplete" if gaps or doubts else "certified"

    result.verdict = verdict(has_findings=bool(result.findings or result.counts.failed))
    # Findings that the baseline or --fail-on lets through stay in the verdict, not the exit code.
    if result.findings and not any(fails_the_run(finding, result) for finding in result.findings):
        result.exit_code = EXIT_CODES[verdict(has_findings=False)]
    else:
        result.exit_code = EXIT_CODES[result.verdict]
    result.reasons = doubts + faults + notes + gaps
    result.ops_passed = passed_ops(result)
    result.narrowed_by = narrowed_by(result)


def _too_little_covered(result: Result, fail_under: float) -> Iterator[str]:
    totals = branch_totals(result)
    if totals.unmeasured:
        yield "--fail-under was given, but not all of the code could be measured"
    elif totals.percent < fail_under:
        yield f"{totals.share_text}, which is below --fail-under {fail_under:g}"
    for file in result.coverage:
        for function in file.functions:
            if function.required and not function.calls:
                yield f"--fail-under was given, but {file.path}:{function.name} was never entered"


def fails_the_run(finding: Finding, result: Result) -> bool:
    """Return whether a finding is of a kind that --fail-on includes, and not in the baseline."""
    is_chosen = not result.fail_on or not finding.kinds.isdisjoint(result.fail_on)
    return is_chosen and finding.against_baseline != "unchanged"


def unjudged(
    declared: Declaration, filters: Filters, ops: Sequence[OpResult], stopped: Collection[str]
) -> Iterator[str]:
    """Yield a sentence for each op, dtype, layout, profile or function that had no judged case.

    The `stopped` ops are left out, since they have a reason of their own.
    """
    judged = {trait for op in ops for trait in traits_with(op, *JUDGED)}
    answered = judged.union(*(traits_with(op, "fell_back") for op in ops))
    tried = [op.op for op in ops if op.counts.judged or op.counts.fell_back or op.op in stopped]
    offered: dict[str, Sequence[str]] = {
        "op": declared.ops,
        "dtype": [dtype for op in declared.ops for dtype in declared.dtypes_of(op)],
        "layout": [layout for op in declared.ops for layout in declared.layouts_of(op)],
        "profile": [profile.name for profile in declared.profiles],
    }
    for key, names in offered.items():
        asked = getattr(filters, key)
        # What the backend declares may be meant for ops that were not selected.
        implied = () if declared.has_other_ops else names
        if key == "dtype" and declared.callables:
            implied = implied[:1]  # Trial calls chose the others, and a short run may lack one.
        seen: Collection[str] = tried
        if key != "op":
            # A fallback may stand in for a dtype or a layout, unless the user asked for it.
            seen = judged if asked else answered
        for name in dict.fromkeys(asked or implied):
            if name not in names:
                why = "does not have it" if key == "op" else "has no selected op that takes it"
                yield f"nothing was judged for {key} {name}: the backend {why}"
            elif name not in seen:
                within = f" within {declared.flags}" if declared.flags else ""
                yield f"nothing was judged for {key} {name}{within}"
    # Functions for 1, 2 and 3 axes share an op, and one of them does not speak for another.
    for name, op_name, layout in declared.callables:
        for op in (op for op in ops if op.op == op_name and op.counts.judged):
            if layout in declared.layouts and layout not in traits_with(op, *JUDGED):
                yield f"nothing was judged for {name}: each case was refused, or fell back"
