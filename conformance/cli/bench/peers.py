"""The runtimes to beat, on one thread. Making one raises ImportError if it is not installed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from ....backends.runtimes.onnx_nodes import MICROSOFT
from ....reference.arrays import Array
from ...ops.case import Case
from .entrants import Call, Entrant
from .layers import Broadcasting, Layer, Work


class Torch(Entrant):
    """Its backward pass is given all that autograd stored."""

    name = "torch"
    role = "peer"

    def __init__(self) -> None:
        self._torch = import_module("torch")
        self._torch.set_num_threads(1)

    def enters(self, work: Work) -> bool:
        return not _is_quantized(work)

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        tensors = list(map(self._torch.from_numpy, arrays))
        if work.layout == "BHWC":
            # Seen as BCHW, this is what torch calls channels_last.
            tensors = [one.movedim(-1, 1) for one in tensors]
        inputs = [one.requires_grad_(work.backward) for one in tensors[: len(case.shapes)]]
        forward, grad = self._forward(work.layer, inputs), self._torch.autograd.grad
        if work.with_forward:
            return lambda: grad(forward(), inputs, tensors[-1])
        if work.backward:
            return partial(grad, forward(), inputs, tensors[-1], retain_graph=True)
        return forward

    def answer(self, work: Work, returned: Any) -> list[Array]:
        tensors = returned if work.backward else [returned]
        return [(one.movedim(1, -1) if work.layout == "BHWC" else one).numpy() for one in tensors]

    def environment(self) -> dict[str, str]:
        return {"torch": str(self._torch.__version__)}

    def _forward(self, layer: Layer, inputs: Sequence[Any]) -> Call:
        if isinstance(layer, Broadcasting):
            return partial(getattr(self._torch, layer.op.removeprefix("broadcast_")), *inputs)
        function = getattr(self._torch.nn.functional, f"{layer.op}{len(layer.shape) - 2}d")
        return partial(function, *inputs, *(layer.window or [1]))


class OnnxRuntime(Entrant):
    """It has no gradients, and pools with the channels last only in 8 bits."""

    name = "onnxruntime"
    role = "peer"

    def __init__(self) -> None:
        self._runtime, self._onnx = import_module("onnxruntime"), import_module("onnx")
        self._runtime.disable_telemetry_events()
        from ....backends.runtimes.onnxruntime_backend import OnnxRuntime as Adapter

        self.profile = Adapter.profiles[0]

    def enters(self, work: Work) -> bool:
        return not work.backward and (work.layout == "BCHW" or _is_quantized(work))

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        from ....backends.runtimes.onnx_models import build_model

        if _is_quantized(work):
            op = "max_pool" if case.op == "quantized_max_pool" else case.op
            model, feeds = build_model(op, arrays, replace(case.p, layout="BCHW"))
            self._move_channels_last(model)
        else:
            model, feeds = build_model(case.op, arrays, case.p)
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        providers = ["CPUExecutionProvider"]
        session = self._runtime.InferenceSession(model.SerializeToString(), options, providers)
        return partial(session.run, None, feeds)

    def environment(self) -> dict[str, str]:
        return {"onnxruntime": self._runtime.__version__}

    def _move_channels_last(self, model: Any) -> None:
        """As its own optimiser does inside a quantised network."""
        (node,) = model.graph.node
        if node.op_type == "MaxPool":
            node.op_type, node.domain = "NhwcMaxPool", MICROSOFT
            model.opset_import.add(domain=node.domain, version=1)
        else:
            node.attribute.append(self._onnx.helper.make_attribute("channels_last", 1))


class LiteRT(Entrant):
    """With XNNPACK where that has the op. It reads and writes buffers of its own."""

    name = "litert"
    role = "peer"
    profile = "litert"

    def __init__(self) -> None:
        from ....backends.runtimes.litert_backend import LiteRT as Adapter

        self._adapter = Adapter("xnnpack")

    def enters(self, work: Work) -> bool:
        return _is_quantized(work)

    def prepare(self, work: Work, case: Case, arrays: Sequence[Array]) -> Call:
        return self._adapter.prepared(case.op, arrays, case.p)

    def environment(self) -> dict[str, str]:
        return self._adapter.environment()


PEERS = (Torch, OnnxRuntime, LiteRT)


def _is_quantized(work: Work) -> bool:
    return work.op.startswith("quantized_")
