"""The last steps of shrinking, which make the values of a failing case easy to read.

By then the case is small, and holds its values as literals in place of a pattern and a seed.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...reference.arrays import Array
from ..ops.case import Case

# A case's id lists its literals, so a case with more values than this keeps its pattern.
MOST_LITERALS = 256
# These are tried, in order, in place of a value that is hard to read.
_SMALL_INTEGERS = (1, 2, 3, -1, -2, 0)


def with_simpler_values(best: Case) -> Iterator[Case]:
    """Yield copies of the case in which one array has values that are easier to read."""
    arrays = best.arrays()
    limit = _reading_difficulty(arrays)
    for index, array in enumerate(arrays):
        for simpler in _simpler_arrays(array):
            case = best.with_arrays([*arrays[:index], simpler, *arrays[index + 1 :]])
            settled = case.arrays()
            if _reading_difficulty(settled) < limit:
                yield case.with_arrays(settled)


def cropped(source: Case, target: Case) -> Iterator[Case]:
    """Yield `target` with values cut from the first corner of `source`, and then from the last."""
    arrays = source.arrays()
    operands = target.operands
    if len(arrays) != len(operands):
        return
    for direction in (1, -1):
        parts = []
        for array, operand in zip(arrays, operands, strict=True):
            same_rank = array.ndim == len(operand.shape)
            if same_rank and np.greater_equal(array.shape, operand.shape).all():
                sizes = zip(array.shape, operand.shape, strict=True)
                part = array[
                    tuple(
                        slice(new) if direction > 0 else slice(old - new, old) for old, new in sizes
                    )
                ]
            else:
                part = np.resize(array.ravel()[::direction], operand.shape)
            parts.append(np.asarray(part))
        if target.dtype == source.dtype or all(map(_is_plain, parts)):
            if target.dtype == "uint8":
                parts = [abs(part) for part in parts]
            literal = target.with_arrays(parts)
            yield literal.with_arrays(literal.arrays())


def _is_plain(array: Array) -> bool:
    """Return whether the values are one-digit integers, which survive a change of dtype."""
    return bool(np.isin(array.astype(np.float64), np.arange(-9, 10)).all())


def _reading_difficulty(arrays: Sequence[Array]) -> tuple[int, int, int, bool]:
    """Return a key by which values that are easier to read sort first.

    In order, it holds how many values are no small integers, how many characters those take, how
    many values are negative, and whether any exceeds the number of values.
    """
    values = [float(value) for array in arrays for value in array.ravel().tolist()]
    awkward = [
        value for value in values if not (value.is_integer() and abs(value) <= MOST_LITERALS)
    ]
    negatives = sum(math.copysign(1, value) < 0 for value in values)
    is_high = any(len(values) < abs(value) < math.inf for value in values)
    return len(awkward), sum(len(repr(value)) for value in awkward), negatives, is_high


def _simpler_arrays(array: Array) -> Iterator[Array]:
    """Yield arrays to try in place of this one: wholly new ones, then with one value changed."""

    def like_array(values: Any) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(values).astype(array.dtype).reshape(array.shape)

    flat = array.ravel().astype(np.float64)
    finite = np.isfinite(flat)
    ramp = np.arange(flat.size) % 99 + 1
    # The ranks keep every comparison between the values as it was.
    ranks = np.unique(flat, return_inverse=True)[1] + 1
    yield from (like_array(ramp), like_array(-ramp))
    for values in (ramp, ranks, ranks - np.count_nonzero(np.unique(flat) < 0) - 1, np.rint(flat)):
        yield like_array(np.where(finite, values, flat))
    for index, value in enumerate(flat):
        # Only a value that is negative or no small integer is worth replacing.
        if _reading_difficulty([array.ravel()[index]]) > (0, 0, 0, True):
            rounded = (float(f"{value:.{digits}g}") for digits in (1, 3))
            for simple in (*_SMALL_INTEGERS, abs(value), *rounded):
                changed = array.ravel().copy()
                changed[index] = like_array(np.full(array.shape, simple)).flat[0]
                yield changed.reshape(array.shape)
