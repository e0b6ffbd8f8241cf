"""Restates a node for an older opset, by ONNX's own schemas of its operators."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import onnx

from ...reference import Broadcast, Pad, Pool, Reduce, Reshape
from ...reference.arrays import Shape
from ..errors import Unsupported
from .onnx_nodes import Node

OLDEST = 7  # Before it, operands did not broadcast as in numpy.
_DROPS_LATE_WINDOWS = 22
_HAS_NEGATIVE_AXES = 11
_PADS_SOME_AXES = 18
_HAS_WRAP_MODE = 19
# What the operators did before they had these attributes or inputs.
_BEHAVIOUR_WITHOUT = {"coordinate_transformation_mode": "output_half_pixel", "steps": [1]}
# ONNX states these defaults of a pool only in words.
_DEFAULT_ON_EVERY_AXIS = {"strides": 1, "dilations": 1, "pads": 0}


def opsets_of(node: Node, newest: int) -> Iterator[int]:
    """Yield `newest`, and then the last opset of each earlier version of the node's operator."""
    opset = newest
    yield opset
    while schema := not node.domain and _schema(node.op_type, opset):
        opset = schema.since_version - 1
        if opset < OLDEST or not _schema(node.op_type, opset):
            return
        yield opset


def in_opset(node: Node, opset: int, p: Any, output: Shape) -> Node:
    """Return a node that means the same in this opset. Raises Unsupported if there is none."""
    if node.domain:
        return node
    schema = _schema(node.op_type, opset)
    if schema is None:
        raise Unsupported(f"opset {opset} has no {node.op_type}")
    if len(node.outputs) > schema.max_output:
        raise Unsupported(f"in opset {opset}, {node.op_type} has no {node.outputs[-1]}")
    inputs = dict(node.inputs)
    attributes = dict(node.attributes)
    # Later opsets have moved attributes into inputs.
    for name in list(inputs)[schema.max_input :]:
        attributes[name] = inputs.pop(name).tolist()
    if "value" in attributes:
        attributes["value"] = float(attributes["value"])
    if all(output):
        attributes = {
            name: value
            for name, value in attributes.items()
            if name != "allowzero" or name in schema.attributes
        }
    for name in attributes.keys() - schema.attributes.keys():
        if attributes.pop(name) != _BEHAVIOUR_WITHOUT.get(name):
            raise Unsupported(f"in opset {opset}, {node.op_type} has no {name}")
    allowed = {kind.type_param_str: kind.allowed_type_strs for kind in schema.type_constraints}
    for array, formal in zip(inputs.values(), schema.inputs, strict=False):
        name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
        if f"tensor({name.lower()})" not in allowed.get(formal.type_str, [formal.type_str]):
            raise Unsupported(f"in opset {opset}, {node.op_type} takes no {array.dtype}")
    if reason := _why_unspecified(node, opset, p):
        raise Unsupported(f"opset {opset} does not specify {reason}")
    constants = [name for name in node.constants if name in inputs]
    return node._replace(inputs=inputs, attributes=attributes, constants=constants)


