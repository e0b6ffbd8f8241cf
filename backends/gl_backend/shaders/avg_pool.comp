#version 430
// The sum of each window's real cells, over its divisor.
#include "divisors.glsl"
#include "numbers.glsl"

layout(std430, binding = 3) readonly buffer X { uint x[]; };

#define State Number

State start(Place window) { return ZERO; }

void visit(inout State sum, Place window, Place cell) {
    sum = add(sum, decode(LOAD(x, cell.element)));
}

void finish(State sum, Place window) {
    store(window.element, encode(divide(normalized(sum), divisor(window.position, target_size))));
}

#include "walk.glsl"
