"""The `tosa` backend, which runs each case on TOSA's reference model, as a one-operator graph."""

import re
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import numpy as np
from tosa_tools import tosa_reference_model as model
from tosa_tools import tosa_serializer as tosa

from ...reference import Elementwise, Pad, Permute, Pool, QuantizedPool, Reduce, Tile
from ...reference.arrays import Array, Shape
from ...reference.signatures import result_dtype
from ..base import Backend
from ..spellings import BROADCASTS, REDUCTIONS, names_in
from .methods import as_method

_TYPES = {"float32": "FP32", "int8": "INT8", "int16": "INT16", "int32": "INT32", "bool": "BOOL"}
_OF_ANY_TYPE = ("broadcast_where", "broadcast_and", "broadcast_or", "broadcast_xor")
_PROPAGATE = tosa.NanPropagationMode.PROPAGATE

Constant = Array | list[int]  # a tensor, or one of TOSA's shapes


class Tosa(Backend):
    dtypes = tuple(_TYPES)
    layouts = ("BHWC",)
    profiles = ("tosa",)
    sources = ()  # the kernels are in a binary

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        output_shape = p.output_shape_for(shapes)
        if any(0 in shape for shape in (*shapes, output_shape)):
            return False  # in TOSA every size is at least 1
        if max(map(len, (*shapes, output_shape))) > 6:
            return False  # TOSA's levels allow six axes
        if isinstance(p, Pool):
            return _has_pool(op, p, shapes[0], dtype)
        if isinstance(p, Elementwise):
            has_type = op in _OF_ANY_TYPE or dtype in ("float32", "int32")
            have_same_rank = len(set(map(len, shapes))) == 1
            return has_type and have_same_rank
        if isinstance(p, Reduce):
            # ARGMAX drops its axis and takes no int32. The others keep theirs.
            is_argmax = op == "argmax_axis"
            return (
                len(p.axes) == 1
                and p.keepdims != is_argmax
                and not (is_argmax and dtype == "int32")
            )
        if isinstance(p, Pad) and (p.mode != "constant" or np.any(np.array(p.pads) < 0)):
            return False
        return len(shapes[0]) > 0

    def environment(self) -> dict[str, str]:
        return {"tosa-tools": metadata.version("tosa-tools")}

    def avg_pool(self, x: Array, p: Pool) -> Array:
        zero_points = (0, 0)
        accumulator = tosa.DType.FP32
        if isinstance(p, QuantizedPool):
            zero_points = (p.zero_point, p.out_zero_point)
            accumulator = tosa.DType.INT32
        constants = [np.array([zero_point], x.dtype) for zero_point in zero_points]
        return _run("AvgPool2d", [x], p.output_shape(x.shape), constants, *_window(p), accumulator)

    def max_pool(self, x: Array, p: Pool) -> Array:
        return _run("MaxPool2d", [x], p.output_shape(x.shape), [], *_window(p), _PROPAGATE)

    quantized_avg_pool = avg_pool
    quantized_max_pool = max_pool

    def pad_axes(self, x: Array, p: Pad) -> Array:
        return _run("Pad", [x], p.output_shape(x.shape), [np.ravel(p.pads).tolist(), p.filling(x)])

    def permute_axes(self, x: Array, p: Permute) -> Array:
        return _run("Transpose", [x], p.output_shape(x.shape), [], p.order)

    def tile_axes(self, x: Array, p: Tile) -> Array:
        return _run("Tile", [x], p.output_shape(x.shape), [list(p.repeats)])


def _elementwise(op: str, name: str) -> Callable[..., Array]:
    """Return the backend's method for the elementwise operator of this name."""

    def method(self: Tosa, arrays: list[Array], p: Elementwise) -> Array:
        # Mul takes a shift, which is 0 here. Maximum and Minimum take a rule for NaN.
        constants = [np.zeros(1, np.int8)] if name == "Mul" else []
        attributes = [_PROPAGATE] if name in ("Maximum", "Minimum") else []
        dtype = result_dtype(op, arrays[-1].dtype.name)
        operator = name.replace("Bitwise", "Logical") if dtype == "bool" else name
        return _run(
            operator, arrays, p.require_arrays(*arrays), constants, *attributes, dtype=dtype
        )

    return as_method(method)


def _reduction(op: str, name: str) -> Callable[..., Array]:
    """Return the backend's method for a reduction, which takes one axis."""

    def method(self: Tosa, arrays: list[Array], p: Reduce) -> Array:
        (x,) = arrays
        attributes = [*p.axes_in(x.shape)] + ([] if op == "sum_axes" else [_PROPAGATE])
        dtype = "int32" if op == "argmax_axis" else x.dtype.name
        y = _run(name, arrays, p.output_shape(x.shape), [], *attributes, dtype=dtype)
        return y.astype(result_dtype(op, dtype))

    return as_method(method)


for _op, _name in names_in("tosa", BROADCASTS).items():
    setattr(Tosa, _op, _elementwise(_op, _name))
for _op, _name in names_in("tosa", REDUCTIONS).items():
    setattr(Tosa, _op, _reduction(_op, _name))


def _has_pool(op: str, p: Pool, shape: Shape, dtype: str) -> bool:
    """Return whether a pool passes the specification's ERROR_IF conditions and table of types."""
    is_padded = any(map(any, p.pads))
    averages = "avg" in op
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
    """Return the kernel, stride and flat pads, with which a pool's attributes start."""
    return p.kernel, p.stride, np.ravel(p.pads).tolist()


def _run(
    name: str,
    inputs: Sequence[Array],
    shape: Shape,
    constants: Sequence[Constant],
    *settings: Any,
    dtype: str = "",
) -> Array:
    """Run one operator on the reference model, and return its output.

    `shape` is the output's, which the graph must state and the model checks. `constants` are the
    operator's further inputs, and `settings` are its attributes. Without a `dtype`, the output has
    that of the last input.
    """

    def element_type(array: Array) -> Any:
        return getattr(tosa.DType, _TYPES[array.dtype.name])

    graph = tosa.TosaSerializer()
    attributes = tosa.TosaSerializerAttribute()
    tensors = [graph.addPlaceholder(array.shape, element_type(array)) for array in inputs]
    for constant in constants:
        kind = tosa.DType.SHAPE if isinstance(constant, list) else element_type(constant)
        tensors.append(graph.addConst([len(constant)], kind, constant))
    dtype = dtype or inputs[-1].dtype.name
    output = graph.addOutput(shape, getattr(tosa.DType, _TYPES[dtype]))
    getattr(attributes, f"{name}Attribute")(*settings)
    operator = getattr(tosa.Op, re.sub(r"(?<=[a-z])(?<!Arg)(?=[A-Z])", "_", name).upper())
    graph.addOperator(operator, [tensor.name for tensor in tensors], [output.name], attributes)
    outputs, status = model.run(graph.serialize(), list(inputs))
    if status != model.GraphStatus.TOSA_VALID:
        raise RuntimeError(f"the reference model ended with {status.name}")
    return np.frombuffer(outputs[0], dtype).reshape(shape)
