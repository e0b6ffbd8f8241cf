"""Runs the stages of diagnosis on the workers: tracing, locating and examining.

A cause is one way in which one op fails, and a bug is a group of causes that makes one finding. An
excuse is a known deviation or a finding of the baseline.
"""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ...reports.record import Finding, Signature
from ..diagnosis.cause import Bug, Cause
from ..diagnosis.claims import with_claims
from ..diagnosis.examination import Examined, examine_in_op
from ..diagnosis.explanations import explanations_of
from ..diagnosis.failures import cheapest_first
from ..diagnosis.fault_location import with_suspect_branch
from ..diagnosis.merging import bugs_among, regrouped
from ..diagnosis.reruns import Rerunner
from ..diagnosis.signatures import covers, shows_in_one_call
from ..diagnosis.tracing import closer_look
from ..diagnosis.triage import Triage
from ..display.findings import passing_text
from ..execution.session import Session
from ..execution.symptoms import LEAK
from ..execution.worker_pool import WorkerPool
from ..execution.workers import Worker
from .coverage_run import CoverageRun
from .excuses import Excuse
from .run_results import RunResults

# Tracing may cost as many calls as there were judged cases, but gets at least these.
_LEAST_TRACING = 4_000
_LEAST_FOR_AN_OP = 1_000
# Examining may cost a few calls for each judged case, within these limits for one bug in one op.
_EXAMINATION_FACTOR = 4
_LEAST_FOR_A_BUG = 800
_MOST_FOR_A_BUG = 4_000


