"""The odds that two causes are one bug, where nothing says so for certain."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from statistics import fmean, mode
from typing import NamedTuple

from .cause import Cause
from .conditions import conditions_of
from .measures import Seen, Table
from .op_results import OpResults
from .trigger import Trigger

Shares = dict[object, float]

_ENOUGH_TO_EXPLAIN, _ENOUGH_PROBES = 6, 25
_MOST_OPPOSITE = 4
_MOST_SIZE_GAP = 2  # as a logarithm
_LEAST_ODD_NUMBER = 100


class Signs(NamedTuple):
    """What speaks for one bug or against it. Most run from 0 to 1."""

    same_cures: float
    opposite_cures: float
    same_symptoms_nearby: float
    same_symptoms_afar: float
    same_value: float
    same_odd_value: float
    same_needs: float
    conditions_met: float
    explanations_agree: float
    size_gap: float
    passes_between: float
    sharpest_trigger: float
    hardly_probed: float


# In log odds, rounded from a logistic fit to the catalogue: see docs/power.md.
_PRIOR = -2.65
_WEIGHTS = Signs(
    same_cures=2.7,
    opposite_cures=-0.35,
    same_symptoms_nearby=2.0,
    same_symptoms_afar=2.4,
    same_value=0.8,
    same_odd_value=1.7,
    same_needs=2.7,
    conditions_met=1.7,
    explanations_agree=1.1,
    size_gap=-1.6,
    passes_between=-0.6,
    sharpest_trigger=-2.1,
    hardly_probed=1.6,
)


class Resemblance:
    def __init__(self, by_op: Mapping[str, OpResults]) -> None:
        self._passing = cache(lambda op: by_op[op].evidence([]).table)
        self._cures, self._sharpness = cache(_cures), cache(self._share_failing)
        self._nearby = cache(lambda cause: _symptoms([cause.shrunk, *cause.probes.failing]))
        self._afar = cache(
            lambda cause: _symptoms([cause.shrunk, *(m.seen for m in cause.members)])
        )

    def log_odds(self, one: Cause, other: Cause) -> float:
        pairs = zip(_WEIGHTS, self.signs(one, other), strict=True)
        return _PRIOR + sum(weight * sign for weight, sign in pairs)

    def signs(self, one: Cause, other: Cause) -> Signs:
        ours, theirs = self._cures(one), self._cures(other)
        tables = [self._passing(op) for op in dict.fromkeys((one.case.op, other.case.op))]
        sizes = [math.log(cause.root.size + 8) for cause in (one, other)]
        value = _shared_value(one, other)
        steps = [step for step in ours if step in theirs]
        # A crash has no probes, and the same stray access may as well give a wrong value.
        meets = _meets(one, other) or _meets(other, one)
        needs = [set(map(_kin, cause.needs)) for cause in (one, other)]
        return Signs(
            same_cures=_overlap(ours, theirs, steps) if ours and theirs else meets,
            opposite_cures=min(sum(abs(ours[s] - theirs[s]) > 0.8 for s in steps), _MOST_OPPOSITE),
            same_symptoms_nearby=_alike(self._nearby(one), self._nearby(other)),
            same_symptoms_afar=_alike(self._afar(one), self._afar(other)),
            same_value=value is not None,
            same_odd_value=value is not None and _is_odd(value),
            same_needs=_ratio(len(needs[0] & needs[1]), len(needs[0] | needs[1])),
            conditions_met=fmean((_share_met(one, other), _share_met(other, one))),
            explanations_agree=_agreement(one, other),
            size_gap=min(abs(sizes[0] - sizes[1]), _MOST_SIZE_GAP),
            passes_between=fmean(_passes_between(one, other, table) for table in tables),
            sharpest_trigger=max(self._sharpness(one), self._sharpness(other)),
            hardly_probed=min(len(cause.probes.table) for cause in (one, other)) < _ENOUGH_PROBES,
        )

    def _share_failing(self, cause: Cause) -> float:
        """A trigger inside which all cases fail is likely to be the whole of its bug."""
        passed = int(cause.trigger.covers(self._passing(cause.case.op)).sum())
        return len(cause.members) / (len(cause.members) + passed + 3)


def _cures(cause: Cause) -> Shares:
    """For each option, and each number turned up or down: the share of such probes that passed."""
    probes = [(seen.case.knobs(), False) for seen in cause.probes.failing]
    probes += [(seen.case.knobs(), True) for seen in cause.probes.passing]
    start, numbers = cause.case.knobs(), cause.case.family.floors
    # Probes keep the pattern that they started from, which the shrunk values do not tell.
    start["pattern"] = mode([*(knobs["pattern"] for knobs, _ in probes), start["pattern"]])
    del start["seed"]
    outcomes: dict[object, list[bool]] = defaultdict(list)
    for knobs, passed in probes:
        changed = [name for name in start if knobs[name] != start[name]]
        for name in changed if len(changed) == 1 else ():
            to = _total(knobs[name]) >= _total(start[name]) if name in numbers else knobs[name]
            outcomes[name, to].append(passed)
    for name in start if outcomes else ():
        if name not in (*numbers, "pattern"):
            outcomes[name, start[name]].append(False)
    return {step: fmean(passed) for step, passed in outcomes.items()}


def _total(knob: int | tuple[int, ...]) -> int:
    return sum(knob) if isinstance(knob, tuple) else knob


def _kin(trait: str) -> str:
    """One bug often shows for either operand, either infinity, and any cell outside the input."""
    return {"neg_inf": "inf", "overhang": "padded"}.get(trait, re.sub("^[ab]_", "", trait))


def _symptoms(failing: list[Seen]) -> Shares:
    counts = Counter(symptom for seen in failing for symptom in sorted(seen.symptoms))
    return {symptom: count / len(failing) for symptom, count in counts.items()}


def _shared_value(one: Cause, other: Cause) -> float | None:
    """The magnitude of the first wrong element, if both shrunk cases give it."""
    values = [cause.failure and cause.failure.got for cause in (one, other)]
    ours, theirs = (None if value is None else abs(value) for value in values)
    return ours if repr(ours) == repr(theirs) else None


def _is_odd(value: float) -> bool:
    """Whether two bugs are unlikely to give it by chance."""
    return math.isfinite(value) and (value >= _LEAST_ODD_NUMBER or not (2 * value).is_integer())


def _meets(one: Cause, other: Cause) -> bool:
    """Whether one's shrunk case has what sets the other off."""
    return bool(other.trigger.conditions) and other.trigger.holds_for(one.shrunk)


