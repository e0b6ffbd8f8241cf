"""How many findings one fault gives, and two unrelated faults in one op."""

import itertools
import math
import time
from collections import defaultdict

from catalogue import FAULTS
from catalogue.entries import FLOATS, method_of
from catalogue.plain import Windows

from poolcert.backends import Backend
from poolcert.conformance import Case
from poolcert.conformance.execution.comparison import compare
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import judge
from poolcert.conformance.generators.family import Dice
from poolcert.conformance.ops import OPS
from poolcert.conformance.planning.declaration import declaration_of
from poolcert.conformance.planning.scope import Scope
from poolcert.reference import Pool

from .first_failure import first_failure_among_all_ops, ops_of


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


def in_more_ops(name):
    """A fault of a sliding window's helper, in a backend where three ops share that helper."""
    fault = FAULTS[name]
    ops = ("avg_pool", "avg_pool_backward", "max_pool")
    is_plain = set(fault.dtypes) <= set(FLOATS) and any(hasattr(fault, op) for op in ops)
    # Its `supports` would take the added ops for those of another kind.
    has_one_kind = all(OPS[op].family.params is Pool for op in ops_of(fault))
    if not (is_plain and has_one_kind and issubclass(fault.kernel, Windows)):
        return None
    return type(name, (fault,), {op: method_of(fault.kernel, op) for op in ops})


def related_ops(names):
    """Pairs of faults in different ops, where the second's scope has all of the first's."""
    used, declared = set(), {name: declaration_of(FAULTS[name]) for name in names}
    for first, second in Dice("ops").shuffled(itertools.permutations(names, 2)):
        one, other = declared[first], declared[second]
        is_within = all(
            set(getattr(one, key)) <= set(getattr(other, key))
            for key in ("dtypes", "layouts", "profiles")
        )
        is_kin = OPS[one.ops[0]].family.params is OPS[other.ops[0]].family.params
        is_free = used.isdisjoint((first, second)) and set(one.ops).isdisjoint(other.ops)
        if is_within and is_kin and is_free and not (other.is_choosy or one.strided):
            used |= {first, second}
            yield first, second


def in_two_ops(first, second):
    """One backend with the faulty ops of both."""
    one, other = FAULTS[first], FAULTS[second]
    return type(f"{first}+{second}", (one,), {op: getattr(other, op) for op in ops_of(other)})


def unrelated_pairs(findings, seed):
    """Each fault in one pair at most. Two are unrelated if each passes the other's shrunk case.

    `findings` has a finding of each fault. Those that need earlier calls have no such case.
    """
    by_op, used = defaultdict(list), set()
    for name, finding in findings.items():
        if finding.kind != "state":
            by_op[finding.op].append((FAULTS[name], Case.from_id(finding.case_id)))
    pairs = [(op, pair) for op, own in by_op.items() for pair in itertools.combinations(own, 2)]
    for op, ((one, ours), (other, theirs)) in Dice("pairs", seed).shuffled(pairs):
        if used & {one, other}:
            continue
        both = with_both(one.__name__, other.__name__, op)
        in_scope = all(getattr(both, name) for name in ("dtypes", "layouts", "profiles"))
        in_scope = in_scope and all(map(Scope.of(both).allows, (ours, theirs)))
        if in_scope and passes(one, theirs) and passes(other, ours):
            used |= {one, other}
            yield one.__name__, other.__name__, op


def passes(backend, case):
    trial = judge(backend(), case, Arena(guard_pages=False))
    return not (trial.failure or trial.refusal)
