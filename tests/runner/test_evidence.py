"""A case passes only if the kernel ran. Something else that answers is counted apart."""

import math
import sys
from textwrap import dedent, indent

import pytest
from support.adapter_files import register
from support.commands import forgetting_imports, poolcert, poolcert_here, run, stored_result

from poolcert.backends import Unsupported, load
from poolcert.conformance import Case, certify, check
from poolcert.reports import fallbacks
from poolcert.reports.store import read_results

QUICK = {"level": "quick", "max_cases": 60, "jobs": 1, "no_coverage": True}
FLAGS = ("--level", "quick", "--max-cases", 60, "--jobs", 1, "--no-coverage")
C_KERNEL = """
int add(const float *a, const float *b, float *y, int n) {
    for (int i = 0; i < n; i++) y[i] = a[i] + b[i];
    return 1;
}
"""
CUDA_KERNEL = """
__global__ void sum(const float *a, const float *b, float *y, int n) {
    int i = blockIdx.x * 1024 + threadIdx.x;
    if (i < n) y[i] = a[i] + b[i];
}
extern "C" int add(const float *a, const float *b, float *y, int n) {
    if (n) sum<<<(n + 1023) / 1024, 1024>>>(a, b, y, n);
    return 1;
}
"""
SHADER = """#version 430
layout(local_size_x = 64) in;
layout(binding = 0) buffer A { float a[]; };
layout(binding = 1) buffer B { float b[]; };
layout(binding = 2) buffer Y { float y[]; };
uniform int n;
void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i < n) y[i] = a[i] + b[i];
}
"""
# For each kind of kernel: what makes it, and a statement that launches it.
KINDS = {
    "c": ('LIB = Library("k.c")', "LIB.add(a, b, y, y.size)"),
    "cuda": ('LIB = Library("k.cu")', "LIB.add(a, b, y, y.size)"),
    "shader": (
        'ADD = Shader("k.comp")',
        'ADD.run({0: a, 1: b, 2: y}, -(-y.size // 64), {"n": y.size})',
    ),
    "numba": (
        "import numba\n@numba.njit\ndef add(a, b, y):\n    y[:] = a + b",
        "add(a.ravel(), b.ravel(), y.reshape(-1))",
    ),
}
EVERY_KIND = [
    pytest.param("c", marks=pytest.mark.needs("gcc")),
    pytest.param("cuda", marks=pytest.mark.needs("g++")),
    pytest.param("shader", marks=pytest.mark.gl),
    pytest.param("numba", marks=pytest.mark.needs("numba")),
]
ADAPTER = """
import numpy as np
from poolcert.backends import Backend, Library, Shader
{top}

class Mine(Backend):
    profiles = ("acl",)  # a shader may flush subnormals

    def broadcast_add(self, a, b, p):
        a, b = (np.array(one, order="C") for one in np.broadcast_arrays(a, b))
        y = self.empty(a.shape, a.dtype)
{body}
        return y
{more}
"""
ONE_CASE = "broadcast_add/float32/3+3/ramp.0"
needs_gcc = pytest.mark.needs("gcc")


def adapter(folder, body, kind="c", top=None, more=""):
    for name, text in (("k.c", C_KERNEL), ("k.cu", CUDA_KERNEL), ("k.comp", SHADER)):
        (folder / name).write_text(text)
    made, launch = KINDS[kind]
    body = indent(dedent(body).replace("LAUNCH", launch), " " * 8)
    text = ADAPTER.format(top=dedent(top or made), body=body, more=indent(dedent(more), " " * 4))
    (folder / "mine.py").write_text(text)
    return folder / "mine.py"


