"""Merges results for `poolcert report`, into one for each backend.

A shard is one machine's part of a run that was split over several. In the `_merge_*` functions,
`parts` are the shards' records of the same thing.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from msgspec import structs

from ...reports import case_sets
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
    """Return one result for each backend, with its verdict decided anew if need be.

    Raise ValueError if a backend has several results that are not shards of one run.
    """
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
    """Return the result of the whole run. A missing shard makes it incomplete."""
    shards = sorted(shards, key=lambda shard: shard.shard)
    first = shards[0]
    count = first.shard[1]
    _require_one_run(shards)
    numbers = [shard.shard[0] for shard in shards]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"there are two results for one shard of {first.backend}")
    absent = (number for number in range(1, count + 1) if number not in numbers)
    missing = [f"shard {number}/{count} is missing" for number in itertools.islice(absent, 10)]
    if more := count - len(numbers) - len(missing):
        missing.append(f"{more:,} more shards are missing")
    hashes = _grouped(pair for shard in shards for pair in shard.hashes.items())
    for path, versions in hashes.items():
        if len(set(versions)) > 1:
            raise ValueError(f"the shards ran different versions of {path}")

    files = _grouped((file.path, file) for shard in shards for file in shard.coverage)
    ops = _grouped((op.op, op) for shard in shards for op in shard.ops)
    deviations = _grouped(
        ((entry.witness, entry.conditions), entry) for shard in shards for entry in shard.deviations
    )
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
            if all(name in shard.never_launched for shard in shards)
        ],
        environment=_merge_environments(shards),
        unfinished=any(shard.unfinished for shard in shards),
        unexplained=[incident for shard in shards for incident in shard.unexplained],
        filters={key: names for key, names in first.filters.items() if key != "shard"},
        counts=sum((shard.counts for shard in shards), Counts()),
        findings=_findings_of(shards),
        baseline=None,
        coverage=[_merge_files(parts) for parts in files.values()],
        ops=[_merge_ops(parts) for parts in ops.values()],
        layers=list(map(_merge_layers, zip(*(shard.layers for shard in shards), strict=True))),
        deviations=[
            replace(
                parts[0],
                cases=sum(entry.cases for entry in parts),
                stale=any(entry.stale for entry in parts),
                worse_in=max(entry.worse_in for entry in parts),
            )
            for parts in deviations.values()
        ],
        dtypes=list(dict.fromkeys(name for shard in shards for name in shard.dtypes)),
        layouts=list(dict.fromkeys(name for shard in shards for name in shard.layouts)),
        unjudged=[gap for gap in first.unjudged if all(gap in shard.unjudged for shard in shards)],
        seconds=round(sum(shard.seconds for shard in shards), 2),
    )


# What the shards of one run have in common, by the words that an error uses for it.
_MUST_AGREE: dict[str, Callable[[Result], object]] = {
    "number of shards": lambda result: result.shard[1],
    "limit on cases": lambda result: result.max_cases,
    "model": lambda result: (result.model, [(layer.name, layer.shapes) for layer in result.layers]),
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
    """Raise ValueError if the shards differ in a way that the parts of one run cannot."""
    started = [shard for shard in shards if shard.ops]
    keys = {key for shard in started for key in shard.environment} - _OF_THE_MACHINE
    flags = sorted({flag for shard in shards for flag in shard.flags})
    values: dict[str, list[object]]
    values = {f"--{flag}": [shard.flags.get(flag) for shard in shards] for flag in flags}
    for what, value_of in _MUST_AGREE.items():
        values[f"their {what}"] = [value_of(shard) for shard in shards]
    for what, value_of in _MUST_AGREE_ONCE_STARTED.items():
        values[f"their {what}"] = [value_of(shard) for shard in started]
    for key in sorted(keys):
        values[f"their {key}"] = [shard.environment.get(key) for shard in started]
    for what, by_shard in values.items():
        if any(value != by_shard[0] for value in by_shard):
            raise ValueError(f"the shards of {shards[0].backend} differ in {what}")


def _merge_environments(shards: Sequence[Result]) -> dict[str, str]:
    values = _grouped(pair for shard in shards for pair in shard.environment.items())
    return {str(key): " or ".join(dict.fromkeys(texts)) for key, texts in values.items()}


def _grouped(pairs: Iterable[tuple[object, T]]) -> dict[object, list[T]]:
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return groups


def _findings_of(shards: Sequence[Result]) -> list[Finding]:
    """Return the shards' findings, with those of one bug merged, the worst first."""
    groups: list[list[Finding]] = []
    for finding in itertools.chain.from_iterable(shard.findings for shard in shards):
        for group in groups:
            if any(_is_same(finding, other) for other in group):
                group.append(finding)
                break
        else:
            groups.append([finding])
    bugs_in_op: Counter[str] = Counter()
    for group in groups:
        bugs_in_op.update({op for finding in group for op in finding.ops})
    merged = sorted((_merge_findings(group, bugs_in_op) for group in groups), key=rank)
    return [replace(finding, reproducer=f"findings/{n}.py") for n, finding in enumerate(merged, 1)]


