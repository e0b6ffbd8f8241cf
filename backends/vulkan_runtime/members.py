"""Packs values by name into a block of push constants or a uniform block."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...reference.arrays import Array
from ...reference.errors import invalid

# Types as spirv-cross prints them: a scalar such as uint16_t, or a vector or matrix such as i8vec4.
_SCALAR = re.compile(r"(float|double|uint|int|bool)(\d+)?(?:_t)?")
_COMPOSITE = re.compile(r"([a-z]?)(\d+)?(?:vec(\d)|mat(\d)(?:x(\d))?)")
_KINDS = {"": "float", "f": "float", "d": "double", "i": "int", "u": "uint", "b": "bool"}

Reflected = Mapping[str, Any]  # one JSON object of spirv-cross


class Member(NamedTuple):
    """Where a member that is no struct lies in its block."""

    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_array: bool

    @property
    def end(self) -> int:
        reach = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return self.offset + reach + self.dtype.itemsize


class BlockLayout:
    """The members of a block, by their names as the shader spells them, such as "rope.sizes"."""

    def __init__(self, block: Reflected, reflection: Reflected) -> None:
        self._types = reflection["types"]
        self._lengths = {
            constant["variable_id"]: constant.get("default_value", 1)
            for constant in reflection.get("specialization_constants", ())
        }
        self.name: str = self._types[block["type"]]["name"]
        self.members = dict(self._members_of(block["type"], "", 0))
        end = max((member.end for member in self.members.values()), default=1)
        self.size = 4 * math.ceil(end / 4)  # Vulkan copies whole words

    def pack(self, values: Mapping[str, Any]) -> bytes:
        """Return the block's bytes. A member that `values` leaves out is 0."""
        data = bytearray(self.size)
        for name, value in values.items():
            member = self.members[name]
            target = np.ndarray(member.shape, member.dtype, data, member.offset, member.strides)
            numbers = as_numbers(name, value, member.dtype)
            # As in OpenGL, the start of an array will do.
            is_a_start = member.is_array and numbers.size < target.size
            if numbers.size != target.size and not is_a_start:
                rule = f"needs {target.size} number{'s' * (target.size > 1)}"
                raise invalid(f"uniforms[{name!r}]", value, rule)
            target.flat[: numbers.size] = numbers
        return bytes(data)

    def _members_of(self, struct: str, prefix: str, start: int) -> Iterator[tuple[str, Member]]:
        """Yield the name and place of each member of a struct that begins at byte `start`."""
        for member in self._types[struct]["members"]:
            name = prefix + member["name"]
            offset = start + member["offset"]
            shape, strides = self._array_of(member)
            if member["type"] in self._types:
                for index in np.ndindex(shape):
                    subscripts = "".join(f"[{position}]" for position in index)
                    at = offset + int(np.dot(index, strides))
                    yield from self._members_of(member["type"], f"{name}{subscripts}.", at)
                continue
            dtype, sizes = parse_type(member["type"])
            steps = (member.get("matrix_stride", 0), dtype.itemsize)[2 - len(sizes) :]
            if member.get("row_major"):
                steps = steps[::-1]
            yield name, Member(offset, dtype, shape + sizes, strides + steps, bool(shape))

    def _array_of(self, member: Reflected) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the shape and strides of an array member, or empty tuples for any other."""
        # spirv-cross lists the innermost length first, and gives only the outermost stride.
        lengths = zip(member.get("array", ()), member.get("array_size_is_literal", ()), strict=True)
        shape = [n if is_literal else self._lengths.get(n, 1) for n, is_literal in lengths][::-1]
        strides = [member["array_stride"] // math.prod(shape[1 : n + 1]) for n in range(len(shape))]
        return tuple(shape), tuple(strides)


def parse_type(name: str) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """Return the dtype and the shape of a scalar, vector or matrix type."""
    sizes: tuple[int, ...] = ()
    if composite := _COMPOSITE.fullmatch(name):
        letter, bits, length, columns, rows = composite.groups()
        kind = _KINDS[letter]
        sizes = (int(length),) if length else (int(columns), int(rows or columns))
    else:
        scalar = _SCALAR.fullmatch(name)
        assert scalar, name
        kind, bits = scalar.groups()
    # In memory, a bool is a 32-bit word.
    return np.dtype({"double": "float64", "bool": "uint32"}.get(kind, f"{kind}{bits or 32}")), sizes


def as_numbers(name: object, value: Any, dtype: np.dtype[Any]) -> Array:
    """Return a value as a flat array of `dtype`. Raise InvalidParameter if that would change it."""
    given = np.frombuffer(value, dtype) if isinstance(value, bytes) else np.ravel(value)
    if given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            numbers = given.astype(dtype)
        if dtype.kind == "f" or numbers.tolist() == given.tolist():
            return numbers
    raise invalid(f"uniforms[{name!r}]", value, f"each number must fit {dtype}")
