"""Conditions: their text, their meaning, and their use for the scope of a run."""

import json
import random

import numpy as np
import pytest
from catalogue import scopes

from poolcert import reference
from poolcert.backends import Backend
from poolcert.backends.discovery import LoadError
from poolcert.conformance import Case, certify, conformance_tests
from poolcert.conformance.cli import main
from poolcert.conformance.generators.family import Dice
from poolcert.conformance.ops.conditions import Table, meets
from poolcert.conformance.ops.traits import value_traits
from poolcert.conformance.planning.declaration import Filters, everything, filtered
from poolcert.conformance.planning.left_out import left_out
from poolcert.conformance.planning.sampler import Sampler, find_anchors
from poolcert.conformance.planning.scope import Scope
from poolcert.reports import not_tested
from poolcert.reports.badge import badge
from poolcert.reports.condition import Compares, Condition, Has, Lacks, Parameter
from poolcert.reports.record import OpResult, Result
from poolcert.reports.store import read_results

SHORT = {"level": "quick", "max_cases": 40, "jobs": 0, "no_coverage": True}


class Average(Backend):
    dtypes = ("float32", "float16")
    layouts = ("BCHW", "BHWC")

    def avg_pool(self, x, p):
        return reference.avg_pool(x, p)


def test_a_condition_reads_back_from_its_text():
    chance = random.Random(0)
    traits = ["padded", "2d", "BHWC", "nothing", "order"]
    relations = ["==", "!=", "<", "<=", ">", ">="]

    def term():
        other = chance.choice([-3, 0, 512, "stride"])
        value = chance.choice([2, 1.5, [2, 3], "edge", None, True])
        return chance.choice(
            [
                Has(tuple(chance.sample(traits, chance.randint(1, 3)))),
                Lacks(chance.choice(traits)),
                Compares("kernel", chance.choice(relations), other, chance.choice([0, 8])),
                Parameter.of("mode", chance.choice(relations[:2]), value),
            ]
        )

    for _ in range(300):
        condition = Condition.of(term() for _ in range(chance.randint(0, 4)))
        assert Condition.parse(str(condition)) == condition


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "cannot read"),
        ("padded and", "cannot read"),
        ("channels >= 1.5", "cannot read"),
        ("nan or inf and padded", "put brackets"),
        ("channels % 0 == 1", "divides by 0"),
        ("p.mode == edge", "is no value"),
        ("paded", "did you mean 'padded'"),
        ("channels", "is a measure"),
        ("padded > 1", "is a trait"),
        ("same_shapes", "unknown trait"),
    ],
)
def test_a_bad_condition_is_refused(text, error):
    with pytest.raises((ValueError, LoadError), match=error):
        Scope.of(Average, Filters.of(only=text))


@pytest.mark.parametrize(
    ("met", "unmet"),
    [
        ("ceil_mode and not padded", "ceil_mode and padded"),
        ("nan or float32", "not (nan or float32)"),
        ("kernel >= 2", "kernel >= 3"),
        ("kernel != 2", "kernel == 2"),
        ("max_kernel == 3 and kernel_h == 2", "kernel_w == 2"),
        ("channels % 4 == 2", "channels % 2 != 0"),
        ("kernel < size", "depth != 1"),
        ("p.kernel == [2, 3] and p.dilation == 1", "p.kernel == 2"),
    ],
)
def test_what_each_sort_of_term_means(met, unmet):
    case = Case.from_id("avg_pool/float32/1x6x4x5/ramp.0/kernel=2,3/ceil_mode=true")
    assert meets(case, Condition.parse(met))
    assert not meets(case, Condition.parse(unmet))


def test_a_term_speaks_only_of_the_ops_that_have_its_name():
    case = Case.from_id("broadcast_add/float32/2x3+3/ramp.0")
    filters = Filters.of(only=["padded", "BHWC"], skip="float32 and not dilated")
    assert filtered(everything(["canonical"]), filters).covers(case)


def test_a_function_is_certified_within_its_scope(tmp_path):
    def maximum(a, b):
        assert a.shape == b.shape
        return np.where(a > b, a, b)

    flags = {"only": "same_shapes", "skip": ["nan"], "repeats": 4, "out": tmp_path}
    assert certify(maximum, like="numpy.maximum", **flags, **SHORT).verdict == "certified"
    (stored,) = read_results(tmp_path)
    assert (stored.filters["only"], stored.filters["skip"]) == (["same_shapes"], ["nan"])
    assert "the cases that meet: nan" in (tmp_path / "maximum/index.html").read_text()


def test_a_function_gets_the_dtype_that_is_chosen():
    def add(a, b):
        return (a + b).astype(np.float32)

    (finding,) = certify(add, like="numpy.add", dtype="int32", fail_fast=True, **SHORT).findings
    assert "/int32/" in finding.case_id


