#version 430
// Each cell takes dy from each window that it has won.
#include "numbers.glsl"
#include "places.glsl"
#include "ranking.glsl"

struct Winner {
    int mark;  // a rank if all ties win, else an index
    int shares;
};

layout(std430, binding = 3) readonly buffer X { uint x[]; };
layout(std430, binding = 4) readonly buffer Dy { uint dy[]; };
layout(std430, binding = 6) readonly buffer Winners { Winner winners[]; };

struct State {
    Number sum;
    int mark;
};

State start(Place cell) {
    int rank = rank_of(LOAD(x, cell.element));
    return State(ZERO, all_ties_win ? rank : flat_index(cell.position, target_size));
}

void visit(inout State state, Place cell, Place window) {
    Winner winner = winners[window.element];
    if (winner.mark == state.mark) {
        Number gradient = decode(LOAD(dy, window.element));
        state.sum = add(state.sum, divide(gradient, float(winner.shares)));
    }
}

void finish(State state, Place cell) { store(cell.element, encode(state.sum)); }

#include "walk.glsl"
