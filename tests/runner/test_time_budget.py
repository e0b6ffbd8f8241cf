"""--time, on a clock that only the kernel moves."""

import math
import re
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from support.adapter_files import write_adapter

from poolcert import reference
from poolcert.backends import Backend
from poolcert.conformance import certify
from poolcert.conformance.planning import deadlines
from poolcert.conformance.planning.deadlines import Clock
from poolcert.conformance.runner import diagnosing, time_budget

HERE = {"level": "quick", "jobs": 0, "no_coverage": True}


@pytest.fixture
def slow(monkeypatch):
    class Slow(Backend):
        now, calls, compiling = 0.0, [], 0.0

        def avg_pool(self, x, p):
            is_new = (p, x.shape) not in Slow.calls[-1:]
            Slow.calls.append((p, x.shape))
            Slow.now += 1e-3 + Slow.compiling * is_new
            Slow.now += 1e-5 * math.prod(p.output_shape(x.shape)) * math.prod(p.kernel)
            return reference.avg_pool(x, p)

    monkeypatch.setattr(time_budget, "time", SimpleNamespace(perf_counter=lambda: Slow.now))
    monkeypatch.setattr(deadlines, "time", SimpleNamespace(monotonic=lambda: Slow.now))
    return Slow


def test_the_run_fits_and_its_record_repeats_it(slow):
    result = certify(slow, time=5, **HERE)
    assert slow.now < 5
    assert 200 <= result.counts.passed == result.max_cases < 1000
    (work,) = result.filters["max-work"]
    assert certify(slow, max_cases=result.max_cases, max_work=int(work), **HERE).ops == result.ops


def test_each_size_goes_near_the_limit_that_the_certificate_states(slow):
    result = certify(slow, time=5, **HERE)
    (work,) = result.filters["max-work"]
    windows = [math.prod(p.kernel) for p, _ in slow.calls[-result.counts.passed :]]
    longest = np.max([shape for _, shape in slow.calls[-result.counts.passed :]], axis=0)
    assert min(*longest, max(windows)) > int(work) / 32


def test_a_cost_for_each_call_does_not_keep_large_cases_out(slow):
    class Remote(slow):
        def avg_pool(self, x, p):
            slow.now += 0.01
            return reference.avg_pool(x, p) + np.float32(x.shape[3] > 1 << 16)

    assert certify(Remote, time=10, fail_fast=True, **HERE).verdict == "failed"


def test_a_cost_for_each_dtype_is_not_taken_for_that_of_each_call(slow):
    built = set()

    class Lazy(slow):
        dtypes = ("float32", "float64", "float16")

        def avg_pool(self, x, p):
            slow.now += x.dtype not in built
            built.add(x.dtype)
            return super().avg_pool(x, p)

    assert certify(Lazy, time=20, **HERE).counts.passed > 200


def test_a_kernel_that_compiles_gets_each_call_several_times(slow):
    slow.compiling = 0.66
    result = certify(slow, time=300, **HERE)
    assert result.filters["repeats"] == ["8"]
    assert slow.now < 300
    assert result.counts.passed > 300 / 0.66


def tiring(slow, seconds):
    """Return a kernel that is quick while it is timed, and then takes this long for each call."""

    class Tiring(slow):
        def avg_pool(self, x, p):
            slow.now += seconds * (len(slow.calls) > 100)
            return super().avg_pool(x, p)

    return Tiring


def test_a_hopeful_estimate_still_ends_in_time_and_says_so(slow):
    result = certify(tiring(slow, 0.5), time=60, **HERE)
    assert slow.now < 60
    assert (result.verdict, result.narrowed_by[0]) == ("certified", "the time limit")
    assert 20 <= result.counts.passed < result.max_cases


def test_too_few_cases_in_time_certify_nothing(slow):
    slow.calls += [None] * 100
    result = certify(tiring(slow, 2), time=60, **HERE)
    assert slow.now < 60
    assert result.reasons == ["avg_pool: cut short, as the time ran out"]


def test_the_deadline_stops_a_call_and_does_not_blame_it(tmp_path):
    (adapter := tmp_path / "mine.py").write_text(
        "import time\nfrom poolcert.backends import Backend\n"
        "class Mine(Backend):\n    def avg_pool(self, x, p):\n        time.sleep(20)\n"
    )
    result = certify(adapter, time=2, jobs=1)
    assert (result.verdict, result.findings) == ("incomplete", [])
    assert result.reasons[0].startswith("--time ran out")
    assert result.is_cut_by_time


@pytest.mark.slow
def test_the_deadline_names_a_call_that_has_run_for_long(tmp_path):
    body = """
    def avg_pool(self, x, p):
        while not len(x):
            pass
        return reference.avg_pool(x, p)
    """
    result = certify(write_adapter(tmp_path / "mine.py", body), level="quick", time=7, jobs=1)
    assert re.search(r"ran out when avg_pool/float32/0x\S+ had run for", result.reasons[-1])


def test_findings_serve_as_a_baseline_if_the_time_ends_while_they_are_tested(tmp_path, monkeypatch):
    class Doubling(Backend):
        def avg_pool(self, x, p):
            return reference.avg_pool(x, p) * np.float32(1 + p.ceil_mode)

    with monkeypatch.context() as patch:
        patch.setattr(diagnosing, "with_claims", Mock(side_effect=deadlines.OutOfTime))
        assert certify(Doubling, max_cases=200, out=tmp_path, **HERE).is_cut_by_time
    assert certify(Doubling, max_cases=200, baseline=tmp_path, **HERE).exit_code == 0


def test_a_finding_is_still_true_when_no_time_is_left_to_explain_it(monkeypatch):
    class Doubling(Backend):
        def avg_pool(self, x, p):
            return reference.avg_pool(x, p) * np.float32(1 + p.ceil_mode)

    (in_time,) = certify(Doubling, max_cases=200, **HERE).findings
    monkeypatch.setattr(Clock, "for_explaining", lambda clock, share, found_after: 0)
    late = certify(Doubling, max_cases=200, **HERE).findings
    assert math.prod(in_time.shapes[0]) == 1 < math.prod(late[0].shapes[0])
    assert all("ceil_mode" in finding.traits for finding in late)
