"""One ONNX node, made with onnx.helper and handed to a runtime, with none of poolcert between."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

LOWEST = float(np.finfo(np.float32).min)


def plane(values, dtype=np.float32):
    """With a batch and a channel of 1."""
    return np.array(values, dtype)[None, None]


def integers(*values):
    return np.array(values, np.int64)


def model_of(op_type, feeds, constants, outputs=("y",), opset=22, **attributes):
    helper, names = onnx.helper, [f"c{number}" for number in range(len(constants))]
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    types |= {"y": types["x"], "indices": onnx.TensorProto.INT64}
    graph = helper.make_graph(
        [helper.make_node(op_type, [*feeds, *names], outputs, **attributes)],
        "direct",
        [helper.make_tensor_value_info(name, types[name], feeds[name].shape) for name in feeds],
        [helper.make_tensor_value_info(name, types[name], None) for name in outputs],
        list(map(onnx.numpy_helper.from_array, constants, names)),
    )
    opsets = {"": opset} | ({attributes["domain"]: 1} if "domain" in attributes else {})
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def caller(run):
    """From `run(model, feeds)`, a function of a node that gives its last output as a flat list."""

    def call(op_type, x, *constants, fed=None, **attributes):
        feeds = {"x": x} if fed is None else {"x": x, "fed": fed}
        return run(model_of(op_type, feeds, constants, **attributes), feeds)[-1].ravel().tolist()

    return call
