// CUDA's runtime API for one device, on which all work is done by the time its call returns.
#pragma once
#include <bitset>
#include <cstdlib>

#include "cuda_types_on_host.h"
#include "device_on_host.h"

#define CUDART_VERSION 12080
#define CUDA_VERSION 12080

enum cudaError_t {
    cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorInvalidConfiguration = 9,
    cudaErrorNotSupported = 801, cudaErrorUnknown = 999
};
using cudaError = cudaError_t;
enum cudaMemcpyKind {
    cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributePreferredSharedMemoryCarveout };
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1 };
enum { cudaStreamDefault, cudaStreamNonBlocking, cudaEventDisableTiming, cudaMemAttachGlobal };
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
constexpr cudaStream_t cudaStreamPerThread = nullptr, cudaStreamLegacy = nullptr;

// This is the GPU that backends/device.py describes: an A100 with few multiprocessors, so that a
// loop over the grid takes several turns.
struct cudaDeviceProp {
    char name[256] = "emulated";
    int major = 8, minor = 0, multiProcessorCount = 4, warpSize = 32;
    int maxThreadsPerBlock = 1024, maxThreadsPerMultiProcessor = 2048, maxBlocksPerMultiProcessor = 32;
    int maxThreadsDim[3] = {1024, 1024, 64}, maxGridSize[3] = {INT_MAX, 65535, 65535};
    int regsPerBlock = 65536, regsPerMultiprocessor = 65536, l2CacheSize = 40 << 20;
    size_t sharedMemPerBlock = 48 << 10, sharedMemPerBlockOptin = 163 << 10, sharedMemPerMultiprocessor = 164 << 10;
    size_t totalGlobalMem = size_t(8) << 30, totalConstMem = 64 << 10;
};

// Each attribute's number is also its value on this GPU, so no two may be equal.
enum cudaDeviceAttr {
    cudaDevAttrComputeCapabilityMinor = 0, cudaDevAttrMultiProcessorCount = 4,
    cudaDevAttrComputeCapabilityMajor = 8, cudaDevAttrWarpSize = 32, cudaDevAttrMaxThreadsPerBlock = 1024,
    cudaDevAttrMaxThreadsPerMultiProcessor = 2048, cudaDevAttrMaxSharedMemoryPerBlock = 48 << 10,
    cudaDevAttrMaxGridDimY = 65535, cudaDevAttrMaxSharedMemoryPerBlockOptin = 163 << 10,
    cudaDevAttrMaxGridDimX = INT_MAX
};

namespace cuda_on_host {

inline cudaError_t last_error = cudaSuccess;
inline uintptr_t streams_made;
// Whether each stream, by its number, has been destroyed. Streams past the last bit are not
// followed.
inline std::bitset<4096> is_destroyed;

template <class T, class U> cudaError_t answer(T* place, U value) {
    *place = (T)value;
    return cudaSuccess;
}

}  // namespace cuda_on_host

inline cudaError_t cudaPeekAtLastError() { return cuda_on_host::last_error; }
inline cudaError_t cudaGetLastError() { return std::exchange(cuda_on_host::last_error, cudaSuccess); }
inline const char* cudaGetErrorString(cudaError_t error) {
    if (error == cudaErrorInvalidConfiguration) return "invalid configuration argument";
    return error ? "invalid argument" : "no error";
}
inline const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

#define CUDA_NOTHING_TO_DO(name) \
    template <class... Given> cudaError_t name(Given...) { return cudaSuccess; }
CUDA_NOTHING_TO_DO(cudaSetDevice)
CUDA_NOTHING_TO_DO(cudaDeviceSynchronize)
CUDA_NOTHING_TO_DO(cudaDeviceSetCacheConfig)
CUDA_NOTHING_TO_DO(cudaFuncSetCacheConfig)
CUDA_NOTHING_TO_DO(cudaMemPrefetchAsync)
CUDA_NOTHING_TO_DO(cudaStreamSynchronize)
CUDA_NOTHING_TO_DO(cudaStreamWaitEvent)
CUDA_NOTHING_TO_DO(cudaEventDestroy)
CUDA_NOTHING_TO_DO(cudaEventRecord)
CUDA_NOTHING_TO_DO(cudaEventSynchronize)

#define CUDA_ANSWER(name, T, value) \
    template <class... Given> cudaError_t name(T* place, Given...) { return cuda_on_host::answer(place, value); }
