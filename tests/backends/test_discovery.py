"""From what a user types to a backend, or to a message that says what was wrong with it."""

import contextlib
import select
import sys

import pytest
from support.adapter_files import register, write_adapter
from support.commands import SMALL_RUN, forgetting_imports, poolcert_here, stored_result

from poolcert.backends import Unavailable, discovery, load


@pytest.fixture
def here(tmp_path):
    write_adapter(tmp_path / "mine.py")
    with contextlib.chdir(tmp_path), forgetting_imports(tmp_path):
        yield tmp_path


def complaint(folder, *args):
    """The message of a call that must be refused in one short line."""
    done = poolcert_here(*args, cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert len(line) < 250
    assert not (folder / "poolcert-report").exists()
    return line


@pytest.mark.parametrize("spec", ["mine.py", "./mine.py:Mine", "mine.py::Mine", "mine:Mine"])
def test_each_form_of_spec_loads(here, spec):
    assert load(spec).name == "mine"


def test_a_base_class_is_not_taken_for_the_backend(here):
    (here / "faster.py").write_text("from mine import Mine\nclass A(Mine): ...\nclass B(A): ...")
    assert load("faster.py").name == "b"


def test_an_adapter_in_a_package_imports_relatively(here):
    write_adapter(here / "lib/adapter.py", "width = WIDTH", top="from . import WIDTH")
    (here / "lib/__init__.py").write_text("WIDTH = 8")
    assert load("lib/adapter.py").width == 8


def test_an_adapter_does_not_replace_the_module_that_it_is_named_after(here):
    assert load(write_adapter(here / "select.py")).name == "mine"
    assert sys.modules["select"] is select


def test_an_entry_point_registers_a_name(here):
    write_adapter(here / "site/vendor_kernels.py", name="Vendor")
    register(here / "site", "vendor", "vendor_kernels:Vendor")
    sys.path.append(str(here / "site"))
    assert "did you mean 'vendor'?" in complaint(here, "certify", "vendr")
    assert poolcert_here("certify", "vendor", *SMALL_RUN, "--jobs", 1, cwd=here).returncode == 0
    assert stored_result(here, "vendor")["counts"]["passed"] == 100


@pytest.mark.parametrize(
    ("call", "wrong", "meant"),
    [
        ("certfy mine.py", "'certfy'", "'certify'"),
        ("certify nunpy", "unknown backend 'nunpy'", "'numpy'"),
        ("certify numpy nunba", "unknown backend 'nunba'", "'numba'"),
        ("certify mien.py", "no such file: mien.py", "'mine.py'"),
        ("certify minee:Mine", "no module named 'minee'", "'mine'"),
        ("certify mine.py:Mien", "no class 'Mien'", "'Mine'"),
        ("certify mine.py --op avgpool", "op='avgpool'", "'avg_pool'"),
        ("certify mine.py --layout NHWC", "layout='NHWC'", "'BHWC'"),
        ("certify mine.py --dtype fp16", "dtype='fp16'", "'float16'"),
        ("certify mine.py --profile cafe", "profile='cafe'", "'caffe'"),
        ("certify mine.py --level quik", "level='quik'", "'quick'"),
        ("certify mine.py --levl quick", "unknown option --levl", "--level"),
        ("certify mine.py --seed 1 numpy --max_cases=5", "option --max_cases=5", "--max-cases"),
    ],
)
def test_a_mistyped_name_gets_the_nearest_one(here, call, wrong, meant):
    line = complaint(here, *call.split(), "--jobs", 0)
    assert wrong in line
    assert f"did you mean {meant}?" in line


@pytest.mark.parametrize(
    ("body", "wrong", "meant"),
    [
        ("def maxpool(self, x, p): ...", "no op is named 'maxpool'", "'max_pool'"),
        ("def avg_pool_backwards(self, x, dy, p): ...", "no op is named", "'avg_pool_backward'"),
        ("layouts = ('NCHW',)", "layouts='NCHW'", "'BCHW'"),
        ("dtypes = ('flaot32',)", "dtypes='flaot32'", "'float32'"),
        ("profiles = ('cafe',)", "'cafe'", "'caffe'"),
    ],
)
def test_a_mistyped_declaration_gets_the_nearest_name(here, body, wrong, meant):
    write_adapter(here / "mine.py", body)
    line = complaint(here, "certify", "mine.py", "--jobs", 0)
    assert wrong in line
    assert f"did you mean {meant}?" in line


_IMPORT = "from poolcert.backends import Backend\n"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (
            "\nraise OSError('no card')",
            "mine.py failed on import: OSError: no card (mine.py, line 2)",
        ),
        ("import cuda_kernels", "No module named 'cuda_kernels' (mine.py, line 1)"),
        ("def f(:", "SyntaxError: invalid syntax (mine.py, line 1)"),
        ("import sys; sys.exit(0)", "failed on import: SystemExit: 0 (mine.py, line 1)"),
        ("class Mine: ...", "defines no subclass of poolcert.backends.Backend"),
        (_IMPORT + "class Mine(Backend): ...", "mine defines no op"),
        (_IMPORT + "class Mine(Backend):\n def avgpool(self, x, p): ...", "mean 'avg_pool'?"),
        (
            _IMPORT + "class A(Backend): ...\nclass B(Backend): ...",
            "(A, B); name one, as in mine.py:A",
        ),
    ],
)
def test_an_adapter_that_does_not_load_gets_the_cause(here, source, cause):
    (here / "mine.py").write_text(source)
    assert cause in complaint(here, "certify", "mine.py", "--jobs", 0)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise OSError('no card')", "OSError: no card (mine.py, line 1)"),
        ("import os; print('no licence', flush=True); os._exit(0)", "0; last printed: no licence"),
        ("import ctypes\nctypes.string_at(0)", "Segmentation fault (mine.py, line 2)"),
    ],
)
def test_an_import_that_ends_the_worker_gets_the_cause(here, source, cause):
    (here / "mine.py").write_text(source)
    assert cause in complaint(here, "certify", "mine.py", "--jobs", 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--max-cases 0", "must be at least 1"),
        ("--set device", "'device' is not KEY=VALUE"),
        ("--set device=1", "mine has no option 'device'"),
        ("--out mine.py", "mine.py is not a folder"),
    ],
)
def test_a_wrong_value_gets_the_rule(here, options, cause):
    assert complaint(here, "certify", "mine.py", "--jobs", 0, *options.split()).endswith(cause)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ModuleNotFoundError(name="numba"), "numba is not installed"),
        (ImportError("Numba needs an older NumPy"), "Numba needs an older NumPy"),
    ],
)
def test_a_missing_or_broken_extra_is_unavailable(monkeypatch, error, cause):
    def fail(*names):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(discovery.importlib, "import_module", fail)
        with pytest.raises(Unavailable, match=rf'{cause}.*pip install "\.\[numba\]"'):
            load("numba")
