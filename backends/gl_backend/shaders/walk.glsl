// The entry point of the generic shaders. Each invocation owns one element of the target, and visits a
// box of the source in row-major order: a window its cells, or a cell the windows over it.
//
// A shader includes this last, after it has defined
//   State                                 a type of at most four words
//   State start(Place target)
//   void visit(inout State, Place target, Place source)
//   void finish(State, Place target)
#include "invocations.glsl"
#include "places.glsl"

// For each position along each axis, where its box begins; then, in the same order, its length.
layout(std430, binding = 0) readonly buffer Spans { int spans[]; };
layout(std430, binding = 1) buffer Carried { State carried[]; };

uniform int inner;
uniform ivec3 source_step;
// A large box takes several dispatches. This one makes the visits from x up to y.
uniform ivec2 pass_visits;
uniform bool last_pass;

ivec3 spans_at(ivec3 rows) { return ivec3(spans[rows.x], spans[rows.y], spans[rows.z]); }

// The position in a box after so many visits.
ivec3 after_visits(int visits, ivec3 box) {
    ivec3 size = max(box, 1);
    return ivec3(visits / size.z / size.y, visits / size.z % size.y, visits % size.z);
}

ivec3 next_in(ivec3 box, ivec3 at) {
    if (at.z + 1 < box.z) {
        return ivec3(at.x, at.y, at.z + 1);
    }
    if (at.y + 1 < box.y) {
        return ivec3(at.x, at.y + 1, 0);
    }
    return ivec3(at.x + 1, 0, 0);
}

void visit_box(inout State state, Place target) {
    ivec3 rows = table_rows(target.position, target_size);
    ivec3 first = spans_at(rows);
    ivec3 box = spans_at(rows + total(target_size));
    int outer = target.element / (product(target_size) * inner);
    int plane = outer * product(source_size) * inner + target.element % inner;

    ivec3 at = after_visits(pass_visits.x, box);
    int stop = min(product(box), pass_visits.y);
    for (int visits = pass_visits.x; visits < stop; visits++) {
        ivec3 position = first + at * source_step;
        visit(state, target, Place(plane + total(position * source_pitch), position));
        at = next_in(box, at);
    }
}

void main() {
    int element = invocation();
    if (element >= targets) {
        return;
    }
    Place target = Place(element, element / target_pitch % target_size);
    State state = start(target);
    if (pass_visits.x > 0) {
        state = carried[element];
    }
    visit_box(state, target);
    if (last_pass) {
        finish(state, target);
    } else {
        carried[element] = state;
    }
}
