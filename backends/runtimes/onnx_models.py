"""Builds an ONNX model of one node for a case, for the ONNX backends and for exports."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, ModelProto, ValueInfoProto

from ...reference.arrays import Array, as_dtype
from ...reference.signatures import result_dtype
from .onnx_nodes import Node, node_for

# The first opset in which ceil mode drops a window that starts past the input.
OPSET = 22
_LEAST_IR_VERSION = 4  # Before it, every initializer had to be an input too.
_MOST_SHOWN = 16  # values of a constant, in a message


def build_model(op: str, arrays: Sequence[Array], p: Any) -> tuple[ModelProto, dict[str, Array]]:
    """Return the model and its feeds. Raises Unsupported for a case that ONNX cannot state.

    `arrays` is flat: the method's arrays, or the inputs of `concat`. The model's last
    output is the op's answer. For `max_pool_indices` the first holds the maxima, and the
    indices are ours plus `onnx_nodes.plane_starts(x.shape)`.
    """
    return model_of(node_for(op, arrays, p), op, arrays, p)


def model_of(
    node: Node, op: str, arrays: Sequence[Array], p: Any, opset: int = OPSET, is_open: bool = False
) -> tuple[ModelProto, dict[str, Array]]:
    """Return the model of a call's node, and its feeds. If `is_open`, their sizes are names."""
    # The model is filled in place. onnx.helper copies every part into its parent, which takes
    # longer than running the model.
    model = ModelProto()
    model.opset_import.add(version=opset)
    model.ir_version = max(
        onnx.helper.find_min_ir_version_for(model.opset_import), _LEAST_IR_VERSION
    )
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
        # Axes that broadcast together get one name. A size of 1 stays, since it may be stretched.
        from_end = enumerate(array.shape, start=-array.ndim)
        sizes = [f"n{-axis}" if is_open and size > 1 else size for axis, size in from_end]
        _declare(graph.input.add(name=name), array.dtype, sizes)
    for name in node.constants:
        graph.initializer.append(onnx.numpy_helper.from_array(node.inputs[name], name))
    # Only the rank is declared, so that the runtime has to work out the sizes.
    unknown = [None] * len(p.output_shape_for([array.shape for array in arrays]))
    # The values have the type of the first array, or in Where that of "a".
    dtype = node.inputs.get("a", arrays[0]).dtype.name
    # The last output is the answer. MaxPool gives the maxima before their indices.
    dtypes = [dtype, result_dtype(op, dtype)][-len(node.outputs) :]
    for name, dtype in zip(node.outputs, dtypes, strict=True):
        _declare(graph.output.add(name=name), as_dtype(dtype), unknown)
    return model, feeds


def _attribute_fields(value: float | str | Sequence[int]) -> dict[str, Any]:
    """Return the fields of an AttributeProto that holds this value."""
    if isinstance(value, int):
        return {"type": AttributeProto.INT, "i": int(value)}
    if isinstance(value, float):
        return {"type": AttributeProto.FLOAT, "f": value}
    if isinstance(value, str):
        return {"type": AttributeProto.STRING, "s": value.encode()}
    return {"type": AttributeProto.INTS, "ints": value}


def _declare(
    value: ValueInfoProto, dtype: np.dtype[Any], shape: Sequence[int | str | None]
) -> None:
    """Give a graph's input or output its type and shape. A size may be a name, or None for any."""
    tensor = value.type.tensor_type
    tensor.elem_type = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    tensor.shape.SetInParent()  # a scalar has a shape too
    add_axis = tensor.shape.dim.add
    for size in shape:
        add_axis(**{"dim_param" if isinstance(size, str) else "dim_value": size})


def node_text(model: ModelProto) -> str:
    """Return the node's type with its attributes and constant inputs, as in `Gather(axis=1)`."""
    (node,) = model.graph.node
    values = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    for constant in model.graph.initializer:
        array = onnx.numpy_helper.to_array(constant)
        values[constant.name] = array.tolist() if array.size <= _MOST_SHOWN else "..."
    texts = (f"{name}={_value_text(value)}" for name, value in values.items())
    return f"{node.op_type}({', '.join(texts)})"


def _value_text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def model_source(model: ModelProto) -> str:
    """Return Python that makes `model` and its `feeds`, from arrays with their inputs' names."""
    feeds = ", ".join(f"{value.name!r}: {value.name}" for value in model.graph.input)
    text = onnx.printer.to_text(model).strip()
    parsing = f'model = onnx.parser.parse_model("""\n{text}\n""")'
    return f"import onnx.parser\n{parsing}\nfeeds = {{{feeds}}}"
