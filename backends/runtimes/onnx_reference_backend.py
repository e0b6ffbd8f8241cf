"""The `onnx-reference` backend: the evaluator in Python that ships with ONNX."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

from ...reference.arrays import DTYPES, Array
from .onnx_backend import ONNX, OnnxBackend


class OnnxReference(OnnxBackend):
    name = "onnx-reference"
    dtypes = DTYPES
    # The evaluator computes with numpy in the input's own type.
    profiles = (replace(ONNX, name="onnx-reference", half_sums="native"),)
    max_inputs = None
    sources = ()  # the kernels are in the onnx package

    def environment(self) -> dict[str, str]:
        return super().environment() | {"device": "cpu"}

    def run(self, model: ModelProto, feeds: Mapping[str, Array]) -> Sequence[Any]:
        return list(ReferenceEvaluator(model).run(None, dict(feeds)))
