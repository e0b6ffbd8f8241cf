"""Methods for ops with any number of arrays, which the runtimes' adapters make from tables."""

from collections.abc import Callable
from typing import Any

from ...reference.arrays import Array

_ARGUMENTS = ("condition", "a", "b", "x", "indices", "dy", "p")


def as_method(call: Callable[[Any, list[Array], Any], Any]) -> Callable[..., Any]:
    """`call` takes the backend, the arrays and the parameters."""

    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        *arrays, p = *arguments, *(named[name] for name in sorted(named, key=_ARGUMENTS.index))
        return call(self, arrays, p)

    return method
