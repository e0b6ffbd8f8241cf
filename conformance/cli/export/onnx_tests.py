"""Writes an exported case in the layout of ONNX's node tests, which runtimes can already run.

A node test has one answer and one fixed tolerance, so only cases that need no more get one. A trait
is a named fact about a case, such as "overhang"; `poolcert list` explains each.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import ModelProto, numpy_helper

from ....backends import Unsupported
from ....backends.runtimes.onnx_backend import ONNX
from ....backends.runtimes.onnx_models import build_model
from ....backends.runtimes.onnx_nodes import plane_starts
from ....reference import max_pool
from ....reference.arrays import Array
from .answers import Answer, Solved, open_elements
from .npy_files import Files

# These are the tolerances with which onnx.backend.test compares.
_RTOL = 1e-3
_ATOL = 1e-7


def onnx_test(solved: Solved, folder: str) -> Files:
    """Return the files of a case's node test.

    There are none if ONNX cannot state the case, or if the test could fail a right runtime.
    """
    case, arrays, answers = solved
    if not case.p.profile.admits_canonical() or not all(map(_fits_tolerance, answers)):
        return {}
    try:
        model, feeds = build_model(case.op, arrays, case.p)
    except Unsupported:
        return {}
    if model.graph.node[0].domain or _is_left_open(solved):
        return {}
    outputs = list(_outputs(solved, model))
    files = {f"{folder}/model.onnx": model.SerializeToString()}
    for role, named in (("input", feeds.items()), ("output", outputs)):
        for number, (name, array) in enumerate(named):
            tensor = numpy_helper.from_array(array, name)
            files[f"{folder}/test_data_set_0/{role}_{number}.pb"] = tensor.SerializeToString()
    return files


def _fits_tolerance(answer: Answer) -> bool:
    """Return whether every error that poolcert accepts is within the node tests' tolerance."""
    if answer.bound is None:
        return True
    size = np.abs(answer.value.astype(np.float64))
    return bool((answer.bound <= _ATOL + _RTOL * np.where(np.isfinite(size), size, 0)).all())


def _is_left_open(solved: Solved) -> bool:
    """Return whether ONNX's specification allows another answer."""
    case, arrays, _ = solved
    onnx_case = replace(case, p=replace(case.p, profile=ONNX))
    has_others = open_elements(onnx_case, arrays, onnx_case.expected(arrays)[0]).any()
    return bool(has_others) or _is_unspecified(case.op, set(case.traits_with_arrays(arrays)))


def _is_unspecified(op: str, traits: set[str]) -> bool:
    """Return whether ONNX's text is silent or at odds with itself on a case with these traits."""
    takes_a_maximum = op != "max_unpool" and ("max" in op or "min" in op)
    return (
        "empty_window" in traits
        # SAME's formula gives a negative pad, and nothing says where the windows then lie.
        or {"auto_pad", "leftover"} <= traits
        # The text does not say whether overhang is padding. A node test counts it, and we do not.
        or (op == "avg_pool" and "overhang" in traits and "exclude_pad" not in traits)
        # LpPool's formula keeps a window that starts past the input. Shape inference drops it.
        or (op == "lp_pool" and "late_window" in traits)
        # Any NaN leaves the answer open, even a window of only NaN, on which our rules agree.
        or (takes_a_maximum and "nan" in traits)
    )


def _outputs(solved: Solved, model: ModelProto) -> Iterator[tuple[str, Array]]:
    """Return the name and the right value of each of the model's outputs.

    ONNX gives the maxima before their indices, and its indices count batch and channel too.
    """
    case = solved.case
    x = solved.arrays[0]
    (answer,) = solved.answers
    values = [answer.value]
    if case.op == "max_pool_indices":
        values = [max_pool(x, case.p), answer.value + plane_starts(x.shape)]
    return zip((output.name for output in model.graph.output), values, strict=True)
