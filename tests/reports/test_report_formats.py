import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from coverage import CoverageData
from support.sample_results import KERNEL, certified_result, failed_result, hostile_result

from poolcert.reports.badge import badge
from poolcert.reports.junit import junit
from poolcert.reports.pages import write_site
from poolcert.reports.record import Line, Result, SourceFile


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/kernel.py").write_text(KERNEL)
    write_site([failed_result()], "out")
    return tmp_path / "out/mine"


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_lcov_holds_the_counts(report):
    records = set((report / "lcov.info").read_text().splitlines())
    assert {"SF:src/kernel.py", "DA:5,54", "DA:6,0", "BRDA:5,0,0,0", "BRDA:5,0,1,54"} <= records
    assert "DA:8,0" not in records


@pytest.mark.needs("genhtml")
def test_genhtml_reads_the_lcov_file(report):
    summary = output_of("genhtml", "--branch-coverage", "-o", "lcov", report / "lcov.info")
    assert "(5 of 7 lines)" in summary
    assert "(3 of 4 branches)" in summary


def test_coverage_py_reads_the_data_file(report):
    command = [sys.executable, "-m", "coverage"]
    data = f"--data-file={report / 'python.coverage'}", f"--rcfile={report / 'coveragerc'}"
    assert "71%" in output_of(*command, "report", *data)
    files = json.loads(output_of(*command, "json", *data, "-q", "-o", "-"))["files"]
    assert files["src/kernel.py"]["missing_lines"] == [6, 14]


def test_the_data_file_counts_decorators_and_skips_code_without_a_file(tmp_path):
    text, location = "@compiled\ndef kernel():\n    pass\n", str(tmp_path.resolve() / "a.py")
    sources = [
        SourceFile("a.py", [Line(2, 1), Line(3, 0)], text=text, location=location),
        SourceFile("<cell>", [Line(1, 1)]),
    ]
    write_site([certified_result(coverage=sources)], tmp_path)
    data = CoverageData(tmp_path / "good/python.coverage")
    data.read()
    assert {file: sorted(data.lines(file)) for file in data.measured_files()} == {location: [1, 2]}


def test_the_data_file_does_not_miss_methods_that_no_case_runs(tmp_path):
    text = (
        "class A(B):\n @classmethod\n def supports(cls):\n  return 1\n def f(self):\n  return 2\n"
    )
    location = str(tmp_path.resolve() / "a.py")
    source = SourceFile("a.py", [Line(1, 1), Line(5, 1), Line(6, 0)], text=text, location=location)
    write_site([certified_result(coverage=[source])], tmp_path)
    data = CoverageData(tmp_path / "good/python.coverage")
    data.read()
    assert sorted(data.lines(location)) == [1, 2, 3, 4, 5]


def test_cobertura_holds_the_counts(report):
    root = ElementTree.parse(report / "cobertura.xml").getroot()
    assert (root.get("branch-rate"), root.get("lines-valid")) == ("0.75", "7")
    line = root.find(".//class[@filename='src/kernel.py']//line[@number='5']")
    assert (line.get("hits"), line.get("condition-coverage")) == ("54", "50% (1/2)")


def test_unmeasured_code_gets_no_coverage_files(tmp_path):
    write_site([certified_result(coverage=[SourceFile("a.py", unmeasured="Triton")])], tmp_path)
    names = {path.name for path in (tmp_path / "good").iterdir()}
    assert not names & {"lcov.info", "cobertura.xml", "python.coverage"}


@pytest.mark.parametrize(
    ("result", "tests", "failures", "errors"),
    [
        (certified_result(), "2", "0", "0"),
        (failed_result(), "3", "2", "0"),
        (Result("mine", "failed", reasons=["coverage is below 90%"]), "1", "1", "0"),
        (Result("gl", "incomplete", reasons=["no EGL"]), "1", "0", "1"),
    ],
)
def test_junit_is_green_only_when_certified(result, tests, failures, errors):
    suite = ElementTree.fromstring(junit(result)).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == [tests, failures, errors]


def test_the_badge_shows_the_level_and_the_filters():
    svg = ElementTree.fromstring(badge(certified_result(level="quick", filters={"op": ["index"]})))
    assert "certified · quick · 1 op · op: index" in svg.itertext()


def test_a_users_text_stays_text_in_xml_and_svg(tmp_path):
    write_site([hostile_result()], tmp_path)
    paths = [*tmp_path.glob("*/*.xml"), *tmp_path.glob("*/*.svg")]
    assert len(paths) == 3
    for path in paths:
        root = ElementTree.parse(path).getroot()
        assert not [element for element in root.iter() if element.tag.endswith("script")]