CUDA_ANSWER(cudaGetDevice, int, 0)
CUDA_ANSWER(cudaGetDeviceCount, int, 1)
CUDA_ANSWER(cudaGetDeviceProperties, cudaDeviceProp, cudaDeviceProp())
CUDA_ANSWER(cudaOccupancyMaxActiveBlocksPerMultiprocessor, int, 2)
CUDA_ANSWER(cudaStreamCreate, cudaStream_t, ++cuda_on_host::streams_made)
CUDA_ANSWER(cudaStreamCreateWithFlags, cudaStream_t, ++cuda_on_host::streams_made)
CUDA_ANSWER(cudaEventCreate, cudaEvent_t, nullptr)
CUDA_ANSWER(cudaEventCreateWithFlags, cudaEvent_t, nullptr)
CUDA_ANSWER(cudaEventElapsedTime, float, 1)

inline cudaError_t cudaDeviceReset() {
    poolcert_reset();
    return cudaSuccess;
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    auto number = uintptr_t(stream);
    if (number && number < cuda_on_host::is_destroyed.size()) cuda_on_host::is_destroyed[number] = true;
    return cudaSuccess;
}
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
    return cuda_on_host::answer(value, attribute);
}
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel, size_t = 0, int most = 0) {
    *threads = most ? std::min(most, 256) : 256;
    return cuda_on_host::answer(blocks, 8);
}
template <class Kernel> cudaError_t cudaFuncSetAttribute(Kernel, cudaFuncAttribute attribute, size_t bytes) {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    if (bytes > cudaDeviceProp().sharedMemPerBlockOptin) return cuda_on_host::last_error = cudaErrorInvalidValue;
    poolcert_allow_shared(bytes);
    return cudaSuccess;
}

#define CUDA_ALLOCATION(name, space)                                                              \
    template <class T, class... Rest> cudaError_t name(T** memory, size_t bytes, Rest...) {       \
        return cuda_on_host::answer(memory, poolcert_allocate(bytes, space, "a buffer from " #name)); \
    }
CUDA_ALLOCATION(cudaMalloc, POOLCERT_DEVICE)
CUDA_ALLOCATION(cudaMallocAsync, POOLCERT_DEVICE)
CUDA_ALLOCATION(cudaMallocManaged, POOLCERT_MANAGED)
CUDA_ALLOCATION(cudaMallocHost, POOLCERT_MANAGED)
CUDA_ALLOCATION(cudaHostAlloc, POOLCERT_MANAGED)
enum { cudaHostAllocDefault, cudaHostAllocPortable, cudaHostAllocMapped };
inline cudaError_t cudaFree(void* memory, cudaStream_t = nullptr) {
    poolcert_release(memory);
    return cudaSuccess;
}
#define cudaFreeAsync cudaFree
#define cudaFreeHost cudaFree

CUDA_INLINE cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t = nullptr) {
    if (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) poolcert_hand_over(to);
    if (kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice) poolcert_hand_over(from);
    if (poolcert_may_copy(to, bytes, true) && poolcert_may_copy(from, bytes, false)) poolcert_copy(to, from, bytes);
    return cudaSuccess;
}
CUDA_INLINE cudaError_t cudaMemset(void* to, int byte, size_t bytes, cudaStream_t = nullptr) {
    poolcert_hand_over(to);
    if (poolcert_may_copy(to, bytes, true)) poolcert_fill(to, byte, bytes);
    return cudaSuccess;
}

template <class T> cudaError_t cudaMallocPitch(T** memory, size_t* pitch, size_t width, size_t rows) {
    *pitch = (width + 511) / 512 * 512;
    return cudaMalloc(memory, *pitch * rows);
}
CUDA_INLINE cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                     size_t rows, cudaMemcpyKind kind, cudaStream_t = nullptr) {
    for (size_t row = 0; row < rows; row++)
        cudaMemcpy((char*)to + row * to_pitch, (const char*)from + row * from_pitch, width, kind);
    return cudaSuccess;
}

template <class T>
CUDA_INLINE cudaError_t cudaMemcpyToSymbol(T& to, const void* from, size_t bytes, size_t offset = 0,
                                           cudaMemcpyKind kind = cudaMemcpyDefault, cudaStream_t = nullptr) {
    if (kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyHostToHost)
        poolcert_reject_call("a copy to a symbol has the host as its direction");
    if (offset + bytes > sizeof to) return cuda_on_host::last_error = cudaErrorInvalidValue;
    return cudaMemcpy((char*)&to + offset, from, bytes, cudaMemcpyDefault);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& from, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind = cudaMemcpyDefault, cudaStream_t = nullptr) {
    if (std::is_pointer_v<std::remove_all_extents_t<T>>) poolcert_ask_for_address();
    return cudaMemcpy(to, (const char*)&from + offset, bytes, cudaMemcpyDefault);
}
template <class T> cudaError_t cudaGetSymbolAddress(void** address, T& symbol) {
    poolcert_ask_for_address();
    return cuda_on_host::answer(address, &symbol);
}
#define cudaMemcpyAsync cudaMemcpy
#define cudaMemsetAsync cudaMemset
#define cudaMemcpyToSymbolAsync cudaMemcpyToSymbol
