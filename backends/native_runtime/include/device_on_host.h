// Declares the functions of the emulated device that a CUDA library calls. device/runtime.cpp defines them.
#pragma once
#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

// Who may touch some memory. backends/native_runtime/cuda_device.py has the same numbers.
enum poolcert_space { POOLCERT_DEVICE, POOLCERT_HOST, POOLCERT_MANAGED, POOLCERT_SHARED };

struct poolcert_launch {
    unsigned grid[3], block[3];
    size_t dynamic_shared;
    void (*run_thread)(const void* arguments);
    const void* arguments;
    size_t argument_bytes;
    size_t integer_sum;  // the sum of the integer arguments, which picks the order of the threads
};

// Runs a launch to its end, and returns a cudaError_t.
int poolcert_run(const poolcert_launch*);
// Checks an address that host code gives to the device. The address of a function, or of a
// __device__ or __constant__ variable, is valid only on the host, unless the library has asked the
// device for one.
void poolcert_hand_over(const void* address);
// Notes that the calling library has asked the device for such an address.
void poolcert_ask_for_address();
void poolcert_reject_call(const char* why);
void poolcert_reset();
void poolcert_allow_shared(size_t bytes);
void poolcert_bound_threads(size_t most);

// Returns new memory, which is poisoned and ends at a guard page.
void* poolcert_allocate(size_t bytes, poolcert_space, const char* name);
void poolcert_release(void* memory);
void poolcert_declare(const void* start, size_t bytes, size_t item, poolcert_space, const char* name);
void* poolcert_static_shared(size_t bytes, size_t item, const char* name);
void* poolcert_dynamic_shared();
// These serve cudaMemcpy and cudaMemset, which may touch the device's memory from the host.
bool poolcert_may_copy(const void* start, size_t bytes, bool writes);
void poolcert_copy(void* to, const void* from, size_t bytes);
void poolcert_fill(void* to, int byte, size_t bytes);

// Waits at a barrier. Returns how many of the block's threads gave a true `vote`, and sets
// `arrived` to how many came.
int poolcert_meet_block(int barrier, bool vote, int* arrived);
// Waits for the lanes of `mask`, or with 0 for none, and gives them the value `offer`. Returns the
// lanes that met.
unsigned poolcert_meet_warp(unsigned mask, uint64_t offer);
// Returns the value that a lane offered at the last meeting.
uint64_t poolcert_offer_of(int lane);
int poolcert_lane();
void poolcert_fence();
void poolcert_require_global(const void* address);
// Checks an atomic operation. `is_choice` marks a maximum, a minimum or a compare-and-swap.
void poolcert_atomic(void* address, size_t bytes, bool is_choice);
}
#pragma GCC visibility pop
