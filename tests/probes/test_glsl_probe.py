"""Counts of shaders, against ones worked out by hand."""

import numpy as np
import pytest
from support.counting import open_rig

from poolcert.backends import Shader
from poolcert.backends.gl_runtime.errors import ShaderError
from poolcert.conformance.probes.glsl.harness import Harness

pytestmark = pytest.mark.gl
rig = pytest.fixture(open_rig, name="rig")

MAIN = """
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Y { int y[]; };
uniform int given;
void main() { y[0] = f(given + int(gl_GlobalInvocationID.x)); }
"""


@pytest.fixture(params=["430", "310 es"])
def version(request):
    return request.param


@pytest.fixture
def kernel(rig):
    """The text goes into f.glsl, and defines `int f(int n)`."""

    def kernel(text, version="430"):
        rig.write("f.glsl", text)
        path = rig.write("main.comp", f'#version {version}\n#include "f.glsl"{MAIN}')

        def call(n, defines=None, groups=1):
            y = np.zeros(1, np.int32)
            Shader(path, defines).run({0: y}, groups, {"given": n})
            return int(y[0])

        return call

    return kernel


def test_conditions_and_loops(rig, kernel, version):
    f = kernel(
        """
        int f(int n) {
            int sum = 0, unused;
            for (int i = 0; i < n; i++) {
                if (i == 1) continue;
                else if (i == 3) {
                    break;
                }
                sum += i > 0 ? 10 : 1;
            }
            while (sum > 5)
                sum -= 4;
            do {
                sum++;
            } while (sum < 2);
            for (;;) {
                if (sum <= (int(3) - 1) || !(n > 2 && n < 9))
                    return sum;
                sum--;
            }
        }
        """,
        version,
    )
    assert rig.run(f, (0,), (2,), (5,)) == [2, 2, 2]
    counts = {2: 3, 3: 3, 4: 6, 5: 4, 6: 1, 8: 3, 10: 3, 11: 2}
    counts |= {12: 3, 13: 4, 14: 4, 15: 3, 16: 5, 17: 3, 18: 2}
    assert rig.counts("f.glsl") == counts
    branches = {3: [6, 2], 4: [2, 4], 5: [1, 3], 8: [1, 2], 10: [2, 3], 14: [1, 3]}
    assert rig.branches("f.glsl") == branches | {16: [3, 2, 2, 0, 2, 0]}
    assert rig.branches("f.glsl", "case_id")[3] == ["2", "0"]
    assert rig.branches("f.glsl", "case_id")[16] == ["0", "5", "5", None, "5", None]
    assert rig.branches("f.glsl", "label")[4] == ["`i == 1` is true", "`i == 1` is false"]
    assert rig.counts("main.comp") == {6: 3}


def test_switch(rig, kernel, version):
    f = kernel(
        """
        int f(int n) {
            switch (n) {
                case 0:
                case 1:
                    n += 10;
                case 2:
                    n += 100;
                    break;
                case 3:
                    return 7;
            }
            switch (n) { default: n++; break; case 9: n--; }
            return n;
        }
        """,
        version,
    )
    assert rig.run(f, (0,), (0,), (2,), (3,), (9,)) == [111, 111, 103, 7, 8]
    counts = {2: 5, 3: 2, 4: 2, 5: 2, 6: 3, 7: 3, 8: 3, 9: 1, 10: 1, 12: 4, 13: 4}
    assert rig.counts("f.glsl") == counts
    assert rig.branches("f.glsl") == {2: [1], 3: [2], 4: [0], 6: [1], 9: [1], 12: [3, 1]}
    assert rig.branches("f.glsl", "case_id")[6] == ["2"]


def test_values_and_constant_expressions(rig, kernel, version):
    f = kernel(
        """
        precision mediump float;
        const int SIZE = 2 > 1 ? 2 : 1;
        int f(int n) {
            const int WIDE = SIZE > 1 ? 3 : 4;
            int table[SIZE > 1 ? WIDE : 1] = int[3](1, n > 0 ? n > 5 ? 4 : 3 : 2, 0);
            bool inside = n > 0 && n < 4, odd = (n == 1) ^^ (n == 3 || n == 5);
            do { n = table[inside ? 1 : 0]; } while (false);
            return odd ? -n : n;
        }
        """,
        version,
    )
    assert rig.run(f, (0,), (1,), (6,)) == [1, -3, 1]
    assert rig.branches("f.glsl") == {5: [2, 1, 1, 1], 6: [2, 1, 0, 3], 7: [1, 2], 8: [1, 2]}


