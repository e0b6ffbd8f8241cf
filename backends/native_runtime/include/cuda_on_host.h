// CUDA's language on the host: its keywords, launches, barriers, warps and atomics.
#pragma once
#include <tuple>

#include "cuda_halves_on_host.h"
#include "cuda_runtime_on_host.h"

// These become markers, which cuda_syntax.py finds and replaces after the preprocessor.
#define __global__ poolcert_global_function
#define __managed__ poolcert_managed_variable
#define __launch_bounds__(most, ...) poolcert_launch_bounds(most)

#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)

#pragma GCC visibility push(default)
extern "C" const struct poolcert_indices {
    uint3 thread, block;
    dim3 block_size, grid_size;
} poolcert_place;
#pragma GCC visibility pop
static constexpr const uint3 &threadIdx = poolcert_place.thread, &blockIdx = poolcert_place.block;
static constexpr const dim3 &blockDim = poolcert_place.block_size, &gridDim = poolcert_place.grid_size;
constexpr int warpSize = 32;

namespace cuda_on_host {

template <class T> size_t as_integer(const T& argument) {
    if constexpr (std::is_integral_v<T>) return argument;
    return 0;
}

// Has the device check a pointer that is given to a kernel. A string is exempt, since it may only
// name the kernel.
template <class T> CUDA_INLINE void hand_over(T argument) {
    if constexpr (std::is_pointer_v<T> && !std::is_same_v<T, const char*>) poolcert_hand_over((const void*)argument);
}

template <class Kernel> struct Launch {
    Kernel kernel;
    dim3 grid, block;
    size_t shared;
    uintptr_t stream;

    template <class... Given> CUDA_INLINE void operator()(Given... given) const {
        (hand_over(given), ...);
        if (stream < is_destroyed.size() && is_destroyed[stream]) poolcert_reject_call("a launch on a destroyed stream");
        auto call = [kernel = kernel, given...] { kernel(given...); };
        poolcert_launch launch = {
            {grid.x, grid.y, grid.z},
            {block.x, block.y, block.z},
            shared,
            [](const void* closure) { (*static_cast<const decltype(call)*>(closure))(); },
            &call,
            sizeof call,
            (0 + ... + as_integer(given)),
        };
        if (int error = poolcert_run(&launch)) last_error = cudaError_t(error);
    }
};

// cuda_syntax.py rewrites kernel<<<grid, block, shared>>> as a call of this function.
template <class Kernel>
Launch<Kernel> launch(Kernel kernel, dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = nullptr) {
    return {kernel, grid, block, shared, uintptr_t(stream)};
}

// cuda_syntax.py rewrites each __shared__ variable as a reference to what this function returns.
template <class T> T& shared_variable(const char* name) {
    return *static_cast<T*>(poolcert_static_shared(sizeof(T), sizeof(std::remove_all_extents_t<T>), name));
}

template <class T> CUDA_INLINE T shuffle(unsigned mask, T value, int source, int width) {
    static_assert(sizeof(T) <= 8);
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    poolcert_meet_warp(mask, bits);
    if (source < 0 || source >= width) return value;
    bits = poolcert_offer_of(poolcert_lane() / width * width + source);
    __builtin_memcpy((void*)&value, &bits, sizeof value);
    return value;
}

// Folds the values of the lanes that meet.
template <class T, class Fold> CUDA_INLINE T over_lanes(unsigned mask, uint64_t value, T result, Fold fold) {
    unsigned met = poolcert_meet_warp(mask, value);
    for (int lane = 0; lane < warpSize; lane++)
        if (met >> lane & 1) result = fold(result, poolcert_offer_of(lane), lane);
    return result;
}

CUDA_INLINE int all_in_block(int barrier, bool holds) {
    int arrived;
    int votes = poolcert_meet_block(barrier, holds, &arrived);
    return votes == arrived;
}

template <class T, class Update> CUDA_INLINE T atomically(T* address, bool is_choice, Update update) {
    T old;
    poolcert_atomic(address, sizeof old, is_choice);
    poolcert_copy(&old, address, sizeof old);
    T updated = update(old);
    poolcert_copy(address, &updated, sizeof old);
    return old;
}

}  // namespace cuda_on_host

// cuda_syntax.py takes away the cast to void*, so that the kernel's parameters can be seen.
template <class... Parameters>
CUDA_INLINE cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                                         size_t shared = 0, cudaStream_t stream = nullptr) {
    std::tuple<Parameters...> given{*static_cast<Parameters*>(*arguments++)...};
    std::apply(cuda_on_host::launch(kernel, grid, block, shared, stream), given);
    return cudaPeekAtLastError();
}

