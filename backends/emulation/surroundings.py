"""Decides from a backend's source whether it is code for a GPU, and gives that code its device.

The device is a real GPU, the emulated one or none, by --device and by what the machine has. The
import of the user's file and each call of it run inside a context from here. An adapter is a
Backend class that the user wrote, and a `Kind` is a kind of kernel, such as Triton's.

This is the one module here that imports neither torch nor Triton until they are needed.
"""

import ast
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from .. import device
from ..errors import Unavailable, describe_error
from ..evidence.holdings import kinds_in
from ..evidence.kinds import EXTENSION, NUMBA_CUDA, TRITON, Kind
from ..reading.files import PythonFile, dotted, file_of_module
from ..reading.reach import everything_in

# Matches the errors by which torch and Triton say that they looked for a real device.
_NO_REAL_GPU = re.compile(
    r"Torch not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs|0 active drivers"
    r"|Cannot initialize CUDA|module 'torch._C' has no attribute '_cuda|Tried to instantiate dummy"
)
# Matches a string that names the CUDA device or a .cu file, or that holds a kernel's source.
_CUDA_TEXT = re.compile(r"^cuda(:\d+)?$|\.cu$|__global__")


class Needs(NamedTuple):
    """What a file needs, as its source and the user's other files that it imports show."""

    kinds: tuple[Kind, ...]
    imports_torch: bool  # an import of Triton counts too
    wants_gpu: bool  # whether it shows use of a GPU, which decides the device for an adapter


@cache
def needs_of(file: PythonFile) -> Needs:
    """Return what a file needs, without running it."""
    all_code = everything_in(file)
    kinds = kinds_in(all_code)
    packages = {name for code in all_code.code for name in code.file.imported_packages}
    imports_torch = not packages.isdisjoint({"torch", "triton"})
    texts = (node.value for node in all_code.nodes() if isinstance(node, ast.Constant))
    builds_cuda = EXTENSION in kinds and any(_CUDA_TEXT.search(str(text)) for text in texts)
    wants_gpu = TRITON in kinds or builds_cuda or any(map(_moves_to_the_gpu, all_code.nodes()))
    return Needs(kinds, imports_torch, imports_torch and wants_gpu)


def _moves_to_the_gpu(node: ast.AST) -> bool:
    """Return whether a node is like `x.cuda()`, `x.to("cuda")` or `device = "cuda"`."""
    match node:
        case ast.Call(func=ast.Attribute(attr="cuda")):
            return True
        case ast.Call(func=function, args=arguments, keywords=keywords):
            values = [keyword.value for keyword in keywords if keyword.arg == "device"]
            if isinstance(function, ast.Attribute) and function.attr in ("to", "device"):
                values += arguments
        case ast.Assign(targets=[target], value=value) if "dev" in dotted(target).lower():
            values = [value]
        case _:
            return False
    texts = (value.value for value in values if isinstance(value, ast.Constant))
    return any(_CUDA_TEXT.search(str(text)) for text in texts)


def around_adapter(module: str) -> AbstractContextManager[Any]:
    """Return the context for each method of a Backend that is defined in `module`."""
    return around_file(_users_file(module))


@cache
def _users_file(module: str) -> PythonFile | None:
    """Return a module's source, or None for a built-in backend, which chooses its own device."""
    return None if module.startswith("poolcert.") else file_of_module(module)


def around_file(file: PythonFile | None) -> AbstractContextManager[Any]:
    """Return the context for the code of an adapter's file: a device, if that code wants one."""
    if file is None:
        return nullcontext()
    needs = needs_of(file)
    is_asked = needs.imports_torch and device.was_asked("emulated")
    return with_torchs_device(needs.kinds) if needs.wants_gpu or is_asked else nullcontext()


def torchs_device() -> device.Device:
    """Return where torch code is to run: "cuda", "emulated" or "cpu"."""
    return device.choose(_torch_has_a_gpu())


@cache
def _torch_has_a_gpu() -> bool:
    return bool(import_module("torch").cuda.device_count())


@contextmanager
def with_torchs_device(kinds: Sequence[Kind]) -> Iterator[None]:
    """Run the block with the emulated GPU, if that is the device for torch code.

    `kinds` are the kinds of kernel that the code holds. If the code fails for want of real CUDA,
    raise Unavailable, which makes the run incomplete and blames no kernel.
    """
    if not find_spec("torch"):
        yield  # The code's own import will say what is missing.
        return
    surroundings: AbstractContextManager[Any] = nullcontext()
    if torchs_device() == "emulated":
        from .torch_device import emulated_gpu

        surroundings = emulated_gpu(has_triton=TRITON in kinds)
    try:
        with surroundings:
            yield
    except (AssertionError, AttributeError, RuntimeError) as error:
        if not _NO_REAL_GPU.match(str(error)):
            raise
        why = "--device cpu was given" if device.was_asked("cpu") else "that part is not emulated"
        raise Unavailable(f"it needs CUDA, and {why}: {describe_error(error)}") from error


def prepare_numba(file: PythonFile) -> None:
    """Turn on numba's simulator if the file has a numba.cuda kernel that is to be emulated.

    This must come before the file is imported: numba chooses between its simulator and a GPU once,
    as numba.cuda is imported.
    """
    if NUMBA_CUDA not in needs_of(file).kinds or not find_spec("numba"):
        return
    chosen = device.choose(device.has_gpu())
    if chosen == "cpu":
        raise Unavailable("numba.cuda needs a GPU or its simulator, and --device cpu was given")
    if chosen == "emulated" and "numba.cuda" not in sys.modules:
        os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
        import_module("numba.core.config").reload_config()
