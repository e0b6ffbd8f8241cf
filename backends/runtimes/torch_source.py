"""Writes down, as Python, the calls of torch that a function makes.

torch.compile gets that source, which is free of poolcert's own objects. So does the standalone
script of a finding.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, resolve_name


class _Line(NamedTuple):
    target: str  # the variable that it sets or changes
    text: str
    reads: set[str]


class Recording(TorchFunctionMode):  # type: ignore[misc]
    """Inside this context, each call of torch that gives a tensor, or raises, is written down."""

    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._inputs = list(inputs)
        self._names = {id(tensor): name for name, tensor in inputs.items()}
        self._alive: list[Tensor] = []  # so that no id is used twice
        self._lines: list[_Line] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        reads: set[str] = set()
        words = [self._source(value, reads) for value in args]
        words += [f"{key}={self._source(value, reads)}" for key, value in kwargs.items()]
        name = resolve_name(func) or f"torch.{func.__name__}"
        if isinstance(func, torch._ops.OpOverloadPacket):
            name = f"torch.ops.{func}"
        if name.startswith("torch.Tensor."):
            name = f"{words.pop(0)}.{name.removeprefix('torch.Tensor.')}"
        call = f"{name}({', '.join(words)})"
        target = f"t{len(self._lines)}"
        self._lines.append(_Line(target, f"{target} = {call}", reads))
        result = func(*args, **kwargs)
        if name.endswith("__setitem__"):
            self._lines[-1] = _Line(self._names[id(args[0])], call, reads)
        for index, part in enumerate(result if isinstance(result, tuple) else [result]):
            if isinstance(part, Tensor):
                self._alive.append(part)
                self._names[id(part)] = f"{target}[{index}]" if part is not result else target
        return result

    def function_source(self, result: Tensor | None) -> str:
        """Return a function `f` of the inputs, with the calls that led to a result or an error."""
        returned = self._lines[-1].target if result is None else self._names[id(result)]
        needed = {returned.partition("[")[0]}
        body = []
        for target, text, reads in reversed(self._lines):
            if target in needed:
                needed |= reads
                body.append(text)
        lines = [f"def f({', '.join(self._inputs)}):", *reversed(body), f"return {returned}"]
        return "\n    ".join(lines)

    def _source(self, value: Any, reads: set[str]) -> str:
        """Return an expression for an argument, and add the variables in it to `reads`."""
        if isinstance(value, Tensor):
            name = self._names.get(id(value), "unknown")
            reads.add(name.partition("[")[0])
            return name
        if isinstance(value, list | tuple):
            items = [self._source(item, reads) for item in value]
            return (
                f"[{', '.join(items)}]"
                if isinstance(value, list)
                else f"({', '.join(items)}{',' * (len(items) == 1)})"
            )
        if isinstance(value, float) and not math.isfinite(value):
            return f"float({str(value)!r})"
        return repr(value)
