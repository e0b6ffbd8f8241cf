"""A tuned path for float32 broadcasts, where each operand is dense or constant along a long run.

The arrays are flat, and `steps` is the table of `SteppingBackend._steps`.
"""

import numpy as np

from ...reference.arrays import Array
from ..broadcasting import Rule
from .jit import compiled, inlined, plain
from .vectors import WIDE, Vector, load, splat, store, total_of

_ADD = int(Rule.ADD)


def suits_long_runs(dtype: type, steps: Array) -> bool:
    return dtype == np.float32 and steps[0, 0] >= WIDE


@compiled
def combine_runs(rule: int, a: Array, b: Array, steps: Array, y: Array) -> None:
    """Sums or products."""
    run, a_step, b_step = steps[0, 0], steps[0, 1], steps[0, 2]
    in_a = in_b = turn = plain(0)
    for first in range(0, len(y), run):
        (in_a, in_b, turn), at = _next_run(first, steps, in_a, in_b, turn), plain(0)
        while at < run:
            at = min(at, run - WIDE)  # the last vector redoes some elements
            ours, theirs = _read(a, in_a, at, a_step), _read(b, in_b, at, b_step)
            store(y, first + at, ours + theirs if rule == _ADD else ours * theirs)
            at += WIDE


@compiled
def sum_runs(dy: Array, factor: Array, steps: Array, total: Array) -> None:
    """`total` gets the sums of dy * factor. It broadcasts to dy, as the factor does."""
    for at in range(len(total)):
        total[at] = 0
    run, total_step, factor_step = steps[0, 0], steps[0, 1], steps[0, 2]
    to = in_factor = turn = plain(0)
    for first in range(0, len(dy), run):
        to, in_factor, turn = _next_run(first, steps, to, in_factor, turn)
        sums, at = splat(np.float32(0), WIDE), plain(0)
        while at + WIDE <= run:
            terms = _read(dy, first, at, plain(1)) * _read(factor, in_factor, at, factor_step)
            if total_step:
                store(total, to + at, load(total, to + at, WIDE) + terms)
            sums, at = sums + terms, at + WIDE
        if not total_step:
            total[to] += total_of(sums)
        while at < run:
            total[to + at * total_step] += dy[first + at] * factor[in_factor + at * factor_step]
            at += 1


@inlined
def _next_run(first: int, steps: Array, in_a: int, in_b: int, turn: int) -> tuple[int, int, int]:
    """Where the run at `first` starts in each operand, and how many more follow on its axis."""
    if turn:
        return in_a + steps[1, 1], in_b + steps[1, 2], turn - 1
    number, in_a, in_b = first // steps[0, 0], plain(0), plain(0)
    for axis in range(1, len(steps)):
        number, position = divmod(number, steps[axis, 0])
        in_a += position * steps[axis, 1]
        in_b += position * steps[axis, 2]
    return in_a, in_b, steps[1, 0] - 1 if len(steps) > 1 else 0


@inlined
def _read(x: Array, start: int, at: int, step: int) -> Vector:
    return load(x, start + at, WIDE) if step else splat(x[start], WIDE)
