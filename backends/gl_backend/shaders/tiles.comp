#version 430
// A tile of neighbouring windows in each invocation: four across, and TILE_ROWS down. Each word
// under the tile is read once, and its cells join every window that holds them.
//
// Vectors are (row, column), and a box runs from xy up to zw.
#include "invocations.glsl"
#include "partials.glsl"

layout(std430, binding = 3) readonly buffer X { uint x[]; };

const ivec2 TILE = ivec2(TILE_ROWS, 4);
const Partial[TILE.y] EMPTY_ROW = Partial[](NOTHING, NOTHING, NOTHING, NOTHING);

// An array is (planes, rows, columns, inner).
uniform int inner;
uniform ivec2 size;
uniform ivec2 outputs;
uniform ivec2 kernel;
uniform ivec2 stride;
uniform ivec2 before;
uniform ivec4 real_cells;
uniform ivec4 counted_taps;

struct Tile {
    int plane;
    int channel;
    ivec2 first;    // its first window
    ivec2 windows;  // fewer than TILE at the edges of the output
};

Partial partials[TILE.x][TILE.y];
Partial in_row[TILE.y];  // what each column of windows takes from the current row of cells

Tile tile_at(int number) {
    ivec2 tiles = (outputs + TILE - 1) / TILE;
    int place = number / inner;
    int row = place / tiles.y;
    int plane = row / tiles.x;
    ivec2 first = ivec2(row - plane * tiles.x, place - row * tiles.y) * TILE;
    return Tile(plane, number - place * inner, first, min(outputs - first, TILE));
}

int element_at(Tile tile, ivec2 position, ivec2 extent) {
    return ((tile.plane * extent.x + position.x) * extent.y + position.y) * inner + tile.channel;
}

ivec2 corner_of(ivec2 window) { return window * stride - before; }

ivec4 clipped(ivec2 corner, ivec2 extent, ivec4 limits) {
    return clamp(ivec4(corner, corner + extent), limits.xyxy, limits.zwzw);
}

float divisor(ivec2 window) {
    ivec4 box = clipped(corner_of(window), kernel, counted_taps);
    // Where no tap counts, the sum is 0, and so is the average.
    return float(max((box.z - box.x) * (box.w - box.y), 1));
}

bool is_among(int tap, int taps) { return uint(tap) < uint(taps); }

// Here and below, a tap counts from the corner of the tile's first window.
void take_cell(uint bits, int tap) {
    Partial cell = partial_of(bits);
    for (int j = 0; j < TILE.y; j++) {
        if (is_among(tap - j * stride.y, kernel.y)) {
            in_row[j] = combine(in_row[j], cell);
        }
    }
}

void reduce_row(int element, int tap, int stop) {
    in_row = EMPTY_ROW;
    for (; tap < stop; tap++, element += inner) {
        uint word = x[word_of(element)];
        take_cell(extract(word, element), tap);
        if (word_of(element + inner) == word_of(element) && tap + 1 < stop) {
            take_cell(extract(word, ++element), ++tap);
        }
    }
}

void take_row(int tap) {
    for (int i = 0; i < TILE.x; i++) {
        if (is_among(tap - i * stride.x, kernel.x)) {
            for (int j = 0; j < TILE.y; j++) {
                partials[i][j] = combine(partials[i][j], in_row[j]);
            }
        }
    }
}

void reduce(Tile tile) {
    for (int i = 0; i < TILE.x; i++) {
        partials[i] = EMPTY_ROW;
    }
    ivec2 corner = corner_of(tile.first);
    ivec4 box = clipped(corner, kernel + (tile.windows - 1) * stride, real_cells);
    for (int row = box.x; row < box.z; row++) {
        reduce_row(element_at(tile, ivec2(row, box.y), size), box.y - corner.y, box.w - corner.y);
        take_row(row - corner.x);
    }
}

void finish(Tile tile) {
    for (int i = 0; i < tile.windows.x; i++) {
        for (int j = 0; j < tile.windows.y; j++) {
            ivec2 window = tile.first + ivec2(i, j);
            store(element_at(tile, window, outputs), conclude(partials[i][j], divisor(window)));
        }
    }
}

void main() {
    if (invocation() < targets) {
        Tile tile = tile_at(invocation());
        reduce(tile);
        finish(tile);
    }
}
