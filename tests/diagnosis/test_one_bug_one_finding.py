"""Findings are merged by cause and ranked, and say what sets them off."""

from dataclasses import replace

import numpy as np
import pytest
from catalogue import FAULTS
from power.first_failure import certify_here, input_size
from power.grouping import with_both
from support.adapter_files import write_adapter
from support.commands import poolcert_here

from poolcert import reference
from poolcert.backends import Backend
from poolcert.conformance import Case, certify
from poolcert.reference import Profile


def findings(max_cases=500, **members):
    members = {k: staticmethod(one) if callable(one) else one for k, one in members.items()}
    faulty = type("Faulty", (Backend,), members)
    return certify(faulty, level="quick", max_cases=max_cases, jobs=0, no_coverage=True).findings


def off_if(condition, op="avg_pool"):
    def method(x, *rest):
        y = getattr(reference, op)(x, *rest)
        return (
            np.where(np.isfinite(y), y / 2 + 9, 9).astype(y.dtype) if condition(x, rest[-1]) else y
        )

    return method


@pytest.mark.slow
def test_a_bug_in_an_op_and_its_gradient_in_every_dtype_and_rank_is_one_finding():
    def wrong(x, p):
        return max(p.dilation) > 1 and p.ceil_mode

    ops = {op: off_if(wrong, op) for op in ("avg_pool", "avg_pool_backward", "max_pool")}
    (finding,) = findings(900, **ops, dtypes=("float32", "float16"), layouts=("BCW", "BHWC"))

    assert sorted(finding.ops) == sorted(ops)
    assert [Case.from_id(one.case_id).op for one in finding.witnesses] == finding.ops
    assert finding.failing == sum(one.failing for one in finding.witnesses)
    assert finding.known_entry.count("[[deviation]]") >= 3
    assert {"dilated", "ceil_mode"} <= set(finding.title.split())


def test_one_error_from_one_place_is_one_finding_across_unrelated_ops():
    def failing(op):
        def method(x, p):
            if x.shape[-1] > 20:
                raise MemoryError(f"{x.size} elements do not fit")
            return getattr(reference, op)(x, p)

        return method

    (finding,) = findings(max_pool=failing("max_pool"), reshape=failing("reshape"))

    assert finding.title == "raises MemoryError"
    assert {str(own.when) for own in finding.signatures} == {"width >= 21", "last_axis >= 21"}
    assert len(finding.ops) == 2


@pytest.mark.slow
def test_two_bugs_in_one_op_stay_two_and_the_ordinary_one_comes_first():
    rare, common = findings(
        avg_pool=off_if(lambda x, p: p.stride[1] == 3 or np.isnan(x).any()), max_cases=900
    )

    assert (rare.severity, common.severity) == ("ordinary", "extreme")
    assert "stride_w == 3" in rare.conditions
    assert rare.network
    assert not common.network
    assert common.conditions.startswith("with nan")


@pytest.mark.slow
def test_a_bug_that_goes_wrong_in_another_way_is_found_inside_a_trigger():
    def avg_pool(x, p):
        y = reference.avg_pool(x, p)
        if x.shape[1] >= 20 and p.ceil_mode:
            return y * 2
        return np.zeros_like(y) if x.shape[1] >= 2 else y

    zeros, doubled = sorted(findings(900, avg_pool=avg_pool), key=lambda one: -one.failing)

    assert (zeros.shapes[0][1], doubled.shapes[0][1]) == (2, 20)
    assert doubled.params["ceil_mode"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("common", "hidden", "op"),
    [
        ("RunJudgedByItsEnds", "PositionInSixteenBits", "pack_indices"),
        # All cases that meet the second have values below zero, and so meet the first.
        ("UnpoolByAtomicMax", "DecoderPathSkipsAPlane", "max_unpool"),
    ],
)
def test_a_bug_of_large_cases_is_found_among_the_failures_of_another(common, hidden, op):
    found = certify_here(with_both(common, hidden, op), max_cases=1_500).findings
    small, large = sorted(map(input_size, found))

    assert small < 10 < 1_000 < large


@pytest.mark.slow
def test_the_forms_of_one_bug_turn_into_each_other():
    def loses_nan(x, p):
        y = reference.max_pool(x, p)
        return np.where(np.isnan(y) & (max(p.kernel) > 1), 7, y).astype(y.dtype)

    (finding,) = findings(900, max_pool=loses_nan)

    assert "dilat" not in finding.conditions


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "condition", "words"),
    [
        ("lp_pool", lambda x, p: p.norm == 5, "norm == 5"),
        ("strided_slice", lambda x, p: len(p.positions(x.shape)) == 2, "output_length == 2"),
    ],
)
def test_when_can_name_a_norm_and_the_length_of_a_slice(op, condition, words):
    (finding,) = findings(**{op: off_if(condition, op)})

    assert words in finding.conditions


