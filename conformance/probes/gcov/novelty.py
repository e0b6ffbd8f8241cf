"""Tells which cases may have taken a new branch, so that gcov need not run after each case.

gcc counts only some of a function's arcs, and every branch is a fixed sum and difference of those
counters. So a branch that is 0 for some vectors of counters is 0 for all that they span, and only a
vector outside that span can take it. There are no more such vectors than there are counters.
"""

import numpy as np
from numpy.typing import NDArray

# Arithmetic modulo a prime is exact, and with this one a sum of products fits 64 bits.
_PRIME = (1 << 24) - 3


class Span:
    """The linear span of the vectors of counters seen so far, kept by Gaussian elimination."""

    def __init__(self, size: int) -> None:
        # Each row is 1 in its pivot column, where all other rows are 0.
        self._basis = np.zeros((0, size), np.int64)
        self._pivots = np.zeros(0, np.intp)

    def grows_by(self, counters: NDArray[np.int64]) -> bool:
        """Add a vector to the span, and return whether it lay outside."""
        residual = (counters - counters[self._pivots] % _PRIME @ self._basis) % _PRIME
        if not residual.any():
            return False
        pivot = residual.argmax()
        row = residual * pow(int(residual[pivot]), -1, _PRIME) % _PRIME
        cleared = (self._basis - np.outer(self._basis[:, pivot], row)) % _PRIME
        self._basis = np.vstack([cleared, row])
        self._pivots = np.append(self._pivots, pivot)
        return True
