"""The three built-in backends are certified on every op, and refuse invalid calls alike."""

import numpy as np
import pytest
from support.onnx_graphs import node, save_model

from poolcert import reference
from poolcert.backends import load
from poolcert.backends.numpy_backend import NumpyBackend
from poolcert.conformance import certify, check
from poolcert.conformance.ops import OPS
from poolcert.reference import (
    Adaptive,
    Broadcast,
    ChannelPool,
    Concat,
    Gather,
    InvalidParameter,
    Mask,
    Pool,
    Reindex,
    Reshape,
    Scatter,
    Slice,
    Trim,
    Unpool,
)
from poolcert.reports.totals import branch_totals, never_entered

BUILT_IN = [
    "numpy",
    pytest.param("numba", marks=pytest.mark.needs("numba")),
    pytest.param("gl", marks=pytest.mark.gl),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_op_is_certified(name, tmp_path):
    result = certify(name, level="quick", max_cases=8000, jobs=1, timeout=120)

    assert (result.verdict, result.findings, result.reasons) == ("certified", [], [])
    assert [op.op for op in result.ops if op.counts.passed] == list(OPS)
    totals = branch_totals(result)
    assert not totals.unmeasured
    assert not totals.excluded
    assert totals.percent > 85
    # The figure leaves out a function that is never entered, so it cannot show one.
    assert totals.functions > 50
    missed = unentered(result)
    if missed:  # A sum of no cells is rare among so few cases for each op.
        missed &= unentered(certify(name, level="quick", op="sum_axes", jobs=1, timeout=120))
    if missed:
        missed &= unentered(certify_wide_windows(name, tmp_path))
    if missed:
        pools = ["quantized_max_pool", "quantized_avg_pool"]
        bytes_last = {"op": pools, "dtype": "int8", "layout": "BHWC"}
        missed &= unentered(certify(name, level="quick", **bytes_last, jobs=1, timeout=120))
    assert missed == set()


def certify_wide_windows(name, folder):
    """So few cases seldom have wide, overlapping windows over many channels."""
    layer = node("MaxPool", outputs="y,indices", kernel_shape=[13, 13], pads=[6] * 4)
    only = {"op": ["max_pool", "max_pool_indices"], "dtype": "float32", "layout": "BHWC"}
    model = save_model(folder, [layer], [1, 32, 13, 13])
    return certify(name, level="quick", model=model, **only, max_cases=60, jobs=1, timeout=120)


def unentered(result):
    return {(file.path, one.name) for file in result.coverage for one in never_entered(file)}


def ones(*shape):
    return np.ones(shape, np.float32)


PLANE = ones(1, 1, 2, 2)
INVALID = [
    ("index", (ones(3),), Gather([3]), "indices=.*out of range"),
    ("index_backward", (ones(3), ones(1)), Gather([-4]), "indices=.*out of range"),
    ("pack_indices", (ones(3),), Gather([[0]]), "indices=.*rank 1"),
    ("unpack_indices", (ones(2),), Scatter([0, 5], 5), "indices=.*out of range"),
    ("unpack_indices", (ones(3),), Scatter([0, 1], 5), "indices=.*one entry for each"),
    ("reverse_index", (ones(3),), Reindex([3], 2, True), "indices=.*out of range"),
    ("pack_mask", (ones(2),), Mask([1, 0, 1]), "mask=.*as long as the axis"),
    ("unpack_mask", (ones(3),), Mask([1, 0, 1]), "mask=.*3 true entries"),
    ("concat", ([ones(2, 3), ones(2, 4)],), Concat(0), "xs=.*equal on all axes but"),
    ("concat_backward", ([ones(2), ones(1)], ones(4)), Concat(0), "dy.shape=.*must be"),
    ("slice_right", (ones(2),), Trim(3), "count=3.*at most"),
    ("strided_slice", (ones(2),), Slice(axis=1), "axis=1.*out of range"),
    ("reshape", (ones(6),), Reshape((4, -1)), "shape=.*6 elements"),
    ("broadcast_to", (ones(2),), Broadcast((3,)), "shape=.*must be 1 or equal"),
    ("max_unpool", (PLANE, np.full(PLANE.shape, 9)), Unpool(3), "indices=9.*plane of 9"),
    ("max_unpool", (PLANE, np.zeros((1, 1, 2, 1), int)), Unpool(3), "indices.shape="),
    ("avg_pool", (PLANE,), Pool(3), "kernel=3.*must fit"),
    ("max_pool_backward", (PLANE, PLANE), Pool(2), "dy.shape=.*must be"),
    ("adaptive_avg_pool_backward", (PLANE, PLANE), Adaptive(1), "dy.shape=.*must be"),
    ("channel_pool", (PLANE,), ChannelPool(3, pad=0), "size=3.*must fit"),
]


@pytest.mark.parametrize("name", ["reference", *BUILT_IN])
def test_an_invalid_call_names_the_argument_and_the_rule(name):
    implementation = reference if name == "reference" else load(name)
    for op, arrays, p, words in INVALID:
        with pytest.raises(InvalidParameter, match=words):
            getattr(implementation, op)(*arrays, p)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("op", ["max_unpool", "max_unpool_backward"])
def test_unpooling_more_rows_than_numpy_buffers_at_once(name, op):
    check(load(name), f"{op}/float32/1x9000x1+1x9000x1/ramp.0/size=3/layout=BWC")


class AddsBeforeItDivides(NumpyBackend):
    dtypes = ("float32",)

    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.count_include_pad and not p.ceil_mode

    def avg_pool_backward(self, x, dy, p):
        with np.errstate(all="ignore"):
            dx = super().avg_pool_backward(x, dy, p)
            sums = dx * np.float32(np.prod(p.kernel))
        return np.where(np.isinf(sums), sums, dx)


@pytest.mark.slow
def test_a_gradient_that_overflows_before_it_divides_is_caught():
    result = certify(
        AddsBeforeItDivides, op="avg_pool_backward", level="quick", jobs=0, no_coverage=True
    )
    assert result.verdict == "failed"
    assert all("inf" in finding.message for finding in result.findings)


@pytest.mark.needs("numba")
@pytest.mark.parametrize(("shape", "layout"), [((1, 2, 9, 40), "BCHW"), ((1, 5, 5, 64), "BHWC")])
def test_the_tuned_gradients_take_the_largest_dy(shape, layout):
    p, dy = Pool(3, 1, 1, layout=layout, count_include_pad=True), np.full(shape, 3e38, np.float32)
    dx = load("numba").avg_pool_backward(np.zeros_like(dy), dy, p)
    assert dx.max() == pytest.approx(3e38, rel=1e-6)
