"""The GLSL that is added around a shader with counters, and the layout of the buffer that it fills.

An invocation counts in private variables, and adds them to the buffer when it ends: an atomic at
every step would cost several times the shader's own work. If traced, the buffer also reports the
closest operands of each comparison, for the branch search.
"""

import re

import numpy as np
from numpy.typing import NDArray

from .counter_table import CounterTable
from .wrapping import CUT_SHORT, FIRST_FREE_WORD, wrapped

Words = NDArray[np.uint32]

# The buffer holds a low and a high word for each counter, and then a record for each comparison.
# A record holds the best key so far, how often that improved, and a ring of the last improvements.
# Each of those is a key and two operands. No atomic could write all three together, so each
# improvement takes the next slot of the ring, and the reader picks the best.
_RING = 8
_RECORD = 2 + 3 * _RING

# The types of operands that tracing passes through without recording them.
_SCALARS_AND_VECTORS = [
    "highp float",
    "bool",
    *(f"{kind}vec{n}" for kind in ("highp ", "highp i", "highp u", "b") for n in (2, 3, 4)),
]

# `poolcert_test` counts the outcome of a condition.
_COUNTING = """
bool poolcert_test(inout highp uint yes, bool outcome) {
    yes += uint(outcome);
    return outcome;
}
bool poolcert_test(inout highp uint yes, inout highp uint no, bool outcome) {
    no += uint(!outcome);
    return poolcert_test(yes, outcome);
}
"""
# Each comparison keeps (the left operand, the nearest left, the nearest right, their key). A key
# grows with nearness, and its low bits settle ties, so that the order of invocations cannot. The
# lowest is set while a left operand is held.
_TRACING = """
highp int poolcert_left(inout highp ivec4 near, highp int value) {
    near.x = value;
    near.w |= 1;
    return value;
}
highp int poolcert_right(inout highp ivec4 near, highp int value) {
    highp uint apart = uint(max(near.x, value)) - uint(min(near.x, value));
    highp int tie = ((value & 0x3ff) << 2) | (int(near.x < value) << 1);
    highp int key = 0x7ffffffe - ((floatBitsToInt(float(apart)) & ~0xfff) | tie);
    near = (near.w & 1) == 1 && key > near.w ? ivec4(0, near.x, value, key) : near;
    near.w &= ~1;
    return value;
}
highp uint poolcert_left(inout highp ivec4 near, highp uint value) {
    return uint(poolcert_left(near, int(value)));
}
highp uint poolcert_right(inout highp ivec4 near, highp uint value) {
    return uint(poolcert_right(near, int(value)));
}
"""
_PASSING = "{kind} poolcert_{side}(inout highp ivec4 near, {kind} value) {{ return value; }}"
# After the shader's own `main`, this writes the private counts to the buffer.
_FLUSH = """
    highp uint counts[{counters}] = uint[{counters}]({names});
    highp int done = 0;
    {flush_comparisons}
    // llvmpipe pays for an atomic that an `if` skips, so the loops visit only what is not 0.
    highp uint used[{masks}] = uint[{masks}]({used});
    for (done = 0; done < {masks}; done++) {{
        highp uint carries = 0u;
        for (highp uint left = used[done]; left != 0u; left &= left - 1u) {{
            highp int bit = findLSB(left), counter = 32 * done + bit;
            highp uint count = counts[counter];
            highp uint before = atomicAdd(poolcert_words[{first_count} + 2 * counter], count);
            carries |= uint(before > ~count) << bit;
        }}
        for (; carries != 0u; carries &= carries - 1u) {{
            atomicAdd(poolcert_words[{first_count} + 2 * (32 * done + findLSB(carries)) + 1], 1u);
        }}
    }}
"""
_FLUSH_COMPARISONS = """
    highp ivec4 nears[{comparisons}] = ivec4[{comparisons}]({names});
    for (done = 0; done < {comparisons}; done++) {{
        highp uvec4 near = uvec4(nears[done]);
        highp int at = {first_record} + {record} * done;
        if (near.w > 1u && atomicMax(poolcert_words[at], near.w) < near.w) {{
            at += 2 + 3 * int(atomicAdd(poolcert_words[at + 1], 1u) % {ring}u);
            poolcert_words[at] = near.w;
            poolcert_words[at + 1] = near.y;
            poolcert_words[at + 2] = near.z;
        }}
    }}
"""


class Harness:
    """Builds the full text of an instrumented shader, and reads the buffer that it fills."""

    def __init__(self, table: CounterTable, binding: int, traced: bool) -> None:
        self._counters = table.counters
        self._comparisons = len(table.comparisons) if traced else 0
        self._first_record = FIRST_FREE_WORD + 2 * self._counters
        text = table.rewritten(traced)
        declarations = self._declarations(es=bool(re.match(r"#\s*version.*\bes\b", text)))
        self.text = wrapped(text, binding, declarations, self._flush())

    def buffer(self) -> Words:
        """Return a zeroed buffer for one dispatch."""
        return np.zeros(self._first_record + _RECORD * self._comparisons, np.uint32)

    def was_cut_short(self, words: Words) -> bool:
        """Return whether llvmpipe ended a loop at its limit, which makes the counts wrong."""
        return bool(words[CUT_SHORT])

    def counts(self, words: Words) -> NDArray[np.int64]:
        return words[FIRST_FREE_WORD : self._first_record].view("<i8")

    def operands(self, words: Words) -> dict[int, tuple[int, int]]:
        """Return the closest operands, by the number of each comparison that was reached."""
        records = words[self._first_record :].view(np.int32).reshape(-1, _RECORD)
        rings = records[:, 2:].reshape(-1, _RING, 3)
        best = rings[np.arange(len(rings)), rings[:, :, 0].argmax(axis=1)].tolist()
        return {number: (left, right) for number, (key, left, right) in enumerate(best) if key}

    def _declarations(self, es: bool) -> str:
        """Return the declarations that go before the shader's code. `es` is true for GLSL ES."""
        parts = [_COUNTING]
        parts += [f"highp uint poolcert_{n} = 0u;" for n in range(self._counters)]
        if self._comparisons:
            kinds = _SCALARS_AND_VECTORS + ([] if es else ["double"])
            parts += [_TRACING]
            parts += [
                _PASSING.format(kind=kind, side=side)
                for kind in kinds
                for side in ("left", "right")
            ]
            parts += [
                f"highp ivec4 poolcert_near_{n} = ivec4(0);" for n in range(self._comparisons)
            ]
        return "\n".join(parts)

    def _flush(self) -> str:
        """Return the statements that write an invocation's counts to the buffer."""
        flush = _FLUSH_COMPARISONS.format(
            comparisons=self._comparisons,
            names=", ".join(f"poolcert_near_{n}" for n in range(self._comparisons)),
            first_record=self._first_record,
            record=_RECORD,
            ring=_RING,
        )
        bits = [f"(min(poolcert_{n}, 1u) << {n % 32})" for n in range(self._counters)]
        masks = [" | ".join(bits[first : first + 32]) for first in range(0, len(bits), 32)]
        return _FLUSH.format(
            masks=len(masks),
            used=", ".join(masks),
            counters=self._counters,
            names=", ".join(f"poolcert_{n}" for n in range(self._counters)),
            flush_comparisons=flush if self._comparisons else "",
            first_count=FIRST_FREE_WORD,
        )
