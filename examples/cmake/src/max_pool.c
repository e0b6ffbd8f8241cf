/* Max pooling along one axis, with the channels last, TILE channels at a time. */

#include <math.h>

#include "window.h"

static void pool_tile(const float *x, float *y, Cells cells, int channels, int lanes) {
    for (int lane = 0; lane < lanes; lane++) {
        y[lane] = -INFINITY;
        for (int cell = cells.first; cell < cells.end; cell++) {
            float value = x[(long)cell * channels + lane];
            if (value > y[lane] || isnan(value)) {
                y[lane] = value;
            }
        }
    }
}

void max_pool(const float *x, float *y, int batch, int channels, const Axis *axis) {
    for (int item = 0; item < batch; item++, x += (long)axis->size * channels) {
        for (int output = 0; output < axis->outputs; output++, y += channels) {
            int done = 0;
            for (; done + TILE <= channels; done += TILE) {
                pool_tile(x + done, y + done, window(*axis, output), channels, TILE);
            }
            pool_tile(x + done, y + done, window(*axis, output), channels, channels - done);
        }
    }
}
