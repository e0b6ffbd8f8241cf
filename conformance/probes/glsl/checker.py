"""A copy of a shader that checks each index, and notices a loop that the driver cuts short."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ....backends.gl_runtime.errors import ShaderError
from ....backends.gl_runtime.source import Source
from ....backends.shader import Dispatch
from ....backends.shader_programs import Device, program_for
from .indices import Access, accesses
from .wrapping import (
    CUT_SHORT,
    FIRST_FREE_WORD,
    VARIANTS_KEPT,
    free_binding,
    with_inserted,
    wrapped,
)

_MAIN = re.compile(r"\bmain(?=\s*\()")
_CHECKING = """
highp ivec3 poolcert_stray = ivec3(0);  // the first: its access, index, and length plus 1
highp int poolcert_at(highp int access, highp int size, highp int index) {
    bool first = uint(index) >= uint(size) && poolcert_stray.z == 0;
    poolcert_stray = first ? ivec3(access, index, size + 1) : poolcert_stray;
    return index;
}
"""
# Each access has two words in the buffer: an index out of bounds, and the array's length plus 1.
_REPORTING = f"""
    if (poolcert_stray.z != 0) {{
        highp int at = {FIRST_FREE_WORD} + 2 * poolcert_stray.x;
        atomicMax(poolcert_words[at], uint(poolcert_stray.y));
        atomicMax(poolcert_words[at + 1], uint(poolcert_stray.z));
    }}
"""


class Checked(NamedTuple):
    """What the copy saw in one dispatch."""

    stray: str | None = None  # describes the first access out of bounds
    invocations_if_cut_short: int = 0  # those of the dispatch, or 0 if no loop was cut short


class Checker:
    """A compiled copy of a shader that checks `indexed`. Raises ShaderError if there is none."""

    def __init__(self, shipped: Source, indexed: list[Access], device: Device) -> None:
        self._shipped = shipped
        self._accesses = indexed
        self._binding = free_binding(shipped.text, device)
        insertions = [
            *((main.start(), "poolcert_") for main in _MAIN.finditer(shipped.text)),
            *(access.opening(number) for number, access in enumerate(indexed)),
            *(access.closing() for access in indexed),
        ]
        text = with_inserted(shipped.text, insertions)
        checks = (_CHECKING, _REPORTING) if indexed else ("", "")
        self._source = replace(shipped, text=wrapped(text, self._binding, *checks))
        program_for(self._source, device)

    def check(self, dispatch: Dispatch) -> Checked:
        """Run the copy, which writes to the dispatch's arrays."""
        words = np.zeros(FIRST_FREE_WORD + 2 * len(self._accesses), np.int32)
        dispatch._replace(buffers={**dispatch.buffers, self._binding: words}).run(self._source)
        if words[CUT_SHORT] or not words.any():
            return Checked(
                invocations_if_cut_short=int(words[CUT_SHORT] * np.prod(dispatch.groups))
            )
        pairs = words[FIRST_FREE_WORD:].reshape(-1, 2)
        number = int(np.flatnonzero(pairs[:, 1])[0])
        index, length = pairs[number] - (0, 1)
        return Checked(self._accesses[number].describe(self._shipped, index, length))


def check_dispatch(dispatch: Dispatch, source: Source) -> Checked:
    """Run a copy of the shader with checks, which writes to the dispatch's arrays."""
    with suppress(ShaderError):
        # The driver's limit must be noticed even in a shader whose indices cannot be checked.
        checker = index_checker(source, dispatch.device) or Checker(source, [], dispatch.device)
        return checker.check(dispatch)
    return Checked()


@lru_cache(VARIANTS_KEPT)
def index_checker(source: Source, device: Device) -> Checker | None:
    """Return a copy of a shader that checks its indices, or None if none can be compiled."""
    with suppress(ShaderError, RecursionError):
        return Checker(source, accesses(source.text), device)
    return None
