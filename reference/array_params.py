"""Parameters of the broadcasts, the reductions, pad, permute, tile and gather_elements."""

import itertools
import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from .arrays import Array, Shape, can_store, with_sizes
from .errors import flag, integer, integers, invalid, one_of, positive
from .params import Ints, Params
from .pool_params import Pads
from .profiles import Profile, as_profile
from .quantized_params import as_clamp, quantized_dtypes, result_limits
from .shape_params import AlongAxis, normalize_indices

PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


@dataclass(frozen=True, init=False)
class Elementwise(Params):
    """Parameters of an op whose operands broadcast as in numpy. It has only a profile."""

    takes_several = True

    def __init__(self, profile: str | Profile = "canonical") -> None:
        self._store(profile=as_profile(profile))

    def output_shape(self, shape: Sequence[Sequence[int]]) -> Shape:
        """Return the shape to which the operands broadcast. `shape` lists all their shapes."""
        output = []
        for sizes in itertools.zip_longest(*(operand[::-1] for operand in shape), fillvalue=1):
            sizes_not_1 = set(sizes) - {1}
            if len(sizes_not_1) > 1:
                rule = "sizes must be equal or 1, counting from the last axis"
                raise invalid("shapes", [tuple(operand) for operand in shape], rule)
            output.append(max(sizes_not_1, default=1))
        return tuple(output[::-1])

    def require_arrays(self, *arrays: Array) -> Shape:
        """Check the operands, (a, b) or (condition, a, b), and return the output's shape."""
        *conditions, a, b = arrays
        if a.dtype != b.dtype:
            raise invalid("b.dtype", str(b.dtype), f"must be that of a, {a.dtype}")
        if conditions and conditions[0].dtype != bool:
            raise invalid("condition.dtype", str(conditions[0].dtype), "must be bool")
        return self.output_shape([array.shape for array in arrays])


@dataclass(frozen=True, init=False)
class QuantizedElementwise(Elementwise):
    """What the integers in a, in b and in the output mean: scale * (stored - zero_point).

    `clamp` is (lowest, highest), in the output's stored units.
    """

    a_scale: float
    a_zero_point: int
    b_scale: float
    b_zero_point: int
    out_scale: float
    out_zero_point: int
    clamp: tuple[int, int] | None

    def __init__(
        self,
        a_scale: float = 1.0,
        a_zero_point: int = 0,
        b_scale: float = 1.0,
        b_zero_point: int = 0,
        out_scale: float = 1.0,
        out_zero_point: int = 0,
        clamp: Sequence[int] | None = None,
        profile: str | Profile = "canonical",
    ) -> None:
        self._store(
            a_scale=positive("a_scale", a_scale),
            a_zero_point=integer("a_zero_point", a_zero_point),
            b_scale=positive("b_scale", b_scale),
            b_zero_point=integer("b_zero_point", b_zero_point),
            out_scale=positive("out_scale", out_scale),
            out_zero_point=integer("out_zero_point", out_zero_point),
            clamp=as_clamp(clamp),
            profile=as_profile(profile),
        )

    @property
    def dtypes(self) -> tuple[str, ...]:
        """Return the quantised dtypes that can store the zero points and the clamp."""
        zero_points = self.a_zero_point, self.b_zero_point, self.out_zero_point
        return quantized_dtypes(*zero_points, *(self.clamp or ()))

    def limits(self, a: Array) -> tuple[int, int]:
        """Return the lowest and the highest result allowed, or raise if a's dtype is unfit."""
        return result_limits("a", a, self.dtypes, self.clamp)


@dataclass(frozen=True, init=False)
class Reduce(Params):
    """Parameters of a reduction: its axes in any order, and whether they stay with a size of 1."""

    axes: Shape
    keepdims: bool

    def __init__(
        self, axes: Ints, keepdims: bool = False, profile: str | Profile = "canonical"
    ) -> None:
        listed = integers("axes", axes) if np.iterable(axes) else (integer("axes", axes),)
        if not listed:
            raise invalid("axes", axes, "must name at least one axis")
        self._store(axes=listed, keepdims=flag("keepdims", keepdims), profile=as_profile(profile))

    def axes_in(self, shape: Sequence[int]) -> Shape:
        """Return the axes counted from the front and sorted, or raise if they do not fit."""
        rank = len(shape)
        if not all(-rank <= axis < rank for axis in self.axes):
            raise invalid("axes", self.axes, f"is out of range for shape {tuple(shape)}")
        axes = sorted({axis % rank for axis in self.axes})
        if len(axes) < len(self.axes):
            raise invalid("axes", self.axes, "must not name an axis twice")
        return tuple(axes)

    def cells_in(self, shape: Sequence[int]) -> int:
        """Return how many cells of the input go into each output."""
        return math.prod(shape[axis] for axis in self.axes_in(shape))

    def require_one_axis(self) -> None:
        if len(self.axes) != 1:
            raise invalid("axes", self.axes, "must name one axis")

    def require_cells(self, shape: Sequence[int]) -> None:
        """Raise for a reduction of nothing, which has no mean, maximum or minimum."""
        if not self.cells_in(shape):
            raise invalid("shape", tuple(shape), f"needs a cell along the axes {self.axes}")

    def output_shape(self, shape: Sequence[int]) -> Shape:
        axes = self.axes_in(shape)
        if self.keepdims:
            return with_sizes(shape, axes, [1] * len(axes))
        return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@dataclass(frozen=True, init=False)
