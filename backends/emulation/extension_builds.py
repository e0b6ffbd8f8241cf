"""Builds the sources of a torch extension against torch's own headers, for the emulated GPU.

CUDA is compiled as host C++, with include/torch_on_host.h in place of torch's CUDA headers.
`extensions` loads and calls the result. A "unit" is the text of one file to compile.
"""

import difflib
import hashlib
import json
import linecache
import re
import sysconfig
from pathlib import Path
from typing import NamedTuple

import torch
from torch.utils import cpp_extension

from ..evidence import ledger
from ..languages import CUDA
from ..library import loadable
from ..native_runtime import nvcc
from ..native_runtime.cache import cache_folder, store
from ..native_runtime.errors import LibraryError
from ..native_runtime.recipe import Recipe
from ..paths import with_includes
from .device_code import kernels_alone

_TORCH = Path(torch.__file__).parent
_HEADER = Path(__file__).with_name("include") / "torch_on_host.h"
_INCLUDES = tuple(
    f"-isystem={folder}"
    for folder in (
        _TORCH / "include",
        _TORCH / "include/torch/csrc/api/include",
        sysconfig.get_path("include"),
    )
)
_LINKING = (f"-L{_TORCH / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python")
# Goes before each C++ unit, which a real build compiles without CUDA's macros.
_HOST_PASS = "#undef __CUDA_ARCH__\n#undef __CUDACC__\n"
# Only code that matches needs the whole of torch's C++ API, which takes twice as long to compile.
_ALL_OF_TORCH = re.compile(r"torch::(nn|autograd|NoGradGuard)|torch/(all|torch|script)\.h")
# Our header always declares these names, but in a real build torch/extension.h does not.
_TORCH_CUDA_NAME = re.compile(r"\b(at|c10)::cuda::\w+|\b(C10|AT)_CUDA_\w*CHECK\b")
_TORCH_CUDA_HEADER = re.compile(r"#\s*include\s*[<\"](\S*cuda/|THC|\S*CUDA)")
_DEFINITIONS = re.compile(r"#\s*define\s+(\w+)")
# Matches C++ that may move a tensor between the devices. Such a move does nothing in the emulation,
# so the device of that extension's tensors cannot be followed.
_MOVES_TENSORS = re.compile(
    r"(\.|->)(cuda|cpu|pin_memory|pinned_memory|type_as)\s*\(|from_blob"
    r"|(\.|->)to\s*\((?!\s*[\w:]*k(Float|Half|BFloat|Double|Int|Long)\w*\s*\))"
)


class Sources(NamedTuple):
    """What one extension is built from."""

    name: str
    cuda: tuple[str, ...]  # the text of each CUDA unit
    cpp: tuple[str, ...]  # the text of each C++ unit
    flags: tuple[str, ...]
    caller: str  # the Python file that asked for the extension
    files: tuple[str, ...]  # where the user wrote the texts; for inline sources, just `caller`


class Built(NamedTuple):
    path: str  # the shared library
    moves_tensors: bool  # whether its C++ may move tensors between the devices


def build_extension(sources: Sources) -> Built:
    """Build an extension, or find it in the cache, and have nvcc check its kernels."""
    folders = [flag[2:] for flag in sources.flags if flag.startswith("-I")]
    is_inline = sources.files == (sources.caller,)
    files = with_includes(sources.files, folders)
    # For inline sources the first file is the Python one, whose strings are the units already.
    source_files = files[1:] if is_inline else files
    file_texts = (Path(file).read_text(errors="replace") for file in source_files)
    text = "".join([*sources.cuda, *sources.cpp, *file_texts])
    moves_tensors = bool(_MOVES_TENSORS.search(text))
    defines = {
        "POOLCERT_ALL_OF_TORCH": bool(_ALL_OF_TORCH.search(text)),
        "POOLCERT_MOVES_TENSORS": moves_tensors,
        "POOLCERT_HAS_CUDA": "__global__" in text,
    }
    extension_flags = (f"-DTORCH_EXTENSION_NAME={sources.name}", *sources.flags)
    flags = (
        *(flag.replace("=", "", 1) for flag in _INCLUDES),
        *(f"-isystem{_HEADER.parent}", f"-include{_HEADER.name}"),
        *("-O1", "-g1", "-w", "-fvisibility=hidden"),
        f"-DPOOLCERT_BUILT_FOR={_digest(torch.__version__ + _HEADER.read_text())}",
        *(f"-D{name}" for name, is_defined in defines.items() if is_defined),
        *extension_flags,
    )
    units = [*sources.cuda, *(_HOST_PASS + unit for unit in sources.cpp)]
    # Inline sources go into one unit, since compiling torch's headers takes most of the time.
    if is_inline:
        units = ["\n".join(units)]
    recipe = Recipe(tuple(map(_stored, units)), _LINKING, (("cuda", flags),))

    def for_nvcc(library: Path | None) -> nvcc.Source:
        kernels = (kernels_alone(unit, folders, library) for unit in sources.cuda)
        # torch for the CPU lacks the header that the define leaves out.
        torch_flags = (*cpp_extension.COMMON_NVCC_FLAGS, "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
        nvcc_flags = (*_INCLUDES, *torch_flags, *extension_flags)
        return nvcc.Source(tuple(map(_stored, kernels)), nvcc_flags, is_whole=False)

    with ledger.building():
        _require_cuda_headers(sources.name, CUDA.comment.sub("", text))
        return Built(loadable(recipe, sources.caller, tuple(files), for_nvcc), moves_tensors)


def _require_cuda_headers(extension: str, code: str) -> None:
    """Raise LibraryError if the code uses a CUDA name of torch's without including its header.

    The emulation would compile such code, and a real build would not.
    """
    used = _TORCH_CUDA_NAME.search(code)
    if used and not (_TORCH_CUDA_HEADER.search(code) or used[0] in _DEFINITIONS.findall(code)):
        advice = "include ATen/cuda/CUDAContext.h, or the header of c10/cuda/ that has it"
        raise LibraryError(f"{extension} does not compile: {used[0]} is not declared; {advice}")


def with_python_line_numbers(text: str, file: str) -> str:
    """Return inline source with `#line` directives that point into the Python file that has it.

    Faults and counts then appear on the lines that the user wrote.
    """
    lines = text.split("\n")
    python_lines = [line.strip() for line in linecache.getlines(file)]
    matcher = difflib.SequenceMatcher(
        None, [line.strip() for line in lines], python_lines, autojunk=False
    )
    for start, number, count in reversed(matcher.get_matching_blocks()):
        is_continued = start and lines[start - 1].endswith("\\")
        if any(map(str.strip, lines[start : start + count])) and not is_continued:
            lines.insert(start, f"#line {number + 1} {json.dumps(file, ensure_ascii=False)}")
    return "\n".join(['#line 1 "inline source"', *lines])


def _stored(text: str) -> str:
    """Write a unit to a file in the cache that is named for its content, and return the path."""
    file = cache_folder() / f"inline-{_digest(text)}" / "extension.cu"
    store(file, text.encode())
    return str(file)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
