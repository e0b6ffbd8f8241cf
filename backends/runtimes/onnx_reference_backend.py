"""The `onnx-reference` backend: the evaluator in Python that ships with ONNX."""

from dataclasses import replace
from functools import partial

from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

from ...reference.arrays import DTYPES
from .onnx_backend import ONNX
from .onnx_compiling import CompilingOnnx, Run


class OnnxReference(CompilingOnnx):
    name = "onnx-reference"
    dtypes = DTYPES
    # The evaluator computes with numpy in the input's own type.
    profiles = (replace(ONNX, name="onnx-reference", half_sums="native"),)
    max_inputs = None
    sources = ()  # the kernels are in the onnx package

    def environment(self) -> dict[str, str]:
        return super().environment() | {"device": "cpu"}

    roi_max_pool = None  # The evaluator has no MaxRoiPool.

    def compile(self, model: ModelProto) -> Run:
        return partial(ReferenceEvaluator(model).run, None)  # type: ignore[return-value]

    def compile_source(self) -> str:
        return (
            "from onnx.reference import ReferenceEvaluator\n"
            "run = lambda feeds: ReferenceEvaluator(model).run(None, feeds)"
        )
