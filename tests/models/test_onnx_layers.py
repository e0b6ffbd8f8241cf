"""An ONNX node becomes the calls that compute what onnxruntime computes for it."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support.onnx_graphs import graph_of, model_of, node, save_model

from poolcert import reference
from poolcert.conformance.models import read_model
from poolcert.reference import Pool, Reshape, Unpool

SHAPE = (2, 3, 7, 6)
LARGEST = 2**63 - 1
K = {"kernel_shape": [3, 2]}


def answers(layer, x):
    return [
        getattr(reference, call.op)([x] * len(call.shapes) if call.op == "concat" else x, call.p)
        for call in layer.calls
    ]


def runtime_answers(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal(SHAPE, np.float32)


@pytest.mark.parametrize(
    ("proto", "opset", "constants"),
    [
        (node("AveragePool", **K, pads=[2, 0, 1, 1]), 7, {}),
        (node("AveragePool", **K, pads=[1, 1, 1, 1], count_include_pad=1), 11, {}),
        (node("AveragePool", **K, strides=[3, 1], auto_pad="SAME_LOWER"), 11, {}),
        (node("MaxPool", **K, strides=[3, 2], ceil_mode=1, dilations=[1, 2]), 12, {}),
        (node("MaxPool", **K, auto_pad="SAME_UPPER", ceil_mode=1), 12, {}),
        (node("MaxPool", **K, auto_pad="VALID"), 8, {}),
        (node("LpPool", **K, p=3), 18, {}),
        (node("GlobalAveragePool"), 7, {}),
        (node("GlobalMaxPool"), 7, {}),
        (node("GlobalLpPool", p=1), 7, {}),
        (node("ReduceMean", axes=[2, 3]), 13, {}),
        (node("ReduceMax", "x,a"), 18, {"a": [-1, -2]}),
        (node("Concat", "x,x,x", axis=-2), 13, {}),
        (node("Slice", starts=[1], ends=[LARGEST], axes=[2]), 9, {}),
        (node("Slice", "x,s,e"), 13, {"s": [0], "e": [-1]}),
        (node("Slice", "x,s,e,a,t"), 13, {"s": [-1], "e": [-LARGEST], "a": [3], "t": [-2]}),
        (node("Slice", "x,s,e,,t"), 13, {"s": [-99], "e": [-99], "t": [-1]}),
        (node("Gather", "x,i", axis=1), 13, {"i": [2, -1, 0]}),
        (node("Gather", "x,i"), 13, {"i": 1}),
        (node("Compress", "x,c", axis=1), 11, {"c": [True, False, True]}),
        (node("Reshape", "x,s"), 13, {"s": [0, -1, 0]}),
        (node("Flatten"), 9, {}),
        (node("Flatten", axis=-1), 13, {}),
        (node("Unsqueeze", axes=[0, 3]), 11, {}),
        (node("Expand", "x,s"), 13, {"s": [4, 1, 1, 7, 1]}),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_every_call_gives_the_nodes_answer(tmp_path, x, proto, opset, constants):
    path = save_model(tmp_path, [proto], ("batch", *SHAPE[1:]), opset, **constants)
    (layer,), (right,) = read_model(path).layers, runtime_answers(path, x)
    assert layer.calls, layer.unusable
    for answer in answers(layer, x):
        np.testing.assert_allclose(answer, right, atol=1e-5, strict=True)


def test_a_slice_of_several_axes_takes_one_after_another(tmp_path, x):
    proto = node("Slice", starts=[1, 2], ends=[-1, 5], axes=[3, 2])
    path = save_model(tmp_path, [proto], SHAPE, 9)
    (right,) = runtime_answers(path, x)
    for call in read_model(path).layers[0].calls:
        assert call.shapes == (x.shape,)
        x = reference.strided_slice(x, call.p)
    np.testing.assert_array_equal(x, right, strict=True)


def test_a_split_is_a_slice_for_each_output(tmp_path):
    path = save_model(tmp_path, [node("Split", "x", "a,b,c", axis=2, num_outputs=3)], SHAPE)
    slices = [call.p for call in read_model(path).layers[0].calls if call.op == "strided_slice"]
    assert [(p.start, p.stop) for p in slices] == [(0, 3), (3, 6), (6, 7)]


def test_indices_and_unpooling(tmp_path):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("MaxPool", "x", "y,i", **window),
        node("MaxUnpool", "y,i", "natural", **window),
        node("MaxUnpool", "y,i,s", "sized", **window),
    ]
    pool, *unpools = read_model(save_model(tmp_path, nodes, SHAPE, s=SHAPE)).layers
    assert [call.op for call in pool.calls] == ["max_pool", "max_pool_indices"]
    assert [layer.calls[0].p for layer in unpools] == [Unpool((6, 6)), Unpool((7, 6))]


def test_shapes_follow_through_arithmetic_on_shapes(tmp_path):
    nodes = [
        node("Shape", "x", "shape"),
        node("Constant", "", "zero", value=numpy_helper.from_array(np.array(0))),
        node("Gather", "shape,zero", "batch"),
        node("Mul", "batch,three", "planes"),
        node("Unsqueeze", "planes", "first", axes=[0]),
        node("Concat", "first,rest", "target", axis=0),
        node("Reshape", "x,target", "rows"),
        node("MaxPool", "rows", kernel_shape=[2]),
    ]
    nodes[1].ClearField("input")
    path = save_model(tmp_path, nodes, (None, *SHAPE[1:]), 9, three=3, rest=[1, -1])
    *_, reshape, pool = read_model(path).layers
    assert reshape.calls[0].p == Reshape((6, 1, -1))
    assert pool.calls == (("max_pool", Pool(2, 1, layout="BCW"), ((6, 1, 42),)),)


def test_a_window_that_starts_in_the_padding_is_dropped_in_old_opsets_too(tmp_path):
    window = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    nodes = [node("MaxPool", **window), node("Flatten", "y", "z")]
    _, flatten = read_model(save_model(tmp_path, nodes, (1, 1, 5), 12)).layers
    assert flatten.calls[0].shapes == ((1, 1, 3),)


def test_the_shape_of_a_reshape_was_once_an_attribute(tmp_path):
    (layer,) = read_model(save_model(tmp_path, [node("Reshape", shape=[0, -1])], SHAPE, 4)).layers
    assert layer.calls[0].p == Reshape((2, -1))


@pytest.mark.parametrize("location", ["weights.bin", "missing.bin", "../weights.bin"])
def test_weights_outside_the_file_are_never_read(tmp_path, location):
    nodes = [node("Conv", "x,w"), node("GlobalMaxPool", "y", "z"), node("Reshape", "z,s", "r")]
    model = model_of(nodes, SHAPE, w=np.ones((5, 3, 1, 1), np.float32), s=[2, 5])
    (folder := tmp_path / "model").mkdir()
    for place in (folder, tmp_path):
        (place / "weights.bin").write_bytes(model.graph.initializer[1].raw_data)
    for tensor in model.graph.initializer:
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)
    (folder / "net.onnx").write_bytes(model.SerializeToString())

    pool, reshape = read_model(folder / "net.onnx").layers
    assert pool.calls[0].shapes == ((2, 5, 7, 6),)
    assert reshape.unusable == "the input 'shape' is stored outside the file"


BRANCH = graph_of([node("MaxPool", **K)], SHAPE)


@pytest.mark.parametrize(
    ("nodes", "shape", "reason"),
    [
        ([node("Relu", "x", "r"), node("MaxPool", "r", **K)], (1, 3, "height", 6), "height open"),
        ([node("Odd", "x", "r", domain="vendor"), node("MaxPool", "r", **K)], SHAPE, "Odd node"),
        ([node("MaxPool", domain="vendor")], SHAPE, "domain 'vendor'"),
        ([node("ArgMin", "x", "i"), node("Gather", "x,i")], SHAPE, "computed at run time"),
        ([node("DepthToSpace")], SHAPE, "no op like DepthToSpace"),
        ([node("MaxPool")], SHAPE, "no 'kernel_shape'"),
        ([node("MaxPool", **K, pads=[1])], SHAPE, "not a valid MaxPool"),
        ([node("MaxPool", **K, strides=[0, 0])], SHAPE, "at least 1"),
        ([node("GlobalMaxPool")], (1,) * 6, "6 axes"),
        ([node("MaxPool", **K)], (0, 3, 7, 6), "empty"),
        ([node("MaxPool", **K)], (1, 10**6, 10**6, 10**6), "134,217,728 elements"),
        ([node("If", then_branch=BRANCH)], SHAPE, "inside the If node"),
    ],
)
def test_a_node_of_no_use_is_listed_with_the_reason(tmp_path, nodes, shape, reason):
    (layer,) = read_model(save_model(tmp_path, nodes, shape)).layers
    assert not layer.calls
    assert reason in layer.unusable


def test_the_layers_of_a_local_function_are_found(tmp_path):
    model = model_of([node("Block", domain="vendor")], SHAPE)
    body = [node("MaxPool", "a", "b", **K)]
    model.functions.append(
        helper.make_function("vendor", "Block", ["a"], ["b"], body, model.opset_import[:1])
    )
    onnx.save(model, tmp_path / "net.onnx")
    assert read_model(tmp_path / "net.onnx").layers[0].calls[0].shapes == (SHAPE,)


def test_every_layer_has_a_name_of_its_own(tmp_path):
    nodes = [node("Flatten", "x", out, name=name) for out, name in zip("abc", "ff", strict=False)]
    layers = read_model(save_model(tmp_path, [*nodes, node("Flatten")], SHAPE)).layers
    assert [layer.name for layer in layers] == ["f", "f (2)", "y"]


def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path):
    model = model_of([node("MaxPool", **K)], SHAPE)
    del model.opset_import[1]
    content = model.SerializeToString()
    for length in range(len(content)):
        (tmp_path / "net.onnx").write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"net\.onnx: not a"):
            read_model(tmp_path / "net.onnx")


def test_the_format_is_told_without_the_suffix(tmp_path):
    path = save_model(tmp_path, [node("Flatten")], SHAPE).rename(tmp_path / "model.pb")
    assert read_model(path).layers[0].kind == "Flatten"


def test_without_onnx_the_message_names_the_extra(tmp_path, monkeypatch):
    path = save_model(tmp_path, [node("Flatten")], SHAPE)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ValueError, match=r"poolcert\[onnx\]"):
        read_model(path)


def test_same_padding_fixes_the_output_size_whatever_the_ceil_mode(tmp_path):
    first = node(
        "MaxPool", "x", "a", kernel_shape=[1], strides=[2], auto_pad="SAME_UPPER", ceil_mode=1
    )
    path = save_model(
        tmp_path, [first, node("MaxPool", "a", kernel_shape=[1])], (1, 1, 4), opset=17
    )

    assert read_model(path).layers[1].calls[0].shapes == ((1, 1, 2),)
