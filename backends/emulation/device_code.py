"""Cuts the source of a torch extension down to its kernels, so that nvcc can check them.

The emulation compiles CUDA with g++, which accepts code that no GPU would run, so nvcc is asked
too. But with all of torch's headers nvcc takes over a minute, and needs some that torch for the CPU
lacks. So the host code that uses torch is removed. A "unit" is the text of one file to compile.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..languages import CUDA
from ..native_runtime import toolchain
from ..paths import with_includes

# These headers have the parts of torch that kernels use. They replace the user's torch includes.
HEADERS = """\
#include <cuda.h>
#include <cuda_runtime.h>
#include <ATen/AccumulateType.h>
#include <ATen/NumericUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/core/TensorAccessor.h>
#include <algorithm>
#include <cfloat>
#include <vector>
namespace torch { using namespace at; }
"""
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"].*', re.MULTILINE)
_TORCH_HEADER = re.compile(r"(torch|ATen|c10|pybind11)/|Python\.h")
# Of torch's headers, only those with helpers for kernels stay.
_KERNEL_HEADER = re.compile(r"Atomic|KernelUtils")
# Text whose brackets and words do not count: directives, strings, characters and comments.
_NOT_CODE = re.compile(
    rf"""^[ \t]*#(?:\\\n|.)*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|(?s:{CUDA.comment.pattern})""",
    re.MULTILINE,
)
# Matches the start of a namespace, or of an `extern "C"` block whose string has been blanked.
_SCOPE_OPENING = re.compile(r"\s*(namespace\b[\w\s:]*|extern\s*)\{")
# A definition is removed if it matches the first of these and not the second.
_HOST_CODE = re.compile(r"\bTensor\b|\bTORCH_|\bPYBIND11_|\bAT_|::cuda::")
_DEVICE_CODE = re.compile(r"__global__|__device__")
_KERNEL_NAME = re.compile(r"__global__[^;{]*?(?<!\w)(?!__)(\w+)\s*\(")
# Matches a line of `nm -C` for an instance of a function template, and captures the instance and
# its bare name.
_TEMPLATE_INSTANCE = re.compile(r"^\S+ \w void ((?:[\w:]*::)?(\w+)<.*>)\(", re.MULTILINE)
# Maps names in the emulation's symbols to those that nvcc knows. The longer ones come first, since
# they contain the shorter.
_NVCC_TYPE_NAMES = {
    "(anonymous namespace)::": "",
    "cuda_on_host::Pair<cuda_on_host::Narrow<false> >": "__half2",
    "cuda_on_host::Pair<cuda_on_host::Narrow<true> >": "__nv_bfloat162",
    "cuda_on_host::Narrow<false>": "__half",
    "cuda_on_host::Narrow<true>": "__nv_bfloat16",
}


def kernels_alone(unit: str, include_dirs: Sequence[str], library: Path | None) -> str:
    """Return the unit without the host code that uses torch. Each line keeps its number.

    The removed code is what instantiated each kernel template. So the instances are read from the
    symbols of `library`, the emulation's build, and are named again at the end.
    """
    text = _with_user_headers_inlined(unit, "", include_dirs, set())
    code = _NOT_CODE.sub(lambda match: _blank(match[0]), text)
    for start, end in reversed(list(_top_level_items(code))):
        if _HOST_CODE.search(code, start, end) and not _DEVICE_CODE.search(code, start, end):
            lines = text[start:end].split("\n")
            directives = (line if line.lstrip().startswith("#") else "" for line in lines)
            text = text[:start] + "\n".join(directives) + text[end:]
    instances = _template_instances(library, set(_KERNEL_NAME.findall(code))) if library else []
    uses = (f"void* poolcert_{number} = (void*)&{name};" for number, name in enumerate(instances))
    return "\n".join([HEADERS + text, '#line 1 "/instances"', *uses])


def _with_user_headers_inlined(
    text: str, file: str, include_dirs: Sequence[str], seen: set[str]
) -> str:
    """Return `text` with the user's own headers pasted in, and most of torch's includes dropped.

    `file` is where the text comes from, or "" for the unit itself. `seen` has the headers that are
    already pasted, each of which goes in only once.
    """

    def replacement(include: re.Match[str]) -> str:
        directive = include[0]
        name = include[1]
        if _TORCH_HEADER.match(name):
            return directive if _KERNEL_HEADER.search(name) else ""
        candidates = with_includes([file], include_dirs) if file else [name]
        header = next((path for path in candidates if path.endswith(name.lstrip("./"))), "")
        if not Path(header).is_absolute():
            return directive
        if header in seen:
            return ""
        seen.add(header)
        header_text = Path(header).read_text("utf-8-sig", "replace")
        next_line = text.count("\n", 0, include.start()) + 2
        resume = f"\n#line {next_line} {json.dumps(file)}" if file else ""
        inlined = _with_user_headers_inlined(header_text, header, include_dirs, seen)
        return f"#line 1 {json.dumps(header)}\n{inlined}{resume}"

    return _INCLUDE.sub(replacement, text)


def _blank(text: str) -> str:
    """Return spaces in place of all but the line breaks, so that positions stay the same."""
    return re.sub(r"[^\n]", " ", text)


def _top_level_items(code: str) -> Iterator[tuple[int, int]]:
    """Yield where each declaration or definition starts and ends, inside namespaces too."""
    start = depth = 0
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{" and not depth and _SCOPE_OPENING.fullmatch(code, start, mark.end()):
            start = mark.end()
        elif mark[0] == "{":
            depth += 1
        elif mark[0] == "}" and not depth:  # the end of a namespace
            start = mark.end()
        else:
            if mark[0] == "}":
                depth -= 1
            if depth == 0:
                yield mark.end() - len(code[start : mark.end()].lstrip()), mark.end()
                start = mark.end()


def _template_instances(library: Path, kernels: set[str]) -> list[str]:
    """Return the instances of the named kernels that a library has, as in `pool<float>`."""
    symbols = toolchain.run(["nm", "-C", "--defined-only", library], "nm failed")
    for emulated_name, nvcc_name in _NVCC_TYPE_NAMES.items():
        symbols = symbols.replace(emulated_name, nvcc_name)
    return sorted(
        {instance for instance, name in _TEMPLATE_INSTANCE.findall(symbols) if name in kernels}
    )
