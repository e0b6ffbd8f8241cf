// Included first in each torch extension that is built for the emulated GPU. It brings in torch's own
// headers, and stands in for those of torch's CUDA build. Every CPU tensor stands for one on the GPU.
#pragma once
#include <ATen/AccumulateType.h>
#include <ATen/NumericUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/ceil_div.h>
#include <c10/core/CPUAllocator.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>
#include <torch/types.h>
#ifdef POOLCERT_ALL_OF_TORCH
#include <torch/all.h>
#endif

namespace c10::cuda {
struct CUDAStream {
    cudaStream_t stream() const { return nullptr; }
    operator cudaStream_t() const { return nullptr; }
    void synchronize() const {}
};
template <class... Device> CUDAStream getCurrentCUDAStream(Device...) { return {}; }
template <class... Device> CUDAStream getDefaultCUDAStream(Device...) { return {}; }
template <class... Options> CUDAStream getStreamFromPool(Options...) { return {}; }
inline int current_device() { return 0; }
inline int device_count() { return 1; }
inline void device_synchronize() {}
struct CUDAGuard {
    template <class... Device> CUDAGuard(Device...) {}
};
using OptionalCUDAGuard = CUDAGuard;
using CUDAStreamGuard = CUDAGuard;
}  // namespace c10::cuda

namespace at::cuda {
using namespace c10::cuda;
inline cudaDeviceProp* getDeviceProperties(int) {
    static cudaDeviceProp properties;
    return &properties;
}
inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(0); }
inline int warp_size() { return warpSize; }
template <class T> T ATenCeilDiv(T a, T b) { return (a + b - 1) / b; }
namespace detail {
constexpr int CUDA_NUM_THREADS = 1024;
inline int GET_BLOCKS(int64_t count, int64_t threads = CUDA_NUM_THREADS) { return (count - 1) / threads + 1; }
}  // namespace detail
}  // namespace at::cuda

namespace at {
template <class T> using RestrictPtrTraits = DefaultPtrTraits<T>;
namespace native {
template <class T, class Index>
CUDA_INLINE void fastAtomicAdd(T* tensor, Index index, Index, T value, bool) { atomicAdd(tensor + index, value); }
}  // namespace native
}  // namespace at

// Code that uses torch's stable ABI gets its stream through this name.
#define aoti_torch_get_current_cuda_stream(device, stream) (*(stream) = nullptr, 0)

#define gpuAtomicAdd atomicAdd
#define gpuAtomicAddNoReturn atomicAdd
#define gpuAtomicMax atomicMax
#define gpuAtomicMin atomicMin
#define CUDA_KERNEL_LOOP_TYPE(i, n, Index)                                  \
    int64_t wide_##i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;      \
    for (Index i = wide_##i; wide_##i < (n); wide_##i += blockDim.x * gridDim.x, i = wide_##i)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
#define C10_CUDA_CHECK(call) \
    do { cudaError_t error_ = (call); TORCH_CHECK(!error_, "CUDA error: ", cudaGetErrorString(error_)); } while (0)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace cuda_on_host {

// Takes a new tensor's memory from the emulated device, which then knows its bounds.
struct GuardingAllocator : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        void* memory = poolcert_allocate(bytes, POOLCERT_MANAGED, "a tensor that the call made");
        return {memory, memory, poolcert_release, c10::Device(c10::DeviceType::CPU)};
    }
    void copy_data(void* to, const void* from, size_t bytes) const override { poolcert_copy(to, from, bytes); }
};

// cuda_syntax.py sends the user's calls of torch::empty and the like here. Real torch puts a tensor
// that is given no device on the host, so such a tensor is declared as host memory.
namespace factories {

inline at::Tensor placed(at::Tensor tensor, const at::TensorOptions& options) {
#ifndef POOLCERT_MOVES_TENSORS
    if (!options.has_device())
        poolcert_declare(tensor.storage().data(), tensor.storage().nbytes(), tensor.element_size(), POOLCERT_HOST,
                         "a tensor that was made with no device");
#endif
    return tensor;
}
inline at::Tensor empty(at::IntArrayRef sizes, at::TensorOptions options = {},
                        std::optional<at::MemoryFormat> format = {}) {
    return placed(torch::empty(sizes, options, format), options);
}
inline at::Tensor zeros(at::IntArrayRef sizes, at::TensorOptions options = {}) {
    return placed(torch::zeros(sizes, options), options);
}
inline at::Tensor ones(at::IntArrayRef sizes, at::TensorOptions options = {}) {
    return placed(torch::ones(sizes, options), options);
}
inline at::Tensor full(at::IntArrayRef sizes, const at::Scalar& value, at::TensorOptions options = {}) {
    return placed(torch::full(sizes, value, options), options);
}
inline at::Tensor tensor(torch::detail::TensorDataContainer values, at::TensorOptions options = {}) {
    return placed(torch::tensor(values, options), options);
}

}  // namespace factories
}  // namespace cuda_on_host

// Python calls this to switch torch's allocator. While it is on, new tensors are poisoned and end
// at a guard page.
extern "C" __attribute__((weak, visibility("default"))) void poolcert_guard_tensors(int on) {
    static auto* guarding = new cuda_on_host::GuardingAllocator;
    c10::SetCPUAllocator(on ? guarding : c10::GetDefaultCPUAllocator());
}

#ifdef POOLCERT_HAS_CUDA
// cuda_syntax.py looks for this name to learn that the extension has kernels.
struct poolcert_torch_has_cuda;
#endif
