"""A Library that is made from a project's compile_commands.json."""

import json
import os
import re
import shlex
import subprocess

import pytest
from support import CHECKOUT
from support.commands import poolcert, stored_result
from support.examples import edited

from poolcert.backends import Library
from poolcert.backends.native_runtime.errors import LibraryError

pytestmark = pytest.mark.needs("gcc")


class Project:
    """Compiles files as a build system does, and keeps its database."""

    def __init__(self, folder):
        self.folder = folder
        self.records = []
        (folder / "build").mkdir()

    def add(self, name, text=None, flags="-fPIC", target="lib", compiler="gcc", built=True):
        if text is not None:
            (self.folder / name).write_text(text + "\n")
        output = f"{target}.dir/{name}.o"
        (self.folder / "build" / output).parent.mkdir(exist_ok=True)
        command = f"{compiler} {flags} -o {output} -c ../{name}"
        if built:
            subprocess.run(shlex.split(command), cwd=self.folder / "build", check=True)
        self.records.append(
            {"directory": str(self.folder / "build"), "file": f"../{name}", "command": command}
        )
        (self.folder / "build/compile_commands.json").write_text(json.dumps(self.records))

    def edit(self, name, text):
        file = self.folder / name
        file.write_text(text + "\n")
        later = file.stat().st_mtime + 2
        os.utime(file, (later, later))

    def library(self, name="k.c", **options):
        return Library(self.folder / name, compile_commands=self.folder / "build", **options)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Project(tmp_path.resolve())


KERNEL = "int helper(void); int k(void) { return helper(); }"


def test_each_file_has_its_own_flags_and_the_rest_is_linked(project):
    (project.folder / "n.h").write_text("#define FROM_HEADER 100\n")
    kernel = "#include <n.h>\nint helper(void); int k(void) { return FROM_HEADER + N + helper(); }"
    project.add("k.c", kernel, "-I .. -DN=20 -fvisibility=hidden -MD -MF k.d -Werror")
    project.add("helper.c", "int helper(void) { return N; }", "-fPIC -DN=3")
    project.add("api.c", "int k(void); int api(void) { return -k(); }", target="api")
    library = project.library()
    assert (library.k(), library.api()) == (123, -123)


def test_an_object_that_is_unfit_for_a_shared_library_is_compiled_again(project):
    project.add("k.c", KERNEL)
    helper = "#include <stdio.h>\n_Thread_local int n = 3; int helper(void) { return n + !stderr; }"
    project.add("helper.c", helper, "-fno-pie -flto")
    assert project.library().k() == 3


def test_a_stale_object_is_never_used(project):
    project.add("k.c", KERNEL)
    (project.folder / "n.h").write_text("#define N 1\n")
    project.add("helper.c", '#include "n.h"\nint helper(void) { return N; }')
    assert project.library().k() == 1
    project.edit("n.h", "#define N 22")
    assert project.library().k() == 22


def test_nor_is_one_that_was_built_with_other_flags(project):
    project.add("k.c", KERNEL)
    project.add("helper.c", "int helper(void) { return N; }", "-fPIC -DN=1")
    project.records.pop()
    project.add("helper.c", flags="-fPIC -DN=2", built=False)
    assert project.library().k() == 2


@pytest.mark.needs("cmake", "make")
@pytest.mark.parametrize(
    "compiler", ["gcc", pytest.param("clang", marks=pytest.mark.needs("clang"))]
)
def test_a_unity_build_with_a_precompiled_header(project, compiler):
    (project.folder / "k.c").write_text("int k(void) { return N; }")
    (project.folder / "n.h").write_text("#define N 7\n")
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(p k.c)\n"
    (project.folder / "CMakeLists.txt").write_text(
        lists + "target_precompile_headers(p PRIVATE n.h)"
    )
    options = (
        f"-DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_C_COMPILER={compiler}"
    )
    build = f"cmake -B build {options} && cmake --build build"
    subprocess.run(build, shell=True, cwd=project.folder, check=True, capture_output=True)
    assert project.library().k() == 7


def test_programs_mocks_and_code_that_does_not_link_are_left_out(project):
    project.add("mock.c", "int helper(void) { return -1; }", target="test")
    project.add("main.c", "int k(void); int main(void) { return k(); }", target="test")
    project.add("k.c", KERNEL)
    project.add("helper.c", "int helper(void) { return 1; }", target="helpers")
    project.add("blas.c", "int sgemm_(void); int blas(void) { return sgemm_(); }")
    project.add("user.c", "int blas(void); int user(void) { return blas(); }")
    library = project.library()
    assert library.k() == 1
    assert not any(hasattr(library, name) for name in ("main", "blas", "user"))


def test_a_function_that_two_libraries_define_needs_a_target(project):
    project.add("k.c", KERNEL)
    project.add("mock.c", "int helper(void) { return -1; }", target="mocks")
    project.add("helper.c", "int helper(void) { return 1; }", target="helpers")
    with pytest.raises(LibraryError, match="helper is defined in each of helpers, mocks: choose"):
        project.library()
    assert project.library(target="helpers").k() == 1


