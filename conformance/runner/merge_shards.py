"""`poolcert report`: one result for each backend, from whole runs and from shards."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from msgspec import structs

from ...reports.finding_words import with_conditions
from ...reports.record import (
    EMULATION,
    LAYER_STATUSES,
    Branch,
    Counts,
    Finding,
    LayerResult,
    Line,
    OpResult,
    Result,
    SourceFile,
)
from ...reports.totals import merged_functions
from ..diagnosis.severity import rank
from ..diagnosis.signatures import is_same_bug
from .verdict import decide

T = TypeVar("T")


def merge(results: Iterable[Result], fail_under: float | None = None) -> list[Result]:
    """Raises ValueError for results of one backend that are not shards of one run."""
    merged = []
    for name, parts in _grouped((result.backend, result) for result in results).items():
        distinct = [part for number, part in enumerate(parts) if part not in parts[:number]]
        if all(part.shard for part in distinct):
            result = _merge_shards(distinct)
        elif len(distinct) > 1:
            raise ValueError(f"there are {len(distinct)} results for {name} that are not shards")
        else:
            result = distinct[0]
        if fail_under is not None:
            result.fail_under = fail_under
        if fail_under is not None or distinct[0].shard:
            decide(result)
        merged.append(result)
    return merged


def _merge_shards(shards: Sequence[Result]) -> Result:
    shards = sorted(shards, key=lambda shard: shard.shard)
    first, count = shards[0], shards[0].shard[1]
    _require_one_run(shards)
    numbers = [shard.shard[0] for shard in shards]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"there are two results for one shard of {first.backend}")
    absent = (number for number in range(1, count + 1) if number not in numbers)
    missing = [f"shard {number}/{count} is missing" for number in itertools.islice(absent, 10)]
    if more := count - len(numbers) - len(missing):
        missing.append(f"{more:,} more shards are missing")
    hashes = _grouped(pair for shard in shards for pair in shard.hashes.items())
    for path in (path for path, versions in hashes.items() if len(set(versions)) > 1):
        raise ValueError(f"the shards ran different versions of {path}")

    files = _grouped((file.path, file) for shard in shards for file in shard.coverage)
    ops = _grouped((op.op, op) for shard in shards for op in shard.ops)
    deviations = _grouped(((d.witness, d.conditions), d) for s in shards for d in s.deviations)
    shortfalls = [*missing, *dict.fromkeys(why for shard in shards for why in shard.shortfalls)]
    return replace(
        first,
        shortfalls=shortfalls,
        uncounted=sum(shard.uncounted for shard in shards),
        searched=sum(shard.searched for shard in shards),
        shard=[],
        hashes={path: sha for shard in shards for path, sha in shard.hashes.items()},
        changed=sorted({path for shard in shards for path in shard.changed}),
        never_launched=[
            name
            for name in first.never_launched
            if all(name in one.never_launched for one in shards)
        ],
        environment=_merge_environments(shards),
        unfinished=any(shard.unfinished for shard in shards),
        unexplained=[incident for shard in shards for incident in shard.unexplained],
        filters={key: names for key, names in first.filters.items() if key != "shard"},
        counts=sum((shard.counts for shard in shards), Counts()),
        findings=_findings_of(shards),
        baseline=None,
        coverage=[_merge_files(same) for same in files.values()],
        ops=[_merge_ops(same) for same in ops.values()],
        layers=list(map(_merge_layers, zip(*(shard.layers for shard in shards), strict=True))),
        deviations=[
            replace(
                same[0],
                cases=sum(entry.cases for entry in same),
                stale=any(entry.stale for entry in same),
                worse_in=max(entry.worse_in for entry in same),
            )
            for same in deviations.values()
        ],
        dtypes=list(dict.fromkeys(name for shard in shards for name in shard.dtypes)),
        layouts=list(dict.fromkeys(name for shard in shards for name in shard.layouts)),
        unjudged=[gap for gap in first.unjudged if all(gap in s.unjudged for s in shards)],
        seconds=round(sum(shard.seconds for shard in shards), 2),
    )


_MUST_AGREE: dict[str, Callable[[Result], object]] = {
    "number of shards": lambda result: result.shard[1],
    "limit on cases": lambda result: result.max_cases,
    "model": lambda result: (result.model, [(one.name, one.shapes) for one in result.layers]),
    "options": lambda result: result.options,
}
# A shard that ended before its backend had loaded has none of these, and says why itself.
_MUST_AGREE_ONCE_STARTED: dict[str, Callable[[Result], object]] = {
    "ops": lambda result: [op.op for op in result.ops],
    "dtypes, layouts or views": lambda result: result.absent,
    "profiles": lambda result: result.profiles,
    "known deviations": lambda result: [(d.op, d.conditions, d.witness) for d in result.deviations],
    "backend": lambda result: result.spec,
}
# The keys of an environment that describe the machine or what was seen on it, not the settings.
_OF_THE_MACHINE = {"python", "platform", "device", "renderer", "opengl", "alignment", EMULATION}


def _require_one_run(shards: Sequence[Result]) -> None:
    started = [shard for shard in shards if shard.ops]
    keys = {key for shard in started for key in shard.environment} - _OF_THE_MACHINE
    flags = sorted({flag for shard in shards for flag in shard.flags})
    values: dict[str, list[object]]
    values = {f"--{flag}": [shard.flags.get(flag) for shard in shards] for flag in flags}
    values |= {
        f"their {what}": [value_of(one) for one in shards] for what, value_of in _MUST_AGREE.items()
    }
    for what, value_of in _MUST_AGREE_ONCE_STARTED.items():
        values[f"their {what}"] = [value_of(shard) for shard in started]
    for key in sorted(keys):
        values[f"their {key}"] = [shard.environment.get(key) for shard in started]
    for what, some in values.items():
        if any(value != some[0] for value in some):
            raise ValueError(f"the shards of {shards[0].backend} differ in {what}")


def _merge_environments(shards: Sequence[Result]) -> dict[str, str]:
    values = _grouped(pair for shard in shards for pair in shard.environment.items())
    return {str(key): " or ".join(dict.fromkeys(some)) for key, some in values.items()}


def _grouped(pairs: Iterable[tuple[object, T]]) -> dict[object, list[T]]:
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return groups


def _findings_of(shards: Sequence[Result]) -> list[Finding]:
    groups: list[list[Finding]] = []
    for finding in (one for shard in shards for one in shard.findings):
        same = next((group for group in groups if any(_is_same(finding, one) for one in group)), [])
        groups += [] if same else [same]
        same.append(finding)
    findings_in = Counter(op for group in groups for op in {op for one in group for op in one.ops})
    merged = sorted((_merge_findings(group, findings_in) for group in groups), key=rank)
    return [replace(one, reproducer=f"findings/{n}.py") for n, one in enumerate(merged, 1)]


def _is_same(first: Finding, second: Finding) -> bool:
    pairs = itertools.product(first.signatures, second.signatures)
    return first.case_id == second.case_id or any(itertools.starmap(is_same_bug, pairs))


def _merge_findings(same: Sequence[Finding], findings_in: Counter[str]) -> Finding:
    witnesses = _grouped((one.op, one) for finding in same for one in finding.witnesses)
    signatures = {
        (own.op, own.when, own.symptom): structs.replace(
            own, is_only=own.is_only and findings_in[own.op] == 1
        )
        for finding in same
        for own in finding.signatures
    }
    merged = replace(
        same[0],
        signatures=list(signatures.values()),
        failing=sum(finding.failing for finding in same),
        layers=list(dict.fromkeys(layer for finding in same for layer in finding.layers)),
        severity=min(same, key=rank).severity,
        resembles=0,
        against_baseline=min(finding.against_baseline for finding in same),  # "new", if any is
        witnesses=[
            replace(
                own[0],
                failing=sum(one.failing for one in own),
                traits=sorted({trait for one in own for trait in one.traits}),
            )
            for own in witnesses.values()
        ],
    )
    is_tested = merged.signatures and not any(own.is_rough for own in merged.signatures)
    return with_conditions(merged) if is_tested else merged


def _merge_layers(same: Sequence[LayerResult]) -> LayerResult:
    worst = min(same, key=lambda layer: LAYER_STATUSES.index(layer.status))
    refusals = (layer.reason for layer in same if layer.counts.unsupported)
    return replace(
        worst,
        reason=next(refusals, worst.reason),
        ops=list(dict.fromkeys(op for layer in same for op in layer.ops)),
        counts=sum((layer.counts for layer in same), Counts()),
    )


def _merge_ops(same: Sequence[OpResult]) -> OpResult:
    traits = list(dict.fromkeys(trait for op in same for trait in op.traits))
    statuses = dict.fromkeys(status for op in same for status in op.pairs)
    pairs = {status: np.zeros((len(traits), len(traits)), np.int64) for status in statuses}
    for op in same:
        places = [traits.index(trait) for trait in op.traits]
        for status, table in op.pairs.items():
            pairs[status][np.ix_(places, places)] += table
    return OpResult(
        op=same[0].op,
        counts=sum((op.counts for op in same), Counts()),
        traits=traits,
        pairs={status: table.tolist() for status, table in pairs.items()},
        out_of_scope=[trait for trait in same[0].out_of_scope if trait not in traits],
        limits=same[0].limits,
        left_out=same[0].left_out,
        leaves_out_more=same[0].leaves_out_more,
        refusals=dict(sum((Counter(op.refusals) for op in same), Counter())),
        fallbacks=dict(sum((Counter(op.fallbacks) for op in same), Counter())),
        fallback_case=next((op.fallback_case for op in same if op.fallback_case), ""),
        launched=sum(op.launched for op in same),
        cut_short=any(op.cut_short for op in same),
        why_cut_short=max(op.why_cut_short for op in same),
        most_blocks=max(op.most_blocks for op in same),
    )


def _merge_files(same: Sequence[SourceFile]) -> SourceFile:
    if len({file.sha256 for file in same}) > 1:
        raise ValueError(f"the shards ran different versions of {same[0].path}")
    if unmeasured := next((file for file in same if file.unmeasured), None):
        return unmeasured
    lines = _grouped((line.line, line) for file in same for line in file.lines)
    merged = sorted(map(_merge_lines, lines.values()), key=lambda line: line.line)
    functions = merged_functions(function for file in same for function in file.functions)
    return replace(same[0], lines=merged, functions=functions)


def _merge_lines(same: Sequence[Line]) -> Line:
    def numbered(line: Line) -> Iterable[tuple[object, Branch]]:
        # One line can have the same condition twice.
        seen: Counter[str] = Counter()
        for branch in line.branches:
            seen[branch.label] += 1
            yield (branch.label, seen[branch.label]), branch

    branches = _grouped(pair for line in same for pair in numbered(line))
    merged = list(map(_merge_branches, branches.values()))
    return replace(same[0], count=sum(line.count for line in same), branches=merged)


def _merge_branches(same: Sequence[Branch]) -> Branch:
    witnessed = next((one for one in same if one.case_id), same[0])
    return replace(witnessed, count=sum(one.count for one in same))
