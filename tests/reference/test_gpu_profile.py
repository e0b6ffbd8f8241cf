"""The usual GPU kernel can be declared, detected and explained."""

import numpy as np
import pytest
from catalogue.entries import _enter
from catalogue.plain import Windows
from catalogue.real_systems import GpuMaximum, SkipsNaN
from support.adapter_files import earlier_entry

from poolcert import reference
from poolcert.backends import Backend
from poolcert.conformance import Case, certify
from poolcert.conformance.runner import profile_search
from poolcert.reference import Pool, Profile

QUICK = {"level": "quick", "max_cases": 100, "jobs": 0, "no_coverage": True}
LOOSEST = Profile("loosest", nan="any", max_start="any", empty_window="unspecified")


def declaring(kernel, profile, ops=("max_pool",)):
    return _enter({}, kernel, ops, {"profiles": (profile,)})


class ReplacesNaN(Backend):
    profiles = (LOOSEST,)

    def max_pool(self, x, p):
        return reference.max_pool(np.where(np.isnan(x), -np.inf, x).astype(x.dtype), p)


class FlushingAtomicAdd(Windows):
    """Each term, and each partial sum, is flushed."""

    def accumulate(self, dx, where, shares):
        def flushed(values):
            return np.where(np.abs(values) < np.finfo(np.float32).smallest_normal, 0, values)

        cells = np.arange(dx.size).reshape(dx.shape)[where]
        for cell, share in zip(cells.flat, flushed(shares).flat, strict=True):
            dx.flat[cell] = flushed(dx.flat[cell] + share)


def test_any_start_admits_the_gpu_maximum():
    assert certify(ReplacesNaN, **QUICK).verdict == "certified"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (GpuMaximum.kernel, 'matches nan="ignore" with max_start="neg_inf", as in the gpu profile'),
        (SkipsNaN, 'matches nan="ignore", as in'),
    ],
)
def test_the_why_line_tells_the_two_ways_to_ignore_nan_apart(kernel, words):
    backend = declaring(kernel, "canonical", ["max_pool", "max_pool_backward"])
    (finding,) = certify(backend, **QUICK).findings
    assert finding.explanation.startswith(words)


def test_the_gpu_maximum_is_detected_where_no_single_choice_mends_a_case(monkeypatch):
    monkeypatch.setattr(profile_search, "_CASES", 150)

    class OneCell(ReplacesNaN):
        profiles = ("canonical",)

        @classmethod
        def supports(cls, op, p, shapes, dtype):
            return max(p.kernel) == 1 and np.prod(shapes[0]) < 50

    result = certify(OneCell, detect_profile=True, **QUICK)
    assert result.verdict == "certified"
    assert list(result.profiles.values()) == [{"nan": "ignore", "max_start": "neg_inf"}]


@pytest.mark.parametrize("op", ["avg_pool_backward", "max_pool_backward"])
@pytest.mark.parametrize(("profile", "is_right"), [("gpu", True), ("canonical", False)])
def test_an_atomic_add_may_flush(op, profile, is_right):
    x = np.float32([[[1, 3, 2, 4]]])
    # Two normal terms with a subnormal sum, and a subnormal term.
    dy = np.float32([[[5e-38, -4.5e-38, 1e-40]]])
    case = Case.of(op, x, dy, p=Pool(2, 1, layout="BCW", profile=profile))
    got = getattr(FlushingAtomicAdd(Backend(), x, case.p), op)(dy)
    assert case.expected([x, dy])[0].wrong(got).any() != is_right


def test_a_deviation_that_was_stored_for_the_gpu_maximum_is_not_stale(tmp_path):
    case = Case.of("max_pool", np.float32([[[[np.nan]]]]), p=Pool(1, profile=LOOSEST))
    known = tmp_path / "known.toml"
    known.write_text(earlier_entry(case, "nan"))
    assert certify(ReplacesNaN, known=known, **QUICK).verdict == "certified"
