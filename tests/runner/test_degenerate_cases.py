"""An empty batch may be refused, but not answered wrongly, and may not harm the next call."""

import pytest
from support.adapter_files import write_adapter
from support.misbehaving import adapter, certified


def test_a_clean_refusal_is_allowed_and_shown(tmp_path):
    path = adapter(tmp_path, "raise ValueError('empty')", "not x.size")
    result = certified(path, out=tmp_path / "out")

    assert (result.verdict, result.narrowed_by) == ("certified", ["refusals"])
    assert "ValueError on an empty input" in (tmp_path / "out" / "mine" / "index.html").read_text()


def test_a_supports_that_never_expected_them_is_no_error(tmp_path):
    body = "@classmethod\ndef supports(cls, op, p, shapes, dtype): return 1 / shapes[0][1] > 0"

    assert certified(write_adapter(tmp_path / "mine.py", body)).verdict == "certified"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "kind"),
    [("os.abort()", "crash"), ("return y.ravel()", "shape"), ("outside(y, 0).value = 1", "memory")],
)
def test_a_crash_or_a_wrong_answer_is_a_finding(tmp_path, statement, kind):
    (finding,) = certified(adapter(tmp_path, statement, "not len(x)")).findings

    assert (finding.kind, finding.shapes[0][0]) == (kind, 0)
