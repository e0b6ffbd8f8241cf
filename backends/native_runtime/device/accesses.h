// Checks each load and store of a CUDA library, in its kernels and in its host code.
#pragma once
#include <link.h>

#include <utility>

#include "threads.h"

namespace device {

constexpr size_t MEGABYTE = 1 << 20;
// A block may have this much shared memory: by default, and after cudaFuncSetAttribute.
constexpr size_t USUAL_SHARED = 48 << 10, MOST_SHARED = 163 << 10;

// Whether an address outside every region is sure to be a fault. It is false while the library has
// been given a pointer to memory of unknown size.
inline bool knows_all_memory;
// Host code that touches device memory is reported only once in a call.
inline bool has_reported_the_host;
inline size_t allowed_shared = USUAL_SHARED, shared_in_block;
inline Region* dynamic_shared;
inline Region library{.name = "the library's variables"};
inline Region unknown{.end = ~uintptr_t(0), .name = "an array"};
// The host's stack frame that made the launch.
inline uintptr_t host_stack;
// Set while the next stores are the emulation's own, which go unchecked. They initialise the static
// reference that stands for a __shared__ variable, and that reference's guard variable.
inline bool binds_a_reference;
inline Region* recent_regions[4];
// Returns the byte that fills undefined memory. A maximum may hide NaN, so about half of the blocks
// get a huge number instead.
inline int poison() { return backwards ? 0x7b : POISON; }

inline const char* past_tense(Verb verb) { return verb == READS ? "read" : "wrote"; }

// Sets `library` to the addresses of the loaded library that holds `code`.
inline void find_library(const void* code) {
    auto visit = [](dl_phdr_info* info, size_t, void* code) {
        library.start = library.end = info->dlpi_addr;
        for (const auto* part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++)
            if (part->p_type == PT_LOAD) library.end = info->dlpi_addr + part->p_vaddr + part->p_memsz;
        return int(library.start && library.holds(reinterpret_cast<uintptr_t>(code), 1));
    };
    if (!library.holds(reinterpret_cast<uintptr_t>(code), 1)) dl_iterate_phdr(visit, const_cast<void*>(code));
}

// Returns the region of an access, or ends the launch if a kernel may not touch that memory.
inline Region& region_for_kernel(uintptr_t address, size_t bytes, Verb verb, Site site) {
    for (Region* region : recent_regions)
        if (region && region->holds(address, bytes)) return *region;
    Region* region = library.holds(address, bytes) ? &library : region_at(address);
    if (region && region->holds(address, bytes) && region->space != POOLCERT_HOST) {
        std::rotate(recent_regions, recent_regions + 3, recent_regions + 4);
        return *(recent_regions[0] = region);
    }
    bool is_hosts = address - host_stack < MEGABYTE || (region && region->space == POOLCERT_HOST);
    bool is_null = address < MEGABYTE;
    if (!(knows_all_memory || region || is_hosts || is_null)) {
        // The address may belong to an undeclared array, unless it lies in the gap that the device
        // reserved around one of its own allocations.
        auto next = mappings.upper_bound(reinterpret_cast<void*>(address));
        auto reserves = [&](auto at) { return address - uintptr_t(at->second.first) < at->second.second; };
        if (!(next != mappings.end() && reserves(next)) && !(next != mappings.begin() && reserves(std::prev(next))))
            return unknown;
    }
    std::string where = is_hosts ? "host memory" : is_null ? "through a null pointer" : near_miss(address, bytes);
    if (region && is_hosts) where += " (" + region->name + ")";
    if (where.empty()) where = "far from any memory of the device's, as for a host array or a freed one";
    end_launch({"memory", past_tense(verb) + (" " + where) + ", at {0}; in " + thread_name(current, order.now), {site}});
}

// Poisons shared memory when a block first touches it, since it holds nothing from the block
// before. Ends the launch if the block then has more than it may.
inline void enter_shared(Region& region, Site site) {
    region.last_block = order.block_start;
    memset(reinterpret_cast<void*>(region.start), poison(), region.end - region.start);
    if (&region != dynamic_shared) shared_in_block += region.end - region.start;
    if (shared_in_block > USUAL_SHARED || shared_in_block + launch->dynamic_shared > allowed_shared)
        end_launch({"error",
                    "needs more shared memory than a block may have, at {0}; " +
                        counted(shared_in_block, "static byte") + " and " + std::to_string(launch->dynamic_shared) +
                        " dynamic ones",
                    {site}});
}

// Reports host code that touches memory which only the device may touch.
[[gnu::noinline]] inline void check_on_host(uintptr_t address, size_t bytes, Verb verb, Site site) {
    std::unique_lock lock(regions_lock);
    const Region* region = region_at(address);
    if (!region || region->space != POOLCERT_DEVICE) return;
    if (std::exchange(has_reported_the_host, true)) return;
    Report report = {"memory", std::string("host code ") + past_tense(verb) + " device memory, at {0}; " +
                                   region->cell(address, bytes), {site}};
    lock.unlock();
    send(report);
}

// Ends the launch if one thread keeps touching one address. No other thread runs until this one
// waits, so a loop that polls a flag would never end.
inline void require_progress(uintptr_t address, Site site) {
    constexpr int MOST_REPEATS = 1 << 24;
    static uintptr_t last_address;
    static int last_thread, repeats;
    repeats = address == last_address && current == last_thread ? repeats + 1 : 0;
    last_address = address;
    last_thread = current;
    if (repeats < MOST_REPEATS) return;
    repeats = 0;
    end_launch({"unavailable", "a thread that polls memory, as at {0}, cannot be emulated", {site}});
}

inline bool is_on_a_threads_stack(const void* pointer) {
    return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(stacks) < MOST_THREADS * STACK;
}

// Checks one access: that it lies in memory which the code may touch, and that it races with no
// other.
inline void check(const void* pointer, size_t bytes, Verb verb, Site site) {
    auto address = reinterpret_cast<uintptr_t>(pointer);
    if (!in_kernel) {
        // Most of what host code touches is on its own stack.
        if (address - reinterpret_cast<uintptr_t>(&address) > 4096) check_on_host(address, bytes, verb, site);
        return;
    }
    if (is_on_a_threads_stack(pointer) || !bytes) return;
    if (address - reinterpret_cast<uintptr_t>(&poolcert_place) < sizeof poolcert_place) return;
    if (address - reinterpret_cast<uintptr_t>(launch->arguments) < launch->argument_bytes) return;
    binds_a_reference &= verb == WRITES && library.holds(address, bytes);
    if (binds_a_reference) return;
    require_progress(address, site);
    Region& region = region_for_kernel(address, bytes, verb, site);
    if (region.space == POOLCERT_SHARED) {
        if (region.last_block != order.block_start) enter_shared(region, site);
        races.note(address, bytes, {site, order.now, uint16_t(current), verb}, order.block_start);
    } else {
        races.note(address, bytes, {site, order.now, uint16_t(current), verb}, order.launch_start);
    }
}

// Returns the report of a race, which names both threads and the cell.
inline Report described(const Race& race) {
    const char* verbs[] = {"read", "wrote", "updated atomically", "updated atomically"};
    const Region* region = library.holds(race.address, 1) ? nullptr : region_at(race.address);
    std::string cell = region ? region->cell(race.address, race.bytes) : "a cell";
    bool is_one_block = order.block_at(race.earlier.time) == order.block_at(race.later.time);
    return {"race",
            "a data race between {0} and {1}; " + thread_name(race.earlier.thread, race.earlier.time) + " " +
                verbs[race.earlier.verb] + " " + cell + ", which " + thread_name(race.later.thread, race.later.time) +
                " " + verbs[race.later.verb] + (is_one_block ? " with no barrier between" : " in the same launch"),
            {race.earlier.site, race.later.site}};
}

}  // namespace device
