"""Finds the condition of a bug by trying to refute it.

Every failing case meets the condition. Each of its terms is then challenged with near misses: fresh
cases that meet all the other terms, and not that one. One that fails refutes the term. Fresh cases
inside the condition are run too, and those that pass show that a term is missing.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...reference.arrays import Array
from ...reports.condition import Compares, Condition, Term
from ..ops.case import Case
from ..ops.conditions import Table
from ..planning.declaration import Declaration
from ..planning.mutator import Mutator
from ..planning.terms import shared_terms
from .failures import Evidence, Failed, cases_of
from .learning import LEAST_GAIN, learn
from .reruns import Likeness, Rerunner

# Near misses for each term. If all pass, fewer than 3% of such cases fail, with 95% confidence.
_NEAR_MISSES = 100
_FEWEST_NEAR_MISSES = 5  # a term with fewer has not been tested
_FIRST_ROUND = 16  # of cases for each term. Rounds double while the condition stands
_MOST_ROUNDS = 24
_FEW = 6  # cases, which say that all fail if none has passed
_ENOUGH = 40  # to say that no term tells the failures from the passes
_FINAL_GAIN = 7  # in nats: odds of about 1,000 to 1


class Delimited(NamedTuple):
    condition: Condition
    probes: Evidence  # with all the cases that were run for it


def delimit(
    judged: Evidence,
    failing: Sequence[Failed],
    probes: Evidence,
    rerunner: Rerunner,
    declared: Declaration,
    keys: Collection[str] = (),
) -> Delimited:
    """`failing` are all the known failures of the bug in one op, the shrunk one first."""
    likeness = Likeness.of(*(failed.failure for failed in failing))
    mutator = Mutator(failing[0].case, declared)
    certain = cases_of([*failing, *probes.failing])
    pool = shared_terms(Table(certain))
    untestable: set[Term] = set()

    def best(least_gain: float) -> Condition:
        terms = [term for term in pool if term not in untestable]
        return learn(terms, judged, probes, list(map(_least_rate, terms)), least_gain)

    size = _FIRST_ROUND
    previous = None
    for _ in range(_MOST_ROUNDS):
        condition = best(LEAST_GAIN)
        # A round ends at its first crash, so it may take many to meet the cases that pass.
        is_blind = not condition and len(probes.table) < (_ENOUGH if probes.passing else _FEW)
        size = 2 * size if condition == previous and not is_blind else _FIRST_ROUND
        if rerunner.left <= 0 or size > _NEAR_MISSES:
            break
        cases = _challenges(condition, certain, judged, probes, mutator, size)
        with rerunner.expecting(likeness):
            fresh = rerunner.evidence(likeness, cases, keys)
        probes += fresh
        certain += cases_of(fresh.failing)
        pool = shared_terms(Table(certain)) if fresh.failing else pool
        if condition == previous:
            untestable |= _untested(condition, probes)
        previous = condition
    while untested := _untested(condition := best(_FINAL_GAIN), probes):
        untestable |= untested
    terms = (_with_margin(term, condition, probes) for term in condition.terms)
    return Delimited(Condition.of(terms), probes)


def near_misses(condition: Condition, term: Term, table: Table) -> Array:
    """Mark the cases that meet all of the condition but this term."""
    return np.asarray(table.meeting(condition.without(term)) & ~table.marks(term))


def _near_miss_counts(condition: Condition, probes: Evidence) -> dict[Term, int]:
    return {term: int(near_misses(condition, term, probes.table).sum()) for term in condition.terms}


def _untested(condition: Condition, probes: Evidence) -> set[Term]:
    counts = _near_miss_counts(condition, probes)
    return {term for term, count in counts.items() if count < _FEWEST_NEAR_MISSES}


def _challenges(
    condition: Condition,
    failing: Sequence[Case],
    judged: Evidence,
    probes: Evidence,
    mutator: Mutator,
    size: int,
) -> list[Case]:
    """Return up to `size` near misses for each term, in turns, then cases inside, then any.

    All are mutants of failing cases, which have whatever else the bug needs. The last kind may
    break two terms at once, which finds a failure where each only stands in for the true one.
    """
    by_term = []
    for term, tried in _near_miss_counts(condition, probes).items():
        donors = judged.passing_among(near_misses(condition, term, judged.table))
        parents = nearest_first(term, failing)
        count = size if tried < _NEAR_MISSES else _FIRST_ROUND // 2
        by_term.append(mutator.near_misses(condition, term, parents, donors, count))
    turns = itertools.chain.from_iterable(itertools.zip_longest(*by_term))
    inside = mutator.inside(condition, failing[::-1], size)
    anywhere = mutator.inside(Condition(), failing[::-1], 2 * size) if condition else []
    return [*filter(None, turns), *inside, *anywhere]


def _least_rate(term: Term) -> float:
    """Few bugs go away as a size grows, but such a bound often fits a bug that needs luck."""
    if not (isinstance(term, Compares) and isinstance(term.other, int)):
        return 0
    limits_a_size = term.relation == ("<=" if term.other >= 0 else ">=")
    return 0.9 if limits_a_size else 0.6 if term.modulus else 0


def nearest_first(term: Term, cases: Sequence[Case]) -> Sequence[Case]:
    """Return the cases, for a bound in the order of their distance from it."""
    match term:
        case Compares(measure, ">=" | "<=", int(bound)):
            distances = np.abs(Table(cases).column(measure) - float(bound)).min(axis=1)
            return [cases[row] for row in np.argsort(distances, kind="stable").tolist()]
    return cases


def _with_margin(term: Term, condition: Condition, probes: Evidence) -> Term:
    """Move a lower bound down to where enough near misses have passed to rule a failure out.

    Where few of the cases at a bound fail, the least failure that was seen may not be the least.
    """
    if not (isinstance(term, Compares) and term.relation == ">="):
        return term
    if isinstance(bound := term.other, str) or bound <= 4:
        return term
    values = probes.table.column(term.measure).min(axis=1)
    failed, passed = probes.counts(probes.table.meeting(condition) & (values <= bound * 1.125))
    # So many would hold a failure with a chance of 95%, if they failed as often as those.
    needed = math.ceil(3 / -math.log(1 - (failed + 0.5) / (failed + passed + 1)))
    needed = 1 if failed >= 4 * passed else needed
    below = np.sort(values[near_misses(condition, term, probes.table) & (values < bound)])[::-1]
    least = int(below[:needed][-1]) + 1 if len(below) else bound
    return Compares(term.measure, ">=", max(least, bound // 2))
