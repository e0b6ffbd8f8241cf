"""Parameters of the ops that move data. Negative axes and indices count from the end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Shape
from .errors import flag, integer, integers, invalid, one_of
from .params import Ints, Params
from .profiles import Profile, as_profile


class AlongAxis(Params):
    """What the classes with an `axis` share."""

    axis: int

    def axis_in(self, shape: Sequence[int]) -> int:
        """`axis`, counted from the front."""
        if not -len(shape) <= self.axis < len(shape):
            raise invalid("axis", self.axis, f"is out of range for shape {tuple(shape)}")
        return self.axis % len(shape)

    def length_in(self, shape: Sequence[int]) -> int:
        return shape[self.axis_in(shape)]

    def resized(self, shape: Sequence[int], *lengths: int) -> Shape:
        """`shape`, with these in place of the axis."""
        axis = self.axis_in(shape)
        return (*shape[:axis], *lengths, *shape[axis + 1 :])

    def _store_with(self, axis: int, profile: str | Profile, **fields: object) -> None:
        self._store(**fields, axis=integer("axis", axis), profile=as_profile(profile))


@dataclass(frozen=True, init=False)
class Concat(AlongAxis):
    axis: int

    def __init__(self, axis: int = 0, profile: str | Profile = "canonical") -> None:
        self._store_with(axis, profile)

    def output_shape(self, shape: Sequence[Sequence[int]]) -> Shape:
        """From the shapes of all the inputs."""
        if not len(shape):
            raise invalid("xs", [], "must hold at least one array")
        first = tuple(shape[0])
        axis, frame = self.axis_in(first), self.resized(first)
        for other in dict.fromkeys(map(tuple, shape)):
            if len(other) != len(first) or self.resized(other) != frame:
                rule = f"shapes must be equal on all axes but axis {self.axis}"
                raise invalid("xs", [first, other], rule)
        return self.resized(first, sum(other[axis] for other in shape))

    def require_arrays(self, xs: Sequence[Array]) -> Shape:
        """The output's shape, if these arrays concatenate."""
        shape = self.output_shape([x.shape for x in xs])
        if len(dtypes := {x.dtype for x in xs}) > 1:
            raise invalid("xs", sorted(map(str, dtypes)), "dtypes must be equal")
        return shape


@dataclass(frozen=True, init=False)
class Trim(AlongAxis):
    """`count` positions at one end of an axis.

    The op decides whether they are kept or dropped. `drop` only tells `output_shape` which, and the
    suite sets it for `ltrim` and `rtrim`.
    """

    count: int
    axis: int
    drop: bool

    def __init__(
        self, count: int, axis: int = 0, profile: str | Profile = "canonical", *, drop: bool = False
    ) -> None:
        count = integer("count", count, minimum=0)
        self._store_with(axis, profile, count=count, drop=flag("drop", drop))

    def rest_in(self, shape: Sequence[int]) -> int:
        """How many positions there are besides these."""
        length = self.length_in(shape)
        if self.count > length:
            raise invalid("count", self.count, f"must be at most the axis's length, {length}")
        return length - self.count

    def output_shape(self, shape: Sequence[int]) -> Shape:
        rest = self.rest_in(shape)
        return self.resized(shape, rest if self.drop else self.count)


@dataclass(frozen=True, init=False)
class Slice(AlongAxis):
    """As a Python slice: an end may be None or out of range."""

    start: int | None
    stop: int | None
    step: int
    axis: int

    def __init__(
        self,
        start: int | None = None,
        stop: int | None = None,
        step: int | None = 1,
        axis: int = 0,
        profile: str | Profile = "canonical",
    ) -> None:
        if step == 0:
            raise invalid("step", step, "must not be 0")
        self._store_with(
            axis,
            profile,
            start=None if start is None else integer("start", start),
            stop=None if stop is None else integer("stop", stop),
            step=1 if step is None else integer("step", step),
        )

    def positions(self, shape: Sequence[int]) -> range:
        return range(self.length_in(shape))[self.start : self.stop : self.step]

    def output_shape(self, shape: Sequence[int]) -> Shape:
        return self.resized(shape, len(self.positions(shape)))


@dataclass(frozen=True, init=False)
class Gather(AlongAxis):
    """`indices` has any rank, and is held as nested tuples."""

    indices: Any
    axis: int

    def __init__(
        self, indices: ArrayLike, axis: int = 0, profile: str | Profile = "canonical"
    ) -> None:
        self._store_with(axis, profile, indices=_nested_indices(indices))

    def positions(self, shape: Sequence[int]) -> Array:
        """`indices`, counted from the front."""
        return from_the_front(self.indices, self.length_in(shape))

    def require_rank_one(self) -> None:
        if np.ndim(self.indices) != 1:
            raise invalid("indices", self.indices, "must have rank 1")

    def output_shape(self, shape: Sequence[int]) -> Shape:
        return self.resized(shape, *self.positions(shape).shape)


@dataclass(frozen=True, init=False)
class Scatter(AlongAxis):
    """For each position of the input, its index in an output of length `size`."""

    indices: Shape
    size: int
    axis: int

    def __init__(
        self, indices: Ints, size: int, axis: int = 0, profile: str | Profile = "canonical"
    ) -> None:
        size = integer("size", size, minimum=0)
        self._store_with(axis, profile, indices=_sequence("indices", indices), size=size)

    def positions(self, shape: Sequence[int]) -> Array:
        """`indices`, counted from the front."""
        return _scattered(self.indices, self.length_in(shape), self.size)

    def output_shape(self, shape: Sequence[int]) -> Shape:
        self.positions(shape)
        return self.resized(shape, self.size)


