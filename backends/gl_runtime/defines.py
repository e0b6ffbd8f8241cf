"""Converts the `defines` of a Shader from Python values to the text of GLSL macros."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...reference.errors import invalid

Defines = Mapping[str, Any] | Iterable[str | tuple[str, Any]]

# Matches a macro's name, with its parameters if it has any.
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w\s,]*\))?")


def spell_defines(defines: Defines) -> tuple[tuple[str, str], ...]:
    """Return each macro's name and text, sorted so that equal defines give equal cache keys."""
    if isinstance(defines, str):
        defines = defines.split()
    pairs = defines.items() if isinstance(defines, Mapping) else map(_as_pair, defines)
    spelled = {name: _spell(value) for name, value in pairs}
    for name in spelled:
        if not (isinstance(name, str) and _MACRO.fullmatch(name)):
            raise invalid("defines", name, "is not the name of a macro")
    return tuple(sorted(spelled.items()))


def _as_pair(define: str | tuple[str, Any]) -> tuple[str, Any]:
    """Return the name and value of `NAME=VALUE`, of `NAME` (whose value is None), or of a pair."""
    if not isinstance(define, str):
        return define
    name, equals, text = define.partition("=")
    return name.strip(), text if equals else None


def _spell(value: Any) -> str:
    """Return a Python value as GLSL text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None:
        return "1"  # as with a compiler's -DNAME
    if isinstance(value, int):
        return str(int(value))  # `#if` does not know True and False
    if isinstance(value, float) and not math.isfinite(value):
        # GLSL has no literal for infinity or NaN.
        return f"uintBitsToFloat({np.float32(value).view(np.uint32):#x}u)"
    if isinstance(value, tuple | list):
        return ", ".join(map(_spell, value))
    return str(value).replace("\n", " ")
