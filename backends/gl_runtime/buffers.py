"""Copies numpy arrays into a shader's storage buffers before a dispatch, and back afterwards.

A block is a shader's declaration of a buffer, and a binding is the number by which a caller gives
the block its array. OpenGL and Vulkan share this code.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...reference.arrays import Array
from ...reference.errors import integer, invalid
from .declarations import Block
from .errors import DriverLimit, ShaderError

Binding = int | tuple[int, int]  # a pair is a Vulkan descriptor set, other than 0, and a binding

_WORD = 4  # in bytes; OpenGL reads no less at once
# Stands in for an array that was left out, so that a write to its block is noticed.
_ABSENT = np.frombuffer(bytes(256), np.uint8)


class Allocator(Protocol):
    """The part of a device that makes buffers."""

    largest_buffer: int  # in bytes

    def new_buffer(self, data: bytes) -> Any:
        """Return a buffer that holds `data`, with the methods `read` and `release`."""


class Storage(NamedTuple):
    """A storage block of a compiled shader."""

    binding: Binding
    name: str
    declared: Block | None  # None if its text was not recognised; it is then taken to be written
    word: int = _WORD  # the fewest bytes that the shader reads from it at once


class Buffers:
    """The buffers of one compiled shader. Each dispatch uploads, downloads and releases them."""

    def __init__(self, blocks: Sequence[Storage], device: Allocator) -> None:
        self._device = device
        self._blocks = blocks
        self._bindings = {block.binding for block in blocks}
        # Blocks may share a binding, which is read-only only if all of them are.
        self._readonly = self._bindings - {
            block.binding for block in blocks if not (block.declared and block.declared.readonly)
        }
        self._words = {block.binding: block.word for block in sorted(blocks, key=lambda b: b.word)}
        self._uploaded: list[Any] = []
        # For each binding that the shader may write: its number, array, uploaded bytes and buffer.
        self._writable: list[tuple[Binding, Array, bytes, Any]] = []

    def upload(self, arrays: Mapping[Binding, Array]) -> dict[Binding, Any]:
        """Copy each array into a new buffer on the device, and return the buffers by binding."""
        if absent := self._bindings - arrays.keys():
            self._require_no_stray(arrays, absent)
            arrays = {**arrays, **dict.fromkeys(absent, _ABSENT)}

        # One array at two bindings is one buffer, as a shader that works in place expects.
        shared: dict[int, tuple[bytes, Any]] = {}
        buffers = {}
        for binding, array in arrays.items():
            if id(array) not in shared:
                shared[id(array)] = self._upload_array(binding, array)
            data, buffers[binding] = shared[id(array)]
            if binding not in self._readonly:
                self._writable.append((binding, array, data, buffers[binding]))
        return buffers

    def new_buffer(self, data: bytes) -> Any:
        """Return a buffer that holds `data` until `release`."""
        self._uploaded.append(self._device.new_buffer(data))
        return self._uploaded[-1]

    def download(self) -> None:
        """Copy each buffer that the shader has changed back into its array."""
        for binding, array, before, buffer in self._writable:
            after = buffer.read()[: len(before)]
            if after == before:
                continue
            if not array.flags.writeable:
                given = "no array" if array is _ABSENT else "a read-only array"
                raise ShaderError(f"the shader wrote to binding {binding}, which has {given}")
            array[...] = np.frombuffer(after, array.dtype).reshape(array.shape)

    def release(self) -> None:
        for buffer in self._uploaded:
            buffer.release()
        self._uploaded = []
        self._writable = []

    def _require_no_stray(self, arrays: Mapping[Binding, Array], absent: set[Binding]) -> None:
        """Raise if one array has no block while a block that the shader uses has no array.

        Either is allowed alone, but together they look like a mistyped binding.
        """
        strays = [binding for binding in arrays if binding not in self._bindings]
        for block in self._blocks:
            is_used = block.declared is None or block.declared.used
            if strays and is_used and block.binding in absent:
                rule = f"no block has it, and {block.name} at {block.binding} has no array"
                raise invalid("binding", strays[0], rule)

    def _upload_array(self, binding: Binding, array: Array) -> tuple[bytes, Any]:
        """Return an array's bytes, and a new buffer that holds them."""
        limit = self._device.largest_buffer
        if array.nbytes > limit:
            raise DriverLimit(
                f"this device allows {limit:,} bytes in the array at binding {binding}"
            )
        data = array.tobytes()
        # A shader reads whole words. No buffer is empty, but one byte has a length() of 0.
        padded = data + bytes(-len(data) % self._words.get(binding, _WORD))
        return data, self.new_buffer(padded or bytes(1))


def as_arrays(buffers: Mapping[Any, Any], has_sets: bool) -> dict[Binding, Array]:
    """Return a caller's buffers as arrays, by checked bindings."""
    arrays: dict[Binding, Array] = {}
    for key, value in buffers.items():
        index, number = key if has_sets and isinstance(key, tuple) and len(key) == 2 else (0, key)
        number = integer("binding", number, minimum=0)
        arrays[(integer("set", index, minimum=0), number) if index else number] = as_array(
            key, value
        )
    return arrays


def as_array(key: object, value: Any) -> Array:
    """Return a buffer's value as an array. Bytes and numpy scalars become arrays of uint8."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    try:
        return np.frombuffer(value.tobytes() if isinstance(value, np.generic) else value, np.uint8)
    except TypeError:
        raise invalid(f"buffer {key!r}", value, "must be a numpy array or bytes") from None