def _is_same(first: Finding, second: Finding) -> bool:
    pairs = itertools.product(first.signatures, second.signatures)
    return first.case_id == second.case_id or any(itertools.starmap(is_same_bug, pairs))


def _merge_findings(parts: Sequence[Finding], bugs_in_op: Counter[str]) -> Finding:
    witnesses = _grouped(
        (witness.op, witness) for finding in parts for witness in finding.witnesses
    )
    signatures = {
        (signature.op, signature.when, signature.symptom): structs.replace(
            signature, is_only=signature.is_only and bugs_in_op[signature.op] == 1
        )
        for finding in parts
        for signature in finding.signatures
    }
    merged = replace(
        parts[0],
        signatures=list(signatures.values()),
        failing=sum(finding.failing for finding in parts),
        layers=list(dict.fromkeys(layer for finding in parts for layer in finding.layers)),
        severity=min(parts, key=rank).severity,
        resembles=0,
        against_baseline=min(finding.against_baseline for finding in parts),  # "new", if any is
        witnesses=[
            replace(
                in_op[0],
                failing=sum(witness.failing for witness in in_op),
                traits=sorted({trait for witness in in_op for trait in witness.traits}),
            )
            for in_op in witnesses.values()
        ],
    )
    is_tested = merged.signatures and not any(signature.is_rough for signature in merged.signatures)
    return with_conditions(merged) if is_tested else merged


def _merge_layers(parts: Sequence[LayerResult]) -> LayerResult:
    worst = min(parts, key=lambda layer: LAYER_STATUSES.index(layer.status))
    refusals = (layer.reason for layer in parts if layer.counts.unsupported)
    return replace(
        worst,
        reason=next(refusals, worst.reason),
        ops=list(dict.fromkeys(op for layer in parts for op in layer.ops)),
        counts=sum((layer.counts for layer in parts), Counts()),
    )


def _merge_ops(parts: Sequence[OpResult]) -> OpResult:
    traits = list(dict.fromkeys(trait for op in parts for trait in op.traits))
    statuses = dict.fromkeys(status for op in parts for status in op.pairs)
    pairs = {status: np.zeros((len(traits), len(traits)), np.int64) for status in statuses}
    for op in parts:
        places = [traits.index(trait) for trait in op.traits]
        for status, table in op.pairs.items():
            pairs[status][np.ix_(places, places)] += table
    return OpResult(
        op=parts[0].op,
        counts=sum((op.counts for op in parts), Counts()),
        traits=traits,
        pairs={status: table.tolist() for status, table in pairs.items()},
        cases=_merged_cases(parts, list(statuses), traits),
        out_of_scope=[trait for trait in parts[0].out_of_scope if trait not in traits],
        limits=parts[0].limits,
        left_out=parts[0].left_out,
        leaves_out_more=parts[0].leaves_out_more,
        not_judged=dict(sum((Counter(op.not_judged) for op in parts), Counter())),
        refusals=dict(sum((Counter(op.refusals) for op in parts), Counter())),
        fallbacks=dict(sum((Counter(op.fallbacks) for op in parts), Counter())),
        fallback_case=next((op.fallback_case for op in parts if op.fallback_case), ""),
        launched=sum(op.launched for op in parts),
        cut_short=any(op.cut_short for op in parts),
        why_cut_short=max(op.why_cut_short for op in parts),
        most_blocks=max(op.most_blocks for op in parts),
    )


def _merged_cases(
    parts: Sequence[OpResult], statuses: Sequence[str], traits: Sequence[str]
) -> dict[str, str]:
    if not all(map(case_sets.is_recorded, parts)):
        return {}
    return {
        status: case_sets.packed(
            (bits for op in parts for bits in case_sets.renumbered(op, status, traits)), traits
        )
        for status in statuses
    }


def _merge_files(parts: Sequence[SourceFile]) -> SourceFile:
    if len({file.sha256 for file in parts}) > 1:
        raise ValueError(f"the shards ran different versions of {parts[0].path}")
    if unmeasured := next((file for file in parts if file.unmeasured), None):
        return unmeasured
    lines = _grouped((line.line, line) for file in parts for line in file.lines)
    merged = sorted(map(_merge_lines, lines.values()), key=lambda line: line.line)
    functions = merged_functions(function for file in parts for function in file.functions)
    return replace(parts[0], lines=merged, functions=functions)


def _merge_lines(parts: Sequence[Line]) -> Line:
    def numbered(line: Line) -> Iterable[tuple[object, Branch]]:
        # One line can have the same condition twice.
        seen: Counter[str] = Counter()
        for branch in line.branches:
            seen[branch.label] += 1
            yield (branch.label, seen[branch.label]), branch

    branches = _grouped(pair for line in parts for pair in numbered(line))
    merged = list(map(_merge_branches, branches.values()))
    return replace(parts[0], count=sum(line.count for line in parts), branches=merged)


def _merge_branches(parts: Sequence[Branch]) -> Branch:
    witnessed = next((branch for branch in parts if branch.case_id), parts[0])
    return replace(witnessed, count=sum(branch.count for branch in parts))
