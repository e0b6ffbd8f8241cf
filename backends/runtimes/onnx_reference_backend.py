"""onnx.reference, the evaluator in Python that ships with ONNX."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

from ...reference.arrays import DTYPES, Array
from .onnx_backend import OnnxBackend


class OnnxReference(OnnxBackend):
    name = "onnx-reference"
    dtypes = DTYPES

    def environment(self) -> dict[str, str]:
        return super().environment() | {"device": "cpu"}

    def run(self, model: ModelProto, feeds: Mapping[str, Array]) -> Sequence[Any]:
        return list(ReferenceEvaluator(model).run(None, dict(feeds)))
