"""The numba kernels that only move data. Their arrays are (outer, position, inner)."""

from ...reference.arrays import Array
from .jit import compiled


@compiled
def gather(x: Array, sources: Array, y: Array) -> None:
    """Set y[:, j] to x[:, sources[j]], or to 0 for a negative source."""
    for outer in range(len(y)):
        for position, source in enumerate(sources):
            for inner in range(y.shape[2]):
                y[outer, position, inner] = x[outer, source, inner] if source >= 0 else 0


@compiled
def scatter_add(x: Array, targets: Array, y: Array) -> None:
    """Clear y, and add each x[:, i] to y[:, targets[i]]. A negative target is skipped."""
    y[:] = 0
    for outer in range(len(y)):
        for position, target in enumerate(targets):
            if target >= 0:
                for inner in range(y.shape[2]):
                    y[outer, target, inner] += x[outer, position, inner]


@compiled
def put_at(x: Array, indices: Array, y: Array) -> None:
    """Clear y, and write each element of x at its index, as max_unpool does.

    A negative index is skipped.
    """
    y[:] = 0
    for outer in range(len(x)):
        for position in range(x.shape[1]):
            for inner in range(x.shape[2]):
                index = indices[outer, position, inner]
                if index >= 0:
                    y[outer, index, inner] = x[outer, position, inner]


@compiled
def take_at(x: Array, indices: Array, y: Array) -> None:
    """Read each element of y from its index in x, as max_unpool's gradient does.

    A negative index gives 0.
    """
    for outer in range(len(y)):
        for position in range(y.shape[1]):
            for inner in range(y.shape[2]):
                index = indices[outer, position, inner]
                y[outer, position, inner] = x[outer, index, inner] if index >= 0 else 0
