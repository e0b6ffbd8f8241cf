// The emulated CUDA device: one library for the whole process, which each CUDA library links to.
//
// The CUDA libraries are compiled with -fsanitize=thread and -fsanitize=alignment, so gcc puts a call
// before each load and store. This file answers those calls in place of the sanitizers' own runtimes.
#include <ctime>
#include <set>

#include "accesses.h"

using namespace device;

#define CALLER __builtin_return_address(0)

namespace {

enum { SUCCESS = 0, INVALID_VALUE = 1, INVALID_CONFIGURATION = 9 };

// Which blocks of a launch to run. The edges are so many at each end of each axis.
enum Blocks { NONE, ALL, EDGES };
constexpr unsigned AT_EACH_END = 2;
// A launch whose blocks keep ending is slow to emulate, and does not hang. It is given up after this.
constexpr clock_t LONGEST_LAUNCH = 10 * CLOCKS_PER_SEC;
const Report TOO_SLOW = {"limit", "a launch took the emulator over 10 s, and was stopped"};

Blocks (*blocks_to_run)(unsigned, unsigned, unsigned);
std::set<uintptr_t> asking_libraries;  // the starts of the libraries that asked for a device address
Report remark;  // a hint about the current launch, to show if the case fails

// Returns which of CUDA's limits a launch breaks, or "" if it breaks none.
std::string broken_limit(const poolcert_launch& asked) {
    size_t count = size_t(asked.block[0]) * asked.block[1] * asked.block[2];
    if (!count || !asked.grid[0] || !asked.grid[1] || !asked.grid[2]) return "an empty grid or block";
    if (count > MOST_THREADS) return counted(count, "thread") + " in a block, where 1024 is the limit";
    if (asked.block[2] > 64) return counted(asked.block[2], "thread") + " in z, where 64 is the limit";
    if (asked.grid[0] >> 31) return counted(asked.grid[0], "block") + " in x, where 2^31 - 1 is the limit";
    for (int axis : {1, 2})
        if (asked.grid[axis] > 65535)
            return counted(asked.grid[axis], "block") + " in " + "xyz"[axis] + ", where 65535 is the limit";
    if (asked.dynamic_shared > allowed_shared)
        return counted(asked.dynamic_shared, "byte") + " of shared memory, where " +
               std::to_string(allowed_shared) + " is the limit";
    return "";
}

void run_blocks(Blocks chosen) {
    auto advance = [chosen](int axis) {
        unsigned& index = ++blockIdx[axis];
        if (chosen == EDGES && index == AT_EACH_END && gridDim[axis] > 2 * AT_EACH_END)
            index = gridDim[axis] - AT_EACH_END;
    };
    // The order of the threads depends on the launch alone, so a failure can be repeated.
    size_t turn = launch->integer_sum;
    clock_t start = clock();
    for (blockIdx[2] = 0; blockIdx[2] < gridDim[2]; advance(2))
        for (blockIdx[1] = 0; blockIdx[1] < gridDim[1]; advance(1))
            for (blockIdx[0] = 0; blockIdx[0] < gridDim[0]; advance(0)) {
                backwards = __builtin_parityl(turn++);
                shared_in_block = 0;
                run_block();
                if (!stop.kind && turn % 16 == 0 && clock() - start > LONGEST_LAUNCH)
                    stop = races.first ? described(*races.first) : TOO_SLOW;
                if (stop.kind) return;
            }
}

}  // namespace

