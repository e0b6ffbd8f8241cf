"""A network, reduced to the op calls that its pooling and shape layers make.

The readers of both file formats return these types, and a run makes cases from the calls.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...reference import InvalidParameter
from ...reference.arrays import Shape
from ..ops.case import Case
from ..ops.table import OPS

# The batch size to use where the file states none: the smallest in which mixing up items shows.
OPEN_BATCH = 2


class Unusable(Exception):
    """Raised for a layer that gives no case. The message is the reason, which users see."""


class Call(NamedTuple):
    """An op, its parameters and its inputs' shapes, without a dtype or values.

    It has the channels first, and follows poolcert's own conventions (the canonical profile).
    """

    op: str
    p: Any
    shapes: tuple[Shape, ...]

    def as_case(self) -> Case:
        """Return a valid case for this call, in the first dtype that the op takes."""
        dtypes = OPS[self.op].arithmetic(self.p).dtypes or ("float32",)
        return Case(self.op, self.p, self.shapes, dtypes[0]).validated()

    def checked(self) -> "Call":
        """Return the call with its parameters resolved for its shapes, without making arrays.

        Raises InvalidParameter or Unusable if it is invalid, too large or empty.
        """
        p = OPS[self.op].family.resolved(self.p, self.shapes)
        case = self._replace(p=p).as_case()
        if case.layout and 0 in self.shapes[0]:
            raise Unusable("its input is empty")
        return self._replace(p=p)


@dataclass(frozen=True)
class Layer:
    """One layer of a network. `calls` has each op that does its work, or a step of that."""

    name: str
    kind: str  # as the file calls it
    calls: tuple[Call, ...] = ()
    unusable: str = ""  # why there are no calls

    @classmethod
    def of(cls, name: str, kind: str, calls: Iterable[Call]) -> "Layer":
        """Return a layer with the distinct, checked calls, or with the reason why it has none.

        `calls` may be a generator, which raises if the layer is of no use.
        """
        try:
            return cls(name, kind, tuple(dict.fromkeys(call.checked() for call in calls)))
        except (Unusable, InvalidParameter) as reason:
            return cls(name, kind, unusable=str(reason))


@dataclass(frozen=True)
class Model:
    name: str
    layers: tuple[Layer, ...]
    open_sizes: tuple[str, ...] = ()  # for --size to fill; listed only if some layer needs one
