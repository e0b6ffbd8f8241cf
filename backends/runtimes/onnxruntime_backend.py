"""The `onnxruntime` backend.

`--set provider=CUDAExecutionProvider` picks an execution provider, and `--set library=PATH` loads
one that is a plug-in. Any other `--set` is an option of that provider.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

# The library reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnx import ModelProto
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from ...reference import Pool
from ...reference.arrays import DTYPES, Shape
from ...reference.errors import one_of
from ..base import Backend
from ..errors import Unavailable, Unsupported, says_unsupported
from .onnx_backend import ONNX, node_method
from .onnx_compiling import UNTESTED, CompilingOnnx, Run

_CPU = "CPUExecutionProvider"
_NO_FALLBACK = "session.disable_cpu_ep_fallback"
_FATAL_ONLY = 4  # a log level; errors need no log, since they are raised and become findings
# The ops and dtypes that its table of CPU kernels lacks. Pooling in float16 is not among them,
# because the runtime does that through casts to float32.
_NO_KERNEL = {
    *((op, "float64") for op in ("avg_pool", "lp_pool", "max_unpool")),
    *((op, "float64") for op in ("adaptive_avg_pool", "adaptive_max_pool")),
    ("unpack_indices", "float16"),
}


class OnnxRuntime(CompilingOnnx):
    # InferenceSession.run takes numpy's own types only.
    dtypes = tuple(dtype for dtype in DTYPES if dtype != "bfloat16")
    # QLinearAveragePool works on dequantised values.
    profiles = (replace(ONNX, integer_mean="float_sum"),)
    max_inputs = 10_000
    sources = ()  # the kernels are in a binary

    def __init__(
        self, provider: str = "", library: str = "", opset: str = "", **options: str
    ) -> None:
        super().__init__(opset)
        onnxruntime.disable_telemetry_events()
        self._library = library and os.path.abspath(library)
        self._provider_options = options
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = self._options.inter_op_num_threads = 1
        self._options.log_severity_level = _FATAL_ONLY
        if library:
            device = _device_of_plug_in(self._library, provider)
            self._provider = device.ep_name
            self._options.add_provider_for_devices([device], options)
            # Otherwise the CPU would silently run each node that the provider does not take.
            self._options.add_session_config_entry(_NO_FALLBACK, "1")
            return
        self._provider = provider or _CPU
        if self._provider not in (available := onnxruntime.get_available_providers()):
            raise Unavailable(f"onnxruntime has no {provider}, only {', '.join(available)}")
        if options and self._provider == _CPU:
            raise TypeError(f"{self.name} has no option {next(iter(options))!r}")

    @classmethod
    def _for_options(cls, options: Mapping[str, Any]) -> type[Backend]:
        return _PlugIn if options.get("library") and cls is OnnxRuntime else cls

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        if isinstance(p, Pool) and not p.auto_pad and _has_pad_as_long_as_kernel(p):
            return False  # "Pad should be smaller than kernel"
        if (op, dtype) in _NO_KERNEL:
            return False
        return super().supports(op, p, shapes, dtype)

    def environment(self) -> dict[str, str]:
        runtime = {"onnxruntime": onnxruntime.__version__, "provider": self._provider}
        if self._library:
            runtime["not tested"] = UNTESTED
        return runtime | super().environment()

    quantized_avg_pool = node_method("quantized_avg_pool")
    quantized_add = node_method("quantized_add")
    quantized_mul = node_method("quantized_mul")

    def compile(self, model: ModelProto) -> Run:
        providers = None if self._library else [self._provider_entry()]
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), self._options, providers, enable_fallback=False
            )
        except Exception as error:
            if self._library and "fallback to CPU EP" in str(error):
                raise Unsupported(f"{self._provider} does not take the node") from error
            if isinstance(error, NoKernel) or (self._library and says_unsupported(error)):
                raise Unsupported(str(error)) from error
            raise
        return partial(session.run, None)

    def compile_source(self) -> str:
        lines = ["import onnxruntime"]
        arguments = f"providers={[self._provider_entry()]}"
        if self._library:
            arguments = "options"
            lines += [
                "import os",
                f"name, library = {Path(self._library).stem!r}, os.path.abspath({self._library!r})",
                "onnxruntime.register_execution_provider_library(name, library)",
                "devices = onnxruntime.get_ep_devices()",
                f"devices = [device for device in devices if device.ep_name == {self._provider!r}]",
                "options = onnxruntime.SessionOptions()",
                f"options.add_provider_for_devices(devices[:1], {self._provider_options})",
            ]
        lines.append(
            f"session = onnxruntime.InferenceSession(model.SerializeToString(), {arguments})"
        )
        return "\n".join([*lines, "run = lambda feeds: session.run(None, feeds)"])

    def _provider_entry(self) -> Any:
        return (
            (self._provider, self._provider_options) if self._provider_options else self._provider
        )

    def _may_lack(self, op: str) -> bool:
        return bool(self._library or self._is_opset_fixed)


class _PlugIn(OnnxRuntime):
    """A plug-in mostly runs on a GPU or an NPU, and ONNX leaves their arithmetic open."""

    name = OnnxRuntime.name
    profiles = (
        replace(OnnxRuntime.profiles[0], half_sums="native", subnormals="flush", precision="glsl"),
    )


@cache
def _devices_from(library: str) -> list[Any]:
    """Register a plug-in, which a process may do only once, and return the devices that it adds."""
    if not os.path.isfile(library):
        raise FileNotFoundError(f"no such library: {library}")
    before = {device.ep_name for device in onnxruntime.get_ep_devices()}
    onnxruntime.register_execution_provider_library(Path(library).stem, library)
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name not in before]


def _device_of_plug_in(library: str, provider: str) -> Any:
    """Return the first device of the plug-in's provider, or of the one with this name."""
    devices = _devices_from(library)
    if not devices:
        raise Unavailable(f"{Path(library).name} has found no device")
    names = [device.ep_name for device in devices]
    return devices[names.index(one_of("provider", provider or names[0], names))]


def _has_pad_as_long_as_kernel(p: Pool) -> bool:
    return any(max(pads) >= kernel for pads, kernel in zip(p.pads, p.kernel, strict=True))
