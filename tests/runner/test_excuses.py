"""A baseline and a written known.toml excuse their own bug, at any seed, and no other."""

import os

import numpy as np
import pytest
from support.adapter_files import write_adapter

from poolcert import reference
from poolcert.backends import Backend
from poolcert.conformance import certify
from poolcert.conformance.diagnosis.signatures import is_better
from poolcert.reports.record import Damage

QUICK = {"level": "quick", "max_cases": 200, "jobs": 0, "no_coverage": True}


def is_old(x, p):
    return p.stride[1] == 3


def backend(change, **attributes):
    def avg_pool(self, x, p):
        return change(reference.avg_pool(x, p), x, p).astype(x.dtype)

    return type("Mine", (Backend,), {"avg_pool": avg_pool, **attributes})


def old(y, x, p):
    return y + is_old(x, p)


def raising(y, x, p):
    assert not is_old(x, p)
    return y


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    certify(backend(old), **QUICK, out=folder)
    return folder


@pytest.fixture(params=["baseline", "known"])
def excuse(request, report):
    return (
        {"baseline": report}
        if request.param == "baseline"
        else {"known": report / "mine/known.toml"}
    )


@pytest.fixture
def no_examination(monkeypatch):
    """The exit code does not depend on what a finding says."""
    monkeypatch.setattr("poolcert.conformance.runner.engine.examine_bugs", lambda *run: None)


@pytest.mark.parametrize("fail_fast", [False, True])
def test_the_same_code_passes_at_another_seed(excuse, fail_fast):
    result = certify(backend(old), **QUICK, seed=7, fail_fast=fail_fast, **excuse)

    assert result.exit_code == 0
    assert result.counts.judged >= 200


@pytest.mark.usefixtures("no_examination")
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda y, x, p: 0 * y, id="everywhere"),
        pytest.param(lambda y, x, p: y + (p.stride[1] in (3, 4)), id="wider"),
        pytest.param(lambda y, x, p: old(y, x, p) + (x.shape[0] == 3), id="a second bug"),
        pytest.param(lambda y, x, p: y + 2 * is_old(x, p), id="a larger error"),
        pytest.param(lambda y, x, p: y + (np.nan if is_old(x, p) else 0), id="another symptom"),
        pytest.param(raising, id="another kind"),
    ],
)
def test_a_regression_fails(excuse, change):
    assert certify(backend(change), **QUICK, seed=7, fail_fast=True, **excuse).exit_code == 1


@pytest.mark.slow
def test_a_bug_without_a_condition_is_held_to_the_cases_that_passed(tmp_path):
    def sometimes(period):
        return backend(lambda y, x, p: y + (hash((x.shape, p.kernel)) % period == 0))

    flags = {**QUICK, "fail_fast": True}
    certify(sometimes(6), **flags, out=tmp_path)

    assert certify(sometimes(6), **flags, seed=1, baseline=tmp_path).exit_code == 0
    wider = certify(sometimes(3), **flags, baseline=tmp_path)
    assert (wider.exit_code, len(wider.baseline.worse)) == (1, 1)


@pytest.mark.slow
@pytest.mark.usefixtures("no_examination")
def test_a_report_keeps_the_known_file_that_was_given_from_it(report, tmp_path):
    certify(backend(old), **QUICK, baseline=report, out=tmp_path)
    known = tmp_path / "mine" / "known.toml"
    known.write_text(edited := known.read_text() + "# mine\n")

    for change, code in ((old, 0), (lambda y, x, p: 0 * y, 1), (lambda y, x, p: 0 * y, 1)):
        assert certify(backend(change), **QUICK, known=known, out=tmp_path).exit_code == code
        assert known.read_text() == edited


def test_a_finding_stays_unchanged_when_its_profile_comes_to_admit_more(report):
    looser = reference.Profile("canonical", integer_mean="float_scale")
    (finding,) = certify(backend(old, profiles=(looser,)), **QUICK, baseline=report).findings

    assert finding.against_baseline == "unchanged"


@pytest.mark.slow
def test_a_crash_is_excused_and_a_wider_one_is_not(tmp_path):
    def crashing(*strides):
        return backend(lambda y, x, p: os.abort() if p.stride[1] in strides else y)

    flags = {**QUICK, "jobs": 1}
    (finding,) = certify(crashing(3), **flags, out=tmp_path).findings

    assert finding.conditions == "only with stride_w == 3"
    assert certify(crashing(3), **flags, seed=1, baseline=tmp_path).exit_code == 0
    assert certify(crashing(3, 4), **flags, baseline=tmp_path, fail_fast=True).exit_code == 1


