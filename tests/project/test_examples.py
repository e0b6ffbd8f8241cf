"""The adapters in examples/, and what a user does next with a finding."""

import re
import shlex
import sys

import pytest
from support import CHECKOUT
from support.commands import SMALL_RUN, poolcert, poolcert_here, run, stored_result

from poolcert.backends import hooks

CORRECT, BUGGY = CHECKOUT / "examples/avg_pool.py", CHECKOUT / "examples/ceil_mode_bug.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


@pytest.fixture(scope="module")
def failure(folder):
    return poolcert("certify", BUGGY, *SMALL_RUN, "--jobs", 1, cwd=folder)


@pytest.fixture(scope="module")
def result(folder, failure):
    return stored_result(folder, "ceilmodebug")


def test_the_correct_example_is_short_and_certified(tmp_path):
    done = poolcert_here("certify", CORRECT, *SMALL_RUN, "--jobs", 0, cwd=tmp_path)
    assert done.returncode == 0
    assert done.stdout.startswith(
        "plain: certified (quick; 1 op; max cases: 100; narrowed by supports), 100 cases passed"
    )
    assert done.stdout.endswith(f"Report: {tmp_path / 'poolcert-report/index.html'}\n")
    assert "plain" in (tmp_path / "poolcert-report/index.html").read_text()
    assert len(CORRECT.read_text().splitlines()) < 25


def test_an_earlier_run_in_the_process_does_not_make_this_one_emulated(tmp_path, monkeypatch):
    monkeypatch.setattr(hooks, "emulated", {"CUDA ran on the CPU"})
    done = poolcert_here("certify", CORRECT, *SMALL_RUN, "--jobs", 0, cwd=tmp_path)
    assert done.returncode == 0
    assert "emulation" not in done.stdout


def test_the_ceil_mode_bug_fails_with_its_cause(failure):
    assert (failure.returncode, failure.stderr.partition(":")[0]) == (1, "first failure")
    assert "Finding 1 of 1: avg_pool (value): the divisor counts the taps" in failure.stdout
    assert re.search(r"what +output\[.*\] is .*, expected", failure.stdout)
    assert re.search(r"when +only with overhang\b", failure.stdout)
    assert re.search(r'why +matches overhang="count"', failure.stdout)


def test_the_stored_result_has_the_fixed_keys(result):
    assert (result["format"], result["backend"], result["verdict"]) == (1, "ceilmodebug", "failed")
    counts = result["counts"]
    assert (counts["passed"] + counts["failed"], counts["unsupported"], counts["known"]) == (
        100,
        0,
        0,
    )
    assert (result["seed"], result["level"], result["options"]) == (0, "quick", {})
    assert {"poolcert", "python", "numpy"} <= set(result["environment"])

    [finding] = result["findings"]
    assert (finding["op"], finding["kind"]) == ("avg_pool", "value")
    assert finding["case_id"].startswith("avg_pool/float32/")
    assert [len(shape) for shape in finding["shapes"]] == [4]
    assert finding["params"]["ceil_mode"] is True
    assert "overhang" in finding["traits"]
    assert "divisor" in finding["title"]
    assert finding["reproducer"] == "findings/1.py"


def test_the_stored_result_counts_lines_and_branches(result):
    [source] = result["coverage"]
    assert source["path"] == "ceil_mode_bug.py"
    texts = BUGGY.read_text().splitlines()
    lines = {texts[line["line"] - 1].split()[0]: line for line in source["lines"]}
    windows, calls = lines["window"]["count"], lines["padded"]["count"]
    assert windows > calls >= 100
    assert sorted(branch["count"] for branch in lines["for"]["branches"]) == [calls, windows]


def test_the_printed_replay_command_fails_again(folder, failure):
    program, *words = shlex.split(re.search(r"replay +(.*)", failure.stdout)[1])
    again = poolcert_here(*words, cwd=folder)
    assert (program, again.returncode) == ("poolcert", 1)
    assert re.search(r"output\[.*\] is .*, expected .*", failure.stdout)[0] in again.stdout


def test_the_same_case_passes_on_the_correct_example(folder, result):
    case_id = result["findings"][0]["case_id"]
    again = poolcert_here("replay", CORRECT, case_id, cwd=folder)
    assert (again.returncode, again.stdout) == (0, f"passed: {case_id}\n")


def test_the_reproducer_fails_from_any_folder(folder, result, tmp_path):
    [finding] = result["findings"]
    script = folder / "poolcert-report/ceilmodebug" / finding["reproducer"]
    again = run(sys.executable, script, cwd=tmp_path)
    assert again.returncode == 1
    assert finding["message"] in again.stdout
