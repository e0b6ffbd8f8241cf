// Where an element is. An array is (outer, three walked axes, inner), and a vector runs over the
// walked axes in (D, H, W) order whatever their order in memory.
#pragma once

struct Place {
    int element;     // in the whole array
    ivec3 position;  // along the walked axes
};

uniform ivec3 target_size;
uniform ivec3 source_size;
uniform ivec3 target_pitch;
uniform ivec3 source_pitch;

int product(ivec3 v) { return v.x * v.y * v.z; }
int total(ivec3 v) { return v.x + v.y + v.z; }

int flat_index(ivec3 position, ivec3 size) {
    return (position.x * size.y + position.y) * size.z + position.z;
}

// The entries for a position in a table that lists one axis after the other.
ivec3 table_rows(ivec3 position, ivec3 size) {
    return position + ivec3(0, size.x, size.x + size.y);
}
