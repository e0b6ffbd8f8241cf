"""What a result may claim, in the words that the terminal, the pages and the badge share."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from .deviations import known_deviations
from .fallbacks import lacks_evidence
from .layout import op_anchor
from .record import EMULATION, LAYER_STATUSES, Finding, Incident, OpResult, Result, SourceFile
from .text import percent, plural
from .totals import Totals, branch_totals

_LONGEST_SUMMARY = 160


def scope(result: Result, longest: float = math.inf) -> list[str]:
    """The level, then all that made the run or its claim narrower than that level.

    A condition that is longer than `longest` is only named, since a part of it would be false.
    """
    parts = [result.level, *([_op_count(result)] if result.ops else [])]
    for flag, values in result.filters.items():
        if flag in ("only", "skip"):
            texts = [f"{flag}: {condition}" for condition in values]
            parts += texts if all(len(text) <= longest for text in texts) else [f"with --{flag}"]
        elif values:
            parts.append(f"{flag}: {', '.join(values)}")
    parts += ["in emulation"] * (EMULATION in result.environment)
    if result.max_cases is not None:
        parts.append(f"max cases: {result.max_cases:,}")
    if known := known_deviations(result):
        parts.append(plural(len(known), "known deviation"))
    # The filters and the known deviations have just been named.
    if others := [one for one in narrowed_by(result) if one not in ("filters", "known deviations")]:
        parts.append(f"narrowed by {' and '.join(others)}")
    return parts


def _op_count(result: Result) -> str:
    passed = passed_ops(result)
    if passed < len(result.ops):
        return f"{passed} of {plural(len(result.ops), 'op')} passed"
    return plural(passed, "op")


def passed_ops(result: Result) -> int:
    return sum(op_verdict(result, op) in ("passed", "known") for op in result.ops)


def narrowed_by(result: Result) -> list[str]:
    """What kept calls of these ops from being judged, or their failures from counting."""
    causes = {
        "supports": any(map(_ruled_out, result.ops)),
        "refusals": result.counts.unsupported,
        "fallbacks": result.counts.fell_back,
        "kernels that never ran": result.never_launched,
        "filters": result.filters.keys() - {"shard"},
        "known deviations": result.deviations,
        "layers not judged": not result.shard
        and any(not one.counts.judged for one in result.layers),
    }
    return [cause for cause, holds in causes.items() if holds]


def left_out(result: Result) -> list[str]:
    """What `supports` rules out, such as "padded; channels > 512", after the ops unless all."""
    return [f"{ops}: {words}" if ops else words for ops, words in _ruled_out_by_ops(result)]


def left_out_lines(result: Result) -> list[str]:
    """The same, as lines that need no heading."""
    if not any(op.left_out or op.leaves_out_more for op in result.ops):
        return [f"left out: {words}" for words in left_out(result)]
    return [
        f"not tested{f' in {ops}' if ops else ''}, as supports() rules it out: {words}"
        for ops, words in _ruled_out_by_ops(result)
    ]


def _ruled_out_by_ops(result: Result) -> Iterator[tuple[str, str]]:
    """Yield the ops that share their limits, or "" for all ops, with the words for those."""
    groups: dict[object, list[OpResult]] = {}
    for op in filter(_ruled_out, result.ops):
        older = frozenset(op.limits or op.out_of_scope)
        groups.setdefault((frozenset(op.left_out), op.leaves_out_more, older), []).append(op)
    for ops in groups.values():
        names = ", ".join(op.op for op in ops) if len(ops) < len(result.ops) else ""
        yield names, _ruled_out(ops[0])


def _ruled_out(op: OpResult) -> str:
    parts = list(map(str, op.left_out))
    if op.leaves_out_more:
        parts.append("some other combinations" if parts else "some combinations of settings")
    # An older result has no conditions, but words such as "no padding", or only traits.
    return "; ".join(parts) or ", ".join(op.limits or [f"no {name}" for name in op.out_of_scope])


def left_out_in_short(result: Result) -> str:
    """What the backend does not declare, then the start of what `supports` rules out."""
    counts = [plural(len(names), what[:-1]) for what, names in result.absent.items() if names]
    parts = [f"{', '.join(counts)} that the backend does not declare"] if counts else []
    limits = left_out(result)
    if len("; ".join(limits)) > _LONGEST_SUMMARY:
        narrowed = sum(bool(_ruled_out(op)) for op in result.ops)
        limits = [f"some settings of {plural(narrowed, 'op')}"]
    return "; ".join(filter(None, [*parts, ". ".join(limits)]))


def absent_remark(result: Result, what: str) -> str:
    """What few readers would see in the names."""
    if what == "views":
        return ", so only contiguous inputs"
    missing = any(name.endswith("C") for name in result.absent[what])
    checked = any(name.endswith("C") for name in result.layouts)
    return (
        ", so nothing with channels last" if what == "layouts" and missing and not checked else ""
    )


def invalid_calls(result: Result) -> str:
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
    calls = "".join(f"\n{case_id}" for case_id in incident.calls[-3:])
    return (
        f"{incident.op}: {incident.message}. This could not be brought about again, so it is no "
        f"finding and no pass. The last calls before it:{calls}"
    )


def case_summary(result: Result) -> str:
    counts = result.counts
    others = {"failed": counts.failed, "known": counts.known, "refused": counts.unsupported}
    others["fell back"] = counts.fell_back
    parts = [f"{count:,} {word}" for word, count in others.items() if count]
    return ", ".join([f"{plural(counts.passed, 'case')} passed", *parts])


def layer_summary(result: Result) -> str:
    """Such as "3 layers: 2 passed, 1 not usable"."""
    if not result.layers:
        return "no pooling or shape layers"
    counts = Counter(layer.status for layer in result.layers)
    parts = [f"{counts[status]:,} {status}" for status in LAYER_STATUSES if counts[status]]
    return f"{plural(len(result.layers), 'layer')}: {', '.join(parts)}"


def coverage_claim(result: Result) -> str:
    """Such as "100% of branches, adapter only": a figure never stands without its limits."""
    totals = branch_totals(result)
    if not totals.measured:
        return "not measured"
    parts = [_branch_share(totals)]
    if 0 < totals.taken == totals.total and totals.lines_run < totals.lines:
        parts.append(f"{plural(totals.lines - totals.lines_run, 'line')} not run")
    if totals.never_entered:
        parts.append(f"{plural(totals.never_entered, 'function')} never entered")
    if result.adapter_only is not None:
        parts.append("adapter only")
    if missing := sum(source.unmeasured is not None for source in result.coverage):
        parts.append(f"{plural(missing, 'file')} not measured")
    excluded = [plural(totals.excluded, "line")] if totals.excluded else []
    if totals.waived:
        excluded.append(f"{totals.waived:,} {'branch' if totals.waived == 1 else 'branches'}")
    if excluded:
        parts.append(f"{' and '.join(excluded)} excluded")
    return ", ".join(parts)


def uncounted_note(result: Result) -> str:
    later = plural(result.uncounted, "later case")
    return f"the counts leave out {later}, since earlier ones had taken every line and branch"


def file_claim(result: Result, source: SourceFile) -> str:
    return coverage_claim(replace(result, coverage=[source]))


def _branch_share(totals: Totals) -> str:
    if totals.total:
        return f"{percent(totals.taken, totals.total)} of branches"
    if totals.lines:
        return f"no branches, {percent(totals.lines_run, totals.lines)} of lines"
    return "nothing ran"


def why_unmeasured(result: Result) -> str:
    """For a result in which no file has counts."""
    reasons = dict.fromkeys(source.unmeasured for source in result.coverage if source.unmeasured)
    if reasons or result.unmeasured:
        return "; ".join(reasons) or result.unmeasured
    if result.shortfalls or result.unfinished or not result.counts.judged:
        return "the run ended before any code was counted"
    return "the backend names no source files, or --no-coverage was given"


def op_verdict(result: Result, op: OpResult) -> str:
    """One of passed, known, failed and incomplete. Only a whole backend is "certified"."""
    stale = any(entry.stale and entry.op == op.op for entry in result.deviations)
    if op.counts.failed or stale or any(op.op in finding.ops for finding in result.findings):
        return "failed"
    died = any(incident.op == op.op for incident in result.unexplained)
    is_thin = not op.counts.judged or is_mostly_refused(op) or lacks_evidence(op)
    if died or is_thin or op.cut_short:
        return "incomplete"
    return "known" if op.counts.known else "passed"


def is_mostly_refused(op: OpResult) -> bool:
    return op.counts.unsupported > op.counts.judged + op.counts.fell_back


def not_reached(result: Result) -> str:
    """What a limit on the size of a case kept out of the run."""
    if "max-work" not in result.filters:
        return ""
    text = f"cases with more than {int(result.filters['max-work'][0]):,} taps"
    if blocks := max((op.most_blocks for op in result.ops), default=0):
        text += f", and launches of more than {plural(blocks, 'block')}"
    return text


def filtered_out(result: Result, flag: str) -> list[str]:
    """What one flag of `result.filters` kept out of the run."""
    values = result.filters[flag]
    if flag == "only":
        return [f"the cases that do not meet: {condition}" for condition in values]
    if flag == "skip":
        return [f"the cases that meet: {condition}" for condition in values]
    return [not_reached(result) if flag == "max-work" else f"all but {', '.join(values)}"]


def findings_of(result: Result, op: str) -> dict[int, Finding]:
    """By their numbers."""
    return {number: one for number, one in enumerate(result.findings, 1) if op in one.ops}


def op_evidence(result: Result, op: OpResult) -> str:
    """The place on the certificate that shows why an op has its verdict."""
    known = enumerate(known_deviations(result), 1)
    places = [f"finding-{number}" for number in findings_of(result, op.op)]
    places += ["deviations" for entry in result.deviations if entry.stale and entry.op == op.op]
    if op_verdict(result, op) == "known":
        places += [
            f"deviation-{n}"
            for n, one in known
            if any(e.op == op.op and e.cases for e in one.entries)
        ]
    return next(iter(places), op_anchor(op.op))


def out_of_scope(result: Result) -> dict[tuple[str, ...], list[str]]:
    """The ops, by the traits that `supports` rules out for them. Most ops share theirs."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for op in result.ops:
        if op.out_of_scope:
            groups.setdefault(tuple(op.out_of_scope), []).append(op.op)
    return groups


def refusals(result: Result) -> dict[str, dict[str, int]]:
    """The number of refused cases, by reason and then by op."""
    groups: dict[str, dict[str, int]] = {}
    for op in result.ops:
        for reason, count in op.refusals.items():
            groups.setdefault(reason, {})[op.op] = count
    return groups


def replay_command(spec: str, options: Mapping[str, object], *case_ids: str) -> str:
    settings = [word for key, value in options.items() for word in ("--set", f"{key}={value}")]
    backend = ["--exec", spec[5:-1]] if spec.startswith("exec(") else [spec]
    return shlex.join(["poolcert", "replay", *backend, *case_ids, *settings])
