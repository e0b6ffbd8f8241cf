"""CUDA runs as host C++: in a Library, and in a module that torch would have compiled."""

import ctypes
import mmap
import os
import sys
from textwrap import dedent

import numpy as np
import pytest
from support import CHECKOUT
from support.commands import poolcert, run, stored_result

from poolcert.backends import Library, Unavailable, device, hooks
from poolcert.backends.emulation.device_code import HEADERS, kernels_alone
from poolcert.backends.errors import OverLimit
from poolcert.backends.evidence import ledger
from poolcert.backends.native_runtime.arguments import Memory
from poolcert.backends.native_runtime.errors import LibraryError
from poolcert.backends.native_runtime.real_gpu import pages_of

pytestmark = pytest.mark.needs("g++")

EXAMPLE = (CHECKOUT / "examples/cuda_module.py").read_text()
SMALL = ("--level", "quick", "--max-cases", 200, "--max-work", 2000, "--jobs", 1)


@pytest.fixture(autouse=True)
def forget_the_emulation(monkeypatch):
    monkeypatch.setattr(hooks, "emulated", set())
    device.set_up("emulated")
    yield
    device.set_up(None)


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
        ("__global__ void f(unsigned* y) { *y = __vmaxs4(*y, 1); }", "__vmaxs4"),
    ],
)
def test_what_cannot_be_emulated_is_named(tmp_path, text, name):
    with pytest.raises(Unavailable, match=name):
        library_of(tmp_path, text)


def test_everyday_intrinsics(tmp_path):
    library = library_of(
        tmp_path,
        """
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        #include <math_constants.h>
        __device__ __noinline__ float twice(float v) { return __fadd_rn(v, v); }
        template <int N> __global__ void each(float* y) {
            __shared__ union { float f; int i; } both;
            __half2 pair = __float2half2_rn(2048) + __floats2half2_rn(1, 2);
            __nv_bfloat162 brain = __floats2bfloat162_rn(257, 1);
            int any = __syncthreads_or(threadIdx.x == 1), count = __syncthreads_count(1);
            if (threadIdx.x) return;
            both.f = N;
            float values[] = {
                __low2float(pair), __high2float(pair), __low2float(brain), float(any), float(count),
                float(__hisnan(__hmax_nan(pair.x, __float2half(CUDART_NAN_F)))), twice(__ldcs(y)),
                __int2float_rn(__float2int_rd(-1.5f)), float(__umulhi(1u << 31, 6)),
                float(make_char4(-1, 0, 0, 0).x), float(CUDART_INF), both.f};
            for (int i = 0; i < 12; i++) y[i] = values[i];
        }
        extern "C" void run(float* y, int n) {
            cudaDeviceProp properties;
            int blocks, threads;
            cudaGetDeviceProperties(&properties, 0);
            cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, each<2>);
            if (n < 4) each<2><<<1, properties.warpSize>>>(y);
            else each<(4 > 3)><<<1, threads>>>(y);
        }
    """,
    )
    library.run(y := np.full(12, 4, np.float32), 3)
    assert y.tolist() == [2048, 2050, 256, 1, 32, 1, 8, -2, 3, -1, np.inf, 2]


def test_a_race_outside_a_case_raises(tmp_path):
    text = """__global__ void k(int* y) { *y = threadIdx.x; }
        extern "C" void run(int* y) { k<<<1, 2>>>(y); }"""
    with pytest.raises(RuntimeError, match=r"a data race between k\.cu:1 and k\.cu:1"):
        library_of(tmp_path, text).run(np.zeros(1, np.int32))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "name"), [("while (!*y) {}", "polls memory"), ("*y = *new int;", "the allocation")]
)
def test_what_a_kernel_does_and_cannot_be_emulated_is_named(tmp_path, body, name):
    text = f"""__global__ void k(volatile int* y) {{ {body} }}
        extern "C" void run(int* y) {{ k<<<1, 2>>>(y); }}"""
    with pytest.raises(Unavailable, match=name):
        library_of(tmp_path, text).run(np.zeros(1, np.int32))


@pytest.mark.slow
def test_a_launch_that_is_slow_to_emulate_is_no_hang(tmp_path):
    text = """__global__ void k(int* y) { __syncthreads(); }
        extern "C" void run(int* y) { k<<<2000000000, 64>>>(y); }"""
    library = library_of(tmp_path, text)
    with ledger.keeping(record := ledger.Ledger()):
        library.run(np.zeros(1, np.int32))
    with pytest.raises(OverLimit, match="took the emulator over 10 s"):
        record.require_every_launch()


def test_a_bare_address_is_not_taken_for_the_hosts_memory(tmp_path):
    text = """__global__ void k(int* y) { *y = 7; }
        extern "C" void run(int* y) { k<<<1, 1>>>(y); }"""
    y = np.zeros(1, np.int32)
    library_of(tmp_path, text).run(ctypes.c_void_p(y.ctypes.data))
    assert y[0] == 7


NVCC = """#!/bin/sh
case "$*" in --version) echo "release 1.2";; *) for unit; do :; done; echo "{}" >&2; exit 1;; esac
"""


