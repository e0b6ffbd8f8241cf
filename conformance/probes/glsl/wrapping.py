"""What the copies of a shader share: a buffer of their own, and a `main` around the shader's.

The buffer holds 32-bit words. If the driver cut a loop short, the first is set to the number of
invocations in a work group.
"""

import re
from collections.abc import Iterable

from ....backends.shader_programs import Device

CUT_SHORT = 0
FIRST_FREE_WORD = 1
# The caches of copies are limited, because an adapter that passes sizes as defines makes a variant
# of the shader for almost every case.
VARIANTS_KEPT = 128

_LEADING_DIRECTIVES = re.compile(r"(?:#.*\n)*")
_BUFFER = "layout(std430, binding = {}) buffer poolcert_Words {{ highp uint poolcert_words[]; }};"
# Past its limit, llvmpipe ends each loop at once. No compiler can tell that this bound is 2.
_LOOP_CHECK = f"""
    highp int turns;
    for (turns = 0; turns < 2 + int(poolcert_words[{CUT_SHORT}] >> 31); turns++) {{}}
    if (turns < 2) {{
        poolcert_words[{CUT_SHORT}] = gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z;
    }}
"""


def wrapped(text: str, binding: int, declarations: str, afterwards: str) -> str:
    """Return a shader with `declarations` before its code, and statements that run `afterwards`.

    In `text`, the shader's `main` is already called `poolcert_main`.
    """
    directives = _LEADING_DIRECTIVES.match(text)
    start = directives.end() if directives else 0
    preamble = _one_line(f"{_BUFFER.format(binding)}\n{declarations}")
    main = _one_line(f"void main() {{ poolcert_main(); {afterwards}\n{_LOOP_CHECK} }}")
    return f"{text[:start]}{preamble} {text[start:]}{main}\n"


def with_inserted(text: str, insertions: Iterable[tuple[int, str]]) -> str:
    """Return the text with each string at its offset. Those at the same offset keep their order."""
    parts = []
    copied = 0
    for offset, inserted in sorted(insertions, key=lambda insertion: insertion[0]):
        parts += [text[copied:offset], inserted]
        copied = offset
    return "".join(parts) + text[copied:]


def free_binding(text: str, device: Device) -> int:
    """Return the highest storage buffer binding that the shader leaves free."""
    used = set(map(int, re.findall(r"\bbinding\s*=\s*(\d+)", text)))
    return max(set(range(device.bindings)) - used, default=0)


def _one_line(code: str) -> str:
    """Return `code` as one line, so that adding it does not shift the compiler's line numbers."""
    return " ".join(re.sub(r"//.*", "", code).split())
