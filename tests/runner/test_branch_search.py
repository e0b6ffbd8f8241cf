"""The search reaches branches that no sampled case does, and what it finds there is judged."""

import pytest
from support.adapter_files import write_adapter
from support.guarded_kernels import certify_guarded

from poolcert.conformance import Case, certify
from poolcert.reports.totals import branch_totals

# The search gets a fifth, so far less than at `standard`.
BUDGET = {"level": "standard", "max_cases": 1200, "skip": "huge", "jobs": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "language",
    [
        "python",
        pytest.param("numba", marks=pytest.mark.needs("numba")),
        pytest.param("glsl", marks=pytest.mark.gl),
        pytest.param("c", marks=pytest.mark.needs("gcc")),
    ],
)
def test_rare_conditions_are_reached_and_judged(tmp_path, language):
    result = certify_guarded(language, tmp_path, **BUDGET)

    totals = branch_totals(result)
    assert totals.taken == totals.total >= 14
    assert result.counts.judged == 1200
    found = [Case.from_id(finding.case_id) for finding in result.findings]
    assert any(case.shapes[0][3] == 53 and case.p.stride[1] == 4 for case in found)
    assert any(case.shapes[0][0] == 11 and case.p.pads[1][0] == 7 for case in found)
    assert any(case.shapes[0][1] % 19 == 18 for case in found)


def test_the_matrix_alone_misses_some(tmp_path):
    totals = branch_totals(certify_guarded("python", tmp_path, **BUDGET, search=False))

    assert totals.taken < totals.total


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "fault", "kind"),
    [
        ("x.shape[2] * x.shape[3] == 37 * 53", "y = y + 1", "value"),
        ("p.kernel == (11, 13)", "os.abort()", "crash"),
    ],
)
def test_products_tuples_and_crashes_are_found(tmp_path, condition, fault, kind):
    body = f"""
    sources = None

    def avg_pool(self, x, p):
        y = reference.avg_pool(x, p)
        if {condition}:
            {fault}
        return y
    """
    result = certify(write_adapter(tmp_path / "mine.py", body), level="quick", jobs=1)

    assert {finding.kind for finding in result.findings} == {kind}
