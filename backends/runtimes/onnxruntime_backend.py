"""The `onnxruntime` backend.

`--set provider=CUDAExecutionProvider` picks an execution provider.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

# The library reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnx import ModelProto
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from ...reference import Pool
from ...reference.arrays import DTYPES, Array, Shape
from ..errors import Unavailable, Unsupported
from .onnx_backend import ONNX, OnnxBackend, node_method

_CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4  # a log level; errors need no log, since they are raised and become findings
# The ops and dtypes that its table of CPU kernels lacks. Pooling in float16 is not among them,
# because the runtime does that through casts to float32.
_NO_KERNEL = {
    *((op, "float64") for op in ("avg_pool", "lp_pool", "max_unpool")),
    *((op, "float64") for op in ("adaptive_avg_pool", "adaptive_max_pool")),
    ("unpack_indices", "float16"),
}


class OnnxRuntime(OnnxBackend):
    # InferenceSession.run takes numpy's own types only.
    dtypes = tuple(dtype for dtype in DTYPES if dtype != "bfloat16")
    # QLinearAveragePool works on dequantised values.
    profiles = (replace(ONNX, integer_mean="float_sum"),)
    max_inputs = 10_000
    sources = ()  # the kernels are in a binary

    def __init__(self, provider: str = _CPU) -> None:
        onnxruntime.disable_telemetry_events()
        if provider not in (available := onnxruntime.get_available_providers()):
            raise Unavailable(f"onnxruntime has no {provider}, only {', '.join(available)}")
        self._provider = provider
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = self._options.inter_op_num_threads = 1
        self._options.log_severity_level = _FATAL_ONLY

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        if isinstance(p, Pool) and not p.auto_pad and _has_pad_as_long_as_kernel(p):
            return False  # "Pad should be smaller than kernel"
        if (op, dtype) in _NO_KERNEL:
            return False
        return super().supports(op, p, shapes, dtype)

    def environment(self) -> dict[str, str]:
        runtime = {"onnxruntime": onnxruntime.__version__, "provider": self._provider}
        return runtime | super().environment()

    quantized_avg_pool = node_method("quantized_avg_pool")
    quantized_add = node_method("quantized_add")
    quantized_mul = node_method("quantized_mul")

    def run(self, model: ModelProto, feeds: Mapping[str, Array]) -> Sequence[Any]:
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), self._options, [self._provider], enable_fallback=False
            )
        except NoKernel as error:
            raise Unsupported(str(error)) from error
        outputs: Sequence[Any] = session.run(None, feeds)
        return outputs


def _has_pad_as_long_as_kernel(p: Pool) -> bool:
    return any(max(pads) >= kernel for pads, kernel in zip(p.pads, p.kernel, strict=True))
