// Runs the threads of a block in turn, each up to the next point at which it waits for others.
#pragma once
#include <ucontext.h>

#include "races.h"
#include "regions.h"

extern "C" {
struct poolcert_indices { unsigned thread[3], block[3], block_size[3], grid_size[3]; } poolcert_place;
}

namespace device {

inline auto& threadIdx = poolcert_place.thread;
inline auto& blockIdx = poolcert_place.block;
inline auto& blockDim = poolcert_place.block_size;
inline auto& gridDim = poolcert_place.grid_size;

constexpr size_t STACK = 576 << 10;  // A GPU gives a thread up to 512 KiB.

enum State { RUNS, AT_WARP, MET_WARP, AT_BARRIER, DONE };

// The buffer of __builtin_setjmp, which unlike swapcontext makes no system call.
using Context = void* [5];

struct Thread {
    State state;
    Context context;
    Site site;  // where it waits
    int barrier;
    bool vote;
    // The lanes of its warp that the thread waits for, and those that it last met.
    unsigned mask, met;
    // The value that the thread gives to a shuffle or a vote. `offered` is a copy that stays until
    // each lane that met has read it.
    uint64_t offer, offered;
};

inline const poolcert_launch* launch;
// With `backwards`, the current block runs its threads from the last to the first.
inline bool in_kernel, backwards;
inline int thread_count, started, current;
inline int votes, arrivals;  // at the last barrier
inline Thread threads[MOST_THREADS];
inline Report stop;  // why the launch has to end
inline char* const stacks = map_pages(MOST_THREADS * STACK, PROT_READ | PROT_WRITE);
inline Context scheduler, stack_starts[MOST_THREADS];
inline int stacks_made;

[[noreturn, gnu::noinline]] inline void jump(Context to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] inline void switch_context(Context from, Context to) {
    if (!__builtin_setjmp(from)) jump(to);
}

// Ends the whole launch with a report. Only a kernel's thread may call this.
[[noreturn]] inline void end_launch(Report why) {
    stop = std::move(why);
    jump(scheduler);
}

inline std::string thread_name(int thread, Time time) {
    return "thread " + coordinates(thread, blockDim) + " of block " + coordinates(order.block_number_at(time), gridDim);
}

inline int in_turn(int turn) { return backwards ? thread_count - 1 - turn : turn; }

inline void become(int thread) {
    current = thread;
    threads[thread].state = RUNS;
    threadIdx[0] = thread % blockDim[0];
    threadIdx[1] = thread / blockDim[0] % blockDim[1];
    threadIdx[2] = thread / blockDim[0] / blockDim[1];
}

// Runs the threads that have not started, one after another on the current stack, until one waits.
// So threads that never wait share one stack, which saves switching.
[[noreturn, gnu::noinline]] inline void start_threads() {
    while (started < thread_count) {
        become(in_turn(started++));
        launch->run_thread(launch->arguments);
        races.settle();
        threads[current].state = DONE;
    }
    jump(scheduler);
}

inline void bottom_of_stack() {
    __builtin_setjmp(stack_starts[stacks_made++]);
    start_threads();
}

[[gnu::noinline]] inline void start_on_stack(int stack) {
    if (__builtin_setjmp(scheduler)) return;
    if (stack < stacks_made) jump(stack_starts[stack]);
    static ucontext_t fresh;
    getcontext(&fresh);
    fresh.uc_stack = {stacks + stack * STACK, 0, STACK};
    makecontext(&fresh, bottom_of_stack, 0);
    setcontext(&fresh);
}

// Suspends the current thread, and returns to the scheduler.
inline void wait(State where, Site site) {
    races.settle();
    threads[current].state = where;
    threads[current].site = site;
    switch_context(threads[current].context, scheduler);
}

// Runs each thread that is in the state `waiting`, until it waits again or returns.
inline void resume(State waiting) {
    for (int turn = 0; turn < thread_count && !stop.kind; turn++) {
        if (threads[in_turn(turn)].state != waiting) continue;
        become(in_turn(turn));
        switch_context(scheduler, threads[current].context);
    }
}

// Lets the lanes that wait with the same mask as `thread` meet. Returns false, and does nothing, if
// the mask names a lane that waits elsewhere.
inline bool meet_warp(int thread) {
    int first = thread / WARP * WARP, lanes = std::min(WARP, thread_count - first);
    unsigned mask = threads[thread].mask, present = 0, alive = 0;
    for (int lane = 0; lane < lanes; lane++) {
        const Thread& other = threads[first + lane];
        present |= unsigned(other.state == AT_WARP && other.mask == mask) << lane;
        alive |= unsigned(other.state != DONE) << lane;
    }
    if (mask & alive & ~present) return false;
    if (mask) order.meet_in_warp(first, present);
    for (int lane = 0; lane < lanes; lane++) {
        Thread& other = threads[first + lane];
        if (!(present >> lane & 1)) continue;
        other.state = MET_WARP;
        other.met = present;
        other.offered = other.offer;
    }
    return true;
}

// Resumes the lanes that can meet, and returns whether any could. If lanes wait and none can meet,
// that is a deadlock, and the launch is stopped.
inline bool resume_warps() {
    bool any_met = false;
    int stuck = -1;
    for (int thread = 0; thread < thread_count; thread++) {
        if (threads[thread].state != AT_WARP) continue;
        if (meet_warp(thread)) any_met = true;
        else if (stuck < 0) stuck = thread;
    }
    if (any_met) resume(MET_WARP);
    else if (stuck >= 0)
        stop = {"race",
                "a warp waits for lanes that never come, at {0}; the mask of " + thread_name(stuck, order.now) +
                    " names lanes that wait elsewhere",
                {threads[stuck].site}};
    return any_met;
}

// Lets the block's threads pass their barrier, and returns whether they did. Threads that have
// returned are not waited for, as on a GPU.
inline bool resume_block() {
    const Thread* first = nullptr;
    votes = arrivals = 0;
    for (const Thread* thread = threads; thread < threads + thread_count; thread++) {
        if (thread->state != AT_BARRIER) continue;
        if (!first) first = thread;
        if (thread->barrier != first->barrier) {
            stop = {"race",
                    "threads wait at different barriers, at {0} and {1}; " + thread_name(first - threads, order.now) +
                        " is at the first, and " + thread_name(thread - threads, order.now) + " at the second",
                    {first->site, thread->site}};
            return false;
        }
        votes += thread->vote;
        arrivals++;
    }
    if (!first) return false;
    order.pass_barrier();
    resume(AT_BARRIER);
    return true;
}

inline void run_block() {
    order.begin_block((size_t(blockIdx[2]) * gridDim[1] + blockIdx[1]) * gridDim[0] + blockIdx[0]);
    started = 0;
    for (int stack = 0; started < thread_count && !stop.kind; stack++) start_on_stack(stack);
    while (!stop.kind && (resume_warps() || (!stop.kind && resume_block()))) {}
}

}  // namespace device
