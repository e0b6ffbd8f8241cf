"""Counts the outcomes of a Triton kernel's masks, through calls that `masks.py` inserts.

A lane is one element of a block, and a comparison is a branch that each lane takes its own way.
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
    """One outcome of a mask, which waits for the next store to show whether it counts."""

    counter: int
    lanes: Array  # true for the lanes that had this outcome
    mask: Array  # the whole value, which may itself decide what is stored


_pending: list[_Outcome] = []


def compared(counter: int, value: T) -> T:
    """Return a comparison's result, and note its lanes.

    `counter` is for true, the next for false.
    """
    lanes = _lanes(value)
    _pending.extend((_Outcome(counter, lanes, lanes), _Outcome(counter + 1, ~lanes, lanes)))
    return value


def all_of(counter: int, *terms: Any) -> Any:
    """Return `a & b & ...`, and note for each term the lanes in which only it is false.

    The terms have consecutive counters, from `counter` on.
    """
    lanes = [_lanes(term) for term in terms]
    whole = reduce(operator.and_, lanes)
    for number, term_lanes in enumerate(lanes):
        others = reduce(operator.and_, lanes[:number] + lanes[number + 1 :])
        _pending.append(_Outcome(counter + number, others & ~term_lanes, whole))
    return reduce(operator.and_, terms)


def stored(lanes: Array) -> None:
    """Count each pending outcome that a lane of this store had. `lanes` is the store's mask."""
    for counter, outcome_lanes, mask in _pending:
        kept = _stored_lanes_of(lanes, mask.shape)
        # The store's own mask exists to leave lanes out, so its false lanes count too.
        if (outcome_lanes & kept).any() or (outcome_lanes.any() and (mask == kept).all()):
            counters.hit(counter)
    _pending.clear()


def _lanes(value: Any) -> Array:
    """Return a value of Triton's interpreter, or a plain one, as an array of booleans."""
    data = value.handle.data if hasattr(value, "handle") else getattr(value, "value", value)
    return np.array(data, bool, ndmin=1)


def _stored_lanes_of(lanes: Array, shape: tuple[int, ...]) -> Array:
    """Return which lanes of a block of `shape` are broadcast to one of the stored `lanes`.

    If the two shapes cannot be matched up, every lane counts as stored if any is.
    """
    if len(shape) == 1 and lanes.ndim > 1 and lanes.shape.count(shape[0]) == 1:
        other_axes = tuple(axis for axis, size in enumerate(lanes.shape) if size != shape[0])
        return np.asarray(lanes.any(other_axes))
    if len(shape) == lanes.ndim and all(
        size in (1, stored_size) for size, stored_size in zip(shape, lanes.shape, strict=True)
    ):
        stretched_axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
        return np.asarray(lanes.any(stretched_axes, keepdims=True))
    return np.full(shape, lanes.any())


# These are added to the globals of each instrumented module.
GLOBALS = {counters.global_name(function): function for function in (compared, all_of)}
