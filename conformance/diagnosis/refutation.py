"""Finds the condition of a bug by trying to refute it.

A condition is a conjunction of terms, such as `padded and channels >= 8`, and every failing case
meets it. Each term is challenged with near misses: fresh cases that meet all the other terms, but
not that one. A near miss that fails refutes the term. Fresh cases inside the condition are run too,
and those that pass show that a term is missing.

`judged` is the evidence from the run itself, and `nearby` that from cases made for diagnosis.
"""

import itertools
import math
from collections.abc import Collection, Sequence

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

# Near misses for each term. If all pass, under 1.5% of such cases fail, with 95% confidence.
_NEAR_MISSES = 200
# A term with fewer near misses has not been tested. A lower bound needs fewer, since they cost much
# where it is high, and few bugs that need a size come back below it.
_FEWEST_NEAR_MISSES = 20
_FEWEST_BELOW_A_BOUND = 5
_FIRST_ROUND = 16  # cases for each term; the number doubles while the condition stands
_MOST_INSIDE = 32  # cases in a round that meet the whole condition, and so can refute nothing
_MOST_ROUNDS = 24
# An empty condition is believed after this many nearby cases: few if all failed, more if not.
_ENOUGH_IF_ALL_FAIL = 6
_ENOUGH_IF_SOME_PASS = 40
# A lower bound drops to a power of two if it is at most this factor above it. The least such power
# is where an int8 overflows.
_ABOVE_A_POWER = 1.25
_LEAST_POWER = 128
_FINAL_GAIN = 7  # the evidence that a term needs in the end, in nats: odds of about 1,000 to 1


def delimit(
    judged: Evidence,
    failing: Sequence[Failed],
    nearby: Evidence,
    rerunner: Rerunner,
    declared: Declaration,
    keys: Collection[str] = (),
) -> tuple[Condition, Evidence]:
    """Return the condition of a bug in one op, and `nearby` with the cases that were run for it.

    `failing` are all the known failures of the bug, the shrunk one first.
    """
    likeness = Likeness.of(*(failed.failure for failed in failing))
    mutator = Mutator(failing[0].case, declared)
    failing_cases = cases_of([*failing, *nearby.failing])
    pool = shared_terms(Table(failing_cases))
    untestable: set[Term] = set()

    def best_condition(least_gain: float) -> Condition:
        terms = [term for term in pool if term not in untestable]
        return learn(terms, judged, nearby, list(map(_least_rate, terms)), least_gain)

    def ignored() -> Table:
        return Table(cases_of([f for f in rerunner.strays if likeness.holds(f.failure)]))

    size = _FIRST_ROUND
    previous = None
    for _ in range(_MOST_ROUNDS):
        condition = best_condition(LEAST_GAIN)
        # A round ends at its first crash, so it may take many to meet the cases that pass.
        enough = _ENOUGH_IF_SOME_PASS if nearby.passing else _ENOUGH_IF_ALL_FAIL
        is_too_early = not condition and len(nearby.table) < enough
        size = 2 * size if condition == previous and not is_too_early else _FIRST_ROUND
        if rerunner.calls_left <= 0 or size > _NEAR_MISSES:
            break
        cases = _challenges(condition, failing_cases, judged, nearby, mutator, size)
        with rerunner.expecting(likeness):
            fresh = rerunner.evidence(likeness, cases, keys)
        nearby += fresh
        failing_cases += cases_of(fresh.failing)
        if fresh.failing:
            pool = shared_terms(Table(failing_cases))
        if condition == previous:
            untestable |= _untested(condition, nearby, ignored())
        previous = condition
    condition = best_condition(_FINAL_GAIN)
    while untested := _untested(condition, nearby, ignored()):
        untestable |= untested
        condition = best_condition(_FINAL_GAIN)
    terms = (_with_margin(term, condition, nearby) for term in condition.terms)
    return Condition.of(terms), nearby


def near_misses(condition: Condition, term: Term, table: Table) -> Array:
    """Mark the cases that meet all of the condition but this term."""
    return np.asarray(table.meeting(condition.without(term)) & ~table.marks(term))


def _near_miss_counts(condition: Condition, nearby: Evidence) -> dict[Term, int]:
    return {term: int(near_misses(condition, term, nearby.table).sum()) for term in condition.terms}


