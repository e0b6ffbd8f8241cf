"""Arrays on their way to a program's blocks and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...reference.arrays import Array
from ...reference.errors import integer, invalid
from .context import Device
from .declarations import Block
from .errors import ShaderError

# Stands in for an array that was left out, so that a write to its block is noticed.
_ABSENT = np.frombuffer(bytes(256), np.uint8)
# A driver rounds the size of a uniform block up to a multiple of this.
_BLOCK_ALIGNMENT = 16


class Buffers:
    """A program's storage blocks and uniform blocks, each by name as moderngl reports it."""

    def __init__(
        self,
        storage: Mapping[str, Any],
        uniform: Mapping[str, Any],
        declared: Mapping[str, Block],
        device: Device,
    ) -> None:
        self._device = device
        self._declared = declared
        self._storage = {block.binding: name for name, block in storage.items()}
        self._readonly = self._storage.keys() - {
            block.binding for name, block in storage.items() if not declared[name].readonly
        }
        self._uniform = [(name, block.binding, block.size) for name, block in uniform.items()]
        # Blocks that declare no binding all have 0, and must be told apart when given by name.
        for slot, block in enumerate(uniform.values()):
            block.binding = slot
        self._uploaded: list[Any] = []
        self._watched: list[tuple[int, Array, bytes, Any]] = []

    def upload(self, buffers: Mapping[int, Any], uniforms: Mapping[str, Any]) -> None:
        arrays = {self._binding(key): _as_array(key, value) for key, value in buffers.items()}
        self._upload_uniform_blocks(arrays, uniforms)
        if absent := self._storage.keys() - arrays.keys():
            self._require_no_stray(arrays, absent)
            arrays |= dict.fromkeys(absent, _ABSENT)

        # One array at two bindings is one buffer, as a shader that works in place expects.
        shared: dict[int, tuple[bytes, Any]] = {}
        for binding, array in arrays.items():
            if id(array) not in shared:
                shared[id(array)] = self._upload_storage(binding, array)
            data, buffer = shared[id(array)]
            buffer.bind_to_storage_buffer(binding)
            if binding not in self._readonly:
                self._watched.append((binding, array, data, buffer))

    def download(self) -> None:
        for binding, array, before, buffer in self._watched:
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
        self._uploaded, self._watched = [], []

    def _binding(self, key: Any) -> int:
        binding = integer("binding", key, minimum=0)
        limit = self._device.info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"]
        if binding >= limit:
            raise invalid("binding", key, f"must be below {limit} on this device")
        return binding

    def _require_no_stray(self, arrays: Mapping[int, Array], absent: set[int]) -> None:
        """A block that this call does not need may be left out, but this looks like a slip."""
        stray = arrays.keys() - self._storage.keys()
        needed = [binding for binding in absent if self._declared[self._storage[binding]].used]
        if stray and needed:
            rule = f"no block has it, and {self._storage[needed[0]]} at {needed[0]} has no array"
            raise invalid("binding", min(stray), rule)

    def _upload_storage(self, binding: int, array: Array) -> tuple[bytes, Any]:
        limit = self._device.info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"]
        if array.nbytes > limit:
            sizes = f"{array.nbytes:,} bytes, and this device allows {limit:,}"
            raise ShaderError(f"the array at binding {binding} has {sizes}")
        data = array.tobytes()
        # A shader reads whole words. GL has no empty buffer, but one byte has a length() of 0.
        return data, self._new_buffer(data + bytes(-len(data) % 4) or bytes(1))

    def _upload_uniform_blocks(self, arrays: dict[int, Array], uniforms: Mapping[str, Any]) -> None:
        """Takes the arrays that it uses out of `arrays`."""
        for slot, (name, binding, size) in enumerate(self._uniform):
            declared = self._declared[name]
            given = uniforms.get(name, uniforms.get(declared.instance))
            if given is None and declared.used:
                if binding in self._storage or binding not in arrays:
                    free = "" if binding in self._storage else f"at binding {binding}, or "
                    rule = f"needs an array {free}under its name in uniforms"
                    raise invalid("uniform block", name, rule)
                given = arrays.pop(binding)
            data = bytes(size) if given is None else _as_array(name, given).tobytes()
            if len(data) <= size - _BLOCK_ALIGNMENT:
                rule = f"takes {size} bytes, and its array has {len(data)}"
                raise invalid("uniform block", name, rule)
            self._new_buffer(data[:size].ljust(size, b"\0")).bind_to_uniform_block(slot)

    def _new_buffer(self, data: bytes) -> Any:
        self._uploaded.append(self._device.gl.buffer(data))
        return self._uploaded[-1]


def _as_array(key: object, value: Any) -> Array:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    try:
        return np.frombuffer(value.tobytes() if isinstance(value, np.generic) else value, np.uint8)
    except TypeError:
        raise invalid(f"buffer {key!r}", value, "must be a numpy array or bytes") from None
