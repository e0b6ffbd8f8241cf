#version 430
// Each cell takes dy / divisor from each window over it.
#include "divisors.glsl"
#include "numbers.glsl"

layout(std430, binding = 4) readonly buffer Dy { uint dy[]; };

#define State Number

State start(Place cell) { return ZERO; }

void visit(inout State sum, Place cell, Place window) {
    Number gradient = decode(LOAD(dy, window.element));
    sum = add(sum, divide(gradient, divisor(window.position, source_size)));
}

void finish(State sum, Place cell) { store(cell.element, encode(sum)); }

#include "walk.glsl"
