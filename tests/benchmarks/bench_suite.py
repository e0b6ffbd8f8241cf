"""How fast the suite itself is. Not a test: docs/speed.md says how to run it."""

import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from support import CHECKOUT
from support.commands import POOLCERT, poolcert, run
from support.pool_samples import REAL_LAYERS

from poolcert.conformance import Case

CASES = 12_000
SCRIPT_CASES = 3_000
EXAMPLES = {
    "c/adapter.py": "avg_pool",
    "fortran/adapter.py": "avg_pool",
    "shader/adapter.py": "max_pool",
    "avg_pool.py": "avg_pool",
    "ceil_mode_bug.py": "avg_pool",
}
# What a user would write without poolcert. It counts mismatches, as onnx.reference has bugs.
SCRIPT = f"""
import numpy as np
import onnxruntime
from hypothesis import HealthCheck, given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
outcomes = []

@settings(max_examples={SCRIPT_CASES}, deadline=None, derandomize=True,
          suppress_health_check=list(HealthCheck))
@given(st.data())
def compare(data):
    def numbers(low, high):
        return [data.draw(st.integers(low, high)) for _ in range(2)]

    kernel = numbers(1, 4)
    shape = numbers(1, 3) + [size + more for size, more in zip(kernel, numbers(0, 6))]
    x = data.draw(arrays(np.float32, tuple(shape), elements=st.floats(-4, 4, width=32)))
    pads = [data.draw(st.integers(0, size // 2)) for size in kernel] * 2
    node = helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=kernel, pads=pads,
                            strides=numbers(1, 3), count_include_pad=numbers(0, 1)[0])
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    model = helper.make_model(helper.make_graph([node], "pool", *ends), ir_version=10,
                              opset_imports=[helper.make_opsetid("", 19)])
    right = ReferenceEvaluator(model).run(None, dict(x=x))[0]
    got = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, dict(x=x))[0]
    outcomes.append(np.allclose(got, right, atol=1e-5))

compare()
assert len(outcomes) == {SCRIPT_CASES}
"""
# The loop and the scope of the starter for programs, as a library.
ENTRY = """
void avg_pool(const float *x, float *y, int planes, int padded, const int *h, const int *w) {
    for (int n = 0; n < planes * h[1] * w[1]; n++) {
        const float *plane = x + n / (h[1] * w[1]) * h[0] * w[0];
        int top = n / w[1] % h[1] * h[3] - h[4], left = n % w[1] * w[3] - w[4], cells = 0;
        float sum = 0;
        for (int i = top; i < top + h[2]; i++)
            for (int j = left; j < left + w[2]; j++)
                if (i >= 0 && i < h[0] && j >= 0 && j < w[0]) sum += plane[i * w[0] + j], cells++;
        y[n] = sum / (padded ? h[2] * w[2] : cells);
    }
}
"""
ADAPTER = """
import numpy as np
from poolcert.backends import Backend, Library

LIBRARY = Library("entry.c")

class Mine(Backend):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        plain = p.dilation == (1, 1) and min(map(min, p.pads)) >= 0 and not p.ceil_mode
        return plain and not any(axis.has_empty_window() for axis in p.axes(shapes[0]))

    def avg_pool(self, x, p):
        y, axes = self.empty(p.output_shape(x.shape), x.dtype), p.axes(x.shape)
        h, w = (np.int32([a.size, a.outputs, a.kernel, a.stride, a.before]) for a in axes)
        LIBRARY.avg_pool(x, y, x.shape[0] * x.shape[1], int(p.count_include_pad), h, w)
        return y
"""


def certifies(benchmark, folder, *arguments, rounds=2, status=0):
    command = ("certify", *arguments)
    done = benchmark.pedantic(poolcert, command, {"cwd": folder}, rounds=rounds)
    assert done.returncode == status, done.stdout
    return done


@pytest.mark.benchmark(group=f"onnxruntime: {CASES:,} cases against the script's {SCRIPT_CASES:,}")
@pytest.mark.parametrize("way", ["plain", "known", "script"])
def test_onnxruntime(benchmark, tmp_path, way):
    if way != "script":
        known = ("--known", "onnxruntime") if way == "known" else ()
        certifies(benchmark, tmp_path, "onnxruntime", "--op=avg_pool", *known, status=not known)
        return
    done = benchmark.pedantic(run, (sys.executable, "-c", SCRIPT), {"cwd": tmp_path}, rounds=2)
    assert done.returncode == 0, done.stderr


@pytest.mark.benchmark(group="quick, from start to report")
@pytest.mark.parametrize("adapter", EXAMPLES)
def test_quick(benchmark, tmp_path, adapter):
    selection = (CHECKOUT / "examples" / adapter, "--op", EXAMPLES[adapter])
    certifies(
        benchmark, tmp_path, *selection, "--level", "quick", rounds=4, status="bug" in adapter
    )


@pytest.mark.benchmark(group="one C kernel, judged in a library and over a pipe")
@pytest.mark.parametrize("way", ["library", "pipe"])
def test_pipe(benchmark, tmp_path, way):
    poolcert("init", "program", cwd=tmp_path)
    run("make", cwd=tmp_path)
    (tmp_path / "entry.c").write_text(ENTRY)
    (tmp_path / "adapter.py").write_text(ADAPTER)
    backend = ["adapter.py"] if way == "library" else ["--exec", "./kernel"]
    certifies(benchmark, tmp_path, *backend, "--no-coverage", "--jobs", 1, rounds=3)


@pytest.mark.benchmark(group="standard, with warm caches")
@pytest.mark.parametrize("backend", ["numpy", "numba", "gl"])
def test_standard(benchmark, tmp_path, backend):
    poolcert("certify", backend, "--level", "quick", cwd=tmp_path)
    done = certifies(benchmark, tmp_path, backend, "--fail-under", 100, rounds=1)
    assert "never entered" not in done.stdout


@pytest.mark.benchmark(group="the README's first command, with empty caches")
def test_first_command(benchmark, tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    print(certifies(benchmark, tmp_path, "--level", "quick", rounds=1).stdout)


@pytest.mark.parametrize("cases", [CASES, 10 * CASES])
def test_memory_and_the_parents_share(tmp_path, capsys, cases):
    command = ("certify", "numpy", "--op", "avg_pool", "--level", "deep", f"--max-cases={cases}")
    parent = psutil.Popen([*POOLCERT, *command], cwd=tmp_path)
    peaks, seconds = Counter(), {}
    while parent.poll() is None:
        with suppress(psutil.Error):
            for process in (parent, *parent.children(recursive=True)):
                role = "parent" if process is parent else "worker"
                peaks[role] = max(peaks[role], process.memory_info().rss >> 20)
                seconds[process.pid] = sum(process.cpu_times()[:2])
        time.sleep(0.05)
    share = seconds[parent.pid] / sum(seconds.values())
    with capsys.disabled():
        print(f"\n{cases:,} cases: peak MiB {dict(peaks)}; the parent's processor time {share:.1%}")
    assert parent.returncode == 0


@pytest.mark.benchmark(group="the reference on a real layer")
@pytest.mark.parametrize("case_id", REAL_LAYERS, ids=lambda case_id: case_id.partition("/uni")[0])
def test_reference(benchmark, case_id):
    case = Case.from_id(case_id)
    (expected,) = benchmark.pedantic(case.expected, (case.arrays(),), rounds=2)
    assert expected.value.size