NEVER = "if y.size < 10**9: return np.asarray(a + b)\nLAUNCH"
HONEST = "if y.dtype == np.float16 or not y.size: return np.asarray(a + b)\nLAUNCH"
HALVES = 'dtypes = ("float32", "float16")'


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_kernel_that_no_case_reaches_is_not_certified(tmp_path, kind):
    result = certify(adapter(tmp_path, NEVER, kind), **QUICK)

    assert (result.verdict, result.counts.passed) == ("incomplete", 0)
    assert result.reasons[0].startswith("broadcast_add: its kernel answered no case")


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_fallback_for_one_dtype_narrows_the_certificate(tmp_path, kind):
    result = certify(adapter(tmp_path, HONEST, kind, more=HALVES), **QUICK, out=tmp_path / "out")

    assert (result.verdict, result.counts.passed) == ("certified", 60)
    assert (result.dtypes, result.narrowed_by) == (["float32"], ["fallbacks"])
    assert "float16" in fallbacks.which_fell_back(result.ops[0])
    assert "(no case with" in (tmp_path / "out/mine/index.html").read_text()
    assert read_results(tmp_path / "out")[0].counts == result.counts


@pytest.mark.slow
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_kernel_whose_result_is_thrown_away_is_not_certified(tmp_path, kind):
    result = certify(adapter(tmp_path, "if y.size: LAUNCH\ny[...] = a + b", kind), **QUICK)

    assert result.verdict == "incomplete"
    assert "the answer stays right when its launch is left out" in str(result.ops[0].fallbacks)


@needs_gcc
def test_a_fallback_on_a_status_code_is_counted_case_by_case(tmp_path):
    path = adapter(tmp_path, "if LAUNCH != 1: y[...] = a + b")
    (tmp_path / "k.c").write_text(C_KERNEL.replace("    for", "    if (n % 2) return 0;\n    for"))
    result = certify(path, **QUICK)

    assert (result.verdict, result.narrowed_by) == ("certified", ["fallbacks"])
    assert math.prod(Case.from_id(result.ops[0].fallback_case).output_shape) % 2 == 1


@needs_gcc
def test_a_call_through_a_pointer_into_the_library_is_a_launch(tmp_path):
    top = """
    from ctypes import CFUNCTYPE, c_int, c_void_p, cast
    ADD = cast(Library("k.c").add, CFUNCTYPE(c_int, *[c_void_p] * 3, c_int))
    """
    body = "ADD(a.ctypes.data, b.ctypes.data, y.ctypes.data, y.size)"
    result = certify(adapter(tmp_path, body, top=top), **QUICK)
    assert (result.verdict, result.counts.fell_back) == ("certified", 0)


SIZE_HELPER = "\n@functools.cache\n@numba.njit\ndef count(n):\n    return n"


@pytest.mark.needs("numba")
@pytest.mark.parametrize(
    ("body", "verdict"), [(NEVER, "incomplete"), ("y[...] = a + b", "certified")]
)
def test_a_compiled_helper_for_sizes_is_no_kernel(tmp_path, body, verdict):
    top = f"import functools\n{KINDS['numba'][0]}{SIZE_HELPER}"
    result = certify(adapter(tmp_path, f"count(y.size)\n{body}", "numba", top), **QUICK)
    assert (result.verdict, bool(result.counts.fell_back)) == (verdict, verdict == "incomplete")


@pytest.mark.needs("numba")
def test_nor_is_one_that_fills_a_cached_table_of_indices(tmp_path):
    top = """
    import functools, numba
    @numba.njit
    def fill(table):
        for i in range(len(table)): table[i] = i
    @functools.cache
    def places():
        fill(table := np.empty(1 << 20, np.int64))
        return table
    """
    body = "y[...] = (a + b).ravel()[places()[: y.size]].reshape(y.shape)"
    result = certify(adapter(tmp_path, body, top=top), **QUICK)
    assert (result.verdict, result.counts.fell_back) == ("certified", 0)


@pytest.mark.gl
def test_a_second_kernel_that_never_ran_is_named(tmp_path):
    body = 'if y.size > 10**9: Shader("tiled.comp").run({}, 1)\nLAUNCH'
    result = certify(adapter(tmp_path, body, "shader"), **QUICK)
    assert (result.never_launched, result.narrowed_by) == (
        ["tiled.comp"],
        ["kernels that never ran"],
    )


