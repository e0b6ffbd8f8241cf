"""Builds an ONNX model of one node for a case, for the ONNX backends and for exports."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import AttributeProto, ModelProto, TensorProto, ValueInfoProto

from ...reference.arrays import Array
from .onnx_nodes import node_for

# The first opset in which ceil mode drops a window that starts past the input, and its IR version.
OPSET = 22
_IR_VERSION = 10


def build_model(op: str, arrays: Sequence[Array], p: Any) -> tuple[ModelProto, dict[str, Array]]:
    """Return the model and its feeds. Raises Unsupported for a case that ONNX cannot state.

    `arrays` is flat: the method's arrays, or the inputs of `concat`. The model's last
    output is the op's answer. For `max_pool_indices` the first holds the maxima, and the
    indices are ours plus `onnx_nodes.plane_starts(x.shape)`.
    """
    node = node_for(op, arrays, p)
    # The model is filled in place. onnx.helper copies every part into its parent, which takes
    # longer than running the model.
    model = ModelProto(ir_version=_IR_VERSION, producer_name="poolcert")
    model.opset_import.add(version=OPSET)
    if node.domain:
        model.opset_import.add(domain=node.domain, version=1)
    graph = model.graph
    graph.name = op
    proto = graph.node.add(op_type=node.op_type, input=node.inputs, output=node.outputs)
    if node.domain:
        proto.domain = node.domain
    for name, value in node.attributes.items():
        proto.attribute.add(name=name, **_attribute_fields(value))

    feeds = {name: array for name, array in node.inputs.items() if name not in node.constants}
    for name, array in feeds.items():
        _declare(graph.input.add(name=name), _element_type(array), array.shape)
    for name in node.constants:
        graph.initializer.append(onnx.numpy_helper.from_array(node.inputs[name], name))
    # Only the rank is declared, so that the runtime has to work out the sizes.
    unknown = [None] * _output_rank(op, arrays, p)
    # The first output has the type of the values (in Where, "a"), and a second one holds indices.
    types = (_element_type(node.inputs.get("a", arrays[0])), TensorProto.INT64)
    for name, element_type in zip(node.outputs, types, strict=False):
        _declare(graph.output.add(name=name), element_type, unknown)
    return model, feeds


def _attribute_fields(value: int | str | Sequence[int]) -> dict[str, Any]:
    """Return the fields of an AttributeProto that holds this value."""
    if isinstance(value, int):
        return {"type": AttributeProto.INT, "i": int(value)}
    if isinstance(value, str):
        return {"type": AttributeProto.STRING, "s": value.encode()}
    return {"type": AttributeProto.INTS, "ints": value}


def _declare(value: ValueInfoProto, element_type: int, shape: Sequence[int | None]) -> None:
    """Give a graph's input or output its type and shape. A size of None is left open."""
    tensor = value.type.tensor_type
    tensor.elem_type = element_type
    tensor.shape.SetInParent()  # a scalar has a shape too
    add_axis = tensor.shape.dim.add
    for size in shape:
        add_axis(dim_value=size)


def _element_type(array: Array) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(array.dtype)


def _output_rank(op: str, arrays: Sequence[Array], p: Any) -> int:
    if op in ("index", "reshape", "broadcast_to"):
        return len(p.output_shape(arrays[0].shape))
    return max(array.ndim for array in arrays)
