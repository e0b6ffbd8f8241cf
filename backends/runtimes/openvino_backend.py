"""The `openvino` backend, through OpenVINO's ONNX frontend. `--set device=GPU` picks a device."""

import os
from dataclasses import replace
from typing import Any

# Importing openvino sends an event unless this is set.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

import openvino
from onnx import ModelProto

from ...reference import GatherElements, Pad, Pool
from ...reference.arrays import Shape
from ...reference.geometry import Axis, span
from ..errors import Unavailable
from .onnx_backend import ONNX
from .onnx_compiling import CompilingOnnx, Run


class OpenVino(CompilingOnnx):
    # OpenVINO computes float64 and int64 in 32 bits, and its Python API has no bfloat16 arrays.
    dtypes = ("float32", "float16", "int32", "int8", "uint8", "bool")
    profiles = (replace(ONNX, name="openvino"),)
    max_cases = 5000  # every shape is compiled
    max_inputs = 2500
    sources = ()  # the kernels are in a binary

    gets_other_forms = False  # Its known deviations describe fixed sizes, which take other code.

    def __init__(self, device: str = "CPU", opset: str = "") -> None:
        super().__init__(opset)
        self._core = openvino.Core()
        self._device = device
        try:
            self._device_name = self._core.get_property(device, "FULL_DEVICE_NAME")
        except RuntimeError as error:
            available = ", ".join(self._core.available_devices)
            raise Unavailable(f"openvino has no device {device}, only {available}") from error
        # By default OpenVINO may compute float32 in 16 bits, where the hardware has them.
        self._config: dict[str, Any] = {"EXECUTION_MODE_HINT": "ACCURACY"}
        if device == "CPU":
            self._config |= {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        if isinstance(p, Pool):
            excludes_pad = op == "avg_pool" and not p.count_include_pad
            if not all(_is_allowed(axis, excludes_pad) for axis in p.axes(shapes[0])):
                return False
        if isinstance(p, Pad) and p.mode == "wrap":
            return False  # "Unsupported padding mode"
        if isinstance(p, GatherElements) and len(set(map(p.resized, shapes))) > 1:
            return False  # OpenVINO checks that the other axes are equal
        return super().supports(op, p, shapes, dtype)

    def environment(self) -> dict[str, str]:
        device = f"{self._device} ({self._device_name})"
        return {"openvino": openvino.__version__, "device": device} | super().environment()

    def _compiles_slowly(self) -> bool:
        return False  # `max_cases` sees to that.

    def compile(self, model: ModelProto) -> Run:
        network = self._core.read_model(model.SerializeToString())
        compiled = self._core.compile_model(network, self._device, self._config)
        # Inputs go by position, since one that a node passes through takes the output's name.
        return lambda feeds: compiled(list(feeds.values())).to_tuple()

    def compile_source(self) -> str:
        return (
            "import openvino\ncore = openvino.Core()\n"
            "network = core.read_model(model.SerializeToString())\n"
            f"compiled = core.compile_model(network, {self._device!r}, {self._config})\n"
            "run = lambda feeds: compiled(list(feeds.values())).to_tuple()"
        )


def _is_allowed(axis: Axis, excludes_pad: bool) -> bool:
    """Return whether an axis meets the two rules that OpenVINO checks in a pooling node.

    The window must fit in the padded input. In an average that excludes padding, each pad must also
    be shorter than the window.
    """
    reach = span(axis.kernel, axis.dilation)
    fits = reach <= axis.size + axis.before + axis.after
    return fits and not (excludes_pad and max(axis.before, axis.after) >= reach)
