"""Scores a finding's `when` against what the fault really does, on cases that the run never saw."""

import itertools
from dataclasses import replace
from typing import NamedTuple

from poolcert.conformance import Case
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import judge
from poolcert.conformance.ops.conditions import meets
from poolcert.conformance.planning.case_stream import CaseStream
from poolcert.conformance.planning.levels import QUICK
from poolcert.conformance.planning.mutator import Mutator
from poolcert.conformance.planning.scope import Scope
from poolcert.reports.condition import Condition

from .shared_plans import shared_plans

_OTHER_SEED = 1_000
_FRESH = 700
_MUTANTS = 300  # around the failures, since few planned cases meet a rare trigger
_INSIDE_TRIED = 40
_LEAST_EXACT = 0.9
_OTHER_VALUES = ("uniform", "ramp", "descending", "negative", "ties", "integers", "wide", "ones")


class Score(NamedTuple):
    when: str
    is_printed: bool
    refuted_by: str  # a case that fails outside it
    share: float  # of the calls inside it that fail, for some values that meet it

    @property
    def is_exact(self):
        return not self.refuted_by and self.share >= _LEAST_EXACT


def scores(backend, findings, seed):
    """A score for each finding that a single call shows, in its first op."""
    instance, scope, arena = backend(), Scope.of(backend), Arena(guard_pages=False)

    def fails(case):
        return bool(judge(instance, case, arena).failure)

    for finding in (finding for finding in findings if finding.kind != "state"):
        own = finding.signatures[0]
        with shared_plans(backend):
            stream = CaseStream(scope, own.op, QUICK, seed + _OTHER_SEED)
            # A stream also has twins in other ops, for which the finding has other conditions.
            cases = [case for case in itertools.islice(stream.cases(), _FRESH) if case.op == own.op]
        outcomes = [(case, fails(case)) for case in cases]
        witness = Case.from_id(own.witness)
        parents = [witness, *(case for case, failed in outcomes if failed)]
        mutator = Mutator(witness, scope.declared, seed + _OTHER_SEED)
        mutants = filter(scope.allows, mutator.inside(Condition(), parents, _MUTANTS))
        outcomes += [(case, fails(case)) for case in mutants]

        # Without "only", the line leaves room for the failures of the other findings.
        others = [] if own.is_only else [s for other in findings for s in other.signatures]
        conditions = [s.when for s in (own, *others) if s.op == own.op]
        failing = (case for case, failed in outcomes if failed)
        outside = (case.id for case in failing if not any(meets(case, c) for c in conditions))
        inside = [
            pair
            for pair in outcomes
            if (pair[1] or pair[0].has_elements) and meets(pair[0], own.when)
        ]
        inside = inside[:: len(inside) // _INSIDE_TRIED + 1]
        can_fail = [
            failed or any(map(fails, _with_other_values(case, own.when))) for case, failed in inside
        ]
        share = sum(can_fail) / max(len(inside), 1)
        yield Score(str(own.when), bool(own.when), next(outside, ""), share)


def _with_other_values(case, when):
    for step, pattern in enumerate((*[case.pattern] * 4, *_OTHER_VALUES), 1):
        other = replace(case, pattern=pattern, seed=case.seed + 4 * step)
        if meets(other, when):
            yield other
