#version 430
// y[:, j, :] = x[:, sources[j], :], bit for bit, or 0 where the source is negative.
#include "elements.glsl"
#include "invocations.glsl"

layout(std430, binding = 3) readonly buffer X { uint x[]; };
layout(std430, binding = 7) readonly buffer Sources { int sources[]; };

uniform ivec2 rows;  // the length of the middle axis in x, and in y
uniform int inner;

void main() {
    int element = invocation();
    if (element >= targets) {
        return;
    }
    int row = element / inner;
    int source = sources[row % rows.y];
    uint bits = 0u;
    if (source >= 0) {
        int source_element = (row / rows.y * rows.x + source) * inner + element % inner;
        bits = LOAD(x, source_element);
    }
    store(element, bits);
}
