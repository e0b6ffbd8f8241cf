"""A case as a folder of ONNX's node tests, which have one answer and one fixed tolerance."""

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

# Those of onnx.backend.test.
_RTOL, _ATOL = 1e-3, 1e-7
_MAXIMA = (
    "max_pool",
    "max_pool_indices",
    "adaptive_max_pool",
    "broadcast_maximum",
    "broadcast_minimum",
)


def onnx_test(solved: Solved, folder: str) -> Files:
    """Empty if ONNX cannot state the case, or if its test could fail a right runtime."""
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
    if answer.bound is None:
        return True
    size = np.abs(answer.value.astype(np.float64))
    return bool((answer.bound <= _ATOL + _RTOL * np.where(np.isfinite(size), size, 0)).all())


def _is_left_open(solved: Solved) -> bool:
    """Whether ONNX's specification allows another answer."""
    case, arrays, _ = solved
    loose = replace(case, p=replace(case.p, profile=ONNX))
    has_others = open_elements(loose, arrays, loose.expected(arrays)[0]).any()
    return bool(has_others) or _is_unspecified(case.op, set(case.traits_given(arrays)))


def _is_unspecified(op: str, traits: set[str]) -> bool:
    return (
        "empty_window" in traits
        # SAME's formula gives a negative pad, and nothing says where the windows then lie.
        or {"auto_pad", "leftover"} <= traits
        # The text does not say whether overhang is padding. A node test counts it, and we do not.
        or (op == "avg_pool" and "overhang" in traits and "exclude_pad" not in traits)
        # LpPool's formula keeps a window that starts past the input. Shape inference drops it.
        or (op == "lp_pool" and "late_window" in traits)
        # Even a window of only NaN, on which our rules for NaN agree.
        or (op in _MAXIMA and "nan" in traits)
    )


def _outputs(solved: Solved, model: ModelProto) -> Iterator[tuple[str, Array]]:
    case, (x, *_), (answer,) = solved
    values = [answer.value]
    if case.op == "max_pool_indices":
        values = [max_pool(x, case.p), answer.value + plane_starts(x.shape)]
    return zip((output.name for output in model.graph.output), values, strict=True)
