"""A miniature's right answer is that of the large case's edges, as the reference itself shows."""

import numpy as np
import pytest

from poolcert.conformance import Case
from poolcert.conformance.execution.comparison import compare
from poolcert.conformance.generators import huge
from poolcert.conformance.generators.family import Dice
from poolcert.conformance.generators.knobs import read, slots, written
from poolcert.conformance.ops import OPS
from poolcert.conformance.planning.declaration import everything
from poolcert.conformance.planning.huge_cases import huge_cases, like
from poolcert.conformance.planning.sampler import draw_knobs, find_anchors
from poolcert.conformance.planning.scope import Scope

SCOPE = Scope(everything(["canonical", "caffe", "genix"]))
# The gradient of a power is not judged among zeros.
WITH_EDGES = [op for op in OPS if not op.startswith(("reshape", "roi_", "broadcast_pow_backward"))]
MOST_WORK = 400_000


def moderate_cases(op):
    """The planned kinds at a small reach, and random cases with any two integers made large."""
    dice = Dice(op)
    family = OPS[op].family
    for anchor in find_anchors(SCOPE, op, dice)[:2]:
        for source in (family.far_apart, family.many_outputs):
            yield from like(anchor, source, 1 << 13)
    for _ in range(40):
        knobs = draw_knobs(SCOPE, op, dice) | {"pattern": "edges"}
        for slot in dice.shuffled(slots(knobs, family))[:2]:
            knobs = written(knobs, slot, read(knobs, slot) + dice.between(30, 400))
        if case := SCOPE.admit(op, knobs):
            yield case


@pytest.mark.parametrize("op", WITH_EDGES)
def test_the_reference_on_the_whole_arrays_agrees_with_the_miniature(op):
    cases = [case for case in moderate_cases(op) if case.work <= MOST_WORK]
    assert any(case.miniature.shapes != case.shapes for case in cases)
    for case in cases:
        whole = OPS[op].expected(case.arrays(), case.p)
        pairs = zip(case.output_excerpts(), whole, strict=True)
        edges = [excerpt.taken_from(right.answer()) for excerpt, right in pairs]
        assert compare(case.expected(case.cells()), edges) is None, case.id


@pytest.mark.parametrize("op", ["avg_pool", "max_pool_backward", "index", "broadcast_add"])
def test_planned_cases_pass_each_limit_with_sizes_that_fit_an_int(op):
    anchors = find_anchors(SCOPE, op, Dice())
    cases = huge_cases(SCOPE, op, anchors, Dice(), rounds=1).cases
    arrays = [case for case in cases if case.has_huge_array]

    assert all(Case.from_id(case.id) == case for case in cases)
    assert max(max(case.shapes[0]) for case in arrays) <= huge.LONGEST_AXIS
    for limit in (2**31, 2**32):
        assert any(limit < case.largest_array < 1.1 * limit for case in arrays)
    assert any(2**23 < case.largest_array < 2**25 and not case.is_huge for case in cases)


def test_an_op_without_very_large_arrays_plans_none():
    cases = huge_cases(SCOPE, "reshape", find_anchors(SCOPE, "reshape", Dice()), Dice(), 1).cases
    assert not any(case.miniature for case in cases)


def test_a_wrapped_offset_leads_to_a_decoy():
    case = Case.from_id("avg_pool/float32/1x1x67553x67553/edges.0/kernel=2/stride=67551")
    flat = case.arrays()[0].reshape(-1)
    last = flat.size - 1

    assert 0 < abs(flat[last]) < 4
    assert [flat[last % wrap] for wrap in (2**32, 2**31, 2**30, 2**29)] == [99] * 4


def test_an_index_in_a_huge_plane_is_judged_as_a_real_position():
    case = Case.from_id("max_pool_indices/float32/1x1x67553x67553/edges.0/kernel=1/stride=67552")
    (right,) = case.expected(case.cells())
    corners = np.array([0, 67552, 67552 * 67553, 67553**2 - 1]).reshape(1, 1, 2, 2)

    assert not right.wrong(corners).any()
    assert right.wrong(corners % 2**32).ravel().tolist() == [False, False, True, True]


def test_overlapping_windows_on_a_long_axis_have_no_miniature():
    with pytest.raises(ValueError, match="cannot be judged by its edges"):
        Case.from_id("avg_pool/float32/1x1x50000x50000/edges.0/kernel=3/stride=2")
