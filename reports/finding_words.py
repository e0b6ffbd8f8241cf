"""Makes the sentences of a finding from its signatures, which hold what was tested."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from .condition import Compares, Condition, Has, Lacks
from .known_file import entry_text
from .record import Damage, Finding, Signature

_LONGEST_TITLE = 120  # characters; a longer condition stands only in the `when` line
_NEARLY_ALL = 0.8  # of the calls inside a condition, which an argument check would reject
_MOST_SPREAD = (
    0.1  # between the shares of failures in several ops, if one figure is to stand for all
)
# A sign is a way in which wrong values look, such as "zero". For each kind of failure, the headline
# is that of the first sign here which every failing case shows.
_HEADLINES = {
    "value": {
        "misplaced": "the right values land in the wrong places",
        "nan lost": "a NaN is lost",
        "infinity lost": "an infinite result is lost",
        "zero": "outputs are 0",
        "nan": "outputs are NaN",
        "garbage": "outputs are NaN, infinite or huge",
        "not zero": "outputs that should be 0 are not",
        "off by one": "outputs are off by one",
        "near": "outputs are slightly off",
        "sign": "outputs have the wrong sign",
        "low": "outputs are too low",
        "high": "outputs are too high",
        "small": "outputs are too close to 0",
        "large": "outputs are too far from 0",
        "": "wrong values",
    },
    "shape": {
        "more axes": "the output has too many axes",
        "fewer axes": "the output has too few axes",
        "longer": "the output is too large",
        "shorter": "the output is too small",
        "": "the output has the wrong shape",
    },
}
_AXES = {"B": "batch item", "C": "channel", "D": "depth slice", "H": "row", "W": "column"}


class Region(NamedTuple):
    """The stretch of one axis of the output in which all the wrong elements lie."""

    axis: str  # a letter of a layout, "first" or "last"
    part: Literal["first", "last", "from"]
    number: int

    def __str__(self) -> str:
        unit = _AXES.get(self.axis, "position")
        of_axis = "" if self.axis in _AXES else f" of the {self.axis} axis"
        units = unit if self.number == 1 else f"{self.number} {unit}s"
        if self.part == "from":
            return f"(never in the first {units}{of_axis})"
        return f"(only in the {self.part} {units}{of_axis})"


def headline_of(kind: str, signs: Collection[str]) -> str:
    """Return what is wrong with an answer. Empty for a failure that gave none."""
    headlines = _HEADLINES.get(kind, {})
    return next((text for sign, text in headlines.items() if sign in {*signs, ""}), "")


def worded(
    finding: Finding, headline: str, holds: Literal["always", "in part", ""] = ""
) -> Finding:
    """Fill in a finding's sentences. `holds` is for a headline that states a rule of the kernel."""
    conditions = {signature.when for signature in finding.signatures}
    title = f"in some cases, {headline}" if holds == "in part" else headline
    if holds != "always" and len(conditions) == 1 and all(conditions):
        whole = f"{headline} when {conditions.pop()}"
        title = whole if len(whole) <= _LONGEST_TITLE else title
    return with_conditions(replace(finding, title=title))


def worse_text(case_id: str, now: Damage, then: Damage) -> str:
    """Return how a case has got worse since the baseline or the known file was written."""
    if not then.elements:
        return f"{case_id}, which passed before"
    if now.elements > then.elements:
        return f"{case_id}, with {now.elements:,} wrong elements in place of {then.elements:,}"
    return (
        f"{case_id}, with an error of {now.largest_error:.3g} in place of {then.largest_error:.3g}"
    )


def with_conditions(finding: Finding) -> Finding:
    """Fill in the sentences that follow from a finding's signatures."""
    entries = (entry_text(signature, finding.title) for signature in finding.signatures)
    return replace(
        finding,
        conditions=_when(finding.signatures),
        scope_flags=_scope_flags(finding),
        known_entry="\n".join(entries),
    )


def _when(signatures: Sequence[Signature]) -> str:
    """Return the `when` line, or a line for each set of ops that have the same condition."""
    by_op: dict[str, list[Signature]] = {}
    for signature in signatures:
        by_op.setdefault(signature.op, []).append(signature)
    ops_by_text: dict[str, list[str]] = {}
    for op, of_op in by_op.items():
        conditions = dict.fromkeys(signature.when for signature in of_op)
        text = " or ".join(f"with {when}" for when in conditions) if all(conditions) else ""
        if text and all(signature.is_only for signature in of_op):
            text = f"only {text}"
        ops_by_text.setdefault(text, []).append(op)
    if len(ops_by_text) > 1:
        return "\n".join(f"{', '.join(ops)}: {text}" for text, ops in ops_by_text.items() if text)
    text = next(iter(ops_by_text), "")
    shares = [signature.share for signature in signatures if signature.share is not None]
    if not shares or len(shares) < len(signatures) or max(shares) - min(shares) > _MOST_SPREAD:
        return text
    share = sum(shares) / len(shares)
    if not text:
        return "in every case that was judged" if share == 1 else ""
    how_many = "all" if share == 1 else f"about {min(share, 0.99):.0%} of"
    return f"{text}; {how_many if share >= 0.01 else 'few of'} such cases failed"


def _scope_flags(finding: Finding) -> str:
    """Return the flag that leaves out a finding's calls. All its ops must need the same."""
    conditions = {_as_a_scope(signature, finding) for signature in finding.signatures}
    return _flag_against(*conditions) if len(conditions) == 1 and all(conditions) else ""


def _as_a_scope(signature: Signature, finding: Finding) -> Condition:
    """Return the calls that the kernel may not be meant for. Empty if it looks like a plain bug."""
    terms = signature.when.terms
    if finding.kind == "error":  # a check of the arguments raises for every such call
        return signature.when if (signature.share or 1) >= _NEARLY_ALL else Condition()
    if len(terms) == 1 and isinstance(terms[0], Lacks):
        return signature.when
    # To go wrong at some size is a bug, unless the calls are unusual anyway.
    has_sizes = any(isinstance(term, Compares) for term in terms)
    if has_sizes and finding.severity not in ("unusual", "extreme"):
        return Condition()
    return Condition.of(term for term in terms if isinstance(term, Has))


def _flag_against(condition: Condition) -> str:
    """Return the --only or --skip flag that leaves out the cases which meet a condition."""
    match condition.terms:
        case (Lacks(trait),):
            return f"--only {trait}"
        case _:
            return f"--skip {shlex.quote(str(condition))}"
