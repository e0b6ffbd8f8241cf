// A reduction whose cells may be combined in any order, as the tuned shaders need:
//   Partial                               what some of a window's cells come to
//   NOTHING                               what no cells come to
//   Partial partial_of(uint bits)
//   Partial combine(Partial, Partial)
//   uint conclude(Partial, float divisor) the bits of the result
// Special values take the same route as all others, so none of them can be lost on a fast one.
#pragma once

#ifdef MAXIMUM
#include "ranking.glsl"

#define Partial int
const Partial NOTHING = BELOW_EVERY_CELL;

Partial partial_of(uint bits) { return rank_of(bits); }
Partial combine(Partial a, Partial b) { return max(a, b); }
uint conclude(Partial best, float divisor) { return bits_of_rank(best); }

#else
#include "powers.glsl"

#define Partial Number
const Partial NOTHING = ZERO;

uniform bool squares;  // for the root of the mean square, in place of the mean

Partial partial_of(uint bits) {
    // Without its sign, so that the square of -infinity is +infinity.
    Number cell = decode(squares ? magnitude_of(bits) : bits);
    return squares ? square(cell) : cell;
}

Partial combine(Partial a, Partial b) { return add(a, b); }

uint conclude(Partial sum, float divisor) {
    Number mean = divide(normalized(sum), divisor);
    return encode(squares ? square_root(mean) : mean);
}
#endif