def test_variants_merge_onto_the_source(rig, kernel):
    f = kernel("""
        #define CLAMP(v, top) ((v) > (top) ? (top) : (v) < 0 ? 0 : (v))
        int f(int n) {
        #if KIND == 1
            n += n > 1 ? 1 : 2;
        #elif KIND == 2
            n *= 2;
        #else
            if (n == 7) {
                n = CLAMP(n, 3);
            }
        #endif
        #if 0
            n = 0;
        #endif
            if (n == WIDTH) return -1;
            return CLAMP(n, WIDTH) + CLAMP(n, 1);
        }
    """)
    cases = [(2, "KIND=1 WIDTH=3"), (0, "KIND=1 WIDTH=10+1"), (4, "KIND=2 WIDTH=5")]
    assert rig.run(f, *cases) == [-1, 3, 6]
    assert rig.counts("f.glsl") == {4: 2, 6: 1, 8: 0, 9: 0, 15: 3, 16: 2}
    assert rig.branches("f.glsl") == {
        4: [1, 1],
        8: [0, 0],
        15: [1, 2],
        16: [1, 1, 0, 1, 2, 0, 0, 0],
    }
    labels = rig.branches("f.glsl", "label")
    assert (labels[15][0], labels[16][0]) == ("`n == WIDTH` is true", "`(n) > (3)` is true")


def test_macros_that_make_functions_and_span_lines(rig, kernel):
    f = kernel(r"""
        #define MAKE(name, op) \
            int pick_##name(int a, int b) { \
                if (a op b) return a; \
                return b; \
            }
        #define FOLD(sum, name, n) for (int i = 0; i < n; ++i) { sum = pick_##name(sum, i); }
        MAKE(max, >)
        MAKE(min, <)
        int f(int n) {
            int best = 1;
            FOLD(best,
                 max,
                 n)
            if (best > 1 &&
        #ifdef STRICT
                n > 9 &&
        #endif
                pick_min(n, 3) == 3) best = 0;
            return best;
        }
    """)
    assert rig.run(f, (1,), (3,), (3, "STRICT")) == [1, 0, 2]
    assert rig.counts("f.glsl") == {7: 7, 8: 1, 10: 3, 11: 3, 14: 3, 16: 1, 18: 1, 19: 3}
    branches = {7: [3, 4], 8: [0, 1], 11: [7, 3], 14: [2, 1], 16: [0, 1], 18: [1, 0]}
    assert rig.branches("f.glsl") == branches


def test_a_file_that_is_included_twice_adds_up(rig, kernel):
    rig.write("step.glsl", "int NAME(int n) {\n return n > 1 ? n : 0;\n}")
    f = kernel("""
        #define NAME one
        #include "step.glsl"
        #undef NAME
        #define NAME two
        #include "step.glsl"
        int f(int n) { return one(n) + two(n - 1); }
    """)
    assert rig.run(f, (2,)) == [2]
    assert (rig.counts("step.glsl"), rig.branches("step.glsl")) == ({2: 2}, {2: [1, 1]})


def test_blocks_shared_memory_and_barriers(rig):
    path = rig.write(
        "sum.comp",
        """
        #version 310 es
        layout(local_size_x = 4) in;
        layout(std140, binding = 0) uniform Settings { int limit; };
        layout(std430, binding = 1) buffer Y { int y[]; };
        shared int parts[4];
        void main() {
            int i = int(gl_LocalInvocationID.x);
            parts[i] = i < limit ? i : 0;
            barrier();
            if (i > 0) return;
            y[gl_WorkGroupID.x] = parts[1] + parts[2] + parts[3];
        }
        """,
    )
    y = np.zeros(2, np.int32)
    Shader(path).run({0: np.int32([3]), 1: y}, 2)
    assert y.tolist() == [3, 3]
    assert rig.branches("sum.comp") == {8: [6, 2], 10: [6, 2]}