def _share_met(one: Cause, other: Cause) -> float:
    """Of the conditions that the other needs, by one's shrunk case."""
    met = [condition.holds_for(one.shrunk) for condition in other.trigger.needed.conditions]
    return _ratio(sum(met), len(met))


def _agreement(one: Cause, other: Cause) -> int:
    """1 if their explanations speak for one bug, and -1 if against."""
    same_op = one.case.op == other.case.op
    if _is_explained(one) and _is_explained(other):
        pairs = ((one, other), (other, one))
        either = any(a.finding.explanation_key in b.explanations for a, b in pairs)
        return 1 if either and same_op else -1
    # What an explanation leaves outside its own trigger is another bug, and not a corner of it.
    explained, rest = (one, other) if _is_explained(one) else (other, one)
    is_outside = not explained.trigger.holds_for(rest.shrunk)
    return -(same_op and _is_explained(explained) and is_outside)


def _is_explained(cause: Cause) -> bool:
    """A few cases may fit an explanation by chance."""
    return bool(cause.telling_key) and len(cause.members) >= _ENOUGH_TO_EXPLAIN


def _passes_between(one: Cause, other: Cause, passing: Table) -> float:
    """The log of the passes that have all that the two share, over those of their own triggers."""
    both, triggers = Table([one.shrunk, other.shrunk]), (one.trigger, other.trigger)
    needed = (c for trigger in triggers for c in trigger.conditions if c.test(both).all())
    common = Trigger((*(c for c in conditions_of(both) if not c.is_limit), *needed))
    apart = (one.trigger.covers(passing) | other.trigger.covers(passing)).sum()
    failed = len(one.members) + len(other.members)
    # A vague trigger leaves few passes outside it, which is no strong sign of one bug.
    return max(math.log((common.covers(passing).sum() + 3) / (apart + failed / 2 + 3)), -1)


def _alike(one: Shares, other: Shares) -> float:
    return _overlap(one, other, one | other)


def _overlap(one: Shares, other: Shares, keys: Iterable[object]) -> float:
    pairs = [(one.get(key, 0), other.get(key, 0)) for key in keys]
    return _ratio(sum(map(min, pairs)), sum(map(max, pairs)))


def _ratio(part: float, whole: float) -> float:
    """A half, where there is nothing to go by."""
    return (part + 0.05) / (whole + 0.1)
