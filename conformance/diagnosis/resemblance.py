"""The odds that two causes are one bug, where nothing says so for certain.

The weights are rounded from a logistic fit to the catalogue: see docs/power.md.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from statistics import fmean, mode

from .cause import Cause, error_text
from .conditions import conditions_of
from .measures import Table
from .op_results import OpResults
from .trigger import Trigger

_PRIOR = -4.15
_SAME_CURES, _SAME_TRAITS, _SAME_SYMPTOMS, _SAME_KIND = 5.0, 2.2, 2.3, 1.0
_PASSES_BETWEEN = -1.2

Shares = dict[object, float]


class Resemblance:
    def __init__(self, by_op: Mapping[str, OpResults]) -> None:
        self._passing = cache(lambda op: by_op[op].evidence([]).table)
        self._cures, self._symptoms = cache(_cures), cache(_symptoms)

    def log_odds(self, one: Cause, other: Cause) -> float:
        if self._cures(one) and self._cures(other):
            cures = _shared(self._cures(one), self._cures(other))
            symptoms = sum(map(min, _shared(self._symptoms(one), self._symptoms(other))))
            odds = _SAME_CURES * _ratio(sum(map(min, cures)), sum(map(max, cures)))
            odds += _SAME_SYMPTOMS * symptoms + _SAME_KIND * (one.kind == other.kind)
        else:
            # A crash has no probes, and the same stray access may as well give a wrong value.
            odds = _SAME_CURES * (meets(one, other) or meets(other, one)) + _SAME_KIND
        tables = [self._passing(op) for op in dict.fromkeys((one.case.op, other.case.op))]
        odds += _SAME_TRAITS * fmean(_common_traits(one, other, table) for table in tables)
        odds += _PASSES_BETWEEN * fmean(_passes_between(one, other, table) for table in tables)
        return _PRIOR + odds


def meets(one: Cause, other: Cause) -> bool:
    """Whether one's shrunk case has what sets the other off."""
    return bool(other.trigger.conditions and other.trigger.covers(Table([one.shrunk]))[0])


def _cures(cause: Cause) -> Shares:
    """For each knob, turned up and turned down: the share of such probes that passed."""
    probes = [(seen.case.knobs(), False) for seen in cause.probes.failing]
    probes += [(seen.case.knobs(), True) for seen in cause.probes.passing]
    start = cause.case.knobs()
    # Probes keep the pattern that they started from, which the shrunk values do not tell.
    start["pattern"] = mode([*(knobs["pattern"] for knobs, _ in probes), start["pattern"]])
    outcomes = defaultdict(list)
    for knobs, passed in probes:
        changed = [name for name in start if name != "seed" and knobs[name] != start[name]]
        for name in changed if len(changed) == 1 else ():
            is_raised = name in cause.case.family.floors and _total(knobs[name]) >= _total(
                start[name]
            )
            outcomes[name, is_raised].append(passed)
    return {step: fmean(passed) for step, passed in outcomes.items()}


def _total(knob: int | tuple[int, ...]) -> int:
    return sum(knob) if isinstance(knob, tuple) else knob


def _symptoms(cause: Cause) -> Shares:
    failures = (member.failure for member in cause.members)
    counts = Counter(error_text(f.message) if f.kind == "error" else f.symptom for f in failures)
    return {symptom: count / counts.total() for symptom, count in counts.items()}


def _common_traits(one: Cause, other: Cause, passing: Table) -> float:
    """Of the shrunk cases, from 0 to 1. A rare trait counts for more."""

    def rarity(traits: frozenset[str]) -> float:
        counts = (passing.has(trait).sum() for trait in sorted(traits))
        return sum(math.log((len(passing) + 2) / (count + 1)) for count in counts)

    ours, theirs = one.case.traits, other.case.traits
    return _ratio(rarity(ours & theirs), rarity(ours | theirs))


def _passes_between(one: Cause, other: Cause, passing: Table) -> float:
    """The log of the passes that have all that the two share, over those of their own triggers."""
    both, triggers = Table([one.shrunk, other.shrunk]), (one.trigger, other.trigger)
    needed = (c for trigger in triggers for c in trigger.conditions if c.test(both).all())
    common = Trigger((*(c for c in conditions_of(both) if not c.is_limit), *needed))
    apart = (one.trigger.covers(passing) | other.trigger.covers(passing)).sum()
    failed = len(one.members) + len(other.members)
    # A vague trigger leaves few passes outside it, which is no strong sign of one bug.
    return max(math.log((common.covers(passing).sum() + 3) / (apart + failed / 2 + 3)), -1)


def _shared(one: Shares, other: Shares) -> list[tuple[float, float]]:
    return [(share, other[key]) for key, share in one.items() if key in other]


def _ratio(part: float, whole: float) -> float:
    """A half, where there is nothing to go by."""
    return (part + 0.05) / (whole + 0.1)
