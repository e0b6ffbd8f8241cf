/* An int8 average for a Cortex-M with no C library. docs/programs.md has the commands. */
#include "semihosting.h"

#include "poolcert.h"

static int average(const pc_call *call) {
    const pc_axis h = pc_axis_of(call, 0), w = pc_axis_of(call, 1);
    const int batch = (int)pc_int(call, "batch", 0), channels = (int)pc_int(call, "channels", 0);
    const int lowest = (int)pc_int(call, "range", 0), highest = (int)pc_int(call, "range", 1);
    int8_t *y = call->outputs[0].data;

    for (int n = 0; n < batch * h.outputs * w.outputs; n++) {
        const int8_t *image = (const int8_t *)call->inputs[0].data + n / (h.outputs * w.outputs) * h.size * w.size * channels;
        const int top = n / w.outputs % h.outputs * h.stride - h.before;
        const int left = n % w.outputs * w.stride - w.before;
        for (int c = 0; c < channels; c++) {
            int sum = 0, cells = 0;
            for (int i = top; i < top + h.kernel; i++)
                for (int j = left; j < left + w.kernel; j++)
                    if (i >= 0 && i < h.size && j >= 0 && j < w.size) sum += image[(i * w.size + j) * channels + c], cells++;
            const int mean = (sum < 0 ? sum - cells / 2 : sum + cells / 2) / cells;
            *y++ = (int8_t)(mean < lowest ? lowest : mean > highest ? highest : mean);
        }
    }
    return PC_DONE;
}

int main(void) {
    static const pc_op ops[] = {{"quantized_avg_pool", average}, {0, 0}};
    return pc_serve(ops,
                    "name cortex_m\ndtypes int8\nlayouts BHWC\nprofile cmsis\n"
                    "limit dilation 1 1\nlimit pads 0 inf\nlimit count_include_pad 0 0\n"
                    "limit empty_windows 0 0\nlimit requantizes 0 0\n");
}
