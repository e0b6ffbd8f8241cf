"""Checks Python values and writes them to a compiled shader's uniforms."""

import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...reference.errors import invalid, nearest
from .declarations import Block, declared_length
from .source import Source


class Uniforms:
    """A shader's uniforms outside blocks.

    `active` are the uniforms that the compiler kept. `blocks` are the uniform blocks, whose names a
    caller may pass too, but which are filled elsewhere.
    """

    def __init__(self, active: Mapping[str, Any], blocks: Mapping[str, Block], source: Source):
        self._active = {name: _Uniform(member, source) for name, member in active.items()}
        self._blocks = blocks
        self._source = source
        self._accepted = {*active, *blocks, *(block.instance for block in blocks.values())}

    def assign(self, values: Mapping[str, Any]) -> None:
        """Set each uniform to its value in `values`, or else back to its initial value."""
        for name in values.keys() - self._accepted:
            self._require_unused(name)
            self._accepted.add(name)
        for name, uniform in self._active.items():
            uniform.write(uniform.pack(values[name]) if name in values else uniform.initial)

    def _require_unused(self, name: str) -> None:
        """Raise unless `name` could be a uniform that the compiler or an `#if` has removed.

        A caller may pass such a uniform, but a misspelt name must not be ignored.
        """
        words = require_name_in(self._source, name, self._accepted)
        for block_name, block in self._blocks.items():
            if words[-1] in block.members or words[0] in (block_name, block.instance):
                rule = f"is in a uniform block; give all of {block_name!r} as one array"
                raise invalid("uniforms", name, rule)
        for active_name in self._active:
            names_its_parent = active_name.startswith((f"{name}.", f"{name}["))
            if names_its_parent or name.startswith(f"{active_name}["):
                raise invalid("uniforms", name, f"must be set under a name such as {active_name!r}")


def require_name_in(source: Source, name: object, known: set[str]) -> list[str]:
    """Return the identifiers in a uniform's name. Raise if one is nowhere in the shader's files."""
    words = re.findall(r"[A-Za-z_]\w*", str(name))
    if not words or not source.names.issuperset(words):
        hint = f"did you mean {nearest(str(name), known - {''} or source.names)!r}?"
        raise invalid("uniforms", name, f"no such name in {source.files[0]}; {hint}")
    return words


class _Uniform:
    """One active uniform. `member` is moderngl's object for it."""

    def __init__(self, member: Any, source: Source) -> None:
        self._member = member
        self._count = member.dimension * member.array_length
        self._declared_length = declared_length(source.text, member.name, member.array_length)
        self._format_code = member.fmt[-1]
        self._struct = struct.Struct(f"{self._count}{self._format_code}")
        self.initial: bytes = member.read()
        self._current = self.initial

    def write(self, data: bytes) -> None:
        """Write packed bytes to the uniform, unless it already holds them."""
        if data != self._current:
            self._member.write(data)
            self._current = data

    def pack(self, value: Any) -> bytes:
        """Return a value as the uniform's bytes. Raise InvalidParameter if it does not fit."""
        # Most values are already the right count of the right type, and need no conversion.
        try:
            if type(value) is tuple:
                return self._struct.pack(*value)
            if isinstance(value, int | float):
                return self._struct.pack(value)
        except (struct.error, TypeError, OverflowError):
            pass
        return self._convert(value)

    def _convert(self, value: Any) -> bytes:
        """Pack any array-like value. Elements that are left out keep their initial values."""
        argument = f"uniforms[{self._member.name!r}]"
        if isinstance(value, bytes):
            value = np.frombuffer(value, self._format_code)
        numbers = np.ravel(value).tolist()
        if not self._fits(len(numbers)):
            count = self._member.dimension * (self._declared_length or self._member.array_length)
            raise invalid(argument, value, f"needs {count} number{'s' * (count > 1)}")
        numbers = numbers[: self._count]
        if self._format_code in "iI":
            numbers = [int(n) if isinstance(n, float) and n.is_integer() else n for n in numbers]
        try:
            data = struct.pack(f"{len(numbers)}{self._format_code}", *numbers)
        except (struct.error, OverflowError):
            kind = {"i": "an int", "I": "a uint"}.get(self._format_code, "a float")
            raise invalid(argument, value, f"each number must fit {kind}") from None
        return data + self.initial[len(data) :]

    def _fits(self, count: int) -> bool:
        """Return whether `count` numbers suit the uniform.

        As in OpenGL, part of an array will do.
        """
        elements, rest = divmod(count, self._member.dimension)
        if self._declared_length is None:
            return not rest
        fewest = 1 if self._declared_length == 1 else 0
        return not rest and fewest <= elements <= self._declared_length
