#version 430
// Each window's winner: its value, its index, or what max_pool_backward.comp needs to know it by.
#include "places.glsl"
#include "ranking.glsl"

layout(std430, binding = 3) readonly buffer X { uint x[]; };

const int VALUES = 0;
const int INDICES = 1;
uniform int writes;

struct State {
    int rank;
    uint bits;
    int index;
    int ties;
};

State start(Place window) { return State(BELOW_EVERY_CELL, sign_bit() | infinity(), -1, 0); }

void visit(inout State best, Place window, Place cell) {
    uint bits = LOAD(x, cell.element);
    int rank = rank_of(bits);
    int index = flat_index(cell.position, source_size);
    if (rank > best.rank) {
        best = State(rank, bits, index, 1);
    } else if (rank == best.rank) {
        best.index += int(last_wins) * (index - best.index);
        best.ties++;
    }
}

void finish(State best, Place window) {
    if (writes == VALUES) {
        store(window.element, best.bits);
    } else if (writes == INDICES) {
        store_pair(window.element, best.index, best.index >> 31);  // an int64
    } else {
        int shares = max(int(ties_split) * best.ties, 1);
        store_pair(window.element, all_ties_win ? best.rank : best.index, shares);
    }
}

#include "walk.glsl"
