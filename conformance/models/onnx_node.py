"""One node of an ONNX graph, with access to its settings and the shape of its input."""

from dataclasses import dataclass
from typing import Any

import onnx

from ...reference.arrays import Shape
from ...reference.errors import integers
from .layer import Unusable
from .onnx_tensors import Tensors

_LAYOUTS = {3: "BCW", 4: "BCHW", 5: "BCDHW"}  # by rank; ONNX pools with the channels first
_REQUIRED: Any = object()  # the default of a setting that has none


@dataclass(frozen=True)
class Node:
    """A node, and what is known of its graph's tensors. Asking for more raises Unusable."""

    proto: onnx.NodeProto
    tensors: Tensors

    @property
    def shape(self) -> Shape:
        """Return the shape of the first input."""
        return self.tensors.shape(next(iter(self.proto.input), ""))

    @property
    def layout(self) -> str:
        if len(self.shape) not in _LAYOUTS:
            raise Unusable(f"its input has {len(self.shape)} axes, and pooling takes 3 to 5")
        return _LAYOUTS[len(self.shape)]

    def setting(self, name: str, default: Any = _REQUIRED, position: int | None = None) -> Any:
        """Return the attribute `name`, or the constant input at `position`.

        Later opsets have moved many attributes into inputs.
        """
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return onnx.helper.get_attribute_value(attribute)
        if position is not None and any(self.proto.input[position : position + 1]):
            return self.tensors.values(self.proto.input[position], name).tolist()
        if default is _REQUIRED:
            raise Unusable(f"it has no {name!r}")
        return default

    def sizes(self, name: str, default: Any = _REQUIRED, position: int | None = None) -> Shape:
        """Return a setting that must be a list of integers."""
        return integers(name, self.setting(name, default, position))
