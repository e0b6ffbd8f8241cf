#ifndef WINDOW_H
#define WINDOW_H

typedef struct {
    int size, outputs, kernel, stride, pad;
} Axis;

typedef struct {
    int first, end;
} Cells;

/* Return the cells of the input that one window covers, without the padding. */
Cells window(Axis axis, int output);

#endif
