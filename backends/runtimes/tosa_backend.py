"""TOSA's reference model, on graphs of one operator."""

from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import numpy as np
from tosa_tools import tosa_reference_model as model
from tosa_tools import tosa_serializer as tosa

from ...reference import Elementwise, Pad, Permute, Pool, QuantizedPool, Tile
from ...reference.arrays import Array, Shape
from ..base import Backend
from .methods import as_method

_TYPES = {"float32": "FP32", "int8": "INT8", "int16": "INT16", "int32": "INT32", "bool": "BOOL"}
_PROPAGATE = tosa.NanPropagationMode.PROPAGATE
_ELEMENTWISE = {"add": "Add", "sub": "Sub", "mul": "Mul", "maximum": "Maximum"}
_ELEMENTWISE |= {"minimum": "Minimum", "where": "Select"}

Constant = Array | list[int]  # a tensor, or one of TOSA's shapes


class Tosa(Backend):
    dtypes = tuple(_TYPES)
    layouts = ("BHWC",)
    profiles = ("tosa",)
    sources = ()  # the kernels are in a binary

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        if not all(
            map(all, (*shapes, p.output_shape(shapes if isinstance(p, Elementwise) else shapes[0])))
        ):
            return False  # every size is at least 1
        if isinstance(p, Pool):
            return _has_pool(op, p, shapes[0], dtype)
        if isinstance(p, Elementwise):
            has_type = op == "broadcast_where" or dtype in ("float32", "int32")
            return has_type and len(set(map(len, shapes))) == 1
        is_plain = not isinstance(p, Pad) or (
            p.mode == "constant" and np.all(np.array(p.pads) >= 0)
        )
        return bool(is_plain and shapes[0])

    def environment(self) -> dict[str, str]:
        return {"tosa-tools": metadata.version("tosa-tools")}

    def avg_pool(self, x: Array, p: Pool) -> Array:
        zero_points, accumulator = (0, 0), tosa.DType.FP32
        if isinstance(p, QuantizedPool):
            zero_points, accumulator = (p.zero_point, p.out_zero_point), tosa.DType.INT32
        constants = [np.array([one], x.dtype) for one in zero_points]
        return _run("AvgPool2d", [x], p.output_shape(x.shape), constants, *_window(p), accumulator)

    def max_pool(self, x: Array, p: Pool) -> Array:
        return _run("MaxPool2d", [x], p.output_shape(x.shape), [], *_window(p), _PROPAGATE)

    quantized_avg_pool, quantized_max_pool = avg_pool, max_pool

    def pad_axes(self, x: Array, p: Pad) -> Array:
        return _run("Pad", [x], p.output_shape(x.shape), [np.ravel(p.pads).tolist(), p.filling(x)])

    def permute_axes(self, x: Array, p: Permute) -> Array:
        return _run("Transpose", [x], p.output_shape(x.shape), [], p.order)

    def tile_axes(self, x: Array, p: Tile) -> Array:
        return _run("Tile", [x], p.output_shape(x.shape), [list(p.repeats)])


def _elementwise(name: str) -> Callable[..., Array]:
    def method(self: Tosa, arrays: list[Array], p: Elementwise) -> Array:
        no_shift = [np.zeros(1, np.int8)] * (name == "Mul")
        attributes = [_PROPAGATE] * (name in ("Maximum", "Minimum"))
        return _run(name, arrays, p.require_arrays(*arrays), no_shift, *attributes)

    return as_method(method)


for _op, _name in _ELEMENTWISE.items():
    setattr(Tosa, f"broadcast_{_op}", _elementwise(_name))


def _has_pool(op: str, p: Pool, shape: Shape, dtype: str) -> bool:
    """The specification's ERROR_IF conditions, and its table of types."""
    is_padded, averages = any(map(any, p.pads)), "avg" in op
    if p.ceil_mode or max(p.dilation) > 1 or (averages and is_padded and p.count_include_pad):
        return False
    for size, kernel, stride, pads in zip(shape[1:3], p.kernel, p.stride, p.pads, strict=True):
        if not 0 <= min(pads) <= max(pads) < kernel or (size + sum(pads) - kernel) % stride:
            return False
    if not isinstance(p, QuantizedPool):
        return dtype != "int32"
    if not averages:
        return p.keeps_units
    is_symmetric = not (p.zero_point or p.out_zero_point)
    return p.rescale == 1 and not p.clamp and (dtype == "int8" or is_symmetric)


def _window(p: Pool) -> tuple[Sequence[int], ...]:
    return p.kernel, p.stride, np.ravel(p.pads).tolist()


def _run(
    name: str, inputs: Sequence[Array], shape: Shape, constants: Sequence[Constant], *settings: Any
) -> Array:
    """The graph must state the output's shape, which the model checks."""

    def element(array: Array) -> Any:
        return getattr(tosa.DType, _TYPES[array.dtype.name])

    graph, attributes = tosa.TosaSerializer(), tosa.TosaSerializerAttribute()
    tensors = [graph.addPlaceholder(array.shape, element(array)) for array in inputs]
    tensors += [
        graph.addConst([len(one)], tosa.DType.SHAPE if isinstance(one, list) else element(one), one)
        for one in constants
    ]
    output = graph.addOutput(shape, element(inputs[-1]))
    getattr(attributes, f"{name}Attribute")(*settings)
    operator = getattr(tosa.Op, name.replace("Pool", "_Pool").upper())
    graph.addOperator(operator, [tensor.name for tensor in tensors], [output.name], attributes)
    outputs, status = model.run(graph.serialize(), list(inputs))
    if status != model.GraphStatus.TOSA_VALID:
        raise RuntimeError(f"the reference model ended with {status.name}")
    return np.frombuffer(outputs[0], inputs[-1].dtype).reshape(shape)
