"""The numba kernels in which each output comes from one element of each input."""

from typing import Any

import numpy as np

from ...reference.arrays import Array
from ..broadcasting import Rule
from .jit import compiled, inlined

# The kernels take a rule as a plain integer.
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _LARGER, _SMALLER, _SHARE = map(int, Rule)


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
    if rule == _ADD:
        y[at] = a + b
    elif rule == _SUBTRACT:
        y[at] = a - b
    elif rule == _MULTIPLY:
        y[at] = a * b
    elif rule == _DIVIDE:
        y[at] = a / b
    elif rule == _SHARE:
        y[at] = setting if a == b else a > b
    elif (a != a) | (b != b):
        y[at] = a if (a != a) == (setting == 1) else b
    else:
        y[at] = a if (a > b) == (rule == _LARGER) else b


@compiled
def requantize(y: Array, rescale: float, zero_point: int, lowest: int, highest: int) -> None:
    """Rescale the flat float64 y in place, round it away from zero, and clamp it.

    float64 rounds correctly, because an exact half stays exact and no other mean comes near a half.
    """
    for at in range(len(y)):
        exact = rescale * y[at] + zero_point
        y[at] = min(max(np.trunc(exact + np.copysign(0.5, exact)), lowest), highest)
