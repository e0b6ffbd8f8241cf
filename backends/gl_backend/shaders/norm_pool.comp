#version 430
// y = (sum of |x|^norm / divisor)^(1 / norm), for both l2_pool and lp_pool.
//
// For the gradient it writes each window's weight, dy / (divisor * y^(norm - 1)), instead.
#include "divisors.glsl"
#include "powers.glsl"

layout(std430, binding = 3) readonly buffer X { uint x[]; };
layout(std430, binding = 4) readonly buffer Dy { uint dy[]; };

uniform float norm;
uniform float root;  // 1 / norm, or (norm - 1) / norm for the weights
uniform bool divides;
uniform bool writes_weights;

#define State Number

State start(Place window) { return ZERO; }

void visit(inout State sum, Place window, Place cell) {
    sum = add(sum, power(decode(magnitude_of(LOAD(x, cell.element))), norm));
}

Number weight(Number gradient, Number scale, float count) {
    if (scale.fraction == 0.0) {
        return ZERO;
    }
    float fraction = gradient.fraction / (scale.fraction * count);
    return normalized(Number(fraction, gradient.exponent - scale.exponent, FINITE));
}

void finish(State sum, Place window) {
    float count = divides ? divisor(window.position, target_size) : 1.0;
    Number rooted = power(divide(sum, count), root);
    if (writes_weights) {
        Number share = weight(decode(LOAD(dy, window.element)), rooted, count);
        store_pair(window.element, floatBitsToInt(share.fraction), share.exponent);
    } else {
        store(window.element, encode(rooted));
    }
}

#include "walk.glsl"
