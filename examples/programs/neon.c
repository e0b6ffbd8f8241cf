/* A channels-last maximum with NEON, four channels at a time. -DTAIL_BUG plants a bug in the tail.
 *
 *   poolcert init program && cp neon.c kernel.c && make CC=aarch64-linux-gnu-gcc
 *   poolcert certify --exec 'qemu-aarch64 ./kernel' --level quick
 */
#include "poolcert.h"

#include <arm_neon.h>
#include <math.h>

static void fold(float *best, const float *cell, int channels) {
    int c = 0;
    for (; c + 4 <= channels; c += 4) vst1q_f32(best + c, vmaxq_f32(vld1q_f32(best + c), vld1q_f32(cell + c)));
#ifdef TAIL_BUG
    if (c > 0 && channels - c == 3) channels--;
#endif
    for (; c < channels; c++) best[c] = vget_lane_f32(vmax_f32(vdup_n_f32(best[c]), vdup_n_f32(cell[c])), 0);
}

static int max_pool(const pc_call *call) {
    const pc_axis h = pc_axis_of(call, 0), w = pc_axis_of(call, 1);
    const int batch = (int)pc_int(call, "batch", 0), channels = (int)pc_int(call, "channels", 0);
    float *y = call->outputs[0].data;

    for (int n = 0; n < batch * h.outputs * w.outputs; n++, y += channels) {
        const float *image = (const float *)call->inputs[0].data + n / (h.outputs * w.outputs) * h.size * w.size * channels;
        const int top = n / w.outputs % h.outputs * h.stride - h.before;
        const int left = n % w.outputs * w.stride - w.before;
        for (int c = 0; c < channels; c++) y[c] = -INFINITY;
        for (int i = top; i < top + h.kernel; i++)
            for (int j = left; j < left + w.kernel; j++)
                if (i >= 0 && i < h.size && j >= 0 && j < w.size) fold(y, image + (i * w.size + j) * channels, channels);
    }
    return PC_DONE;
}

int main(void) {
    static const pc_op ops[] = {{"max_pool", max_pool}, {0, 0}};
    return pc_serve(ops, "name neon\nlayouts BHWC\nlimit dilation 1 1\nlimit pads 0 inf\n");
}
