// Arithmetic on two elements, as their bits, with the special cases of IEEE 754 and of C.
#pragma once
#include "powers.glsl"

uint not_a_number() { return encode(Number(0.0, ZERO_EXPONENT, NOT_A_NUMBER)); }
uint from_float(float value) { return encode(Number(value, 0, FINITE)); }

// A magnitude is cut to 2^30, beyond which every value is an even integer, and below 2^-60 to 0.
float to_float(uint bits) {
    Number a = decode(bits);
    return a.fraction * two_to(min(a.exponent, 30)) * float(a.exponent > -60);
}

uint sum(uint left, uint right) { return encode(add(decode(left), decode(right))); }

uint product(uint left, uint right, bool divides) {
    Number x = decode(left);
    Number y = decode(right);
    uint negative = (left ^ right) & sign_bit();
    // Dividing by 0 is multiplying by infinity, and the other way round.
    uvec2 sizes = uvec2(magnitude_of(left), magnitude_of(right));
    bool vanishes = any(equal(sizes, uvec2(0u, uint(divides) * infinity())));
    bool explodes = any(equal(sizes, uvec2(infinity(), uint(!divides) * infinity())));
    if (max(sizes.x, sizes.y) > infinity() || (vanishes && explodes)) {
        return not_a_number();
    }
    if (vanishes || explodes) {
        return negative | (uint(explodes) * infinity());
    }
    if (divides) {
        return encode(Number(x.fraction / y.fraction, x.exponent - y.exponent, FINITE));
    }
    return encode(Number(x.fraction * y.fraction, x.exponent + y.exponent, FINITE));
}

uint floored(uint bits) {
    Number a = decode(bits);
    if (a.kind != FINITE || a.exponent >= fraction_bits) {
        return bits;
    }
    return from_float(floor(a.fraction * two_to(max(a.exponent, -2))));
}

// C's fmod, which is exact: a long division of the significands, one bit at a time.
uint truncated_remainder(uint left, uint right) {
    uvec2 sizes = uvec2(magnitude_of(left), magnitude_of(right));
    if (sizes.x >= infinity() || sizes.y > infinity() || sizes.y == 0u) {
        return not_a_number();
    }
    if (sizes.x < sizes.y) {
        return left;
    }
    Number x = decode(sizes.x);
    Number y = decode(sizes.y);
    uint divisor = uint(y.fraction * two_to(23));
    uint rest = uint(x.fraction * two_to(23)) % divisor;
    for (int bits = x.exponent - y.exponent; bits > 0; bits -= 8) {
        rest = (rest << min(bits, 8)) % divisor;
    }
    return encode(Number(float(rest), y.exponent - 23, FINITE)) | (left & sign_bit());
}

uint floored_remainder(uint left, uint right) {
    uint rest = truncated_remainder(left, right);
    bool has_other_sign = magnitude_of(rest) != 0u && ((rest ^ right) & sign_bit()) != 0u;
    return has_other_sign ? sum(rest, right) : rest;
}

// C's pow.
uint raised(uint left, uint right) {
    uvec2 sizes = uvec2(magnitude_of(left), magnitude_of(right));
    uint one = from_float(1.0);
    if (sizes.y == 0u || left == one) {
        return one;
    }
    if (max(sizes.x, sizes.y) > infinity()) {
        return not_a_number();
    }
    bool is_whole = floored(right) == right;
    bool is_odd = is_whole && (int(to_float(right)) & 1) == 1;
    uint negative = left & (sign_bit() * uint(is_odd));
    if (sizes.x == 0u || max(sizes.x, sizes.y) == infinity()) {
        bool grows = (sizes.x > one) == (right == sizes.y);
        return sizes.x == one ? one : negative | (uint(grows) * infinity());
    }
    if (left != sizes.x && !is_whole) {
        return not_a_number();
    }
    return negative | encode(power(decode(sizes.x), to_float(right)));
}
