"""For the backends whose kernel walks two dense operands by a table of steps."""

import numpy as np

from ..reference.arrays import Array, Shape
from .broadcasting import BroadcastingBackend


class SteppingBackend(BroadcastingBackend):
    @staticmethod
    def _steps(shape: Shape, a: Shape, b: Shape) -> Array:
        """For each axis of the output, the last first: its size, and each operand's step.

        Axes that both walk straight through are joined, so that the first row is a long run.
        """
        rows, dense = [[1, 0, 0]], np.ones(2, np.int64)
        for axis in range(1, len(shape) + 1):
            sizes = np.array([((1,) * len(shape) + one)[-axis] for one in (a, b)])
            steps, (run, *last) = dense * (sizes > 1), rows[-1]
            if run == 1 or shape[-axis] == 1 or (steps == np.multiply(last, run)).all():
                rows[-1] = [run * shape[-axis], *np.where(run == 1, steps, last)]
            else:
                rows.append([shape[-axis], *steps])
            dense *= sizes
        return np.array(rows, np.int64)
