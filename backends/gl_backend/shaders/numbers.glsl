// Float32 arithmetic with the exponent held apart, so that no float is ever subnormal, infinite
// or NaN. GLSL promises nothing about those.
#pragma once
#include "elements.glsl"

// Adding two numbers ORs these, so that opposite infinities give NaN.
const uint FINITE = 0u;
const uint PLUS_INFINITY = 1u;
const uint MINUS_INFINITY = 2u;
const uint NOT_A_NUMBER = 3u;

// Zero has the lowest exponent, so that it never sets the scale of a sum.
const int ZERO_EXPONENT = -(1 << 29);

// A finite one is fraction * 2^exponent.
struct Number {
    float fraction;
    int exponent;
    uint kind;
};

const Number ZERO = Number(0.0, ZERO_EXPONENT, FINITE);

// 2^exponent, or 0 where that is below the normal range.
float two_to(int exponent) { return intBitsToFloat(max(exponent + 127, 0) << 23); }

// The same number with a fraction of magnitude in [1, 2), or 0.
Number normalized(Number a) {
    int bits = floatBitsToInt(a.fraction);
    int biased = (bits >> 23) & 0xff;
    if (biased == 0) {
        return Number(0.0, ZERO_EXPONENT, a.kind);
    }
    return Number(intBitsToFloat(bits - ((biased - 127) << 23)), a.exponent + biased - 127, a.kind);
}

Number decode(uint bits) {
    uint magnitude = magnitude_of(bits);
    uint negative = bits >> (element_bits - 1);
    if (magnitude >= infinity()) {
        uint kind = magnitude > infinity() ? NOT_A_NUMBER : PLUS_INFINITY << negative;
        return Number(0.0, ZERO_EXPONENT, kind);
    }
    // A subnormal has the exponent of the smallest normal number, without the leading 1.
    int biased = max(int(magnitude >> fraction_bits), 1);
    int significand = int(magnitude) - ((biased - 1) << fraction_bits);
    float fraction = float(significand * (1 - 2 * int(negative)));
    return normalized(Number(fraction, biased - exponent_bias() - fraction_bits, FINITE));
}

// Rounds to nearest even, which packHalf2x16 need not do.
uint encode(Number number) {
    if (number.kind == NOT_A_NUMBER) {
        return infinity() | (1u << (fraction_bits - 1));
    }
    if (number.kind != FINITE) {
        return infinity() | (sign_bit() * uint(number.kind == MINUS_INFINITY));
    }
    Number a = normalized(number);
    int biased = clamp(a.exponent + exponent_bias(), 1, 2 * exponent_bias() + 1);
    int shift = min(a.exponent + exponent_bias() - biased, 0) + fraction_bits;
    uint significand = uint(roundEven(abs(a.fraction) * two_to(shift)));
    // A significand that rounds up to the next power of two carries into the exponent.
    uint magnitude = (uint(biased - 1) << fraction_bits) + significand;
    return min(magnitude, infinity()) | (sign_bit() * uint(a.fraction < 0.0));
}

Number add(Number a, Number b) {
    int exponent = max(a.exponent, b.exponent);
    precise float fraction =
        a.fraction * two_to(a.exponent - exponent) + b.fraction * two_to(b.exponent - exponent);
    return Number(fraction, exponent, a.kind | b.kind);
}

// `count` is at least 1. A device's division is approximate, and dividing by 1 must be a move.
Number divide(Number a, float count) {
    return count == 1.0 ? a : Number(a.fraction / count, a.exponent, a.kind);
}
