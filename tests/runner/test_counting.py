"""Counting stops only when more cases could change nothing but the counts."""

from unittest.mock import Mock

from poolcert.conformance import certify
from poolcert.conformance.planning.deadlines import OutOfTime
from poolcert.conformance.runner import engine
from poolcert.conformance.runner.coverage_run import RARE, CoverageRun
from poolcert.reports.coverage_claims import notes
from poolcert.reports.pages import write_site

ADAPTER = """
from poolcert import reference
from poolcert.backends import Backend

class Mine(Backend):
    def avg_pool(self, x, p):
        return reference.avg_pool(x.copy() if {condition} else x, p)
"""
# Only the ladder has this stride. One call takes both branches of the loop's `if` twenty times.
RARE_PATH = """
from poolcert import reference
from poolcert.backends import Backend

def tuned(x, p):
    for turn in range(40):  # pragma: no branch
        x = x.copy() if turn % 2 else x
    return reference.max_pool(x, p)

class Mine(Backend):
    def max_pool(self, x, p):
        return {257: tuned}.get(p.stride[1], reference.max_pool)(x, p)
"""


def certified(folder, condition, jobs=1):
    (adapter := folder / "mine.py").write_text(ADAPTER.format(condition=condition))
    result = certify(adapter, level="quick", jobs=jobs)
    assert result.verdict == "certified"
    (line,) = (line for line in result.coverage[0].lines if line.branches)
    return result, line


def test_the_counts_are_exact_for_the_cases_that_they_claim(tmp_path):
    result, line = certified(tmp_path, "p.ceil_mode")
    assert 0 < result.uncounted == result.counts.judged - line.count
    assert certified(tmp_path, "p.ceil_mode", jobs=2)[1] == line

    page = write_site([result], tmp_path / "out").parent / "mine/index.html"
    assert " ".join(notes(result)).capitalize() in page.read_text()


def test_a_path_that_one_large_case_takes_often_gets_more_cases(tmp_path):
    (adapter := tmp_path / "mine.py").write_text(RARE_PATH)
    (file,) = certify(adapter, level="quick", jobs=1).coverage
    assert next(function.calls for function in file.functions if function.name == "tuned") >= RARE


def test_counts_that_the_time_cut_short_do_not_fail_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_FOR_NEEDED_COUNTS", (0, 1))
    (adapter := tmp_path / "mine.py").write_text(ADAPTER.format(condition="p.ceil_mode"))
    result = certify(adapter, level="quick", jobs=1, time=600, fail_under=50)
    assert result.verdict == "incomplete"
    assert result.late_for_counting == result.counts.passed
    assert result.coverage[0].unmeasured.endswith("the time ran out")


def test_a_search_that_the_time_cut_short_does_not_fail_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_FOR_THE_SEARCH", 0)
    (adapter := tmp_path / "mine.py").write_text(ADAPTER.format(condition="x.ndim > 9"))
    result = certify(adapter, level="quick", jobs=1, time=600, fail_under=100)
    assert (result.verdict, result.is_cut_by_time) == ("incomplete", True)


def test_running_out_of_time_after_judging_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(CoverageRun, "unexplained", Mock(side_effect=OutOfTime))
    (adapter := tmp_path / "mine.py").write_text(ADAPTER.format(condition="p.ceil_mode"))
    result = certify(adapter, level="quick", max_cases=100, jobs=1)
    assert (result.verdict, result.is_cut_by_time, result.ops_passed) == ("incomplete", True, 0)


def test_a_rare_branch_of_one_op_does_not_have_every_other_op_counted(tmp_path):
    other_op = "\n    def max_pool(self, x, p):\n        return reference.max_pool(x, p)\n"
    (adapter := tmp_path / "mine.py").write_text(
        ADAPTER.format(condition="x.shape[0] == 0") + other_op
    )
    result = certify(adapter, level="quick", jobs=1)
    (line,) = (line for line in result.coverage[0].lines if line.branches)

    assert 0 < min(branch.count for branch in line.branches) < RARE
    assert result.uncounted > 0.5 * result.ops[1].counts.judged


def test_every_case_is_counted_while_a_branch_is_untaken(tmp_path):
    result, line = certified(tmp_path, "x.ndim > 9")
    assert (result.uncounted, line.count) == (0, result.counts.judged)
