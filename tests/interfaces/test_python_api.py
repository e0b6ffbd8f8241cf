"""`conformance_tests`, `cases`, `check` and `certify`, as a user's own tests call them."""

import socket
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest
from hypothesis import HealthCheck, find, given, settings
from hypothesis.errors import FailedHealthCheck, Unsatisfiable
from support.commands import run

from poolcert import reference
from poolcert.backends import Backend, Unsupported, load
from poolcert.conformance import Case, cases, certify, check
from poolcert.conformance.ops import OPS

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=40)
SEEDED = settings(SEEDED, suppress_health_check=[HealthCheck.too_slow])


class Narrow(Backend):
    dtypes = ("float32", "float16")

    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return p.kernel == (3, 3) and p.stride == (2, 2) and shapes[0][1] % 4 == 0

    def avg_pool(self, x, p):
        return reference.avg_pool(x, p)


class StartsAtZero(Backend):
    def max_pool(self, x, p):
        return np.maximum(reference.max_pool(x, p), 0)


class Refuses(Backend):
    def avg_pool(self, x, p):
        raise Unsupported("never")


@pytest.mark.parametrize("op", OPS)
def test_the_numpy_backend_passes_as_a_property(op):
    @settings(SEEDED, max_examples=8)
    @given(cases(op, backend="numpy"))
    def holds(case):
        assert case.op == op
        check(load("numpy"), case)

    holds()


@SEEDED
@given(cases("avg_pool", backend=Narrow))
def test_cases_stay_within_a_narrow_backend(case):
    assert Narrow.supports(case.op, case.p, case.shapes, case.dtype)


@SEEDED
@given(cases("max_pool", layout="BHWC", dtype=np.int8, max_size=40))
def test_cases_can_be_narrowed(case):
    (x,) = case.arrays()
    assert (case.p.layout, x.dtype) == ("BHWC", np.int8)
    assert x.size <= 40


@pytest.mark.slow
def test_cases_shrink_to_a_few_cells():
    def fails(case):
        try:
            check(StartsAtZero(), case)
        except AssertionError:
            return True
        return False

    case = find(cases("max_pool", StartsAtZero), fails, settings=settings(SEEDED, max_examples=100))
    assert np.prod(case.shapes[0]) <= 4


def test_check_raises_the_diagnosis():
    case = Case.of("max_pool", np.float32([[[[-1, -2]]]]), p=reference.Pool((1, 2)))
    with pytest.raises(AssertionError) as failure:
        check(StartsAtZero(), case)
    for words in ("is 0, expected -1", "started at zero", "poolcert replay", case.id):
        assert words in str(failure.value)


def test_a_property_whose_cases_are_all_refused_does_not_pass():
    @SEEDED
    @given(cases("avg_pool", backend=Refuses))
    def holds(case):
        check(Refuses(), case)

    with pytest.raises((Unsatisfiable, FailedHealthCheck)):
        holds()
    with pytest.raises(Unsupported):
        check(Refuses(), "avg_pool/float32/1x1x1x1/ramp.0/kernel=1")


def test_a_class_inside_a_test_is_certified_in_workers():
    class Local(Backend):
        def avg_pool(self, x, p):
            return reference.avg_pool(x, p)

    result = certify(Local, level="quick", max_cases=30, jobs=1)
    assert (result.verdict, result.counts.passed) == ("certified", 30)
    assert result.coverage[0].unmeasured


BACKENDS = """
from poolcert import reference
from poolcert.backends import Backend, Unsupported
from poolcert.conformance import certify, conformance_tests

class Mine(Backend):
    dtypes = ("float32", "float16")
    layouts = ("BCHW", "BHWC")

    def avg_pool(self, x, p):
        return reference.avg_pool(x, p) + x.dtype.type(p.layout == "BHWC" and x.itemsize == 2)

    def reshape(self, x, p):
        if x.itemsize == 2:
            raise Unsupported("no halves")
        return reference.reshape(x, p)
"""


@pytest.mark.slow
def test_certify_runs_an_unguarded_script_once(tmp_path):
    script = (
        "print('started')\nprint(certify(Mine, op='avg_pool', max_cases=60, out='out').verdict)"
    )
    (tmp_path / "script.py").write_text(BACKENDS + script)

    assert run(sys.executable, "script.py", cwd=tmp_path).stdout.split() == ["started", "failed"]
    reproducer = run(sys.executable, "out/mine/findings/1.py", cwd=tmp_path)
    assert (reproducer.returncode, reproducer.stderr) == (1, "")


@pytest.fixture
def project(tmp_path):
    tests = "TestMine = conformance_tests(Mine, level='quick', max_cases=150)"
    (tmp_path / "test_mine.py").write_text(BACKENDS + tests)
    return tmp_path


def pytest_in(folder, *arguments):
    return run(sys.executable, "-m", "pytest", "-q", *arguments, cwd=folder).stdout


def test_items_are_named_by_op_layout_and_dtype(project):
    output = pytest_in(project)

    assert "2 failed, 4 passed" in output
    assert "test_conformance[avg_pool-BHWC-float16]" in output
    assert "avg_pool/float16/1x1x1x1/literal" in output
    assert "nothing was judged: no halves" in output


@pytest.mark.slow
def test_items_run_on_a_remote_xdist_worker(project):
    serve = """
        import socket, sys
        from execnet.gateway_base import get_execmodel
        from execnet.script import socketserver
        socketserver.execmodel = get_execmodel("main_thread_only")
        socketserver.startserver(socket.socket(fileno=int(sys.argv[1])), loop=False)
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", dedent(serve), str(listener.fileno())]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            command, cwd=project, pass_fds=[listener.fileno()], **quiet
        ) as server:
            address = f"socket=127.0.0.1:{listener.getsockname()[1]}//chdir={project}"
            output = pytest_in(project, "-d", "--tx", address, "-k", "avg_pool", "-v", "-v")
            server.kill()

    assert "[gw0]" in output
    assert "1 failed, 3 passed" in output
