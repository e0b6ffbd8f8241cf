"""An offset that overflows is found, and a kernel that only takes too much is not blamed."""

import shutil
import sys
from collections import deque

import pytest
from support import CHECKOUT
from support.adapter_files import write_adapter
from support.commands import poolcert, run, stored_result

from poolcert.conformance import Case
from poolcert.conformance.execution.session import Outcome
from poolcert.conformance.runner.huge_run import _Patience

FEW = ("--max-cases", 150, "--no-coverage", "--jobs", 1)
HUGE_ID = "avg_pool/float32/1x1x47768x47768/edges.0/kernel=2/stride=47766"
ADD_IN_TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(a, b, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)

def add(a, b):
    y = torch.empty(a.shape, dtype=a.dtype, device=a.device)
    kernel[(triton.cdiv(y.numel(), 1024),)](a.contiguous(), b.contiguous(), y, y.numel(), 1024)
    return y
"""
ADD_IN_CUDA = """
__global__ void kernel(const float* a, const float* b, float* y, long n) {
    long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a[i] + b[i];
}
extern "C" void add(const float* a, const float* b, float* y, long n) {
    long blocks = (n + 63) / 64;
    if (n) kernel<<<blocks, 64>>>(a, b, y, n);
}
"""
CUDA_ADAPTER = """
import numpy as np
from poolcert.backends import Backend, Library

LIBRARY = Library("k.cu")

class Add(Backend):
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return shapes[0] == shapes[1] and 0 not in shapes[0]

    def broadcast_add(self, a, b, p):
        y = self.empty(a.shape, a.dtype)
        LIBRARY.add(a, b, y, np.int64(y.size))
        return y
