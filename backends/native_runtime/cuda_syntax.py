"""Rewrites preprocessed CUDA as C++ that calls the emulated device. Each line keeps its number.

Macros in include/ deal with most of CUDA. This module rewrites what no macro can: launches with
`<<<...>>>`, `__shared__` variables, `__launch_bounds__`, and the devices that a torch extension
names.
"""

import itertools
import re
from collections.abc import Iterator, Mapping

from ..errors import Unavailable

# Our header turns `__global__`, `__managed__` and `__launch_bounds__` into these markers.
_GLOBAL = "poolcert_global_function"
_MANAGED = "poolcert_managed_variable"
_BOUNDS = re.compile(r"poolcert_launch_bounds\s*\(")
# A kernel gets these attributes, so that it keeps a symbol of its own in the library.
_KEEP_SYMBOL = "__attribute__((noinline, noclone))"
# Ends each file that has a kernel, so that the loaded library can be asked whether it has any.
_HAS_KERNELS = (
    '\nextern "C" { __attribute__((weak, visibility("default"))) int poolcert_has_kernels = 1; }\n'
)

_LINE_MARKER = re.compile(r'^(# \d+ ".*"[ \d]*\n)', re.MULTILINE)
# Matches the `<<<grid, block>>>` of a launch.
_CONFIGURATION = re.compile(r"(?<!operator)<<\s*<(.+?)>>\s*>(?=\s*\()", re.DOTALL)
# Matches a cast of a kernel to `void*`, which would hide its parameters from our header.
_KERNEL_CAST = re.compile(
    r"(?<=cudaLaunchKernel\()(\((const )?void ?\*\)|reinterpret_cast<(const )?void ?\*>)"
)
_NAME_AT_THE_END = re.compile(r"(?:\w*\s*(?:::|\.|->)\s*(?:template\s+)?)*\w+\s*\Z")
_KEYWORD = re.compile(r"\A(else|do|return)\b\s*")
# How many characters before a launch are searched for the kernel's name, to keep that search short.
_LONGEST_NAME = 300
_SHARED = re.compile(r"(?:\b(?:extern|static|volatile)\s+)*\b__shared__\b")
_STORAGE = re.compile(r"\b(extern|static|__shared__)\b")
_ALIGNED = re.compile(r"__attribute__\s*\(\(.*\)\)|alignas\s*\(.*\)", re.DOTALL)
_UNSIZED = re.compile(r"(.*?)\b(\w+)\s*\[\s*\](.*)", re.DOTALL)
_INNERMOST_BRACKETS = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|\([^()]*\)")
# Matches inline assembly, except an empty statement, which only keeps the compiler from moving
# code.
_ASSEMBLY = re.compile(r'\b(asm|__asm__)\b\s*(volatile|__volatile__)?\s*\((?!\s*""\s*[:)])')
# In a torch extension with kernels, each CPU tensor stands for one on the GPU. So a test for the
# CPU becomes a test for the "meta" device, which no tensor is on.
_TORCH_ON_THE_GPU = {
    r"\b(?:torch|at)::(empty|zeros|ones|full|tensor)(?=\s*\()": r"cuda_on_host::factories::\1",
    r"\bis_cpu(?=\s*\(\s*\))": "is_meta",
    r"([=!]=\s*[\w:]*(?:::k|DeviceType::))CPU\b": r"\1Meta",
}
# In every torch extension, a mention of the CUDA device becomes one of the CPU.
_TORCH_ANYWHERE = {
    r"\bis_cuda(?=\s*\(\s*\))": "is_cpu",
    r"(?<=[.>])cuda(?=\s*\(\s*\))": "cpu",
    r"(?<=[.>])pin_memory(?=\s*\(\s*\))": "clone",
    r"\bpinned_memory\s*\(\s*true": "pinned_memory(false",
    r"(\bk|DeviceType::)CUDA\b": r"\1CPU",
    r'(\b[Dd]evice\s*\(\s*|\.to\s*\(\s*)"cuda(:0)?"': r'\1"cpu"',
}
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def as_host_code(preprocessed: str) -> str:
    """Return preprocessed CUDA as plain C++. The text of system headers is left as it is."""
    _, *parts = _LINE_MARKER.split(preprocessed)
    # Each stretch of one file: whether the file is the user's, and its text.
    pieces: list[tuple[bool, list[str]]] = []
    for marker, text in zip(parts[::2], parts[1::2], strict=True):
        # gcc's flags on a line marker: 1 enters a file, 2 returns to one, 3 is a system header.
        flags = marker.rpartition('"')[2].split()
        if "1" in flags or "2" in flags or not pieces:
            pieces.append(("3" not in flags, []))
        pieces[-1][1].extend((marker, text))
    numbers = itertools.count()
    # Both names come from torch_on_host.h, which only a torch extension includes.
    substitutions: dict[str, str] = {}
    if "poolcert_guard_tensors" in preprocessed:
        if "poolcert_torch_has_cuda" in preprocessed:
            substitutions |= _TORCH_ON_THE_GPU
        substitutions |= _TORCH_ANYWHERE
    text = "".join(
        _rewrite_user_code("".join(texts), numbers, substitutions) if is_users else "".join(texts)
        for is_users, texts in pieces
    )
    if _MANAGED in text:  # The host's address of such a variable is the device's too.
        text = text.replace(_MANAGED, "")
        text += "\nstatic int poolcert_is_managed = (poolcert_ask_for_address(), 0);"
    return text.replace(_GLOBAL, _KEEP_SYMBOL) + _HAS_KERNELS if _GLOBAL in text else text