def _untested(condition: Condition, nearby: Evidence, ignored: Table) -> set[Term]:
    """Return the terms that have had too few near misses to be trusted.

    `ignored` are the cases that failed, but were put down to another bug. If they are most of a
    term's near misses, the term may only mark where that bug's condition begins.
    """
    return {
        term
        for term, count in _near_miss_counts(condition, nearby).items()
        if count < max(_fewest_near_misses(term), near_misses(condition, term, ignored).sum() / 2)
    }


def _fewest_near_misses(term: Term) -> int:
    is_lower_bound = isinstance(term, Compares) and term.relation == ">="
    return _FEWEST_BELOW_A_BOUND if is_lower_bound else _FEWEST_NEAR_MISSES


def _challenges(
    condition: Condition,
    failing: Sequence[Case],
    judged: Evidence,
    nearby: Evidence,
    mutator: Mutator,
    size: int,
) -> list[Case]:
    """Return up to `size` near misses for each term, in turns, then cases inside, then any.

    All are mutants of failing cases, which have whatever else the bug needs. The last kind may
    break two terms at once, which finds a failure where each only stands in for the true one.
    """
    if not (condition or nearby.passing):
        # Nearly every mutant may fail, and for a crash the round would end at the first.
        return [*mutator.unrelated(size), *mutator.inside(condition, failing[::-1], size)]
    by_term = []
    for term, tried in _near_miss_counts(condition, nearby).items():
        donors = judged.passing_among(near_misses(condition, term, judged.table))
        parents = nearest_first(term, failing)
        count = size if tried < _NEAR_MISSES else _FIRST_ROUND // 2
        by_term.append(mutator.near_misses(condition, term, parents, donors, count))
    turns = itertools.chain.from_iterable(itertools.zip_longest(*by_term))
    inside = mutator.inside(condition, failing[::-1], min(size, _MOST_INSIDE))
    anywhere = mutator.inside(Condition(), failing[::-1], 2 * size) if condition else []
    return [*filter(None, turns), *inside, *anywhere]


def _least_rate(term: Term) -> float:
    """Return the share of nearby cases that must fail inside a term for it to be believed.

    Few bugs go away as a size grows, but such a bound often fits a bug that needs luck. A remainder
    is doubted too, though less.
    """
    if not (isinstance(term, Compares) and isinstance(term.other, int)):
        return 0
    limits_a_size = term.relation == ("<=" if term.other >= 0 else ">=")
    if limits_a_size:
        return 0.9
    return 0.6 if term.modulus else 0


def nearest_first(term: Term, cases: Sequence[Case]) -> Sequence[Case]:
    """Return the cases in order of their distance from a bound. Other terms keep the order."""
    match term:
        case Compares(measure, ">=" | "<=", int(bound)):
            distances = np.abs(Table(cases).column(measure) - float(bound)).min(axis=1)
            return [cases[row] for row in np.argsort(distances, kind="stable").tolist()]
    return cases


def _with_margin(term: Term, condition: Condition, nearby: Evidence) -> Term:
    """Move a lower bound down to where enough near misses have passed to rule a failure out.

    Where few of the cases at a bound fail, the least failure that was seen may not be the least.
    """
    if not (isinstance(term, Compares) and term.relation == ">="):
        return term
    bound = term.other
    if isinstance(bound, str) or bound <= 4:
        return term
    values = nearby.table.column(term.measure).min(axis=1)
    failed, passed = nearby.counts(nearby.table.meeting(condition) & (values <= bound * 1.125))
    # At the failure rate just above the bound, this many cases include a failure 95% of the time.
    needed = math.ceil(3 / -math.log(1 - (failed + 0.5) / (failed + passed + 1)))
    needed = 1 if failed >= 4 * passed else needed
    below = np.sort(values[near_misses(condition, term, nearby.table) & (values < bound)])[::-1]
    least = int(below[:needed][-1]) + 1 if len(below) else bound
    return Compares(term.measure, ">=", _past_a_power_of_two(max(least, bound // 2)))


def _past_a_power_of_two(bound: int) -> int:
    """Lower a large bound that lies a little above a power of two, to just above that power.

    An index that wraps there is wrong only if one of the last few cells is needed. So hardly any
    case fails right at the true bound, and no affordable number of passes would rule that out.
    """
    power = 1 << (bound.bit_length() - 1)
    return power + 1 if _LEAST_POWER <= power < bound <= power * _ABOVE_A_POWER else bound