extern "C" {

// Python calls these, from cuda_device.py.

void poolcert_connect(decltype(on_report) report, decltype(blocks_to_run) launching) {
    on_report = report;
    blocks_to_run = launching;
}

void poolcert_align_memory() { aligns = true; }

bool poolcert_know_all_memory(bool knows) {
    has_reported_the_host = false;
    return std::exchange(knows_all_memory, knows);
}

void poolcert_forget(const void* start) { forget(start); }

int poolcert_was_written(uintptr_t address) { return races.was_written(address); }

// The headers that stand in for CUDA's call these. include/device_on_host.h says what they do.

int poolcert_run(const poolcert_launch* asked) {
    if (in_kernel) end_launch({"unavailable", "the launch inside a kernel at {0} cannot be emulated", {CALLER}});
    if (std::string limit = broken_limit(*asked); !limit.empty()) {
        send({"remark", "the launch at {0} did not run: it has " + limit, {CALLER}});
        return asked->dynamic_shared > allowed_shared ? INVALID_VALUE : INVALID_CONFIGURATION;
    }
    Blocks chosen = blocks_to_run(asked->grid[0], asked->grid[1], asked->grid[2]);
    if (chosen == NONE) return SUCCESS;

    std::unique_lock lock(regions_lock);
    launch = asked;
    std::copy_n(asked->grid, 3, gridDim);
    std::copy_n(asked->block, 3, blockDim);
    thread_count = blockDim[0] * blockDim[1] * blockDim[2];
    host_stack = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    poolcert_dynamic_shared();
    dynamic_shared->end = dynamic_shared->start + asked->dynamic_shared;
    find_library(reinterpret_cast<const void*>(asked->run_thread));
    std::fill_n(recent_regions, 4, nullptr);
    order.begin_launch();
    races.begin_launch();
    stop = remark = {};
    in_kernel = true;
    run_blocks(chosen);
    in_kernel = false;

    bool was_refused = stop.kind && !strcmp(stop.kind, "remark");
    Report report = stop.kind || !races.first ? stop : described(*races.first);
    lock.unlock();
    send(report);
    send(remark);
    return was_refused ? INVALID_VALUE : SUCCESS;
}

void poolcert_hand_over(const void* address) {
    find_library(CALLER);
    if (!library.holds(reinterpret_cast<uintptr_t>(address), 1) || asking_libraries.count(library.start)) return;
    send({"memory", "gave the device the host's address of a function or a global variable, at {0}", {CALLER}});
}

void poolcert_ask_for_address() {
    find_library(CALLER);
    asking_libraries.insert(library.start);
}

void poolcert_reject_call(const char* why) { send({"error", why + std::string(", at {0}"), {CALLER}}); }

void poolcert_reset() {
    std::lock_guard lock(regions_lock);
    std::erase_if(regions, [](auto& entry) { return entry.second.name.starts_with("a buffer from cuda"); });
}

void poolcert_allow_shared(size_t bytes) { allowed_shared = std::clamp(bytes, allowed_shared, MOST_SHARED); }

void poolcert_bound_threads(size_t most) {
    if (size_t(thread_count) <= most) return;
    end_launch({"remark",
                "the kernel at {0} did not run: it was launched with " + counted(thread_count, "thread") +
                    " in a block, and its __launch_bounds__ allow " + std::to_string(most),
                {CALLER}});
}

void poolcert_declare(const void* start, size_t bytes, size_t item, poolcert_space space, const char* name) {
    auto address = reinterpret_cast<uintptr_t>(start);
    if (bytes) declare({address, address + bytes, item, space, name});
}

void* poolcert_allocate(size_t bytes, poolcert_space space, const char* name) {
    if (!bytes) return nullptr;
    char* memory = allocate_apart(bytes, aligns ? ALIGNMENT : 1);
    poolcert_declare(memory, bytes, 0, space, name);
    return memory;
}

void poolcert_release(void* memory) { release(memory); }

void* poolcert_static_shared(size_t bytes, size_t item, const char* name) {
    char* memory = allocate_apart(bytes, ALIGNMENT);
    poolcert_declare(memory, bytes, item, POOLCERT_SHARED, name);
    binds_a_reference = in_kernel;
    return memory;
}

void* poolcert_dynamic_shared() {
    if (!dynamic_shared) {
        void* memory = poolcert_static_shared(MOST_SHARED, 0, "the dynamic shared memory");
        dynamic_shared = region_at(reinterpret_cast<uintptr_t>(memory));
    }
    binds_a_reference = in_kernel;
    return reinterpret_cast<void*>(dynamic_shared->start);
}

bool poolcert_may_copy(const void* start, size_t bytes, bool writes) {
    auto address = reinterpret_cast<uintptr_t>(start);
    std::unique_lock lock(regions_lock);
    const Region* region = region_at(address);
    if (!bytes || !region || region->holds(address, bytes)) return true;
    std::string text = std::string("a copy or fill ") + (writes ? "wrote " : "read ") +
                       counted(address + bytes - region->end, "byte") + " past the end of " + region->name + ", at {0}";
    lock.unlock();
    send({"memory", text, {CALLER}});
    return false;
}

void poolcert_copy(void* to, const void* from, size_t bytes) { memmove(to, from, bytes); }

void poolcert_fill(void* to, int byte, size_t bytes) { memset(to, byte, bytes); }

int poolcert_meet_block(int barrier, bool vote, int* arrived) {
    threads[current].barrier = barrier;
    threads[current].vote = vote;
    wait(AT_BARRIER, CALLER);
    if (arrived) *arrived = arrivals;
    return votes;
}

unsigned poolcert_meet_warp(unsigned mask, uint64_t offer) {
    if (mask && !(mask >> current % WARP & 1))
        end_launch({"race", "a lane is missing from its own mask, at {0}; " + thread_name(current, order.now), {CALLER}});
    threads[current].mask = mask;
    threads[current].offer = offer;
    wait(AT_WARP, CALLER);
    return threads[current].met;
}

// On a GPU, the value of a lane that took no part is undefined. Here it is poison.
uint64_t poolcert_offer_of(int lane) {
    if (threads[current].met >> lane & 1) return threads[current / WARP * WARP + lane].offered;
    if (!remark.kind)
        remark = {"remark", "the shuffle at {0} read a lane that took no part in it", {threads[current].site}};
    return 0x0101010101010101 * poison();
}

int poolcert_lane() { return current % WARP; }

void poolcert_require_global(const void* address) {
    const Region* region = in_kernel ? region_at(reinterpret_cast<uintptr_t>(address)) : nullptr;
    if (is_on_a_threads_stack(address) || (region && region->space == POOLCERT_SHARED))
        end_launch({"memory", "a load for global memory got a shared or local address, at {0}", {CALLER}});
}

void poolcert_fence() { order.fence(); }

void poolcert_atomic(void* address, size_t bytes, bool is_choice) {
    if (in_kernel && is_on_a_threads_stack(address))
        end_launch({"memory", "an atomic on a thread's own variable, at {0}; a GPU stops at that", {CALLER}});
    check(address, bytes, is_choice ? CHOOSES_ATOMICALLY : UPDATES_ATOMICALLY, CALLER);
    if (in_kernel) order.atomic_on(reinterpret_cast<uintptr_t>(address), current);
}

// gcc inserts the calls of these, which it means for the sanitizers.

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}
void __tsan_read_range(void* address, size_t bytes) { check(address, bytes, READS, CALLER); }
void __tsan_write_range(void* address, size_t bytes) { check(address, bytes, WRITES, CALLER); }

