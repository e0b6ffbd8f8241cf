"""Python values as a program's uniforms."""

import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...reference.errors import invalid, nearest
from .declarations import Block, declared_length
from .source import Source


class Uniforms:
    """A program's uniforms outside blocks. `blocks` are its uniform blocks."""

    def __init__(self, active: Mapping[str, Any], blocks: Mapping[str, Block], source: Source):
        self._active = {name: _Uniform(member, source) for name, member in active.items()}
        self._blocks = blocks
        self._source = source
        self._accepted = {*active, *blocks, *(block.instance for block in blocks.values())}

    def assign(self, values: Mapping[str, Any]) -> None:
        for name in values.keys() - self._accepted:
            self._require_unused(name)
            self._accepted.add(name)
        for name, uniform in self._active.items():
            uniform.hold(uniform.pack(values[name]) if name in values else uniform.initial)

    def _require_unused(self, name: str) -> None:
        """Raise, unless the name can be that of a uniform which this variant does not need."""
        words = re.findall(r"[A-Za-z_]\w*", str(name))
        if not words or not self._source.names.issuperset(words):
            known = self._accepted - {""} or self._source.names
            hint = f"did you mean {nearest(str(name), known)!r}?"
            raise invalid("uniforms", name, f"no such name in {self._source.files[0]}; {hint}")
        for block_name, block in self._blocks.items():
            if words[-1] in block.members or words[0] in (block_name, block.instance):
                rule = f"is in a uniform block; give all of {block_name!r} as one array"
                raise invalid("uniforms", name, rule)
        for other in self._active:
            if other.startswith((f"{name}.", f"{name}[")) or name.startswith(f"{other}["):
                raise invalid("uniforms", name, f"must be set under a name such as {other!r}")


class _Uniform:
    def __init__(self, member: Any, source: Source) -> None:
        self._member = member
        self._count = member.dimension * member.array_length
        self._declared = declared_length(source.text, member.name, member.array_length)
        self._code = member.fmt[-1]
        self._struct = struct.Struct(f"{self._count}{self._code}")
        self.initial: bytes = member.read()
        self._held = self.initial

    def hold(self, data: bytes) -> None:
        if data != self._held:
            self._member.write(data)
            self._held = data

    def pack(self, value: Any) -> bytes:
        try:
            # Most values are already the right number of the right kind.
            return self._struct.pack(*value) if type(value) is tuple else self._pack_scalar(value)
        except (struct.error, TypeError, OverflowError):
            return self._convert(value)

    def _pack_scalar(self, value: Any) -> bytes:
        return self._struct.pack(value) if isinstance(value, int | float) else self._convert(value)

    def _convert(self, value: Any) -> bytes:
        argument = f"uniforms[{self._member.name!r}]"
        if isinstance(value, bytes):
            value = np.frombuffer(value, self._code)
        numbers = np.ravel(value).tolist()
        if not self._fits(len(numbers)):
            count = self._member.dimension * (self._declared or self._member.array_length)
            raise invalid(argument, value, f"needs {count} number{'s' * (count > 1)}")
        numbers = numbers[: self._count]
        if self._code in "iI":
            numbers = [int(n) if isinstance(n, float) and n.is_integer() else n for n in numbers]
        try:
            data = struct.pack(f"{len(numbers)}{self._code}", *numbers)
        except (struct.error, OverflowError):
            kind = {"i": "an int", "I": "a uint"}.get(self._code, "a float")
            raise invalid(argument, value, f"each number must fit {kind}") from None
        return data + self.initial[len(data) :]

    def _fits(self, count: int) -> bool:
        """As in OpenGL, an array may be given in part."""
        elements, rest = divmod(count, self._member.dimension)
        if self._declared is None:
            return not rest
        return not rest and int(self._declared == 1) <= elements <= self._declared
