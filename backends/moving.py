"""The built-in backends' ops that only move data: each is one gather or one scatter-add.

This module works out which position goes where, and a backend's two primitives move the data. They
see an array as (outer, position, inner). "Sources" give the input position of each output of a
gather, and "targets" give the output position of each input of a scatter.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..reference import (
    Broadcast,
    Concat,
    Gather,
    GatherElements,
    Mask,
    Pad,
    Permute,
    Reindex,
    Reshape,
    Scatter,
    Slice,
    Tile,
    Trim,
)
from ..reference.arrays import Array, Shape, require_shape
from ..reference.shape_params import AlongAxis
from .base import Backend

# As a source, this gives a zero. As a target, it drops the value.
NOWHERE = -1
# This narrows a string to the literal type that numpy's annotations ask for.
_ORDERS: dict[str, Literal["C", "F"]] = {"C": "C", "F": "F"}


class MovingBackend(Backend, ABC):
    """Implements every op that moves data on top of a subclass's `_gather` and `_scatter_add`."""

    validates = True

    @abstractmethod
    def _gather(self, x: Array, sources: Array) -> Array:
        """Return y with y[:, j] = x[:, sources[j]], or 0 for NOWHERE. x may be a view, or empty."""

    @abstractmethod
    def _scatter_add(self, x: Array, targets: Array, length: int) -> Array:
        """Return y, `length` positions of zeros after y[:, targets[i]] += x[:, i].

        A target of NOWHERE is skipped.
        """

    def concat(self, xs: Sequence[Array], p: Concat) -> Array:
        shape = p.require_arrays(xs)
        end_to_end = np.concatenate([x.ravel() for x in xs])
        return self._gather(_flat(end_to_end), _concat_sources(xs, p, shape)).reshape(shape)

    def concat_backward(self, xs: Sequence[Array], dy: Array, p: Concat) -> tuple[Array, ...]:
        require_shape("dy", dy, p.require_arrays(xs))
        sources = _inverse(_concat_sources(xs, p, dy.shape), dy.size)
        end_to_end = self._gather(_flat(dy), sources).ravel()
        ends = np.cumsum([x.size for x in xs]).tolist()
        return tuple(
            end_to_end[end - x.size : end].reshape(x.shape) for x, end in zip(xs, ends, strict=True)
        )

    def slice_left(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _first(p.count, x, p))

    def slice_left_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._select_backward_unique(x, dy, p, _first(p.count, x, p))

    def ltrim(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _last(p.rest_in(x.shape), x, p))

    def ltrim_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._select_backward_unique(x, dy, p, _last(p.rest_in(x.shape), x, p))

    def slice_right(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _last(p.count, x, p))

    def slice_right_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._select_backward_unique(x, dy, p, _last(p.count, x, p))

    def rtrim(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _first(p.rest_in(x.shape), x, p))

    def rtrim_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._select_backward_unique(x, dy, p, _first(p.rest_in(x.shape), x, p))

    def strided_slice(self, x: Array, p: Slice) -> Array:
        return self._select(x, p, np.array(p.positions(x.shape), np.int64))

    def strided_slice_backward(self, x: Array, dy: Array, p: Slice) -> Array:
        return self._select_backward_unique(x, dy, p, np.array(p.positions(x.shape), np.int64))

    def index(self, x: Array, p: Gather) -> Array:
        return self._select(x, p, p.positions(x.shape))

    def index_backward(self, x: Array, dy: Array, p: Gather) -> Array:
        return self._select_backward(x, dy, p, p.positions(x.shape))

    def pack_indices(self, x: Array, p: Gather) -> Array:
        p.require_rank_one()
        return self._select(x, p, p.positions(x.shape))

    def pack_indices_backward(self, x: Array, dy: Array, p: Gather) -> Array:
        p.require_rank_one()
        return self._select_backward(x, dy, p, p.positions(x.shape))

    def unpack_indices(self, x: Array, p: Scatter) -> Array:
        return self._scatter(x, p)

    def unpack_indices_backward(self, x: Array, dy: Array, p: Scatter) -> Array:
        return self._scatter_backward(x, dy, p)

    def reverse_index(self, x: Array, p: Reindex) -> Array:
        return self._select(x, p, _reindex_sources(x, p)) if p.gather else self._scatter(x, p)

    def reverse_index_backward(self, x: Array, dy: Array, p: Reindex) -> Array:
        return (
            self._select_backward(x, dy, p, _reindex_sources(x, p))
            if p.gather
            else self._scatter_backward(x, dy, p)
        )

    def pack_mask(self, x: Array, p: Mask) -> Array:
        return self._select(x, p, _kept_positions(p, p.packed_shape(x.shape)))

    def pack_mask_backward(self, x: Array, dy: Array, p: Mask) -> Array:
        return self._select_backward_unique(x, dy, p, _kept_positions(p, p.packed_shape(x.shape)))

    def unpack_mask(self, x: Array, p: Mask) -> Array:
        length = p.length_in(p.unpacked_shape(x.shape))
        return self._select(x, p, _inverse(_kept_positions(p, x.shape), length))

    def unpack_mask_backward(self, x: Array, dy: Array, p: Mask) -> Array:
        require_shape("dy", dy, p.unpacked_shape(x.shape))
        return self._select(dy, p, _kept_positions(p, x.shape))

    def reshape(self, x: Array, p: Reshape) -> Array:
        return self._reshape(x, p.output_shape(x.shape), p)

    def reshape_backward(self, x: Array, dy: Array, p: Reshape) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._reshape(dy, x.shape, p)

    def broadcast_to(self, x: Array, p: Broadcast) -> Array:
        y = self._gather(_flat(x), stretched_sources(x, p.output_shape(x.shape)))
        return y.reshape(p.shape)

    def broadcast_to_backward(self, x: Array, dy: Array, p: Broadcast) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._sum_back(x, dy, stretched_sources(x, p.shape))

    def pad_axes(self, x: Array, p: Pad) -> Array:
        sources = _pad_sources(x, p)
        # The fill value is appended to x, and the modulo turns NOWHERE into its position.
        y = self._gather(_flat(np.append(x, p.filling(x))), sources % (x.size + 1))
        return y.reshape(p.output_shape(x.shape))

    def pad_axes_backward(self, x: Array, dy: Array, p: Pad) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._sum_back(x, dy, _pad_sources(x, p))

    def permute_axes(self, x: Array, p: Permute) -> Array:
        shape = p.output_shape(x.shape)
        return self._gather(_flat(x), _numbered(x).transpose(p.order).ravel()).reshape(shape)

    def permute_axes_backward(self, x: Array, dy: Array, p: Permute) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._sum_back(x, dy, _numbered(x).transpose(p.order).ravel())

    def tile_axes(self, x: Array, p: Tile) -> Array:
        return self._gather(_flat(x), _tile_sources(x, p)).reshape(p.output_shape(x.shape))

    def tile_axes_backward(self, x: Array, dy: Array, p: Tile) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._sum_back(x, dy, _tile_sources(x, p))

    def gather_elements(self, x: Array, indices: Array, p: GatherElements) -> Array:
        return self._gather(_flat(x), _element_sources(x, indices, p)).reshape(indices.shape)

    def gather_elements_backward(
        self, x: Array, indices: Array, dy: Array, p: GatherElements
    ) -> Array:
        require_shape("dy", dy, indices.shape)
        return self._sum_back(x, dy, _element_sources(x, indices, p))

    def _sum_back(self, x: Array, dy: Array, sources: Array) -> Array:
        """Return the gradient of a gather of `sources` from the flattened x."""
        return self._scatter_add(_flat(dy), sources, x.size).reshape(x.shape)

    def _select(self, x: Array, p: AlongAxis, sources: Array) -> Array:
        """Return the positions `sources` of x along p's axis."""
        y = self._gather(_around_axis(x, p, x.shape, p.length_in(x.shape)), sources.ravel())
        return y.reshape(p.resized(x.shape, *sources.shape))

    def _select_backward_unique(self, x: Array, dy: Array, p: AlongAxis, sources: Array) -> Array:
        """Return the gradient of a `_select` that takes no position twice, and needs no sums."""
        require_shape("dy", dy, p.resized(x.shape, len(sources)))
        return self._select(dy, p, _inverse(sources, p.length_in(x.shape)))

    def _select_backward(self, x: Array, dy: Array, p: AlongAxis, sources: Array) -> Array:
        """Return the gradient of any `_select`, summing where a position was taken repeatedly."""
        require_shape("dy", dy, p.resized(x.shape, *sources.shape))
        rows = _around_axis(dy, p, x.shape, sources.size)
        return self._scatter_add(rows, sources.ravel(), p.length_in(x.shape)).reshape(x.shape)

    def _scatter(self, x: Array, p: Scatter | Reindex) -> Array:
        """Return x scattered along p's axis to the positions that p lists."""
        targets = _targets(x, p)
        y = self._scatter_add(_around_axis(x, p, x.shape, len(targets)), targets, p.size)
        return y.reshape(p.resized(x.shape, p.size))

    def _scatter_backward(self, x: Array, dy: Array, p: Scatter | Reindex) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._select(dy, p, _targets(x, p))

    def _reshape(self, x: Array, shape: Shape, p: Reshape) -> Array:
        sources = _numbered(x).reshape(shape, order=_ORDERS[p.order])
        return self._gather(_flat(x), sources.ravel()).reshape(shape)