class Pad(Params):
    """Parameters of `pad_axes`: a (before, after) pair for every axis, and what fills the pads.

    In `constant` mode, a negative pad crops.
    """

    pads: Pads
    mode: str
    value: float

    def __init__(
        self,
        pads: Sequence[Sequence[int]],
        mode: str = "constant",
        value: float = 0,
        profile: str | Profile = "canonical",
    ) -> None:
        pairs = tuple(integers("pads", pair) for pair in pads) if np.iterable(pads) else None
        if pairs is None or any(len(pair) != 2 for pair in pairs):
            raise invalid("pads", pads, "must have a (before, after) pair for every axis")
        if not isinstance(value, int | float | Real):
            raise invalid("value", value, "must be a number")
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise invalid("value", value, "must fit in a float64")
        number = int(value) if float(value).is_integer() and abs(value) < 2**63 else float(value)
        mode = one_of("mode", mode, PAD_MODES)
        self._store(pads=pairs, mode=mode, value=number, profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        _require_rank("pads", self.pads, shape)
        for size, pair in zip(shape, self.pads, strict=True):
            # A reflection does not repeat the edge, so it has one position fewer to copy.
            longest = max(size - 1 if self.mode == "reflect" else size, 0)
            if self.mode != "constant" and not 0 <= min(pair) <= max(pair) <= longest:
                rule = f"must be from 0 to {longest} to {self.mode}-pad an axis of {size}"
                raise invalid("pads", pair, rule)
            if size + min(pair[0], 0) + min(pair[1], 0) < 0:
                raise invalid("pads", pair, f"must not crop more than the axis's {size} positions")
        return tuple(size + sum(pair) for size, pair in zip(shape, self.pads, strict=True))

    def filling(self, x: Array) -> Array:
        """Return `value` as an array of one element, or raise if x's dtype cannot hold it."""
        if not can_store(x.dtype.name, self.value):
            raise invalid("value", self.value, f"is not a value of {x.dtype}")
        return np.array([self.value], x.dtype)


@dataclass(frozen=True, init=False)
class Permute(Params):
    """Parameters of `permute_axes`: axis i of the output is axis `order[i]` of the input."""

    order: Shape

    def __init__(self, order: Sequence[int], profile: str | Profile = "canonical") -> None:
        axes = integers("order", order)
        if sorted(axes) != list(range(len(axes))):
            raise invalid("order", order, "must name each axis once, counting from 0")
        self._store(order=axes, profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        _require_rank("order", self.order, shape)
        return tuple(shape[axis] for axis in self.order)


@dataclass(frozen=True, init=False)
class Tile(Params):
    """Parameters of `tile_axes`: how many times the input is repeated along each axis."""

    repeats: Shape

    def __init__(self, repeats: Sequence[int], profile: str | Profile = "canonical") -> None:
        self._store(repeats=integers("repeats", repeats, minimum=0), profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        _require_rank("repeats", self.repeats, shape)
        integers("repeats", self.repeats, minimum=0)  # An invalid call has bypassed __init__.
        return tuple(map(operator.mul, shape, self.repeats))


@dataclass(frozen=True, init=False)
class GatherElements(AlongAxis):
    """Parameters of `gather_elements`: the axis along which its array of indices picks."""

    axis: int
    takes_several = True

    def __init__(self, axis: int = 0, profile: str | Profile = "canonical") -> None:
        self._store_with(axis, profile)

    def output_shape(self, shape: Sequence[Sequence[int]]) -> Shape:
        """Return the output's shape. `shape` lists the shapes of x and of the indices."""
        if len(shape) != 2 or len(shape[0]) != len(shape[1]):
            raise invalid("shapes", shape, "must be those of x, and of indices of the same rank")
        x, indices = shape
        if any(map(operator.gt, self.resized(indices), self.resized(x))):
            rule = f"may be larger than {tuple(x)} only on axis {self.axis}"
            raise invalid("indices.shape", tuple(indices), rule)
        if not self.length_in(x) and all(indices):
            raise invalid(
                "indices.shape", tuple(indices), "must be empty when x has size 0 on the axis"
            )
        return tuple(indices)

    def positions(self, x: Array, indices: Array) -> Array:
        """Check the indices against x, and return them with negative ones counted from the end."""
        self.output_shape([x.shape, indices.shape])
        if indices.dtype.kind not in "iu":
            raise invalid("indices.dtype", str(indices.dtype), "must be an integer type")
        return normalize_indices(indices, self.length_in(x.shape))


def _require_rank(argument: str, entries: Sequence[object], shape: Sequence[int]) -> None:
    if len(entries) != len(shape):
        raise invalid(argument, entries, f"needs one entry for each axis of {tuple(shape)}")
