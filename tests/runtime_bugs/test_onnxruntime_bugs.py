"""Each of onnxruntime's known deviations, from a direct call. A test fails once it is gone."""

from math import inf, nan

import numpy as np
import pytest
from direct_onnx import LOWEST, caller, integers, plane

onnxruntime = pytest.importorskip("onnxruntime")

POOLS = [("AveragePool", {}), ("MaxPool", {}), ("LpPool", {"p": 1})]


@caller
def call(model, feeds):
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), None, ["CPUExecutionProvider"]
    )
    return session.run(None, feeds)


@pytest.mark.parametrize(("op_type", "own"), POOLS)
def test_same_ignores_the_dilation(op_type, own):
    x, window = plane([1, 2, 3]), {"kernel_shape": [2], "dilations": [2], **own}
    right = call(op_type, x, pads=[1, 1], **window)
    assert len(right) == 3
    # For MaxPool: [3, 2] in place of [2, 3, 2].
    assert call(op_type, x, auto_pad="SAME_UPPER", **window) == right[1:]


def test_same_pads_go_negative():
    x, window = plane([1, 2, 3]), {"kernel_shape": [1], "strides": [3], "auto_pad": "SAME_UPPER"}
    assert call("AveragePool", x, **window) == [2]  # poolcert: [1]
    assert call("LpPool", x, **window) == [2]  # poolcert: [1]
    assert call("MaxPool", x, outputs=("y", "indices"), **window) == [1]  # poolcert: [0]
    with pytest.raises(Exception, match="padding values must be non-negative"):
        call("MaxPool", x, **window)


@pytest.mark.parametrize("value", [-inf, nan])
def test_a_maximum_starts_at_the_lowest_finite_value(value):
    assert call("MaxPool", plane([value]), kernel_shape=[1]) == [LOWEST]  # poolcert: the value
    assert call("GlobalMaxPool", plane([value])) == [LOWEST]


def test_the_float16_maximum_of_nan_is_neg_inf():
    assert call("MaxPool", plane([nan], np.float16), kernel_shape=[1]) == [-inf]  # poolcert: NaN
    assert call("GlobalMaxPool", plane([nan], np.float16)) == [-inf]


@pytest.mark.parametrize("stop", [2**31 - 1, 2**63 - 1])
def test_a_backward_slice_to_the_largest_integer_is_not_clamped(stop):
    def backwards_to(stop):
        x = np.array([1, 2], np.float32)
        return call("Slice", x, integers(1), integers(stop), integers(0), integers(-1))

    assert backwards_to(stop - 1) == []
    assert backwards_to(stop) == [2, 1]  # right: []


def quantized_average(values, **window):
    one, zero = np.array(1, np.float32), np.array(0, np.int8)
    x = plane(values, np.int8)
    return call("QLinearAveragePool", x, one, zero, one, zero, domain="com.microsoft", **window)


def test_the_quantized_average_counts_the_overhang():
    window = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert quantized_average([2, 4, 6], **window) == [3, 3]  # poolcert: [3, 6]


def test_same_pads_go_negative_in_the_quantized_average():
    window = {"kernel_shape": [1], "strides": [3], "auto_pad": "SAME_UPPER"}
    assert quantized_average([1, 2, 3], **window) == [2]  # poolcert: [1]


def test_an_int64_sum_is_rounded_as_if_to_float64():
    assert call("ReduceSum", integers(2**53 + 1)) == [2**53]  # right: 2**53 + 1


def test_with_a_nan_a_reduction_gives_neither_nan_nor_the_winner_of_the_other_cells():
    assert call("ReduceMin", np.float32([2, nan, 2, 1])) == [2]  # poolcert: NaN or 1
    assert call("ReduceMax", np.float32([1, nan, 1, 4])) == [1]  # poolcert: NaN or 4


def maximum_of_a_box(*row):
    box = np.float32([[0, 0, 0, len(row) - 1, 0]])
    return call("MaxRoiPool", plane([row]), fed=box, pooled_shape=[1, 1], opset=21)


def test_the_maximum_of_a_box_starts_at_the_lowest_finite_value():
    assert maximum_of_a_box(-inf) == [LOWEST]  # right: -inf


def test_with_a_nan_the_maximum_of_a_box_is_neither_nan_nor_the_largest_other_cell():
    assert maximum_of_a_box(2, nan, 1) == [1]  # poolcert: NaN or 2
