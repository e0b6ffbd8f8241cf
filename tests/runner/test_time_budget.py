"""--time, on a clock that only the kernel moves."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from poolcert import reference
from poolcert.backends import Backend
from poolcert.conformance import certify
from poolcert.conformance.planning.deadlines import Clock
from poolcert.conformance.runner import time_budget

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
    return Slow


def test_the_run_fits_and_its_record_repeats_it(slow):
    result = certify(slow, time=5, **HERE)
    assert slow.now < 5
    assert 200 <= result.counts.passed == result.max_cases < 1000
    (work,) = result.filters["max-work"]
    assert certify(slow, max_cases=result.max_cases, max_work=int(work), **HERE).ops == result.ops


def test_a_kernel_that_compiles_gets_each_call_several_times(slow):
    slow.compiling = 0.66
    result = certify(slow, time=300, **HERE)
    assert result.filters["repeats"] == ["8"]
    assert slow.now < 300
    assert result.counts.passed > 300 / 0.66


def test_a_finding_is_still_true_when_no_time_is_left_to_explain_it(monkeypatch):
    class Doubling(Backend):
        def avg_pool(self, x, p):
            return reference.avg_pool(x, p) * np.float32(1 + p.ceil_mode)

    (in_time,) = certify(Doubling, max_cases=200, **HERE).findings
    monkeypatch.setattr(Clock, "for_explaining", lambda clock, share: 0)
    late = certify(Doubling, max_cases=200, **HERE).findings
    assert math.prod(in_time.shapes[0]) == 1 < math.prod(late[0].shapes[0])
    assert all("ceil_mode" in finding.traits for finding in late)
