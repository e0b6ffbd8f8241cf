// Which element of a and of b broadcast to an element of the result, and what is done with them.
#pragma once
#include "invocations.glsl"

// For each axis, the last first: its size, a's step and b's.
layout(std430, binding = 7) readonly buffer Steps { int steps[]; };

// As in broadcasting.py.
const int ADD = 0, SUB = 1, MUL = 2, DIV = 3, MAXIMUM = 4, MINIMUM = 5, POW = 6, PRELU = 7;
const int FLOOR_DIV = 8, REMAINDER = 9, FMOD = 10;
const int EQUAL = 11, NOT_EQUAL = 12, LESS = 13, LESS_EQUAL = 14, GREATER = 15, GREATER_EQUAL = 16;
const int AND = 17, OR = 18, XOR = 19, SHARE = 20, LOGARITHM = 21;

uniform int axes;
uniform int rule;

ivec2 operands_of(int element) {
    ivec2 source = ivec2(0);
    int rest = element;
    for (int axis = 0; axis < axes; axis++) {
        source += rest % steps[3 * axis] * ivec2(steps[3 * axis + 1], steps[3 * axis + 2]);
        rest /= steps[3 * axis];
    }
    return source;
}

// Whether the rule, which is a comparison, holds for two integers.
bool compare(int x, int y) {
    bool holds[6] = bool[6](x == y, x != y, x < y, x <= y, x > y, x >= y);
    return holds[rule - EQUAL];
}
