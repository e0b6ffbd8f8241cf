"""Parameters of concat, slices, gathers, scatters, masks, reshape and broadcast_to.

Negative axes and indices count from the end. A constructor raises InvalidParameter for an argument
that breaks a rule, and `output_shape` raises it for an input that the parameters do not fit.
"""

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
    """The base class for the parameters of an op that works along one `axis`."""

    axis: int

    def axis_in(self, shape: Sequence[int]) -> int:
        """Return `axis` counted from the front, or raise if `shape` has no such axis."""
        if not -len(shape) <= self.axis < len(shape):
            raise invalid("axis", self.axis, f"is out of range for shape {tuple(shape)}")
        return self.axis % len(shape)

    def length_in(self, shape: Sequence[int]) -> int:
        return shape[self.axis_in(shape)]

    def resized(self, shape: Sequence[int], *lengths: int) -> Shape:
        """Return `shape` with `lengths` in place of the axis. With no lengths, it is removed."""
        axis = self.axis_in(shape)
        return (*shape[:axis], *lengths, *shape[axis + 1 :])

    def _store_with(self, axis: int, profile: str | Profile, **fields: object) -> None:
        """Check and store the axis and the profile, along with a subclass's other fields."""
        self._store(**fields, axis=integer("axis", axis), profile=as_profile(profile))


@dataclass(frozen=True, init=False)
class Concat(AlongAxis):
    """Parameters of `concat`: the axis along which the arrays are joined."""

    axis: int
    takes_several = True

    def __init__(self, axis: int = 0, profile: str | Profile = "canonical") -> None:
        self._store_with(axis, profile)

    def output_shape(self, shape: Sequence[Sequence[int]]) -> Shape:
        """Return the joined shape. `shape` lists the shapes of all the inputs."""
        if not len(shape):
            raise invalid("xs", [], "must hold at least one array")
        first = tuple(shape[0])
        axis = self.axis_in(first)
        off_axis_sizes = self.resized(first)
        for input_shape in dict.fromkeys(map(tuple, shape)):
            if len(input_shape) != len(first) or self.resized(input_shape) != off_axis_sizes:
                rule = f"shapes must be equal on all axes but axis {self.axis}"
                raise invalid("xs", [first, input_shape], rule)
        return self.resized(first, sum(input_shape[axis] for input_shape in shape))

    def require_arrays(self, xs: Sequence[Array]) -> Shape:
        """Check that these arrays can be joined, and return the output's shape."""
        shape = self.output_shape([x.shape for x in xs])
        if len(dtypes := {x.dtype for x in xs}) > 1:
            raise invalid("xs", sorted(map(str, dtypes)), "dtypes must be equal")
        return shape


@dataclass(frozen=True, init=False)
class Trim(AlongAxis):
    """Parameters of the ops that keep or drop `count` positions at one end of an axis.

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
        """Return the axis's length less `count`, or raise if the axis is too short."""
        length = self.length_in(shape)
        if self.count > length:
            raise invalid("count", self.count, f"must be at most the axis's length, {length}")
        return length - self.count

    def output_shape(self, shape: Sequence[int]) -> Shape:
        rest = self.rest_in(shape)
        return self.resized(shape, rest if self.drop else self.count)


@dataclass(frozen=True, init=False)
class Slice(AlongAxis):
    """Parameters of `strided_slice`. As in a Python slice, an end may be None or out of range."""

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
    """Parameters of `index` and `pack_indices`. `indices` has any rank, and is held as tuples."""

    indices: Any
    axis: int

    def __init__(
        self, indices: ArrayLike, axis: int = 0, profile: str | Profile = "canonical"
    ) -> None:
        self._store_with(axis, profile, indices=_nested_indices(indices))

    def positions(self, shape: Sequence[int]) -> Array:
        """Return `indices` as positions in the input, none of them negative."""
        return normalize_indices(self.indices, self.length_in(shape))

    def require_rank_one(self) -> None:
        if np.ndim(self.indices) != 1:
            raise invalid("indices", self.indices, "must have rank 1")

    def output_shape(self, shape: Sequence[int]) -> Shape:
        return self.resized(shape, *self.positions(shape).shape)


@dataclass(frozen=True, init=False)
class Scatter(AlongAxis):
    """Parameters of `unpack_indices`: each input position's index in an output of length `size`."""

    indices: Shape
    size: int
    axis: int

    def __init__(
        self, indices: Ints, size: int, axis: int = 0, profile: str | Profile = "canonical"
    ) -> None:
        size = integer("size", size, minimum=0)
        self._store_with(axis, profile, indices=_integer_tuple("indices", indices), size=size)

    def positions(self, shape: Sequence[int]) -> Array:
        """Return `indices` as positions in the output, none of them negative."""
        return _scatter_positions(self.indices, self.length_in(shape), self.size)

    def output_shape(self, shape: Sequence[int]) -> Shape:
        self.positions(shape)  # This raises if the indices do not fit.
        return self.resized(shape, self.size)


