"""Works out the shape of each tensor in an ONNX graph, and the values of small constant ones.

Exporters compute a Reshape's target from Shape nodes, which ONNX's inference follows only in part.
So inference is run node by node here, and such arithmetic is evaluated on the way.
"""

import math
import warnings
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from ...backends.runtimes.onnx_nodes import MICROSOFT
from ...reference.arrays import Array, Shape
from .layer import Unusable
from .onnx_sizes import is_fixed

# What the onnx package raises on a malformed model.
ONNX_ERRORS = (
    onnx.checker.ValidationError,
    onnx.defs.SchemaError,
    shape_inference.InferenceError,
    RuntimeError,
    TypeError,
    ValueError,
)
_LARGEST_CONSTANT = 1 << 16  # in elements; the limit keeps weights from being decoded
# The nodes that are evaluated when all their inputs are constants.
_ARITHMETIC = {"Constant", "ConstantOfShape", "Identity", "Cast", "CastLike", "Range", "Where"}
_ARITHMETIC |= {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Floor", "Ceil", "Min", "Max"}
_ARITHMETIC |= {"Equal", "Less", "Greater", "Not", "And", "Or", "Sqrt", "Pow", "ReduceProd"}
_ARITHMETIC |= {"Gather", "Slice", "Split", "Concat", "Reshape", "Squeeze", "Unsqueeze"}
_ARITHMETIC |= {"Expand", "Tile", "Transpose"}


def text_of(name: str | bytes) -> str:
    """Return a name as text. Protobuf gives bytes for a name that is not UTF-8."""
    return name.decode(errors="replace") if isinstance(name, bytes) else name


def domain_of(entry: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    """Return the domain of a node or an opset, with "" for both spellings of ONNX's own."""
    return "" if entry.domain == "ai.onnx" else text_of(entry.domain)


class Tensors:
    """What is known of a graph's tensors: its inputs, and the outputs of the visited nodes.

    Nodes must be visited in the graph's order.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self._opsets = {"": 1} | {domain_of(opset): opset.version for opset in model.opset_import}
        self.opset = self._opsets[""]
        # By a tensor's name: the node that outputs it, and a QuantizeLinear node that reads it.
        self.producers = {name: node for node in graph.node for name in node.output}
        quantizers = (node for node in graph.node if node.op_type == "QuantizeLinear")
        self.quantizers = {name: node for node in quantizers for name in node.input[:1]}
        self._constants: dict[str, onnx.TensorProto] = {}
        self._why_no_values: dict[str, str] = {}
        self._why_no_shape: dict[str, str] = {}
        self.lacked_a_size = False  # whether a shape was asked for that an open size decides
        self._types = {info.name: info.type for info in graph.input}
        self._stored_types = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        for info in graph.input:
            if _fixed_shape(info.type) is None:
                self._why_no_shape[info.name] = _describe_open_sizes(info)
        self._open_size_causes = set(self._why_no_shape.values())
        for tensor in graph.initializer:
            self._add_constant(tensor.name, tensor)

    def shape(self, name: str) -> Shape:
        """Return a tensor's shape. Raises Unusable, with the cause, if it is not known."""
        shape = _fixed_shape(self._types.get(name))
        if shape is None:
            cause = self._why_no_shape.get(name, f"no node or input of the graph gives {name!r}")
            self.lacked_a_size |= cause in self._open_size_causes
            raise Unusable(f"its shapes are not known: {cause}")
        return shape

    def has_shape(self, name: str) -> bool:
        return _fixed_shape(self._types.get(name)) is not None

    def element_type(self, name: str) -> int:
        return int(self._types.get(name, onnx.TypeProto()).tensor_type.elem_type)

    def set_shape(self, name: str, shape: Shape) -> None:
        if name in self._types:
            self._types[name] = helper.make_tensor_type_proto(self.element_type(name), shape)

    def values(self, name: str, role: str) -> Array:
        """Return a constant's values, or raise Unusable, calling the input by its `role`."""
        if name not in self._constants:
            why = self._why_no_values.get(name, "is computed at run time")
            raise Unusable(f"the input {role!r} {why}")
        try:
            return numpy_helper.to_array(self._constants[name])
        except (KeyError, *ONNX_ERRORS):
            raise Unusable(f"the input {role!r} is damaged") from None

    def visit(self, node: onnx.NodeProto) -> None:
        """Record the types and shapes of a node's outputs, and the values of constant ones."""
        is_standard = not domain_of(node)
        tensor = next((field.t for field in node.attribute if field.HasField("t")), None)
        if is_standard and node.op_type == "Constant" and node.output and tensor is not None:
            self._add_constant(node.output[0], tensor)
            return
        inferred = self._inferred(node)
        for name in filter(None, node.output):
            # A fixed shape comes first. Of two, the stored one may be for another batch size.
            known = [types[name] for types in (inferred, self._stored_types) if name in types]
            known.sort(key=lambda kind: _fixed_shape(kind) is None)
            self._types[name] = known[0] if known else onnx.TypeProto()
            if not self.has_shape(name):
                self._why_no_shape[name] = self._first_cause(node)
        if is_standard and inferred and all(map(self._is_small, node.output)):
            # The evaluator's errors have no common class. The values then just stay unknown.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                for name, array in zip(node.output, self._evaluated(node), strict=False):
                    self._add_constant(name, numpy_helper.from_array(np.asarray(array)))

    def _add_constant(self, name: str, tensor: onnx.TensorProto) -> None:
        """Record a constant's type, and either its values or why they are not read."""
        self._types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            self._why_no_values[name] = "is stored outside the file"
        elif not self._is_small(name):
            self._why_no_values[name] = f"has more than {_LARGEST_CONSTANT:,} values"
        else:
            self._constants[name] = tensor

    def _is_small(self, name: str) -> bool:
        return self.has_shape(name) and math.prod(self.shape(name)) <= _LARGEST_CONSTANT

    def _inferred(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        """Return the types that ONNX infers for a node's outputs, or {} if it cannot."""
        domain = node.domain = domain_of(node)
        if domain == MICROSOFT and text_of(node.op_type).startswith("QLinear"):
            return self._inferred_as_floats(node)
        opsets = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        data = {name: self._constants[name] for name in node.input if name in self._constants}
        # A subgraph may use any tensor that is made before it.
        has_graph = any(attribute.HasField("g") for attribute in node.attribute)
        try:
            types = (
                self._types
                if has_graph
                else {name: self._types[name] for name in node.input if name}
            )
            schema = onnx.defs.get_schema(node.op_type, self._opsets[domain], domain)
            return shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
        except (KeyError, IndexError, *ONNX_ERRORS):
            return {}

    def _inferred_as_floats(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        """Infer a QLinear node's outputs from its float form, as ONNX has no schema for it."""
        kind = node.op_type.removeprefix("QLinear")
        # Each input is followed by its scale and zero point. The output's scale and zero point
        # come first in a Concat, and last in the others.
        inputs = node.input[2::3] if kind == "Concat" else node.input[:-2:3]
        if not all(map(self.has_shape, inputs)) or not inputs:
            return {}
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if attributes.pop("channels_last", onnx.AttributeProto()).i:
            return {}
        attributes.pop("opset", None)
        plain = helper.make_node(kind, [f"{name} as floats" for name in inputs], node.output)
        plain.attribute.extend(attributes.values())
        for name, float_name in zip(inputs, plain.input, strict=True):
            self._types[float_name] = helper.make_tensor_type_proto(
                onnx.TensorProto.FLOAT, self.shape(name)
            )
        inferred = self._inferred(plain)
        for output_type in inferred.values():
            output_type.tensor_type.elem_type = self.element_type(inputs[0])
        return inferred

    def _evaluated(self, node: onnx.NodeProto) -> list[Array]:
        """Return the values of a node's outputs, or [] if it is no shape arithmetic.

        Raises if an input that it needs is not a constant.
        """
        names = [name for name in node.input if name]
        if node.op_type in ("Shape", "Size") and self.has_shape(names[0]):
            inputs = {names[0]: np.broadcast_to(np.float32(0), self.shape(names[0]))}
        elif node.op_type in _ARITHMETIC:
            inputs = {name: self.values(name, name) for name in names}
        else:
            return []
        # The node goes into a graph, because the evaluator reads a bare node in the newest opset.
        graph_inputs = list(map(helper.make_empty_tensor_value_info, inputs))
        graph_outputs = list(map(helper.make_empty_tensor_value_info, node.output))
        graph = helper.make_graph([node], "constant", graph_inputs, graph_outputs)
        return list(ReferenceEvaluator(graph, opsets=self._opsets).run(None, inputs))  # type: ignore[arg-type]

    def _first_cause(self, node: onnx.NodeProto) -> str:
        """Return why a node's output has no shape, blaming an input that has none if possible."""
        for name in node.input:
            if name in self._why_no_shape and not self.has_shape(name):
                return self._why_no_shape[name]
        name = node.name or node.output[0]
        return f"the output of the {text_of(node.op_type)} node {name!r} cannot be inferred"


def _fixed_shape(kind: onnx.TypeProto | None) -> Shape | None:
    """Return the shape in a type, or None if any size in it is open."""
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    axes = kind.tensor_type.shape.dim
    return tuple(axis.dim_value for axis in axes) if all(map(is_fixed, axes)) else None


def _describe_open_sizes(info: onnx.ValueInfoProto) -> str:
    axes = enumerate(info.type.tensor_type.shape.dim)
    names = [
        text_of(axis.dim_param) or f"axis {number}" for number, axis in axes if not is_fixed(axis)
    ]
    return f"the model's input {info.name!r} leaves {', '.join(names) or 'its shape'} open"
