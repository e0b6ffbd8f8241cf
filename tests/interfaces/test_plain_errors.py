"""A user's mistake gets a short message, and a report shows nothing of its author's machine."""

import codecs
import sys

import pytest
from support.adapter_files import write_adapter
from support.commands import TINY_RUN, poolcert, poolcert_here, run, stored_result


@pytest.mark.parametrize(
    "command",
    [("certify",), ("replay", "reshape/float32/2/ramp.0/shape=2"), ("export", "--out", "o")],
)
def test_an_unclosed_quote_is_named(tmp_path, command):
    done = poolcert_here(*command, "--exec", "./kernel 'a", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr == 'poolcert: cannot read the command "./kernel \'a": no closing quotation\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import json\njson.loads('')", "JSONDecodeError: Expecting value"),
        ("pass\nraise BaseException('no device')", "BaseException: no device"),
        ("pass\ndef f(:", "SyntaxError: invalid syntax"),
    ],
)
def test_an_error_on_import_has_the_users_own_line(tmp_path, text, words):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/inner.py").write_text(text)
    write_adapter(tmp_path / "mine.py", top="import kernels.inner")
    done = poolcert("certify", "mine.py", cwd=tmp_path)

    assert done.returncode == 2
    assert done.stderr.startswith(f"poolcert: mine.py failed on import: {words}")
    assert done.stderr.endswith(" (inner.py, line 2)\n")
    assert done.stderr.count("(inner.py") + done.stderr.count("(mine.py") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        "python",
        pytest.param("c", marks=pytest.mark.needs("gcc")),
        pytest.param("cuda", marks=pytest.mark.needs("g++")),
        pytest.param("fortran", marks=pytest.mark.needs("gfortran")),
        pytest.param("glsl", marks=pytest.mark.gl),
    ],
)
def test_a_byte_order_mark_changes_nothing(tmp_path, kind):
    results = []
    for mark in (b"", codecs.BOM_UTF8):
        (folder := tmp_path / f"marked{len(mark)}").mkdir()
        poolcert_here("init", kind, cwd=folder)
        for file in folder.iterdir():
            file.write_bytes(mark + file.read_bytes())
        done = poolcert("certify", "adapter.py", *TINY_RUN[:2], "--max-cases", 20, cwd=folder)
        assert done.returncode == 0, done.stdout + done.stderr
        coverage = stored_result(folder, "mine")["coverage"]
        results.append([(file["text"], file["lines"], file["unmeasured"]) for file in coverage])
    assert results[0] == results[1]


@pytest.mark.slow
def test_a_published_report_has_no_absolute_path(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "table.txt").write_text("1")
    body = """
    sources = None
    def __init__(self, table):
        self.table = os.path.abspath(table)
        assert os.path.isfile(table)
    def environment(self):
        return {"library": reference.__file__}
    def avg_pool(self, x, p):
        if p.ceil_mode:
            raise Unsupported(f"see {self.table}")
        raise OSError(f"{__file__} cannot use {self.table} or {os.__file__}")
    """
    path = write_adapter(tmp_path / "project/mine.py", body)
    flags = (*TINY_RUN, "--set", f"table={elsewhere / 'table.txt'}")
    assert poolcert("certify", path, *flags, cwd=path.parent).returncode == 1

    report = path.parent / "poolcert-report"
    assert (report / "mine/python.coverage").exists()
    for file in filter(lambda file: file.is_file(), report.rglob("*")):
        for folder in (tmp_path, sys.prefix, sys.base_prefix):
            assert str(folder).encode() not in file.read_bytes(), file
    assert run(sys.executable, report / "mine/findings/1.py", cwd=tmp_path).returncode == 1


@pytest.mark.parametrize("folder", ["out", "out/mine"])
def test_a_report_and_an_export_in_one_folder_keep_each_other(tmp_path, folder):
    write_adapter(tmp_path / "mine.py")
    export = ("export", "--format", "c", "--op", "avg_pool", "--max-cases", 3, "--out", folder)
    poolcert_here(*export, cwd=tmp_path)
    exported = set((tmp_path / folder).iterdir())
    assert (
        poolcert_here("certify", "mine.py", *TINY_RUN, "--out", "out", cwd=tmp_path).returncode == 0
    )
    assert exported < (both := set((tmp_path / folder).iterdir()))

    assert poolcert_here(*export, cwd=tmp_path).returncode == 0
    assert set((tmp_path / folder).iterdir()) == both


def test_a_device_is_not_ignored_by_a_built_in_backend(tmp_path):
    done = poolcert("certify", "numpy", "--device", "cuda", "--jobs", 0, cwd=tmp_path)
    assert (done.returncode, "not for numpy" in done.stderr) == (2, True)
