"""A trigger: the few conditions under which a fault shows, learned from cases that were run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...reference.arrays import Array
from .conditions import Condition
from .measures import Seen, Table

_LEAST_GAIN = 3.5  # in nats: what a condition adds to the likelihood of the outcomes
_CERTAIN_GAIN = 15
_MOST_RATE_WITHOUT = 0.6  # of failures without a condition, relative to with it
_LEAST_RATE = 0.5
_MOST_CONDITIONS = 5
_ENOUGH_PROBES, _ENOUGH_CURES = 8, 3


@dataclass(frozen=True)
class Trigger:
    conditions: tuple[Condition, ...] = ()

    def covers(self, table: Table) -> Array:
        marks = np.ones(len(table), bool)
        for condition in self.conditions:
            marks &= condition.test(table)
        return marks

    @property
    def needed(self) -> "Trigger":
        """Without the conditions that a shrunk case meets by being small."""
        return Trigger(tuple(one for one in self.conditions if not one.is_limit))

    def holds_for(self, seen: Seen) -> bool:
        return bool(self.covers(Table([seen]))[0])

    def __str__(self) -> str:
        """Such as "overhang and channels ≥ 512", without the traits that must be absent."""
        present = [one for one in self.conditions if not one.is_absence]
        return listed([one.text for one in sorted(present, key=lambda c: not c.is_trait)], "and")


@dataclass(frozen=True)
class Evidence:
    """Cases of one op. In the table, those that failed come first."""

    failing: Sequence[Seen] = ()
    passing: Sequence[Seen] = ()

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence([*self.failing, *other.failing], [*self.passing, *other.passing])

    @cached_property
    def table(self) -> Table:
        return Table([*self.failing, *self.passing])

    def counts(self, marks: Array) -> tuple[int, int]:
        """How many of the marked rows failed, and how many passed."""
        failed = int(np.count_nonzero(marks[: len(self.failing)]))
        return failed, int(np.count_nonzero(marks)) - failed


def learn(candidates: Iterable[Condition], judged: Evidence, probes: Evidence) -> Trigger:
    """Adds the most telling condition in turn, and drops those that later ones make idle."""
    pool = list({(one.text, one.is_absence): one for one in candidates}.values())
    # Apart, or whatever tells a probe from a judged case would seem to tell a failure from a pass.
    among_judged, among_probes = _Scores(judged, pool), _Scores(probes, pool)
    costs = np.array([one.cost for one in pool])
    # There are many bounds and remainders to choose from, so the probes must bear them out.
    doubtful = np.array([one.is_limit and not one.is_trait for one in pool], bool)

    def gains(chosen: Sequence[int]) -> Array:
        near = among_probes.gains(chosen)
        total = among_judged.gains(chosen) + near - costs
        is_borne_out = (near >= _LEAST_GAIN + costs) & (among_probes.rates(chosen) > _LEAST_RATE)
        return np.asarray(np.where(doubtful & ~is_borne_out, 0, total))

    chosen: list[int] = []
    for _ in range(2 * _MOST_CONDITIONS if pool else 0):
        scores, near = gains(chosen), among_probes.gains(chosen) - costs
        # What the probes put beyond doubt comes first. Judged cases may fail for a second bug.
        certain = np.where(among_probes.is_needed & (scores >= _LEAST_GAIN), near, 0)
        best = int((certain if certain.max() >= _CERTAIN_GAIN else scores).argmax())
        if scores[best] < _LEAST_GAIN or len(chosen) == _MOST_CONDITIONS:
            break
        chosen.append(best)
        for one in chosen[:-1]:
            if gains([other for other in chosen if other != one])[one] < _LEAST_GAIN:
                chosen.remove(one)
    return Trigger(tuple(pool[one] for one in chosen))


def with_needed_traits(trigger: Trigger, pool: Iterable[Condition], probes: Evidence) -> Trigger:
    """A second bug among the judged cases hides them from `learn`, but not from the probes."""
    for one in pool if len(probes.failing) >= _ENOUGH_PROBES else ():
        if (
            one.is_trait
            and not one.is_limit
            and one.test(probes.table)[: len(probes.failing)].all()
        ):
            cured = probes.counts(trigger.covers(probes.table) & ~one.test(probes.table))[1]
            trigger = Trigger((*trigger.conditions, one)) if cured >= _ENOUGH_CURES else trigger
    return trigger


class _Scores:
    def __init__(self, evidence: Evidence, pool: Sequence[Condition]) -> None:
        marks = [one.test(evidence.table) for one in pool]
        self._marks = np.array(marks, bool).reshape(len(pool), len(evidence.table))
        self._failed = np.arange(len(evidence.table)) < len(evidence.failing)
        self.is_needed = self._marks[:, self._failed].all(1)

    def rates(self, chosen: Sequence[int]) -> Array:
        """Of failures, where each condition and the chosen ones hold."""
        marks = self._marks[:, inside := self._marks[list(chosen)].all(0)]
        return np.asarray(marks[:, self._failed[inside]].sum(1) / np.maximum(marks.sum(1), 1))

    def gains(self, chosen: Sequence[int]) -> Array:
        """What each condition adds to the chosen ones. Failures without it count against it."""
        inside = self._marks[list(chosen)].all(0)
        rows = inside & self._failed, inside & ~self._failed
        failed, passed = (np.count_nonzero(some) for some in rows)
        f_in, p_in = (np.count_nonzero(self._marks[:, some], axis=1) for some in rows)
        f_out, p_out = failed - f_in, passed - p_in
        gain = _surprise(failed, passed) - _surprise(f_in, p_in) - _surprise(f_out, p_out)
        matters = f_out * (f_in + p_in) < _MOST_RATE_WITHOUT * f_in * (f_out + p_out)
        return np.asarray(np.where(matters, gain, -np.minimum(f_out, 2 * _LEAST_GAIN)))


def listed(names: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _surprise(failed: Any, passed: Any) -> Array:
    total = np.maximum(failed + passed, 1)
    return np.asarray(sum(n * np.log(total / np.maximum(n, 1)) for n in (failed, passed)))