def in_another_form(node: Node, opset: int, p: Any, shape: Shape) -> Node:
    """Return the node as an exporter may write it: without defaults, or in another form."""
    if node.domain:
        return node
    declared = _schema(node.op_type, opset).attributes
    if isinstance(p, Reshape) and all(shape):
        # Unless `allowzero` is set, a size of 0 stands for the input's size on that axis.
        sizes = [
            0 if shape[axis : axis + 1] == (size,) else size for axis, size in enumerate(p.shape)
        ]
        inputs = {**node.inputs, "shape": np.array(sizes, np.int64)}
        return node._replace(inputs=inputs, attributes={})
    if isinstance(p, Pad) and opset >= _PADS_SOME_AXES and "value" in node.inputs:
        node = _with_only_padded_axes(node, p)
    if isinstance(p, Broadcast):
        return _with_only_stretched_sizes(node, shape)
    if "steps" in node.inputs:
        return _slicing_every_axis(node, shape)

    def is_default(name: str, value: Any) -> bool:
        if name in _DEFAULT_ON_EVERY_AXIS and isinstance(p, Pool):
            return set(value) == {_DEFAULT_ON_EVERY_AXIS[name]}
        stated = declared[name].default_value
        encoded = value.encode() if isinstance(value, str) else value
        return bool(stated.type and onnx.helper.get_attribute_value(stated) == encoded)

    omitted = {name for name, value in node.attributes.items() if is_default(name, value)}
    if isinstance(p, Reduce) and len(p.axes) == len(shape):
        omitted.add("axes")
    return node._replace(
        inputs={name: array for name, array in node.inputs.items() if name not in omitted},
        attributes={name: value for name, value in node.attributes.items() if name not in omitted},
        constants=[name for name in node.constants if name not in omitted],
    )


def _with_only_padded_axes(node: Node, p: Pad) -> Node:
    """Return a Pad that names its axes, the last first."""
    axes = [axis for axis, pair in enumerate(p.pads) if any(pair)][::-1]
    if not axes:
        return node
    pads = [p.pads[axis][side] for side in (0, 1) for axis in axes]
    inputs = {**node.inputs, "pads": np.array(pads, np.int64), "axes": np.array(axes, np.int64)}
    return node._replace(inputs=inputs, constants=[*node.constants, "axes"])


def _with_only_stretched_sizes(node: Node, shape: Shape) -> Node:
    """Return an Expand whose shape has 1 where the input has the size, as it broadcasts too."""
    sizes = node.inputs["shape"].copy()
    own = sizes[len(sizes) - len(shape) :]
    own[own == shape] = 1
    return node._replace(inputs={**node.inputs, "shape": sizes})


def _slicing_every_axis(node: Node, shape: Shape) -> Node:
    """Return a Slice that also lists the axes which it keeps whole, by name if it has steps."""
    axis = int(node.inputs["axes"][0]) % len(shape)
    whole = {"starts": [0] * len(shape), "ends": shape, "steps": [1] * len(shape)}
    inputs = {name: np.array(values, np.int64) for name, values in whole.items()}
    for name, values in inputs.items():
        values[axis] = node.inputs[name][0]
    if (inputs["steps"] == 1).all():
        del inputs["steps"]
        return Node(node.op_type, {"x": node.inputs["x"], **inputs}, {}, tuple(inputs))
    inputs["axes"] = np.arange(len(shape), dtype=np.int64)
    last_first = {name: values[::-1].copy() for name, values in inputs.items()}
    return node._replace(inputs={**node.inputs, **last_first})


def _why_unspecified(node: Node, opset: int, p: Any) -> str:
    """Return what a call needs that the schemas allow, but only later opsets give a meaning."""
    if opset < _DROPS_LATE_WINDOWS and isinstance(p, Pool) and p.ceil_mode:
        for axis in p.axes(node.inputs["x"].shape):
            room = axis.size + axis.before + axis.after - (axis.kernel - 1) * axis.dilation - 1
            if -(-room // axis.stride) + 1 != axis.outputs:
                return "a window that starts past the input"
    if opset < _HAS_WRAP_MODE and node.attributes.get("mode") == "wrap":
        return "the mode wrap"
    if opset < _HAS_NEGATIVE_AXES:
        axes = getattr(p, "axes", ()) if not isinstance(p, Pool) else ()
        if min(*axes, getattr(p, "axis", 0), 0) < 0 or np.any(node.inputs.get("indices", 0) < 0):
            return "a negative axis or index"
    shapes = {array.shape for array in node.inputs.values()}
    if opset == OLDEST and node.op_type in ("Max", "Min") and len(shapes) > 1:
        return "operands of different shapes"
    return ""


@cache
def _schema(op_type: str, opset: int) -> Any:
    try:
        return onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        return None
