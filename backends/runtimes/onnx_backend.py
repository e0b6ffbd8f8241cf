"""The base class of a backend for any runtime that runs ONNX models.

`onnx_nodes.py` says which node each op is, and `onnx_models.py` builds the model.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...reference import Concat, Pool, Profile
from ...reference.arrays import Array, Shape
from ..base import Backend
from ..errors import Unavailable
from .methods import as_method
from .onnx_nodes import CHANNELS_FIRST, NODES, plane_starts, why_not

if TYPE_CHECKING:
    from onnx import ModelProto

# ONNX does not say what a maximum makes of NaN, which of equal cells an index names, or what a
# window of padding alone gives.
ONNX = Profile("onnx", nan="any", ties="any", empty_window="unspecified")


def concat_limit(max_inputs: int | None) -> dict[str, str]:
    """Return the report's line on how many inputs concat is tested with, if that is limited.

    The limit is the backend's, not the runtime's.
    """
    return {"concat": f"at most {max_inputs:,} inputs"} if max_inputs else {}


def node_method(op: str) -> Callable[..., Array]:
    """Return the method of an `OnnxBackend` that runs this op as a model of one node."""
    return as_method(lambda self, arrays, p: self._answer(op, p, *arrays))


class OnnxBackend(Backend):
    """Turns each case into a model of one node. A subclass defines `run`.

    To leave out an op, set its method to None.
    """

    layouts: ClassVar[Sequence[str]] = CHANNELS_FIRST
    profiles: ClassVar[Sequence[str | Profile]] = (ONNX,)
    _settled_choices: ClassVar[Mapping[str, Mapping[str, str]]] = {"argmax_axis": {"ties": "first"}}
    # The most inputs of concat. Loading a graph may take time in their square, and so time out.
    max_inputs: ClassVar[int | None] = 300

    def run(self, model: "ModelProto", feeds: Mapping[str, Array]) -> Sequence[Any]:
        """Run the model, and return its outputs in order."""
        raise NotImplementedError(f"{self.name} must define run(self, model, feeds)")

    def __new__(cls, **options: Any) -> "OnnxBackend":
        # The check for onnx is in __new__, since a subclass's __init__ need not call ours.
        try:
            from . import onnx_models  # noqa: F401
        except ModuleNotFoundError as error:
            raise Unavailable(f"{error.name} is not installed; run: pip install onnx") from error
        return super().__new__(cls)

    @classmethod
    def supports(cls, op: str, p: Any, shapes: tuple[Shape, ...], dtype: str) -> bool:
        affordable = cls.max_inputs is None or len(shapes) <= cls.max_inputs
        return affordable and why_not(op, p, shapes, dtype) is None

    def environment(self) -> dict[str, str]:
        from .onnx_models import OPSET

        versions = {"onnx": metadata.version("onnx"), "opset": str(OPSET)}
        return versions | concat_limit(self.max_inputs)

    def _answer(self, op: str, p: Any, *arrays: Array) -> Array:
        """Build and run the model for one call, and return its last output, the op's answer."""
        from .onnx_models import build_model

        return np.asarray(self.run(*build_model(op, arrays, p))[-1])

    def max_pool_indices(self, x: Array, p: Pool) -> Array:
        """Return indices within each plane, where ONNX's count batch and channel too."""
        indices = self._answer("max_pool_indices", p, x)
        if indices.shape[:2] != x.shape[:2] or indices.ndim != x.ndim:
            return indices  # the shape is wrong, which the comparison will report
        return np.asarray(indices - plane_starts(x.shape).astype(indices.dtype))

    def concat(self, xs: Sequence[Array], p: Concat) -> Array:
        return self._answer("concat", p, *xs)


for _op in NODES:
    # The quantised nodes are onnxruntime's own, and two ops have their methods already.
    if not (_op.startswith("quantized_") or hasattr(OnnxBackend, _op)):
        setattr(OnnxBackend, _op, node_method(_op))
