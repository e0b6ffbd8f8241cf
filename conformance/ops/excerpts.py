"""Excerpts: the few elements of a very large array that a case fills or judges.

A case with the pattern `edges` has a *miniature*: the same call with the middle of each long axis
cut out. The miniature's values lie at the edges of the large inputs, among zeros, and the
miniature's right answer is that of the large output's edges. So the reference never sees a large
array.

Stored ids rebuild their values through this module, so its results must never change.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...reference.arrays import Array, Shape
from ...reference.expected import Expected
from ..generators.huge import ends

EDGES = "edges"  # the name of the pattern
# The offsets, in elements or in bytes, at which a signed and an unsigned 32-bit integer wrap.
WRAPS = (1 << 31, 1 << 32)
# The views and call forms that such a case may have. Its inputs have no gaps between elements.
VIEWS_WITH_EDGES = ("transposed", "channels_last", "offset")
FORMS_WITH_EDGES = ("given_out", "strided_out")
_DECOY = 99  # The miniature's floats are far smaller, and every dtype holds this.


class Excerpt(NamedTuple):
    """Some positions along each axis of an array. It consists of all their combinations."""

    shape: Shape  # of the whole array
    positions: tuple[Array, ...]

    @classmethod
    def of(cls, shape: Shape, kept: Shape, chosen: Mapping[int, Array] = {}) -> "Excerpt":
        """Return the excerpt of shape `kept`: each axis's ends, unless its positions are chosen."""
        pairs = enumerate(zip(shape, kept, strict=True))
        return cls(shape, tuple(chosen.get(axis, ends(*sizes)) for axis, sizes in pairs))

    def taken_from(self, array: Array) -> Array:
        return np.asarray(array[np.ix_(*self.positions)])

    def in_whole(self, index: Sequence[int]) -> tuple[int, ...]:
        """Return an index into the excerpt as one into the whole array."""
        return tuple(int(along[i]) for along, i in zip(self.positions, index, strict=True))

    def offsets(self, strides: Sequence[int] = ()) -> Array:
        """Return each element's offset in the whole array, which by default is row-major."""
        strides = strides or np.cumprod([1, *self.shape[:0:-1]])[::-1].tolist()
        steps = zip(np.ix_(*self.positions), strides, strict=False)
        return np.asarray(sum(positions * stride for positions, stride in steps))

    def write(self, zeros: Array, values: Array, with_decoys: bool) -> None:
        """Put the miniature's values into a whole array of zeros, which has no gaps.

        A decoy is a telling value at each place to which a wrapped offset would lead.
        """
        flat = zeros.ravel(order="K")
        offsets = self.offsets([stride // zeros.itemsize for stride in zeros.strides])
        if with_decoys:
            for wrap in {wrap // unit for wrap in WRAPS for unit in (1, zeros.itemsize)}:
                wrapped = offsets[offsets >= wrap] % wrap
                flat[wrapped] = _DECOY
                flat[wrapped - wrap] = _DECOY  # numpy counts a negative offset from the end
        flat[offsets] = values

    def with_real_positions(self, expected: Expected, axes: Sequence[int]) -> Expected:
        """Turn right answers that are positions in the miniature's planes into real positions.

        A plane consists of these axes. The position -1, which is no cell, stays.
        """
        plane = Excerpt(
            tuple(self.shape[axis] for axis in axes), tuple(self.positions[axis] for axis in axes)
        )
        real = np.append(plane.offsets(), -1)

        def is_also_right(got: Array) -> Array:
            in_miniature = np.where(got < 0, -1, np.searchsorted(real[:-1], got))
            return np.asarray((real[in_miniature] == got) & ~expected.wrong(in_miniature))

        return Expected(real[expected.value], expected.dtype, also=is_also_right)
