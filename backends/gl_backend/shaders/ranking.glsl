// Which cells win a window, decided on integers.
#pragma once
#include "elements.glsl"

uniform bool nan_wins;
uniform bool last_wins;
uniform bool all_ties_win;
uniform bool ties_split;

const int BELOW_EVERY_CELL = -0x7fffffff;
const int LOSING_NAN = BELOW_EVERY_CELL + 1;
const int WINNING_NAN = 0x7fffffff;

// Ranks order as the values do. The two zeros tie, as do all NaNs.
int rank_of(uint bits) {
    uint magnitude = magnitude_of(bits);
    if (magnitude > infinity()) {
        return nan_wins ? WINNING_NAN : LOSING_NAN;
    }
    return bits == magnitude ? int(magnitude) : -int(magnitude);
}

// A value of that rank. A window with no cell gives -infinity.
uint bits_of_rank(int rank) {
    if (rank == BELOW_EVERY_CELL) {
        return sign_bit() | infinity();
    }
    // Either rank of NaN has a magnitude above infinity, and so gives a NaN.
    return min(uint(abs(rank)), sign_bit() - 1u) | (sign_bit() * uint(rank < 0));
}
