#version 430
// The mean or the maximum of each window of integers, rounded to nearest and clamped.
#include "divisors.glsl"

// GLSL has no narrower integers, so the host widens them.
layout(std430, binding = 2) writeonly buffer Result { int result[]; };
layout(std430, binding = 3) readonly buffer X { int x[]; };

uniform bool averages;
uniform ivec2 zero_points;  // the input's, and the output's
uniform float rescale;
uniform ivec2 limits;

const int NO_CELL = -(1 << 30);

#define State int

State start(Place window) { return averages ? 0 : NO_CELL; }

void visit(inout State total, Place window, Place cell) {
    int value = x[cell.element] - zero_points.x;
    total = averages ? total + value : max(total, value);
}

// Halves go away from 0.
int rounded(int total, int count) {
    int whole = sign(total) * (abs(total) / count);
    int rest = total - whole * count;
    if (rescale != 1.0) {
        float exact = rescale * (float(whole) + float(rest) / float(count)) + float(zero_points.y);
        return int(round(clamp(exact, -65536.0, 65536.0)));
    }
    int near = whole + zero_points.y;
    // A half moves on from `near` unless that leads back towards 0.
    int is_outwards = int(sign(rest) * near >= 0);
    return near + sign(rest) * int(2 * abs(rest) + is_outwards > count);
}

void finish(State total, Place window) {
    int count = averages ? int(divisor(window.position, target_size)) : 1;
    int value = total == NO_CELL ? NO_CELL : rounded(total, count);
    result[window.element] = clamp(value, limits.x, limits.y);
}

#include "walk.glsl"
