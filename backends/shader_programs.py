"""Compiles, caches and dispatches shaders, for either API. This must run inside `with device:`."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from ..reference.errors import integer, invalid
from .evidence.ledger import compiling, note_grid
from .gl_runtime.context import GlDevice
from .gl_runtime.errors import CompileError, DriverLimit, ShaderError
from .gl_runtime.program import GlProgram
from .gl_runtime.source import Source
from .vulkan_runtime.device import VulkanDevice
from .vulkan_runtime.program import VulkanProgram

Device = GlDevice | VulkanDevice
Program = GlProgram | VulkanProgram

# The cache has a limit because an adapter that passes sizes as defines compiles a new program for
# almost every case.
_PROGRAMS_KEPT = 256
# GPUs differ in how many groups they allow along x. Along y and z, they all stop here.
_MOST_GROUPS_PAST_X = 65_535

# A failure is kept too, since Mesa leaks a little memory each time that it refuses a shader.
_programs: OrderedDict[tuple[object, ...], Program | CompileError] = OrderedDict()


def program_for(source: Source, device: Device) -> Program:
    """Return the compiled program for a source, from a cache of the most recently used."""
    key = (source.text, source.files, source.names, device)
    if key not in _programs:
        _programs[key] = _compile(source, device)
        _release_oldest(device)
    _programs.move_to_end(key)
    program = _programs[key]
    if isinstance(program, CompileError):
        raise CompileError(program.path, program.log)
    return program


def dispatch(
    source: Source,
    device: Device,
    buffers: Mapping[Any, Any],
    groups: Any,
    uniforms: Mapping[Any, Any],
) -> None:
    """Run `groups` work groups of a shader, and copy what it wrote back into the arrays."""
    program = program_for(source, device)
    counts = _group_counts(groups, device)
    note_grid(*counts)
    program.dispatch(buffers, counts, uniforms)


def _compile(source: Source, device: Device) -> Program | CompileError:
    try:
        with compiling():
            if isinstance(device, VulkanDevice):
                return VulkanProgram(source, device)
            return GlProgram(source, device)
    except CompileError as error:
        return error


def _release_oldest(device: Device) -> None:
    """Keep the programs of a device to their limit. Another device is not current here."""
    keys = [key for key in _programs if key[-1] is device]
    if len(keys) > _PROGRAMS_KEPT:
        oldest = _programs.pop(keys[0])
        if not isinstance(oldest, CompileError):
            oldest.release()


def _group_counts(groups: Any, device: Device) -> list[int]:
    """Return the number of work groups along x, y and z, checked against the device's limits."""
    given = list(groups) if isinstance(groups, Iterable) else [groups]
    if not 1 <= len(given) <= 3:
        raise invalid("groups", groups, "must be a number, or one for each of up to three axes")
    # A whole float is accepted, because callers compute the count with np.ceil.
    whole = [int(n) if isinstance(n, float) and n.is_integer() else n for n in given]
    counts = [integer("groups", count, minimum=0) for count in [*whole, 1, 1][:3]]
    if max(counts[1:]) > _MOST_GROUPS_PAST_X:
        raise ShaderError(f"groups={groups}: a GPU allows {_MOST_GROUPS_PAST_X:,} along y and z")
    if counts[0] > device.most_groups[0]:
        raise DriverLimit(f"this device allows {device.most_groups[0]:,} work groups along x")
    return counts