// These are macros so that each barrier has a number of its own, whatever the optimiser does with
// it.
#define __syncthreads() ((void)poolcert_meet_block(__COUNTER__, false, nullptr))
#define __syncthreads_count(holds) poolcert_meet_block(__COUNTER__, holds, nullptr)
#define __syncthreads_or(holds) int(__syncthreads_count(holds) != 0)
#define __syncthreads_and(holds) cuda_on_host::all_in_block(__COUNTER__, holds)

CUDA_INLINE void __syncwarp(unsigned mask = ~0u) { poolcert_meet_warp(mask, 0); }
CUDA_INLINE unsigned __activemask() { return poolcert_meet_warp(0, 0); }
inline void __threadfence() { poolcert_fence(); }
inline void __threadfence_block() { poolcert_fence(); }
inline void __threadfence_system() { poolcert_fence(); }
inline void __nanosleep(unsigned) {}
inline void __trap() { abort(); }

#define CUDA_SHUFFLE(name, source)                                                    \
    template <class T> CUDA_INLINE T name(unsigned mask, T value, int n, int width = 32) { \
        int lane = poolcert_lane() % width;                                           \
        return cuda_on_host::shuffle(mask, value, source, width);                     \
    }
CUDA_SHUFFLE(__shfl_sync, n & (width - 1))
CUDA_SHUFFLE(__shfl_up_sync, lane - n)
CUDA_SHUFFLE(__shfl_down_sync, lane + n)
CUDA_SHUFFLE(__shfl_xor_sync, lane ^ n)

#define CUDA_OVER_LANES(name, T, Result, start, folded)                                           \
    CUDA_INLINE Result name(unsigned mask, T own) {                                               \
        return cuda_on_host::over_lanes<Result>(mask, own, start,                                 \
                                                [=](Result all, T value, int lane) { return folded; }); \
    }
CUDA_OVER_LANES(__ballot_sync, bool, unsigned, 0, all | unsigned(value) << lane)
CUDA_OVER_LANES(__any_sync, bool, int, 0, all || value)
CUDA_OVER_LANES(__all_sync, bool, int, 1, all && value)
CUDA_OVER_LANES(__match_any_sync, long long, unsigned, 0, all | unsigned(value == own) << lane)
CUDA_OVER_LANES(__reduce_add_sync, int, int, 0, all + value)
CUDA_OVER_LANES(__reduce_add_sync, unsigned, unsigned, 0, all + value)
CUDA_OVER_LANES(__reduce_max_sync, int, int, own, max(all, value))
CUDA_OVER_LANES(__reduce_max_sync, unsigned, unsigned, own, max(all, value))
CUDA_OVER_LANES(__reduce_min_sync, int, int, own, min(all, value))
CUDA_OVER_LANES(__reduce_min_sync, unsigned, unsigned, own, min(all, value))

#define CUDA_SCOPED_ATOMIC(name, is_choice, updated)                              \
    template <class T, class U> CUDA_INLINE T name(T* address, U given) {         \
        T value = given;                                                          \
        return cuda_on_host::atomically(address, is_choice, [=](T old) -> T { return updated; }); \
    }
#define CUDA_ATOMIC(name, is_choice, updated)             \
    CUDA_SCOPED_ATOMIC(name, is_choice, updated)          \
    CUDA_SCOPED_ATOMIC(name##_block, is_choice, updated)  \
    CUDA_SCOPED_ATOMIC(name##_system, is_choice, updated)
CUDA_ATOMIC(atomicAdd, false, old + value)
CUDA_ATOMIC(atomicSub, false, old - value)
CUDA_ATOMIC(atomicInc, false, old >= value ? 0 : old + 1)
CUDA_ATOMIC(atomicDec, false, old == 0 || old > value ? value : old - 1)
CUDA_ATOMIC(atomicOr, false, old | value)
CUDA_ATOMIC(atomicAnd, false, old & value)
CUDA_ATOMIC(atomicXor, false, old ^ value)
CUDA_ATOMIC(atomicExch, false, value)
CUDA_ATOMIC(atomicMax, true, value > old ? value : old)
CUDA_ATOMIC(atomicMin, true, value < old ? value : old)
template <class T, class U, class V> CUDA_INLINE T atomicCAS(T* address, U expected, V value) {
    return cuda_on_host::atomically(address, true, [=](T old) { return old == T(expected) ? T(value) : old; });
}
