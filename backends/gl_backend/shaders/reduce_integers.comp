#version 430
// The maximum of each row of integers, its position, or the row's sum.
#include "places.glsl"

layout(std430, binding = 2) writeonly buffer Result { int result[]; };
layout(std430, binding = 3) readonly buffer X { int x[]; };

const int VALUES = 0;
const int INDICES = 1;
uniform int writes;

struct State {
    int largest;
    int index;
    int sum;
};

State start(Place row) { return State(int(0x80000000u), 0, 0); }

void visit(inout State state, Place row, Place cell) {
    int value = x[cell.element];
    state.sum += value;
    if (value > state.largest) {
        state.largest = value;
        state.index = cell.position.z;
    }
}

void finish(State state, Place row) {
    if (writes == INDICES) {
        result[2 * row.element] = state.index;  // an int64
        result[2 * row.element + 1] = 0;
    } else {
        result[row.element] = writes == VALUES ? state.largest : state.sum;
    }
}

#include "walk.glsl"
