"""Kernels that crash, hang, scribble or remember become findings, and the run goes on."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from support.adapter_files import write_adapter
from support.commands import POOLCERT, poolcert, run, stored_result
from support.misbehaving import TOP, adapter, certified

from poolcert.conformance import certify


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("ctypes.string_at(0)", "crash", "Segmentation fault (mine.py"),
        ("os.abort()", "crash", "Abort"),
        ("os._exit(0)", "crash", "exited with status 0"),
        ("time.sleep(60)", "timeout", "no answer in 0.5 s"),
        ("raise SystemExit(4)", "error", "SystemExit: 4 (mine.py, line"),
        ("x[...] = 7", "memory", "changed its input x"),
        ("outside(x, x.size).value", "memory", "guard page"),
        ("outside(x, -1).value", "memory", "guard page"),
        ("outside(y, y.size + 5).value = 1", "memory", ""),
        ("return None", "dtype", "NoneType"),
    ],
)
def test_a_hostile_case_is_a_finding_and_the_run_goes_on(tmp_path, statement, kind, words):
    result = certified(adapter(tmp_path, statement), timeout=0.5 if kind == "timeout" else 30)

    assert result.verdict == "failed"
    assert {finding.kind for finding in result.findings} == {kind}
    assert words in result.findings[0].message
    assert {"ceil_mode", "dilated"} <= set(result.findings[0].traits)
    assert result.counts.judged == 250
    assert result.counts.passed > 150


@pytest.mark.slow
def test_one_crash_does_not_hide_another(tmp_path):
    body = """
    dtypes = ("float32", "int8")
    avg_pool = None

    def index(self, x, p):
        y = reference.index(x, p)
        if y.size == 0:
            os.abort()
        if x.dtype == "int8":
            os.abort()
        return y
    """
    result = certified(write_adapter(tmp_path / "mine.py", body))

    causes = [{"empty_output", "int8"}.intersection(one.traits) for one in result.findings]
    assert sorted(map(sorted, causes)) == [["empty_output"], ["int8"]]
    assert result.counts.judged == 250


@pytest.mark.slow
def test_runaway_memory_is_stopped(tmp_path):
    hoard = "[np.ones(1 << 24) for _ in range(24)] and time.sleep(20)"
    result = certified(adapter(tmp_path, hoard, condition="True"), max_cases=1)

    assert [finding.kind for finding in result.findings] == ["crash"]
    assert "2 GiB" in result.findings[0].message


@pytest.mark.slow
@pytest.mark.parametrize("statement", ["os.abort()", "y += 1", "raise RuntimeError('no')"])
def test_a_backend_that_fails_everywhere_is_given_up(tmp_path, statement):
    result = certify(adapter(tmp_path, statement, condition="True"), jobs=1)

    assert len(result.findings) == 1
    assert result.findings[0].shapes == [[1, 1, 1, 1]]
    assert result.counts.judged < 2000


def test_unwritten_output_is_named(tmp_path):
    result = certified(adapter(tmp_path, "return self.empty(y.shape, y.dtype)"))

    assert len(result.findings) == 1
    assert "left unwritten" in result.findings[0].explanation


def test_a_kernel_that_needs_aligned_arrays_is_no_false_alarm(tmp_path):
    result = certified(adapter(tmp_path, "ctypes.string_at(0)", condition="x.ctypes.data % 16"))

    assert (result.verdict, result.counts.passed) == ("certified", 250)
    assert "alignment" in result.environment


def test_a_buffer_that_the_backend_keeps_stays_its_own(tmp_path):
    body = """
    def avg_pool(self, x, p):
        if not hasattr(self, "one"):
            self.one = self.empty((3,), x.dtype)[1:]
            self.one[:] = 1
        return reference.avg_pool(x, p) * self.one[0]
    """
    assert certified(write_adapter(tmp_path / "mine.py", body)).verdict == "certified"


CACHE = """
plans = {}

def avg_pool(self, x, p):
    key = (x.shape, p.kernel, p.stride, p.pads, p.dilation, p.ceil_mode, %s)
    return reference.avg_pool(x, self.plans.setdefault(key, p))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", [CACHE % "p.layout", CACHE % "p.count_include_pad" + 'layouts = ("BCHW", "BHWC")']
)
def test_a_cache_whose_key_lacks_a_parameter_is_traced_to_two_calls(tmp_path, body):
    path = write_adapter(tmp_path / "mine.py", body)
    result = certify(path, max_cases=3000, skip="huge", jobs=1, out=tmp_path / "out")

    assert {finding.kind for finding in result.findings} == {"state"}
    assert len(result.findings[0].history) == 1
    script = tmp_path / "out" / "mine" / result.findings[0].reproducer
    assert run(sys.executable, script, cwd=tmp_path).returncode == 1


@pytest.mark.slow
def test_a_fault_on_every_nth_call_gets_a_script_that_makes_those_calls(tmp_path):
    body = """
    calls = 0

    def avg_pool(self, x, p):
        self.calls += 1
        y = reference.avg_pool(x, p)
        return y if self.calls % 128 else np.full_like(y, 99)
    """
    path = write_adapter(tmp_path / "mine.py", body, top=TOP)
    (finding,) = certified(path, max_cases=300, out=tmp_path / "out").findings

    assert (finding.kind, len(finding.history)) == ("state", 127)
    script = tmp_path / "out" / "mine" / finding.reproducer
    assert run(sys.executable, script, cwd=tmp_path).returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("statement", ["os._exit(0)", "outside(x, x.size).value", "y += 1"])
def test_the_script_fails_until_the_bug_is_fixed(tmp_path, statement):
    result = certified(adapter(tmp_path, statement), max_cases=60, out=tmp_path / "out")
    script = tmp_path / "out" / "mine" / result.findings[0].reproducer

    assert "np.array([[[[" in script.read_text()
    assert run(sys.executable, script, cwd="/").returncode == 1
    adapter(tmp_path, "pass")
    assert run(sys.executable, script, cwd="/").returncode == 0


def test_what_a_backend_prints_stays_out_of_the_output(tmp_path):
    adapter(tmp_path, "print('NOISE'); os.write(1, b'NOISE'); os.write(2, b'NOISE')", "True")
    done = poolcert("certify", "mine.py", "--level", "quick", "--max-cases", 50, cwd=tmp_path)

    assert done.returncode == 0
    assert "NOISE" not in done.stdout + done.stderr


def test_ctrl_c_leaves_a_valid_result_and_no_process(tmp_path):
    stall = "open('stalled', 'w').close(); time.sleep(600)"
    adapter(tmp_path, stall, condition="x.size % 97 == 5")
    command = [*POOLCERT, "certify", "mine.py", "--jobs", "2"]
    # A shell's background job ignores Ctrl-C, and so would its children.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, preexec_fn=heed
    ) as process:
        while not (tmp_path / "stalled").exists():
            assert process.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, signal.SIGINT)

    assert process.returncode == 3
    assert stored_result(tmp_path, "mine")["verdict"] == "incomplete"
    assert "interrupted" in json.dumps(stored_result(tmp_path, "mine")["reasons"])
    assert workers
    # A keeper ends just after it has reported, and an orphan may stay a zombie for a while.
    _, left = psutil.wait_procs(workers, timeout=10)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


def test_fail_fast_stops_at_one_shrunk_finding(tmp_path):
    result = certified(adapter(tmp_path, "y += 1"), max_cases=1000, fail_fast=True)

    assert [finding.shapes for finding in result.findings] == [[[1, 1, 1, 1]]]
    assert result.counts.judged < 500
