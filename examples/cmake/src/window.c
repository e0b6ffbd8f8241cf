#include "window.h"

Cells window(Axis axis, int output) {
    int first = output * axis.stride - axis.pad, end = first + axis.kernel;
    return (Cells){first < 0 ? 0 : first, end > axis.size ? axis.size : end};
}
