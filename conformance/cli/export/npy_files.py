"""Writes an exported case as .npy files, with the manifest's entry that describes them."""

import io
from typing import Any

import numpy as np

from ....reference.arrays import Array
from ...ops.case_id import as_json
from .answers import Solved

Files = dict[str, bytes]  # contents by path, relative to the export's folder


def npy_case(solved: Solved, folder: str) -> tuple[dict[str, Any], Files]:
    """Return a case's entry in the manifest, and the files of its inputs, outputs and bounds."""
    case = solved.case
    files = {}

    def store(name: str, array: Array) -> str:
        path = f"{folder}/{name}.npy"
        files[path] = _npy(array)
        return path

    def store_and_describe(name: str, array: Array) -> dict[str, Any]:
        return {"file": store(name, array), "dtype": array.dtype.name, "shape": array.shape}

    inputs = [
        {"name": operand.name, **store_and_describe(f"input_{number}", array)}
        for number, (operand, array) in enumerate(zip(case.operands, solved.arrays, strict=True))
    ]
    outputs = [
        {
            **store_and_describe(f"output_{number}", value),
            "bound": None if bound is None else store(f"bound_{number}", bound),
        }
        for number, (value, bound) in enumerate(solved.answers)
    ]
    entry = {"id": case.id, "op": case.op, "dtype": case.dtype, "params": as_json(case.p)}
    traits = sorted(case.traits_with_arrays(solved.arrays))
    return {**entry, "traits": traits, "inputs": inputs, "outputs": outputs}, files


def _npy(array: Array) -> bytes:
    """Return an array's .npy file, little-endian and row-major on any machine."""
    # The format has no bfloat16.
    plain = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
    stream = io.BytesIO()
    np.save(stream, plain.astype(plain.dtype.newbyteorder("<"), order="C"), allow_pickle=False)
    return stream.getvalue()