def test_what_is_left_out_on_purpose_needs_no_case():
    result = certify(Average, only="float16 and channels > 512", skip="BHWC", **SHORT)
    assert (result.verdict, result.dtypes, result.layouts) == ("certified", ["float16"], ["BCHW"])


def test_a_scope_without_cases_does_not_certify():
    result = certify(Average, only="float64", **SHORT)
    assert result.verdict == "incomplete"
    assert "nothing was judged for op avg_pool within --only float64" in result.reasons


def test_a_pytest_item_out_of_scope_is_skipped_and_an_op_fails():
    def run(item, **flags):
        tests = conformance_tests(Average, layout="BCHW", level="quick", max_cases=25, **flags)
        items = tests.test_conformance.pytestmark[0].args[1]
        tests().test_conformance(items[item])

    with pytest.raises(pytest.skip.Exception, match="--skip float32"):
        run(0, skip="float32")
    with pytest.raises(pytest.fail.Exception, match="--only float64"):
        run(0, only="float64")


def test_an_export_stays_in_scope(tmp_path):
    flags = ["--op", "max_pool", "--only", "nan", "--skip", "padded", "--max-cases", "10"]
    assert main(["export", "--out", str(tmp_path), *flags]) == 0
    cases = json.loads((tmp_path / "manifest.json").read_text())["cases"]
    assert all("nan" in case["traits"] and "padded" not in case["traits"] for case in cases)


def test_a_badge_shows_no_part_of_a_condition():
    result = Result("mine", "certified", filters={"only": ["ceil_mode and channels >= 512000000"]})
    shown = badge(result).partition("</title>")[2]
    assert "with --only" in shown
    assert "ceil_mode" not in shown


def test_an_older_result_keeps_its_words():
    result = Result("mine", "certified", ops=[OpResult("avg_pool", limits=["no padding"])])
    assert not_tested.left_out_lines(result) == ["left out: no padding"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (scopes.unpadded, {"padded", "cropped", "dilated", "ceil_mode"}),
        (scopes.only_2x2, {"padded", "dilated"}),
        (scopes.channels_in_16s, {"channels % 16 != 0", "dilated"}),
        (lambda op, p, shapes, dtype: shapes[0][1] <= 512, {"channels > 512"}),
        (lambda op, p, shapes, dtype: dtype == "float32" or not p.ceil_mode, set()),
    ],
)
def test_what_is_left_out_holds_for_fresh_cases(rule, expected):
    class Narrow(Average):
        layouts = ("BCHW",)

        @classmethod
        def supports(cls, op, p, shapes, dtype):
            return rule(op, p, shapes, dtype)

    scope = Scope.of(Narrow)
    dice = Dice()
    given = find_anchors(scope, "avg_pool", dice)
    conditions, has_more = left_out(scope, "avg_pool", given, dice)

    assert conditions
    assert not has_more
    assert expected <= set(map(str, conditions))
    sampler = Sampler(scope, "avg_pool", given, Dice("fresh"))
    fresh = Table([sampler.next() for _ in range(200)], with_values=False)
    assert not any(fresh.meeting(condition).any() for condition in conditions)


@pytest.mark.parametrize(
    ("op", "p", "text"),
    [
        # The 7 columns are read as 0-1, 3-4 and 6 with one tap over the edge.
        ("avg_pool", reference.Pool((1, 2), (1, 3), ceil_mode=True), "overhang_taps_w == 1"),
        ("avg_pool", reference.Pool((1, 2), (1, 3), ceil_mode=True), "unread_cells == 8"),
        (
            "avg_pool",
            reference.Pool((3, 2), (3, 3)),
            "leftover_cells_h == 1 and max_leftover_cells == 2",
        ),
        ("max_pool", reference.Pool((6, 3), 1, 1), "window_height == 4 and fullest_window == 12"),
        ("max_pool", reference.Pool((2, 3), 1), "windows_per_cell == 6"),
        (
            "adaptive_avg_pool",
            reference.Adaptive((4, 2)),
            "window_width == 4 and windows_per_cell == 2",
        ),
        ("pack_indices", reference.Gather((0, -2), axis=3), "max_position == 5"),
    ],
)
def test_measures_of_where_the_windows_and_indices_lie(op, p, text):
    case = Case.of(op, np.zeros((1, 1, 4, 7), np.float32), p=p)

    assert meets(case, Condition.parse(text))


def test_int64_values_that_are_equal_only_as_floats_are_no_tie():
    assert not value_traits(np.int64([2**63 - 1, 2**63 - 4]))["ties"]
    assert value_traits(np.int64([2**63 - 1, 0, 2**63 - 1]))["ties"]
