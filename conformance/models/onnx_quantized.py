"""Recognises the pools, sums and products of quantised values in an ONNX graph.

They are onnxruntime's QLinear nodes, plain pools of 8-bit integers, and plain nodes between
DequantizeLinear and QuantizeLinear nodes. The "units" of a tensor are its scale and zero point.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from ...backends.runtimes.onnx_nodes import MICROSOFT
from ...reference import QuantizedElementwise, QuantizedPool
from ..ops.case_id import fields_of
from .layer import Call, Unusable
from .onnx_node import Node
from .onnx_tensors import domain_of

_PLAIN_KINDS = {
    "QLinearAveragePool": "AveragePool",
    "QLinearGlobalAveragePool": "GlobalAveragePool",
    "QLinearAdd": "Add",
    "QLinearMul": "Mul",
}
_QUANTIZED_BROADCASTS = {"broadcast_add": "quantized_add", "broadcast_mul": "quantized_mul"}
_QUANTIZED_OPS = {"avg_pool": "quantized_avg_pool", "max_pool": "quantized_max_pool"}

Units = tuple[float, int]  # a scale and a zero point


def plain_kind(node: Node) -> str | None:
    """Return the type of node that does to floats what this QLinear node does, if it is one."""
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
        elif call.op in _QUANTIZED_BROADCASTS and (units := _units_around(node, operands=2)):
            (a_scale, a_zero_point), (b_scale, b_zero_point), out_units = units
            units_of_all = QuantizedElementwise(
                a_scale, a_zero_point, b_scale, b_zero_point, *out_units
            )
            yield Call(_QUANTIZED_BROADCASTS[call.op], units_of_all, call.shapes)


def _units_around(node: Node, operands: int = 1) -> list[Units]:
    """Return the units of a node's operands and of its output, or none if it is not quantised."""
    proto = node.proto
    tensors = node.tensors
    if plain_kind(node):
        if node.setting("channels_last", 0):
            raise Unusable("it has its channels last")
        # Each operand is followed by its units, and those of the output come last.
        positions = (*range(1, 3 * operands, 3), 3 * operands)
        return [_units(node, position) for position in positions]
    holds_bytes = tensors.element_type(proto.input[0]) in (
        onnx.TensorProto.INT8,
        onnx.TensorProto.UINT8,
    )
    if holds_bytes and operands == 1:
        return [(1, 0), (1, 0)]
    producers = [tensors.producers.get(name) for name in proto.input[:operands]]
    dequantizers = [other for other in producers if other and other.op_type == "DequantizeLinear"]
    quantizer = tensors.quantizers.get(next(iter(proto.output), ""))
    if quantizer is None or len(dequantizers) < operands:
        return []
    try:
        return [_units(Node(other, tensors), 1) for other in (*dequantizers, quantizer)]
    except Unusable:  # it is still a node of floats
        return []


def _units(node: Node, position: int) -> Units:
    """Return the scale in the node's input at `position`, and the zero point in the next."""
    scale = np.ravel(node.setting("scale", position=position))
    zero_point = np.ravel(node.setting("zero_point", 0, position + 1))
    if scale.size != 1 or zero_point.size != 1 or not scale[0] > 0:
        raise Unusable("it has no single positive scale")
    return float(scale[0]), int(zero_point[0])
