#version 430
// Windows that are whole planes, each of them one run of memory. A team of invocations reads a
// plane four words at a time, and its first member combines what all have found.
#include "invocations.glsl"
#include "partials.glsl"

layout(std430, binding = 3) readonly buffer X { uvec4 x[]; };

uniform int cells;
uniform int team_bits;  // a team has 2^team_bits members, and lies within one group

shared Partial found[gl_WorkGroupSize.x];

// A vector may also hold cells of the planes on either side.
void take_cell(inout Partial partial, uint bits, int cell) {
    if (uint(cell) < uint(cells)) {
        partial = combine(partial, partial_of(bits));
    }
}

void take_vector(inout Partial partial, uvec4 words, int cell) {
    for (int i = 0; i < 4; i++) {
        take_cell(partial, extract(words[i], 0), cell++);
        if (element_bits == 16) {
            take_cell(partial, extract(words[i], 1), cell++);
        }
    }
}

Partial share_of(int plane, int member) {
    int first = plane * cells;
    int last_vector = word_of(first + cells - 1) >> 2;
    int per_vector = 128 / element_bits;
    Partial partial = NOTHING;
    for (int at = (word_of(first) >> 2) + member; at <= last_vector; at += 1 << team_bits) {
        take_vector(partial, x[at], at * per_vector - first);
    }
    return partial;
}

void main() {
    int plane = invocation() >> team_bits;
    int member = invocation() - (plane << team_bits);
    bool has_work = invocation() < targets;
    Partial partial = has_work ? share_of(plane, member) : NOTHING;
    found[gl_LocalInvocationIndex] = partial;
    memoryBarrierShared();
    barrier();
    if (has_work && member == 0) {
        for (uint other = 1u; other < 1u << team_bits; other++) {
            partial = combine(partial, found[gl_LocalInvocationIndex + other]);
        }
        store(plane, conclude(partial, float(cells)));
    }
}
