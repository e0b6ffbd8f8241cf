"""What works where: how each backend fared on the cases of one op that have some traits.

`poolcert query` prints the answer. The page works it out in the browser by the same rules, which
are in templates/works.js.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from . import claims, finding_text, layout
from .case_sets import counts_meeting, is_recorded
from .condition import Condition, Has
from .record import Counts, Finding, OpResult, Result

# What the page and the terminal call each field of Counts.
STATUSES = {
    "passed": "passed",
    "failed": "failed",
    "known": "excused",
    "unsupported": "refused",
    "fell_back": "fell back",
    "over_limit": "not judged",
}


class Answer(NamedTuple):
    backend: str
    counts: Counts
    word: str  # the counts in a word
    findings: list[int]  # the numbers of those that such cases may show


def answer(result: Result, op_name: str, condition: Condition) -> Answer:
    """Return how a backend fared on the op's cases that meet a condition of traits."""
    op = next((op for op in result.ops if op.op == op_name), OpResult(op_name))
    if not is_recorded(op):
        return Answer(result.backend, Counts(), "not recorded", [])
    counts = counts_meeting(op, condition)
    wanted = [term.traits for term in condition.terms if isinstance(term, Has)]
    findings = [
        number
        for number, finding in claims.findings_of(result, op_name).items()
        if counts.failed and all(set(traits) & _failing_traits(finding, op) for traits in wanted)
    ]
    return Answer(result.backend, counts, _in_a_word(counts), findings)


def _in_a_word(counts: Counts) -> str:
    """Return the most telling status that any case has. Beside refusals, a pass is only partial."""
    if counts.failed or counts.known:
        return "failed" if counts.failed else "excused"
    if counts.passed:
        return "passed in part" if counts.unsupported or counts.fell_back else "passed"
    return next((word for status, word in STATUSES.items() if getattr(counts, status)), "not tried")


def _failing_traits(finding: Finding, op: OpResult) -> set[str]:
    """Return the traits that any of a finding's failing cases may have in this op."""
    seen = {
        trait for witness in finding.witnesses if witness.op == op.op for trait in witness.traits
    }
    return seen or set(op.traits)


def page_data(results: Sequence[Result]) -> dict[str, Any]:
    """Return all that the page's script needs, as JSON values."""
    meanings = {name: text for result in results for name, text in result.meanings.items()}
    traits = {trait for result in results for op in result.ops for trait in op.traits}
    return {
        "statuses": list(STATUSES.items()),
        "dtypes": list(
            dict.fromkeys(
                name
                for result in results
                for name in (*result.dtypes, *result.absent.get("dtypes", ()))
            )
        ),
        "meanings": {name: text for name, text in meanings.items() if name in traits},
        "backends": [
            {
                "name": result.backend,
                "page": f"{quote(layout.folder_name(result.backend))}/{layout.INDEX}",
                "ops": list(_ops_data(result)),
            }
            for result in results
        ],
    }


def _ops_data(result: Result) -> Iterator[dict[str, Any]]:
    for op in result.ops:
        findings = [
            {
                "number": number,
                "title": finding_text.title(finding)[:140],
                "traits": sorted(_failing_traits(finding, op)),
            }
            for number, finding in claims.findings_of(result, op.op).items()
        ]
        yield {
            "name": op.op,
            "traits": op.traits,
            "ruledOut": op.out_of_scope,
            "cases": op.cases if is_recorded(op) else None,
            "findings": findings,
        }
