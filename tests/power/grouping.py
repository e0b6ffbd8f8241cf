"""How many findings one fault gives, and two unrelated faults in one op."""

import itertools
import math
import time
from collections import defaultdict

from catalogue import FAULTS

from poolcert.backends import Backend
from poolcert.conformance import Case
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import compare, judge
from poolcert.conformance.generators.family import Dice
from poolcert.conformance.ops import OPS
from poolcert.conformance.planning.scope import Scope

from .first_failure import budget_among_all, certify_here, first_failure_among_all_ops


def findings_of(backend, seed=0, faults=1):
    """At quick. If that gives too few, at standard, with the budget that its ops get among all."""
    found = certify_here(backend, level="quick", seed=seed).findings
    if len(found) >= faults:
        return found
    return certify_here(backend, max_cases=budget_among_all(backend), seed=seed).findings


def seconds_to_first_finding(backend, seed=0):
    """The processor time of `--fail-fast` at standard, shrinking included. Infinite for a miss."""
    start = time.process_time()
    found = first_failure_among_all_ops(backend, seed).findings
    return time.process_time() - start if found else math.inf


def with_both(first, second, op):
    """It gives the first fault's answer where that is wrong, and otherwise the second's."""
    one, other = FAULTS[first], FAULTS[second]

    def method(self, *arguments):
        right = OPS[op].expect(*arguments)
        got = getattr(self.parts[0], op)(*arguments)
        outputs = [list(x) if isinstance(x, tuple) else [x] for x in (right, got)]
        return got if compare(*outputs) else getattr(self.parts[1], op)(*arguments)

    def start(self):
        self.parts = one(), other()

    shared = {
        name: [value for value in getattr(one, name) if value in getattr(other, name)]
        for name in ("dtypes", "layouts", "profiles")
    }
    supports = staticmethod(lambda *call: one.supports(*call) and other.supports(*call))
    members = {op: method, "__init__": start, "supports": supports, **shared}
    members["strided"] = one.strided or other.strided
    return type(f"{one.__name__}+{other.__name__}", (Backend,), members)


def unrelated_pairs(findings):
    """Each fault in one pair at most. Two are unrelated if each passes the other's shrunk case.

    `findings` has a finding of each fault. Those that need earlier calls have no such case.
    """
    by_op, used = defaultdict(list), set()
    for name, finding in findings.items():
        if finding.kind != "state":
            by_op[finding.op].append((FAULTS[name], Case.from_id(finding.case_id)))
    for op, faults in by_op.items():
        for (one, ours), (other, theirs) in Dice(op).shuffled(itertools.combinations(faults, 2)):
            if used & {one, other}:
                continue
            both = with_both(one.__name__, other.__name__, op)
            in_scope = all(getattr(both, name) for name in ("dtypes", "layouts", "profiles"))
            in_scope = in_scope and all(map(Scope.of(both).allows, (ours, theirs)))
            if in_scope and _passes(one, theirs) and _passes(other, ours):
                used |= {one, other}
                yield one.__name__, other.__name__, op


def _passes(backend, case):
    trial = judge(backend(), case, Arena(guard_pages=False))
    return not (trial.failure or trial.refusal)
