"""Which cases may have taken a new branch, without asking gcov after each one.

gcc counts only some of a function's arcs, and every branch is a fixed sum and difference of those
counters. So a branch that is 0 for some vectors of counters is 0 for all that they span, and only
a vector outside that span can take it. There are no more of those than there are counters.
"""

import numpy as np
from numpy.typing import NDArray

# Arithmetic modulo a prime is exact, and with this one a sum of products fits 64 bits.
_PRIME = (1 << 24) - 3


class Span:
    def __init__(self, size: int) -> None:
        self._basis = np.zeros((0, size), np.int64)  # each row is 1 at its pivot, the others 0
        self._pivots = np.zeros(0, np.intp)

    def grows_by(self, counters: NDArray[np.int64]) -> bool:
        """Add a vector. Returns whether it was outside the span."""
        rest = (counters - counters[self._pivots] % _PRIME @ self._basis) % _PRIME
        if not rest.any():
            return False
        pivot = rest.argmax()
        row = rest * pow(int(rest[pivot]), -1, _PRIME) % _PRIME
        cleared = (self._basis - np.outer(self._basis[:, pivot], row)) % _PRIME
        self._basis, self._pivots = np.vstack([cleared, row]), np.append(self._pivots, pivot)
        return True
