"""Many failures become one finding for each cause, which says when, where and why."""

from dataclasses import replace

import numpy as np
import pytest
from catalogue import FAULTS
from power.first_failure import first_failure
from support.adapter_files import write_adapter

from poolcert import reference
from poolcert.backends import Backend
from poolcert.conformance import Case, certify
from poolcert.conformance.diagnosis import tracing
from poolcert.conformance.diagnosis.explanations import fitting
from poolcert.conformance.execution.guarded_memory import Arena
from poolcert.conformance.execution.judge import judge
from poolcert.reports.condition import Condition


def findings(method, op="avg_pool", max_cases=600, **attributes):
    faulty = type("Faulty", (Backend,), {op: staticmethod(method), **attributes})
    return certify(faulty, level="quick", max_cases=max_cases, jobs=0).findings


def overhang_counted(x, p):
    return reference.avg_pool(x, replace(p, profile=replace(p.profile, overhang="count")))


def swapped_dilation(x, p):
    return reference.avg_pool(x, replace(p, dilation=p.dilation[::-1]))


def zero_padding(x, p):
    padded = np.pad(x, [(0, 0), (0, 0), *np.maximum(p.pads, 0)])
    rest = replace(p, pads=np.minimum(p.pads, 0), auto_pad=None)
    return reference.max_pool(padded, rest)


def overwritten(x, dy, p):
    dx = np.zeros_like(x)
    dx[(slice(None),) * (p.axis % x.ndim) + (np.array(p.indices, int),)] = dy
    return dx


def last_tie(x, p):
    return reference.max_pool_indices(x, replace(p, profile=reference.Profile(ties="last")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "method", "words"),
    [
        ("avg_pool", overhang_counted, 'matches overhang="count", as in the genix profile'),
        ("max_pool", lambda x, p: np.maximum(reference.max_pool(x, p), 0), "started at zero"),
        ("max_pool_indices", last_tie, 'ties="last"'),
        ("pack_indices_backward", overwritten, "gradient is overwritten"),
    ],
)
def test_one_cause_is_one_small_explained_finding(op, method, words):
    (finding,) = findings(method, op)

    assert words in finding.explanation
    assert np.prod(finding.shapes[0]) <= 4
    assert finding.failing > 20
    assert all(float(text).is_integer() for text in finding.arrays[0].values)
    assert Case.from_id(finding.case_id).id == finding.case_id


@pytest.mark.parametrize(("terms", "blamed"), [(2_000, True), (20_000, False)])
def test_precision_is_not_blamed_where_any_error_would_fit_it(terms, blamed):
    class Short(Backend):
        def sum_axes(self, x, p):
            return x[:-99].sum(keepdims=True).reshape(p.output_shape(x.shape))

    case = Case.of("sum_axes", np.ones(terms, np.float32), p=reference.Reduce(0))

    keys = fitting(judge(Short(), case, Arena(guard_pages=False)), ["low_precision"])
    assert keys == ["low_precision"] * blamed


@pytest.mark.parametrize(("answer", "blamed"), [(1, False), (0, True)])
def test_a_starting_value_is_blamed_for_a_lost_nan_only_if_it_shows(answer, blamed):
    class Constant(Backend):
        def max_pool(self, x, p):
            return np.full((1, 1, 1, 1), answer, x.dtype)

    case = Case.of("max_pool", np.float32([[[[2, np.nan, 1]]]]), p=reference.Pool((1, 3)))

    keys = fitting(judge(Constant(), case, Arena(guard_pages=False)), ["from_0", "from_tiny"])
    assert keys == ["from_0"] * blamed


@pytest.mark.slow
def test_padding_read_as_zero_is_named():
    floor_mode = classmethod(lambda cls, op, p, shapes, dtype: not p.ceil_mode)
    (finding,) = findings(zero_padding, "max_pool", supports=floor_mode)

    assert "read as zero" in finding.explanation
    assert "padded" in finding.conditions


@pytest.mark.slow
def test_swapped_axes_are_named_whatever_kind_of_failure_they_cause():
    def wrong_only_in_shape(x, p):
        swapped, right = swapped_dilation(x, p), reference.avg_pool(x, p)
        return right if swapped.shape == right.shape else swapped

    explained = {one.kind: one.explanation for one in findings(wrong_only_in_shape)}

    assert "H and W are swapped in dilation" in explained["shape"]


@pytest.mark.slow
def test_a_fault_that_fits_no_explanation_gets_none():
    (finding,) = findings(lambda x, p: reference.avg_pool(x, p) * np.float32(1 + p.ceil_mode / 7))

    assert finding.explanation == ""
    assert finding.conditions.startswith("only with ceil_mode")


@pytest.mark.slow
def test_the_conditions_name_the_layouts_that_never_fail():
    def method(x, p):
        return (
            reference.avg_pool(x, replace(p, profile="canonical"))
            if p.layout == "BCHW"
            else overhang_counted(x, p)
        )

    (finding,) = findings(method, layouts=("BCHW", "BHWC", "BWHC"), max_cases=1000)

    assert "overhang" in finding.conditions
    assert "not BCHW" in finding.conditions or "(BHWC or BWHC)" in finding.conditions
    assert "divisor" in finding.title
    assert not finding.profile
    assert [tile.kind for tile in finding.drawing.rows[-1]].count("overhang") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "common",
    [overhang_counted, lambda x, p: reference.avg_pool(x, p) + np.float32(max(p.dilation) > 1)],
)
def test_a_common_fault_does_not_hide_a_rare_one(common):
    def method(x, p):
        y = common(x, p)
        y[:, 32:] = 0
        return y

    first, second = findings(method, max_cases=1000)

    assert first.failing > second.failing
    assert first.shapes[0][1] == 1
    assert second.shapes == [[1, 33, 1, 1]]


