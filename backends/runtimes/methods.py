"""Makes a backend's methods for ops with any number of arrays, so that a table can define them."""

from collections.abc import Callable
from typing import Any

from ...reference.arrays import Array

# Every op's method has its parameters in this order, so keywords can be sorted into positions.
_ARGUMENTS = ("condition", "a", "b", "x", "indices", "boxes", "dy", "p")


def as_method(call: Callable[[Any, list[Array], Any], Any]) -> Callable[..., Any]:
    """Return an op's method that calls `call(backend, arrays, p)`.

    The method takes its arrays and then its parameters `p`, by position or by keyword.
    """

    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        by_keyword = [named[name] for name in sorted(named, key=_ARGUMENTS.index)]
        *arrays, p = *arguments, *by_keyword
        return call(self, arrays, p)

    return method
