#version 430
// Each element of the result, from the element of a and of b that broadcast to it.
#include "invocations.glsl"
#include "numbers.glsl"
#include "ranking.glsl"

layout(std430, binding = 3) readonly buffer A { uint a[]; };
layout(std430, binding = 4) readonly buffer B { uint b[]; };
// For each axis, the last first: its size, a's step and b's.
layout(std430, binding = 7) readonly buffer Steps { int steps[]; };

// As in broadcasting.py.
const int ADD = 0, SUBTRACT = 1, MULTIPLY = 2, DIVIDE = 3, LARGER = 4, SMALLER = 5;

uniform int axes;
uniform int rule;
uniform float setting;

uint product(uint left, uint right, bool divides) {
    Number x = decode(left);
    Number y = decode(right);
    uint negative = (left ^ right) & sign_bit();
    // Dividing by 0 is multiplying by infinity, and the other way round.
    uvec2 sizes = uvec2(magnitude_of(left), magnitude_of(right));
    bool vanishes = any(equal(sizes, uvec2(0u, uint(divides) * infinity())));
    bool explodes = any(equal(sizes, uvec2(infinity(), uint(!divides) * infinity())));
    if (max(sizes.x, sizes.y) > infinity() || (vanishes && explodes)) {
        return encode(Number(0.0, ZERO_EXPONENT, NOT_A_NUMBER));
    }
    if (vanishes || explodes) {
        return negative | (uint(explodes) * infinity());
    }
    if (divides) {
        return encode(Number(x.fraction / y.fraction, x.exponent - y.exponent, FINITE));
    }
    return encode(Number(x.fraction * y.fraction, x.exponent + y.exponent, FINITE));
}

uint combined(uint left, uint right) {
    if (rule <= SUBTRACT) {
        return encode(add(decode(left), decode(right ^ (sign_bit() * uint(rule == SUBTRACT)))));
    }
    if (rule <= DIVIDE) {
        return product(left, right, rule == DIVIDE);
    }
    // The smaller of two is the larger once both are negated.
    uint flip = sign_bit() * uint(rule == SMALLER);
    ivec2 ranks = ivec2(rank_of(left ^ flip), rank_of(right ^ flip));
    if (rule <= SMALLER) {
        return ranks.x > ranks.y ? left : right;
    }
    return encode(Number(ranks.x == ranks.y ? setting : float(ranks.x > ranks.y), 0, FINITE));
}

void main() {
    int element = invocation();
    if (element >= targets) {
        return;
    }
    ivec2 source = ivec2(0);
    int rest = element;
    for (int axis = 0; axis < axes; axis++) {
        source += rest % steps[3 * axis] * ivec2(steps[3 * axis + 1], steps[3 * axis + 2]);
        rest /= steps[3 * axis];
    }
    store(element, combined(LOAD(a, source.x), LOAD(b, source.y)));
}
