"""What "the same bug" means. Triage, baselines, known deviations and shards all ask here."""

import itertools

from ...reports.record import Damage, Signature, Symptom
from ..execution.judge import Failure
from ..execution.symptoms import LEAK, Symptoms
from ..ops.case import Case
from ..ops.conditions import meets
from .failures import Failed

# An error may grow by this factor before it counts as worse. Another compiler or another order of
# summation moves it a little.
_SLACK = 1.25
_MUCH_SMALLER = 10  # an error has to shrink by this factor to show a fix


def covers(signature: Signature, failed: Failed) -> bool:
    """Whether a failure lies inside the bug's condition, and has its symptom."""
    return may_cause(signature, failed) and not missing_signs(signature.symptom, failed)


def may_cause(signature: Signature, failed: Failed) -> bool:
    """As `covers`, but whatever the wrong values look like."""
    symptom = signature.symptom
    failure = failed.failure
    return (
        failed.case.op == signature.op
        and (not symptom.kinds or failure.kind in symptom.kinds)
        and (
            failure.kind != "error" or any(text in failure.gist for text in symptom.errors or [""])
        )
        and (LEAK in symptom.signs) == (LEAK in failure.symptoms)
        and meets(failed.case, signature.when)
    )


def missing_signs(symptom: Symptom, failed: Failed) -> Symptoms:
    """Return the signs of a bug that this failure would show if it were that bug's, and lacks."""
    if failed.is_blurred or not failed.is_answered:
        return frozenset()
    # In a long sum, small errors add up to a large one.
    excused = {"near"} if "large_window" in failed.case.traits else set()
    return frozenset(symptom.signs) - failed.failure.symptoms - excused


def is_same_bug(first: Signature, second: Signature) -> bool:
    """Whether two runs of one backend describe one bug: either covers the other's witness."""
    if first.op != second.op or (first.place and second.place and first.place != second.place):
        return False
    directions = [_covers_witness(first, second), _covers_witness(second, first)]
    # A bug without a condition covers every witness, which says nothing.
    return any(directions) if first.when and second.when else all(directions)


def _covers_witness(signature: Signature, other: Signature) -> bool:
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
    """Whether a part of the bug was fixed. An index that is only nearer is no less wrong."""
    has_fewer = now.elements * _SLACK < then.elements
    return has_fewer or now.largest_error * _MUCH_SMALLER < then.largest_error


def is_fatal(signature: Signature) -> bool:
    """Whether a case inside its condition may cost a worker."""
    return not {"crash", "timeout"}.isdisjoint(signature.symptom.kinds)


def always_kills(signature: Signature) -> bool:
    """Whether it is fatal, and no case inside its condition is known to pass."""
    passed = (Case.from_id(case) for case, then in signature.cases.items() if not then.elements)
    return is_fatal(signature) and not any(meets(case, signature.when) for case in passed)


def shows_in_one_call(signature: Signature) -> bool:
    return "state" not in signature.symptom.kinds and LEAK not in signature.symptom.signs
