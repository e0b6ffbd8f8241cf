"""Certifies a backend of the catalogue in this process, as a user would with --fail-fast."""

import itertools
import math
import resource
from contextlib import contextmanager
from unittest import mock

from poolcert import reference
from poolcert.conformance import certify
from poolcert.conformance.diagnosis import tracing
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import judge
from poolcert.conformance.ops import OPS
from poolcert.conformance.planning.case_stream import CaseStream
from poolcert.conformance.planning.levels import LEVELS
from poolcert.conformance.planning.scope import Scope
from poolcert.conformance.runner import engine

from .shared_plans import shared_plans


def certify_here(backend, planned_as=None, **flags):
    """Nothing is counted, so no branch leads the search to a fault."""
    if getattr(backend, "needs_a_worker", False):
        with unlimited_addresses():
            return certify(backend, **flags, jobs=1, no_coverage=True)
    with shared_plans(planned_as or backend):
        return certify(backend, **flags, jobs=0, no_coverage=True)


@contextmanager
def unlimited_addresses():
    """Lift the limit that protects this process, since a huge array needs addresses."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def first_failure(backend, level, seed=0, max_cases=None):
    return certify_here(backend, level=level, seed=seed, max_cases=max_cases, fail_fast=True)


def ops_of(backend):
    return [op for op in OPS if hasattr(backend, op)]


def with_all_ops(backend):
    """The reference stands in for the ops that it lacks."""
    own = ops_of(backend)
    members = {op: staticmethod(getattr(reference, op)) for op in OPS if op not in own}
    members["supports"] = staticmethod(
        lambda op, *call: op not in own or backend.supports(op, *call)
    )
    return type(backend.__name__, (backend,), members)


def budget_among_all(backend):
    return sum(map(LEVELS["standard"].budgets(list(OPS), None).get, ops_of(backend)))


def first_failure_among_all_ops(backend, seed=0):
    """At standard. Its own ops get what they would among all, and the sound ones are not run."""
    flags = {"seed": seed, "max_cases": budget_among_all(backend), "op": ops_of(backend)}
    return certify_here(with_all_ops(backend), backend, **flags, fail_fast=True)


def first_source(backend, seed=0):
    """Where the first failing case of its first op comes from, at standard."""
    scope, instance, arena = Scope.of(backend), backend(), Arena(guard_pages=False)
    stream = CaseStream(scope, scope.declared.ops[0], LEVELS["standard"], seed)
    with shared_plans(backend):
        survey = stream.survey()
        parts = ((part.kind, stream.part(part, survey.anchors)) for part in survey.parts())
        parts = itertools.chain([("trait pairs", survey.opening)], parts)
        for source, cases in itertools.islice(parts, 120):
            if any(judge(instance, case, arena).failure for case in cases):
                return source
    return None


def input_size(finding):
    return sum(map(math.prod, finding.shapes))


@contextmanager
def without_sentences():
    """For a run of which only the verdict or the shrunk case is wanted."""
    with (
        mock.patch.multiple(tracing, _FIRST_PROBES=0, _FURTHER_PROBES=0),
        mock.patch.object(engine, "examine_bugs"),
    ):
        yield
