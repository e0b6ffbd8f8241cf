"""CUDA as host C++: the flags that stand in for its runtime, and the rewrite of its syntax."""

import ctypes
import re
from pathlib import Path

from ..base import Unavailable
from ..evidence import ledger
from ..languages import CUDA
from .cache import store

EMULATED = "CUDA was compiled as host C++, and ran on the CPU"

_INCLUDE = Path(__file__).with_name("include")
FLAGS = (
    *("-x", "c++", "-std=c++20", "-fpermissive", "-fno-strict-aliasing"),
    *(f"-isystem{_INCLUDE}", "-includecuda_on_host.h"),
    # Only the user's code needs counters.
    "-fprofile-exclude-files=/usr/include/;/usr/lib/gcc/;_on_host\\.h;/torch/include/;/include/python",
)
# Without tracking, a macro of ours puts no line marker into the middle of the user's statement.
PREPROCESS = ("-E", "-ftrack-macro-expansion=0")
OWN_FILES = tuple(map(str, sorted(_INCLUDE.glob("*.h"))))

_LIBRARIES = re.compile(
    r"#\s*include\s*[<\"](cudnn|cublas|cutlass|cub(?=/)|thrust|cooperative_groups|mma|cuda_pipeline)"
)
_LINE_MARKER = re.compile(r'^(# \d+ ".*"[ \d]*\n)', re.MULTILINE)
_LAUNCH = re.compile(r"([\w:]+\s*(?:<[^;{}]*?>)?\s*)<<<(.+?)>>>(?=\s*\()", re.DOTALL)
_DYNAMIC = re.compile(r"extern\s+__shared__\s+([^;]*?)(\w+)\s*\[\s*\]\s*;")
_STATIC = re.compile(r"(?:static\s+)?__shared__\s+(?:static\s+)?([^;]+);")
_ALIGNED = re.compile(r"__attribute__\s*\(\(.*\)\)|alignas\s*\(.*\)", re.DOTALL)
_BRACKETS = re.compile(r"\[[^\]]*\]|<.*>")
_ASSEMBLY = re.compile(r"\b(asm|__asm__)\b\s*(volatile|__volatile__)?\s*\(")

_GLOBAL = "poolcert_global_function"  # what our header turns `__global__` into
_HAS_KERNELS = (
    '\nextern "C" { __attribute__((weak, visibility("default"))) int poolcert_has_kernels = 1; }\n'
)

# What these declare is in ours, which is included first.
_REPLACED = (
    *("cuda", "cuda_runtime", "cuda_runtime_api", "cuda_fp16", "cuda_bf16", "math_constants"),
    *("device_launch_parameters", "device_functions", "vector_types", "torch/extension"),
    *(
        "ATen/cuda/CUDAContext",
        "c10/cuda/CUDAGuard",
        "c10/cuda/CUDAStream",
        "c10/cuda/CUDAException",
    ),
)


def empty_headers(folder: Path) -> str:
    """The flag that finds them."""
    for name in _REPLACED:
        store(folder / f"{name}.h", b"")
    return f"-isystem{folder}"


def require_no_library(text: str) -> None:
    if library := _LIBRARIES.search(CUDA.comment.sub("", text)):
        raise Unavailable(f"{library[1]} cannot be emulated; it needs a GPU")


def as_host_code(preprocessed: str) -> str:
    """Every line keeps its number. What system headers hold is left as it is."""
    _, *parts = _LINE_MARKER.split(preprocessed)
    pieces: list[tuple[bool, list[str]]] = []
    for marker, text in zip(parts[::2], parts[1::2], strict=True):
        flags = marker.rpartition('"')[2].split()
        if "1" in flags or "2" in flags or not pieces:  # another file begins, or goes on
            pieces.append(("3" not in flags, []))
        pieces[-1][1].extend((marker, text))
    text = "".join(
        _rewritten("".join(own)) if is_users else "".join(own) for is_users, own in pieces
    )
    return text.replace(_GLOBAL, "") + _HAS_KERNELS if _GLOBAL in text else text


def watch_launches(library: ctypes.CDLL) -> bool:
    """Make a loaded library report each launch. Return False if it has no CUDA kernel."""
    if not hasattr(library, "poolcert_has_kernels"):
        return False
    hook = ctypes.c_void_p.in_dll(library, "poolcert_may_launch")
    hook.value = ctypes.cast(_may_launch, ctypes.c_void_p).value
    return True


@ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint, ctypes.c_uint, ctypes.c_uint)  # type: ignore[untyped-decorator]
def _may_launch(*grid: int) -> bool:
    allowed: list[bool] = []
    ledger.note_grid(*grid)
    ledger.launch("a CUDA kernel", lambda: allowed.append(True))
    return bool(allowed)


def _rewritten(text: str) -> str:
    if _ASSEMBLY.search(text):
        raise Unavailable("inline PTX cannot be emulated; it needs a GPU")
    text = _LAUNCH.sub(r"cuda_on_host::launch([&](auto... given_) { \1(given_...); }, \2)", text)
    return _STATIC.sub(_static_shared, _DYNAMIC.sub(_dynamic_shared, text))


def _dynamic_shared(declaration: re.Match[str]) -> str:
    element, name = _ALIGNED.sub("", declaration[1]), declaration[2]
    return f"auto* {name} = static_cast<{element}*>(cuda_on_host::dynamic_shared);"


def _static_shared(declaration: re.Match[str]) -> str:
    declarators = _BRACKETS.sub("", _ALIGNED.sub("", declaration[1])).split(",")
    names = (re.findall(r"\w+", one)[-1] for one in declarators)
    return f"static {declaration[1]};" + "".join(
        f" cuda_on_host::poison_once({name});" for name in names
    )
