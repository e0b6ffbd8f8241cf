"""What only a GPU gets wrong fails in emulation, and right kernels that come close to it pass."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from catalogue import gpu
from support.commands import poolcert

SMALL = {"max_cases": 40, "max_work": 1000, "jobs": 0, "no_coverage": True, "fail_fast": True}
SMALL |= {"device": "emulated"}


def check(entry, result):
    messages = [finding.message for finding in result.findings]
    assert result.verdict == ("failed" if entry.kind else "certified"), (messages, result.reasons)
    for finding in result.findings:
        assert (finding.kind, entry.says in finding.message) == (entry.kind, True), messages
        assert max(shape[-1] for shape in finding.shapes) <= 8


@pytest.mark.slow
@pytest.mark.needs("g++")
@pytest.mark.parametrize("entry", gpu.CUDA, ids=lambda entry: entry.name)
def test_cuda(entry):
    check(entry, entry.certify(**SMALL))


@pytest.fixture(scope="module")
def other_process():
    """Triton's LLVM cannot share a process with Mesa's, which other tests load."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@pytest.mark.needs("torch", "triton")
@pytest.mark.parametrize("entry", gpu.TRITON, ids=lambda entry: entry.name)
def test_triton(entry, other_process):
    flags = SMALL | {"max_cases": 12, "max_work": 60}
    check(entry, other_process.submit(entry.certify, **flags).result())


@pytest.mark.slow
@pytest.mark.needs("g++")
def test_a_race_names_the_lines_of_both_accesses():
    lines = Path(gpu.__file__).with_name("kernels.cu").read_text().splitlines()
    entry = next(entry for entry in gpu.CUDA if entry.name == "waits_only_for_its_warp")
    (finding,) = entry.certify(**SMALL).findings

    numbers = re.match(
        r"a data race between kernels.cu:(\d+) and kernels.cu:(\d+);", finding.message
    )
    named = "\n".join(lines[int(number) - 1] for number in numbers.groups())
    assert "of_warp[threadIdx.x / 32] = total" in named
    assert "of_warp[0] + of_warp[1]" in named


SIMULATED = """
import numpy as np
from numba import cuda

@cuda.jit
def total(a, b, y):
    if (i := cuda.grid(1)) < y.size:
        y[i] = a[i] + b[i]

def add(a, b):
    a, b = np.broadcast_arrays(a, b)
    y = cuda.device_array(a.size, a.dtype)
    total[BLOCKS, 2](cuda.to_device(a.ravel()), cuda.to_device(b.ravel()), y)
    return y.copy_to_host().reshape(a.shape)
"""


@pytest.mark.needs("numba")
@pytest.mark.parametrize(("blocks", "status"), [("a.size // 2 + 1", 0), ("1", 1)])
def test_numba_cuda_runs_in_its_simulator(tmp_path, blocks, status):
    (tmp_path / "k.py").write_text(SIMULATED.replace("BLOCKS", blocks))
    flags = ("--max-cases", 20, "--max-work", 40, "--no-coverage", "--fail-fast", "--jobs", 1)
    target = ("k.py:add@numpy.add", "--level", "quick", "--device", "emulated")
    done = poolcert("certify", *target, *flags, cwd=tmp_path)
    assert (done.returncode, "ran in its simulator" in done.stdout) == (status, True), done.stdout
