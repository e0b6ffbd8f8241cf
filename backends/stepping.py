"""The base of the built-in backends whose broadcast kernel walks its operands by a step table.

The numba and GL backends use it. A step is a stride, counted in elements.
"""

from functools import lru_cache

import numpy as np

from ..reference.arrays import Array, Shape
from .boxing import BoxingBackend


class SteppingBackend(BoxingBackend):
    """A broadcasting backend that works out the step table for its kernel."""

    @staticmethod
    @lru_cache(maxsize=64)
    def _steps(shape: Shape, a: Shape, b: Shape) -> Array:
        """Return the table by which contiguous operands of shapes a and b broadcast to `shape`.

        There is a row (size, a's step, b's step) for each axis of the output, the last axis first.
        An operand's step is 0 where it is stretched. Neighbouring axes that both operands walk
        straight through are joined, so that the first row is as long a run as possible.
        """
        rows = [[1, 0, 0]]
        strides = [1, 1]
        for axis in range(1, len(shape) + 1):
            sizes = [operand[-axis] if axis <= len(operand) else 1 for operand in (a, b)]
            steps = [strides[n] * (sizes[n] > 1) for n in (0, 1)]
            run, *run_steps = rows[-1]
            if run == 1 or shape[-axis] == 1 or steps == [step * run for step in run_steps]:
                rows[-1] = [run * shape[-axis], *(steps if run == 1 else run_steps)]
            else:
                rows.append([shape[-axis], *steps])
            strides = [strides[n] * sizes[n] for n in (0, 1)]
        return np.array(rows, np.int64)
