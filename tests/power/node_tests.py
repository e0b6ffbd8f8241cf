"""What ONNX's node tests catch: their inputs, judged with ONNX's own tolerance."""

from dataclasses import replace
from functools import cache

import numpy as np
from support.onnx_node_tests import LAYOUTS, WIDER_CROPS, node_tests, pool_of, whole_array_calls

from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import Trial, run
from poolcert.conformance.ops.case import Case
from poolcert.conformance.planning.scope import Scope
from poolcert.reference import Adaptive, Broadcast, Concat, Gather, Mask, Reshape, Slice, Unpool


def _pooling_calls():
    for op_type, op in (
        ("AveragePool", "avg_pool"),
        ("MaxPool", "max_pool"),
        ("LpPool", "lp_pool"),
    ):
        for node in node_tests(op_type):
            yield op, node.inputs, pool_of(node)
            if len(node.outputs) == 2:
                yield "max_pool_indices", node.inputs, pool_of(node)
    for op_type, op in (("GlobalAveragePool", "avg"), ("GlobalMaxPool", "max")):
        for node in node_tests(op_type):
            yield f"adaptive_{op}_pool", node.inputs, Adaptive(1, LAYOUTS[node.inputs[0].ndim])
    for node in node_tests("MaxUnpool"):
        shape = node.outputs[0].shape
        if len(shape) in LAYOUTS:
            yield "max_unpool", node.inputs[:2], Unpool(shape[2:], LAYOUTS[len(shape)])


def _moving_calls():
    for node in node_tests("Concat"):
        yield "concat", node.inputs, Concat(node.attributes["axis"])
    for node in node_tests("Gather"):
        for op in ("index", "pack_indices")[: 1 + (node.inputs[1].ndim == 1)]:
            yield op, node.inputs[:1], Gather(node.inputs[1], node.attributes.get("axis", 0))
    for node in node_tests("Reshape"):
        yield "reshape", node.inputs[:1], Reshape(node.outputs[0].shape)
    for node in node_tests("Expand"):
        yield "broadcast_to", node.inputs[:1], Broadcast(node.outputs[0].shape)
    for node in node_tests("Compress"):
        (x, mask), axis = node.inputs, node.attributes.get("axis")
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        yield "pack_mask", [x], Mask(np.pad(mask, (0, x.shape[axis] - len(mask))), axis)
    for node in node_tests("Slice"):
        x, starts, stops, *optional = node.inputs
        axes = optional[0] if optional else range(len(starts))
        steps = optional[1] if len(optional) > 1 else [1] * len(starts)
        for arguments in zip(starts, stops, steps, axes, strict=True):
            yield "strided_slice", [x], Slice(*arguments)


@cache
def _cases():
    whole = (call[:3] for call in whole_array_calls() if call[3].name not in WIDER_CROPS)
    calls = (*_pooling_calls(), *_moving_calls(), *whole)
    return [Case.of(op, *arrays, p=p) for op, arrays, p in calls]


def onnx_catches(backend):
    """None if no node test is in the backend's scope."""
    scope, instance, arena = Scope.of(backend), backend(), Arena(guard_pages=False)
    profile = scope.declared.profiles[0]
    calls = (case for case in _cases() if case.op in scope.declared.ops)
    cases = list(filter(scope.allows, (_under(profile, case) for case in calls)))
    return any(_fails(run(instance, Trial.of(case), arena)) for case in cases) if cases else None


def _under(profile, case):
    return replace(case, p=replace(case.p, profile=profile))


def _fails(trial):
    if trial.failure and trial.failure.kind == "error":
        return True
    (right,) = (expected.answer() for expected in trial.case.expected(trial.arrays))
    (got,) = trial.got
    alike = (got.shape, got.dtype) == (right.shape, right.dtype)
    return not (alike and np.allclose(got, right, rtol=1e-3, atol=1e-7, equal_nan=True))
