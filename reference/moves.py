"""The ops that only move values: slices, gathers, scatters, reshapes, pads and so on.

Most are defined by a `Route`, which says which position of the input goes to which position of the
output. The gradient follows the same route backwards. Each `expect_` function returns all the
answers that are right for the op of the same name.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

import numpy as np

from .array_params import GatherElements, Pad, Permute, Tile
from .arrays import Array, Shape, require_float, require_shape
from .expected import Expected
from .params import Params
from .routes import Route, expect_exact
from .shape_params import (
    AlongAxis,
    Broadcast,
    Concat,
    Gather,
    Mask,
    Reindex,
    Reshape,
    Scatter,
    Slice,
    Trim,
)

P = TypeVar("P", bound=Params)
C = TypeVar("C", bound=Params, contravariant=True)


@dataclass(frozen=True)
class Move(Generic[P]):
    """A decorator that makes an op and its gradient from a function that returns a route.

    The op is named after the function.
    """

    route: Callable[[Shape, P], Route]

    @property
    def name(self) -> str:
        return self.route.__name__

    def expect(self, x: Array, p: P) -> Expected:
        return self.route(x.shape, p).forward(x)

    def expect_backward(self, x: Array, dy: Array, p: P) -> Expected:
        return self.route(x.shape, p).backward(dy)

    def functions(self) -> tuple["_Forward[P]", "_Backward[P]"]:
        """Return the public functions for the op and its gradient, which give plain arrays."""

        def forward(x: Array, p: P) -> Array:
            return self.expect(x, p).answer()

        def backward(x: Array, dy: Array, p: P) -> Array:
            return self.expect_backward(x, dy, p).answer()

        forward.__name__ = self.name
        forward.__doc__ = self.route.__doc__
        backward.__name__ = f"{self.name}_backward"
        backward.__doc__ = f"The adjoint of {self.name}."
        return forward, backward


class _Forward(Protocol[C]):
    def __call__(self, x: Array, p: C) -> Array: ...


class _Backward(Protocol[C]):
    def __call__(self, x: Array, dy: Array, p: C) -> Array: ...


@Move
def slice_left(shape: Shape, p: Trim) -> Route:
    """Keep the first `count` positions."""
    return gather(shape, p, np.arange(p.length_in(shape) - p.rest_in(shape)))


@Move
def slice_right(shape: Shape, p: Trim) -> Route:
    """Keep the last `count` positions."""
    return gather(shape, p, np.arange(p.count) + p.rest_in(shape))


@Move
def ltrim(shape: Shape, p: Trim) -> Route:
    """Drop the first `count` positions."""
    return gather(shape, p, np.arange(p.rest_in(shape)) + p.count)


@Move
def rtrim(shape: Shape, p: Trim) -> Route:
    """Drop the last `count` positions."""
    return gather(shape, p, np.arange(p.rest_in(shape)))


@Move
def strided_slice(shape: Shape, p: Slice) -> Route:
    """Take x[start:stop:step] along the axis."""
    return gather(shape, p, np.array(p.positions(shape), np.int64))


@Move
def index(shape: Shape, p: Gather) -> Route:
    """Take positions along the axis as numpy's take does, with indices of any rank."""
    return gather(shape, p, p.positions(shape))


@Move
def pack_indices(shape: Shape, p: Gather) -> Route:
    """Take positions along the axis as numpy's take does, with indices of rank 1."""
    p.require_rank_one()
    return gather(shape, p, p.positions(shape))


@Move
def unpack_indices(shape: Shape, p: Scatter) -> Route:
    """Scatter into zeros of length `size`."""
    return _scatter(shape, p, p.positions(shape), p.size)


@Move
def reverse_index(shape: Shape, p: Reindex) -> Route:
    """With `p.gather`, do pack_indices and add zeros up to `size`. Otherwise do unpack_indices."""
    positions = p.positions(shape)
    if p.gather:
        return _route_along_axis(shape, p, positions, np.arange(len(positions)), p.size)
    return _scatter(shape, p, positions, p.size)


@Move
def pack_mask(shape: Shape, p: Mask) -> Route:
    """Keep the positions where the mask is true."""
    return gather(shape, p, _true_positions(p, p.packed_shape(shape)))


@Move
def unpack_mask(shape: Shape, p: Mask) -> Route:
    """Put the positions back where the mask is true, among zeros."""
    return _scatter(shape, p, _true_positions(p, shape), p.length_in(p.unpacked_shape(shape)))


@Move
def reshape(shape: Shape, p: Reshape) -> Route:
    """Reshape as numpy does, or with order="F" as Fortran does."""
    order: Literal["C", "F"] = "F" if p.order == "F" else "C"
    return _flat_route(shape, p, _flat_positions(shape).reshape(p.output_shape(shape), order=order))


@Move
def broadcast_to(shape: Shape, p: Broadcast) -> Route:
    """Broadcast to `p.shape`, as numpy's broadcast_to does."""
    return _flat_route(shape, p, np.broadcast_to(_flat_positions(shape), p.output_shape(shape)))


@Move
def permute_axes(shape: Shape, p: Permute) -> Route:
    """Reorder the axes, as numpy's transpose does."""
    p.output_shape(shape)  # This raises if the order does not fit the shape.
    return _flat_route(shape, p, _flat_positions(shape).transpose(p.order))


@Move
def tile_axes(shape: Shape, p: Tile) -> Route:
    """Repeat the whole array along each axis, as numpy's tile does."""
    output = p.output_shape(shape)
    return _flat_route(shape, p, np.tile(_flat_positions(shape), p.repeats).reshape(output))


