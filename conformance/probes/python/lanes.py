"""What a Triton kernel's masks count. A comparison is a branch that each lane takes its own way.

Only lanes that are stored count: the others take nearly every outcome, even on the smallest input.
"""

import operator
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ....reference.arrays import Array
from . import counters

T = TypeVar("T")


class _Outcome(NamedTuple):
    counter: int
    lanes: Array  # those that had it
    mask: Array  # the whole value, which may itself decide what is stored


_pending: list[_Outcome] = []


def compared(counter: int, value: T) -> T:
    """`counter` is for true, and the next for false."""
    lanes = _lanes(value)
    _pending.extend((_Outcome(counter, lanes, lanes), _Outcome(counter + 1, ~lanes, lanes)))
    return value


def all_of(counter: int, *terms: Any) -> Any:
    """`a & b & ...`, with a counter for each term that is the only false one."""
    lanes = [_lanes(term) for term in terms]
    whole = reduce(operator.and_, lanes)
    for number, own in enumerate(lanes):
        others = reduce(operator.and_, lanes[:number] + lanes[number + 1 :])
        _pending.append(_Outcome(counter + number, others & ~own, whole))
    return reduce(operator.and_, terms)


def stored(lanes: Array) -> None:
    for counter, had, mask in _pending:
        kept = _seen_from(lanes, mask.shape)
        # Where the mask is the store's own, its false lanes are the point of it.
        if (had & kept).any() or (had.any() and (mask == kept).all()):
            counters.hit(counter)
    _pending.clear()


def _lanes(value: Any) -> Array:
    data = value.handle.data if hasattr(value, "handle") else getattr(value, "value", value)
    return np.array(data, bool, ndmin=1)


def _seen_from(lanes: Array, shape: tuple[int, ...]) -> Array:
    """For each lane of a block of this shape, whether one that it is broadcast to is stored."""
    if len(shape) == 1 < lanes.ndim and lanes.shape.count(shape[0]) == 1:
        return np.asarray(lanes.any(tuple(i for i, n in enumerate(lanes.shape) if n != shape[0])))
    if len(shape) == lanes.ndim and all(
        own in (1, n) for own, n in zip(shape, lanes.shape, strict=True)
    ):
        return np.asarray(lanes.any(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True))
    return np.full(shape, lanes.any())


GLOBALS = {counters.global_name(function): function for function in (compared, all_of)}
