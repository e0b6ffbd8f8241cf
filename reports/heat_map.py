"""The data for heat_map.js, which shows how the cases with each pair of traits fared."""

from .claims import findings_of
from .record import Finding, OpResult, Result
from .text import visible


def heat_map(result: Result, op: OpResult) -> dict[str, object]:
    """Return an op's traits, its counts for each pair of them, and its findings, for JSON."""
    # The matrices are symmetric, so half of each is enough.
    pairs = {
        outcome: [row[: number + 1] for number, row in enumerate(matrix)]
        for outcome, matrix in op.pairs.items()
    }
    findings = [
        {"number": number, "traits": _traits_seen(finding, op)}
        for number, finding in findings_of(result, op.op).items()
    ]
    return {"traits": list(map(visible, op.traits)), "pairs": pairs, "findings": findings}


def _traits_seen(finding: Finding, op: OpResult) -> list[int]:
    """Return the rows in which a finding has failures. If a stored result does not say, all."""
    seen = {
        trait for witness in finding.witnesses if witness.op == op.op for trait in witness.traits
    }
    return [row for row, trait in enumerate(op.traits) if trait in seen or not seen]