@pytest.mark.needs("numba")
def test_workers_take_turns_to_write_numbas_own_cache(tmp_path):
    top = """
    import fcntl, numba
    from numba.core.caching import IndexDataCacheFile

    def save(*entry):
        with open(__file__) as source:
            try:
                fcntl.flock(source, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                open(f"{__file__}.was_locked", "w").close()

    IndexDataCacheFile.save = save

    @numba.njit(cache=True)
    def add(a, b, y):
        y[:] = a + b
    """
    path = adapter(tmp_path, "LAUNCH", "numba", dedent(top))
    certify(path, **{**QUICK, "max_cases": 1})
    assert list(tmp_path.glob("*.was_locked"))


@pytest.mark.needs("numba")
@pytest.mark.parametrize("folder", ["", "moved"])
def test_numbas_own_cache_does_not_hide_an_edit_to_another_file(tmp_path, folder):
    top = f"import numba, signs\nnumba.config.CACHE_DIR = {folder!r}\n"
    top += "@numba.njit(cache=True)\ndef add(a, b, y): y[:] = a + signs.B * b"
    adapter(tmp_path, "LAUNCH", "numba", top)
    for sign, status in ((1, 0), (-1, 1)):
        (tmp_path / "signs.py").write_text(f"B = {sign}")
        assert poolcert("replay", "mine.py", ONE_CASE, cwd=tmp_path).returncode == status


@pytest.mark.needs("numba")
@pytest.mark.parametrize("folder", ["", "moved"])
def test_numbas_cache_does_not_keep_a_constant_from_an_earlier_import(tmp_path, folder):
    top = "import numba\nB = int(open('sign').read())\n"
    top += "@numba.njit('f4(f4)', cache=True)\ndef signed(b): return B * b"
    adapter(tmp_path, "y[...] = a + signed(1) * b", top=top)
    for sign, status in ((1, 0), (-1, 1)):
        (tmp_path / "sign").write_text(str(sign))
        done = poolcert(
            "replay", "mine.py", ONE_CASE, cwd=tmp_path, env={"NUMBA_CACHE_DIR": folder}
        )
        assert done.returncode == status


@pytest.mark.needs("numba")
def test_numbas_cache_does_not_hide_an_edit_behind_a_gufunc_on_an_added_path(tmp_path):
    (library := tmp_path / "far/away").mkdir(parents=True)
    (library / "fast.py").write_text(
        "import numba\nfrom signs import B\n"
        "@numba.guvectorize(['f4, f4[:]'], '()->()', cache=True)\ndef signed(b, y): y[0] = B * b"
    )
    top = "import os, sys\nsys.path.append(os.path.abspath('far/away'))\nfrom fast import signed"
    adapter(tmp_path, "y[...] = a + signed(np.float32(1)) * b", top=top)
    for sign, status in ((1, 0), (-1, 1)):
        (library / "signs.py").write_text(f"B = {sign}")
        assert poolcert("replay", "mine.py", ONE_CASE, cwd=tmp_path).returncode == status


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (f"def __init__(self): self.{HALVES}", "declare it on the class"),
        ("def __init__(self): self.strided = True", "declare it on the class"),
        ("def __init__(self): self.reshape = np.reshape", "`reshape` is set in __init__, so"),
        (HALVES.replace("dtypes", "dtype"), "the attribute is called dtypes"),
        ("def backward(self, a, b, dy, p): pass", "the method backward was not tested"),
    ],
)
def test_a_declaration_that_the_plan_cannot_see_is_not_certified(tmp_path, more, words):
    path = adapter(tmp_path, "y[...] = a + b", top="pass", more=more)
    (reason,) = certify(path, **QUICK).reasons
    assert words in reason


