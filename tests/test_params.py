"""Parameter classes: what a backend sees, and what invalid arguments raise."""

import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from poolcert import reference
from poolcert.reference import InvalidParameter, Pool, Profile

X = np.zeros((1, 1, 4, 4), np.float32)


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