@dataclass(frozen=True, init=False)
class Reindex(AlongAxis):
    """Parameters of `reverse_index`: a gather followed by zeros up to `size`, or else a scatter."""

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
        indices = _integer_tuple("indices", indices)
        gather = flag("gather", gather)
        size = integer("size", size, minimum=0)
        if gather and size < len(indices):
            raise invalid("size", size, f"must be at least the number of indices, {len(indices)}")
        self._store_with(axis, profile, indices=indices, size=size, gather=gather)

    def positions(self, shape: Sequence[int]) -> Array:
        """Return `indices` as positions in the input for a gather, and in the output otherwise."""
        if self.gather:
            return normalize_indices(self.indices, self.length_in(shape))
        return _scatter_positions(self.indices, self.length_in(shape), self.size)

    def output_shape(self, shape: Sequence[int]) -> Shape:
        self.positions(shape)  # This raises if the indices do not fit.
        return self.resized(shape, self.size)


@dataclass(frozen=True, init=False)
class Mask(AlongAxis):
    """Parameters of `pack_mask` and `unpack_mask`.

    `mask` is as long as the unpacked axis, and None keeps every position.
    """

    mask: tuple[bool, ...] | None
    axis: int

    def __init__(
        self, mask: ArrayLike | None = None, axis: int = 0, profile: str | Profile = "canonical"
    ) -> None:
        if mask is not None:
            array = np.asarray(mask, object)
            if array.ndim != 1 or not all(entry in (True, False) for entry in array.tolist()):
                raise invalid("mask", mask, "must be a sequence of True and False")
            mask = tuple(array.astype(bool).tolist())
        self._store_with(axis, profile, mask=mask)

    def packed_shape(self, shape: Sequence[int]) -> Shape:
        """Return the shape that packing an input of this shape gives."""
        length = self.length_in(shape)
        if self.mask is not None and len(self.mask) != length:
            raise invalid("mask", self.mask, f"must be as long as the axis, {length}")
        return self.resized(shape, length if self.mask is None else sum(self.mask))

    def unpacked_shape(self, shape: Sequence[int]) -> Shape:
        """Return the shape that unpacking an input of this shape gives."""
        length = self.length_in(shape)
        if self.mask is not None and sum(self.mask) != length:
            raise invalid(
                "mask", self.mask, f"must have {length} true entries, the size of the axis"
            )
        return self.resized(shape, length if self.mask is None else len(self.mask))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        """Return the output's shape. The axis's length tells whether the input is packed."""
        is_packed = self.mask is not None and sum(self.mask) == self.length_in(shape)
        return self.unpacked_shape(shape) if is_packed else self.packed_shape(shape)


@dataclass(frozen=True, init=False)
class Reshape(Params):
    """Parameters of `reshape`. As in numpy, one size may be -1, and 0 means a size of 0."""

    shape: Shape
    order: str

    def __init__(self, shape: Ints, order: str = "C", profile: str | Profile = "canonical") -> None:
        sizes = _integer_tuple("shape", shape, minimum=-1)
        if sizes.count(-1) > 1:
            raise invalid("shape", shape, "only one size may be -1")
        order = one_of("order", order, ("C", "F"))
        self._store(shape=sizes, order=order, profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        elements = math.prod(shape)
        known = math.prod(size for size in self.shape if size != -1)
        sizes = tuple(elements // known if size == -1 and known else size for size in self.shape)
        if -1 in sizes or math.prod(sizes) != elements:
            raise invalid(
                "shape", self.shape, f"must hold the {elements} elements of {tuple(shape)}"
            )
        return sizes


@dataclass(frozen=True, init=False)
class Broadcast(Params):
    """Parameters of `broadcast_to`: the output's shape."""

    shape: Shape

    def __init__(self, shape: Ints, profile: str | Profile = "canonical") -> None:
        self._store(shape=_integer_tuple("shape", shape, minimum=0), profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        pairs = zip(shape[::-1], self.shape[::-1], strict=False)
        if len(shape) > len(self.shape) or any(old not in (1, new) for old, new in pairs):
            rule = f"each axis of {tuple(shape)} must be 1 or equal to it, counting from the end"
            raise invalid("shape", self.shape, rule)
        return self.shape


def _integer_tuple(argument: str, value: Any, minimum: int | None = None) -> Shape:
    """Return an integer, or a sequence of integers, as a checked tuple."""
    return integers(argument, value if np.iterable(value) else [value], minimum)


def _nested_indices(indices: Any) -> Any:
    """Return checked indices of any rank as nested tuples, so that they can be hashed."""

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


def normalize_indices(indices: Any, length: int) -> Array:
    """Return indices into an axis with none negative, or raise if any is out of range."""
    positions = np.asarray(indices)
    if positions.size:
        for index in (positions.min(), positions.max()):
            if not -length <= index < length:
                rule = f"{index} is out of range for a length of {length}"
                raise invalid("indices", indices, rule)
    return np.asarray(positions % max(length, 1), np.int64)


def _scatter_positions(indices: Shape, length: int, size: int) -> Array:
    """Return where each of an input's `length` positions goes in an output of length `size`."""
    if len(indices) != length:
        raise invalid("indices", indices, f"must have one entry for each of {length} positions")
    return normalize_indices(indices, size)
