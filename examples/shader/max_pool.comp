#version 310 es
// One invocation for each output element. Padding never wins, and a NaN always does.
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer X { float x[]; };
layout(std430, binding = 1) writeonly buffer Y { float y[]; };

// Each pair is (rows, columns).
uniform ivec2 x_size, y_size, kernel, stride, pad;

void main() {
    int element = int(gl_GlobalInvocationID.x);
    if (element >= y.length()) {
        return;
    }
    int plane = element / (y_size[0] * y_size[1]);
    ivec2 corner = ivec2(element / y_size[1] % y_size[0], element % y_size[1]) * stride - pad;
    ivec2 first = max(corner, 0), end = min(corner + kernel, x_size);

    float best = uintBitsToFloat(0xff800000u);  // minus infinity
    for (int row = first[0]; row < end[0]; row++) {
        for (int column = first[1]; column < end[1]; column++) {
            float value = x[(plane * x_size[0] + row) * x_size[1] + column];
            if (value > best || isnan(value)) {
                best = value;
            }
        }
    }
    y[element] = best;
}