"""


def replay_with(tmp_path, statement):
    """Replay a huge case on an adapter that starts with this statement if the input is huge."""
    body = f"""
    def avg_pool(self, x, p):
        if x.size > 2**31:
            {statement}
        return reference.avg_pool(x, p)
    """
    write_adapter(tmp_path / "k.py", body, top="import numpy as np")
    return poolcert("replay", "k.py", HUGE_ID, cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.needs("gcc")
@pytest.mark.parametrize("offset", ["row * w.size", "(unsigned)row * w.size"])
def test_a_narrow_offset_in_c_fails_and_can_be_left_out(tmp_path, offset):
    shutil.copytree(CHECKOUT / "examples/c", tmp_path, dirs_exist_ok=True)
    kernel = tmp_path / "avg_pool.c"
    assert poolcert("certify", "adapter.py", *FEW, cwd=tmp_path).returncode == 0
    kernel.write_text(kernel.read_text().replace("(size_t)row * w.size", offset))

    assert poolcert("certify", "adapter.py", *FEW, cwd=tmp_path).returncode == 1
    (finding,) = stored_result(tmp_path, "cexample")["findings"]
    limit = 32 if "unsigned" in offset else 31
    assert finding["title"] == f"an offset or a size overflows at 2^{limit} elements"
    assert finding["scope_flags"] == "--skip huge"
    assert limit == 32 or finding["backtrace"][0].startswith("avg_pool.c:20")

    report = tmp_path / "poolcert-report/cexample"
    assert run(sys.executable, report / finding["reproducer"], cwd=tmp_path).returncode == 1
    known = ("--known", report / "known.toml", "--seed", 1, "--out", "again")
    assert poolcert("certify", "adapter.py", *FEW, *known, cwd=tmp_path).returncode == 0
    done = poolcert("certify", "adapter.py", *FEW, "--skip", "huge", cwd=tmp_path)
    assert (done.returncode, "skip: huge" in done.stdout) == (0, True)


@pytest.mark.slow
@pytest.mark.needs("torch", "triton")
@pytest.mark.parametrize(("cast", "status"), [(".to(tl.int64)", 0), ("", 1)])
def test_triton_runs_the_blocks_at_the_edges(tmp_path, cast, status):
    (tmp_path / "k.py").write_text(ADD_IN_TRITON.replace(".to(tl.int64)", cast))
    flags = ("--like", "torch.add", "--dtype", "float32", "--only", "huge and same_shapes")
    done = poolcert("certify", "k.py:add", *flags, *FEW, cwd=tmp_path)

    assert done.returncode == status, done.stdout
    assert ("overflows at 2^31 elements" in done.stdout) == bool(status)
    assert ("before a, at k.py:7" in done.stdout) == bool(status)


@pytest.mark.slow
@pytest.mark.needs("g++")
@pytest.mark.parametrize(
    ("right", "wrong", "shape", "said"),
    [
        ("", "", "17x134217728", "passed"),
        ("long i = (long)", "int i = ", "17x134217728", "elements before argument"),
        ("(n + 63) / 64", "n > 64 * 999 ? 999 : (n + 63) / 64", "17x524288", "is nan"),
        ("(n + 63) / 64", "n > 64 * 999 ? 999 : (n + 63) / 64", "17x134217728", "not judged"),
    ],
)
def test_cuda_runs_the_blocks_at_the_edges(tmp_path, right, wrong, shape, said):
    (tmp_path / "k.cu").write_text(ADD_IN_CUDA.replace(right, wrong))
    (tmp_path / "k.py").write_text(CUDA_ADAPTER)
    case = f"broadcast_add/float32/{shape}+{shape}/edges.0"
    assert said in poolcert("replay", "k.py", case, "--device", "emulated", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("statement", "status", "said"),
    [
        ("x = x.copy()", 3, "not judged"),
        pytest.param("while True: pass", 3, "took over 3 s", marks=pytest.mark.slow),
        ("raise MemoryError", 3, "more memory than the machine has"),
        ("assert False", 3, "refused"),
        ("raise ValueError('the input is too large')", 3, "refused"),
        ("raise RuntimeError('Expected n <= std::numeric_limits<int>::max()')", 3, "refused"),
        ("raise ValueError('the stride is out of range')", 3, "refused"),
        ("raise OverflowError('no room in 4 bytes')", 3, "refused"),
        ("np.int32(x.size)", 1, "OverflowError"),
        ("return np.zeros((1, 1, 2, 2), 'f')", 1, "output[0, 0, 0, 0] is 0"),
        ("return np.zeros((1, 1, 2, 3), 'f')", 1, "expected (1, 1, 2, 2)"),
        ("x[0, 0, -1, -1] = 0; return x[..., :2, :2]", 1, "changed its input x"),
    ],
)
def test_a_limit_and_a_refusal_are_told_from_a_bug(tmp_path, statement, status, said):
    done = replay_with(tmp_path, statement)
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout


@pytest.mark.parametrize(
    ("jobs", "reason"), [pytest.param(1, "256 MiB", marks=pytest.mark.slow), (0, "needs a worker")]
)
def test_a_kernel_that_copies_certifies_and_the_run_says_what_it_left(tmp_path, jobs, reason):
    write_adapter(tmp_path / "k.py")
    done = poolcert("certify", "k.py", "--max-cases", 60, "--jobs", jobs, cwd=tmp_path)
    (op,) = stored_result(tmp_path, "mine")["ops"]

    assert (done.returncode, op["counts"]["passed"]) == (0, 60)
    assert any(reason in text for text in op["not_judged"]), op["not_judged"]


@pytest.mark.slow
def test_supports_that_rules_out_huge_arrays_is_named(tmp_path):
    body = """
    @classmethod
    def supports(cls, op, p, shapes, dtype):
        return max(*p.stride, *p.dilation) < 2**12 and math.prod(shapes[0]) < 2**20
    """
    write_adapter(tmp_path / "k.py", body, top="import math")
    done = poolcert("certify", "k.py", "--max-cases", 60, "--jobs", 0, cwd=tmp_path)
    assert "huge (an array that spans over 2^27 elements" in done.stdout


def test_only_cases_that_no_stop_could_hold_back_run_side_by_side():
    cases = [Case.from_id(HUGE_ID.replace("edges.0", f"edges.{seed}")) for seed in range(5)]
    patience = _Patience()
    waiting = deque(cases)

    assert patience.take_those_sure_to_run(waiting) == cases[:2]
    for case in cases[:2]:
        patience.note(case, "over_limit", Outcome(frozenset(), None, "stopped", is_over_limit=True))
    assert patience.take_those_sure_to_run(waiting) == []
    assert list(waiting) == cases[2:]
