"""The choices that real systems need admit what those systems do, and no more."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from catalogue import CORRECT, real_systems
from catalogue.correct import AVERAGES, MAXIMA, NORMS
from catalogue.entries import _enter
from catalogue.plain import Windows
from catalogue.real_systems import GLSL, Shader
from power.first_failure import first_failure
from support.adapter_files import earlier_entry
from support.pool_samples import row

from poolcert import reference
from poolcert.backends import load
from poolcert.conformance import Case, certify
from poolcert.conformance.cli.export.answers import solve
from poolcert.conformance.cli.export.onnx_tests import onnx_test
from poolcert.conformance.diagnosis.known_deviations import EARLIER
from poolcert.conformance.ops import OPS
from poolcert.conformance.planning.case_stream import CaseStream
from poolcert.conformance.planning.levels import LEVELS
from poolcert.conformance.planning.scope import Scope
from poolcert.reference import InvalidParameter, Pool, Profile
from poolcert.reference.profiles import CHOICES, GPU_MAXIMUM, LOOSE, PROFILES

NAN, INF, LOWEST = np.nan, np.inf, float(np.finfo(np.float32).min)
SYSTEMS = [name for name, one in CORRECT.items() if one.__module__ == real_systems.__name__]


def backend(kernel, *ops, **declared):
    return _enter({}, kernel, ops, declared)


def accepted(op, arrays, p, tried):
    """Those of the `tried` outputs that are right, as text so that NaN equals NaN."""
    arrays = [row(values, np.float32) for values in arrays]
    (expected,) = OPS[op].expected(arrays, p)
    return str([one for one in tried if not expected.wrong(row(one, expected.dtype)).any()])


def line(*window, ceil_mode=False, **choices):
    return Pool(*window, ceil_mode=ceil_mode, layout="BCW", profile=Profile(**choices))


def cases(declaring, op, count):
    stream = CaseStream(Scope.of(declaring), op, LEVELS["quick"], 0)
    return itertools.islice((case for case in stream.cases(count) if case.work < 5_000), count)


def answer(kernel, case):
    x, *rest = case.arrays()
    with np.errstate(all="ignore"):
        return getattr(kernel(load("numpy"), x, case.p), case.op)(*rest)


def failures(kernel, op, profile, count=150):
    declaring = backend(kernel, op, profiles=(profile,))
    return [
        case.id
        for case in cases(declaring, op, count)
        if case.expected(case.arrays())[0].wrong(answer(kernel, case)).any()
    ]


@pytest.mark.parametrize(
    ("cells", "choices", "maxima", "indices"),
    [
        ([-INF, -INF], {}, [-INF], [0]),
        ([-INF, -INF], {"max_start": "lowest"}, [LOWEST], [-1]),
        ([-INF, -INF], {"max_start": "any"}, [-INF, LOWEST], [-1, 0]),
        ([-INF, LOWEST], {"max_start": "lowest"}, [LOWEST], [-1, 1]),
        ([-INF, 1], {"max_start": "any"}, [1], [1]),
        ([NAN, -INF], {"max_start": "lowest"}, [NAN], [0]),
        ([NAN, -INF], {"max_start": "lowest", "nan": "ignore"}, [LOWEST], [-1]),
        ([NAN, NAN], {"max_start": "lowest", "nan": "ignore"}, [LOWEST], [-1]),
        ([NAN, NAN], {"max_start": "any", "nan": "any"}, [NAN, -INF, LOWEST], [-1, 0, 1]),
        ([NAN, NAN], {"nan": "any"}, [NAN], [0, 1]),
        ([NAN, NAN], {"max_start": "neg_inf"}, [NAN], [0, 1]),
        ([NAN, NAN], GPU_MAXIMUM, [-INF], [-1, 0]),
        ([NAN, -INF], GPU_MAXIMUM, [-INF], [-1, 0, 1]),
        ([-INF, -INF], GPU_MAXIMUM, [-INF], [-1, 0]),
        ([NAN, LOWEST], GPU_MAXIMUM, [LOWEST], [1]),
        ([NAN, 1], GPU_MAXIMUM, [1], [1]),
        ([NAN, 1], {"max_start": "any", "nan": "any"}, [NAN, 1], [0, 1]),
    ],
)
def test_where_a_maximum_starts(cells, choices, maxima, indices):
    p, tried = line(2, **choices), [[NAN], [-INF], [LOWEST], [0], [1]]
    assert accepted("max_pool", [cells], p, tried) == str([[one] for one in maxima])
    tried = [[-1], [0], [1], [2]]
    assert accepted("max_pool_indices", [cells], p, tried) == str([[one] for one in indices])


@pytest.mark.parametrize(
    ("cells", "start", "right"),
    [
        ([-INF, -INF], "lowest", [[0, 0]]),
        ([-INF, -INF], "any", [[0, 0], [5, 0]]),
        ([-INF, LOWEST], "lowest", [[0, 0], [0, 5]]),
        ([-INF, -1], "any", [[0, 5]]),
        ([-INF, -INF], "neg_inf", [[0, 0], [5, 0]]),
        ([-INF, LOWEST], "neg_inf", [[0, 5]]),
    ],
)
def test_a_window_that_no_cell_wins_gives_no_gradient(cells, start, right):
    p, tried = line(2, max_start=start), [[0, 0], [5, 0], [0, 5], [5, 5]]
    assert accepted("max_pool_backward", [cells, [5]], p, tried) == str(right)


@pytest.mark.parametrize(
    ("choice", "right"),
    [
        ("propagate", [[NAN, 2]]),
        ("zero", [[3, 2]]),
        ("any", [[NAN, 2], [3, 2]]),
        ("unspecified", [[NAN, 2], [3, 2], [6, 2]]),
    ],
)
def test_nan_in_a_sum(choice, right):
    tried = [[NAN, 2], [3, 2], [6, 2], [NAN, NAN], [3, 1]]
    assert accepted("avg_pool", [[NAN, 6, 1, 3]], line(2, nan_sums=choice), tried) == str(right)


@pytest.mark.parametrize(
    ("op", "right"),
    [
        ("avg_pool", [[0, 2, 0], [NAN, 2, 0]]),
        ("l2_pool", [[0, 2, 0], [NAN, 2, 0]]),
        ("lp_pool", [[0, 2, 0]]),
        ("max_pool", []),
    ],
)
def test_only_the_mean_of_an_empty_window_may_be_nan(op, right):
    tried = [[0, 2, 0], [NAN, 2, 0], [0, NAN, 0], [1, 2, 0], [NAN, 2, -INF]]
    assert accepted(op, [[2]], line(1, 1, 1, empty_window="nan_mean"), tried) == str(right)


@pytest.mark.parametrize("op", ["avg_pool", "max_pool", "l2_pool"])
def test_only_an_infinite_pool_may_be_clamped(op):
    largest = -LOWEST
    tried = [[INF, 2], [largest, 2], [LOWEST, 2], [largest / 2, 2], [INF, largest]]
    assert accepted(op, [[INF, 2]], line(1), tried) == str(tried[:1])
    assert accepted(op, [[INF, 2]], line(1, infinities="clamp"), tried) == str(tried[:2])
    assert accepted(op, [[NAN]], line(1, infinities="clamp"), [[largest], [LOWEST]]) == "[]"


def test_a_maximum_that_ignores_nan_may_be_clamped_too():
    p = Pool(2, layout="BCW", profile="litert")
    assert accepted("max_pool", [[NAN, INF]], p, [[-LOWEST], [LOWEST]]) == str([[-LOWEST]])


@pytest.mark.parametrize(("op", "right"), [("add", [[-INF], [LOWEST]]), ("minimum", [[-INF]])])
def test_only_the_arithmetic_broadcasts_may_be_clamped(op, right):
    p, tried = reference.Elementwise(profile="litert"), [[-INF], [LOWEST], [-LOWEST]]
    assert accepted(f"broadcast_{op}", [[-INF], [1]], p, tried) == str(right)


@pytest.mark.parametrize(("choice", "outputs"), [("keep", 5), ("drop", 4), ("drop_all", 2)])
def test_the_windows_that_start_in_the_end_padding(choice, outputs):
    p = line(1, 1, [(0, 3)], ceil_mode=True, last_window=choice)
    assert p.output_shape((1, 1, 2)) == (1, 1, outputs)
    assert replace(p, ceil_mode=False).output_shape((1, 1, 2)) == (1, 1, 5)


@pytest.mark.parametrize("name", EARLIER)
def test_a_released_profile_has_only_become_looser(name):
    old, new = EARLIER[name], PROFILES[name].differences()
    assert old.items() <= new.items()
    assert {new[key] for key in new.keys() - old.keys()} <= LOOSE


@pytest.mark.parametrize(("kernel", "stale"), [(real_systems.SkipsNaN, False), (Windows, True)])
def test_a_known_deviation_is_not_made_stale_by_a_looser_profile(kernel, stale, tmp_path):
    case = Case.of("max_pool", np.float32([[[[NAN, 1]]]]), p=Pool((1, 2), profile="athena"))
    (known := tmp_path / "known.toml").write_text(earlier_entry(case, "nan"))
    declaring = backend(kernel, "max_pool", profiles=("athena",))
    result = certify(declaring, level="quick", known=known, jobs=0, no_coverage=True)
    assert result.verdict == ("failed" if stale else "certified")


def test_a_known_deviation_for_the_clamp_of_litert_is_not_stale(tmp_path):
    case = Case.of("avg_pool", np.float32([[[[INF]]]]), p=Pool(1, profile="litert"))
    (known := tmp_path / "known.toml").write_text(earlier_entry(case, "inf"))
    declaring = backend(real_systems.Clamps, "avg_pool", profiles=("litert",))
    result = certify(declaring, level="quick", max_cases=20, known=known, jobs=0, no_coverage=True)
    assert result.verdict == "certified"


@pytest.mark.parametrize("op", [*AVERAGES, *MAXIMA, *NORMS])
def test_the_loose_choices_admit_the_canonical_answer(op):
    for case in cases(backend(Windows, op, dtypes=("float32", "float16")), op, 60):
        arrays = case.arrays()
        canonical = case.expected(arrays)[0].answer()
        for convention, choices in CHOICES.items():
            for choice in LOOSE.intersection(choices):
                p = replace(case.p, profile=Profile(**{convention: choice}))
                assert not OPS[op].expected(arrays, p)[0].wrong(canonical).any(), (case, choice)


def test_a_kernel_may_require_any_choice_that_the_profile_admits():
    PROFILES["caffe"].require("nan", ("ignore",))
    PROFILES["caffe"].require("empty_window", ("identity",))
    with pytest.raises(InvalidParameter, match="max_start"):
        PROFILES["darknet"].require("max_start", ("identity",))


@pytest.mark.parametrize(
    "name",
    [
        "numpy",
        pytest.param("numba", marks=pytest.mark.needs("numba")),
        pytest.param("gl", marks=pytest.mark.gl),
    ],
)
@pytest.mark.parametrize("op", MAXIMA)
def test_a_built_in_backend_refuses_a_start_that_it_lacks(name, op):
    arrays = [row([1], np.float32)] * (1 + OPS[op].backward)
    with pytest.raises(InvalidParameter, match="max_start"):
        getattr(load(name), op)(*arrays, line(1, max_start="lowest"))


@pytest.mark.slow
@pytest.mark.parametrize("name", SYSTEMS)
def test_an_export_rejects_no_real_system(name):
    system = CORRECT[name]
    for op in filter(vars(system).__contains__, OPS):
        for solved in filter(None, map(solve, cases(system, op, 80))):
            ((value, bound),), got = solved.answers, answer(system.kernel, solved.case)
            value, got, bound = value.astype("f8"), got.astype("f8"), 0 if bound is None else bound
            with np.errstate(all="ignore"):
                close = (np.abs(got - value) <= bound) | np.isinf(bound)
            assert (close | (got == value) | (np.isnan(got) & np.isnan(value))).all(), solved.case


def test_a_profile_that_admits_the_canonical_answers_is_exported_to_onnx():
    x = row([1, 2], np.float32)
    for name, exported in (("athena", True), ("darknet", False)):
        case = Case.of("max_pool", x, p=Pool(2, layout="BCW", profile=name))
        assert bool(onnx_test(solve(case), "test")) == exported


class KeepsNaNFromLowest(real_systems.FromLowest):
    def maxima(self, cells):
        return cells.max(-1, initial=self.floor())

    def ties(self):
        return Windows.ties(self) & ~(self.cells(self.floor()) <= self.floor())


class DropsAll(Windows):
    def axes(self):
        return replace(self.p, profile=Profile(last_window="drop_all")).axes(self.x.shape)


class NaNAsSeven(Windows):
    def mean(self, totals):
        return np.where(np.isnan(totals), 7, super().mean(totals))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "op", "key"),
    [
        (KeepsNaNFromLowest, "max_pool", "max_start=lowest"),
        (KeepsNaNFromLowest, "max_pool_indices", "max_start=lowest"),
        (KeepsNaNFromLowest, "max_pool_backward", "max_start=lowest"),
        (real_systems.FromLowest, "max_pool", "max_start=lowest"),
        (real_systems.DividesByZero, "avg_pool", "empty_window=nan_mean"),
        (real_systems.NaNAsZero, "avg_pool", "nan_sums=zero"),
        (real_systems.Clamps, "avg_pool", "infinities=clamp"),
        (NaNAsSeven, "avg_pool", "nan_sums=unspecified"),
        (DropsAll, "avg_pool", "last_window=drop_all"),
        (Shader.erring(1, 1, 1), "lp_pool", "precision=glsl"),
    ],
)
def test_the_why_line_names_a_choice_that_is_not_declared(kernel, op, key):
    result = certify(backend(kernel, op), level="quick", max_cases=250, jobs=0, no_coverage=True)
    lines = [f"{finding.explanation} {finding.profile}" for finding in result.findings]
    assert any('{}="{}"'.format(*key.split("=")) in text for text in lines), lines


@pytest.mark.parametrize("share", [0.8, -1])
def test_a_shader_within_the_limits_of_glsl_passes_only_if_it_declares_them(share):
    kernel = Shader.erring(share, share, share)
    for op in (*AVERAGES, *NORMS):
        assert failures(kernel, op, GLSL) == []
    assert failures(kernel, "lp_pool", "canonical")


@pytest.mark.parametrize("shares", list(itertools.product((1, -1), repeat=3)))
@pytest.mark.parametrize("norm", [1, 1.1, 1.5, 3, 8, 50])
def test_each_function_of_a_shader_may_err_its_own_way(shares, norm):
    rng = np.random.default_rng(0)
    scales = np.exp2(np.linspace(-110, 110, 400) / norm)[:, None, None]
    x = (rng.uniform(0.7, 1.4, (400, 1, 8)) * scales).astype(np.float32)
    p = Pool(2, norm=norm, layout="BCW", profile=GLSL)
    for case in (
        Case.of("lp_pool", x, p=p),
        Case.of("lp_pool_backward", x, np.ones_like(x[..., :4]), p=p),
    ):
        (expected,) = case.expected(case.arrays())
        assert not expected.wrong(answer(Shader.erring(*shares), case)).any()


class NormALittleOff(Shader):
    def norms(self, order):
        return super().norms(order * 1.001)


class DivisorOneTooMany(Shader):
    def counts(self):
        return super().counts() + (super().counts() > 20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "op"),
    [
        (NormALittleOff, "lp_pool"),
        (NormALittleOff, "lp_pool_backward"),
        (DivisorOneTooMany, "avg_pool"),
        (DivisorOneTooMany, "l2_pool"),
        (DivisorOneTooMany, "l2_pool_backward"),
        (Shader.erring(4, 4, 4), "lp_pool"),
    ],
)
def test_a_fault_still_fails_under_the_limits_of_glsl(kernel, op):
    assert first_failure(backend(kernel, op, profiles=(GLSL,)), "quick").findings


def test_the_limits_of_glsl_leave_a_maximum_exact():
    x, p = row([1, 2], np.float32), line(2, precision="glsl")
    off = [[float(np.nextafter(reference.max_pool(x, p), 3).item())]]
    assert accepted("max_pool", [[1, 2]], p, off) == "[]"
