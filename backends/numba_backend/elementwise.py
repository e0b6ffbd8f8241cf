"""The numba kernels in which each output comes from one element of each input."""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from ..broadcasting import Rule
from .jit import compiled, inlined


@compiled
def combine(rule: int, setting: float, a: Array, b: Array, steps: Array, y: Array) -> None:
    """Fill y with a `Rule` applied to the broadcast operands a and b. All three arrays are flat.

    `steps` is the table of `SteppingBackend._steps`: for each axis, the last first, its size and
    the stride of each operand. Its first row is the innermost run.
    """
    run, a_step, b_step = steps[0, 0], steps[0, 1], steps[0, 2]
    for first in range(0, len(y), max(run, 1)):
        rest = first // run
        in_a = in_b = 0
        for axis in range(1, len(steps)):
            rest, position = divmod(rest, steps[axis, 0])
            in_a += position * steps[axis, 1]
            in_b += position * steps[axis, 2]
        for at in range(run):
            _store(rule, setting, a[in_a + at * a_step], b[in_b + at * b_step], y, first + at)


@inlined
def _store(rule: int, setting: float, a: Any, b: Any, y: Array, at: int) -> None:
    """Set y[at] to a rule applied to two elements. `Rule` explains what `setting` means."""
    # Each branch stores for itself: one variable for all would be a float, and round an int64.
    if rule == Rule.ADD:
        y[at] = a + b
    elif rule == Rule.SUB:
        y[at] = a - b
    elif rule == Rule.MUL:
        y[at] = a * b
    elif rule == Rule.DIV:
        y[at] = a / b
    elif rule == Rule.POW:
        y[at] = np.float64(a) ** np.float64(b)
    elif rule == Rule.PRELU:
        y[at] = a if a > 0 else a * b
    elif rule == Rule.FLOOR_DIV:
        y[at] = np.floor_divide(a, b)
    elif rule == Rule.REMAINDER:
        y[at] = np.remainder(a, b)
    elif rule == Rule.FMOD:
        y[at] = _truncated_remainder(a, b)
    elif rule == Rule.EQUAL:
        y[at] = a == b
    elif rule == Rule.NOT_EQUAL:
        y[at] = a != b
    elif rule == Rule.LESS:
        y[at] = a < b
    elif rule == Rule.LESS_EQUAL:
        y[at] = a <= b
    elif rule == Rule.GREATER:
        y[at] = a > b
    elif rule == Rule.GREATER_EQUAL:
        y[at] = a >= b
    elif rule == Rule.AND:
        y[at] = np.int64(a) & np.int64(b)
    elif rule == Rule.OR:
        y[at] = np.int64(a) | np.int64(b)
    elif rule == Rule.XOR:
        y[at] = np.int64(a) ^ np.int64(b)
    elif rule == Rule.LOGARITHM:
        y[at] = np.log(a)
    elif rule == Rule.SHARE:
        y[at] = setting if a == b else a > b
    elif (a != a) | (b != b):
        y[at] = a if (a != a) == (setting == 1) else b
    else:
        y[at] = a if (a > b) == (rule == Rule.MAXIMUM) else b


@inlined
def _truncated_remainder(a: Any, b: Any) -> Any:
    """Return C's fmod. numba's own takes a negative integer for an unsigned one."""
    return np.sign(a) * np.fmod(abs(a), abs(b))


@compiled
def requantize(y: Array, rescale: float, zero_point: int, lowest: int, highest: int) -> None:
    """Rescale the flat float64 y in place, round it away from zero, and clamp it.

    float64 rounds correctly, because an exact half stays exact and no other mean comes near a half.
    """
    for at in range(len(y)):
        exact = rescale * y[at] + zero_point
        y[at] = min(max(np.trunc(exact + np.copysign(0.5, exact)), lowest), highest)
