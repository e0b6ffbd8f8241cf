"""Broadcasts, moves on every axis and quantised pools, as a model's file has them."""

import numpy as np
from support.onnx_graphs import node, save_model

from poolcert.conformance import certify
from poolcert.conformance.models import read_model
from poolcert.reference import (
    Elementwise,
    GatherElements,
    Pad,
    Permute,
    QuantizedElementwise,
    QuantizedPool,
    Reduce,
    Roi,
    Tile,
)

UNITS = {"s": np.float32(0.5), "z": np.int8(-3), "s2": np.float32(0.25), "z2": np.int8(7)}
THEIRS = {"zero_point": -3, "out_zero_point": 7, "rescale": 2.0}
WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2]}
MICROSOFT = {"domain": "com.microsoft"}


def calls(path):
    return [[tuple(call) for call in layer.calls] for layer in read_model(path).layers]


def test_a_pool_between_dequantize_and_quantize_runs_both_ways(tmp_path):
    nodes = [
        node("QuantizeLinear", "x,s,z", "q"),
        node("DequantizeLinear", "q,s,z", "d"),
        node("MaxPool", "d", "m", **WINDOW),
        node("QuantizeLinear", "m,s2,z2"),
    ]
    ((plain, quantized),) = calls(save_model(tmp_path, nodes, [1, 8, 6, 6], **UNITS))
    assert plain[0] == "max_pool"
    assert quantized == ("quantized_max_pool", QuantizedPool(2, **THEIRS), ((1, 8, 6, 6),))


def test_shapes_are_followed_through_qlinear_nodes(tmp_path):
    nodes = [
        node("QuantizeLinear", "x,s,z", "q"),
        node("QLinearAveragePool", "q,s,z,s2,z2", "a", **WINDOW, **MICROSOFT),
        node("QLinearAdd", "a,s,z,a,s,z,s,z", "b", **MICROSOFT),
        node("QLinearConcat", "s,z,a,s,z,b,s,z", "c", axis=1, **MICROSOFT),
        node("QLinearGlobalAveragePool", "c,s,z,s2,z2", channels_last=0, **MICROSOFT),
    ]
    path = save_model(tmp_path, nodes, [1, 8, 6, 6], **UNITS)
    assert calls(path) == [
        [
            (
                "quantized_avg_pool",
                QuantizedPool(2, count_include_pad=False, **THEIRS),
                ((1, 8, 6, 6),),
            )
        ],
        [("quantized_add", QuantizedElementwise(*(0.5, -3) * 3), ((1, 8, 3, 3),) * 2)],
        [("quantized_avg_pool", QuantizedPool(3, 1, **THEIRS), ((1, 16, 3, 3),))],
    ]
    flags = {"op": "quantized_avg_pool", "level": "quick", "max_cases": 60, "no_coverage": True}
    result = certify("numpy", model=path, jobs=0, **flags)
    assert [layer.status for layer in result.layers] == ["passed", "out of scope", "passed"]


def test_the_layers_of_an_attention_block(tmp_path):
    nodes = [
        node("Add", "x,bias", "a"),
        node("Transpose", "a", "t", perm=[0, 2, 1]),
        node("Where", "mask,t,low", "w"),
        node("Max", "w,low,t", "m"),
        node("Pad", "m,pads,low,axes", "p"),
        node("Tile", "p,repeats", "r"),
        node("GatherElements", "r,picks", axis=-1),
    ]
    constants = {"bias": np.ones(4, np.float32), "mask": np.ones((4, 1), bool)}
    constants |= {"low": np.float32(-9), "pads": [1, 2], "axes": [-1], "repeats": [1, 2, 1]}
    path = save_model(tmp_path, nodes, [2, 3, 4], picks=np.zeros((2, 8, 1), int), **constants)
    whole, p = (2, 4, 3), Elementwise()
    assert calls(path) == [
        [("broadcast_add", p, ((2, 3, 4), (4,)))],
        [("permute_axes", Permute((0, 2, 1)), ((2, 3, 4),))],
        [("broadcast_where", p, ((4, 1), whole, ()))],
        [("broadcast_maximum", p, (whole, ())), ("broadcast_maximum", p, (whole, whole))],
        [("pad_axes", Pad([(0, 0), (0, 0), (1, 2)], value=-9), (whole,))],
        [("tile_axes", Tile((1, 2, 1)), ((2, 4, 6),))],
        [("gather_elements", GatherElements(-1), ((2, 8, 6), (2, 8, 1)))],
    ]


def test_an_old_broadcast_is_aligned_by_its_axis(tmp_path):
    nodes = [node("Add", "x,bias", broadcast=1, axis=1)]
    path = save_model(tmp_path, nodes, [2, 3, 4, 3], opset=6, bias=np.ones(3, np.float32))
    assert calls(path) == [[("broadcast_add", Elementwise(), ((2, 3, 4, 3), (3, 1, 1)))]]


def test_reductions_and_boxes_have_onnxs_defaults(tmp_path):
    nodes = [node("ReduceSum", "x", "s"), node("RoiAlign", "x,corners,items")]
    boxes = {"corners": np.ones((3, 4), np.float32), "items": np.zeros(3, np.int64)}
    assert calls(save_model(tmp_path, nodes, [1, 2, 5, 5], **boxes)) == [
        [("sum_axes", Reduce(range(4), keepdims=True), ((1, 2, 5, 5),))],
        [("roi_align", Roi(1), ((1, 2, 5, 5), (3, 5)))],
    ]
