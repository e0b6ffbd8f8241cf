"""Builds the CUDA sources of a `Library` with nvcc, and calls its functions on a real GPU.

device/real_gpu.cu is linked in. Its functions map numpy's arrays into the GPU, and each returns the
text of a CUDA error, or null.
"""

import ctypes
import hashlib
import mmap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .. import device, hooks
from ..errors import Unavailable
from ..paths import stamps, with_includes
from . import nvcc, toolchain
from .arguments import Memory, memory_of
from .build import Build
from .cache import cached
from .errors import DeviceError
from .recipe import Recipe

_SUPPORT_SOURCE = str(Path(__file__).with_name("device") / "real_gpu.cu")
_LIBRARY = "library.so"
# Of the user's flags, nvcc gets only defines, search folders and libraries.
_KEPT_FLAGS = ("-D", "-U", "-I", "-L", "-l")
_SUPPORT_FUNCTIONS = ("poolcert_start", "poolcert_map", "poolcert_unmap", "poolcert_finish")


def can_run(recipe: Recipe) -> bool:
    """Return whether there is a GPU, and an nvcc that can build all of the recipe's sources."""
    has_fortran = any(language.name == "fortran" for _, language in recipe.units)
    return not has_fortran and nvcc.program() is not None and device.has_gpu()


def build(recipe: Recipe) -> Build:
    """Return the recipe's build for this machine's GPU, from the cache if it is there."""
    program = str(nvcc.program())
    files = tuple(with_includes((path for path, _ in recipe.units), recipe.include_dirs))
    flags = [flag for flag in recipe.every_flag if flag.startswith(_KEPT_FLAGS)]
    sources = [*(path for path, _ in recipe.units), *recipe.binaries, _SUPPORT_SOURCE]
    command = [
        program,
        "-shared",
        "-Xcompiler=-fPIC",
        "-arch=native",
        *nvcc.FLAGS,
        *sources,
        *flags,
    ]
    contents = [Path(file).read_bytes() for file in (*files, _SUPPORT_SOURCE)]
    key = hashlib.sha256(repr((command, stamps([program]), contents)).encode()).hexdigest()

    def build_into(work: Path) -> list[str]:
        toolchain.run([*command, "-o", _LIBRARY], "nvcc refuses it", work)
        return recipe.binaries

    folder, inputs = cached(key[:32], build_into)
    return Build(folder / _LIBRARY, files, tuple(inputs))


def is_for_it(library: ctypes.CDLL) -> bool:
    """Return whether a loaded library was built for a real GPU."""
    return hasattr(library, _SUPPORT_FUNCTIONS[0])


def call_on_gpu(library: Any, arguments: Sequence[Any], call: Callable[[], Any]) -> Any:
    """Map the array arguments into the GPU, make the call, and wait for its kernels to finish.

    The GPU works on the arrays where they lie, as the emulation does.
    """
    for name in _SUPPORT_FUNCTIONS:
        getattr(library, name).restype = ctypes.c_char_p
    if arena := hooks.arena():
        arena.align()
    if error := library.poolcert_start():
        # These errors stay from an earlier kernel's fault. Any other means that CUDA cannot start.
        is_spoiled = b"illegal" in error or b"misaligned" in error
        raise (DeviceError if is_spoiled else Unavailable)(f"CUDA says: {error.decode()}")
    with ExitStack() as mapped:
        for start, end in pages_of(list(filter(None, map(memory_of, arguments)))):
            if error := library.poolcert_map(ctypes.c_void_p(start), ctypes.c_size_t(end - start)):
                raise Unavailable(f"the GPU cannot reach an array: {error.decode()}")
            mapped.callback(library.poolcert_unmap, ctypes.c_void_p(start))
        result = call()
        if error := library.poolcert_finish():
            raise DeviceError(f"CUDA says: {error.decode()}")
    return result


def pages_of(arrays: Sequence[Memory]) -> list[tuple[int, int]]:
    """Return the start and end of each span of whole pages that holds the arrays.

    Spans that touch are joined, since CUDA refuses to map a page twice.
    """
    spans: list[tuple[int, int]] = []
    for start, size in sorted((array.start, array.size) for array in arrays if array.size):
        first = start // mmap.PAGESIZE * mmap.PAGESIZE
        end = -(-(start + size) // mmap.PAGESIZE) * mmap.PAGESIZE
        if spans and first <= spans[-1][1]:
            first, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((first, end))
    return spans
