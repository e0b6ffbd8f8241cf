"""What a result may claim of a backend and its ops, in the words that all the writers share.

The terminal, the pages, the badge and the JUnit file all take their verdicts from here, so that
none of them claims more than another.
"""

import math
import shlex
from collections import Counter
from collections.abc import Mapping

from .deviations import known_deviations
from .fallbacks import lacks_evidence
from .layout import op_anchor
from .not_tested import has_limits
from .record import EMULATION, LAYER_STATUSES, Finding, Incident, OpResult, Result
from .text import plural


def scope(result: Result, longest: float = math.inf) -> list[str]:
    """Return the run's level, and then all that made the run or its claim narrower than that.

    A condition that is longer than `longest` is only named, since a part of it would be false.
    """
    parts = [result.level]
    if result.ops:
        parts.append(_op_count(result))
    for flag, values in result.filters.items():
        if flag in ("only", "skip"):
            texts = [f"{flag}: {condition}" for condition in values]
            parts += texts if all(len(text) <= longest for text in texts) else [f"with --{flag}"]
        elif values:
            parts.append(f"{flag}: {', '.join(values)}")
    if EMULATION in result.environment:
        parts.append("in emulation")
    if result.max_cases is not None:
        parts.append(f"max cases: {result.max_cases:,}")
    if known := known_deviations(result):
        parts.append(plural(len(known), "known deviation"))
    already_named = ("filters", "known deviations")
    if causes := [cause for cause in narrowed_by(result) if cause not in already_named]:
        last_two = " and ".join(causes[-2:])
        parts.append(f"narrowed by {', '.join([*causes[:-2], last_two])}")
    return parts


def _op_count(result: Result) -> str:
    passed = passed_ops(result)
    if passed < len(result.ops):
        return f"{passed} of {plural(len(result.ops), 'op')} passed"
    return plural(passed, "op")


def passed_ops(result: Result) -> int:
    """Return how many ops passed, if need be with known deviations."""
    return sum(op_verdict(result, op) in ("passed", "known") for op in result.ops)


def narrowed_by(result: Result) -> list[str]:
    """Return what kept calls of the tested ops from being judged, or failures from counting."""
    has_unjudged_layers = any(not layer.counts.judged for layer in result.layers)
    causes = {
        "supports": any(map(has_limits, result.ops)),
        "refusals": result.counts.unsupported,
        "cases not judged": result.counts.over_limit,
        "the time limit": result.is_cut_by_time,
        "fallbacks": result.counts.fell_back,
        "kernels that never ran": result.never_launched,
        "filters": result.filters.keys() - {"shard"},
        "known deviations": result.deviations,
        "layers not judged": has_unjudged_layers and not result.shard,
    }
    return [cause for cause, holds in causes.items() if holds]


def invalid_calls(result: Result) -> str:
    """Return the sentence on calls with bad arguments, which a backend must reject."""
    # The diagonal of a table of trait pairs counts the cases that have one trait.
    sent = sum(
        table[column][column]
        for op in result.ops
        for column, trait in enumerate(op.traits)
        if trait == "invalid_call"
        for table in op.pairs.values()
    )
    if sent:
        return f"{sent:,} were made, and each had to raise"
    return "not tested; a backend gets them if it sets validates = True"


def incident_text(incident: Incident) -> str:
    """Return the reason for an incomplete run in which a crash or a hang did not recur."""
    calls = "".join(f"\n{case_id}" for case_id in incident.calls[-3:])
    return (
        f"{incident.op}: {incident.message}. This could not be brought about again, so it is no "
        f"finding and no pass. The last calls before it:{calls}"
    )


def case_summary(result: Result) -> str:
    """Return the counts of cases, such as "180 cases passed, 20 failed"."""
    counts = result.counts
    others = {
        "failed": counts.failed,
        "known": counts.known,
        "refused": counts.unsupported,
        "fell back": counts.fell_back,
        "not judged": counts.over_limit,
    }
    parts = [f"{count:,} {word}" for word, count in others.items() if count]
    return ", ".join([f"{plural(counts.passed, 'case')} passed", *parts])


def layer_summary(result: Result) -> str:
    """Return the counts of a model's layers, such as "3 layers: 2 passed, 1 not usable"."""
    if not result.layers:
        return "no pooling or shape layers"
    counts = Counter(layer.status for layer in result.layers)
    parts = [f"{counts[status]:,} {status}" for status in LAYER_STATUSES if counts[status]]
    return f"{plural(len(result.layers), 'layer')}: {', '.join(parts)}"


def op_verdict(result: Result, op: OpResult) -> str:
    """Return passed, known, failed or incomplete. Only a whole backend is "certified"."""
    has_stale_entry = any(entry.stale and entry.op == op.op for entry in result.deviations)
    if op.counts.failed or has_stale_entry or findings_of(result, op.op):
        return "failed"
    has_died = any(incident.op == op.op for incident in result.unexplained)
    is_hardly_tested = not op.counts.judged or is_mostly_refused(op) or lacks_evidence(op)
    is_cut_short = op.cut_short or _has_ended_early(result)
    if has_died or is_hardly_tested or is_mostly_over_limit(op) or is_cut_short:
        return "incomplete"
    return "known" if op.counts.known else "passed"


def _has_ended_early(result: Result) -> bool:
    ran_out_of_time = result.is_cut_by_time and bool(result.shortfalls)
    return result.interrupted or result.unfinished or ran_out_of_time


def is_mostly_over_limit(op: OpResult) -> bool:
    """Return whether most cases were not judged, which certifies nothing."""
    return op.counts.over_limit > op.counts.judged


def is_mostly_refused(op: OpResult) -> bool:
    """Return whether the backend raised Unsupported for most cases, which certifies nothing."""
    return op.counts.unsupported > op.counts.judged + op.counts.fell_back


def findings_of(result: Result, op: str) -> dict[int, Finding]:
    """Return the findings that show in an op, by the numbers under which they are printed."""
    numbered = enumerate(result.findings, 1)
    return {number: finding for number, finding in numbered if op in finding.ops}


def op_evidence(result: Result, op: OpResult) -> str:
    """Return the anchor of the place on the certificate that shows why an op has its verdict."""
    anchors = [f"finding-{number}" for number in findings_of(result, op.op)]
    if any(entry.stale and entry.op == op.op for entry in result.deviations):
        anchors.append("deviations")
    if op_verdict(result, op) == "known":
        for number, known in enumerate(known_deviations(result), 1):
            if any(entry.op == op.op and entry.cases for entry in known.entries):
                anchors.append(f"deviation-{number}")
    return anchors[0] if anchors else op_anchor(op.op)


def replay_command(spec: str, options: Mapping[str, object], *case_ids: str) -> str:
    """Return the shell command that runs these cases again on the backend that `spec` names."""
    settings = [word for key, value in options.items() for word in ("--set", f"{key}={value}")]
    if spec.startswith("exec("):
        backend = ["--exec", spec.removeprefix("exec(").removesuffix(")")]
    else:
        backend = [spec]
    return shlex.join(["poolcert", "replay", *backend, *case_ids, *settings])
