"""A fast path for float32 broadcasts whose operands are contiguous or constant along a long run.

The arrays are flat, and `steps` is the table of `SteppingBackend._steps`: for each axis, the last
first, its size and the stride of each operand. Its first row describes a run.
"""

import numpy as np

from ...reference.arrays import Array
from ..broadcasting import Rule
from .jit import compiled, inlined, non_literal
from .vectors import WIDE, Vector, load, splat, store, total_of

_ADD = int(Rule.ADD)


def suits_long_runs(dtype: type, steps: Array) -> bool:
    return dtype == np.float32 and steps[0, 0] >= WIDE


@compiled
def combine_runs(rule: int, a: Array, b: Array, steps: Array, y: Array) -> None:
    """Fill y with a + b if `rule` is ADD, or else with a * b."""
    run, a_step, b_step = steps[0, 0], steps[0, 1], steps[0, 2]
    in_a = in_b = runs_left = non_literal(0)
    for first in range(0, len(y), run):
        in_a, in_b, runs_left = _next_run(first, steps, in_a, in_b, runs_left)
        at = non_literal(0)
        while at < run:
            at = min(at, run - WIDE)  # The last vector redoes some elements.
            from_a = _read(a, in_a, at, a_step)
            from_b = _read(b, in_b, at, b_step)
            store(y, first + at, from_a + from_b if rule == _ADD else from_a * from_b)
            at += WIDE


@compiled
def sum_runs(dy: Array, factor: Array, steps: Array, total: Array) -> None:
    """Fill `total` with dy * factor, summed along the axes on which `total` is broadcast.

    `total` and `factor` are the two operands of `steps`, and both broadcast to dy.
    """
    for at in range(len(total)):
        total[at] = 0
    run, total_step, factor_step = steps[0, 0], steps[0, 1], steps[0, 2]
    in_total = in_factor = runs_left = non_literal(0)
    for first in range(0, len(dy), run):
        in_total, in_factor, runs_left = _next_run(first, steps, in_total, in_factor, runs_left)
        sums = splat(np.float32(0), WIDE)
        at = non_literal(0)
        while at + WIDE <= run:
            terms = _read(dy, first, at, non_literal(1)) * _read(factor, in_factor, at, factor_step)
            if total_step:
                store(total, in_total + at, load(total, in_total + at, WIDE) + terms)
            sums = sums + terms
            at += WIDE
        if not total_step:
            total[in_total] += total_of(sums)
        while at < run:
            total[in_total + at * total_step] += (
                dy[first + at] * factor[in_factor + at * factor_step]
            )
            at += 1


@inlined
def _next_run(
    first: int, steps: Array, in_a: int, in_b: int, runs_left: int
) -> tuple[int, int, int]:
    """Return where the run at `first` starts in each operand, and how many follow on its axis.

    The last three arguments are the result for the previous run. While runs are left on that axis,
    the next start needs no division.
    """
    if runs_left:
        return in_a + steps[1, 1], in_b + steps[1, 2], runs_left - 1
    number = first // steps[0, 0]
    in_a = non_literal(0)
    in_b = non_literal(0)
    for axis in range(1, len(steps)):
        number, position = divmod(number, steps[axis, 0])
        in_a += position * steps[axis, 1]
        in_b += position * steps[axis, 2]
    return in_a, in_b, steps[1, 0] - 1 if len(steps) > 1 else 0


@inlined
def _read(x: Array, start: int, at: int, step: int) -> Vector:
    """Return a vector from offset `at` of a run, or the run's one value repeated if `step` is 0."""
    return load(x, start + at, WIDE) if step else splat(x[start], WIDE)
