import io
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from rich.console import Console
from support.sample_results import (
    CASE_ID,
    ceil_finding,
    certified_result,
    failed_result,
    hostile_result,
)

from poolcert.reports.claims import op_verdict, replay_command
from poolcert.reports.condition import Condition
from poolcert.reports.coverage_claims import coverage_claim
from poolcert.reports.finding_text import finding_text
from poolcert.reports.planes import planes
from poolcert.reports.record import (
    Branch,
    Counts,
    Finding,
    Line,
    OpResult,
    Shown,
    Signature,
    SourceFile,
    Symptom,
)
from poolcert.reports.terminal import print_result
from poolcert.reports.totals import branch_totals

FULL = SourceFile("a.py", [Line(1, 2, [Branch(1), Branch(1)])])
BINARY = SourceFile("b.cu", unmeasured="CUDA cannot be instrumented")


def printed(result, width=40):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    print_result(result, console, "out")
    return console.file.getvalue()


def test_a_finding_shows_the_numbers_and_draws_the_window():
    text = finding_text(ceil_finding())
    assert text.startswith("avg_pool (value): y[0, 0, 0, 1] is 2.25, but should be 4.5\n")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {"1 2 3", "3 4.5*", "3 2.25*", ". 1 2 [3] [~]", "script findings/1.py"} <= set(lines)
    assert {"when only with ceil_mode and overhang", "[[deviation]]"} <= set(lines)


def test_a_finding_says_what_to_run_before_it_shows_the_arrays():
    labels = [line.split()[0] for line in finding_text(ceil_finding()).splitlines()[2:] if line]
    assert labels.index("input") < labels.index("when") < labels.index("replay") < labels.index("x")


def test_the_names_in_a_condition_are_explained():
    signature = Signature("avg_pool", Condition.parse("ceil_mode and overhang"), Symptom(), CASE_ID)
    result = replace(certified_result(), meanings={"overhang": "past the end", "gaps": "unread"})
    text = finding_text(replace(ceil_finding(), signatures=[signature]), result=result)
    assert "overhang: past the end" in text
    assert "unread" not in text


def test_a_known_file_is_offered_only_if_it_has_the_finding():
    written, given = certified_result(), replace(certified_result(), known_as_given="# mine")
    assert "--known out/known.toml" in finding_text(ceil_finding(), "out", written)
    assert "known.toml" not in finding_text(ceil_finding(), "out", given)
    assert "[[deviation]]" in finding_text(ceil_finding(), "out", given)


def test_empty_parts_of_a_finding_are_left_out():
    text = finding_text(Finding("max_pool", "crash", "id", [[1, 2]], {}, []))
    assert text == "max_pool (crash)\n\n  input       (1, 2)\n  case        id"


def test_the_text_of_a_finding_needs_no_library():
    code = (
        "import sys, poolcert.reports.finding_text\n"
        "assert not {'numpy', 'rich', 'jinja2', 'pygments'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([], {"": ["a"]}),
        ([1, 3, 1], {"": ["abc"]}),
        ([1, 2, 3, 1], {"": ["abc", "def"]}),
        ([2, 1, 2, 2], {"[0, 0, :, :]": ["ab", "cd"], "[1, 0, :, :]": ["ef", "gh"]}),
        ([2, 0], {}),
    ],
)
def test_an_array_is_cut_into_planes(shape, expected):
    values = [letter for rows in expected.values() for row in rows for letter in row]
    assert expected == {
        plane.label: ["".join(element.text for element in row) for row in plane.rows]
        for plane in planes(Shown("x", shape, values))
    }


def test_the_terminal_keeps_commands_whole_and_shortens_later_findings():
    text = printed(failed_result(findings=5))
    scope = (
        "1 of 2 ops passed; dtype: float32; 1 known deviation; narrowed by supports and refusals"
    )
    assert text.startswith(f"mine: failed (quick; {scope})")
    assert text.count(f"poolcert replay mine.py {CASE_ID}\n") == 3
    assert "out/mine/findings/1.py" in text
    assert "Finding 5 of 5: avg_pool (value)" in text


def test_a_users_text_is_not_markup_and_cannot_drive_the_terminal():
    text = printed(hostile_result())
    assert "[/red]" in text
    assert r"\x1b[31m" in text
    assert text.replace("\n", "").isprintable()


def test_excluded_branches_stand_beside_the_figure():
    lines = [Line(1, 2, [Branch(2)], waived=1), Line(2, 0, excluded=True)]
    result = certified_result(coverage=[SourceFile("a.py", lines)])
    assert coverage_claim(result) == "100% of branches, 1 line and 1 branch excluded"


def test_totals_leave_out_excluded_lines():
    totals = branch_totals(failed_result())
    assert (totals.taken, totals.total, totals.percent) == (3, 4, 75)
    assert (totals.lines_run, totals.lines, totals.excluded) == (5, 7, 2)


@pytest.mark.parametrize(
    ("sources", "adapter_only", "claim", "unmeasured"),
    [
        ([FULL], None, "100% of branches", False),
        ([FULL], "a wheel", "100% of branches, adapter only", True),
        ([FULL, BINARY], None, "100% of branches, 1 file not measured", True),
        ([FULL, SourceFile("b", [Line(1, 0)])], None, "100% of branches, 1 line not run", False),
        ([SourceFile("a", [Line(1, 1)])], None, "no branches, 100% of lines", False),
        ([BINARY], None, "not measured", True),
        ([], None, "not measured", True),
    ],
)
def test_coverage_is_claimed_with_its_limits(sources, adapter_only, claim, unmeasured):
    result = certified_result(coverage=sources, adapter_only=adapter_only)
    assert coverage_claim(result) == claim
    assert branch_totals(result).unmeasured == unmeasured


def test_coverage_is_never_rounded_up():
    source = SourceFile("a.py", [Line(1, 1, [Branch(0)] + [Branch(1)] * 99_999)])
    assert coverage_claim(certified_result(coverage=[source])) == "99.9% of branches"


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        (Counts(passed=2, unsupported=1), "passed"),
        (Counts(passed=2, known=1), "known"),
        (Counts(passed=2, failed=1), "failed"),
        (Counts(passed=1, unsupported=2), "incomplete"),
        (Counts(), "incomplete"),
    ],
)
def test_an_op_passes_only_on_cases_that_were_judged(counts, verdict):
    assert op_verdict(certified_result(), OpResult("avg_pool", counts)) == verdict


def test_a_replay_command_survives_the_shell():
    result = failed_result()
    words = shlex.split(replay_command(result.spec, result.options, "a;b (c)"))
    assert words == ["poolcert", "replay", "mine.py", "a;b (c)", "--set", "device=cpu 0"]
