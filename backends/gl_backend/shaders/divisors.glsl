// The number of taps that count in a window.
#pragma once
#include "places.glsl"

layout(std430, binding = 5) readonly buffer Divisors { float counted_taps[]; };

float divisor(ivec3 window, ivec3 windows) {
    ivec3 rows = table_rows(window, windows);
    // Where no tap counts, the sum is 0, and so is the average.
    return max(counted_taps[rows.x] * counted_taps[rows.y] * counted_taps[rows.z], 1.0);
}
