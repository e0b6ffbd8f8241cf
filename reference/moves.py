"""The ops that move data, each as a route. A gradient follows the same route backwards."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

import numpy as np

from .array_params import GatherElements, Pad, Permute, Tile
from .arrays import Array, Shape, require_float, require_shape
from .expected import Expected
from .params import Params
from .routes import Route, exactly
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
    """Turns a function that gives a route into the op and its gradient."""

    route: Callable[[Shape, P], Route]

    @property
    def name(self) -> str:
        return self.route.__name__

    def expect(self, x: Array, p: P) -> Expected:
        return self.route(x.shape, p).forward(x)

    def expect_backward(self, x: Array, dy: Array, p: P) -> Expected:
        return self.route(x.shape, p).backward(dy)

    def functions(self) -> tuple["_Forward[P]", "_Backward[P]"]:
        def forward(x: Array, p: P) -> Array:
            return self.expect(x, p).answer()

        def backward(x: Array, dy: Array, p: P) -> Array:
            return self.expect_backward(x, dy, p).answer()

        forward.__name__, forward.__doc__ = self.name, self.route.__doc__
        backward.__name__, backward.__doc__ = (
            f"{self.name}_backward",
            f"The adjoint of {self.name}.",
        )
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
    """x[start:stop:step] along the axis."""
    return gather(shape, p, np.array(p.positions(shape), np.int64))


@Move
def index(shape: Shape, p: Gather) -> Route:
    """numpy's take, with indices of any rank."""
    return gather(shape, p, p.positions(shape))


@Move
def pack_indices(shape: Shape, p: Gather) -> Route:
    """numpy's take, with indices of rank 1."""
    p.require_rank_one()
    return gather(shape, p, p.positions(shape))


@Move
def unpack_indices(shape: Shape, p: Scatter) -> Route:
    """Scatter into zeros of length `size`."""
    return _scatter(shape, p, p.positions(shape), p.size)


@Move
def reverse_index(shape: Shape, p: Reindex) -> Route:
    """With `gather`, pack_indices and then zeros up to `size`. Otherwise unpack_indices."""
    positions = p.positions(shape)
    if p.gather:
        return _along(shape, p, positions, np.arange(len(positions)), p.size)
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
    """numpy's reshape. With order="F", Fortran's."""
    order: Literal["C", "F"] = "F" if p.order == "F" else "C"
    return _flat(shape, p, _numbered(shape).reshape(p.output_shape(shape), order=order))


@Move
def broadcast_to(shape: Shape, p: Broadcast) -> Route:
    """numpy's broadcast_to."""
    return _flat(shape, p, np.broadcast_to(_numbered(shape), p.output_shape(shape)))


@Move
def permute_axes(shape: Shape, p: Permute) -> Route:
    """numpy's transpose."""
    p.output_shape(shape)
    return _flat(shape, p, _numbered(shape).transpose(p.order))


@Move
def tile_axes(shape: Shape, p: Tile) -> Route:
    """numpy's tile."""
    output = p.output_shape(shape)
    return _flat(shape, p, np.tile(_numbered(shape), p.repeats).reshape(output))


def pad_axes(x: Array, p: Pad) -> Array:
    """numpy's pad. A negative pad crops."""
    return expect_pad_axes(x, p).answer()


def pad_axes_backward(x: Array, dy: Array, p: Pad) -> Array:
    """The adjoint of pad_axes, to which the constant is nothing."""
    return expect_pad_axes_backward(x, dy, p).answer()


def expect_pad_axes(x: Array, p: Pad) -> Expected:
    # The filling comes last, where an index of -1 finds it.
    return exactly(np.asarray(np.append(x, p.filling(x))[_padded(x.shape, p)]), p.profile)


def expect_pad_axes_backward(x: Array, dy: Array, p: Pad) -> Expected:
    sources = _padded(x.shape, p)
    targets = np.flatnonzero(sources >= 0)
    return Route(x.shape, sources.shape, sources.ravel()[targets], targets, p.profile).backward(dy)


def gather_elements(x: Array, indices: Array, p: GatherElements) -> Array:
    """Each element of the output is x at the same place, but with its own index along the axis."""
    return expect_gather_elements(x, indices, p).answer()


def gather_elements_backward(x: Array, indices: Array, dy: Array, p: GatherElements) -> Array:
    """The adjoint of gather_elements, which adds where indices repeat."""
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
    """For each input, its part of dy."""
    return tuple(part.answer() for part in expect_concat_backward(xs, dy, p))


def expect_concat(xs: Sequence[Array], p: Concat) -> Expected:
    p.require_arrays(xs)
    return exactly(np.concatenate(xs, p.axis), p.profile)


def expect_concat_backward(xs: Sequence[Array], dy: Array, p: Concat) -> tuple[Expected, ...]:
    require_shape("dy", dy, p.require_arrays(xs))
    require_float("dy", dy)
    ends = np.cumsum([x.shape[p.axis] for x in xs])
    return tuple(exactly(part, p.profile) for part in np.split(dy, ends[:-1], p.axis))


def _along(shape: Shape, p: AlongAxis, sources: Array, targets: Array, *lengths: int) -> Route:
    axis = p.axis_in(shape)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return Route(shape, p.resized(shape, *lengths), sources, targets, p.profile, outer, inner)


def gather(shape: Shape, p: AlongAxis, positions: Array) -> Route:
    return _along(shape, p, positions.ravel(), np.arange(positions.size), *positions.shape)


def _scatter(shape: Shape, p: AlongAxis, positions: Array, size: int) -> Route:
    sources = np.arange(len(positions))
    if p.profile.duplicates == "last":
        _, from_the_end = np.unique(positions[::-1], return_index=True)
        sources = len(positions) - 1 - from_the_end
    return _along(shape, p, sources, positions[sources], size)


def _padded(shape: Shape, p: Pad) -> Array:
    """For each element of the output, its place in the input, or -1."""
    output = p.output_shape(shape)
    if not (shape and all(output)):
        return _numbered(output)
    ends = zip(shape, p.pads, strict=True)
    kept = _numbered(shape)[tuple(slice(max(-a, 0), size + min(b, 0)) for size, (a, b) in ends)]
    mode: Any = p.mode
    padded: Array = np.pad(kept + 1, np.maximum(p.pads, 0), mode)
    return padded - 1


def _element_route(x: Array, indices: Array, p: GatherElements) -> Route:
    positions = p.positions(x, indices)
    place: list[Array] = list(np.indices(indices.shape, sparse=True))
    place[p.axis] = positions
    return _flat(x.shape, p, _numbered(x.shape)[tuple(place)])


def _true_positions(p: Mask, packed: Shape) -> Array:
    return np.arange(p.length_in(packed)) if p.mask is None else np.flatnonzero(p.mask)


def _numbered(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _flat(shape: Shape, p: Params, sources: Array) -> Route:
    return Route(shape, sources.shape, sources.ravel(), np.arange(sources.size), p.profile)
