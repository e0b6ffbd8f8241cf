"""Copies numpy arrays into a shader's buffers before a dispatch, and back afterwards.

A block is a shader's declaration of a buffer, and a binding is the number by which a caller gives
the block its array.
"""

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
    """The buffers of one compiled shader. Each dispatch uploads, downloads and releases them.

    `storage` and `uniform` are the blocks that moderngl reports, and `declared` is what the
    shader's text says about them. All three are keyed by the block's name.
    """

    def __init__(
        self,
        storage: Mapping[str, Any],
        uniform: Mapping[str, Any],
        declared: Mapping[str, Block],
        device: Device,
    ) -> None:
        self._device = device
        self._declared = declared
        self._storage_names = {block.binding: name for name, block in storage.items()}
        # Blocks may share a binding, which is read-only only if all of them are.
        self._readonly = self._storage_names.keys() - {
            block.binding for name, block in storage.items() if not declared[name].readonly
        }
        self._uniform_blocks = [
            (name, block.binding, block.size) for name, block in uniform.items()
        ]
        # Blocks that declare no binding all have 0, and must be told apart when given by name.
        for slot, block in enumerate(uniform.values()):
            block.binding = slot
        self._uploaded: list[Any] = []
        # For each binding that the shader may write: its number, array, uploaded bytes and buffer.
        self._writable: list[tuple[int, Array, bytes, Any]] = []

    def upload(self, buffers: Mapping[int, Any], uniforms: Mapping[str, Any]) -> None:
        """Copy each array into a new buffer on the device, and bind the buffer to its block."""
        arrays = {
            self._checked_binding(key): _as_array(key, value) for key, value in buffers.items()
        }
        self._upload_uniform_blocks(arrays, uniforms)
        if absent := self._storage_names.keys() - arrays.keys():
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
                self._writable.append((binding, array, data, buffer))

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

    def _checked_binding(self, key: Any) -> int:
        binding = integer("binding", key, minimum=0)
        limit = self._device.info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"]
        if binding >= limit:
            raise invalid("binding", key, f"must be below {limit} on this device")
        return binding

    def _require_no_stray(self, arrays: Mapping[int, Array], absent: set[int]) -> None:
        """Raise if one array has no block while a block that the shader uses has no array.

        Either is allowed alone, but together they look like a mistyped binding.
        """
        stray = arrays.keys() - self._storage_names.keys()
        needed = [
            binding for binding in absent if self._declared[self._storage_names[binding]].used
        ]
        if stray and needed:
            name = self._storage_names[needed[0]]
            rule = f"no block has it, and {name} at {needed[0]} has no array"
            raise invalid("binding", min(stray), rule)

    def _upload_storage(self, binding: int, array: Array) -> tuple[bytes, Any]:
        """Return an array's bytes, and a new buffer that holds them."""
        limit = self._device.info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"]
        if array.nbytes > limit:
            sizes = f"{array.nbytes:,} bytes, and this device allows {limit:,}"
            raise ShaderError(f"the array at binding {binding} has {sizes}")
        data = array.tobytes()
        # A shader reads whole words. GL has no empty buffer, but one byte has a length() of 0.
        padded = data + bytes(-len(data) % 4)
        return data, self._new_buffer(padded or bytes(1))

    def _upload_uniform_blocks(self, arrays: dict[int, Array], uniforms: Mapping[str, Any]) -> None:
        """Fill each uniform block from `uniforms` by name, or else from `arrays` by binding.

        An array that is used here is removed from `arrays`.
        """
        for slot, (name, binding, size) in enumerate(self._uniform_blocks):
            declared = self._declared[name]
            given = uniforms.get(name, uniforms.get(declared.instance))
            if given is None and declared.used:
                if binding in self._storage_names or binding not in arrays:
                    by_binding = (
                        "" if binding in self._storage_names else f"at binding {binding}, or "
                    )
                    rule = f"needs an array {by_binding}under its name in uniforms"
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
    """Return a buffer's value as an array. Bytes and numpy scalars become arrays of uint8."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    try:
        return np.frombuffer(value.tobytes() if isinstance(value, np.generic) else value, np.uint8)
    except TypeError:
        raise invalid(f"buffer {key!r}", value, "must be a numpy array or bytes") from None
