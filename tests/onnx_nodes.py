"""ONNX's own node tests. Importing a module generates its cases, so only some are imported."""

import importlib
from typing import NamedTuple

import pytest


class Node(NamedTuple):
    name: str
    attributes: dict
    inputs: list
    outputs: list


def node_tests(op_type):
    onnx = pytest.importorskip("onnx")
    package = importlib.import_module("onnx.backend.test.case.node")
    importlib.import_module(f"{package.__name__}.{op_type.lower()}")
    found = []
    for case in package._NodeTestCases:
        node, *others = case.model.graph.node
        if node.op_type == op_type and not others and "_expanded" not in case.name:
            attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
            found.append(Node(case.name.removeprefix("test_"), attributes, *case.data_sets[0]))
    assert found, f"onnx has no node tests for {op_type}"
    return found
