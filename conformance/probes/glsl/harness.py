"""The GLSL that is added around an instrumented shader, and the layout of the buffer that it fills.

An invocation counts in private variables, and adds them to the buffer when it ends: an atomic at
every step would cost several times the shader's own work. The buffer also reports out-of-bounds
("stray") indices and, if traced, the closest operands of each comparison, for the branch search.
"""

import re

import numpy as np
from numpy.typing import NDArray

from .counter_table import CounterTable

Words = NDArray[np.uint32]

# The buffer holds these 32-bit words, in order:
# - a flag that is set if the driver cut a loop short;
# - for each counter, a low and a high word;
# - for each array access, an index that was out of bounds, and the array's length plus 1;
# - for each comparison, a record.
_CUT_SHORT = 0
_FIRST_COUNT = 1
# A record holds the best key so far, how often that improved, and a ring of the last improvements.
# Each of those is a key and two operands. No atomic could write all three together, so each
# improvement takes the next slot of the ring, and the reader picks the best.
_RING = 8
_RECORD = 2 + 3 * _RING

_LEADING_DIRECTIVES = re.compile(r"(?:#.*\n)*")
# The types of operands that tracing passes through without recording them.
_SCALARS_AND_VECTORS = [
    "highp float",
    "bool",
    *(f"{kind}vec{n}" for kind in ("highp ", "highp i", "highp u", "b") for n in (2, 3, 4)),
]

_BUFFER = "layout(std430, binding = {}) buffer poolcert_Counts {{ highp uint poolcert_words[]; }};"
# `poolcert_test` counts the outcome of a condition, and `poolcert_at` checks an index.
_COUNTING = """
bool poolcert_test(inout highp uint yes, bool outcome) {
    yes += uint(outcome);
    return outcome;
}
bool poolcert_test(inout highp uint yes, inout highp uint no, bool outcome) {
    no += uint(!outcome);
    return poolcert_test(yes, outcome);
}
highp ivec3 poolcert_stray = ivec3(0);  // the first: its access, index, and length plus 1
highp int poolcert_at(highp int access, highp int size, highp int index) {
    bool first = uint(index) >= uint(size) && poolcert_stray.z == 0;
    poolcert_stray = first ? ivec3(access, index, size + 1) : poolcert_stray;
    return index;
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
# This runs the shader's own `main`, renamed, and then writes the private counts to the buffer.
_MAIN = """
void main() {{
    poolcert_main();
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
    if (poolcert_stray.z != 0) {{
        atomicMax(poolcert_words[{first_stray} + 2 * poolcert_stray.x], uint(poolcert_stray.y));
        atomicMax(poolcert_words[{first_stray} + 2 * poolcert_stray.x + 1], uint(poolcert_stray.z));
    }}
    {loop_check}
}}
"""
# Past its limit, llvmpipe ends each loop at once. No compiler can tell that this bound is 2.
_LOOP_CHECK = f"""
    for (done = 0; done < 2 + int(poolcert_words[{_CUT_SHORT}] >> 1); done++) {{}}
    if (done < 2) {{
        poolcert_words[{_CUT_SHORT}] = 1u;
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
        self._first_stray = _FIRST_COUNT + 2 * self._counters
        self._first_record = self._first_stray + 2 * len(table.accesses)
        text = table.rewritten(traced)
        directives = _LEADING_DIRECTIVES.match(text)
        start = directives.end() if directives else 0
        preamble = self._preamble(binding, es=bool(re.match(r"#\s*version.*\bes\b", text)))
        self.text = f"{text[:start]}{_one_line(preamble)} {text[start:]}{_one_line(self._main())}\n"

    def buffer(self) -> Words:
        """Return a zeroed buffer for one dispatch."""
        return np.zeros(self._first_record + _RECORD * self._comparisons, np.uint32)

    def was_cut_short(self, words: Words) -> bool:
        """Return whether llvmpipe ended a loop at its limit, which makes the counts wrong."""
        return bool(words[_CUT_SHORT])

    def counts(self, words: Words) -> NDArray[np.int64]:
        return words[_FIRST_COUNT : self._first_stray].view("<i8")

    def stray(self, words: Words) -> tuple[int, int, int] | None:
        """Return the number of the first out-of-bounds access, its index and its array's length."""
        pairs = words[self._first_stray : self._first_record].view(np.int32)
        if not pairs.any():
            return None
        access = int(np.flatnonzero(pairs)[0]) // 2
        return access, int(pairs[2 * access]), int(pairs[2 * access + 1]) - 1

    def operands(self, words: Words) -> dict[int, tuple[int, int]]:
        """Return the closest operands, by the number of each comparison that was reached."""
        records = words[self._first_record :].view(np.int32).reshape(-1, _RECORD)
        rings = records[:, 2:].reshape(-1, _RING, 3)
        best = rings[np.arange(len(rings)), rings[:, :, 0].argmax(axis=1)].tolist()
        return {number: (left, right) for number, (key, left, right) in enumerate(best) if key}

    def _preamble(self, binding: int, es: bool) -> str:
        """Return the declarations that go before the shader's code. `es` is true for GLSL ES."""
        parts = [_BUFFER.format(binding), _COUNTING]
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

    def _main(self) -> str:
        """Return the new `main`, which goes after the shader's code."""
        flush = _FLUSH_COMPARISONS.format(
            comparisons=self._comparisons,
            names=", ".join(f"poolcert_near_{n}" for n in range(self._comparisons)),
            first_record=self._first_record,
            record=_RECORD,
            ring=_RING,
        )
        bits = [f"(min(poolcert_{n}, 1u) << {n % 32})" for n in range(self._counters)]
        masks = [" | ".join(bits[first : first + 32]) for first in range(0, len(bits), 32)]
        return _MAIN.format(
            masks=len(masks),
            used=", ".join(masks),
            counters=self._counters,
            names=", ".join(f"poolcert_{n}" for n in range(self._counters)),
            flush_comparisons=flush if self._comparisons else "",
            first_count=_FIRST_COUNT,
            first_stray=self._first_stray,
            loop_check=_LOOP_CHECK,
        )


def with_loop_check(text: str, binding: int) -> str:
    """Return a shader with no counters, but with the flag for a loop that was cut short."""
    renamed = re.sub(r"\bmain(?=\s*\()", "poolcert_main", text)
    main = f"void main() {{ poolcert_main(); highp int done; {_LOOP_CHECK} }}"
    return f"{renamed}{_BUFFER.format(binding)}{_one_line(main)}\n"


def _one_line(code: str) -> str:
    """Return `code` as one line, so that adding it does not shift the compiler's line numbers."""
    return " ".join(re.sub(r"//.*", "", code).split())