def _flat(x: Array) -> Array:
    """Return x as (1, size, 1), so that the primitives treat each element as a position."""
    return x.reshape(1, x.size, 1)


def _numbered(x: Array) -> Array:
    """Return an array of x's shape that holds each element's flat index."""
    return np.arange(x.size).reshape(x.shape)


def _around_axis(array: Array, p: AlongAxis, shape: Shape, length: int) -> Array:
    """Return `array` as (outer, length, inner), split around p's axis of `shape`."""
    axis = p.axis_in(shape)
    return array.reshape(math.prod(shape[:axis]), length, math.prod(shape[axis + 1 :]))


def _inverse(positions: Array, length: int) -> Array:
    """Return, for each of `length` positions, its last index in `positions`, or NOWHERE."""
    inverse = np.full(length, NOWHERE)
    np.maximum.at(inverse, positions, np.arange(len(positions)))
    return inverse


def _first(count: int, x: Array, p: Trim) -> Array:
    """Return the first `count` positions of the axis, or raise if it is too short for `p`."""
    p.rest_in(x.shape)
    return np.arange(count)


def _last(count: int, x: Array, p: Trim) -> Array:
    """Return the last `count` positions of the axis, or raise if it is too short for `p`."""
    return _first(count, x, p) + (p.length_in(x.shape) - count)


