"""Only a backend that sets `validates` gets invalid calls, and it must raise on each."""

import itertools
import sys

import numpy as np
import pytest
from support.adapter_files import write_adapter
from support.commands import poolcert, run, stored_result

from poolcert import reference
from poolcert.backends import Backend
from poolcert.backends.numpy_backend import NumpyBackend
from poolcert.conformance import Case, certify
from poolcert.conformance.ops import OPS
from poolcert.conformance.ops.invalid_calls import BREACHES
from poolcert.conformance.planning.case_stream import CaseStream, Part
from poolcert.conformance.planning.levels import LEVELS
from poolcert.conformance.planning.scope import Scope
from poolcert.reports import claims

QUICK = {"level": "quick", "max_cases": 200, "jobs": 0, "no_coverage": True}


def test_the_reference_refuses_every_invalid_call():
    scope, seen = Scope.of(NumpyBackend), set()
    for op in OPS:
        stream = CaseStream(scope, op, LEVELS["quick"].with_pool(1), 0)
        cases = stream.part(Part("invalid", 0), stream.survey().anchors)
        for case in itertools.compress(cases, (one.invalid for one in cases)):
            seen.add(case.invalid)
            assert Case.from_id(case.id).breach == case.breach
            with pytest.raises(ValueError, match=r"must|out of range|cannot be zero|repeated"):
                OPS[op].expected(*case.as_called(case.arrays()))
    assert seen == set(BREACHES)


class Wraps(Backend):
    def pack_indices(self, x, p):
        return np.take(x, np.array(p.indices, int), p.axis, mode="wrap")


def test_a_backend_that_has_not_asked_gets_none_and_its_certificate_says_so():
    result = certify(Wraps, **QUICK)
    assert result.verdict == "certified"
    assert claims.invalid_calls(result).startswith("not tested")


def test_one_missing_check_is_one_finding():
    result = certify(type("Mine", (Wraps,), {"validates": True}), **QUICK)
    (finding,) = result.findings
    assert (finding.kind, finding.severity, finding.shapes) == ("accepted", "unusual", [[1]])
    assert "but with indices=(" in finding.call
    assert claims.invalid_calls(result).endswith("were made, and each had to raise")


def test_a_backend_that_raises_passes():
    members = {"validates": True, "avg_pool": staticmethod(reference.avg_pool)}
    result = certify(type("Mine", (Backend,), members), **QUICK)
    assert (result.verdict, result.counts.passed) == ("certified", 200)
    assert {"stride_0", "window_too_large"} <= set(result.ops[0].traits)


@pytest.mark.slow
def test_a_crash_is_a_finding_whose_script_shows_it(tmp_path):
    body = """
        validates = True

        def avg_pool(self, x, p):
            if 0 in p.stride:
                os.abort()
            return reference.avg_pool(x, p)
    """
    write_adapter(tmp_path / "mine.py", body)
    done = poolcert("certify", "mine.py", "--level", "quick", "--max-cases", 150, cwd=tmp_path)
    (finding,) = stored_result(tmp_path, "mine")["findings"]
    assert (done.returncode, finding["kind"]) == (1, "crash")
    assert "invalid=stride_0" in finding["case_id"]
    assert run(sys.executable, "poolcert-report/mine/findings/1.py", cwd=tmp_path).returncode == 1


@pytest.mark.parametrize(("name", "words"), [("dy_too_small", "does not apply"), ("x", "unknown")])
def test_an_id_with_a_breach_that_is_none_is_refused(name, words):
    with pytest.raises(ValueError, match=words):
        Case.from_id(f"avg_pool/float32/1x1x4x4/ramp.0/kernel=2/invalid={name}")