def pad_axes(x: Array, p: Pad) -> Array:
    """Pad every axis as numpy's pad does, except that a negative pad crops."""
    return expect_pad_axes(x, p).answer()


def pad_axes_backward(x: Array, dy: Array, p: Pad) -> Array:
    """Return the adjoint of pad_axes. The dy of an element that holds the constant is dropped."""
    return expect_pad_axes_backward(x, dy, p).answer()


def expect_pad_axes(x: Array, p: Pad) -> Expected:
    # The filling comes last, where an index of -1 finds it.
    return expect_exact(np.asarray(np.append(x, p.filling(x))[_pad_sources(x.shape, p)]), p.profile)


def expect_pad_axes_backward(x: Array, dy: Array, p: Pad) -> Expected:
    sources = _pad_sources(x.shape, p)
    targets = np.flatnonzero(sources >= 0)
    return Route(x.shape, sources.shape, sources.ravel()[targets], targets, p.profile).backward(dy)


def gather_elements(x: Array, indices: Array, p: GatherElements) -> Array:
    """Return, for each index, the element of x at the same place but that index along the axis."""
    return expect_gather_elements(x, indices, p).answer()


def gather_elements_backward(x: Array, indices: Array, dy: Array, p: GatherElements) -> Array:
    """Return the adjoint of gather_elements, which adds where indices repeat."""
    return expect_gather_elements_backward(x, indices, dy, p).answer()


def expect_gather_elements(x: Array, indices: Array, p: GatherElements) -> Expected:
    return _element_route(x, indices, p).forward(x)


def expect_gather_elements_backward(
    x: Array, indices: Array, dy: Array, p: GatherElements
) -> Expected:
    return _element_route(x, indices, p).backward(dy)


def concat(xs: Sequence[Array], p: Concat) -> Array:
    """Join the arrays along the axis."""
    return expect_concat(xs, p).answer()


def concat_backward(xs: Sequence[Array], dy: Array, p: Concat) -> tuple[Array, ...]:
    """Return each input's part of dy."""
    return tuple(part.answer() for part in expect_concat_backward(xs, dy, p))


def expect_concat(xs: Sequence[Array], p: Concat) -> Expected:
    p.require_arrays(xs)
    return expect_exact(np.concatenate(xs, p.axis), p.profile)


def expect_concat_backward(xs: Sequence[Array], dy: Array, p: Concat) -> tuple[Expected, ...]:
    require_shape("dy", dy, p.require_arrays(xs))
    require_float("dy", dy)
    ends = np.cumsum([x.shape[p.axis] for x in xs])
    return tuple(expect_exact(part, p.profile) for part in np.split(dy, ends[:-1], p.axis))


def _route_along_axis(
    shape: Shape, p: AlongAxis, sources: Array, targets: Array, *lengths: int
) -> Route:
    """Return a route between positions of `p`'s axis, which in the output becomes `lengths`."""
    axis = p.axis_in(shape)
    outer = math.prod(shape[:axis])
    inner = math.prod(shape[axis + 1 :])
    return Route(shape, p.resized(shape, *lengths), sources, targets, p.profile, outer, inner)


def gather(shape: Shape, p: AlongAxis, positions: Array) -> Route:
    """Return the route that takes `positions` along `p`'s axis, as numpy's take does."""
    return _route_along_axis(
        shape, p, positions.ravel(), np.arange(positions.size), *positions.shape
    )


def _scatter(shape: Shape, p: AlongAxis, positions: Array, size: int) -> Route:
    """Return the route that sends position i of the axis to `positions[i]`, among `size` zeros.

    Where positions repeat, the values add up, unless the profile keeps only the last.
    """
    sources = np.arange(len(positions))
    if p.profile.duplicates == "last":
        _, from_the_end = np.unique(positions[::-1], return_index=True)
        sources = len(positions) - 1 - from_the_end
    return _route_along_axis(shape, p, sources, positions[sources], size)


def _pad_sources(shape: Shape, p: Pad) -> Array:
    """Return, for each element of the padded output, its flat position in the input, or -1."""
    output = p.output_shape(shape)
    if not (shape and all(output)):
        return _flat_positions(output)
    crop = tuple(
        slice(max(-before, 0), size + min(after, 0))
        for size, (before, after) in zip(shape, p.pads, strict=True)
    )
    kept = _flat_positions(shape)[crop]
    mode: Any = p.mode
    # Positions are shifted by 1, so that the zeros of constant mode come out as -1.
    padded: Array = np.pad(kept + 1, np.maximum(p.pads, 0), mode)
    return padded - 1


def _element_route(x: Array, indices: Array, p: GatherElements) -> Route:
    positions = p.positions(x, indices)
    place: list[Array] = list(np.indices(indices.shape, sparse=True))
    place[p.axis] = positions
    return _flat_route(x.shape, p, _flat_positions(x.shape)[tuple(place)])


def _true_positions(p: Mask, packed: Shape) -> Array:
    """Return the positions that the mask keeps. With no mask, `packed` gives their number."""
    return np.arange(p.length_in(packed)) if p.mask is None else np.flatnonzero(p.mask)


def _flat_positions(shape: Shape) -> Array:
    """Return an array of this shape in which each element holds its row-major position."""
    return np.arange(math.prod(shape)).reshape(shape)


def _flat_route(shape: Shape, p: Params, sources: Array) -> Route:
    """Return the route whose output takes each element from the flat position in `sources`."""
    return Route(shape, sources.shape, sources.ravel(), np.arange(sources.size), p.profile)
