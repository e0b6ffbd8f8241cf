"""ONNX's own node tests. Importing a module generates its cases, so only some are imported."""

import importlib
import pkgutil
from typing import NamedTuple

import pytest

from poolcert.backends.runtimes.onnx_nodes import ELEMENTWISE
from poolcert.conformance.ops import OPS
from poolcert.reference import Elementwise, GatherElements, Pad, Permute, Pool, Tile

LAYOUTS = {3: "BCW", 4: "BCHW", 5: "BCDHW"}
# ONNX also crops in other modes than constant, and by more than the axis has.
WIDER_CROPS = {
    "constant_pad_negative_pads",
    *(f"negative_pad_{end}" for end in ("axes", "reflect", "wrap")),
}


class Node(NamedTuple):
    name: str
    attributes: dict
    inputs: list
    outputs: list


def node_tests(op_type):
    onnx = pytest.importorskip("onnx")
    package = importlib.import_module("onnx.backend.test.case.node")
    modules = {
        one.name.replace("_", ""): one.name for one in pkgutil.iter_modules(package.__path__)
    }
    name = op_type.lower()
    importlib.import_module(
        f"{package.__name__}.{modules.get(name) or modules[name.replace('or', '')]}"
    )
    found = []
    for case in package._NodeTestCases:
        node, *others = case.model.graph.node
        if node.op_type == op_type and not others and "_expanded" not in case.name:
            attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
            found.append(Node(case.name.removeprefix("test_"), attributes, *case.data_sets[0]))
    assert found, f"onnx has no node tests for {op_type}"
    return found


def pool_of(node, profile="canonical"):
    given, rank = node.attributes, node.inputs[0].ndim - 2
    pads = given.get("pads", [0] * 2 * rank)
    auto_pad = given.get("auto_pad", b"").decode().lower()
    return Pool(
        given["kernel_shape"],
        given.get("strides", 1),
        list(zip(pads[:rank], pads[rank:], strict=True)),
        given.get("dilations", 1),
        ceil_mode=given.get("ceil_mode", 0),
        count_include_pad=given.get("count_include_pad", 0),
        auto_pad=auto_pad if auto_pad.startswith("same") else None,
        norm=given.get("p", 2),
        layout=LAYOUTS[rank + 2],
        profile=profile,
    )


def whole_array_calls():
    """The op, its arrays, its parameters and the node, for broadcasts and moves on every axis."""
    for op, op_type in ELEMENTWISE.items():
        if op_type == "Pow":  # whose results are not exact
            continue
        for node in node_tests(op_type):
            dtype = node.inputs[-1].dtype
            is_ours = dtype.name in OPS[op].dtypes
            if op_type == "Mod":
                is_ours &= bool(node.attributes.get("fmod")) == (op == "broadcast_fmod")
            if is_ours and len(node.inputs) == 2 + (op_type == "Where"):
                yield op, node.inputs, Elementwise(), node
    for node in node_tests("Pad"):
        yield "pad_axes", node.inputs[:1], _pad_of(node), node
    for node in node_tests("Transpose"):
        order = node.attributes.get("perm", range(node.inputs[0].ndim)[::-1])
        yield "permute_axes", node.inputs, Permute(order), node
    for node in node_tests("Tile"):
        yield "tile_axes", node.inputs[:1], Tile(node.inputs[1]), node
    for node in node_tests("GatherElements"):
        yield "gather_elements", node.inputs, GatherElements(node.attributes.get("axis", 0)), node


def _pad_of(node):
    x, pads, *optional = node.inputs
    axes = next((one % x.ndim for one in optional if one.ndim), range(x.ndim))
    value = next((one.item() for one in optional if not one.ndim), 0)
    pairs = dict(zip(axes, pads.reshape(2, -1).T, strict=True))
    mode = node.attributes.get("mode", b"constant").decode()
    return Pad([pairs.get(axis, (0, 0)) for axis in range(x.ndim)], mode, value)
