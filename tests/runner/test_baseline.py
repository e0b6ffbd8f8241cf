"""--baseline: a team with known bugs can tell what a change has done."""

import shutil

import pytest
from support.adapter_files import write_adapter
from support.commands import poolcert, poolcert_here, stored_result

BODY = """
sources = None

def avg_pool(self, x, p):
    y = reference.avg_pool(x, p)
    if x.shape[1] == %s:
        y = y + 1
    return y + (%s)
"""
OLD, NEW = "p.stride[1] == 3", "p.ceil_mode and max(p.dilation) > 1"


def certify(folder, condition, *flags, channels=2**20):
    write_adapter(folder / "mine.py", BODY % (channels, condition))
    short = ("--level", "quick", "--max-cases", 250, "--jobs", 1)
    done = poolcert("certify", "mine.py", *short, *flags, cwd=folder)
    return done, stored_result(folder, "mine")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    assert certify(folder, OLD)[0].returncode == 1
    return folder / "poolcert-report"


@pytest.mark.slow
def test_an_old_bug_exits_0_under_another_seed_and_the_verdict_stays_true(tmp_path, baseline):
    shutil.copytree(baseline, tmp_path / "poolcert-report")
    done, result = certify(tmp_path, OLD, "--baseline", "poolcert-report", "--seed", 5)

    assert (done.returncode, result["verdict"]) == (0, "failed")
    assert "0 new, 0 fixed, 1 unchanged" in done.stdout


def test_a_new_bug_beside_it_exits_1(tmp_path, baseline):
    done, result = certify(tmp_path, f"{OLD} or {NEW}", "--baseline", baseline)

    assert done.returncode == 1
    marks = {one["against_baseline"]: one["traits"] for one in result["findings"]}
    assert marks.keys() == {"new", "unchanged"}
    assert "dilated" in marks["new"]


def test_a_fixed_bug_is_named(tmp_path, baseline):
    done, result = certify(tmp_path, "False", "--baseline", baseline)

    assert (done.returncode, result["verdict"]) == (0, "certified")
    assert "0 new, 1 fixed, 0 unchanged" in done.stdout


@pytest.mark.slow
def test_branches_that_are_lost_and_gained(tmp_path):
    body = "sources = None\ndef avg_pool(self, x, p):\n    if p.ceil_mode:\n        pass\n"
    body += "    return reference.avg_pool(x, p)\n"
    narrow = "@classmethod\ndef supports(cls, op, p, *rest): return not p.ceil_mode\n"
    changes = []
    for number, top in enumerate(("", narrow, "")):
        write_adapter(tmp_path / "mine.py", top + body)
        flags = ["--baseline", "poolcert-report"] if number else []
        poolcert("certify", "mine.py", "--level", "quick", "--max-cases", 20, *flags, cwd=tmp_path)
        changes.append(stored_result(tmp_path, "mine")["baseline"])

    assert [(len(one["gained"]), len(one["lost"])) for one in changes[1:]] == [(0, 1), (1, 0)]
    assert "`p.ceil_mode` is true" in changes[1]["lost"][0]


@pytest.mark.parametrize(("name", "words"), [("Other", "no result for other"), ("Mine", "nowhere")])
def test_a_baseline_that_does_not_fit_is_refused(tmp_path, baseline, name, words):
    write_adapter(tmp_path / "mine.py", name=name)
    folder = baseline if name == "Other" else "nowhere"
    done = poolcert_here("certify", "mine.py", "--baseline", folder, "--jobs", 0, cwd=tmp_path)

    assert done.returncode == 2
    assert words in done.stderr
