"""Parameter classes: what a backend sees, and what invalid arguments raise."""

import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from poolcert import reference
from poolcert.reference import (
    Adaptive,
    Broadcast,
    ChannelPool,
    Concat,
    Gather,
    InvalidParameter,
    Mask,
    Pad,
    Pool,
    Profile,
    Reindex,
    Reshape,
    Scatter,
    Slice,
    Trim,
    Unpool,
)

X = np.zeros((1, 1, 4, 4), np.float32)
V = np.zeros(3, np.float32)


def assert_invalid(call, argument_and_value, rule):
    with pytest.raises(InvalidParameter) as raised:
        call()
    assert isinstance(raised.value, ValueError)
    assert str(raised.value).startswith(f"{argument_and_value}: ")
    assert rule in str(raised.value)


def test_short_forms_are_spelled_out():
    p = Pool(np.int64(3), pads=[1, (0, -2)], layout="BWHC")
    assert (p.kernel, p.stride, p.dilation) == ((3, 3), (3, 3), (1, 1))
    assert p.pads == ((1, 1), (0, -2))
    assert (p.ceil_mode, p.count_include_pad, p.auto_pad, p.norm) == (False, True, None, 2)
    assert p.profile == Profile()
    assert type(p.kernel[0]) is int


def test_parameters_are_frozen_values():
    p = Pool([2, 3], profile="caffe")
    twins = {p, Pool((2, 3), (2, 3), 0, profile="caffe"), replace(p), pickle.loads(pickle.dumps(p))}
    assert twins == {p}
    assert p != replace(p, profile="genix")
    with pytest.raises(FrozenInstanceError):
        p.kernel = (1, 1)


@pytest.mark.parametrize(
    ("layout", "shape", "output"),
    [
        ("BCHW", (2, 3, 8, 9), (2, 3, 4, 3)),
        ("BHWC", (2, 8, 9, 3), (2, 4, 3, 3)),
        ("BWHC", (2, 9, 8, 3), (2, 3, 4, 3)),
    ],
)
def test_tuples_are_in_height_width_order_whatever_the_layout(layout, shape, output):
    assert Pool((2, 3), layout=layout).output_shape(shape) == output


@pytest.mark.parametrize(("rule", "pair"), [("same_upper", (1, 2)), ("same_lower", (2, 1))])
def test_resolve_fills_in_same_pads(rule, pair):
    p = Pool((4, 1), (1, 3), auto_pad=rule).resolve((1, 1, 5, 5))
    assert (p.pads, p.auto_pad) == ((pair, (0, 0)), rule)
    assert p.resolve((1, 1, 5, 5)) == p


@pytest.mark.parametrize(
    ("arguments", "named", "rule"),
    [
        ({"kernel": 0}, "kernel=0", "at least 1"),
        ({"kernel": 2.5}, "kernel=2.5", "integer"),
        ({"kernel": None}, "kernel=None", "integer"),
        ({"kernel": "22"}, "kernel='22'", "integers"),
        ({"kernel": (2, 2, 2)}, "kernel=(2, 2, 2)", "one entry per spatial axis"),
        ({"stride": (1, -1)}, "stride=(1, -1)", "at least 1"),
        ({"dilation": 0}, "dilation=0", "at least 1"),
        ({"pads": 0.5}, "pads=0.5", "integer"),
        ({"pads": (1, 1, 1, 1)}, "pads=(1, 1, 1, 1)", "one entry per spatial axis"),
        ({"pads": [(1, 1, 1), 0]}, "pads=[(1, 1, 1), 0]", "(before, after) pair"),
        ({"ceil_mode": "yes"}, "ceil_mode='yes'", "True or False"),
        ({"count_include_pad": None}, "count_include_pad=None", "True or False"),
        ({"norm": 0.5}, "norm=0.5", "at least 1"),
        ({"norm": np.inf}, "norm=inf", "finite"),
        ({"norm": np.nan}, "norm=nan", "finite"),
        ({"norm": "2"}, "norm='2'", "finite"),
        ({"layout": "NCHW"}, "layout='NCHW'", "did you mean 'BCHW'"),
        ({"profile": "cafe"}, "profile='cafe'", "did you mean 'caffe'"),
        ({"auto_pad": "SAME_UPPER"}, "auto_pad='SAME_UPPER'", "did you mean 'same_upper'"),
        ({"auto_pad": "same_upper", "ceil_mode": True}, "auto_pad='same_upper'", "ceil_mode"),
        ({"auto_pad": "same_lower", "pads": 1}, "auto_pad='same_lower'", "pads=1"),
    ],
)
def test_invalid_pool_arguments(arguments, named, rule):
    assert_invalid(lambda: Pool(**{"kernel": 2, **arguments}), named, rule)


@pytest.mark.parametrize(
    ("call", "named", "rule"),
    [
        (lambda: Profile(ties="frist"), "ties='frist'", "did you mean 'first'"),
        (lambda: Pool(2).output_shape((4, 4)), "shape=(4, 4)", "needs 4 axes"),
        (lambda: reference.max_pool(X, Pool(5)), "kernel=5", "must fit size 4"),
        (lambda: reference.max_pool(X, Pool(3, dilation=2)), "kernel=3", "spans 5 cells"),
        (lambda: reference.avg_pool(X, Pool(1, pads=-2)), "pads=(-2, -2)", "at least one cell"),
        (lambda: reference.avg_pool(X, Pool(1, 1, [0, (-4, 9)])), "pads=(-4, 9)", "one cell"),
        (lambda: reference.avg_pool(X.astype("int8"), Pool(2)), "x.dtype='int8'", "float32"),
        (lambda: reference.lp_pool(X.astype("int8"), Pool(2)), "x.dtype='int8'", "float32"),
        (
            lambda: reference.max_pool_backward(X, X, Pool(2)),
            "dy.shape=(1, 1, 4, 4)",
            "must be (1, 1, 2, 2)",
        ),
    ],
)
def test_invalid_calls(call, named, rule):
    assert_invalid(call, named, rule)


