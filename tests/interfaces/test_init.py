"""Each starter certifies as it stands."""

import pytest
from support.commands import SMALL_RUN, poolcert, poolcert_here


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        "python",
        pytest.param("c", marks=pytest.mark.needs("gcc")),
        pytest.param("cpp", marks=pytest.mark.needs("g++")),
        pytest.param("cuda", marks=pytest.mark.needs("g++")),
        pytest.param("fortran", marks=pytest.mark.needs("gfortran")),
        pytest.param("glsl", marks=pytest.mark.gl),
        pytest.param("triton", marks=pytest.mark.needs("torch", "triton")),
    ],
)
def test_a_starter_certifies(kind, tmp_path):
    command = poolcert_here("init", kind, cwd=tmp_path).stdout.partition("run: poolcert ")[2]
    small = ("--max-cases", 100, "--max-work", 500, "--jobs", 1)
    done = poolcert(*command.split()[:4], *small, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "coverage: 100% of branches" in done.stdout or "100% of lines" in done.stdout


def test_nothing_is_written_if_a_file_is_there(tmp_path):
    (tmp_path / "adapter.py").write_text("mine")
    done = poolcert_here("init", "c", cwd=tmp_path)
    assert (done.returncode, "adapter.py would be overwritten" in done.stderr) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("adapter.py", "mine")
    ]


@pytest.mark.needs("gcc", "clang")
def test_under_clang_the_branches_are_counted_too(tmp_path):
    poolcert_here("init", "c", cwd=tmp_path)
    done = poolcert("certify", "adapter.py", *SMALL_RUN, cwd=tmp_path, env={"CC": "clang"})
    assert (done.returncode, "100% of branches (6/6" in done.stdout) == (0, True), done.stdout