@pytest.mark.parametrize("is_in_a_header", [False, True])
def test_only_an_error_in_the_users_code_is_nvccs_refusal(tmp_path, monkeypatch, is_in_a_header):
    place = "/usr/include/c++/vector" if is_in_a_header else "$unit"
    (tmp_path / "nvcc").write_text(NVCC.format(f"{place}(1): error: too odd"))
    (tmp_path / "nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    if is_in_a_header:
        library_of(tmp_path, "__global__ void k() {}")
        assert any("no CUDA compiler checked it, as nvcc 1.2" in text for text in hooks.emulated)
    else:
        with pytest.raises(LibraryError, match=r"nvcc 1\.2 refuses it: k\.cu:1: error: too odd"):
            library_of(tmp_path, "__global__ void k() {}")


def test_nvcc_gets_an_extensions_kernels_on_their_own_lines():
    unit = "#include <torch/extension.h>\nnamespace n {\n__global__ void k() { /* } */ }\n"
    unit += 'at::Tensor f(at::Tensor x) {\n  TORCH_CHECK(x, "}");\n}\nconstexpr int N = 1;\n}'
    lines = kernels_alone(unit, (), None).removeprefix(HEADERS).splitlines()[:8]
    kernel = "__global__ void k() { /* } */ }"
    assert lines == ["", "namespace n {", kernel, "", "", "", "constexpr int N = 1;", "}"]


def test_arrays_that_share_a_page_are_mapped_once():
    page = mmap.PAGESIZE
    arrays = [Memory(None, start, 8, 4) for start in (5 * page, page + 16, 2 * page - 4)]
    assert pages_of(arrays) == [(page, 3 * page), (5 * page, 6 * page)]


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
def test_a_missing_header_of_torchs_is_an_error():
    from poolcert.backends.emulation.extensions import load_inline

    with pytest.raises(LibraryError, match="at::cuda::getCurrentCUDAStream is not declared"):
        load_inline("k", "", "void f() { at::cuda::getCurrentCUDAStream(); }")


SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
setup(name="sums", ext_modules=[CUDAExtension("sums", ["sums.cu"], define_macros=[("ONE", "1")])])
"""
SUMS = """
#include <torch/extension.h>
template <class T> __global__ void sum(const T* a, const T* b, T* y, const int64_t* zero) {
    int i = blockIdx.x + (zero ? *zero - 1 : 0);
    y[i] = max(a[i], a[i]) * ONE + b[i];
}
at::Tensor into(at::Tensor a, at::Tensor b, at::Tensor y, const int64_t* zero = nullptr) {
    TORCH_CHECK(a.is_cuda() && !b.device().is_cpu());
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(a.scalar_type(), "sum", [&] {
        using T = scalar_t;
        sum<T><<<y.numel(), 1>>>(a.data_ptr<T>(), b.data_ptr<T>(), y.data_ptr<T>(), zero);
    });
    return y;
}
at::Tensor right(const at::Tensor& a, const at::Tensor& b) { return into(a, b, at::empty_like(a)); }
TORCH_LIBRARY(sums, m) { m.def("add(Tensor a, Tensor b) -> Tensor"); }
TORCH_LIBRARY_IMPL(sums, CUDA, m) { m.impl("add", &right); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    using at::Tensor;
    m.def("into", [](Tensor a, Tensor b, Tensor y) { return into(a, b, y); });
    m.def("no_device", [](Tensor a, Tensor b) { return into(a, b, torch::empty(a.sizes())); });
    m.def("host_sizes", [](Tensor a, Tensor b) { return into(a, b, a + 0, a.strides().data()); });
    m.def("peeks", [](Tensor a, Tensor b) { return right(a, b) + 0 * *a.data_ptr<float>(); });
}
"""
CALLERS = """
import torch, sums
def dense(a, b):
    return [x.contiguous() for x in torch.broadcast_tensors(a, b)]
def as_op(a, b):
    return torch.ops.sums.add(*dense(a, b))
def never_launches(a, b):
    return a + b if a.numel() < 10**9 else torch.ops.sums.add(a, b)
def host_output(a, b):
    return sums.into(*dense(a, b), torch.empty(a.shape)).cuda()
def left_on_the_host(a, b):
    return as_op(a, b).cpu()
def no_device(a, b):
    return sums.no_device(*dense(a, b))
def host_sizes(a, b):
    return sums.host_sizes(*dense(a, b))
def peeks(a, b):
    return sums.peeks(*dense(a, b))
"""
REPLAY = """
import sys
from poolcert.conformance import reproduce
for name in sys.argv[1:]:
    print("NAME", name)
    for dtype in ("float32", "float16")[: 1 + (name == "as_op")]:
        reproduce(f"k.py:{name}@torch.add", [f"broadcast_add/{dtype}/3+3/ramp.0"])
"""


@pytest.mark.needs("torch")
def test_an_extension_from_a_setup_script_keeps_the_devices_apart(tmp_path):
    expected = {
        "as_op": "passed: broadcast_add/float16",
        "never_launches": "the extension's kernel did not run",
        "host_output": "wrote host memory (argument 3 of into()), at sums.cu:5",
        "left_on_the_host": "returned a tensor on the CPU",
        "no_device": "wrote host memory (a tensor that was made with no device)",
        "host_sizes": "as for a host array or a freed one, at sums.cu:4",
        "peeks": "host code read device memory, at sums.cu:23",
    }
    for name, text in {"setup.py": SETUP, "sums.cu": SUMS, "k.py": CALLERS}.items():
        (tmp_path / name).write_text(text)
    done = run(sys.executable, "-c", REPLAY, *expected, cwd=tmp_path)

    direct = poolcert(
        "replay", "sums:peeks@torch.add", "broadcast_add/float32/3+3/ramp.0", cwd=tmp_path
    )
    assert expected["peeks"] in direct.stdout, direct.stderr
    printed = dict(part.split("\n", 1) for part in done.stdout.split("NAME ")[1:])
    assert list(printed) == list(expected), done.stderr
    assert {name: text for name, text in printed.items() if expected[name] not in text} == {}
