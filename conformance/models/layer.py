"""A network, reduced to the calls that its pooling and shape layers make."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...reference import InvalidParameter
from ...reference.arrays import Shape
from ..ops.case import Case
from ..ops.table import OPS

# For a batch that the file leaves open: the smallest in which mixing up items shows.
OPEN_BATCH = 2


class Unusable(Exception):
    """Why a layer gives no case."""


class Call(NamedTuple):
    """Channels first, and in the canonical profile."""

    op: str
    p: Any
    shapes: tuple[Shape, ...]

    def as_case(self) -> Case:
        """In the first dtype that it takes."""
        dtypes = OPS[self.op].arithmetic(self.p).dtypes or ("float32",)
        return Case(self.op, self.p, self.shapes, dtypes[0]).validated()

    def checked(self) -> "Call":
        """Resolved, and within the size limits. No array is made."""
        p = OPS[self.op].family.resolved(self.p, self.shapes)
        case = self._replace(p=p).as_case()
        if case.layout and 0 in self.shapes[0]:
            raise Unusable("its input is empty")
        return self._replace(p=p)


@dataclass(frozen=True)
class Layer:
    """`calls` has each op that does this layer's work, or a step of it."""

    name: str
    kind: str  # as the file calls it
    calls: tuple[Call, ...] = ()
    unusable: str = ""  # why there are no calls

    @classmethod
    def of(cls, name: str, kind: str, calls: Iterable[Call]) -> "Layer":
        """`calls` may be a generator, which raises if the layer is of no use."""
        try:
            return cls(name, kind, tuple(dict.fromkeys(call.checked() for call in calls)))
        except (Unusable, InvalidParameter) as reason:
            return cls(name, kind, unusable=str(reason))


@dataclass(frozen=True)
class Model:
    name: str
    layers: tuple[Layer, ...]
    open_sizes: tuple[str, ...] = ()  # those that some layer lacks, as --size names them
