/* Average pooling over planes of float32. */

#include <stddef.h>

typedef struct {
    int size, outputs, kernel, stride, before, after;
} Axis;

static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }

static float average(const float *plane, Axis h, Axis w, int top, int left, int count_pad) {
    /* In ceil mode a window may hang over the padding's end. That part never counts. */
    int bottom = min(top + h.kernel, h.size + h.after);
    int right = min(left + w.kernel, w.size + w.after);
    int cells = 0;
    double sum = 0;
    for (int row = max(top, 0); row < min(bottom, h.size); row++) {
        for (int column = max(left, 0); column < min(right, w.size); column++) {
            sum += plane[(size_t)row * w.size + column];
            cells++;
        }
    }
    if (count_pad) {
        cells = (bottom - top) * (right - left);
    }
    return sum / max(cells, 1);
}

void avg_pool(const float *x, float *y, int planes, const Axis axes[2], int count_pad) {
    Axis h = axes[0], w = axes[1];
    for (int plane = 0; plane < planes; plane++, x += (size_t)h.size * w.size) {
        for (int i = 0; i < h.outputs; i++) {
            for (int j = 0; j < w.outputs; j++) {
                int top = i * h.stride - h.before, left = j * w.stride - w.before;
                *y++ = average(x, h, w, top, left, count_pad);
            }
        }
    }
}
