// CUDA's runtime on one host thread. A block's threads run in turn, each up to its next barrier.
#pragma once
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <functional>
#include <set>
#include <vector>

#include "cuda_types_on_host.h"

#define __global__ poolcert_global_function  // noted and removed after the preprocessor
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration = 9 };
enum cudaMemcpyKind {
    cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = void*;

inline dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

// poolcert sets this as it loads the library, and so sees the grid of each launch.
extern "C" {
__attribute__((weak, visibility("default"))) bool (*poolcert_may_launch)(unsigned, unsigned, unsigned);
}

namespace cuda_on_host {

constexpr int POISON = 0xff;  // NaN in every float type
constexpr size_t MOST_THREADS = 1024, STACK = 256 << 10;

// Memory that ends at a guard page. The two words before it say what to unmap.
inline void* guarded(size_t bytes) {
    size_t page = getpagesize(), whole = ((bytes + 16) / page + 2) * page;
    void* base = mmap(nullptr, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) throw std::bad_alloc();
    char* end = static_cast<char*>(base) + whole - page;
    mprotect(end, page, PROT_NONE);
    size_t mapping[] = {reinterpret_cast<size_t>(base), whole};
    memcpy(end - bytes - 16, mapping, 16);
    return memset(end - bytes, POISON, bytes);
}

inline void release(void* memory) {
    if (!memory) return;
    size_t mapping[2];
    memcpy(mapping, static_cast<char*>(memory) - 16, 16);
    munmap(reinterpret_cast<void*>(mapping[0]), mapping[1]);
}

enum State { RUNS, AT_WARP, AT_BLOCK, DONE };

inline cudaError_t last_error = cudaSuccess;
inline size_t most_shared = 48 << 10;
inline void* dynamic_shared;
inline std::set<void*> poisoned;
inline std::function<void()> body;
inline ucontext_t scheduler, contexts[MOST_THREADS];
inline char stacks[MOST_THREADS][STACK];  // untouched pages cost nothing
inline State states[MOST_THREADS];
inline uint64_t offers[MOST_THREADS];
inline int threads, started, current;
inline bool backwards;

template <class T> void poison_once(T& variable) {
    if (poisoned.insert((void*)&variable).second) memset((void*)&variable, POISON, sizeof variable);
}

inline int in_turn(int turn) { return backwards ? threads - 1 - turn : turn; }

inline void become(int thread) {
    current = thread;
    states[thread] = RUNS;
    threadIdx = dim3(thread % blockDim.x, thread / blockDim.x % blockDim.y,
                     thread / blockDim.x / blockDim.y);
}

// Threads that meet no barrier share one stack, which saves switching.
inline void run_threads() {
    while (started < threads) {
        become(in_turn(started++));
        body();
        states[current] = DONE;
    }
}

inline void wait(State where) {
    states[current] = where;
    swapcontext(&contexts[current], &scheduler);
}

inline bool resume(State where) {
    bool any = false;
    for (int turn = 0; turn < threads; turn++) {
        if (states[in_turn(turn)] != where) continue;
        any = true;
        become(in_turn(turn));
        swapcontext(&scheduler, &contexts[current]);
    }
    return any;
}

inline void run_block(size_t shared) {
    poisoned.clear();
    memset(dynamic_shared, POISON, shared);
    std::fill_n(offers, threads, 0);
    started = 0;
    for (int stack = 0; started < threads; stack++) {
        ucontext_t fresh;
        getcontext(&fresh);
        fresh.uc_stack = {stacks[stack], 0, STACK};
        fresh.uc_link = &scheduler;
        makecontext(&fresh, run_threads, 0);
        swapcontext(&scheduler, &fresh);
    }
    while (resume(AT_WARP) || resume(AT_BLOCK)) {}
}

template <class T> size_t as_integer(const T& argument) {
    if constexpr (std::is_integral_v<T>) return argument;
    return 0;
}

// What kernel<<<grid, block, shared>>> is rewritten to.
template <class Kernel>
auto launch(Kernel kernel, dim3 grid, dim3 block, size_t shared = 0, cudaStream_t = nullptr) {
    return [=](auto... arguments) {
        size_t count = size_t(block.x) * block.y * block.z;
        if (!count || count > MOST_THREADS || block.z > 64 || !grid.x || grid.x >> 31 ||
            !grid.y || grid.y > 65535 || !grid.z || grid.z > 65535 || shared > most_shared) {
            last_error = cudaErrorInvalidConfiguration;
            return;
        }
        if (poolcert_may_launch && !poolcert_may_launch(grid.x, grid.y, grid.z)) return;
        gridDim = grid, blockDim = block, threads = count;
        body = [&] { kernel(arguments...); };
        dynamic_shared = guarded(shared);
        // The order of the threads depends on the call alone, so a failure can be repeated.
        size_t order = (0 + ... + as_integer(arguments));
        for (unsigned z = 0; z < grid.z; z++)
            for (unsigned y = 0; y < grid.y; y++)
                for (unsigned x = 0; x < grid.x; x++) {
                    blockIdx = dim3(x, y, z);
                    backwards = __builtin_parityl(order++);
                    run_block(shared);
                }
        release(dynamic_shared);
    };
}

// Each lane offers a value, and `read` looks at its warp's offers.
template <class T, class Read> auto exchange(T value, Read read) {
    memcpy(&offers[current], &value, sizeof value);
    wait(AT_WARP);
    auto result = read(offers + current / warpSize * warpSize, current % warpSize);
    wait(AT_WARP);
    return result;
}

template <class T, class Source> T shuffle(T value, int width, Source source) {
    return exchange(value, [&](uint64_t* warp, int lane) {
        int from = source(lane % width);
        if (0 <= from && from < width) memcpy((void*)&value, warp + lane / width * width + from, sizeof value);
        return value;
    });
}

}  // namespace cuda_on_host

inline void __syncthreads() { cuda_on_host::wait(cuda_on_host::AT_BLOCK); }
inline void __syncwarp(unsigned = ~0u) { cuda_on_host::wait(cuda_on_host::AT_WARP); }
inline void __threadfence() {}
inline void __threadfence_block() {}

#define CUDA_SHUFFLE(name, source)                                           \
    template <class T> T name(unsigned, T value, int n, int width = 32) {    \
        return cuda_on_host::shuffle(value, width, [=](int lane) { return source; }); \
    }
CUDA_SHUFFLE(__shfl_sync, n % width)
CUDA_SHUFFLE(__shfl_up_sync, lane - n)
CUDA_SHUFFLE(__shfl_down_sync, lane + n)
CUDA_SHUFFLE(__shfl_xor_sync, lane ^ n)

inline unsigned __ballot_sync(unsigned mask, int holds) {
    using namespace cuda_on_host;
    return mask & exchange(uint64_t(holds != 0), [](uint64_t* warp, int) {
        unsigned bits = 0;
        for (int lane = 0, first = warp - offers; lane < warpSize && first + lane < threads; lane++)
            bits |= unsigned(states[first + lane] != DONE && warp[lane]) << lane;
        return bits;
    });
}
inline int __any_sync(unsigned mask, int holds) { return __ballot_sync(mask, holds) != 0; }
inline int __all_sync(unsigned mask, int holds) { return !__any_sync(mask, !holds); }
inline unsigned __activemask() { return __ballot_sync(~0u, 1); }

#define CUDA_ATOMIC(name, result)                            \
    template <class T, class U> T name(T* address, U given) { \
        T old = *address, value = given;                     \
        return *address = result, old;                       \
    }
CUDA_ATOMIC(atomicAdd, old + value)
CUDA_ATOMIC(atomicSub, old - value)
CUDA_ATOMIC(atomicMax, value > old ? value : old)
CUDA_ATOMIC(atomicMin, value < old ? value : old)
CUDA_ATOMIC(atomicOr, old | value)
CUDA_ATOMIC(atomicAnd, old & value)
CUDA_ATOMIC(atomicExch, value)
template <class T, class U, class V> T atomicCAS(T* address, U expected, V value) {
    return *address == T(expected) ? atomicExch(address, value) : *address;
}

inline cudaError_t cudaPeekAtLastError() { return cuda_on_host::last_error; }
inline cudaError_t cudaGetLastError() { return std::exchange(cuda_on_host::last_error, cudaSuccess); }
inline const char* cudaGetErrorString(cudaError_t error) {
    return error ? "invalid configuration argument" : "no error";
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
template <class F> cudaError_t cudaFuncSetAttribute(F, cudaFuncAttribute, int bytes) {
    return cuda_on_host::most_shared = std::max<size_t>(bytes, cuda_on_host::most_shared), cudaSuccess;
}
template <class T> cudaError_t cudaMalloc(T** memory, size_t bytes) {
    return *memory = static_cast<T*>(cuda_on_host::guarded(bytes)), cudaSuccess;
}
inline cudaError_t cudaFree(void* memory) { return cuda_on_host::release(memory), cudaSuccess; }
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                              cudaStream_t = nullptr) {
    return memmove(to, from, bytes), cudaSuccess;
}
inline cudaError_t cudaMemset(void* to, int byte, size_t bytes, cudaStream_t = nullptr) {
    return memset(to, byte, bytes), cudaSuccess;
}
template <class T> cudaError_t cudaMemcpyToSymbol(T& to, const void* from, size_t bytes) {
    return cudaMemcpy((void*)&to, from, bytes, cudaMemcpyDefault);
}
#define cudaMallocManaged cudaMalloc
#define cudaMemcpyAsync cudaMemcpy
#define cudaMemsetAsync cudaMemset
