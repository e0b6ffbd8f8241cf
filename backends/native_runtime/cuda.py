"""The flags and headers with which g++ compiles CUDA as host C++, and the limits of that.

The result runs on the emulated device, for machines without a GPU. "Our" headers are those in
include/, which stand in for CUDA's.
"""

import re
from pathlib import Path

from ..errors import Unavailable
from ..languages import CUDA
from . import cuda_syntax
from .cache import store

_INCLUDE = Path(__file__).with_name("include")
FLAGS = (
    *("-x", "c++", "-std=c++20", "-fpermissive", "-fno-strict-aliasing"),
    # The lock of a static variable would count as a branch on the line of each shared variable.
    "-fno-threadsafe-statics",
    *(f"-isystem{_INCLUDE}", "-includecuda_on_host.h"),
    # Only the user's code needs counters.
    "-fprofile-exclude-files=/usr/include/;/usr/lib/gcc/;_on_host\\.h;/torch/include/;/include/python",
)
# Defines `__CUDA_ARCH__` and its like. It goes after all other flags, so that only the user's code
# sees them.
DEVICE_PASS = "-includedevice_pass_on_host.h"
# Without tracking, a macro of ours puts no line marker into the middle of the user's statement.
PREPROCESS = ("-E", "-ftrack-macro-expansion=0", "-U_FORTIFY_SOURCE")
# Code that is merged with other code, or jumped to in place of a call, has no line of its own.
_KEEP_LINES = ("-fno-optimize-sibling-calls", "-fno-crossjumping", "-fno-tree-tail-merge")
# These go into each build's cache key, so that a change to the emulation makes a new build.
OWN_FILES = (__file__, cuda_syntax.__file__, *map(str, sorted(_INCLUDE.glob("*.h"))))

# Matches the options that only nvcc knows.
NVCC_FLAG = re.compile(
    r"--?(expt-|extended-lambda|use_fast_math|arch\b|gpu-|gencode|generate-|lineinfo|rdc|ftz|fmad"
    r"|prec-|maxrregcount|X(ptxas|compiler|cudafe)|ptxas-options|compiler-options|threads)|arch=|sm_\d"
)
_UNSUPPORTED_LIBRARY = re.compile(
    r"#\s*include\s*[<\"](cudnn|cublas|cutlass|cub(?=/)|thrust|cooperative_groups|mma|cuda_pipeline)"
)
# Our own header is included first and declares what these would, so each is replaced by an empty
# file.
_REPLACED_HEADERS = (
    *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda_fp16.h", "cuda_bf16.h"),
    *("math_constants.h", "math_functions.h", "device_launch_parameters.h", "device_functions.h"),
    *("vector_types.h", "vector_functions.h", "driver_types.h", "cuda_profiler_api.h"),
    *("torch/extension.h", "ATen/cuda/CUDAContext.h", "ATen/cuda/Exceptions.h"),
    *("ATen/cuda/Atomic.cuh", "ATen/cuda/CUDAApplyUtils.cuh", "ATen/cuda/detail/KernelUtils.h"),
    *("ATen/native/cuda/KernelUtils.cuh", "THC/THCAtomics.cuh", "c10/cuda/CUDAGuard.h"),
    *("c10/cuda/CUDAStream.h", "c10/cuda/CUDAException.h", "c10/cuda/CUDAMacros.h"),
)
# Matches a compiler's error about a missing name or header that looks like one of CUDA's.
_MISSING_CUDA_NAME = re.compile(
    r"'(__\w+|cu[A-Z]\w+|cuda\w+|CUDA\w+|nv\w+|h2?(exp|log)\w*)' (was not declared|does not name"
    r"|has not been declared)|no arguments to '(__\w+|cuda\w+)'|a member of '(at|c10)::cuda'"
    r"|'struct cudaDeviceProp' has no member|(cu|nv|CUDA)[\w/.]*: No such file"
)


def empty_headers(folder: Path) -> str:
    """Write an empty file for each replaced header, and return the flag that finds them."""
    for name in _REPLACED_HEADERS:
        store(folder / name, b"")
    return f"-isystem{folder}"


def checking_flags(command: list[str]) -> list[str]:
    """Return the flags that make gcc call the emulated device before each load and store.

    The device answers the calls that are meant for ThreadSanitizer and the alignment sanitizer.
    """
    if any(flag.startswith("-fsanitize=") and "address" in flag for flag in command):
        return []  # gcc cannot combine the address and thread sanitizers.
    flags = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", *_KEEP_LINES]
    if "--coverage" in command:
        return flags  # Each test of alignment would count as a branch.
    return [*flags, "-fsanitize=alignment", "-fsanitize-recover=alignment"]


def require_no_library(text: str) -> None:
    """Raise Unavailable if a source includes a CUDA library, such as cuDNN or Thrust."""
    if library := _UNSUPPORTED_LIBRARY.search(CUDA.comment.sub("", text)):
        raise Unavailable(f"{library[1]} cannot be emulated; it needs a GPU")


def names_a_part_of_cuda(error: str) -> bool:
    """Return whether a compiler's error is about a part of CUDA that the emulation may lack."""
    return bool(_MISSING_CUDA_NAME.search(error))
