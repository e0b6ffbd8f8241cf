// Decides whether one access of a launch is sure to come before another, on every GPU. If neither
// comes first and one of them writes, races.h reports a race.
//
// The clock ticks whenever threads synchronise, and at the start of each block. Blocks run one after
// another here, so the time of an access also tells its block.
#pragma once
#include <algorithm>
#include <unordered_map>
#include <vector>

#include "report.h"

namespace device {

constexpr int WARP = 32, MOST_THREADS = 1024;

using Time = uint32_t;

// What an access does. To "choose" is an atomic maximum, minimum or compare-and-swap.
enum Verb : uint8_t { READS, WRITES, UPDATES_ATOMICALLY, CHOOSES_ATOMICALLY };

struct Access {
    Site site;
    Time time;
    uint16_t thread;
    Verb verb;
    bool is_agreed;  // For a write: another thread has stored the same value.
};

class Order {
public:
    Time now = 0, launch_start = 0, block_start = 0;

    void begin_launch() {
        if (now >> 31) {  // The clock starts again long before it would wrap.
            now = last_fence = 0;
            std::fill_n(&last_met[0][0], MOST_THREADS * WARP, 0);
        }
        launch_start = ++now;
        block_starts.clear();
        block_numbers.clear();
        published.clear();
    }

    // `number` is the block's place in the grid, counted along x first.
    void begin_block(size_t number) {
        block_numbers.push_back(number);
        block_start = last_barrier = ++now;
        block_starts.push_back(now);
        acquired.clear();
    }

    void pass_barrier() { last_barrier = ++now; }

    // Synchronises `lanes` of one warp. Each of them then comes after all that any of them has
    // done, or has come after.
    void meet_in_warp(int first_thread, unsigned lanes) {
        Time joined[WARP] = {};
        ++now;
        for (int lane = 0; lane < WARP; lane++) {
            if (!(lanes >> lane & 1)) continue;
            joined[lane] = now;
            if (lanes == ~0u) continue;
            for (int other = 0; other < WARP; other++)
                joined[other] = std::max(joined[other], last_met[first_thread + lane][other]);
        }
        for (int lane = 0; lane < WARP; lane++)
            if (lanes >> lane & 1) std::copy_n(joined, WARP, last_met[first_thread + lane]);
    }

    void fence() { last_fence = ++now; }

    // A fence and then an atomic publish what the block has done. A later atomic on the same cell
    // acquires it, as when the last block to finish adds up the partial sums.
    void atomic_on(uintptr_t cell, int thread) {
        if (published.count(cell)) acquired.push_back({cell, thread, ++now});
        if (last_fence < block_start) return;
        std::vector<Publication>& own = published[cell][block_start];
        if (own.empty() || own.back().fence != last_fence) own.push_back({last_fence, ++now});
    }

    // Returns whether `earlier` is sure to come before what `thread` of the current block does now.
    bool comes_before(const Access& earlier, int thread) const {
        if (earlier.time < launch_start) return true;
        if (earlier.time >= block_start) {
            if (earlier.thread == thread || earlier.time < last_barrier) return true;
            bool is_same_warp = earlier.thread / WARP == thread / WARP;
            if (is_same_warp && earlier.time < last_met[thread][earlier.thread % WARP]) return true;
        }
        return !acquired.empty() && was_acquired(earlier, thread);
    }

    // Returns the flat index of the block that was running at `time`.
    size_t block_at(Time time) const {
        return std::upper_bound(block_starts.begin(), block_starts.end(), time) - block_starts.begin() - 1;
    }

    size_t block_number_at(Time time) const { return block_numbers[block_at(time)]; }

private:
    std::vector<size_t> block_numbers;

    struct Publication { Time fence, time; };
    struct Acquisition { uintptr_t cell; int thread; Time time; };

    // Returns whether `earlier` was published by an atomic on a cell that `thread` has since
    // acquired.
    bool was_acquired(const Access& earlier, int thread) const {
        for (const Acquisition& taken : acquired) {
            if (taken.thread != thread && taken.time >= last_barrier) continue;
            auto& by_block = published.at(taken.cell);
            auto found = by_block.find(block_starts[block_at(earlier.time)]);
            if (found == by_block.end()) continue;
            for (const Publication& given : found->second) {
                // The block that finishes last may set the counter itself back to 0.
                Time covered = earlier.verb > WRITES ? given.time : given.fence;
                if (earlier.time < covered && given.time < taken.time) return true;
            }
        }
        return false;
    }

    Time last_barrier = 0, last_fence = 0;
    // For each thread, the time up to which it has synchronised with each lane of its warp.
    Time last_met[MOST_THREADS][WARP] = {};
    std::vector<Time> block_starts;
    // The publications are kept by cell, and then by the start of the block that made them.
    std::unordered_map<uintptr_t, std::unordered_map<Time, std::vector<Publication>>> published;
    std::vector<Acquisition> acquired;
};

inline Order order;

}  // namespace device
