"""Compiles, caches and dispatches shaders. All of this must run inside `with device:`."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from ...reference.errors import integer, invalid
from ..evidence.ledger import note_grid
from .buffers import Buffers
from .context import Device
from .declarations import Block, declared_blocks
from .errors import ShaderError
from .source import Source
from .uniforms import Uniforms

# The cache has a limit because an adapter that passes sizes as defines compiles a new program for
# almost every case.
_PROGRAMS_KEPT = 256
# A place in the compiler's log: 0:12(5) from Mesa, 0(12) from NVIDIA, ERROR: 0:12 from others.
_PLACE = re.compile(r"^(\w+: )?\d+(?::(\d+)(?:\(\d+\))?|\((\d+)\)) ?:", re.MULTILINE)
# A block whose declaration was not recognised is assumed to be used and writable.
_UNKNOWN_BLOCK = Block(instance="", members=(), readonly=False, used=True)

_programs: OrderedDict[object, "Program"] = OrderedDict()


class Program:
    """A compiled compute shader, with its buffers and uniforms."""

    def __init__(self, source: Source, device: Device) -> None:
        import moderngl

        self._device = device
        self._path = source.files[0]
        try:
            self._compiled = device.gl.compute_shader(source.text)
        except moderngl.Error as error:
            raise ShaderError(_compile_error_message(str(error), source)) from None

        storage, uniform = map(self._members, ("StorageBlock", "UniformBlock"))
        in_text = declared_blocks(source.text)
        declared = {name: in_text.get(name, _UNKNOWN_BLOCK) for name in [*storage, *uniform]}
        self._buffers = Buffers(storage, uniform, declared, device)
        blocks = {name: declared[name] for name in uniform}
        self._uniforms = Uniforms(self._members("Uniform"), blocks, source)
        device.raise_any_error(self._path)

    def dispatch(
        self, buffers: Mapping[int, Any], groups: Any, uniforms: Mapping[str, Any]
    ) -> None:
        """Run `groups` work groups, and copy what the shader wrote back into the arrays."""
        counts = _group_counts(groups, self._device.info["GL_MAX_COMPUTE_WORK_GROUP_COUNT"])
        note_grid(*counts)
        self._uniforms.assign(uniforms)
        try:
            self._buffers.upload(buffers, uniforms)
            self._device.raise_any_error(self._path)
            self._compiled.run(*counts)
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


def program_for(source: Source, device: Device) -> Program:
    """Return the compiled program for a source, from a cache of the most recently used."""
    key = (source.text, source.files, source.names)
    if key not in _programs:
        _programs[key] = Program(source, device)
        if len(_programs) > _PROGRAMS_KEPT:
            _, oldest = _programs.popitem(last=False)
            oldest.release()
    _programs.move_to_end(key)
    return _programs[key]


def _group_counts(groups: Any, limits: tuple[int, int, int]) -> list[int]:
    """Return the number of work groups along each axis, checked against the device's limits."""
    given = list(groups) if isinstance(groups, Iterable) else [groups]
    if not 1 <= len(given) <= 3:
        raise invalid("groups", groups, "must be a number, or one for each of up to three axes")
    # A whole float is accepted, because callers compute the count with np.ceil.
    whole = [int(n) if isinstance(n, float) and n.is_integer() else n for n in given]
    counts = [integer("groups", count, minimum=0) for count in whole]
    for count, limit in zip(counts, limits, strict=False):
        if count > limit:
            raise ShaderError(f"groups={groups}: this device allows {limit:,} along that axis")
    return counts


def _compile_error_message(log: str, source: Source) -> str:
    """Return the compiler's log, with each place changed to the author's file and line."""

    def relocate(place: re.Match[str]) -> str:
        line = min(max(int(place[2] or place[3]), 1), len(source.origins))
        origin = source.origins[line - 1]
        return f"{origin.path}:{origin.line}: {place[1] or ''}".rstrip()

    # moderngl puts a heading of its own above the log.
    messages = re.split(r"^=+$", log, maxsplit=1, flags=re.MULTILINE)[-1].strip()
    return f"{source.files[0]} does not compile:\n{_PLACE.sub(relocate, messages)}"
