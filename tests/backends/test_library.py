"""Library accepts what an adapter's author would write, and builds it once."""

import ctypes
import os
import pickle
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.commands import run

from poolcert.backends import Library, Unavailable
from poolcert.backends.native_runtime.errors import LibraryError
from poolcert.reference import InvalidParameter

pytestmark = pytest.mark.needs("gcc")

SCALE = "double scale(float *x, int n) { for (int i = 0; i < n; i++) x[i] *= 2; return 0.5; }"


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")

    def write(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text + "\n")
        return name

    return write


def builds():
    return os.listdir("../cache/poolcert/libraries")


def test_functions_keep_their_types_and_travel_by_pickle(write):
    library = Library(write("k.c", SCALE))
    floats = ctypes.POINTER(ctypes.c_float)
    library.scale.argtypes, library.scale.restype = [floats, ctypes.c_int], ctypes.c_double
    x = np.float32([1, 2])
    assert library.scale(x.ctypes.data_as(floats), 2) == 0.5
    assert pickle.loads(pickle.dumps(library)).scale(x.ctypes.data_as(floats), 2) == 0.5
    library["scale"].argtypes = [np.ctypeslib.ndpointer(np.float32, flags="C"), ctypes.c_int]
    assert pickle.loads(pickle.dumps(library.scale))(x, 1) == 0.5
    assert x.tolist() == [8, 8]
    assert (os.listdir(), len(builds())) == (["k.c"], 1)


@pytest.mark.parametrize(
    "flags", ["-Iinclude -DN=2", ["-I", Path("include"), "-D N=2"], ["-Iinclude -O0", "-DN=1 + 1"]]
)
def test_flags(write, flags):
    write("include/three.h", "enum { THREE = 3 };")
    source = write("k.c", "#include <three.h>\nint f(void) { return THREE + N; }")
    assert Library([Path(source)], flags=flags).f() == 5


def test_paths_beside_the_caller_come_first(write):
    write("k.c", "int f(void) { return 1; }")
    write("adapter/k.c", "int f(void) { return 2; }")
    adapter = write("adapter/a.py", "from poolcert.backends import Library\nlib = Library('k.c')")
    assert (runpy.run_path(adapter)["lib"].f(), Library("k.c").f()) == (2, 1)


def test_an_edited_header_is_built_again(write):
    source = write("k.c", "#include HEADER\nint f(void) { return N; }")
    answers = []
    for value in (1, 22, 1):
        write("n.h", f"#define N {value}")
        answers.append(Library(source, ['-DHEADER="n.h"']).f())
    assert (answers, len(builds())) == ([1, 22, 1], 2)


@pytest.mark.needs("g++", "gfortran")
def test_mixed_languages_with_a_module(write):
    sources = [
        write("m.f90", "module m\ninteger, parameter :: ten = 10\nend module"),
        write("g.f90", "integer function g() bind(C)\nuse m\ng = ten\nend function"),
        write("h.cpp", 'extern "C" int h() { int *p = new int(5), n = *p; delete p; return n; }'),
        write("f.c", "int g(void), h(void);\nint f(void) { return g() + h(); }"),
    ]
    assert Library(sources).f() == 15
    assert sorted(os.listdir()) == sorted(sources)
    assert Library(sources[::-1]).f() == 15
    with pytest.raises(LibraryError, match=r"^g\.f90 does not compile: .*g\.f90:2:\d+: .*m\.mod"):
        Library(sources[1])


def test_processes_may_build_at_once(write):
    write("k.c", "int f(void) { return 3; }")
    script = "from poolcert.backends import Library; print(Library('k.c').f())"
    with ThreadPoolExecutor() as threads:
        done = threads.map(lambda _: run(sys.executable, "-c", script, cwd="."), range(2))
        assert [(one.stdout, one.stderr) for one in done] == [("3\n", "")] * 2
    assert len(builds()) == 1


def test_a_cache_that_cannot_be_made_is_done_without(write, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath(write("file", "")))
    assert Library(write("k.c", "int f(void) { return 3; }")).f() == 3


def test_errors(write, monkeypatch):
    with pytest.raises(LibraryError, match=r"^a\.c does not compile: .*a\.c:2:\d+: error: 'x'.*$"):
        Library(write("a.c", "int f(void) {\n return x + y;\n}"))
    with pytest.raises(LibraryError, match=r"b\.c does not load: undefined symbol: g$"):
        Library(write("b.c", "int g(void);\nint f(void) { return g(); }"))
    with pytest.raises(AttributeError, match=r"no function 'g' in c\.c; it must not be static"):
        Library(write("c.c", "static int g(void) { return 1; }")).g()
    with pytest.raises(FileNotFoundError, match=r"missing\.c"):
        Library("missing.c")
    with pytest.raises(InvalidParameter, match="suffix"):
        Library(write("d.rs", ""))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("FC", raising=False)
    with pytest.raises(Unavailable, match="no Fortran compiler; install gfortran"):
        Library(write("e.f90", "end"))


@pytest.mark.needs("gcc", "gfortran")
def test_globs_module_order_flags_by_language_and_plain_arguments(tmp_path):
    (tmp_path / "a.f90").write_text(
        "subroutine scale(x, by, more) bind(C)\n  USE :: Zed\n  use iso_c_binding\n"
        "  real(c_float) :: x(2)\n  real(c_double), value :: by\n  real(c_float), value :: more\n"
        "  x = x * by * factor + more\nend subroutine\n"
    )
    (tmp_path / "z.f90").write_text(
        "module zed ! last\n  integer, parameter :: factor = N\nend module\n"
    )
    (tmp_path / "n.c").write_text("int n(void) { return N; }")
    flags = {"c": "-DN=7", "fortran": ["-cpp", "-DN=3"], "all": "-O1"}
    library, x = Library([tmp_path / "*.f90", tmp_path / "n.c"], flags), np.float32([1, 2])
    library.scale(x, 0.5, np.float32(10))
    assert (x.tolist(), library.n()) == ([11.5, 13], 7)