@pytest.mark.slow
def test_a_second_fault_does_not_erase_the_conditions_of_the_first():
    def method(x, p):
        return reference.pack_indices(x, p) + np.float32(p.axis < 0 or len(p.indices) == 7)

    first, *others = findings(method, "pack_indices")

    assert first.conditions.startswith("with negative_axis;")
    assert "negative_axis" in first.known_entry
    assert [len(other.params["indices"]) for other in others] == [7]


@pytest.mark.slow
def test_a_term_that_only_borders_on_another_bug_is_not_printed():
    def two_bugs(x, p):
        """It starts at the lowest finite number, and a NaN erases the maximum so far."""
        y = np.full(p.output_shape(x.shape), np.finfo(np.float32).min)
        (axis,) = p.axes(x.shape)
        for taps in axis.taps().T:
            cells = x[..., np.maximum(taps, 0)]
            y = np.where((taps < 0) | (cells < y), y, cells)
        return y

    def supports(op, p, shapes, dtype):
        return p.dilation == (1,) and min(p.pads[0]) >= 0 and shapes[0][2] > 0

    found = findings(two_bugs, "max_pool", 200, layouts=("BCW",), supports=staticmethod(supports))
    (lost_nan,) = (finding for finding in found if "NaN" in finding.title)
    assert "output" not in lost_nan.conditions


def test_a_finding_names_the_branch_that_only_its_cases_take(tmp_path):
    body = """
    sources = None

    def avg_pool(self, x, p):
        y = reference.avg_pool(x, p)
        if p.ceil_mode:
            y = y.copy()
        if p.kernel[1] == 3:
            if p.stride[1] == 2:
                y = y + 1
        return y
    """
    path = write_adapter(tmp_path / "mine.py", body)
    (finding,) = certify(path, level="quick", max_cases=400, jobs=1).findings

    line = path.read_text().splitlines().index("            if p.stride[1] == 2:") + 1
    assert finding.suspect.startswith(f"mine.py, line {line}: `p.stride[1] == 2` is true in all")


@pytest.mark.slow
def test_a_common_bug_that_is_explained_is_traced_once(monkeypatch):
    # As when there are too many failures to examine, and the trigger covers only some.
    monkeypatch.setattr(tracing, "_MOST_EXAMINED", 10)
    monkeypatch.setattr(tracing, "learn", lambda *evidence: Condition.parse("taps <= 2"))

    def from_zero(x, p):
        return np.maximum(reference.max_pool(x, p), 0)

    (finding,) = findings(from_zero, "max_pool")
    assert finding.failing > 200
    assert finding.known_entry.count("[[deviation]]") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [("MeanTruncates", "the mean is truncated"), ("NegativeHalvesRoundUp", 'rounding="up"')],
)
def test_a_wrong_rounding_is_explained(name, words):
    (finding,) = first_failure(FAULTS[name], "quick", max_cases=200).findings
    assert words in finding.explanation


@pytest.mark.slow
def test_a_branch_that_most_passing_cases_take_too_is_not_named(tmp_path):
    body = """
    sources = None

    def avg_pool(self, x, p):
        y = reference.avg_pool(x, p)
        if x.size > 4:
            y = y + (x.shape[1] > 1)
        return y
    """
    path = write_adapter(tmp_path / "mine.py", body)
    (finding,) = certify(path, level="quick", max_cases=300, jobs=1).findings

    assert finding.suspect == ""


@pytest.mark.slow
def test_a_profile_that_mends_only_the_shrunk_case_is_not_offered():
    def nan_resets(x, p):
        return reference.max_pool(
            np.where(np.isnan(x).any(), np.minimum(np.nan_to_num(x), 1), x), p
        )

    found = findings(nan_resets, "max_pool", max_cases=300)

    assert found
    assert [finding.profile for finding in found if finding.profile] == []


def test_two_exceptions_are_two_findings_each_with_its_line():
    def method(x, p):
        if sum(x.shape[2:]) % 3 == 0:
            raise IndexError
        if sum(x.shape[2:]) % 3 == 1:
            raise IndexError
        return reference.avg_pool(x, p)

    first, second = findings(method, max_cases=100)

    assert first.suspect != second.suspect
    assert "test_findings.py, line" in first.suspect


def test_the_headline_says_what_is_wrong_and_where():
    def method(x, p):
        y = reference.avg_pool(x, p)
        y[:, 8:] = 0
        return y

    (finding,) = findings(method, max_cases=300)

    assert finding.title == "outputs are 0 (never in the first 8 channels) when channels >= 9"
    assert Case.from_id(finding.network_case).shapes[0][1] > 8


def test_a_refusal_by_assert_prints_the_flag_that_leaves_it_out():
    def add(a, b, p):
        assert a.shape == b.shape
        return a + b

    (finding,) = findings(add, "broadcast_add", max_cases=100)

    assert finding.scope_flags == "--only same_shapes"
