"""What must hold in a stored result, beyond the types of its keys."""

import zlib
from collections.abc import Iterator
from dataclasses import astuple

from .case_sets import unpacked
from .fallbacks import lacks_evidence
from .record import Counts, OpResult, Result


def contradictions(result: Result) -> Iterator[str]:
    """Yield each way in which a stored result contradicts itself, as an edited file may."""
    shard = result.shard
    if shard and not (len(shard) == 2 and 1 <= shard[0] <= shard[1]):
        yield f"its shard is {shard}, and must be [I, N] with I from 1 to N"
    if any(
        min(astuple(counts)) < 0 for counts in (result.counts, *(op.counts for op in result.ops))
    ):
        yield "a count is negative"
    if result.verdict == "certified":
        yield from (f"its verdict is certified, beside {what}" for what in _against_a_pass(result))
    if sum((op.counts for op in result.ops), Counts()).failed > result.counts.failed:
        yield "its ops have more failures than it counts"
    for op in result.ops:
        if any({len(table), *map(len, table)} != {len(op.traits)} for table in op.pairs.values()):
            yield f"the pairs of {op.op} do not match its traits"
        if op.cases and not _has_its_counts(op):
            yield f"the cases of {op.op} do not match its counts"


def _has_its_counts(op: OpResult) -> bool:
    try:
        sizes = {status: len(unpacked(text, op.traits)) for status, text in op.cases.items()}
        return Counts(**sizes) == op.counts
    except (ValueError, TypeError, zlib.error):
        return False


def _against_a_pass(result: Result) -> Iterator[str]:
    """Yield each thing in a result that rules out the verdict "certified"."""
    signs = {
        f"{result.counts.failed:,} failures": result.counts.failed,
        "findings": result.findings,
        "a stale known deviation": any(entry.stale for entry in result.deviations),
        "no judged case": not (result.counts.judged or result.shard),
        "reasons against it": result.reasons or (result.unjudged and not result.shard),
        "a run that fell short": result.shortfalls or result.unfinished or result.unavailable,
        "an op that its kernel did not answer": not result.shard
        and any(map(lacks_evidence, result.ops)),
        "a death or a hang": result.unexplained,
        "sources that changed": result.changed,
    }
    return (what for what, holds in signs.items() if holds)