def trace_failures(pool: WorkerPool, results: RunResults, deadline: float) -> None:
    """Sort each op's failures into causes, and store them in `results.traced`."""
    ops = [
        op for op, op_results in results.by_op.items() if op_results.failures or results.fatal[op]
    ]
    # One batch may fail in several ops, but --fail-fast is to give one finding.
    stopping_op = results.stopping_op
    if stopping_op:
        ops = [op for op in ops if op == stopping_op or results.fatal[op]]
    calls = max(max(results.counts.judged, _LEAST_TRACING) // max(len(ops), 1), _LEAST_FOR_AN_OP)

    def causes_of(worker: Worker, op: str) -> list[Cause]:
        fatal = results.fatal[op]
        failures = results.by_op[op].failures
        rerunner = Rerunner(worker, results.excuses.signatures(op), calls, deadline)
        triage = Triage(results.by_op[op], results.declared, rerunner, fatal)
        if op == stopping_op:
            if any(results.fails_the_run(cause.shrunk) for cause in fatal):
                return fatal
            if failing_the_run := list(filter(results.fails_the_run, failures)):
                return [*fatal, triage.causes(failing_the_run, most=1)[0]]
        return [*fatal, *triage.causes(failures)]

    for op, causes in zip(ops, pool.map(causes_of, ops), strict=True):
        results.traced[op] = [cause for cause in causes if not _is_excused_state(cause, results)]


def locate_causes(coverage_run: CoverageRun, results: RunResults) -> None:
    """Give each traced cause its suspect branch, if the instrumented code runs."""

    def locate(worker: Worker, cause: Cause) -> Cause:
        return with_suspect_branch(worker, cause, results.by_op[cause.case.op])

    if coverage_run.working:
        for op, causes in results.traced.items():
            results.traced[op] = list(coverage_run.pool.map(locate, causes))


def examine_bugs(pool: WorkerPool, results: RunResults, deadline: float) -> None:
    """Merge the causes into bugs, test what will be said of each, and store `results.bugs`."""
    all_causes = [cause for causes in results.traced.values() for cause in causes]
    bugs = bugs_among(all_causes)
    pairs = [(bug, op) for bug in bugs for op in bug.ops]
    share = _EXAMINATION_FACTOR * results.counts.judged // max(len(pairs), 1)
    calls = min(max(share, _LEAST_FOR_A_BUG), _MOST_FOR_A_BUG)

    def rerunner_for(worker: Worker, bug: Bug, op: str) -> Rerunner:
        """Return a rerunner that ignores the failures of the op's other bugs."""
        causes = bug.causes_in(op)
        others = [cause for cause in results.traced[op] if cause not in causes]
        # A trigger or an explanation that fits this bug's own case cannot tell the two apart.
        distinct = [
            other.signature
            for other in others
            if not any(covers(other.signature, cause.shrunk) for cause in causes)
        ]
        keys = frozenset(other.telling_key for other in others if other.telling_key)
        rerunner = Rerunner(worker, [*results.excuses.signatures(op), *distinct], calls, deadline)
        rerunner.other_keys = keys.difference(*(cause.explanations for cause in causes))
        return rerunner

    def in_op(worker: Worker, pair: tuple[Bug, str]) -> Examined:
        bug, op = pair
        rerunner = rerunner_for(worker, bug, op)
        return examine_in_op(bug.causes_in(op), results.by_op[op], results.declared, rerunner)

    def as_a_whole(worker: Worker, bug: Bug) -> Bug:
        in_ops = [examined[bug, op] for op in bug.ops]
        rerunner = rerunner_for(worker, bug, bug.ops[0])
        choices: dict[str, str] = {}
        for cause in all_causes:
            if cause.explanation and cause not in bug.causes:
                choices |= explanations_of(cause.case.op)[cause.explanation].choices
        return with_claims(bug, in_ops, results.by_op, results.declared, rerunner, choices)

    examined = dict(zip(pairs, pool.map(in_op, pairs), strict=True))
    bugs = regrouped({bug: examined[bug, bug.ops[0]].signature for bug in bugs})
    pairs = [(bug, op) for bug in bugs for op in bug.ops if (bug, op) not in examined]
    examined.update(zip(pairs, pool.map(in_op, pairs), strict=True))
    # If --time ends the run after this, its findings can still serve as a baseline.
    signed = [
        replace(bug, signatures=[examined[bug, op].signature for op in bug.ops]) for bug in bugs
    ]
    results.bugs = [*signed, *old_bugs(results)]
    bugs = list(pool.map(as_a_whole, bugs))
    bugs += pool.on_any_worker(lambda worker: old_bugs(results, Rerunner(worker)))
    if results.declared.callables:
        bugs = [_with_call_as_written(bug, pool) for bug in bugs]
    results.bugs = bugs


def old_bugs(results: RunResults, rerunner: Rerunner | None = None) -> list[Bug]:
    """Return the baseline's bugs that are still there, with what this run has seen of them."""
    by_finding: dict[int, list[Excuse]] = {}
    for excuse in results.excuses.active:
        is_leak = LEAK in excuse.signature.symptom.signs  # reported by `results.leaks` instead
        if not (excuse.is_known or is_leak) and excuse.signature.op != "close":
            by_finding.setdefault(id(excuse.source), []).append(excuse)
    return [
        _old_bug(excuses, results, rerunner)
        for excuses in by_finding.values()
        if any(excuse.failures for excuse in excuses)
    ]


def _old_bug(excuses: Sequence[Excuse], results: RunResults, rerunner: Rerunner | None) -> Bug:
    """Return the bug of one finding of the baseline, from the failures that it has excused."""
    causes = []
    signatures = []
    for excuse in excuses:
        if excuse.failures:
            shrunk = shown = cheapest_first(excuse.failures)[0]
            if rerunner and shows_in_one_call(excuse.signature):
                shown = closer_look(rerunner.afresh(shrunk.case) or shrunk, rerunner)
            causes.append(excuse.traced or Cause(shrunk, shown, excuse.failures))
        signatures.append(_as_seen_now(excuse.signature, results))
    finding = excuses[0].source
    signs = excuses[0].signature.symptom.signs
    assert isinstance(finding, Finding)
    # Only an explanation that is a part of the symptom has been tested again.
    is_tested = finding.explanation_key in set(signs) & explanations_of(causes[0].case.op).keys()
    key = finding.explanation_key if is_tested else ""
    bug = Bug(causes, signatures=signatures, signs=frozenset(signs), is_old=True)
    return replace(bug, explanation=key, is_partial=True)


def _as_seen_now(signature: Signature, results: RunResults) -> Signature:
    """Return a baseline's signature without the claims that this run has not borne out."""
    has_new_bugs = results.by_op[signature.op].failures or results.fatal[signature.op]
    return structs.replace(signature, share=None, is_only=signature.is_only and not has_new_bugs)


def _is_excused_state(cause: Cause, results: RunResults) -> bool:
    """Hand a cause that needs earlier calls to its excuse, and return whether it has one.

    Only tracing shows that a wrong answer came of earlier calls, so it cannot be excused sooner.
    """
    excuse = results.excuses.take(cause.shrunk) if cause.kind == "state" else None
    if excuse is None:
        return False
    excuse.traced = cause
    excuse.count += len(cause.members) - 1
    if excuse.is_known:
        traits = [failed.case.traits for failed in cause.members]
        results.by_op[cause.case.op].add("failed", traits, times=-1)
        results.by_op[cause.case.op].add("known", traits)
    return True


def _with_call_as_written(bug: Bug, pool: WorkerPool) -> Bug:
    """Return the bug with its call written in the API that the user's function imitates."""
    lead, *others = bug.causes
    case = lead.shown.case
    call = pool.call(Session.call_source, case) + passing_text(case)
    drawn = replace(lead.shown.finding, call=call)
    return replace(bug, causes=[replace(lead, shown=replace(lead.shown, drawn=drawn)), *others])
