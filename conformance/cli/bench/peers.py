"""The peers: runtimes that `poolcert bench` times beside a backend, each on one thread.

Making one raises ImportError if it is not installed. `entrants.py` explains the methods.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from ....backends.runtimes.onnx_nodes import MICROSOFT
from ....reference.arrays import Array
from ...ops.case import Case
from .entrants import Call, Entrant
from .layers import Broadcasting, Layer, Reducing, Work


class Torch(Entrant):
    """PyTorch's functional ops. A backward pass may use all that autograd stored going forward."""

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
            tensors = [tensor.movedim(-1, 1) for tensor in tensors]
        inputs = [tensor.requires_grad_(work.backward) for tensor in tensors[: len(case.shapes)]]
        forward = self._forward(work.layer, inputs)
        grad = self._torch.autograd.grad
        if work.with_forward:
            return lambda: grad(forward(), inputs, tensors[-1])
        if work.backward:
            return partial(grad, forward(), inputs, tensors[-1], retain_graph=True)
        return forward

    def answer(self, work: Work, returned: Any) -> list[Array]:
        tensors = returned if work.backward else [returned]
        if work.layout == "BHWC":
            tensors = [tensor.movedim(1, -1) for tensor in tensors]
        return [tensor.numpy() for tensor in tensors]

    def environment(self) -> dict[str, str]:
        return {"torch": str(self._torch.__version__)}

    def _forward(self, layer: Layer, inputs: Sequence[Any]) -> Call:
        """Return the call of torch's function for this layer. A global pool has output size 1."""
        if isinstance(layer, Broadcasting):
            return partial(getattr(self._torch, layer.op.removeprefix("broadcast_")), *inputs)
        if isinstance(layer, Reducing):
            name = {"max_axes": "amax"}.get(layer.op, layer.op.partition("_")[0])
            axes = layer.axes if len(layer.axes) > 1 else layer.axes[0]
            return partial(getattr(self._torch, name), *inputs, axes)
        function = getattr(self._torch.nn.functional, f"{layer.op}{len(layer.shape) - 2}d")
        return partial(function, *inputs, *(layer.window or [1]))


class OnnxRuntime(Entrant):
    """ONNX Runtime, which has no gradients, and pools with the channels last only in 8 bits."""

    name = "onnxruntime"
    role = "peer"

    def __init__(self) -> None:
        self._runtime = import_module("onnxruntime")
        self._onnx = import_module("onnx")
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
        """Make the node pool with the channels last, as the runtime's optimiser does in int8."""
        (node,) = model.graph.node
        if node.op_type == "MaxPool":
            node.op_type, node.domain = "NhwcMaxPool", MICROSOFT
            model.opset_import.add(domain=node.domain, version=1)
        else:
            node.attribute.append(self._onnx.helper.make_attribute("channels_last", 1))


class LiteRT(Entrant):
    """LiteRT on the int8 layers, with XNNPACK where that has the op.

    It reads and writes buffers of its own.
    """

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
