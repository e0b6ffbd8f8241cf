#version 430
// Each integer of the result, from the element of a and of b that broadcast to it.
#include "operands.glsl"

layout(std430, binding = 2) writeonly buffer Result { int result[]; };
layout(std430, binding = 3) readonly buffer A { int a[]; };
layout(std430, binding = 4) readonly buffer B { int b[]; };

// GLSL leaves the remainder of a negative integer undefined, so this divides the magnitudes.
int divided(int x, int y) {
    int quotient = sign(x) * sign(y) * int(uint(abs(x)) / uint(abs(y)));
    int rest = x - quotient * y;
    int goes_down = int(sign(rest) * sign(y) < 0);
    int results[3] = int[3](quotient - goes_down, rest + goes_down * y, rest);
    return results[rule - FLOOR_DIV];
}

int combined(int x, int y) {
    if (rule <= MINIMUM) {
        int results[6] = int[6](x + y, x - y, x * y, 0, max(x, y), min(x, y));
        return results[rule];
    }
    if (rule <= FMOD) {
        return divided(x, y);
    }
    if (rule <= GREATER_EQUAL) {
        return int(compare(x, y));
    }
    return ivec3(x & y, x | y, x ^ y)[rule - AND];
}

void main() {
    int element = invocation();
    if (element >= targets) {
        return;
    }
    ivec2 source = operands_of(element);
    result[element] = combined(a[source.x], b[source.y]);
}
