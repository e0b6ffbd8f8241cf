// Invocations are numbered along rows of groups, since one row need not hold them all.
#pragma once

layout(local_size_x = 64) in;

uniform int targets;  // how many of them have work

int invocation() {
    uint row = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    return int(gl_GlobalInvocationID.y * row + gl_GlobalInvocationID.x);
}
