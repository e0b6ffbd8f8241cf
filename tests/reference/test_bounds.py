"""The error bounds pass correct kernels, catch small faults, and leave little unjudged."""

import itertools
from functools import cache

import numpy as np
import pytest
from support.correct_kernels import STYLES, Correct, Kernel, Style

from poolcert import reference
from poolcert.conformance.execution.comparison import compare
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import Trial, judge, run
from poolcert.conformance.ops.case import Case
from poolcert.conformance.planning.case_stream import CaseStream, Part
from poolcert.conformance.planning.levels import LEVELS
from poolcert.conformance.planning.scope import Scope
from poolcert.reference import Pool, Profile
from poolcert.reference.arrays import FLOATS
from poolcert.reference.expected import UNJUDGED
from poolcert.reference.rounding import precision

SCOPE = Scope.of(Correct)
OPS = SCOPE.declared.ops
SLIDING = [op for op in OPS if op.startswith(("avg_", "max_", "l2_", "lp_"))]
ARENA = Arena(False)


@cache
def generated(op):
    """The covering set, a part of the size ladder and some other cases, with their answers."""
    stream, count = CaseStream(SCOPE, op, LEVELS["standard"], 0), 3 if op in SLIDING else 1
    survey = stream.survey()
    cases = survey.opening[: 80 * count]
    for kind in ("degenerate", "values", "ladder", "random"):
        cases += stream.part(Part(kind, 0), survey.anchors)[: 6 * count]
    return [(case, case.expected(case.arrays())) for case in cases]


@pytest.mark.parametrize("op", OPS)
def test_correct_kernels_raise_no_alarm(op):
    for (case, expected), style in itertools.product(generated(op), STYLES):
        trial = run(Correct(style), Trial.of(case), ARENA)
        assert (trial.failure or compare(expected, trial.got)) is None, (case, style)


@pytest.mark.parametrize("op", OPS)
def test_few_elements_are_free(op):
    free = [
        np.mean(expected.bound == UNJUDGED)
        for case, (expected,) in generated(op)
        if case.p.profile.empty_window == "identity" and "subnormal" not in case.traits
        if expected.value.size
    ]
    # Powers of tiny values underflow, and then a norm's gradient has no bound.
    assert np.mean(free) < (0.02 if op in ("l2_pool_backward", "lp_pool_backward") else 0.001)


@pytest.mark.parametrize("op", OPS)
def test_finite_inputs_overflow_no_sum_and_no_result(op):
    for case, (expected,) in generated(op):
        arrays = [array.astype(np.float64) for array in case.arrays()]
        if all(np.isfinite(array).all() for array in arrays):
            assert np.isfinite(expected.answer()).all(), case
            order = {"l2": 2, "lp": getattr(case.p, "norm", 1)}.get(op[:2], 1)
            added = arrays[0] if op.startswith(("l2", "lp")) else arrays[-1]
            terms = case.family.terms(case.p, case.shapes)
            rounding = precision(np.dtype(case.dtype), case.p.profile)
            assert np.abs(added).max(initial=0) ** order * terms <= rounding.summed.largest, case


def test_a_ratio_that_underflows_before_its_root_is_no_fault():
    x, dy = np.array([[[2.0**60, 2.0**-120]]], np.float32), np.ones((1, 1, 1), np.float32)
    case = Case.of("lp_pool_backward", x, dy, p=Pool(2, norm=1.5, layout="BCW"))
    trial = judge(Correct(Style(gradient="ratio")), case, ARENA)
    assert trial.got[0][0, 0, 1] == 0 < trial.expected[0].answer()[0, 0, 1]
    assert trial.failure is None


class DropsLastCell(Correct):
    def kernel(self, x, p):
        kernel = Kernel(x, p, self.style)
        kernel.cells[..., -1] = 0
        return kernel


@pytest.mark.parametrize("profile", ["canonical", Profile("native", half_sums="native")])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["avg_pool", "l2_pool", "lp_pool"])
def test_one_dropped_cell_shows_in_a_64_by_64_window(op, dtype, profile):
    case = Case(op, Pool(64, profile=profile), ((1, 1, 64, 64),), dtype, "one_hot")
    assert case.arrays()[0].flat[-1] != 0
    assert judge(Correct(), case, ARENA).failure is None
    assert judge(DropsLastCell(), case, ARENA).failure.kind == "value"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("pattern", ["ones", "integers"])
def test_one_dropped_cell_shows_among_4096_integers(dtype, pattern):
    case = Case("avg_pool", Pool(64), ((1, 1, 64, 64),), dtype, pattern)
    assert judge(DropsLastCell(), case, ARENA).failure.kind == "value"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_16_bit_sum_may_stall_only_where_sums_are_native(dtype):
    x = np.ones((1, 1, 64, 64), dtype)
    stalled = Correct().avg_pool(x, Pool(64, profile="acl"))
    assert stalled <= 0.5
    for profile, wrong in (("canonical", True), ("acl", False)):
        (expected,) = Case.of("avg_pool", x, p=Pool(64, profile=profile)).expected([x])
        assert expected.wrong(stalled).all() == wrong


@pytest.mark.parametrize("op", SLIDING)
@pytest.mark.parametrize(("dtype", "narrower"), [("float64", "float32"), ("float32", "float16")])
def test_computing_in_a_narrower_type_shows(op, dtype, narrower):
    case = Case(op, Pool(3, 2, norm=3), ((1, 2, 7, 7),), dtype, "uniform")
    arrays = case.arrays()
    got = getattr(reference, op)(*(array.astype(narrower) for array in arrays), case.p)
    assert compare(case.expected(arrays), [got.astype(dtype)]).kind == "value"


def test_a_large_window_lends_no_slack_to_its_neighbour():
    x = np.array([[[2.0**40, 2.0**40, 0, 0]]], np.float32)
    (expected,) = Case.of("avg_pool", x, p=Pool(2, layout="BCW")).expected([x])
    got = np.array([[[2.0**40 + 2**17, -1e-30]]], np.float32)
    assert expected.wrong(got).ravel().tolist() == [False, True]
