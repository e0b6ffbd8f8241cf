#version 430
// dx = sign(x) * |x|^(norm - 1) * the sum of the weights of the windows over the cell.
#include "places.glsl"
#include "powers.glsl"

struct Weight {
    float fraction;
    int exponent;
};

layout(std430, binding = 3) readonly buffer X { uint x[]; };
layout(std430, binding = 6) readonly buffer Weights { Weight weights[]; };

uniform float degree;  // norm - 1

#define State Number

State start(Place cell) { return ZERO; }

void visit(inout State sum, Place cell, Place window) {
    Weight weight = weights[window.element];
    sum = add(sum, Number(weight.fraction, weight.exponent, FINITE));
}

void finish(State sum, Place cell) {
    Number value = decode(LOAD(x, cell.element));
    Number size = power(Number(abs(value.fraction), value.exponent, FINITE), degree);
    float fraction = sign(value.fraction) * size.fraction * sum.fraction;
    store(cell.element, encode(Number(fraction, size.exponent + sum.exponent, FINITE)));
}

#include "walk.glsl"
