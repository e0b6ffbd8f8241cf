"""What a driver or a compiler lets pass in silence, and other machines may not."""

import sys

import pytest
from support import CHECKOUT
from support.commands import poolcert, run
from support.examples import edited

from poolcert.backends import load
from poolcert.conformance import certify, check
from poolcert.conformance.probes.glsl.indices import accesses


def only_finding(path, **flags):
    out = path.parent / "out"
    (finding,) = certify(path, level="quick", max_cases=60, jobs=1, out=out, **flags).findings
    (script,) = out.glob(f"*/{finding.reproducer}")
    assert run(sys.executable, script, cwd=path.parent).returncode == 1
    return finding


OFF_BY_ONE = ("element >= y.length()", "element > y.length()")
READ_AHEAD = ("    y[element] = best;", "    y[element] = x[element - 1] == 1234.5 ? 0.0 : best;")
SHARED = ("uniform ivec2", "shared float tile[2][63]; uniform ivec2")
SHARED += ("    int element =", "    tile[1][gl_LocalInvocationID.x] = 0.0; int element =")

LOCAL = (
    "    y[element] = best;",
    "    float a[2], b[1][1]; b[0][kernel[0]] = a[1] = best; y[element] = a[1];",
)


@pytest.mark.gl
@pytest.mark.parametrize(
    ("changes", "flags", "words"),
    [
        (OFF_BY_ONE, {}, "out of bounds at max_pool.comp:2"),
        (READ_AHEAD, {}, "reads out of bounds at max_pool.comp:28: `x[element - 1]` has index -1"),
        (LOCAL, {}, "writes out of bounds at max_pool.comp:28: `b[0][kernel[0]]` has index 1"),
        (SHARED, {}, "writes out of bounds at max_pool.comp:11: `tile[1][gl_LocalInvocationID.x]`"),
    ],
)
def test_a_shader_s_index_out_of_bounds_is_a_finding_with_its_line(tmp_path, changes, flags, words):
    finding = only_finding(edited(tmp_path, "shader", "max_pool.comp", *changes), **flags)

    assert finding.kind == "memory"
    assert words in finding.message
    assert finding.shapes == [[1, 1, 1, 1]]


@pytest.mark.gl
def test_check_sees_it_too(tmp_path):
    backend = load(edited(tmp_path, "shader", "max_pool.comp", *OFF_BY_ONE))
    with pytest.raises(AssertionError, match="out of bounds"):
        check(backend, "max_pool/float32/1x1x1x1/ramp.0/kernel=1")


@pytest.mark.gl
def test_the_copy_with_checks_does_not_fill_shared_memory_for_the_shader(tmp_path):
    # There is no barrier between one invocation's write and another's read.
    changes = ("uniform ivec2", "shared float tile[64]; uniform ivec2", "y[element] = best;")
    changes += ("tile[element] = best; y[63 - element] = tile[63 - element];",)
    backend = load(edited(tmp_path, "shader", "max_pool.comp", *changes))
    for seed in range(8):
        with pytest.raises(AssertionError):
            check(backend, f"max_pool/float32/1x1x8x8/uniform.{seed}/kernel=1")


def test_each_form_of_array_is_found_and_no_other():
    text = """
    layout(binding = 0) buffer A { int n; vec4 a[]; } block;
    layout(binding = 1) readonly buffer B { float[] b; };
    void helper() {}
    shared float c[4], d[2][2];
    uniform int e[3];
    void main() { float b2[2]; block.a[e[0]].x += b[int(c[1])]; d[0][1] = b2[0] + other.b[0]; }
    """
    found = [(one.array, one.verb) for one in accesses(text)]
    writes = [("block.a", "writes"), ("d", "writes"), ("d[0]", "writes")]
    assert sorted(found) == sorted(
        [*writes, ("b", "reads"), ("b2", "reads"), ("c", "reads"), ("e", "reads")]
    )


OVERFLOW = ("    int cells = 0;", "    int cells = 0; volatile int wide = h.kernel * 1500000000;")
SCRATCH = "volatile char *t = __builtin_malloc(h.size); t[h.size] = 0; __builtin_free((char *)t);"
HEAP = ("    int cells = 0;", f"    int cells = 0; {SCRATCH}")


@pytest.mark.slow
@pytest.mark.needs("gcc")
@pytest.mark.parametrize(
    ("changes", "flag", "kind", "words"),
    [
        (OVERFLOW, "-fsanitize=undefined", "crash", "signed integer overflow"),
        (OVERFLOW, None, "crash", "signed integer overflow"),
        (HEAP, "-fsanitize=address", "memory", "heap-buffer-overflow, a write of 1 bytes"),
        (HEAP, None, "memory", "heap-buffer-overflow"),
    ],
)
def test_a_sanitizer_s_report_is_a_finding_with_its_line(tmp_path, changes, flag, kind, words):
    path = edited(tmp_path, "c", "avg_pool.c", *changes)
    path.write_text(path.read_text().replace("-Wall", flag or ""))
    finding = only_finding(path, sanitize=not flag, fail_fast=True)

    assert finding.kind == kind
    assert words in finding.message
    assert "at avg_pool.c:16" in finding.message


@pytest.mark.slow
@pytest.mark.needs("gcc")
def test_a_sound_library_is_certified_and_counted_under_the_sanitizers(tmp_path):
    example = CHECKOUT / "examples" / "c" / "adapter.py"
    done = poolcert("certify", example, "--sanitize", "--level", "quick", cwd=tmp_path)

    assert done.returncode == 0, done.stdout
    assert "100% of branches (12/12" in done.stdout
