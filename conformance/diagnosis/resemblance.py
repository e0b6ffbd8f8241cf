"""Estimates the odds that two causes are one bug, where no rule of `merging` decides.

The estimate is a logistic regression on `Signs`. A knob is a named setting from which a case is
built, and a cure is a change of one knob that makes a cause's shrunk case pass.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Set as AbstractSet
from statistics import fmean, mode
from typing import NamedTuple

from ..ops.conditions import meets
from .cause import Cause

Shares = dict[object, float]

_ENOUGH_TO_EXPLAIN = 6  # failures; fewer may fit an explanation by chance


class Signs(NamedTuple):
    """The features of a pair of causes. Each lies between -1 and 2, however many cases ran."""

    same_symptoms: float
    same_needs: float  # the traits that shrinking could not remove
    same_terms: float  # of their triggers
    explanations_agree: float
    opposite_cures: float  # a change that mends one leaves the other failing
    size_gap: float  # between the shrunk cases
    other_op: float


# In log odds. `nox -s power -- --only weights` fits them to the catalogue: see docs/power.md.
_PRIOR = -2.0
_WEIGHTS = Signs(
    same_symptoms=5.2,
    same_needs=3.5,
    same_terms=3.6,
    explanations_agree=2.3,
    opposite_cures=-1.7,
    size_gap=-1.3,
    other_op=-1.7,
)


class Profiled(NamedTuple):
    """A cause, with the statistics that are computed once for all its comparisons."""

    cause: Cause
    cures: Shares  # for each change of a knob, the share of the cases that passed
    symptoms: Shares  # the share of its failures that show each

    @classmethod
    def of(cls, cause: Cause) -> "Profiled":
        failing = [cause.shrunk, *cause.members]
        counts = Counter(symptom for failed in failing for symptom in failed.failure.symptoms)
        return cls(cause, _cures(cause), {name: n / len(failing) for name, n in counts.items()})


def log_odds(signs: Signs) -> float:
    return _PRIOR + sum(weight * sign for weight, sign in zip(_WEIGHTS, signs, strict=True))


def signs_of(ours: Profiled, theirs: Profiled) -> Signs:
    first = ours.cause
    second = theirs.cause
    sizes = [math.log((cause.root or cause.case).size + 8) for cause in (first, second)]
    steps = ours.cures.keys() & theirs.cures.keys()
    opposite = sum(abs(ours.cures[step] - theirs.cures[step]) > 0.8 for step in steps)
    names = ours.symptoms | theirs.symptoms
    shares = [(ours.symptoms.get(name, 0), theirs.symptoms.get(name, 0)) for name in names]
    return Signs(
        same_symptoms=_ratio(math.fsum(map(min, shares)), math.fsum(map(max, shares))),
        same_needs=_overlap(
            set(map(_trait_group, first.needs)), set(map(_trait_group, second.needs))
        ),
        same_terms=_overlap(set(first.trigger.terms), set(second.trigger.terms)),
        explanations_agree=_agreement(first, second),
        opposite_cures=min(opposite / 4, 1),
        size_gap=min(abs(sizes[0] - sizes[1]), 2),
        other_op=first.case.op != second.case.op,
    )


def _cures(cause: Cause) -> Shares:
    """Return, for each change of one knob, the share of such nearby cases that passed.

    A change is an option with its new value, or a number with whether it went up.
    """
    nearby = [(failed.case.knobs(), False) for failed in cause.nearby.failing]
    nearby += [(case.knobs(), True) for case in cause.nearby.passing]
    start = cause.case.knobs()
    numeric_knobs = cause.case.family.floors
    # The shrunk case may list its values, so take the pattern that most nearby cases have.
    start["pattern"] = mode([*(knobs["pattern"] for knobs, _ in nearby), start["pattern"]])
    del start["seed"]
    outcomes: dict[object, list[bool]] = defaultdict(list)
    for knobs, passed in nearby:
        changed = [name for name in start if knobs.get(name) != start[name]]
        if len(changed) == 1 and (name := changed[0]) in numeric_knobs:
            outcomes[name, _total(knobs[name]) >= _total(start[name])].append(passed)
        elif len(changed) == 1:
            outcomes[name, knobs.get(name)].append(passed)
    if outcomes:
        # The shrunk case itself shows that its own options cure nothing.
        for name in start.keys() - {*numeric_knobs, "pattern"}:
            outcomes[name, start[name]].append(False)
    return {step: fmean(passed) for step, passed in outcomes.items()}


def _total(knob: int | tuple[int, ...]) -> int:
    return sum(knob) if isinstance(knob, tuple) else knob


def _trait_group(trait: str) -> str:
    """Return one name for traits that a bug seldom tells apart, such as `inf` and `neg_inf`."""
    return {"neg_inf": "inf", "overhang": "padded"}.get(trait, re.sub("^[ab]_", "", trait))


def _agreement(first: Cause, second: Cause) -> int:
    """Return 1 if the causes' explanations speak for one bug, -1 if against, and otherwise 0."""
    same_op = first.case.op == second.case.op
    if _is_explained(first) and _is_explained(second):
        either = (
            first.explanation in second.explanations or second.explanation in first.explanations
        )
        return 1 if either and same_op else -1
    # An unexplained cause outside the explained one's trigger is likely to be another bug.
    explained, rest = (first, second) if _is_explained(first) else (second, first)
    if same_op and _is_explained(explained) and not meets(rest.case, explained.trigger):
        return -1
    return 0


def _is_explained(cause: Cause) -> bool:
    return bool(cause.telling_key) and len(cause.members) >= _ENOUGH_TO_EXPLAIN


def _overlap(ours: AbstractSet[object], theirs: AbstractSet[object]) -> float:
    return _ratio(len(ours & theirs), len(ours | theirs))


def _ratio(part: float, whole: float) -> float:
    """Return `part / whole`, smoothed so that 0 of 0 is a half."""
    return (part + 0.05) / (whole + 0.1)