def test_an_object_that_registers_itself_is_not_dropped_for_a_missing_library(project):
    project.add("k.c", "int chosen; int k(void) { return chosen; }")
    tuned = "extern int chosen; int sgemm_(void);\n"
    project.add("t.c", tuned + "__attribute__((constructor)) void t(void) { chosen = sgemm_(); }")
    with pytest.raises(LibraryError, match="defines sgemm_; add its library to flags"):
        project.library()


def test_another_target_s_plug_in_is_linked_only_on_request(project):
    project.add("k.c", "int chosen; int k(void) { return chosen; }")
    plug_in = "extern int chosen; __attribute__((constructor)) static void t(void) { chosen = 1; }"
    project.add("t.c", plug_in, target="plug_in")
    assert (project.library().k(), project.library(target="plug_in").k()) == (0, 1)


@pytest.mark.needs("g++")
def test_the_first_of_two_inline_functions_wins_as_in_the_project(project):
    code = 'inline int n() {{ return {}; }} extern "C" int {}() {{ return n(); }}'
    project.add("a.cpp", code.format(1, "a"), compiler="g++")
    project.add("k.cpp", code.format(2, "k"), compiler="g++")
    assert project.library("k.cpp").k() == 1


def test_assembly_is_linked(project):
    project.add("k.c", "extern int n; int k(void) { return n; }")
    project.add("n.S", ".data\n.globl n\nn: .long N", "-DN=9")
    assert project.library().k() == 9


def test_a_file_that_is_compiled_in_several_ways_needs_a_target(project):
    project.add("k.c", "int k(void) { return N; }", "-DN=1", target="plain")
    project.add("k.c", flags="-DN=1 -Dshared_EXPORTS -fPIC", target="shared")
    assert project.library().k() == 1
    project.add("k.c", flags="-DN=2", target="avx")
    with pytest.raises(LibraryError, match="different flags in avx, plain, shared: choose"):
        project.library()
    assert project.library(target="avx").k() == 2
    with pytest.raises(LibraryError, match="did you mean 'avx'"):
        project.library(target="avx2")


@pytest.mark.needs("g++")
def test_glue_gets_the_flags_of_a_named_file(project):
    project.add("k.cpp", "namespace p { int k() { return N; } }", "-DN=4", compiler="g++")
    glue = project.folder / "glue.cpp"
    glue.write_text('namespace p { int k(); }\nextern "C" int k() { return p::k() * N; }')
    assert project.library("k.cpp", glue=glue).k() == 16


@pytest.mark.needs("gfortran")
def test_fortran_uses_the_project_s_modules_until_one_changes(project):
    module = "module sizes\ninteger, parameter :: n = {}\nend module"
    project.add("sizes.f90", module.format(5), compiler="gfortran")
    kernel = "integer function k() bind(C)\nuse sizes\nk = n\nend function"
    project.add("k.f90", kernel, compiler="gfortran")
    assert project.library("k.f90").k() == 5
    project.edit("sizes.f90", module.format(6))
    with pytest.raises(LibraryError, match="module sizes has changed since the project's build"):
        project.library("k.f90")


def test_each_error_says_what_to_run(project):
    (project.folder / "k.c").write_text(KERNEL)
    with pytest.raises(
        LibraryError, match=r"no compile_commands.json at .*CMAKE_EXPORT_COMPILE_COMMANDS=ON"
    ):
        project.library()
    project.add("helper.c", "int helper(void) { return 1; }", built=False)
    with pytest.raises(LibraryError, match=r"k.c is not in .*`glue`.*CMAKE_EXPORT_COMPILE"):
        project.library()
    project.add("k.c")
    with pytest.raises(
        LibraryError, match=r"defines helper; build the project first.*cmake --build"
    ):
        project.library()
    (project.folder / "build/compile_commands.json").write_text("[{")
    with pytest.raises(LibraryError, match="is not a database of compile commands"):
        project.library()


@pytest.mark.needs("cmake", "make", "gcov")
def test_the_manual_s_commands_certify_the_cmake_example(tmp_path):
    page = (CHECKOUT / "docs/native.md").read_text()
    build, certify = re.search(r"cd examples/cmake\n(.*)\npoolcert (.*)", page).groups()
    edited(tmp_path, "cmake", "adapter.py")
    subprocess.run(build, shell=True, cwd=tmp_path, check=True, capture_output=True)
    done = poolcert(*certify.split(), "--max-cases", 150, "--jobs", 1, cwd=tmp_path)
    assert (done.returncode, "coverage: 100% of branches (" in done.stdout) == (0, True), (
        done.stdout
    )
    assert "the library also uses window.c" in done.stdout
    result = stored_result(tmp_path, "cmakeexample")
    assert "src/window.c" not in [file["path"] for file in result["coverage"]]
    assert "src/window.c" in result["hashes"]