@needs_gcc
def test_onnxruntime_is_no_evidence_for_a_kernel_beside_it(tmp_path):
    (tmp_path / "k.c").write_text(C_KERNEL)
    (tmp_path / "mine.py").write_text(
        dedent("""
        from poolcert.backends import Library
        from poolcert.backends.runtimes.onnxruntime_backend import OnnxRuntime
        OWN = {"add": Library("k.c").add}
        class Mine(OnnxRuntime):
            def run(self, model, feeds):
                return OWN.get(model.graph.node[0].op_type, super().run)(model, feeds)
        """)
    )
    result = certify(tmp_path / "mine.py", op="reshape", **QUICK)
    assert result.reasons == ["the library's kernel never ran; onnxruntime answered"]


@needs_gcc
def test_a_kernel_in_a_module_that_is_imported_by_name_has_to_run(tmp_path):
    (tmp_path / "fast.py").write_text(
        'import absent\nfrom poolcert.backends import Library\nadd = Library("k.c").add'
    )
    top = """
    import importlib
    try: add = importlib.import_module("fast").add
    except ImportError: add = lambda a, b, y, n: np.add(a, b, out=y)
    """
    assert certify(adapter(tmp_path, "add(a, b, y, y.size)", top=top), **QUICK).counts.passed == 0


@needs_gcc
def test_a_fallback_on_a_status_code_that_never_comes_is_no_bypass(tmp_path):
    result = certify(adapter(tmp_path, "if LAUNCH != 1: y[...] = a + b"), **QUICK)
    assert (result.verdict, result.counts.fell_back) == ("certified", 0)


@pytest.mark.needs("g++")
def test_host_code_that_answers_for_a_cuda_kernel_is_a_fallback(tmp_path):
    path = adapter(tmp_path, "LAUNCH", "cuda")
    on_the_host = "for (int i = 0; i < n; i++) y[i] = a[i] + b[i]; if (0) sum"
    (tmp_path / "k.cu").write_text(CUDA_KERNEL.replace("if (n) sum", on_the_host))
    assert certify(path, **QUICK).counts.passed == 0


@needs_gcc
def test_a_dtype_that_was_asked_for_must_reach_the_kernel(tmp_path):
    path = adapter(tmp_path, HONEST, more=HALVES)
    result = certify(path, **QUICK, dtype=["float32", "float16"])
    assert result.reasons == ["nothing was judged for dtype float16"]


@needs_gcc
@pytest.mark.parametrize(
    ("top", "words"),
    [
        ('LIB = Library("k.c"); LIB.add.argtypes = [np.ctypeslib.c_intp] * 4', "add raised Argu"),
        (
            'try: LIB = Library("k.c", "-Dint=?")\nexcept Exception: LIB = None',
            "k.c does not compile",
        ),
    ],
)
def test_a_swallowed_error_is_shown(tmp_path, top, words):
    adapter(tmp_path, "try: LAUNCH\nexcept Exception: y[...] = a + b", top=top)
    done = poolcert("certify", "mine.py", *FLAGS, cwd=tmp_path)

    assert done.returncode == 3
    assert words in done.stdout
    assert str(tmp_path) not in str(stored_result(tmp_path, "mine"))


@needs_gcc
def test_a_kernel_that_nothing_calls_still_has_to_run(tmp_path):
    assert certify(adapter(tmp_path, "y[...] = a + b"), **QUICK).verdict == "incomplete"


@needs_gcc
def test_an_op_in_plain_code_passes_beside_one_with_a_kernel_and_is_named(tmp_path):
    plain = "def reshape(self, x, p): return x.reshape(p.shape, order=p.order)"
    result = certify(adapter(tmp_path, "LAUNCH", more=plain), **QUICK)

    assert result.verdict == "certified"
    assert fallbacks.ops_without_kernel(result) == ["reshape"]