def has_kernels(host_code: str) -> bool:
    """Return whether code from `as_host_code` has a `__global__` function."""
    return host_code.endswith(_HAS_KERNELS)


def _rewrite_user_code(text: str, numbers: Iterator[int], substitutions: Mapping[str, str]) -> str:
    """Rewrite one stretch of the user's code. Raises Unavailable for inline PTX.

    `numbers` gives each shared declaration a unique name. `substitutions` maps patterns to their
    replacements.
    """
    if _ASSEMBLY.search(text):
        raise Unavailable("inline PTX cannot be emulated; it needs a GPU")
    text = _KERNEL_CAST.sub("", text)
    # Each loop goes from the end, so that the places of the earlier matches stay valid.
    for configuration in reversed(list(_CONFIGURATION.finditer(text))):
        text = _rewrite_launch(text, configuration)
    for bounds in reversed(list(_BOUNDS.finditer(text))):
        text = _rewrite_launch_bounds(text, bounds)
    for shared in reversed(list(_SHARED.finditer(text))):
        text = _rewrite_shared(text, shared.start(), next(numbers))
    for pattern, replacement in substitutions.items():
        text = re.sub(pattern, replacement, text)
    return text


def _rewrite_launch(text: str, configuration: re.Match[str]) -> str:
    """Turn `kernel<<<...>>>` into a call of `cuda_on_host::launch`.

    A lambda calls the kernel, so that its template arguments can still be deduced.
    """
    start = _start_of_kernel(text, configuration.start())
    kernel = text[start : configuration.start()]
    call = f"cuda_on_host::launch([=](auto... given_) {{ {kernel}(given_...); }}, "
    return f"{text[:start]}{call}{configuration[1]}){text[configuration.end() :]}"


def _start_of_kernel(text: str, end: int) -> int:
    """Return where an expression such as `pools::average<T, (N > 2)>` or `table[n]` begins."""
    while text[end - 1].isspace():
        end -= 1
    if text[end - 1] == ")":
        return _opening_bracket(text, end - 1)
    while text[end - 1] in ">]":
        end = _opening_bracket(text, end - 1)
    name = _NAME_AT_THE_END.search(text, max(end - _LONGEST_NAME, 0), end)
    return end - len(_KEYWORD.sub("", name[0])) if name else end


def _opening_bracket(text: str, closing: int) -> int:
    """Return the place of the bracket that is closed at `closing`."""
    at = closing - 1
    while at > 0 and _CLOSING_BRACKETS.get(text[at]) != text[closing]:
        is_nested = text[at] in ")]}" or text[at] == text[closing]
        at = (_opening_bracket(text, at) if is_nested else at) - 1
    return at


def _next_outside_brackets(text: str, at: int, wanted: str) -> int:
    """Return the first place from `at` on that has a `wanted` character outside any brackets."""
    depth = 0
    while at < len(text) and (depth or text[at] not in wanted):
        if text[at] in "([{":
            depth += 1
        elif text[at] in ")]}":
            depth -= 1
        at += 1
    return at


def _rewrite_launch_bounds(text: str, bounds: re.Match[str]) -> str:
    """Turn `__launch_bounds__` into a check at the start of the kernel's body.

    On a declaration without a body it is only removed.
    """
    end = _next_outside_brackets(text, bounds.end(), ")")
    body = _next_outside_brackets(text, end + 1, "{;") + 1
    limit = text[bounds.end() : end]
    check = f"poolcert_bound_threads({limit});" if text[body - 1] == "{" else ""
    return text[: bounds.start()] + text[end + 1 : body] + check + text[body:]


def _rewrite_shared(text: str, start: int, number: int) -> str:
    """Turn the `__shared__` declaration at `start` into references to the device's memory.

    Each variable gets memory of its own, so that an overrun lands in no other. An array without a
    size is the launch's dynamic shared memory.
    """
    end = _next_outside_brackets(text, start, ";")
    declaration = _STORAGE.sub("", text[start:end])
    # The qualifiers before the match, such as `alignas(16)`, go with the rest.
    while aligned := re.search(
        rf"({_ALIGNED.pattern})\s*\Z", text[text.rfind("\n", 0, start) : start]
    ):
        start -= len(aligned[0])
    bare = _ALIGNED.sub("", declaration)
    if unsized := _UNSIZED.fullmatch(bare):
        element, name, inner_axes = unsized.groups()
        pointer = f"std::add_pointer_t<{element}{inner_axes}>"
        replacement = f"static auto* const {name} = ({pointer})poolcert_dynamic_shared();"
    else:
        holder = f"poolcert_shared_{number}"
        replacement = f"struct {holder} {{ {declaration}; }};" + "".join(
            f" static auto& {name} = cuda_on_host::shared_variable<decltype({holder}::{name})>"
            f'("the shared {name}");'
            for name in _declared_names(bare)
        )
    return text[:start] + replacement + text[end + 1 :]


def _declared_names(declaration: str) -> list[str]:
    """Return the variables of a declaration, such as `a` and `b` for `float a[4], b`."""
    while (shorter := _INNERMOST_BRACKETS.sub(" ", declaration)) != declaration:
        declaration = shorter
    declarators = re.sub(r"<.*>", " ", declaration, flags=re.DOTALL).split(",")
    return [re.findall(r"\w+", declarator)[-1] for declarator in declarators]
