"""The case matrix: its budgets, its trait pairs, its ladder, and narrow backends."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest

from poolcert.backends import Backend
from poolcert.backends.numpy_backend import NumpyBackend
from poolcert.conformance.execution.queues import in_batches
from poolcert.conformance.generators.family import Dice
from poolcert.conformance.generators.networks import WINDOWS
from poolcert.conformance.ops import OPS
from poolcert.conformance.ops.case import Case
from poolcert.conformance.planning.case_stream import CaseStream, Part
from poolcert.conformance.planning.levels import LEVELS, hand_of
from poolcert.conformance.planning.sampler import Sampler, find_anchors
from poolcert.conformance.planning.scope import Scope, varied
from poolcert.reference import InvalidParameter


def backend(op="avg_pool", condition=lambda p, shape: True, **attributes):
    supports = classmethod(lambda cls, op, p, shapes, dtype: condition(p, shapes[0]))
    return type("Some", (Backend,), {op: print, "supports": supports, **attributes})


def matrix(cls, op="avg_pool", level="standard", seed=0):
    return CaseStream(Scope.of(cls), op, LEVELS[level], seed)


def all_of(kind, matrix):
    survey = matrix.survey()
    parts = (Part(kind, number) for number in range(survey.finite_parts[kind]))
    return [case for part in parts for case in matrix.part(part, survey.anchors)]


def combinations(cases, order):
    return {some for case in cases for some in itertools.combinations(sorted(case.traits), order)}


def test_the_standard_budgets():
    standard = LEVELS["standard"]

    assert sum(standard.budgets(list(OPS), None).values()) >= 50_000
    assert standard.budgets(["avg_pool"], None) == {"avg_pool": 12_000}
    for op, among_all in standard.budgets(list(OPS), None).items():
        assert 1_500 <= standard.budgets([op], None)[op] / 2 <= among_all * hand_of(op, OPS).hands
    assert sum(standard.budgets(list(OPS), 100).values()) == 100
    assert min(standard.budgets(list(OPS), len(OPS)).values()) >= 1


def test_a_seed_fixes_the_cases():
    def ids(seed):
        cases = matrix(NumpyBackend, "index", "quick", seed).cases()
        return [case.id for case in itertools.islice(cases, 400, 600)]

    assert ids(1) == ids(1) != ids(2)


@pytest.mark.slow
@pytest.mark.parametrize("op", ["max_pool", "index_backward"])
def test_every_feasible_pair_of_traits_occurs_and_nearly_all_come_first(op):
    scope = Scope.of(NumpyBackend)
    sampler = Sampler(scope, op, find_anchors(scope, op, Dice("other")), Dice("more"))
    feasible = combinations((sampler.next() for _ in range(6000)), 2)

    cases = matrix(NumpyBackend, op).cases()
    late = feasible - combinations(itertools.islice(cases, 500), 2)

    assert len(late) < len(feasible) / 200
    for case in itertools.islice(
        cases, LEVELS["standard"].budgets(list(OPS), None)[op] * 4 // 5 - 500
    ):
        late -= combinations([case], 2) if late else set()
    assert late == set()


@pytest.mark.parametrize(
    "condition",
    [
        lambda p, shape: not p.ceil_mode and not any(map(any, p.pads)) and p.dilation == (1, 1),
        lambda p, shape: p.kernel == (7, 7) and p.stride == (3, 3) and shape[1] % 32 == 0,
        lambda p, shape: shape[2:] == (224, 224) and shape[0] == 1 and p.kernel == (2, 2),
    ],
)
def test_a_narrow_backend_gets_varied_cases_inside_its_scope(condition):
    narrow = matrix(backend(condition=condition))
    anchors = find_anchors(narrow.scope, "avg_pool", Dice())
    cases = [case for n in range(3) for case in narrow.part(Part("random", n), anchors)]

    assert all(condition(case.p, case.shapes[0]) for case in cases)
    assert len({(case.p, case.shapes) for case in cases}) > 100


def test_the_ladder_has_every_rung_of_every_dimension():
    sizes = defaultdict(set)
    for case in all_of("ladder", matrix(backend())):
        for name, size in zip("BCHWK", (*case.shapes[0], case.p.kernel[1]), strict=True):
            sizes[name].add(size)
        sizes["BC"].add(case.shapes[0][0] * case.shapes[0][1] * (min(case.shapes[0][:2]) > 200))

    rungs = {2**power + step for power in range(3, 17) for step in (-1, 0, 1)}
    assert all(rungs <= sizes[name] for name in "BCHWK")
    assert max(sizes["BC"]) > 2**16


def test_a_pad_on_each_axis_outgrows_eight_bits():
    pads = {case.p.pads for case in all_of("ladder", matrix(backend(), level="quick"))}
    assert {((257, 257), (0, 0)), ((0, 0), (257, 257))} <= pads


def test_channels_with_an_inexact_reciprocal_come_with_a_second_image():
    shapes = {case.shapes[0][:2] for case in all_of("enumerated", matrix(backend()))}
    assert {(2, 41), (2, 47), (2, 49)} <= shapes


def test_deep_has_the_whole_genix_grid():
    layouts = ("BWHC", "BHWC", "BCHW")
    scope = Scope.of(backend(layouts=layouts, profiles=("canonical", "genix")))
    base = find_anchors(scope, "avg_pool", Dice())[0].knobs()
    grid = set()
    for variation in list(OPS["avg_pool"].family.enumerated(deep=True))[-18_225:]:
        case = scope.admit("avg_pool", next(iter(variation(base))))
        knobs = case.knobs()
        assert (knobs["size"], knobs["channels"], case.p.profile.name) == ((11, 13), 2, "genix")
        assert case.p.ceil_mode
        assert case.p.count_include_pad
        grid.add((case.p, case.shapes))

    assert len(grid) == 18_225
    assert OPS["avg_pool_backward"].family is OPS["avg_pool"].family


def test_standard_has_the_layers_of_networks_at_their_true_shapes():
    cases = all_of("layers", matrix(backend(layouts=("BCW", "BHWC", "BCDHW"))))
    seen = [case.knobs() for case in cases]
    missing = [
        one for one in WINDOWS if not any(knobs.items() >= one.knobs().items() for knobs in seen)
    ]

    assert {one.network for one in missing} == {"VGG-16", "YOLOv3-tiny", "YOLOv4"}  # the largest
    assert len(missing) == 4


def test_a_backend_without_padding_gets_resnets_first_pool_with_its_input_padded():
    cases = all_of("layers", matrix(backend(condition=lambda p, shape: not np.any(p.pads))))

    assert any(case.shapes[0] == (1, 64, 114, 114) and case.p.kernel == (3, 3) for case in cases)


@pytest.mark.parametrize("op", ["max_pool", "adaptive_avg_pool", "channel_pool", "max_unpool"])
def test_quick_has_a_few_layers_and_a_few_cases_with_several_large_sizes(op):
    quick = matrix(backend(op), op, "quick")

    assert len(all_of("layers", quick)) >= 8
    assert any(
        sorted(case.shapes[0])[1] >= 4 and case.size > 2000 for case in all_of("large", quick)
    )


def class_of(value):
    size = abs(value)
    if not 0 < size < math.inf:
        return "nan" if size != size else repr(value)
    return value > 0, "tiny" if size < 1e-38 else "huge" if size > 1e30 else "plain"


@pytest.mark.parametrize("op", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("layout", ["BCHW", "BHWC"])
def test_every_ordered_pair_of_classes_meets_in_the_first_and_the_last_window(op, layout):
    firsts, lasts = set(), set()
    for case in all_of("values", matrix(backend(op, layouts=(layout,)), op)):
        assert (case.p.kernel, case.p.stride) == ((1, 2), (1, 1))
        row_last = np.moveaxis(case.arrays()[0], layout.index("W"), -1).ravel().tolist()
        firsts.add(tuple(map(class_of, row_last[:2])))
        lasts.add(tuple(map(class_of, row_last[-2:])))

    for pairs in (firsts, lasts):
        assert len({(a, b) for a, b in pairs if a != b}) == 11 * 10


@pytest.mark.parametrize(
    ("op", "traits"), [("max_pool", {"empty_batch", "no_channels"}), ("broadcast_to", {"rank_0"})]
)
def test_a_degenerate_case_is_followed_by_an_ordinary_one_in_its_batch(op, traits):
    cases = list(itertools.islice(matrix(backend(op), op, "quick").cases(), 300))

    assert traits <= set().union(*(case.traits for case in cases if case.is_degenerate))
    for shift in range(100):
        for batch in in_batches(cases[shift:]):
            after = zip(batch, [*batch[1:], batch[-1]], strict=True)
            assert not any(one.is_degenerate and then.is_degenerate for one, then in after)


def test_a_variation_that_measures_an_invalid_call_gives_no_case():
    def variation(knobs):
        yield knobs
        raise InvalidParameter("no such call")

    case = Case.from_id("avg_pool/float32/1x1x1x3/ramp.0/kernel=1,2")
    assert list(varied(case.op, variation, case.knobs())) == [case]
