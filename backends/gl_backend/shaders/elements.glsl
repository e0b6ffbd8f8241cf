// Arrays of float32, or of float16 packed two to a word. Elements are handled as their bits,
// because a device may flush a subnormal, or lose a NaN, as soon as it holds one as a float.
#pragma once

uniform int element_bits;
uniform int fraction_bits;

layout(std430, binding = 2) buffer Result { uint result[]; };

uint sign_bit() { return 1u << (element_bits - 1); }
uint magnitude_of(uint bits) { return bits & (sign_bit() - 1u); }
uint infinity() { return sign_bit() - (1u << fraction_bits); }
int exponent_bias() { return int(infinity() >> (fraction_bits + 1)); }

int word_of(int element) { return (element * (element_bits / 16)) >> 1; }
int offset_in_word(int element) { return (element & 1) * (32 - element_bits); }

uint extract(uint word, int element) {
    return (word >> offset_in_word(element)) & (0xffffffffu >> (32 - element_bits));
}

// GLSL cannot pass a buffer to a function.
#define LOAD(words, element) extract(words[word_of(element)], element)

void store(int element, uint bits) {
    if (element_bits == 32) {
        result[element] = bits;
    } else {
        // Another invocation owns the other half of the word.
        atomicAnd(result[word_of(element)], ~(0xffffu << offset_in_word(element)));
        atomicOr(result[word_of(element)], bits << offset_in_word(element));
    }
}

// For results whose elements take two words.
void store_pair(int element, int low, int high) {
    result[2 * element] = uint(low);
    result[2 * element + 1] = uint(high);
}
