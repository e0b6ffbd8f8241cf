"""A drawing shows what should have happened and what came back, and guesses nothing."""

from poolcert.conformance import Case
from poolcert.conformance.display.findings import finding_of
from poolcert.conformance.execution.failure import Failure
from poolcert.conformance.execution.judge import Trial
from poolcert.conformance.ops.table import OPS
from poolcert.reports.finding_text import finding_text


def wrong_at(case_id, index, output=0):
    """Return the finding of a kernel that gives 99 for one element."""
    case = Case.from_id(case_id)
    arrays = case.arrays()
    expected = OPS[case.op].expected(arrays, case.p)
    got = [right.answer() for right in expected]
    got[output][index] = 99
    return finding_of(Trial(case, arrays, expected, got, Failure("value", "wrong")))


def test_a_broadcast_has_labelled_rows_and_both_values():
    finding = wrong_at("broadcast_add/float32/2+2x1/literal.0/values=1,2:3,4", (0, 1))

    assert (
        "  operands    of output[0, 1]: the marked cells should give 5, but it is 99\n"
        "              a[1]      1  [2]\n"
        "              b[0, 0]  [3]"
    ) in finding_text(finding)


def test_where_has_a_row_for_its_condition():
    finding = wrong_at("broadcast_where/float32/1+scalar+scalar/literal.0/values=0:1:2", (0,))

    assert finding.drawing.labels == ["condition[0]", "a[]", "b[]"]


def test_the_gradient_of_a_broadcast_is_not_drawn():
    assert wrong_at("broadcast_mul_backward/float32/2x3+3/ramp.0", (2,), output=1).drawing is None


def test_a_gradient_is_drawn_at_the_depth_of_the_wrong_element():
    case_id = "avg_pool_backward/float32/1x1x2x1x1/literal.0/kernel=2,1,1/layout=BCDHW/values=5,6:1"
    drawing = wrong_at(case_id, (0, 0, 1, 0, 0)).drawing

    assert drawing.caption.endswith("at depth 1 (one of the 2 depths that it covers)")
    assert drawing.rows[0][0].text == "6"


def test_a_window_with_no_cell_at_any_depth_is_not_drawn():
    case_id = "avg_pool/float32/1x1x1x1x1/ramp.0/kernel=1/pads=1:0,0:0,0:0/layout=BCDHW"

    assert wrong_at(case_id, (0, 0, 0, 0, 0)).drawing is None
