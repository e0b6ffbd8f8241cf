"""The ops that move data, for the built-in backends: each is one gather or one scatter-add.

This class only works out which position goes where. A backend's two primitives move the data.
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

NOWHERE = -1
_ORDERS: dict[str, Literal["C", "F"]] = {"C": "C", "F": "F"}


class MovingBackend(Backend, ABC):
    validates = True

    @abstractmethod
    def _gather(self, x: Array, sources: Array) -> Array:
        """y[:, j, :] = x[:, sources[j], :], or 0 for NOWHERE. x may be a view, or empty."""

    @abstractmethod
    def _scatter_add(self, x: Array, targets: Array, length: int) -> Array:
        """y[:, targets[i], :] += x[:, i, :], into zeros. A target of NOWHERE is skipped."""

    def concat(self, xs: Sequence[Array], p: Concat) -> Array:
        shape = p.require_arrays(xs)
        end_to_end = np.concatenate([x.ravel() for x in xs])
        return self._gather(_flat(end_to_end), _interleaving(xs, p, shape)).reshape(shape)

    def concat_backward(self, xs: Sequence[Array], dy: Array, p: Concat) -> tuple[Array, ...]:
        require_shape("dy", dy, p.require_arrays(xs))
        sources = _inverse(_interleaving(xs, p, dy.shape), dy.size)
        end_to_end = self._gather(_flat(dy), sources).ravel()
        ends = np.cumsum([x.size for x in xs]).tolist()
        return tuple(
            end_to_end[end - x.size : end].reshape(x.shape) for x, end in zip(xs, ends, strict=True)
        )

    def slice_left(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _split(x, p)[0])

    def slice_left_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._unselect(x, dy, p, _split(x, p)[0])

    def ltrim(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _split(x, p)[1])

    def ltrim_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._unselect(x, dy, p, _split(x, p)[1])

    def slice_right(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _split_from_end(x, p)[1])

    def slice_right_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._unselect(x, dy, p, _split_from_end(x, p)[1])

    def rtrim(self, x: Array, p: Trim) -> Array:
        return self._select(x, p, _split_from_end(x, p)[0])

    def rtrim_backward(self, x: Array, dy: Array, p: Trim) -> Array:
        return self._unselect(x, dy, p, _split_from_end(x, p)[0])

    def strided_slice(self, x: Array, p: Slice) -> Array:
        return self._select(x, p, np.array(p.positions(x.shape), np.int64))

    def strided_slice_backward(self, x: Array, dy: Array, p: Slice) -> Array:
        return self._unselect(x, dy, p, np.array(p.positions(x.shape), np.int64))

    def index(self, x: Array, p: Gather) -> Array:
        return self._select(x, p, p.positions(x.shape))

    def index_backward(self, x: Array, dy: Array, p: Gather) -> Array:
        return self._collect(x, dy, p, p.positions(x.shape))

    def pack_indices(self, x: Array, p: Gather) -> Array:
        p.require_rank_one()
        return self._select(x, p, p.positions(x.shape))

    def pack_indices_backward(self, x: Array, dy: Array, p: Gather) -> Array:
        p.require_rank_one()
        return self._collect(x, dy, p, p.positions(x.shape))

    def unpack_indices(self, x: Array, p: Scatter) -> Array:
        return self._scatter(x, p)

    def unpack_indices_backward(self, x: Array, dy: Array, p: Scatter) -> Array:
        return self._unscatter(x, dy, p)

    def reverse_index(self, x: Array, p: Reindex) -> Array:
        return self._select(x, p, _filled_up(x, p)) if p.gather else self._scatter(x, p)

    def reverse_index_backward(self, x: Array, dy: Array, p: Reindex) -> Array:
        return self._collect(x, dy, p, _filled_up(x, p)) if p.gather else self._unscatter(x, dy, p)

    def pack_mask(self, x: Array, p: Mask) -> Array:
        return self._select(x, p, _kept(p, p.packed_shape(x.shape)))

    def pack_mask_backward(self, x: Array, dy: Array, p: Mask) -> Array:
        return self._unselect(x, dy, p, _kept(p, p.packed_shape(x.shape)))

    def unpack_mask(self, x: Array, p: Mask) -> Array:
        length = p.length_in(p.unpacked_shape(x.shape))
        return self._select(x, p, _inverse(_kept(p, x.shape), length))

    def unpack_mask_backward(self, x: Array, dy: Array, p: Mask) -> Array:
        require_shape("dy", dy, p.unpacked_shape(x.shape))
        return self._select(dy, p, _kept(p, x.shape))

    def reshape(self, x: Array, p: Reshape) -> Array:
        return self._reshape(x, p.output_shape(x.shape), p)

    def reshape_backward(self, x: Array, dy: Array, p: Reshape) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._reshape(dy, x.shape, p)

    def broadcast_to(self, x: Array, p: Broadcast) -> Array:
        return self._gather(_flat(x), stretched_sources(x, p.output_shape(x.shape))).reshape(
            p.shape
        )

    def broadcast_to_backward(self, x: Array, dy: Array, p: Broadcast) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._sum_back(x, dy, stretched_sources(x, p.shape))

    def pad_axes(self, x: Array, p: Pad) -> Array:
        sources = _pad_sources(x, p)
        # The filling comes last.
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
        """The adjoint of a gather from the flat x."""
        return self._scatter_add(_flat(dy), sources, x.size).reshape(x.shape)

    def _select(self, x: Array, p: AlongAxis, sources: Array) -> Array:
        y = self._gather(_around_axis(x, p, x.shape, p.length_in(x.shape)), sources.ravel())
        return y.reshape(p.resized(x.shape, *sources.shape))

    def _unselect(self, x: Array, dy: Array, p: AlongAxis, sources: Array) -> Array:
        """The adjoint of a `_select` that takes no position twice."""
        require_shape("dy", dy, p.resized(x.shape, len(sources)))
        return self._select(dy, p, _inverse(sources, p.length_in(x.shape)))

    def _collect(self, x: Array, dy: Array, p: AlongAxis, sources: Array) -> Array:
        """The adjoint of any `_select`."""
        require_shape("dy", dy, p.resized(x.shape, *sources.shape))
        rows = _around_axis(dy, p, x.shape, sources.size)
        return self._scatter_add(rows, sources.ravel(), p.length_in(x.shape)).reshape(x.shape)

    def _scatter(self, x: Array, p: Scatter | Reindex) -> Array:
        targets = _targets(x, p)
        y = self._scatter_add(_around_axis(x, p, x.shape, len(targets)), targets, p.size)
        return y.reshape(p.resized(x.shape, p.size))

    def _unscatter(self, x: Array, dy: Array, p: Scatter | Reindex) -> Array:
        require_shape("dy", dy, p.output_shape(x.shape))
        return self._select(dy, p, _targets(x, p))

    def _reshape(self, x: Array, shape: Shape, p: Reshape) -> Array:
        sources = _numbered(x).reshape(shape, order=_ORDERS[p.order])
        return self._gather(_flat(x), sources.ravel()).reshape(shape)


def _flat(x: Array) -> Array:
    return x.reshape(1, x.size, 1)


def _numbered(x: Array) -> Array:
    return np.arange(x.size).reshape(x.shape)


def _around_axis(array: Array, p: AlongAxis, shape: Shape, length: int) -> Array:
    axis = p.axis_in(shape)
    return array.reshape(math.prod(shape[:axis]), length, math.prod(shape[axis + 1 :]))


def _inverse(positions: Array, length: int) -> Array:
    """For each position of an axis, the last entry of `positions` that names it."""
    inverse = np.full(length, NOWHERE)
    np.maximum.at(inverse, positions, np.arange(len(positions)))
    return inverse


def _split(x: Array, p: Trim) -> tuple[Array, Array]:
    length = p.count + p.rest_in(x.shape)
    return np.arange(p.count), np.arange(p.count, length)


def _split_from_end(x: Array, p: Trim) -> tuple[Array, Array]:
    rest = p.rest_in(x.shape)
    return np.arange(rest), np.arange(rest, rest + p.count)


def _targets(x: Array, p: Scatter | Reindex) -> Array:
    targets = p.positions(x.shape)
    if p.profile.duplicates == "last":
        survives = _inverse(targets, p.size)[targets] == np.arange(len(targets))
        return np.where(survives, targets, NOWHERE)
    return targets


def _filled_up(x: Array, p: Reindex) -> Array:
    return np.concatenate([p.positions(x.shape), np.full(p.size - len(p.indices), NOWHERE)])


def _kept(p: Mask, packed: Shape) -> Array:
    return np.arange(p.length_in(packed)) if p.mask is None else np.flatnonzero(p.mask)


def stretched_sources(x: Array, shape: Shape) -> Array:
    return np.broadcast_to(_numbered(x), shape).ravel()


def _sources(shape: Shape, positions: Sequence[Array]) -> Array:
    """Flat places, from a position for each axis. These broadcast, and any may be NOWHERE."""
    sources = np.zeros((), np.int64)
    for size, along in zip(shape, positions, strict=True):
        sources = np.where((sources < 0) | (along < 0), NOWHERE, sources * size + along)
    return sources.ravel()


def _pad_sources(x: Array, p: Pad) -> Array:
    def along(size: int, outputs: int, pads: tuple[int, int]) -> Array:
        at, last = np.arange(outputs) - pads[0], size - 1
        outside: dict[str, Array | int] = {
            "constant": NOWHERE,
            "edge": np.where(at < 0, 0, last),
            "reflect": np.where(at < 0, -at, 2 * last - at),
            "symmetric": np.where(at < 0, -1 - at, 2 * last + 1 - at),
            "wrap": at - np.sign(at) * size,
        }
        return np.where((at >= 0) & (at < size), at, outside[p.mode])

    return _sources(x.shape, np.ix_(*map(along, x.shape, p.output_shape(x.shape), p.pads)))


def _tile_sources(x: Array, p: Tile) -> Array:
    sizes = zip(x.shape, p.output_shape(x.shape), strict=True)
    return _sources(x.shape, np.ix_(*(np.arange(new) % max(old, 1) for old, new in sizes)))


def _element_sources(x: Array, indices: Array, p: GatherElements) -> Array:
    own = p.positions(x, indices)
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[p.axis] = own
    return _sources(x.shape, positions)


def _interleaving(xs: Sequence[Array], p: Concat, shape: Shape) -> Array:
    """For each element of the output, its place in the inputs when those lie end to end."""
    axis = p.axis_in(shape)
    outer = math.prod(shape[:axis])
    widths = np.array([x.shape[axis] for x in xs]) * math.prod(shape[axis + 1 :])
    starts = np.repeat(np.cumsum(widths) - widths, widths)
    in_first_row = starts * outer + np.arange(len(starts)) - starts
    sources: Array = in_first_row + np.arange(outer)[:, None] * np.repeat(widths, widths)
    return sources.ravel()
