"""Recognises the pools of quantised values in an ONNX graph.

They are onnxruntime's QLinear nodes, plain pools of 8-bit integers, and plain pools between a
DequantizeLinear and a QuantizeLinear node. The "units" of a tensor are its scale and zero point.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from ...backends.runtimes.onnx_nodes import MICROSOFT
from ...reference import QuantizedPool
from ..ops.case_id import fields_of
from .layer import Call, Unusable
from .onnx_node import Node
from .onnx_tensors import domain_of

_PLAIN_KINDS = {
    "QLinearAveragePool": "AveragePool",
    "QLinearGlobalAveragePool": "GlobalAveragePool",
}
_QUANTIZED_OPS = {"avg_pool": "quantized_avg_pool", "max_pool": "quantized_max_pool"}

Units = tuple[float, int]  # a scale and a zero point


def plain_kind(node: Node) -> str | None:
    """Return the type of node that does to floats what this QLinear pool does, if it is one."""
    return _PLAIN_KINDS.get(node.proto.op_type) if domain_of(node.proto) == MICROSOFT else None


def quantized_calls(node: Node, plain: Sequence[Call]) -> Iterator[Call]:
    """Yield the quantised form of each of a node's `plain` calls, if the node is quantised."""
    for call in plain:
        if call.op in _QUANTIZED_OPS and (units := _units_around(node)):
            (scale, zero_point), (out_scale, out_zero_point) = units
            p = QuantizedPool(
                **fields_of(call.p),
                zero_point=zero_point,
                out_zero_point=out_zero_point,
                rescale=scale / out_scale,
            )
            yield Call(_QUANTIZED_OPS[call.op], p, call.shapes)


def _units_around(node: Node) -> tuple[Units, Units] | None:
    """Return the units of a pool's input and output, or None if it is not quantised."""
    proto = node.proto
    tensors = node.tensors
    if plain_kind(node):
        if node.setting("channels_last", 0):
            raise Unusable("it has its channels last")
        return _units(node, 1), _units(node, 3)
    if tensors.element_type(proto.input[0]) in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8):
        return (1, 0), (1, 0)
    producer = tensors.producers.get(proto.input[0])
    quantizer = tensors.quantizers.get(next(iter(proto.output), ""))
    if producer is None or quantizer is None or producer.op_type != "DequantizeLinear":
        return None
    try:
        return _units(Node(producer, tensors), 1), _units(Node(quantizer, tensors), 1)
    except Unusable:  # it is still a pool of floats
        return None


def _units(node: Node, position: int) -> Units:
    """Return the scale in the node's input at `position`, and the zero point in the next."""
    scale = np.ravel(node.setting("scale", position=position))
    zero_point = np.ravel(node.setting("zero_point", 0, position + 1))
    if scale.size != 1 or zero_point.size != 1 or not scale[0] > 0:
        raise Unusable("it has no single positive scale")
    return float(scale[0]), int(zero_point[0])
