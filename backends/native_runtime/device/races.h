// Finds data races: two accesses to one cell that nothing puts in order, of which at least one writes.
// It keeps a record of who touched each cell, so a race needs no unlucky schedule to be found.
#pragma once
#include <cstring>
#include <optional>

#include "order.h"

namespace device {

struct Race {
    Access earlier, later;
    uintptr_t address;
    size_t bytes;
};

class Races {
public:
    std::optional<Race> first;

    void begin_launch() {
        first.reset();
        pages.clear();
        std::fill_n(recent, RECENT, nullptr);
        doubted.clear();
    }

    // Records an access, and sets `first` if it is the launch's first race. Accesses from before
    // `since` are forgotten, since each block has shared variables of its own.
    void note(uintptr_t address, size_t bytes, const Access& access, Time since) {
        if (access.verb != READS) settle();
        for (uintptr_t at = address, end = address + bytes; at < end && !first;) {
            Page& page = page_at(at);
            // A cell is as small as the smallest access to its page.
            while ((at | end) & ((1 << page.shift) - 1)) page.split();
            Cell& cell = page.cells[at % PAGE >> page.shift];
            if (std::max(cell.write.time, cell.first_read.time) < since) cell = {};
            Race race = {{}, access, at, size_t(1) << page.shift};
            if (access.verb == READS) read(cell, race);
            else write(cell, race);
            at += race.bytes;
        }
    }

    // Decides the stores that were in doubt. A store is announced before it happens, and is a race
    // only if it then changed the cell.
    void settle() {
        for (const Doubt& doubt : doubted)
            if (!first && !are_alike(doubt.before, bits_at(doubt.race))) first = doubt.race;
        doubted.clear();
    }

    // Returns whether the launch's last write to an address was a plain store.
    bool was_written(uintptr_t address) const {
        auto found = pages.find(address / PAGE);
        if (found == pages.end()) return false;
        return found->second.cells[address % PAGE >> found->second.shift].write.verb == WRITES;
    }

private:
    static constexpr size_t PAGE = 256, RECENT = 256;

    // The accesses that a cell remembers. Two reads are enough: a write that comes after both comes
    // after those between them too.
    struct Cell { Access write, first_read, other_read; };

    struct Page {
        uintptr_t number;
        int shift = 2;
        std::vector<Cell> cells = std::vector<Cell>(PAGE >> shift);

        void split() {
            std::vector<Cell> halves(2 * cells.size());
            for (size_t index = 0; index < halves.size(); index++) halves[index] = cells[index / 2];
            cells.swap(halves);
            shift--;
        }
    };

    // A store that is a race if it changes the cell, with the bits that the cell had before.
    struct Doubt {
        Race race;
        uint32_t before;
    };

    static uint32_t bits_at(const Race& race) {
        uint32_t bits = 0;
        memcpy(&bits, reinterpret_cast<void*>(race.address), race.bytes);
        return bits;
    }

    // Returns whether two bit patterns are equal, or are NaNs that differ only in sign. On the
    // host, a + b and b + a may give such a pair, where a GPU has only one NaN.
    static bool are_alike(uint32_t before, uint32_t after) {
        uint32_t unsigned_bits = before & after;
        if ((before ^ after) == 1u << 31) return unsigned_bits == 0x7fc00000 || unsigned_bits == 0x7ff80000;
        if ((before ^ after) == 1u << 15) return unsigned_bits == 0x7e00;
        return before == after;
    }

    Page& page_at(uintptr_t address) {
        uintptr_t number = address / PAGE;
        // Arrays start at multiples of 4 KiB, and would share a slot without the higher bits.
        Page*& cached = recent[(number ^ number >> 8) % RECENT];
        if (!cached || cached->number != number) cached = &pages.try_emplace(number, number).first->second;
        return *cached;
    }

    void read(Cell& cell, Race race) {
        const Access& access = race.later;
        // A loop around atomicCAS starts with a plain read, and a test often comes before atomicMax.
        bool is_harmless = cell.write.is_agreed || cell.write.verb == CHOOSES_ATOMICALLY;
        if (!is_harmless && !order.comes_before(cell.write, access.thread)) {
            race.earlier = cell.write;
            first = race;
        } else if (order.comes_before(cell.first_read, access.thread)) {
            cell.first_read = access;
        } else if (order.comes_before(cell.other_read, access.thread) || is_apart(cell.first_read, access)) {
            cell.other_read = access;
        }
    }

    // Returns whether two accesses come from different blocks or different warps.
    static bool is_apart(const Access& earlier, const Access& later) {
        return earlier.time < order.block_start || earlier.thread / WARP != later.thread / WARP;
    }

    void write(Cell& cell, Race race) {
        const Access& access = race.later;
        const Access* rival = rival_of(cell, access);
        if (!rival) {
            // Of two atomics, the first is kept: the thread of the second may go on to read the cell.
            if (access.verb == WRITES || order.comes_before(cell.write, access.thread)) cell.write = access;
            return;
        }
        race.earlier = *rival;
        if (access.verb != WRITES || rival->verb > WRITES) {
            first = race;
            return;
        }
        doubted.push_back({race, bits_at(race)});
        if (rival != &cell.write) cell.write = access;
        cell.write.is_agreed = true;
    }

    // Returns an earlier access to the cell that conflicts with this write and is unordered, or
    // null.
    static const Access* rival_of(const Cell& cell, const Access& access) {
        bool are_atomics = access.verb > WRITES && cell.write.verb > WRITES;
        if (!are_atomics && !order.comes_before(cell.write, access.thread)) return &cell.write;
        if (access.verb == CHOOSES_ATOMICALLY) return nullptr;
        for (const Access* read : {&cell.first_read, &cell.other_read})
            if (!order.comes_before(*read, access.thread)) return read;
        return nullptr;
    }

    std::unordered_map<uintptr_t, Page> pages;
    Page* recent[RECENT] = {};
    std::vector<Doubt> doubted;
};

inline Races races;

}  // namespace device
