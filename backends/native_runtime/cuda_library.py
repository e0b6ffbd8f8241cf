"""Builds a CUDA library for the emulated device, and calls its functions.

The emulation compiles CUDA with g++, which accepts code that no GPU would run, so nvcc's opinion is
asked too. A hazard is a fault that the device saw, such as a race. It goes to the ledger, the
record of the call under test.
"""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import hooks
from ..errors import Unavailable
from ..evidence import ledger
from ..languages import CUDA
from ..paths import with_includes
from . import cuda, cuda_device, nvcc
from .arguments import memory_of
from .build import Build, build
from .errors import DeviceError, LibraryError
from .recipe import Recipe

# Returns what nvcc is to check. It is given the emulation's build, or None if that failed.
ForNvcc = Callable[[Path | None], nvcc.Source]

_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer, ctypes.Structure)
_BY_REFERENCE = type(ctypes.byref(ctypes.c_int()))


def linked_to_the_device(recipe: Recipe) -> Recipe:
    """Return the recipe without nvcc's own flags, and with those that link it to the device."""

    def for_gcc(flags: Sequence[str]) -> tuple[str, ...]:
        return tuple(flag for flag in flags if not cuda.NVCC_FLAG.match(flag))

    by_language = tuple((name, for_gcc(flags)) for name, flags in recipe.by_language)
    flags = (*for_gcc(recipe.flags), *cuda_device.load_and_get_linker_flags())
    return recipe._replace(flags=flags, by_language=by_language)


def checked_build(recipe: Recipe, for_nvcc: ForNvcc | None, written_in: Sequence[str]) -> Build:
    """Build for the emulation, and ask nvcc whether the code would build for a GPU.

    If the build fails through a gap in the emulation, raise Unavailable and not LibraryError.
    `written_in` has the user's files, where the sources were cut from them.
    """

    def opinion_of_nvcc(library: Path | None) -> nvcc.Opinion | None:
        source = for_nvcc(library) if for_nvcc else _source_of(recipe)
        files = [*written_in, *with_includes(source.units, recipe.include_dirs)]
        return nvcc.check(source, files) if source.units else None

    try:
        built = build(recipe)
    except LibraryError as error:
        opinion = opinion_of_nvcc(None)
        is_valid_cuda = opinion and opinion.accepts_all and "does not compile" in str(error)
        if is_valid_cuda or cuda.names_a_part_of_cuda(str(error)):
            raise Unavailable(f"the emulation of CUDA lacks something: {error}") from None
        raise
    if opinion := opinion_of_nvcc(built.library):
        hooks.emulated.add(opinion.sentence)
    hooks.emulated.add(cuda_device.EMULATED)
    if not cuda.checking_flags(list(recipe.every_flag)):
        hooks.emulated.add("races were not looked for, which AddressSanitizer rules out")
    return built


def _source_of(recipe: Recipe) -> nvcc.Source:
    """Return a recipe's CUDA files for nvcc, with only their defines and include folders."""
    units = tuple(path for path, language in recipe.units if language is CUDA)
    of_files = (
        flag for path, command in recipe.commands if path in units for flag in command.flags
    )
    given = (*of_files, *recipe.flags_for(CUDA))
    flags = (flag for flag in given if flag.startswith(("-D", "-U", "-I")))
    return nvcc.Source(units, tuple(flags))


def call_on_device(function: Any, arguments: Sequence[Any], call: Callable[[], Any]) -> Any:
    """Declare a function's array arguments to the device, and then make the call.

    An array from Python counts as managed memory: a kernel may touch it, and so may the host.
    """
    types = [*(function.argtypes or ()), *[None] * len(arguments)]
    are_known = [
        _declare(argument, types[index], f"argument {index + 1} of {function.__name__}()")
        for index, argument in enumerate(arguments)
    ]
    if ledger.is_open():
        with cuda_device.calling(knows_all_memory=all(are_known)):
            return call()
    # Outside a case there is no judge to hear of a hazard, so it is raised.
    record = ledger.Ledger()
    with ledger.keeping(record), cuda_device.calling(knows_all_memory=all(are_known)):
        result = call()
    if record.hazard:
        error_type = Unavailable if record.hazard.kind == "unavailable" else DeviceError
        raise error_type(record.hazard.message)
    return result


def _declare(argument: Any, declared_type: Any, name: str) -> bool:
    """Declare an argument's memory to the device, and return whether that is all it leads to.

    Return False for what may be the address of memory whose size is unknown.
    """
    if memory := memory_of(argument):
        cuda_device.declare(*memory, cuda_device.Space.MANAGED, name)
        owner = memory.owner  # An array of addresses leads to more memory.
        return not (isinstance(owner, ctypes.Array) and issubclass(owner._type_, _POINTERS))
    if isinstance(argument, int):
        # An integer of more than 32 bits may well be an address.
        return declared_type is not ctypes.c_void_p and argument < 1 << 32
    return not isinstance(argument, (*_POINTERS, _BY_REFERENCE, bytes))
