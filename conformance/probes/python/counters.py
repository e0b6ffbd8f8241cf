"""The functions that instrumented Python calls, and the arrays in which they count.

`numba_counters.py` gives the same functions to compiled code. While `tracing` is on, each integer
comparison also keeps its closest pair of operands, which tells the branch search how near a case
came to the other branch.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

T = TypeVar("T")

# The arrays never move, since compiled code holds their addresses. Untouched pages cost nothing.
CAPACITY = 1 << 20
counts = np.zeros(CAPACITY, np.int64)
tracing = np.zeros(1, np.int64)
# `operands` has a row for each comparison. While PENDING is set, HELD is a left operand that waits
# for its right one. LEFT and RIGHT are the closest pair so far, and CLOSENESS is
# FAR − |LEFT − RIGHT|, so that 0 stands for "not reached".
PENDING, HELD, CLOSENESS, LEFT, RIGHT = COLUMNS = range(5)
FAR = 2**63 - 1
operands = np.zeros((CAPACITY, len(COLUMNS)), np.int64)

# A memoryview is several times faster than an array for single items.
_counts, _tracing, _operands = counts.data, tracing.data, operands.data


def hit(counter: int) -> bool:
    """Add 1 to a counter. Returns False, so that `hit(n) or True` can stand in a condition."""
    _counts[counter] += 1
    return False


def unhit(counter: int) -> bool:
    """Cancel the hit that comes next, on a path that shares it but has not earned it."""
    _counts[counter] -= 1
    return False


def exhaust(counter: int, iterable: Iterable[T]) -> Iterable[T]:
    """Return the items of `iterable`, and hit `counter` when they run out."""
    return itertools.chain(iter(iterable), _hit_lazily(counter))


def left(row: int, value: T) -> T:
    """Return the left operand of a comparison unchanged. While tracing, hold it for `right`."""
    if _tracing[0]:
        number = _integer(value)
        _operands[row, PENDING] = number is not None
        _operands[row, HELD] = number or 0
    return value


def right(row: int, value: T) -> T:
    """Return the right operand unchanged. While tracing, keep the pair if it is the closest yet."""
    if _tracing[0] and _operands[row, PENDING] and (number := _integer(value)) is not None:
        held = _operands[row, HELD]
        closeness = FAR - abs(held - number)
        if closeness > _operands[row, CLOSENESS]:
            _operands[row, CLOSENESS] = closeness
            _operands[row, LEFT] = held
            _operands[row, RIGHT] = number
    return value


def _hit_lazily(counter: int) -> Iterator[T]:
    """Yield nothing, and hit `counter` when the first item is asked for."""
    hit(counter)
    yield from ()


def _integer(value: object) -> int | None:
    """Return `value` as an int if it is an integer that fits 64 bits, else None."""
    if (type(value) is int or isinstance(value, np.integer)) and abs(int(value)) <= FAR:
        return int(value)
    return None


def global_name(function: Callable[..., object]) -> str:
    """Return the name by which instrumented code calls `function`.

    Two underscores on each side escape name mangling, `import *` and enums.
    """
    return f"__poolcert_{function.__name__}__"


# These are added to the globals of each instrumented module.
GLOBALS = {global_name(function): function for function in (hit, unhit, exhaust, left, right)}
