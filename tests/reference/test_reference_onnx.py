"""The reference against ONNX's node tests."""

import math

import numpy as np
import pytest
from support.onnx_node_tests import LAYOUTS, WIDER_CROPS, node_tests, pool_of, whole_array_calls

from poolcert import reference
from poolcert.backends.runtimes.onnx_nodes import REDUCING
from poolcert.reference import (
    Adaptive,
    Broadcast,
    Concat,
    Elementwise,
    Gather,
    Mask,
    Profile,
    Reduce,
    Reshape,
    Roi,
    Slice,
    Unpool,
)

COUNTS_OVERHANG = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def agrees(y, node):
    right = node.outputs[0]
    # Some of the expected values are written out to four decimals.
    return y.shape == right.shape and np.allclose(y, right, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("op_type", "op", "exceptions"),
    [
        ("AveragePool", reference.avg_pool, [COUNTS_OVERHANG]),
        ("MaxPool", reference.max_pool, []),
        ("LpPool", reference.lp_pool, []),
    ],
)
def test_values(op_type, op, exceptions):
    nodes = node_tests(op_type)
    differing = [node.name for node in nodes if not agrees(op(node.inputs[0], pool_of(node)), node)]
    assert differing == exceptions


def test_the_exception_differs_by_counting_overhang():
    (node,) = (node for node in node_tests("AveragePool") if node.name == COUNTS_OVERHANG)
    p = pool_of(node, Profile(overhang="count"))
    assert agrees(reference.avg_pool(node.inputs[0], p), node)


def test_indices():
    nodes = [node for node in node_tests("MaxPool") if len(node.outputs) == 2]
    assert nodes
    for node in nodes:
        (x,), size = node.inputs, node.inputs[0].shape[2:]
        place = np.unravel_index(reference.max_pool_indices(x, pool_of(node)), size)
        order = "F" if node.attributes.get("storage_order") else "C"
        # ONNX counts on through the planes of the other channels and batch items.
        planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(size))
        indices = planes * math.prod(size) + np.ravel_multi_index(place, size, order=order)
        np.testing.assert_array_equal(indices, node.outputs[1], err_msg=node.name)


@pytest.mark.parametrize(
    ("op_type", "op"),
    [
        ("GlobalAveragePool", reference.adaptive_avg_pool),
        ("GlobalMaxPool", reference.adaptive_max_pool),
    ],
)
def test_global_pooling(op_type, op):
    for node in node_tests(op_type):
        (x,) = node.inputs
        assert agrees(op(x, Adaptive(1, LAYOUTS[x.ndim])), node), node.name


def max_unpool(node):
    (x, indices), shape = node.inputs[:2], node.outputs[0].shape
    if x.ndim in LAYOUTS:
        return reference.max_unpool(x, indices, Unpool(shape[2:], LAYOUTS[x.ndim]))
    # No layout has four spatial axes, but an index means the same in a flattened plane.
    x, indices = (array.reshape(*shape[:2], -1) for array in (x, indices))
    return reference.max_unpool(x, indices, Unpool(math.prod(shape[2:]), "BCW")).reshape(shape)


def strided_slice(node):
    x, starts, stops, *optional = node.inputs
    axes = optional[0] if optional else range(len(starts))
    steps = optional[1] if len(optional) > 1 else [1] * len(starts)
    for arguments in zip(starts, stops, steps, axes, strict=True):
        x = reference.strided_slice(x, Slice(*arguments))
    return x


def compress(node):
    (x, mask), axis = node.inputs, node.attributes.get("axis")
    if axis is None:
        x, axis = x.ravel(), 0
    # ONNX's mask may stop short.
    return reference.pack_mask(x, Mask(np.pad(mask, (0, x.shape[axis] - len(mask))), axis))


def reshape(node):
    x, shape = node.inputs
    if not node.attributes.get("allowzero"):
        shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return reference.reshape(x, Reshape(shape))


def expand(node):
    x, shape = node.inputs
    return reference.broadcast_to(x, Broadcast(np.broadcast_shapes(x.shape, shape)))


MOVES = {
    "Compress": compress,
    "Concat": lambda node: reference.concat(node.inputs, Concat(node.attributes["axis"])),
    "Expand": expand,
    "Gather": lambda node: reference.index(
        node.inputs[0], Gather(node.inputs[1], node.attributes.get("axis", 0))
    ),
    "MaxUnpool": max_unpool,
    "Reshape": reshape,
    "Slice": strided_slice,
}


@pytest.mark.parametrize("op_type", MOVES)
def test_moves(op_type):
    for node in node_tests(op_type):
        y = MOVES[op_type](node)
        np.testing.assert_array_equal(y, node.outputs[0], err_msg=node.name, strict=True)


def test_broadcasts_and_moves_on_every_axis():
    calls = list(whole_array_calls())
    assert len({op for op, *_ in calls}) == 22
    for op, arrays, p, node in calls:
        if node.name in WIDER_CROPS:
            with pytest.raises(reference.InvalidParameter, match="pads="):
                reference.pad_axes(*arrays, p)
            continue
        y = getattr(reference, op)(*arrays, p)
        np.testing.assert_array_equal(y, node.outputs[0], err_msg=node.name, strict=True)


def test_powers():
    nodes = [n for n in node_tests("Pow") if {x.dtype.name for x in n.inputs} == {"float32"}]
    assert len(nodes) >= 4
    for node in nodes:
        y = reference.broadcast_pow(*node.inputs, Elementwise())
        np.testing.assert_allclose(y, node.outputs[0], 1e-6, err_msg=node.name, strict=True)


@pytest.mark.parametrize(("op", "op_type"), REDUCING.items())
def test_reductions(op, op_type):
    compared = 0
    for node in node_tests(op_type):
        x, *axes = node.inputs
        given = node.attributes
        axes = [given.get("axis", 0)] if op_type == "ArgMax" else list(*axes)
        # No axes, bools and a maximum of nothing are ONNX's own extensions.
        is_extension = given.get("noop_with_empty_axes") or x.dtype == bool or not x.ndim
        if is_extension or not (x.size or op == "sum_axes"):
            continue
        profile = Profile(ties="last" if given.get("select_last_index") else "first")
        p = Reduce(axes or range(x.ndim), bool(given.get("keepdims", 1)), profile)
        assert agrees(getattr(reference, op)(x, p), node), node.name
        compared += 1
    assert compared >= 8


def test_roi_align():
    nodes = [node for node in node_tests("RoiAlign") if node.attributes.get("mode") != b"max"]
    assert len(nodes) >= 2
    for node in nodes:
        (x, corners, items), given = node.inputs, node.attributes
        p = Roi(
            (given["output_height"], given["output_width"]),
            given["spatial_scale"],
            given["sampling_ratio"],
            aligned=given["coordinate_transformation_mode"] == b"half_pixel",
        )
        boxes = np.column_stack([items, corners]).astype(x.dtype)
        assert agrees(reference.roi_align(x, boxes, p), node), node.name