@pytest.mark.usefixtures("no_examination")
@pytest.mark.parametrize(("kinds", "code"), [(None, 1), ("crash", 0), (["crash", "value"], 1)])
def test_fail_on_names_the_kinds_that_fail_the_run(kinds, code):
    result = certify(backend(lambda y, x, p: y + 1), **QUICK, fail_on=kinds, fail_fast=True)

    assert (result.verdict, result.exit_code) == ("failed", code)


def test_an_excuse_for_a_wrong_dtype_covers_no_wrong_values(tmp_path):
    def widening(is_wrong):
        def avg_pool(self, x, p):
            return reference.avg_pool(x, p).astype(np.float64) + is_wrong(x)

        return type("Mine", (Backend,), {"avg_pool": avg_pool})

    certify(widening(lambda x: False), **QUICK, out=tmp_path)
    flags = {**QUICK, "seed": 1, "baseline": tmp_path, "fail_fast": True}

    assert certify(widening(lambda x: False), **flags).exit_code == 0
    assert certify(widening(lambda x: x.shape[0] == 3), **flags).exit_code == 1


def test_a_bug_that_is_mended_in_part_is_still_excused(excuse):
    mended = backend(lambda y, x, p: y + (is_old(x, p) and x.size > 1))

    assert certify(mended, **QUICK, **excuse).exit_code == 0


@pytest.mark.usefixtures("no_examination")
def test_a_larger_error_fails_in_a_scope_without_the_witness(excuse):
    worse = backend(lambda y, x, p: y + 2 * is_old(x, p))

    assert certify(worse, **QUICK, only="elements > 1", fail_fast=True, **excuse).exit_code == 1


@pytest.mark.slow
def test_a_limit_that_drops_by_one_fails(tmp_path):
    def limited(most):
        return backend(lambda y, x, p: y + (x.shape[1] > most))

    certify(limited(50), **QUICK, out=tmp_path)

    assert certify(limited(49), **QUICK, baseline=tmp_path, fail_fast=True).exit_code == 1


@pytest.mark.slow
def test_kept_cases_that_now_fail_do_not_cut_the_run_short(tmp_path):
    def sometimes(period):
        return backend(lambda y, x, p: y + (hash((x.shape, p.kernel)) % period == 0))

    certify(sometimes(12), **QUICK, out=tmp_path)
    result = certify(sometimes(2), **QUICK, baseline=tmp_path)

    assert result.exit_code == 1
    assert result.counts.passed > 50


def test_a_wrong_shape_does_not_hide_wrong_values(tmp_path):
    flags = {**QUICK, "fail_fast": True}
    certify(backend(lambda y, x, p: y.ravel() if is_old(x, p) else y), **flags, out=tmp_path)
    zeroed = backend(lambda y, x, p: 0 * y.ravel() if is_old(x, p) else y)

    assert certify(zeroed, **flags, seed=1, baseline=tmp_path).exit_code == 1


def test_an_error_that_is_only_a_little_smaller_shows_no_fix():
    then = Damage(elements=8, largest_error=4)

    assert not is_better(Damage(8, 2), then)
    assert is_better(Damage(4, 4), then)
    assert is_better(Damage(8, 0.1), then)


@pytest.mark.slow
def test_fail_fast_goes_on_past_an_excused_bug_that_comes_of_earlier_calls(tmp_path):
    body = """
    calls = 0

    def avg_pool(self, x, p):
        self.calls += 1
        y = reference.avg_pool(x, p)
        return y if self.calls % 20 else np.full_like(y, 99)

    def max_pool(self, x, p):
        return reference.max_pool(x, p) + (IS_WORSE and x.shape[1] == 3)
    """
    flags = {**QUICK, "max_cases": 600, "jobs": 1}
    path = write_adapter(tmp_path / "mine.py", body, top="import numpy as np\nIS_WORSE = False")
    certify(path, **flags, out=tmp_path / "old")
    flags |= {"baseline": tmp_path / "old", "fail_fast": True}
    assert certify(path, **flags).exit_code == 0
    write_adapter(path, body, top="import numpy as np\nIS_WORSE = True")
    result = certify(path, **flags)

    assert result.exit_code == 1
    assert [found.op for found in result.findings if found.against_baseline == "new"] == [
        "max_pool"
    ]