def test_counts_carry_past_32_bits(rig, kernel, monkeypatch):
    def nearly_full(harness, empty=Harness.buffer):
        words = empty(harness)
        harness.counts(words)[:] = 2**32 - 2
        return words

    monkeypatch.setattr(Harness, "buffer", nearly_full)
    kernel("int f(int n) { return n; }")(0, groups=5)
    assert rig.counts("f.glsl") == {1: 2**32 + 3}


def test_exclusions(rig, kernel):
    f = kernel("""
        int f(int n) {
            if (n == 1) {  // pragma: no cover
                n++;
            }
            if (n == 2)
                return 0;  // LCOV_EXCL_LINE
            // GCOVR_EXCL_START
            n += n == 3 ? 1 : 0;
            // GCOVR_EXCL_STOP
            if (n == 4) n++;  // LCOV_EXCL_BR_LINE
        #ifdef DEBUG  /* pragma: no cover */
            n = 0;
        #endif
            return n;
        }
    """)
    rig.run(f, (0,))
    lines = rig.lines("f.glsl").values()
    assert [line.line for line in lines if line.excluded] == [2, 3, 6, 8, 12]
    assert {line.line: line.waived for line in lines if line.waived and line.line > 2} == {
        5: 1,
        10: 2,
    }
    assert rig.gaps("f.glsl") == []


def test_comparisons_and_gaps(rig, kernel, version):
    f = kernel(
        """
        #define WIDE (50 + 3)
        const uint LIMIT = 1u << 10;
        int f(int n) {
            if (uint(n) < LIMIT && float(n) > float(-1) && ivec2(n) != ivec2(0)) {
                if (n == WIDE) return 1;
            }
            return 0;
        }
        """,
        version,
    )
    rig.run(f, (1,))
    assert rig.meter.comparisons() == {}
    rig.meter.tracing = True
    rig.run(f, (10, None, 40))
    gap = next(gap for gap in rig.gaps("f.glsl") if gap.key[3] == "`n == WIDE` is true")
    assert (gap.lines, gap.constants[:2], gap.witness) == ((5,), (53, 1024), "1")
    assert sorted(rig.meter.comparisons().values()) == [(49, 53), (49, 1024)]
    assert [rig.meter.comparisons()[at] for at in gap.comparisons] == [(49, 53)]
    assert rig.branches("f.glsl")[5] == [0, 41]


def test_a_comparison_of_structs_is_counted_without_tracing(rig, kernel):
    f = kernel("struct S { int n; };\nint f(int n) { return S(n) == S(2) ? 1 : 0; }")
    rig.meter.tracing = True
    assert rig.run(f, (2,)) == [1]
    assert (rig.branches("f.glsl"), rig.meter.comparisons()) == ({2: [1, 0]}, {})


def test_what_cannot_be_instrumented_still_runs(rig, kernel):
    f = kernel("int f(int n) {\n while (bool more = n < 3) n++;\n return n;\n}")
    assert rig.run(f, (0,)) == [3]
    assert rig.file("f.glsl").unmeasured.startswith("cannot be instrumented")


def test_a_shader_that_does_not_compile_says_so_in_its_own_terms(rig, kernel):
    with pytest.raises(ShaderError, match=r"f\.glsl:2: .*missing"):
        kernel("int f(int n) {\n return n > 0 ? missing : 0;\n}")(0)


def test_loops_that_the_driver_ends_early_are_reported(rig, kernel):
    text = """
        int f(int n) {
            int steps = 0;
            for (int i = 0; i < n; i++) steps += 1 + (steps >> 30);
            return steps;
        }
    """
    short, long = rig.run(kernel(text), (5,), (70_000,))
    if long == 70_000:
        pytest.skip("this driver has no limit on loops")
    assert (short, rig.branches("f.glsl")) == (5, {3: [5, 1]})
    assert "65,535" in rig.file("main.comp").note


def test_indices_that_cannot_be_checked_are_pointed_out(rig, kernel):
    f = kernel("uniform int of_no_length[];\nint f(int n) { return n + of_no_length[0]; }")
    assert rig.run(f, (2,)) == [2]
    assert rig.file("f.glsl").note == "its indices could not be checked"