@dataclass(frozen=True, init=False)
class Reindex(AlongAxis):
    """A gather that zeros fill up to `size`, or else a scatter."""

    indices: Shape
    size: int
    gather: bool
    axis: int

    def __init__(
        self,
        indices: Ints,
        size: int,
        gather: bool,
        axis: int = 0,
        profile: str | Profile = "canonical",
    ) -> None:
        indices, gather = _sequence("indices", indices), flag("gather", gather)
        size = integer("size", size, minimum=0)
        if gather and size < len(indices):
            raise invalid("size", size, f"must be at least the number of indices, {len(indices)}")
        self._store_with(axis, profile, indices=indices, size=size, gather=gather)

    def positions(self, shape: Sequence[int]) -> Array:
        """`indices`, counted from the front: of the input in a gather, else of the output."""
        if self.gather:
            return from_the_front(self.indices, self.length_in(shape))
        return _scattered(self.indices, self.length_in(shape), self.size)

    def output_shape(self, shape: Sequence[int]) -> Shape:
        self.positions(shape)
        return self.resized(shape, self.size)


@dataclass(frozen=True, init=False)
class Mask(AlongAxis):
    """As long as the unpacked axis. None keeps every position."""

    mask: tuple[bool, ...] | None
    axis: int

    def __init__(
        self, mask: ArrayLike | None = None, axis: int = 0, profile: str | Profile = "canonical"
    ) -> None:
        if mask is not None:
            array = np.asarray(mask, object)
            if array.ndim != 1 or not all(map((True, False).__contains__, array.tolist())):
                raise invalid("mask", mask, "must be a sequence of True and False")
            mask = tuple(array.astype(bool).tolist())
        self._store_with(axis, profile, mask=mask)

    def packed_shape(self, shape: Sequence[int]) -> Shape:
        length = self.length_in(shape)
        if self.mask is not None and len(self.mask) != length:
            raise invalid("mask", self.mask, f"must be as long as the axis, {length}")
        return self.resized(shape, length if self.mask is None else sum(self.mask))

    def unpacked_shape(self, shape: Sequence[int]) -> Shape:
        length = self.length_in(shape)
        if self.mask is not None and sum(self.mask) != length:
            raise invalid("mask", self.mask, f"must be true as often as the axis is long, {length}")
        return self.resized(shape, length if self.mask is None else len(self.mask))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        """The axis's length tells whether it is packed or unpacked."""
        is_packed = self.mask is not None and sum(self.mask) == self.length_in(shape)
        return self.unpacked_shape(shape) if is_packed else self.packed_shape(shape)


@dataclass(frozen=True, init=False)
class Reshape(Params):
    """As in numpy: one size may be -1, and 0 is a size."""

    shape: Shape
    order: str

    def __init__(self, shape: Ints, order: str = "C", profile: str | Profile = "canonical") -> None:
        sizes = _sequence("shape", shape, minimum=-1)
        if sizes.count(-1) > 1:
            raise invalid("shape", shape, "only one size may be -1")
        order = one_of("order", order, ("C", "F"))
        self._store(shape=sizes, order=order, profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        elements, known = math.prod(shape), math.prod(size for size in self.shape if size != -1)
        sizes = tuple(elements // known if size == -1 and known else size for size in self.shape)
        if -1 in sizes or math.prod(sizes) != elements:
            raise invalid(
                "shape", self.shape, f"must hold the {elements} elements of {tuple(shape)}"
            )
        return sizes


@dataclass(frozen=True, init=False)
class Broadcast(Params):
    shape: Shape

    def __init__(self, shape: Ints, profile: str | Profile = "canonical") -> None:
        self._store(shape=_sequence("shape", shape, minimum=0), profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        pairs = zip(shape[::-1], self.shape[::-1], strict=False)
        if len(shape) > len(self.shape) or any(old not in (1, new) for old, new in pairs):
            rule = f"each axis of {tuple(shape)} must be 1 or equal to it, counting from the end"
            raise invalid("shape", self.shape, rule)
        return self.shape


def _sequence(argument: str, value: Any, minimum: int | None = None) -> Shape:
    return integers(argument, value if np.iterable(value) else [value], minimum)


def _nested_indices(indices: Any) -> Any:
    def as_tuples(value: Any, rank: int) -> Any:
        if rank > 1:
            return tuple(as_tuples(row, rank - 1) for row in value)
        return tuple(value) if rank else value

    try:
        array = np.asarray(indices)
    except ValueError:
        raise invalid("indices", indices, "must have rows of equal length") from None
    if array.size and array.dtype.kind not in "iu":
        raise invalid("indices", indices, "must be integers")
    if 0 in array.shape[:-1]:
        raise invalid("indices", array.shape, "only the last axis of the indices may be empty")
    return as_tuples(array.tolist(), array.ndim)


def from_the_front(indices: Any, length: int) -> Array:
    positions = np.asarray(indices)
    for index in (positions.min(), positions.max()) if positions.size else ():
        if not -length <= index < length:
            raise invalid("indices", indices, f"{index} is out of range for a length of {length}")
    return np.asarray(positions % max(length, 1), np.int64)


def _scattered(indices: Shape, length: int, size: int) -> Array:
    if len(indices) != length:
        raise invalid("indices", indices, f"must have one entry for each of {length} positions")
    return from_the_front(indices, size)
