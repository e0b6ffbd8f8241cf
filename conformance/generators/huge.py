"""What the generators share for their cases with millions or billions of elements.

Such a case is built for a *reach*: a number of elements, at which something may overflow. Its
largest array is a sixteenth larger than that, so that whole slices of it start beyond the reach.
"""

import math

import numpy as np

from ...reference.arrays import Array, Shape

SLICES = 17  # Cut into this many slices, an array has its last one start at the reach.
# No single size or stride is larger, so that a kernel may keep each, and the sum of two, in an int.
LONGEST_AXIS = SLICES << 25
# A miniature keeps at most this many positions of an axis, half at each end.
MOST_KEPT = 32


def beyond(reach: int) -> int:
    """Return the number of elements that a case for this reach has at least."""
    return -(-reach // (SLICES - 1)) * SLICES


def cube(elements: int, rank: int) -> Shape:
    """Return the smallest shape with `rank` equal sizes that has this many elements."""
    return (math.ceil(elements ** (1 / rank)),) * rank


def tall(elements: int) -> Shape:
    """Return rows and columns with this many elements, if possible more rows than a grid has."""
    rows = min(SLICES << 12, elements)
    return rows, -(-elements // rows)


def ends(size: int, kept: int) -> Array:
    """Return `kept` positions of an axis, half at its start and half at its end."""
    positions = np.arange(kept)
    positions[kept // 2 :] += size - kept
    return positions


def shortened(sizes: int | Shape) -> int | Shape:
    """Return a size, or each of several, as it is in a miniature."""
    if isinstance(sizes, int):
        return min(sizes, MOST_KEPT)
    return tuple(min(size, MOST_KEPT) for size in sizes)
