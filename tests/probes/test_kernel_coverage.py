"""Shaders and libraries in a certificate: the examples, which files count, and the search."""

import sys

import pytest
from support import CHECKOUT
from support.commands import SMALL_RUN, poolcert, stored_result

from poolcert.backends.discovery import find
from poolcert.conformance.probes import Coverage, find_sources

gl, gcc, gfortran = pytest.mark.gl, pytest.mark.needs("gcc"), pytest.mark.needs("gfortran")


@pytest.mark.parametrize(
    ("example", "kernels"),
    [
        pytest.param("shader", ["max_pool.comp"], marks=gl),
        pytest.param("c", ["avg_pool.c"], marks=gcc),
        pytest.param("fortran", ["avgpool2d_layer.f90", "bindings.f90"], marks=gfortran),
    ],
)
def test_example(example, kernels, tmp_path):
    adapter = CHECKOUT / "examples" / example / "adapter.py"
    done = poolcert("certify", adapter, *SMALL_RUN, "--jobs", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    result = stored_result(tmp_path, f"{example}example")
    assert result["adapter_only"] is None
    assert [file["path"] for file in result["coverage"]] == ["adapter.py", *kernels]
    lines = [line for file in result["coverage"] for line in file["lines"]]
    assert all(line["count"] for line in lines)
    branches = [branch for line in lines for branch in line["branches"]]
    assert len(branches) >= 10
    assert all(branch["case_id"] for branch in branches if branch["count"])


def sources_of(folder, kernel, sources=None):
    (folder / "wrap.py").write_text(
        "import ctypes\nfrom poolcert.backends import Backend, Library, Shader\n"
        f"KERNEL, SIZE = {kernel}, ctypes.c_int\nclass Mine(Backend): sources = {sources}\n"
    )
    found = find_sources(find(folder / "wrap.py"))
    del sys.modules["wrap"]
    return found.adapter_only, {file.path: file for file in Coverage(found).files()}


@pytest.fixture
def shader(tmp_path):
    (tmp_path / "k.cs").write_text('#ifdef A\n#include "a.h"\n#endif\nvoid main() {\n g();\n}')
    (tmp_path / "a.h").write_text("int f(int n) {\n return n > 0 ? 1 : 0;\n}")
    (tmp_path / "other.comp").write_text("void main() {}")
    return "Shader('k.cs')"


def test_a_shader_that_never_ran_is_not_reached(tmp_path, shader):
    wrapper, files = sources_of(tmp_path, shader)
    assert (wrapper, list(files)) == (None, ["a.h", "k.cs", "wrap.py"])
    [line] = files["a.h"].lines
    assert (files["a.h"].language, line.line, line.count, len(line.branches)) == ("glsl", 2, 0, 2)


def test_listed_sources_are_respected(tmp_path, shader):
    wrapper, files = sources_of(tmp_path, shader, ["k.cs", "other.comp"])
    assert (wrapper, list(files)) == (None, ["k.cs", "other.comp"])
    assert files["k.cs"].unmeasured is None
    assert "no Shader or Library" in files["other.comp"].unmeasured


def test_leaving_the_kernel_out_makes_it_adapter_only(tmp_path, shader):
    wrapper, _ = sources_of(tmp_path, shader, ["wrap.py"])
    assert wrapper.endswith("not measured: k.cs")


@gcc
def test_a_library_that_links_other_code_is_adapter_only(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "k.c").write_text("int f(void) { return 0; }")
    wrapper, _ = sources_of(tmp_path, "Library('k.c', '-lm -lresolv')")
    assert wrapper.endswith("not measured: -lresolv")


GUARDS = """
    int hits = 0;
    if (width == 53 && stride == 4)
        hits += 1;
    if (batch == 7) {
        if (kernel == 5) {
            if (pad == 3)
                hits += 2;
        }
    }
"""
ADAPTER = """
import numpy as np
from poolcert import reference
from poolcert.backends import Backend, Library, Shader

class Mine(Backend):
    def avg_pool(self, x, p):
        sizes = x.shape[3], p.stride[1], x.shape[0], p.kernel[1], p.pads[1][0]
        ran = np.zeros(1, np.int32)  # the kernel sets it, so that the answer depends on the kernel
        {call}
        return reference.avg_pool(x, p) * int(ran[0])
"""
GUARDED = {
    "k.c": (
        "int f(int width, int stride, int batch, int kernel, int pad, int *ran) "
        f"{{{GUARDS} *ran = 1; return hits; }}",
        "Library('k.c').f(*sizes, ran)",
    ),
    "k.comp": (
        "layout(local_size_x = 1) in; layout(std430, binding = 0) buffer S "
        "{ int width, stride, batch, kernel, pad; }; layout(binding = 1) buffer R { int ran; }; "
        f"void main() {{{GUARDS} pad = hits; ran = 1; }}",
        "Shader('k.comp').run({0: np.int32(sizes), 1: ran}, 1)",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param("k.c", marks=gcc), pytest.param("k.comp", marks=gl)])
def test_the_search_reaches_narrow_branches(name, tmp_path):
    source, call = GUARDED[name]
    (tmp_path / name).write_text(source)
    (tmp_path / "adapter.py").write_text(ADAPTER.format(call=call))
    options = ("--max-cases", 2000, "--skip", "huge", "--jobs", 1)
    cache = {"XDG_CACHE_HOME": tmp_path / "cache"}
    done = poolcert("certify", "adapter.py", *options, cwd=tmp_path, env=cache)
    assert done.returncode == 0, done.stdout + done.stderr
    _, kernel = stored_result(tmp_path, "mine")["coverage"]
    branches = [branch for line in kernel["lines"] for branch in line["branches"]]
    assert [bool(branch["count"]) for branch in branches] == [True] * 10