@needs_gcc
def test_a_kernel_is_found_through_attributes_and_other_files(tmp_path):
    (tmp_path / "kernels.py").write_text(
        'from poolcert.backends import Library\ndef build(): return Library("k.c")'
    )
    more = """
    def __init__(self):
        library = kernels.build()
        self.add = library.add
    def broadcast_sub(self, a, b, p):
        return self._subtract(a, b)
    def _subtract(self, a, b):
        return self.add(a, -b) if a.size > 10**9 else np.asarray(a - b)
    """
    path = adapter(tmp_path, "self.add(a, b, y, y.size)", top="import kernels", more=more)
    (reason,) = certify(path, **QUICK).reasons
    assert reason.startswith("broadcast_sub: its kernel answered no case")


@needs_gcc
def test_refusing_invalid_calls_is_no_evidence_for_the_kernel(tmp_path):
    result = certify(adapter(tmp_path, NEVER, more="validates = True"), **QUICK)
    assert result.counts.passed > 0
    assert result.verdict == "incomplete"


@pytest.mark.slow
@needs_gcc
def test_replay_check_and_pytest_pass_no_fallback(tmp_path):
    path = adapter(tmp_path, NEVER)
    done = poolcert_here("replay", "mine.py", ONE_CASE, cwd=tmp_path)
    assert (done.returncode, done.stdout.split(":")[0]) == (3, "fell back")
    with forgetting_imports(tmp_path), pytest.raises(Unsupported, match="did not run"):
        check(load(path), ONE_CASE)

    (tmp_path / "test_mine.py").write_text(
        "from poolcert.conformance import conformance_tests\n"
        "TestMine = conformance_tests('mine.py', level='quick', max_cases=60)"
    )
    command = (sys.executable, "-B", "-m", "pytest", "-q")
    assert "1 failed" in run(*command, cwd=tmp_path).stdout
    adapter(tmp_path, HONEST, more=HALVES)
    assert "1 passed, 1 skipped" in run(*command, cwd=tmp_path).stdout


@needs_gcc
def test_merged_shards_keep_their_fallbacks(tmp_path):
    adapter(tmp_path, NEVER)
    for shard in (1, 2):
        poolcert(
            "certify", "mine.py", *FLAGS, "--shard", f"{shard}/2", "--out", shard, cwd=tmp_path
        )
    done = poolcert_here("report", 1, 2, cwd=tmp_path)
    assert done.returncode == 3
    assert "its kernel answered no case" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [("--timeout", 9), ("--sanitize",), ("--fail-under", 5), ("--no-coverage",)]
)
def test_shards_with_other_settings_do_not_merge(tmp_path, flags):
    common = ("certify", "numpy", "--op", "reshape", *FLAGS[:-1])
    poolcert(*common, "--shard", "1/2", "--out", 1, cwd=tmp_path)
    poolcert(*common, "--shard", "2/2", "--out", 2, *flags, cwd=tmp_path)
    done = poolcert_here("report", 1, 2, cwd=tmp_path)
    assert done.returncode == 2
    assert "the shards of numpy differ in --" in done.stderr


@pytest.mark.slow
def test_a_provider_that_takes_no_node_passes_nothing():
    options = {"provider": "AzureExecutionProvider"}
    result = certify("onnxruntime", set=options, op="max_pool", **QUICK | {"max_cases": 5})

    assert (result.verdict, result.counts.judged) == ("incomplete", 0)
    assert "AzureExecutionProvider does not take the node" in next(iter(result.ops[0].fallbacks))


@pytest.mark.parametrize(("method", "status"), [("roll", 3), ("_helper", 0)])
def test_a_plug_in_that_does_not_import_may_have_had_an_op(tmp_path, method, status):
    register(tmp_path, "roll", "absent", "poolcert.ops")
    adapter(tmp_path, "y[...] = a + b", top="pass", more=f"def {method}(self, x, p): return x")
    done = poolcert("certify", "mine.py", *FLAGS, cwd=tmp_path, env={"PYTHONPATH": tmp_path})

    assert done.returncode == status
    assert ("No module named 'absent'" in done.stdout) == bool(status)
