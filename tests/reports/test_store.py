import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.sample_results import certified_result, failed_result, hostile_result

from poolcert.reports.layout import MANIFEST, folder_name
from poolcert.reports.pages import write_site
from poolcert.reports.store import ReportError, check_out_dir, read_results, write_result

# The keys that every version writes, and nothing else.
FIXED_KEYS = {
    "format": 1,
    "backend": "mine",
    "verdict": "failed",
    "counts": {"passed": 0, "failed": 1, "unsupported": 0, "known": 0},
    "findings": [
        {
            "op": "avg_pool",
            "kind": "value",
            "case_id": "a",
            "shapes": [[1, 1, 1, 3]],
            "params": {},
            "traits": ["overhang"],
            "explanation": "",
            "reproducer": "findings/1.py",
        }
    ],
    "coverage": [
        {
            "path": "mine.py",
            "lines": [{"line": 12, "count": 40, "branches": [{"count": 3}, {"count": 0}]}],
        }
    ],
}


def files_under(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def put(path, text="the user's"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_result_reads_back_from_its_file_its_folder_and_the_report(tmp_path):
    result = failed_result()
    path = write_result(result, tmp_path)
    assert path == tmp_path / "mine" / "result.json"
    assert (path.parent / "findings/1.py").read_text() == result.findings[0].script
    for place in (path, path.parent, tmp_path):
        assert read_results(place) == [result]


@pytest.mark.parametrize("extra", [{}, {"from_the_future": {"a": 1}}])
def test_the_fixed_keys_are_enough_for_a_site(tmp_path, extra):
    results = read_results(put(tmp_path / "result.json", json.dumps(FIXED_KEYS | extra)))
    write_site(results, tmp_path / "site")
    (page,) = (tmp_path / "site/mine/source").iterdir()
    assert "Branch 1 taken 3 times" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": 2, "backend": {}}', "upgrade poolcert"),
        (b'{"format": 1, "backend": "mi', "not a poolcert result"),
        (b'{"backend": "\xff", "verdict": "failed"}', "not a poolcert result"),
        (b'{"backend": "mine", "verdict": "fine"}', "verdict"),
        (b"[]", "not a poolcert result"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content, message):
    path = tmp_path / "result.json"
    path.write_bytes(content)
    with pytest.raises(ReportError, match=message) as raised:
        read_results(tmp_path)
    assert str(path) in str(raised.value)


def test_a_missing_result_is_an_error(tmp_path):
    with pytest.raises(ReportError, match="holds no result"):
        read_results(tmp_path)
    with pytest.raises(ReportError, match="cannot read"):
        read_results(tmp_path / "missing")


def test_parameters_that_json_lacks_are_kept(tmp_path):
    result = failed_result()
    result.findings[0].params.clear()
    result.findings[0].params.update(norm=float("inf"), size=np.int64(3))
    (stored,) = read_results(write_result(result, tmp_path))
    assert stored.findings[0].params == {"norm": "inf", "size": 3}


def test_a_second_run_removes_only_what_the_first_wrote(tmp_path):
    write_site([failed_result(findings=2), certified_result("other")], tmp_path)
    others = files_under(tmp_path / "other")
    put(tmp_path / "mine/findings/notes.txt")
    write_result(certified_result("mine"), tmp_path)
    assert files_under(tmp_path / "mine") == {"result.json", MANIFEST, "findings/notes.txt"}
    assert files_under(tmp_path / "other") == others


@pytest.mark.parametrize(
    "name", ["index.html", MANIFEST, "mine", "mine/result.json", "mine/findings/1.py"]
)
def test_a_users_file_is_never_overwritten(tmp_path, name):
    path = put(tmp_path / name)
    with pytest.raises(ReportError) as raised:
        check_out_dir(tmp_path, ["mine"])
    assert str(path) in str(raised.value)
    with pytest.raises(ReportError):
        write_site([failed_result()], tmp_path)
    assert files_under(tmp_path) == {name}
    assert path.read_text() == "the user's"


def test_the_check_accepts_an_earlier_report_and_leaves_no_trace(tmp_path):
    check_out_dir(tmp_path / "new/report", ["mine"])
    assert not list(tmp_path.iterdir())
    write_site([failed_result()], tmp_path)
    check_out_dir(tmp_path, ["mine"])
    with pytest.raises(ReportError, match="one backend's folder"):
        check_out_dir(tmp_path / "mine", ["other"])


def test_a_folder_that_cannot_be_written_is_refused(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):  # permissions would not stop root
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(ReportError, match="Permission denied"):
        check_out_dir(tmp_path, ["mine"])


def test_two_backends_cannot_share_a_folder(tmp_path):
    with pytest.raises(ReportError, match="two backends"):
        check_out_dir(tmp_path, ["mine", "Mine"])


def test_an_interrupted_write_keeps_the_last_result(tmp_path, monkeypatch):
    write_result(certified_result("mine"), tmp_path)
    write_bytes = Path.write_bytes

    def interrupt(path, content):
        write_bytes(path, content[:9] if b"verdict" in content else content)
        if b"verdict" in content:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_result(failed_result(), tmp_path)
    assert read_results(tmp_path) == [certified_result("mine")]
    write_result(certified_result("mine"), tmp_path)
    assert files_under(tmp_path / "mine") == {"result.json", MANIFEST}


def test_any_name_gets_a_folder_of_its_own_inside_the_report(tmp_path):
    names = ["..", ".", "", "../up", "a/b", "a\\b", "a_b", "index.html", "CON", "é", "x" * 300]
    results = [certified_result(name) for name in names]
    write_site([*results, hostile_result()], tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len(read_results(tmp_path / "out")) == len(names) + 1
    assert folder_name("my-kernel_v1.2") == "my-kernel_v1.2"


@pytest.mark.parametrize("reproducer", ["../1.py", "{outside}/1.py", "link/1.py", MANIFEST])
def test_a_script_stays_in_its_folder(tmp_path, reproducer):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/link").symlink_to(tmp_path)
    result = failed_result()
    result.findings = [replace(result.findings[0], reproducer=reproducer.format(outside=tmp_path))]
    with pytest.raises(ReportError, match="not a file inside"):
        write_result(result, tmp_path)
    assert not (tmp_path / "1.py").exists()


def test_a_manifest_cannot_remove_files_outside_its_folder(tmp_path):
    kept = put(tmp_path / "kept.txt")
    listed = {"written_by_poolcert": ["../kept.txt", str(kept)]}
    put(tmp_path / "mine" / MANIFEST, json.dumps(listed))
    write_result(failed_result(), tmp_path)
    assert kept.exists()
