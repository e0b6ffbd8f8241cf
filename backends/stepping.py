"""For the backends whose kernel walks two dense operands by a table of steps."""

from functools import lru_cache

import numpy as np

from ..reference.arrays import Array, Shape
from .broadcasting import BroadcastingBackend


class SteppingBackend(BroadcastingBackend):
    @staticmethod
    @lru_cache(maxsize=64)
    def _steps(shape: Shape, a: Shape, b: Shape) -> Array:
        """For each axis of the output, the last first: its size, and each operand's step.

        Axes that both walk straight through are joined, so that the first row is a long run.
        """
        rows, dense = [[1, 0, 0]], [1, 1]
        for axis in range(1, len(shape) + 1):
            sizes = [one[-axis] if axis <= len(one) else 1 for one in (a, b)]
            steps, (run, *last) = [dense[n] * (sizes[n] > 1) for n in (0, 1)], rows[-1]
            if run == 1 or shape[-axis] == 1 or steps == [step * run for step in last]:
                rows[-1] = [run * shape[-axis], *(steps if run == 1 else last)]
            else:
                rows.append([shape[-axis], *steps])
            dense = [dense[n] * sizes[n] for n in (0, 1)]
        return np.array(rows, np.int64)
