#version 430
// Each row of the result sums the rows of x that name it, so no two invocations add to one sum.
#include "numbers.glsl"
#include "places.glsl"

layout(std430, binding = 3) readonly buffer X { uint x[]; };
// The rows of x, sorted by their targets. The spans run over this list.
layout(std430, binding = 7) readonly buffer Order { int order[]; };

#define State Number

State start(Place target) { return ZERO; }

void visit(inout State sum, Place target, Place entry) {
    int element = entry.element + (order[entry.position.z] - entry.position.z) * source_pitch.z;
    sum = add(sum, decode(LOAD(x, element)));
}

void finish(State sum, Place target) { store(target.element, encode(sum)); }

#include "walk.glsl"