#define PLAIN_ACCESSES(bytes)                                                      \
    void __tsan_read##bytes(void* address) { check(address, bytes, READS, CALLER); } \
    void __tsan_write##bytes(void* address) { check(address, bytes, WRITES, CALLER); }
PLAIN_ACCESSES(1)
PLAIN_ACCESSES(2)
PLAIN_ACCESSES(4)
PLAIN_ACCESSES(8)
PLAIN_ACCESSES(16)

// C++'s own atomics belong to host code and to gcov's counters, and are only carried out.
#define HOST_UPDATE(bits, name, builtin)                                                        \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value, int) { \
        return builtin(at, value, __ATOMIC_SEQ_CST);                                            \
    }
#define HOST_SWAP(bits, name)                                                                          \
    bool __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* old, uint##bits##_t value, int, int) { \
        return __atomic_compare_exchange_n(at, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }
#define HOST_ATOMICS(bits)                                                              \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at, int) {                \
        return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                   \
    }                                                                                   \
    HOST_UPDATE(bits, store, __atomic_exchange_n)                                       \
    HOST_UPDATE(bits, exchange, __atomic_exchange_n)                                    \
    HOST_UPDATE(bits, fetch_add, __atomic_fetch_add)                                    \
    HOST_UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                    \
    HOST_UPDATE(bits, fetch_and, __atomic_fetch_and)                                    \
    HOST_UPDATE(bits, fetch_or, __atomic_fetch_or)                                      \
    HOST_UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                    \
    HOST_SWAP(bits, compare_exchange_strong)                                            \
    HOST_SWAP(bits, compare_exchange_weak)
HOST_ATOMICS(8)
HOST_ATOMICS(16)
HOST_ATOMICS(32)
HOST_ATOMICS(64)

// The linker sends a library's calls of memcpy, memset, malloc and new here.
static void require_the_host(Site site) {
    if (in_kernel) end_launch({"unavailable", "the allocation inside a kernel at {0} cannot be emulated", {site}});
}
void* __wrap_malloc(size_t bytes) { return require_the_host(CALLER), malloc(bytes); }
void* __wrap__Znwm(size_t bytes) { return require_the_host(CALLER), operator new(bytes); }
void* __wrap__Znam(size_t bytes) { return require_the_host(CALLER), operator new[](bytes); }

void* __wrap_memcpy(void* to, const void* from, size_t bytes) {
    check(from, bytes, READS, CALLER);
    check(to, bytes, WRITES, CALLER);
    return memcpy(to, from, bytes);
}

void* __wrap_memset(void* to, int byte, size_t bytes) {
    check(to, bytes, WRITES, CALLER);
    return memset(to, byte, bytes);
}

struct Mismatch {  // This is laid out as in libubsan.
    const char* file;
    uint32_t line, column;
    const void* type;
    uint8_t log_alignment;
};

void __ubsan_handle_type_mismatch_v1(const Mismatch* mismatch, uintptr_t address) {
    size_t alignment = size_t(1) << mismatch->log_alignment;
    if (!in_kernel || address % alignment == 0) return;
    const Region* region = region_at(address);
    std::string where = counted(address % alignment, "byte") + " past a multiple of " + std::to_string(alignment);
    if (region) where = counted(address - region->start, "byte") + " into " + region->name;
    end_launch({"memory",
                "a misaligned access of a type that needs " + std::to_string(alignment) + " bytes, at {0}; " +
                    thread_name(current, order.now) + " is " + where,
                {CALLER}});
}
}
