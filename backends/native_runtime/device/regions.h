// Keeps the regions: the pieces of memory that the emulated device knows of. Each says who may touch
// it, and what a report calls it.
#pragma once
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <new>

#include "../include/device_on_host.h"
#include "report.h"

namespace device {

// An address this near to a region is taken to be meant for it. For a huge one it may be further.
constexpr size_t NEIGHBOURHOOD = 16 << 10;
constexpr size_t ALIGNMENT = 256;  // as cudaMalloc promises
constexpr int POISON = 0xff;       // NaN in every float type
constexpr size_t MOST_FILLED = 1 << 28;  // Larger memory is left as zeros, which take no room.

struct Region {
    uintptr_t start = 0, end = 0;
    size_t item = 0;  // the bytes of an element, or 0 if only an access can tell
    poolcert_space space = POOLCERT_MANAGED;
    std::string name;
    uint32_t last_block = 0;  // for shared memory, the start time of the last block that used it

    bool holds(uintptr_t address, size_t bytes) const {
        return address >= start && address < end && bytes <= end - address;
    }
    std::string cell(uintptr_t address, size_t bytes) const {
        return "element " + std::to_string((address - start) / (item ? item : bytes)) + " of " + name;
    }
};

// These two maps are never destroyed, since torch frees tensors while the process ends.
inline auto& regions = *new std::map<uintptr_t, Region>;
inline auto& mappings = *new std::map<void*, std::pair<void*, size_t>>;
inline std::recursive_mutex regions_lock;
// Whether new memory is aligned. It is not while no kernel is loaded, so that an overrun in plain
// C++ meets the guard page at once.
inline bool aligns;

inline Region* region_at(uintptr_t address) {
    auto after = regions.upper_bound(address);
    if (after == regions.begin()) return nullptr;
    Region& region = std::prev(after)->second;
    return address < region.end ? &region : nullptr;
}

// Adds a region, in place of any older ones that it overlaps.
inline Region& declare(Region region) {
    std::lock_guard lock(regions_lock);
    if (Region* older = region_at(region.start)) regions.erase(older->start);
    regions.erase(regions.lower_bound(region.start), regions.lower_bound(region.end));
    return regions[region.start] = region;
}

inline void forget(const void* start) {
    std::lock_guard lock(regions_lock);
    regions.erase(reinterpret_cast<uintptr_t>(start));
}

// Returns where an out-of-bounds access lies, as in "2 elements past the end of x", or "" if no
// region is near.
inline std::string near_miss(uintptr_t address, size_t bytes) {
    size_t least = SIZE_MAX;
    std::string text;
    for (auto& [start, region] : regions) {
        bool is_before = address < start;
        size_t distance = is_before ? start - address : std::max(address, region.end) - region.end + 1;
        size_t size = region.end - start, reach = size > MOST_FILLED ? size : NEIGHBOURHOOD;
        if (distance >= std::min(least, reach) || region.space == POOLCERT_HOST || region.end == start) continue;
        size_t item = region.item ? region.item : bytes;
        least = distance;
        text = counted((distance + item - 1) / item, "element");
        text += (is_before ? " before " : " past the end of ") + region.name;
    }
    return text;
}

inline char* map_pages(size_t bytes, int protection) {
    void* base = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) throw std::bad_alloc();
    return static_cast<char*>(base);
}

// Returns poisoned memory with unused addresses on both sides, so that an out-of-bounds access
// lands in no other region.
inline char* allocate_apart(size_t bytes, size_t alignment) {
    size_t page = getpagesize(), room = (bytes + alignment + page - 1) / page * page;
    size_t gap = bytes > MOST_FILLED ? room : 16 * page;  // A wrapped offset leads that far.
    char* base = map_pages(room + 2 * gap, PROT_NONE);
    if (mprotect(base + gap, room, PROT_READ | PROT_WRITE)) {
        munmap(base, room + 2 * gap);
        throw std::bad_alloc();
    }
    char* memory = base + gap + (room - std::max<size_t>(bytes, 1)) / alignment * alignment;
    std::lock_guard lock(regions_lock);
    mappings[memory] = {base, room + 2 * gap};
    if (bytes <= MOST_FILLED) memset(memory, POISON, bytes);
    return memory;
}

inline void release(void* memory) {
    std::lock_guard lock(regions_lock);
    auto mapping = mappings.extract(memory);
    if (!mapping) return;
    forget(memory);
    munmap(mapping.mapped().first, mapping.mapped().second);
}

}  // namespace device
