// torch's own headers, with every CPU tensor standing for one on the GPU.
#pragma once
#include <ATen/AccumulateType.h>
#include <c10/core/CPUAllocator.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/types.h>
#ifdef POOLCERT_ALL_OF_TORCH
#include <torch/all.h>
#endif

namespace c10::cuda {
struct CUDAStream {
    cudaStream_t stream() const { return nullptr; }
    operator cudaStream_t() const { return nullptr; }
};
inline CUDAStream getCurrentCUDAStream(int = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(int = -1) { return {}; }
struct CUDAGuard {
    template <class... Device> CUDAGuard(Device...) {}
};
using OptionalCUDAGuard = CUDAGuard;
}  // namespace c10::cuda

namespace at::cuda {
using namespace c10::cuda;
}

#define is_cuda() is_cpu()
#define cuda() cpu()
#define kCUDA kCPU
#define gpuAtomicAdd atomicAdd
#define C10_CUDA_CHECK(call) \
    do { cudaError_t error_ = (call); TORCH_CHECK(!error_, "CUDA error: ", cudaGetErrorString(error_)); } while (0)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace cuda_on_host {
struct GuardingAllocator : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        void* memory = guarded(bytes);
        return {memory, memory, release, c10::Device(c10::DeviceType::CPU)};
    }
    void copy_data(void* to, const void* from, size_t bytes) const override { memcpy(to, from, bytes); }
};
}  // namespace cuda_on_host

// While this is on, new tensors are poisoned and end at a guard page.
extern "C" __attribute__((weak, visibility("default"))) void poolcert_guard_tensors(int on) {
    static auto* guarding = new cuda_on_host::GuardingAllocator;
    c10::SetCPUAllocator(on ? guarding : c10::GetDefaultCPUAllocator());
}
