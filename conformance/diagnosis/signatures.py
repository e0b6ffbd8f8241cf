"""Defines "the same bug" for triage, baselines, known deviations and the merging of shards.

A signature describes one bug in one op: a condition on cases (`when`), a symptom, and a witness,
which is a case that fails. A sign is a property of a wrong answer, such as "zero".
"""

import itertools

from ...reports.record import Damage, Signature, Symptom
from ..execution.failure import Failure
from ..execution.symptoms import LEAK, Symptoms
from ..ops.case import Case
from ..ops.conditions import meets
from .failures import Failed

# An error may grow by this factor before it counts as worse. Another compiler or another order of
# summation moves it a little.
_SLACK = 1.25
_MUCH_SMALLER = 10  # an error has to shrink by this factor to show a fix


def covers(signature: Signature, failed: Failed) -> bool:
    """Return whether a failure lies inside the bug's condition, and has its symptom."""
    return may_cause(signature, failed) and not missing_signs(signature.symptom, failed)


def may_cause(signature: Signature, failed: Failed) -> bool:
    """Return whether a failure fits the bug in all but what its wrong values look like."""
    symptom = signature.symptom
    failure = failed.failure
    if failed.case.op != signature.op or (symptom.kinds and failure.kind not in symptom.kinds):
        return False
    if failure.kind == "error" and not any(
        text in failure.stable_message for text in symptom.errors or [""]
    ):
        return False
    if (LEAK in symptom.signs) != (LEAK in failure.symptoms):
        return False
    return meets(failed.case, signature.when)


def missing_signs(symptom: Symptom, failed: Failed) -> Symptoms:
    """Return the bug's signs that this failure lacks, or none if its signs cannot be trusted."""
    if failed.is_blurred or not failed.is_answered:
        return frozenset()
    # In a long sum, small errors add up to a large one.
    excused = {"near"} if "large_window" in failed.case.traits else set()
    return frozenset(symptom.signs) - failed.failure.symptoms - excused


def is_same_bug(first: Signature, second: Signature) -> bool:
    """Return whether two runs' signatures describe one bug: either covers the other's witness."""
    if first.op != second.op or (first.place and second.place and first.place != second.place):
        return False
    directions = [_covers_witness(first, second), _covers_witness(second, first)]
    # A bug without a condition covers every witness, which says nothing.
    return any(directions) if first.when and second.when else all(directions)


def _covers_witness(signature: Signature, other: Signature) -> bool:
    """Return whether `signature` would cover the failure of `other`'s witness."""
    signs = frozenset(other.symptom.signs)
    pairs = itertools.product(other.symptom.kinds, other.symptom.errors or [""])
    failures = (Failure(kind, error, symptoms=signs) for kind, error in pairs)
    try:
        witness = Case.from_id(other.witness)
    except ValueError:  # its op comes with an adapter, which `poolcert report` does not load
        return (signature.when, signature.symptom) == (other.when, other.symptom)
    return any(may_cause(signature, Failed(witness, failure)) for failure in failures)


def is_worse(now: Damage, then: Damage) -> bool:
    return now.elements > then.elements * _SLACK or now.largest_error / _SLACK > then.largest_error


def is_better(now: Damage, then: Damage) -> bool:
    """Return whether a part of the bug was fixed. An index that is only nearer is still wrong."""
    has_fewer = now.elements * _SLACK < then.elements
    return has_fewer or now.largest_error * _MUCH_SMALLER < then.largest_error


def is_fatal(signature: Signature) -> bool:
    """Return whether a case inside the bug's condition may crash or hang a worker."""
    return not {"crash", "timeout"}.isdisjoint(signature.symptom.kinds)


def always_kills(signature: Signature) -> bool:
    """Return whether the bug is fatal, and no case inside its condition is known to pass."""
    passed = (Case.from_id(case) for case, damage in signature.cases.items() if not damage.elements)
    return is_fatal(signature) and not any(meets(case, signature.when) for case in passed)


def shows_in_one_call(signature: Signature) -> bool:
    """Return whether one call can show the bug, unlike a leak or spoiled state."""
    return "state" not in signature.symptom.kinds and LEAK not in signature.symptom.signs
