"""The shape of each tensor in an ONNX graph, and the values of the small constant ones.

Exporters compute a Reshape's target from Shape nodes, which ONNX's inference follows only in part.
So it is run node by node here, and such arithmetic is evaluated on the way.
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

ONNX_ERRORS = (
    onnx.checker.ValidationError,
    onnx.defs.SchemaError,
    shape_inference.InferenceError,
    RuntimeError,
    TypeError,
    ValueError,
)
_LARGEST_CONSTANT = 1 << 16
_ARITHMETIC = {"Constant", "ConstantOfShape", "Identity", "Cast", "CastLike", "Range", "Where"}
_ARITHMETIC |= {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Floor", "Ceil", "Min", "Max"}
_ARITHMETIC |= {"Equal", "Less", "Greater", "Not", "And", "Or", "Sqrt", "Pow", "ReduceProd"}
_ARITHMETIC |= {"Gather", "Slice", "Split", "Concat", "Reshape", "Squeeze", "Unsqueeze"}
_ARITHMETIC |= {"Expand", "Tile", "Transpose"}


def text_of(name: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    return name.decode(errors="replace") if isinstance(name, bytes) else name


def domain_of(entry: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if entry.domain == "ai.onnx" else text_of(entry.domain)


class Tensors:
    """Knows the outputs of the nodes that it has visited, which must come in the graph's order."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self._opsets = {"": 1} | {domain_of(one): one.version for one in model.opset_import}
        self.makers = {name: node for node in graph.node for name in node.output}
        quantizers = (node for node in graph.node if node.op_type == "QuantizeLinear")
        self.quantizers = {name: node for node in quantizers for name in node.input[:1]}
        self._constants: dict[str, onnx.TensorProto] = {}
        self._withheld: dict[str, str] = {}  # why a constant's values are not read
        self._causes: dict[str, str] = {}  # why a tensor has no shape
        self.lacked_a_size = False  # whether a shape was asked for that an open size decides
        self._types = {info.name: info.type for info in graph.input}
        self._stored = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        for info in graph.input:
            if _fixed_shape(info.type) is None:
                self._causes[info.name] = _open_sizes(info)
        self._open = set(self._causes.values())
        for tensor in graph.initializer:
            self._add_constant(tensor.name, tensor)

    def shape(self, name: str) -> Shape:
        shape = _fixed_shape(self._types.get(name))
        if shape is None:
            cause = self._causes.get(name, f"nothing makes {name!r}")
            self.lacked_a_size |= cause in self._open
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
        if name not in self._constants:
            why = self._withheld.get(name, "is computed at run time")
            raise Unusable(f"the input {role!r} {why}")
        try:
            return numpy_helper.to_array(self._constants[name])
        except (KeyError, *ONNX_ERRORS):
            raise Unusable(f"the input {role!r} is damaged") from None

    def visit(self, node: onnx.NodeProto) -> None:
        is_standard = not domain_of(node)
        tensor = next((one.t for one in node.attribute if one.HasField("t")), None)
        if is_standard and node.op_type == "Constant" and node.output and tensor is not None:
            self._add_constant(node.output[0], tensor)
            return
        inferred = self._inferred(node)
        for name in filter(None, node.output):
            # What the file stores may be for another batch, so it comes second.
            known = [one[name] for one in (inferred, self._stored) if name in one]
            known.sort(key=lambda one: _fixed_shape(one) is None)
            self._types[name] = known[0] if known else onnx.TypeProto()
            if not self.has_shape(name):
                self._causes[name] = self._cause(node)
        if is_standard and inferred and all(map(self._is_small, node.output)):
            # The evaluator's errors have no common class. The values then just stay unknown.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                for name, array in zip(node.output, self._evaluated(node), strict=False):
                    self._add_constant(name, numpy_helper.from_array(np.asarray(array)))

    def _add_constant(self, name: str, tensor: onnx.TensorProto) -> None:
        self._types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            self._withheld[name] = "is stored outside the file"
        elif not self._is_small(name):
            self._withheld[name] = f"has more than {_LARGEST_CONSTANT:,} values"
        else:
            self._constants[name] = tensor

    def _is_small(self, name: str) -> bool:
        return self.has_shape(name) and math.prod(self.shape(name)) <= _LARGEST_CONSTANT

    def _inferred(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        domain = node.domain = domain_of(node)
        if domain == MICROSOFT and text_of(node.op_type).startswith("QLinear"):
            return self._inferred_as_floats(node)
        opsets = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        data = {name: self._constants[name] for name in node.input if name in self._constants}
        # A subgraph may use any tensor that is made before it.
        has_graph = any(attribute.HasField("g") for attribute in node.attribute)
        try:
            types = self._types if has_graph else {n: self._types[n] for n in node.input if n}
            schema = onnx.defs.get_schema(node.op_type, self._opsets[domain], domain)
            return shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
        except (KeyError, IndexError, *ONNX_ERRORS):
            return {}

    def _inferred_as_floats(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        """ONNX has no schema for these. Each input is followed by its scale and zero point."""
        kind = node.op_type.removeprefix("QLinear")
        inputs = node.input[2::3] if kind == "Concat" else node.input[:-2:3]
        if not all(map(self.has_shape, inputs)) or not inputs:
            return {}
        settings = {one.name: one for one in node.attribute}
        if settings.pop("channels_last", onnx.AttributeProto()).i:
            return {}
        plain = helper.make_node(kind, [f"{name} as floats" for name in inputs], node.output)
        plain.attribute.extend(one for name, one in settings.items() if name != "opset")
        for name, own in zip(inputs, plain.input, strict=True):
            self._types[own] = helper.make_tensor_type_proto(
                onnx.TensorProto.FLOAT, self.shape(name)
            )
        inferred = self._inferred(plain)
        for one in inferred.values():
            one.tensor_type.elem_type = self.element_type(inputs[0])
        return inferred

    def _evaluated(self, node: onnx.NodeProto) -> list[Array]:
        names = [name for name in node.input if name]
        if node.op_type in ("Shape", "Size") and self.has_shape(names[0]):
            inputs = {names[0]: np.broadcast_to(np.float32(0), self.shape(names[0]))}
        elif node.op_type in _ARITHMETIC:
            inputs = {name: self.values(name, name) for name in names}
        else:
            return []
        # As a graph, because the evaluator reads a bare node in the newest opset.
        ends = [list(map(helper.make_empty_tensor_value_info, n)) for n in (inputs, node.output)]
        graph = helper.make_graph([node], "constant", ends[0], ends[1])
        return list(ReferenceEvaluator(graph, opsets=self._opsets).run(None, inputs))  # type: ignore[arg-type]

    def _cause(self, node: onnx.NodeProto) -> str:
        """The first one upstream."""
        for name in node.input:
            if name in self._causes and not self.has_shape(name):
                return self._causes[name]
        name = node.name or node.output[0]
        return f"the output of the {text_of(node.op_type)} node {name!r} cannot be inferred"


def _fixed_shape(kind: onnx.TypeProto | None) -> Shape | None:
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    axes = kind.tensor_type.shape.dim
    return tuple(axis.dim_value for axis in axes) if all(map(is_fixed, axes)) else None


def _open_sizes(info: onnx.ValueInfoProto) -> str:
    axes = enumerate(info.type.tensor_type.shape.dim)
    names = [text_of(one.dim_param) or f"axis {i}" for i, one in axes if not is_fixed(one)]
    return f"the model's input {info.name!r} leaves {', '.join(names) or 'its shape'} open"