@pytest.mark.parametrize(
    ("make", "arguments", "named", "rule"),
    [
        (Adaptive, [0], "size=0", "at least 1"),
        (
            Pad,
            [[(0, 0)], "constant", 10**400],
            "value=100000000000000000...0000000000000000000",
            "fit in a float64",
        ),
        (Unpool, [(2, 2), "BCW"], "size=(2, 2)", "one entry per spatial axis"),
        (ChannelPool, [0], "size=0", "at least 1"),
        (ChannelPool, [3, 0], "stride=0", "at least 1"),
        (ChannelPool, [3, 1, 1, "mean"], "reducer='mean'", "sum, max"),
        (Concat, [0.5], "axis=0.5", "integer"),
        (Trim, [-1], "count=-1", "at least 0"),
        (Slice, [0, 1, 0], "step=0", "not be 0"),
        (Gather, [[0.5]], "indices=[0.5]", "integers"),
        (Gather, [[[0], [0, 1]]], "indices=[[0], [0, 1]]", "equal length"),
        (Scatter, [[0], -1], "size=-1", "at least 0"),
        (Reindex, [[0, 1], 1, True], "size=1", "number of indices"),
        (Mask, [[0, 2]], "mask=[0, 2]", "True and False"),
        (Reshape, [(-1, -1)], "shape=(-1, -1)", "only one"),
        (Reshape, [3, "K"], "order='K'", "C, F"),
        (Broadcast, [(-1, 3)], "shape=(-1, 3)", "at least 0"),
    ],
)
def test_invalid_arguments_of_the_other_classes(make, arguments, named, rule):
    assert_invalid(lambda: make(*arguments), named, rule)


@pytest.mark.parametrize(
    ("op", "p", "named", "rule"),
    [
        ("index", Gather([[0, 3]]), "indices=((0, 3),)", "3 is out of range"),
        ("index", Gather([0], axis=1), "axis=1", "out of range"),
        ("pack_indices", Gather([-4]), "indices=(-4,)", "-4 is out of range"),
        ("pack_indices", Gather([[0]]), "indices=((0,),)", "rank 1"),
        ("unpack_indices", Scatter([0, 1, 2], 2), "indices=(0, 1, 2)", "2 is out of range"),
        ("unpack_indices", Scatter([0], 2), "indices=(0,)", "each of 3 positions"),
        ("reverse_index", Reindex([3], 9, True), "indices=(3,)", "3 is out of range"),
        ("reverse_index", Reindex([0, 0, -3], 2, False), "indices=(0, 0, -3)", "out of range"),
        ("pack_mask", Mask([True]), "mask=(True,)", "as long as the axis"),
        ("pack_mask", Mask([1, 1, 1, 0]), "mask=(True, True, True, False)", "as long as the axis"),
        ("unpack_mask", Mask([1, 0, 1]), "mask=(True, False, True)", "3 true entries"),
        *[(op, Trim(4), "count=4", "at most") for op in ("slice_left", "slice_right")],
        *[(op, Trim(4, drop=True), "count=4", "at most") for op in ("ltrim", "rtrim")],
        ("strided_slice", Slice(axis=-2), "axis=-2", "out of range"),
        ("reshape", Reshape((2, -1)), "shape=(2, -1)", "3 elements"),
        ("reshape", Reshape(0), "shape=(0,)", "3 elements"),
        ("broadcast_to", Broadcast((3, 1)), "shape=(3, 1)", "1 or equal"),
    ],
)
def test_parameters_that_do_not_fit_the_input(op, p, named, rule):
    assert_invalid(lambda: getattr(reference, op)(V, p), named, rule)
    assert_invalid(lambda: getattr(reference, f"{op}_backward")(V, V, p), named, rule)


@pytest.mark.parametrize(
    ("xs", "named", "rule"),
    [
        ([], "xs=[]", "at least one"),
        ([X, X[..., :1]], "xs=[(1, 1, 4, 4), (1, 1, 4, 1)]", "all axes but axis 0"),
        ([X, V[:0]], "xs=[(1, 1, 4, 4), (0,)]", "all axes but axis 0"),
        ([V, V.astype("int8")], "xs=['float32', 'int8']", "dtypes must be equal"),
    ],
)
def test_arrays_that_do_not_concatenate(xs, named, rule):
    assert_invalid(lambda: reference.concat(xs, Concat(0)), named, rule)
    assert_invalid(lambda: reference.concat_backward(xs, V, Concat(0)), named, rule)


@pytest.mark.parametrize("index", [-2, 16])
def test_an_unpool_index_outside_its_plane(index):
    indices, p, named = np.full(X.shape, index), Unpool(4), f"indices={index}"
    assert_invalid(lambda: reference.max_unpool(X, indices, p), named, "plane of 16 cells")
    assert_invalid(lambda: reference.max_unpool_backward(X, indices, X, p), named, "16 cells")


def test_a_channel_window_that_does_not_fit():
    assert_invalid(lambda: reference.channel_pool(X, ChannelPool(4, pad=1)), "size=4", "must fit")
