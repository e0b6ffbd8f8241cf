"""Compiles a shader with OpenGL and dispatches it. All of this must run inside `with device:`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...reference.arrays import Array
from ...reference.errors import invalid
from .buffers import Binding, Buffers, Storage, as_array, as_arrays
from .context import GlDevice
from .declarations import Block, declared_blocks
from .errors import CompileError
from .source import Source
from .uniforms import Uniforms

# A place in the compiler's log: 0:12(5) from Mesa, 0(12) from NVIDIA, ERROR: 0:12 from others.
_PLACE = re.compile(r"^(\w+: )?\d+(?::(\d+)(?:\(\d+\))?|\((\d+)\)) ?:", re.MULTILINE)
_UNKNOWN_EXTENSION = re.compile(r"extension.*(unsupported|not supported)")
# A block whose declaration was not recognised is assumed to be used.
_UNKNOWN_BLOCK = Block(instance="", members=(), readonly=False, used=True)
# A driver rounds the size of a uniform block up to a multiple of this.
_BLOCK_ALIGNMENT = 16


class GlProgram:
    """A compiled compute shader, with its buffers and uniforms."""

    def __init__(self, source: Source, device: GlDevice) -> None:
        import moderngl

        self._device = device
        self._path = source.files[0]
        try:
            self._compiled = device.gl.compute_shader(source.text)
        except moderngl.Error as error:
            raise CompileError(self._path, _with_authors_lines(str(error), source)) from None

        declared = declared_blocks(source.text)
        storage = [
            Storage(block.binding, name, declared.get(name))
            for name, block in self._members("StorageBlock").items()
        ]
        self._storage_bindings = {block.binding for block in storage}
        self._buffers = Buffers(storage, device)
        uniform_blocks = self._members("UniformBlock")
        self._blocks = {name: declared.get(name, _UNKNOWN_BLOCK) for name in uniform_blocks}
        self._block_places = [(name, b.binding, b.size) for name, b in uniform_blocks.items()]
        # Blocks that declare no binding all have 0, and must be told apart when given by name.
        for slot, block in enumerate(uniform_blocks.values()):
            block.binding = slot
        self._uniforms = Uniforms(self._members("Uniform"), self._blocks, source)
        device.raise_any_error(self._path)

    def dispatch(
        self, buffers: Mapping[Any, Any], groups: Sequence[int], uniforms: Mapping[str, Any]
    ) -> None:
        """Run `groups` work groups, and copy what the shader wrote back into the arrays."""
        self._uniforms.assign(uniforms)
        arrays = as_arrays(buffers, has_sets=False)
        for binding in arrays:
            if isinstance(binding, int) and binding >= self._device.bindings:
                rule = f"must be below {self._device.bindings} on this device"
                raise invalid("binding", binding, rule)
        try:
            self._upload_uniform_blocks(arrays, uniforms)
            for binding, buffer in self._buffers.upload(arrays).items():
                buffer.bind_to_storage_buffer(binding)
            self._device.raise_any_error(self._path)
            self._compiled.run(*groups)
            self._device.gl.memory_barrier()
            self._device.raise_any_error(self._path)
            self._buffers.download()
            self._device.raise_any_error(self._path)
        finally:
            self._buffers.release()

    def release(self) -> None:
        self._compiled.release()

    def _members(self, kind: str) -> dict[str, Any]:
        """Return the shader's members whose moderngl class is called `kind`, by name."""
        members = {name: self._compiled[name] for name in self._compiled}
        return {name: member for name, member in members.items() if type(member).__name__ == kind}

    def _upload_uniform_blocks(
        self, arrays: dict[Binding, Array], uniforms: Mapping[str, Any]
    ) -> None:
        """Fill each uniform block from `uniforms` by name, or else from `arrays` by binding.

        An array that is used here is removed from `arrays`.
        """
        for slot, (name, binding, size) in enumerate(self._block_places):
            declared = self._blocks[name]
            given = uniforms.get(name, uniforms.get(declared.instance))
            if given is None and declared.used:
                is_taken = binding in self._storage_bindings
                if is_taken or binding not in arrays:
                    by_binding = "" if is_taken else f"at binding {binding}, or "
                    rule = f"needs an array {by_binding}under its name in uniforms"
                    raise invalid("uniform block", name, rule)
                given = arrays.pop(binding)
            data = bytes(size) if given is None else as_array(name, given).tobytes()
            if len(data) <= size - _BLOCK_ALIGNMENT:
                rule = f"takes {size} bytes, and its array has {len(data)}"
                raise invalid("uniform block", name, rule)
            self._buffers.new_buffer(data[:size].ljust(size, b"\0")).bind_to_uniform_block(slot)


def _with_authors_lines(log: str, source: Source) -> str:
    """Return the compiler's log, with each place changed to the author's file and line."""

    def relocate(place: re.Match[str]) -> str:
        return f"{source.origin_of(int(place[2] or place[3]))}: {place[1] or ''}".rstrip()

    # moderngl puts a heading of its own above the log.
    messages = re.split(r"^=+$", log, maxsplit=1, flags=re.MULTILINE)[-1].strip()
    if _UNKNOWN_EXTENSION.search(messages):
        messages += '\nIt was compiled for OpenGL. If it is for Vulkan, give Shader api="vulkan".'
    return _PLACE.sub(relocate, messages)
