"""Pools of quantised values: onnxruntime's QLinear nodes, and plain nodes between DQ and Q."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from ...backends.runtimes.onnx_nodes import MICROSOFT
from ...reference import QuantizedPool
from ..ops.case_id import fields_of
from .layer import Call, Unusable
from .onnx_node import Node
from .onnx_tensors import domain_of

_POOLS = {"QLinearAveragePool": "AveragePool", "QLinearGlobalAveragePool": "GlobalAveragePool"}
_OPS = {"avg_pool": "quantized_avg_pool", "max_pool": "quantized_max_pool"}

Units = tuple[float, int]  # a scale and a zero point


def plain_kind(node: Node) -> str | None:
    """For a QLinear pool, the node that does the same to floats."""
    return _POOLS.get(node.proto.op_type) if domain_of(node.proto) == MICROSOFT else None


def quantized_calls(node: Node, plain: Sequence[Call]) -> Iterator[Call]:
    for call in plain:
        if call.op in _OPS and (units := _units_around(node)):
            (scale, zero_point), (out_scale, out_zero_point) = units
            p = QuantizedPool(
                **fields_of(call.p),
                zero_point=zero_point,
                out_zero_point=out_zero_point,
                rescale=scale / out_scale,
            )
            yield Call(_OPS[call.op], p, call.shapes)


def _units_around(node: Node) -> tuple[Units, Units] | None:
    """Those of the input and of the output."""
    proto, tensors = node.proto, node.tensors
    if plain_kind(node):
        if node.setting("channels_last", 0):
            raise Unusable("it has its channels last")
        return _units(node, 1), _units(node, 3)
    if tensors.element_type(proto.input[0]) in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8):
        return (1, 0), (1, 0)
    before = tensors.makers.get(proto.input[0])
    after = tensors.quantizers.get(next(iter(proto.output), ""))
    if before is None or after is None or before.op_type != "DequantizeLinear":
        return None
    try:
        return _units(Node(before, tensors), 1), _units(Node(after, tensors), 1)
    except Unusable:  # it is still a pool of floats
        return None


def _units(node: Node, position: int) -> Units:
    scale = np.ravel(node.setting("scale", position=position))
    zero_point = np.ravel(node.setting("zero_point", 0, position + 1))
    if scale.size != 1 or zero_point.size != 1 or not scale[0] > 0:
        raise Unusable("it has no single positive scale")
    return float(scale[0]), int(zero_point[0])
