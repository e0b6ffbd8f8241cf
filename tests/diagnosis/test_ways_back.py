"""A crash names its line, and a report works wherever its project goes."""

import json
import shutil
import sys

import pytest
from support import CHECKOUT
from support.commands import poolcert, run
from support.misbehaving import adapter, certified


@pytest.mark.slow
@pytest.mark.needs("gcc", "addr2line")
@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        (
            "if (h.stride == 3) *(volatile int *)0 = 1;",
            "crash",
            "segmentation fault at avg_pool.c:17",
        ),
        (
            "sum += 0 * ((volatile float *)plane)[h.size * w.size + 1];",
            "memory",
            "2 elements past the end of x",
        ),
        ("sum += 0 * ((volatile float *)plane)[-1];", "memory", "1 element before the start of x"),
    ],
)
def test_a_crash_in_a_library_names_its_line(tmp_path, statement, kind, words):
    shutil.copytree(CHECKOUT / "examples" / "c", tmp_path, dirs_exist_ok=True)
    source = tmp_path / "avg_pool.c"
    source.write_text(source.read_text().replace("double sum = 0;", f"double sum = 0; {statement}"))
    (finding,) = certified(tmp_path / "adapter.py", max_cases=30, no_coverage=True).findings

    assert finding.kind == kind
    assert words in finding.message
    assert "avg_pool.c:17" in finding.title
    assert finding.backtrace[:2] == ["avg_pool.c:17 in average", "avg_pool.c:36 in avg_pool"]


@pytest.mark.slow
def test_a_report_holds_no_absolute_path_and_works_after_a_move(tmp_path):
    project, moved = tmp_path / "project", tmp_path / "moved"
    path = adapter(project / "kernels", "y += 1")
    path.write_text(path.read_text().replace("sources = ()", "sources = None"))
    poolcert("certify", path, "--level", "quick", "--max-cases", 60, cwd=project)
    report = project / "poolcert-report" / "mine"
    for name in ("result.json", "findings/1.py", "index.html", "lcov.info"):
        assert str(tmp_path) not in (report / name).read_text()
    (finding,) = json.loads((report / "result.json").read_text())["findings"]
    assert finding["replay"].startswith("poolcert replay kernels/mine.py ")

    downloaded = shutil.copytree(report, tmp_path / "downloads")
    project.rename(moved)
    inside = moved / "poolcert-report" / "mine" / "findings" / "1.py"
    assert run(sys.executable, inside, cwd="/").returncode == 1
    assert run(sys.executable, downloaded / "findings" / "1.py", cwd=moved).returncode == 1

    (moved / "kernels" / "mine.py").write_text("import no_such_module")
    done = run(sys.executable, inside, cwd=moved)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "no_such_module" in done.stderr
