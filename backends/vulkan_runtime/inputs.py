"""Sorts a call's `uniforms` into push constants, uniform blocks and specialisation constants."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...reference.arrays import Array
from ...reference.errors import invalid
from ..gl_runtime.buffers import Binding, as_array
from ..gl_runtime.declarations import Block
from ..gl_runtime.source import Source
from ..gl_runtime.uniforms import require_name_in
from .members import BlockLayout, Reflected, as_numbers, parse_type

Specialisation = tuple[tuple[int, bytes], ...]  # the id and value of each constant that is set


class Inputs(NamedTuple):
    """All that a dispatch takes besides its storage buffers."""

    push_constants: bytes
    blocks: dict[Binding, bytes]
    specialisation: Specialisation


def binding_of(resource: Reflected) -> Binding:
    """Return a resource's key in `buffers`: its binding, or outside set 0 its set and binding."""
    number: int = resource["binding"]
    return (resource["set"], number) if resource["set"] else number


class InputLayout:
    """The names by which a caller can set a module's inputs."""

    def __init__(self, reflection: Reflected, declared: Mapping[str, Block], source: Source):
        self._declared = declared
        self._source = source
        # The block of push constants has no binding, and so is under None.
        self.blocks: dict[Binding | None, BlockLayout] = {
            binding_of(block): BlockLayout(block, reflection)
            for block in reflection.get("ubos", ())
        }
        for block in reflection.get("push_constants", ()):
            self.blocks[None] = BlockLayout(block, reflection)
        self._constants = {
            key: constant
            for constant in reflection.get("specialization_constants", ())
            for key in (constant["name"], constant["id"])
        }

    def sort(self, uniforms: Mapping[Any, Any], arrays: dict[Binding, Array]) -> Inputs:
        """Return the inputs of a call. An array that fills a uniform block leaves `arrays`."""
        unused = set(uniforms)
        data = {
            binding: self._block_data(block, binding, uniforms, arrays, unused)
            for binding, block in self.blocks.items()
        }
        specialisation = {}
        for key in uniforms.keys() & self._constants.keys():
            constant = self._constants[key]
            dtype, _ = parse_type(constant["type"])
            numbers = as_numbers(key, uniforms[key], dtype)
            if numbers.size != 1:
                raise invalid(f"uniforms[{key!r}]", uniforms[key], "needs 1 number")
            specialisation[constant["id"]] = numbers.tobytes()
        for name in unused - self._constants.keys():
            self._require_removed(name)
        blocks = {binding: block for binding, block in data.items() if binding is not None}
        return Inputs(data.get(None, b""), blocks, tuple(sorted(specialisation.items())))

    def _block_data(
        self,
        block: BlockLayout,
        binding: Binding | None,
        uniforms: Mapping[Any, Any],
        arrays: dict[Binding, Array],
        unused: set[Any],
    ) -> bytes:
        """Return a block's bytes, given whole or by member, and take its names off `unused`."""
        instance = self._declared[block.name].instance if block.name in self._declared else ""
        whole = arrays.pop(binding, None) if binding is not None else None
        for name in {block.name, instance} & uniforms.keys() - block.members.keys():
            unused.discard(name)
            whole = as_array(name, uniforms[name])
        if whole is not None:
            if whole.nbytes <= block.size - 4:
                rule = f"takes {block.size} bytes, and its array has {whole.nbytes}"
                raise invalid("uniform block", block.name, rule)
            return whole.tobytes().ljust(block.size, b"\0")
        values = {}
        for member in block.members:
            spellings = {member, f"{instance}.{member}", f"{block.name}.{member}"}
            for name in spellings & uniforms.keys():
                unused.discard(name)
                values[member] = uniforms[name]
        return block.pack(values)

    def _require_removed(self, name: Any) -> None:
        """Raise unless an `#if` may have removed `name`, so that a misspelling is noticed."""
        members = [member for block in self.blocks.values() for member in block.members]
        require_name_in(self._source, name, {*members, *map(str, self._constants)})
        for member in members:
            if member.startswith((f"{name}.", f"{name}[")) or name.startswith(f"{member}["):
                raise invalid("uniforms", name, f"must be set under a name such as {member!r}")
        if name.rpartition(".")[2] in members:
            raise invalid("uniforms", name, "is in another block, or its block is given whole too")