def _targets(x: Array, p: Scatter | Reindex) -> Array:
    """Return a scatter's targets. If the last duplicate wins, the earlier ones become NOWHERE."""
    targets = p.positions(x.shape)
    if p.profile.duplicates == "last":
        survives = _inverse(targets, p.size)[targets] == np.arange(len(targets))
        return np.where(survives, targets, NOWHERE)
    return targets


def _reindex_sources(x: Array, p: Reindex) -> Array:
    """Return p's positions, filled up with NOWHERE to the output's length."""
    return np.concatenate([p.positions(x.shape), np.full(p.size - len(p.indices), NOWHERE)])


def _kept_positions(p: Mask, packed: Shape) -> Array:
    """Return the positions of the unpacked axis that the mask keeps."""
    return np.arange(p.length_in(packed)) if p.mask is None else np.flatnonzero(p.mask)


def stretched_sources(x: Array, shape: Shape) -> Array:
    """Return the flat index in x of each element of x broadcast to `shape`."""
    return np.broadcast_to(_numbered(x), shape).ravel()


def _flat_sources(shape: Shape, positions: Sequence[Array]) -> Array:
    """Return flat indices into `shape`, given an array of positions for each axis.

    The arrays broadcast together. An index is NOWHERE if its position on any axis is.
    """
    sources = np.zeros((), np.int64)
    for size, position in zip(shape, positions, strict=True):
        sources = np.where((sources < 0) | (position < 0), NOWHERE, sources * size + position)
    return sources.ravel()


def _pad_sources(x: Array, p: Pad) -> Array:
    """Return the flat index in x of each element of the padded array, or NOWHERE for a constant."""

    def along_axis(size: int, outputs: int, pads: tuple[int, int]) -> Array:
        position = np.arange(outputs) - pads[0]
        last = size - 1
        outside: dict[str, Array | int] = {
            "constant": NOWHERE,
            "edge": np.where(position < 0, 0, last),
            "reflect": np.where(position < 0, -position, 2 * last - position),
            "symmetric": np.where(position < 0, -1 - position, 2 * last + 1 - position),
            "wrap": position - np.sign(position) * size,
        }
        return np.where((position >= 0) & (position < size), position, outside[p.mode])

    per_axis = map(along_axis, x.shape, p.output_shape(x.shape), p.pads)
    return _flat_sources(x.shape, np.ix_(*per_axis))


def _tile_sources(x: Array, p: Tile) -> Array:
    """Return the flat index in x of each element of the tiled array."""
    sizes = zip(x.shape, p.output_shape(x.shape), strict=True)
    return _flat_sources(x.shape, np.ix_(*(np.arange(new) % max(old, 1) for old, new in sizes)))


def _element_sources(x: Array, indices: Array, p: GatherElements) -> Array:
    """Return the flat index in x of each element that gather_elements takes."""
    along_axis = p.positions(x, indices)
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[p.axis] = along_axis
    return _flat_sources(x.shape, positions)


def _concat_sources(xs: Sequence[Array], p: Concat, shape: Shape) -> Array:
    """Return the index of each element of a concatenation in the inputs laid end to end."""
    axis = p.axis_in(shape)
    outer = math.prod(shape[:axis])
    # Seen as `outer` rows, each input is a block of columns in the output.
    widths = np.array([x.shape[axis] for x in xs]) * math.prod(shape[axis + 1 :])
    starts = np.repeat(np.cumsum(widths) - widths, widths)
    in_first_row = starts * outer + np.arange(len(starts)) - starts
    sources: Array = in_first_row + np.arange(outer)[:, None] * np.repeat(widths, widths)
    return sources.ravel()