def test_a_fill_value_that_is_cut_to_an_integer_is_not_said_to_be_lost():
    def pad_axes(x, p):
        return reference.pad_axes(x, replace(p, value=float(np.trunc(p.value))))

    (finding,) = findings(pad_axes=pad_axes)

    assert finding.params["value"] % 1
    assert not finding.explanation


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (lambda x, p: x.shape[1] >= 256 and min(p.kernel) > 4, {"channels >= 256", "kernel >= 5"}),
        (
            lambda x, p: p.stride == (1, 1) and x.shape[2] * x.shape[3] % 2,
            {"not stride_above_1", "size % 2 == 1"},
        ),
        (lambda x, p: x.shape[1] % 8 == 0, {"channels % 8 == 0"}),
        (lambda x, p: p.kernel[1] == 5 and x.shape[0] == 1, {"kernel_w == 5", "not batched"}),
    ],
)
def test_when_names_the_real_trigger(condition, words):
    (finding,) = findings(600, avg_pool=off_if(condition))

    assert set(map(str, finding.signatures[0].when.terms)) == words
    assert finding.conditions.startswith("only with ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "when"),
    [
        ("HalfSumStoredBeforeDivision", "float16 and fullest_window >= 4"),  # and NaN may hide it
        ("UnpoolIndexInSixteenBits", "output_cells >= 65537"),  # where hardly any case fails
    ],
)
def test_when_is_not_narrowed_by_luck(fault, when):
    (finding,) = certify_here(FAULTS[fault], level="quick", seed=5).findings

    assert str(finding.signatures[0].when) == when


def test_a_fault_of_rank_1_says_so():
    (finding,) = findings(slice_left=off_if(lambda x, p: x.ndim == 1, "slice_left"))

    assert str(finding.signatures[0].when) in ("rank == 1", "not several_axes")


@pytest.mark.slow
def test_tracing_costs_no_more_calls_than_its_allowance():
    calls = []

    def everywhere(x, p):
        calls.append(p)
        return off_if(lambda x, p: hash((x.shape, p.kernel, p.stride)) % 5 == 0)(x, p)

    findings(300, avg_pool=everywhere)

    assert len(calls) < 300 + 2 * 4_000 * 1.2


FOLLOWS = """
def avg_pool(self, x, p):
    return reference.avg_pool(x, replace(p, profile=OWN))

def max_pool(self, x, p):
    return reference.max_pool(x, replace(p, profile=OWN)) + np.float32(FAULT and p.stride[1] == 4)
"""
TOP = """
from dataclasses import replace
import numpy as np
OWN, FAULT = reference.Profile(overhang="count", nan="ignore"), %s
"""


@pytest.mark.slow
def test_another_convention_gets_the_line_that_declares_it_below_the_headline():
    def counted(x, p):
        return reference.avg_pool(x, replace(p, profile=Profile(overhang="count")))

    (finding,) = findings(avg_pool=counted)

    assert finding.title.startswith("the divisor counts")
    exec(finding.profile, scope := {"Profile": Profile})
    assert findings(avg_pool=counted, profiles=scope["profiles"]) == []


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "left"), [(False, "nothing"), (True, "1 finding")])
def test_detect_profile_prints_the_closest_one_and_what_still_fails(tmp_path, fault, left):
    write_adapter(tmp_path / "mine.py", FOLLOWS, top=TOP % fault)
    flags = "--detect-profile --level quick --max-cases 200 --jobs 0"
    done = poolcert_here("certify", "mine.py", *flags.split(), cwd=tmp_path)

    assert done.returncode == fault
    line = 'profiles = (Profile(overhang="count", nan="ignore"),)'
    assert f"The closest profile, which leaves {left}:\n    {line}\n" in done.stdout
    assert ("first failure: " in done.stderr) == fault


def test_a_setting_at_the_end_of_int64_can_be_a_trigger():
    (finding,) = findings(
        2000, strided_slice=off_if(lambda x, p: p.start == -(2**63), "strided_slice")
    )

    assert finding.params["start"] == -(2**63)


@pytest.mark.slow
def test_a_loss_of_precision_is_one_finding_with_its_overflows():
    def through_float32(x, p):
        with np.errstate(over="ignore"):
            return reference.avg_pool(x.astype(np.float32), p).astype(x.dtype)

    (finding,) = findings(200, avg_pool=through_float32, dtypes=("float64",))

    assert finding.title.startswith("precision is lost")
