#version 430
// Each float of the result, from the element of a and of b that broadcast to it.
#include "arithmetic.glsl"
#include "operands.glsl"
#include "ranking.glsl"

layout(std430, binding = 3) readonly buffer A { uint a[]; };
layout(std430, binding = 4) readonly buffer B { uint b[]; };

uniform float setting;

uint combined(uint left, uint right) {
    if (rule <= SUB) {
        return sum(left, right ^ (sign_bit() * uint(rule == SUB)));
    }
    if (rule <= DIV) {
        return product(left, right, rule == DIV);
    }
    // The smaller of two is the larger once both are negated.
    uint flip = sign_bit() * uint(rule == MINIMUM);
    ivec2 ranks = ivec2(rank_of(left ^ flip), rank_of(right ^ flip));
    if (rule <= MINIMUM) {
        return ranks.x > ranks.y ? left : right;
    }
    if (rule == POW) {
        return raised(left, right);
    }
    if (rule == PRELU) {
        return ranks.x > 0 ? left : product(left, right, false);
    }
    if (rule == FLOOR_DIV) {
        return floored(product(left, right, true));
    }
    if (rule <= FMOD) {
        return rule == FMOD ? truncated_remainder(left, right) : floored_remainder(left, right);
    }
    if (rule <= GREATER_EQUAL) {
        bool has_nan = max(magnitude_of(left), magnitude_of(right)) > infinity();
        return from_float(float(has_nan ? rule == NOT_EQUAL : compare(ranks.x, ranks.y)));
    }
    if (rule == LOGARITHM) {
        return from_float(octaves(decode(left)) * 2.0 / TWO_OVER_LN_TWO);
    }
    return from_float(ranks.x == ranks.y ? setting : float(ranks.x > ranks.y));
}

void main() {
    int element = invocation();
    if (element >= targets) {
        return;
    }
    ivec2 source = operands_of(element);
    store(element, combined(LOAD(a, source.x), LOAD(b, source.y)));
}
