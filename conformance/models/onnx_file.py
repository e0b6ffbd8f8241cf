"""Reads the pooling and shape layers of an ONNX file.

No other file is opened, so weights that are stored outside it are not read.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from ...reference import Pool
from .layer import Layer, Model
from .onnx_node import Node
from .onnx_nodes import calls_of, is_of_interest
from .onnx_sizes import fill_sizes, open_sizes
from .onnx_tensors import ONNX_ERRORS, Tensors, text_of


def read_model(path: Path, sizes: Mapping[str, int]) -> Model:
    """Return the model's layers. `sizes` fills sizes that its inputs leave open."""
    model = _load(path)
    try:
        fill_sizes(model.graph, sizes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    tensors = Tensors(model)
    layers = tuple(_uniquely_named(_layers(model.graph, tensors)))
    return Model(path.name, layers, open_sizes(model.graph) if tensors.lacked_a_size else ())


def _load(path: Path) -> onnx.ModelProto:
    """Parse the file, and inline its local functions so that their nodes are in the graph."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise ValueError(f"{path}: not an ONNX model, or one that is cut short") from None
    # A file that ends between two fields still parses. The opsets are stored after the graph.
    if not model.HasField("graph") or (model.ir_version >= 3 and not model.opset_import):
        raise ValueError(f"{path}: not a whole ONNX model: it has no graph, or no opset")
    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except ONNX_ERRORS as error:
        raise ValueError(f"{path}: its functions cannot be inlined: {error}") from None


def _layers(graph: onnx.GraphProto, tensors: Tensors) -> Iterator[Layer]:
    """Yield a layer for each node of interest, inferring shapes along the way.

    A node inside a subgraph, as of an If or a Loop, is listed as unusable.
    """
    for proto in graph.node:
        tensors.visit(proto)
        node = Node(proto, tensors)
        if is_of_interest(node):
            layer = Layer.of(_name(proto), text_of(proto.op_type), calls_of(node))
            _correct_pool_output(layer, proto, tensors)
            yield layer
        reason = f"it is inside the {text_of(proto.op_type)} node {_name(proto)!r}"
        for inner in _inner_nodes(proto):
            if is_of_interest(Node(inner, tensors)):
                yield Layer(_name(inner), text_of(inner.op_type), unusable=reason)


def _correct_pool_output(layer: Layer, proto: onnx.NodeProto, tensors: Tensors) -> None:
    """Replace the inferred output shape of a pooling node by the reference's.

    Before opset 22, ONNX's inference in ceil mode can give one window too many, under SAME too.
    """
    if layer.calls and isinstance(p := layer.calls[0].p, Pool):
        for output in proto.output:
            tensors.set_shape(output, p.output_shape(layer.calls[0].shapes[0]))


def _inner_nodes(proto: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes of this node's subgraphs, at any depth."""
    for attribute in proto.attribute:
        for inner in attribute.g.node:
            yield inner
            yield from _inner_nodes(inner)


def _name(proto: onnx.NodeProto) -> str:
    """Return the node's name, or else the name of an output, or else its type."""
    return text_of(next(filter(None, (proto.name, *proto.output)), proto.op_type))


def _uniquely_named(layers: Iterator[Layer]) -> Iterator[Layer]:
    """Yield the layers, with a number after each name that has come before."""
    seen: Counter[str] = Counter()
    for layer in layers:
        seen[layer.name] += 1
        count = seen[layer.name]
        yield layer if count == 1 else replace(layer, name=f"{layer.name} ({count})")
