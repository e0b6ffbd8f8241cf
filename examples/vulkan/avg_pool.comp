#version 450
#extension GL_EXT_control_flow_attributes : require
// One invocation for each output element. The divisor counts the padding.
layout(local_size_x_id = 0) in;
layout(set = 0, binding = 0) readonly buffer X { float x[]; };
layout(set = 0, binding = 1) writeonly buffer Y { float y[]; };

// Each pair is (rows, columns).
layout(push_constant) uniform Parameters { ivec2 x_size, y_size, kernel, stride, pad; } p;

void main() {
    int element = int(gl_GlobalInvocationID.x);
    if (element >= y.length()) {
        return;
    }
    int plane = element / (p.y_size[0] * p.y_size[1]);
    ivec2 output_at = ivec2(element / p.y_size[1] % p.y_size[0], element % p.y_size[1]);
    ivec2 corner = output_at * p.stride - p.pad;
    ivec2 first = max(corner, 0), end = min(corner + p.kernel, p.x_size);

    float sum = 0;
    [[dont_unroll]] for (int row = first[0]; row < end[0]; row++) {
        for (int column = first[1]; column < end[1]; column++) {
            sum += x[(plane * p.x_size[0] + row) * p.x_size[1] + column];
        }
    }
    y[element] = sum / (p.kernel[0] * p.kernel[1]);
}
