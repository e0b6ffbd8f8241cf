"""Learns a bug's condition: the few terms that best tell failing cases from passing ones.

A term is a fact about a case, such as `channels >= 8`. `judged` is the evidence from the run
itself, and `nearby` that from cases made to resemble a failing one. No case is run here.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...reference.arrays import Array
from ...reports.condition import Condition, Term
from ..planning.terms import oddness
from .failures import Evidence

# Gains are in nats: what a term adds to the log likelihood of the outcomes.
LEAST_GAIN = 3.5  # odds of about 30 to 1
_CERTAIN_GAIN = 15  # odds of about 3 million to 1
# A term matters only if cases without it fail at less than this share of the rate with it.
_MOST_RATE_WITHOUT = 0.6
_MOST_TERMS = 6


def learn(
    pool: Sequence[Term],
    judged: Evidence,
    nearby: Evidence,
    least_rates: Sequence[float],
    least_gain: float = LEAST_GAIN,
) -> Condition:
    """Return a condition of terms from `pool`, each of which adds `least_gain` to the others.

    The best term is added in turn, and terms that later ones make redundant are dropped. A term
    whose entry in `least_rates` is above 0 is doubtful. It is taken only if the nearby cases alone
    bear it out, and if more than that share of the nearby cases inside the condition then fail.
    """
    # Score the two apart, or whatever marks a case as nearby would seem to mark it as failing.
    among_judged = _Scores(judged, pool)
    among_nearby = _Scores(nearby, pool)
    costs = np.array([oddness(term) for term in pool])
    is_doubtful = np.array(least_rates) > 0

    def gains(chosen: Sequence[int]) -> Array:
        near = among_nearby.gains(chosen) - costs
        is_borne_out = (near >= LEAST_GAIN) & (among_nearby.rates(chosen) > least_rates)
        total = among_judged.gains(chosen) + near
        return np.asarray(np.where(is_doubtful & ~is_borne_out, 0, total))

    chosen: list[int] = []
    for _ in range(2 * _MOST_TERMS if pool else 0):
        scores = gains(chosen)
        # Prefer a term that the nearby cases prove, since judged cases may fail for a second bug.
        is_eligible = among_nearby.is_needed & (scores >= LEAST_GAIN)
        certain = np.where(is_eligible, among_nearby.gains(chosen) - costs, 0)
        best = int((certain if certain.max() >= _CERTAIN_GAIN else scores).argmax())
        if scores[best] < LEAST_GAIN or len(chosen) == _MOST_TERMS:
            break
        chosen.append(best)
        for earlier in chosen[:-1]:
            if gains([other for other in chosen if other != earlier])[earlier] < LEAST_GAIN:
                chosen.remove(earlier)
    # An early choice may have been best only while the later ones were missing.
    for place, term_index in enumerate(chosen):
        scores = gains([*chosen[:place], *chosen[place + 1 :]])
        chosen[place] = int(scores.argmax()) if scores.max() > scores[term_index] else term_index
    # Two terms may together only stand in for one, as `batch` and `channels` do for `planes`.
    for first, second in itertools.combinations(tuple(chosen), 2):
        rest = [index for index in chosen if index not in (first, second)]
        if len(rest) == len(chosen) - 2:
            scores = gains(rest)
            orders = (first, second), (second, first)
            if scores.max() >= max(scores[a] + gains([*rest, a])[b] for a, b in orders):
                chosen = [*rest, int(scores.argmax())]
    for term_index in chosen[::-1]:
        if gains([other for other in chosen if other != term_index])[term_index] < least_gain:
            chosen.remove(term_index)
    return Condition.of(pool[index] for index in sorted(chosen))


class _Scores:
    """Scores all the terms of a pool on one set of cases. `chosen` holds indices into the pool."""

    def __init__(self, evidence: Evidence, pool: Sequence[Term]) -> None:
        table = evidence.table
        marks = [table.marks(term) for term in pool]
        self._marks = np.array(marks, bool).reshape(len(pool), len(table))
        self._failed = np.arange(len(table)) < len(evidence.failing)
        self.is_needed = self._marks[:, self._failed].all(1)  # whether every failure meets a term

    def rates(self, chosen: Sequence[int]) -> Array:
        """Return the share of failures among the cases that meet each term and the chosen ones."""
        inside = self._marks[list(chosen)].all(0)
        marks = self._marks[:, inside]
        return np.asarray(marks[:, self._failed[inside]].sum(1) / np.maximum(marks.sum(1), 1))

    def gains(self, chosen: Sequence[int]) -> Array:
        """Return what each term adds to the chosen ones. Failures without it count against it."""
        inside = self._marks[list(chosen)].all(0)
        failing = inside & self._failed
        passing = inside & ~self._failed
        failed_with = np.count_nonzero(self._marks[:, failing], axis=1)
        passed_with = np.count_nonzero(self._marks[:, passing], axis=1)
        failed_without = failing.sum() - failed_with
        passed_without = passing.sum() - passed_with
        gain = (
            _surprise(failing.sum(), passing.sum())
            - _surprise(failed_with, passed_with)
            - _surprise(failed_without, passed_without)
        )
        rate_with = failed_with / np.maximum(failed_with + passed_with, 1)
        rate_without = failed_without / np.maximum(failed_without + passed_without, 1)
        matters = (rate_without < _MOST_RATE_WITHOUT * rate_with) & (passed_without > 0)
        return np.asarray(np.where(matters, gain, -np.minimum(failed_without, 2 * LEAST_GAIN)))


def _surprise(failed: Any, passed: Any) -> Array:
    """Return the negative log likelihood of these outcomes, at their own rate of failure."""
    total = np.maximum(failed + passed, 1)
    return np.asarray(sum(n * np.log(total / np.maximum(n, 1)) for n in (failed, passed)))
