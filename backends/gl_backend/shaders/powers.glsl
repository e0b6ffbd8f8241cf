// Powers of numbers that are not negative.
#pragma once
#include "numbers.glsl"

const float ROOT_OF_TWO = 1.41421356;
const float TWO_OVER_LN_TWO = 2.88539008;
// Far outside every format, yet above ZERO_EXPONENT even when two exponents are added.
const float MOST_OCTAVES = float(1 << 27);

Number square(Number a) {
    return Number(a.fraction * a.fraction, max(2 * a.exponent, ZERO_EXPONENT), a.kind);
}

Number square_root(Number a) {
    return Number(sqrt(a.fraction * two_to(a.exponent & 1)), a.exponent >> 1, a.kind);
}

// The built-in log2 is only good to an absolute error, which a large norm would multiply.
float octaves(Number a) {
    int high = int(a.fraction > ROOT_OF_TWO);
    float near_one = a.fraction * two_to(-high);
    // ln((1 + s) / (1 - s)) = 2 (s + s^3 / 3 + s^5 / 5 + ...), and |s| < 0.172.
    float s = (near_one - 1.0) / (near_one + 1.0);
    float s2 = s * s;
    float series = 1.0 + s2 * (1.0 / 3.0 + s2 * (1.0 / 5.0 + s2 * (1.0 / 7.0 + s2 / 9.0)));
    return float(a.exponent + high) + TWO_OVER_LN_TWO * s * series;
}

// 0^0 is 0, as a gradient at 0 needs. The norms 1 and 2 are spared the error of a logarithm.
Number power(Number base, float degree) {
    Number a = normalized(base);
    if (a.fraction == 0.0) {
        return a;
    }
    if (degree == 1.0) {
        return a;
    }
    if (degree == 2.0) {
        return square(a);
    }
    if (degree == 0.5) {
        return square_root(a);
    }
    precise float logarithm = clamp(degree * octaves(a), -MOST_OCTAVES, MOST_OCTAVES);
    float whole = roundEven(logarithm);
    precise float rest = logarithm - whole;
    return Number(exp2(rest), int(whole), a.kind);
}
