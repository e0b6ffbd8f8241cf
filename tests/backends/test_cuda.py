"""CUDA runs as host C++: in a Library, and in a module that torch would have compiled."""

from textwrap import dedent

import numpy as np
import pytest
from support import CHECKOUT
from support.commands import poolcert, stored_result

from poolcert.backends import Library, Unavailable, hooks

pytestmark = pytest.mark.needs("g++")

EXAMPLE = (CHECKOUT / "examples/cuda_module.py").read_text()
SMALL = ("--level", "quick", "--max-cases", 200, "--max-work", 2000, "--jobs", 1)


@pytest.fixture(autouse=True)
def forget_the_emulation(monkeypatch):
    monkeypatch.setattr(hooks, "emulated", set())


def library_of(folder, text):
    (folder / "k.cu").write_text(dedent(text))
    return Library(folder / "k.cu")


def test_warps_shared_memory_atomics_and_halves(tmp_path):
    library = library_of(
        tmp_path,
        """
        #include <cuda_fp16.h>
        #define LAUNCH(kernel, ...) kernel<<<dim3{1, 2}, dim3(32, 3), 12>>>(__VA_ARGS__)
        template <class T> __global__ void sum(const T* x, float* y, unsigned* votes) {
            extern __shared__ __align__(16) float partial[];
            float value = __half2float(x[(blockIdx.y * 3 + threadIdx.y) * 32 + threadIdx.x]);
            atomicMax(votes, __ballot_sync(~0u, value < 4));
            for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
            if (threadIdx.x) return;
            partial[threadIdx.y] = value;
            __syncthreads();
            if (threadIdx.y == 1) atomicAdd(y, partial[0] + partial[1] + partial[2]);
        }
        __global__ void peek(float* y) { __shared__ float a[2][2], b; y[0] = a[1][1]; y[1] = b; }
        extern "C" int run(const __half* x, float* y, unsigned* votes) {
            LAUNCH(sum, x, y, votes);
            peek<<<1, 1>>>(y + 1);
            peek<<<1, 1025>>>(y);
            return cudaGetLastError();
        }
    """,
    )
    y, votes = np.zeros(3, np.float32), np.zeros(1, np.uint32)
    assert library.run(np.arange(192, dtype=np.float16), y, votes) == 9  # too many threads
    assert (y[0], votes[0]) == (191 * 96, 0b1111)
    assert np.isnan(y[1:]).all()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("#include <cudnn.h>", "cudnn"),
        ('__device__ void f() { asm volatile("exit;"); }', "inline PTX"),
    ],
)
def test_what_cannot_be_emulated_is_named(tmp_path, text, name):
    with pytest.raises(Unavailable, match=f"{name} cannot be emulated"):
        library_of(tmp_path, text)


def certify(folder, text, *flags):
    (folder / "k.py").write_text(text)
    done = poolcert("certify", "k.py", *SMALL, *flags, cwd=folder)
    assert done.returncode < 2, done.stderr
    return done, stored_result(folder, "k")


@pytest.mark.needs("torch")
def test_the_example_certifies_with_counts_on_the_lines_of_its_string(tmp_path):
    done, result = certify(tmp_path, EXAMPLE)
    assert done.stdout.startswith("k: certified (quick; 1 op; max-work: 2000; in emulation;")
    (file,) = result["coverage"]
    assert result["adapter_only"] is None
    lines = {EXAMPLE.splitlines()[one["line"] - 1].strip(): one for one in file["lines"]}
    (guard,) = (one for text, one in lines.items() if text.startswith("if (output < outputs)"))
    assert [branch["count"] > 0 for branch in guard["branches"]] == [True, True]


@pytest.mark.needs("torch")
def test_a_missing_barrier_is_one_shrunk_finding(tmp_path):
    _, result = certify(
        tmp_path, EXAMPLE.replace("__syncthreads();  // the", "// the"), "--no-coverage"
    )
    (finding,) = result["findings"]
    assert finding["kind"] == "value"
    assert np.prod(finding["shapes"]) <= 4
