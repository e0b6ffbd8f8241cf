"""Parameters of the pooling ops: sliding, quantised, adaptive, unpooling and over channels.

A constructor raises InvalidParameter for an argument that breaks a rule, and `output_shape` raises
it for an input that the parameters do not fit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from .arrays import (
    LAYOUTS,
    Array,
    Shape,
    require_shape,
    spatial_axes,
    spatial_size,
    with_sizes,
)
from .errors import flag, integer, integers, invalid, one_of, positive
from .geometry import Axis, same_pads, slide, slide_all
from .params import Ints, Params, per_axis
from .profiles import Profile, as_profile
from .quantized_params import as_clamp, quantized_dtypes, result_limits

Pads = tuple[tuple[int, int], ...]


@dataclass(frozen=True, init=False)
class Pool(Params):
    """Parameters of a sliding window. Tuples are in (D, H, W) order whatever the layout.

    `pads` takes one integer, or for each axis an integer or a (before, after) pair.
    """

    kernel: Shape
    stride: Shape
    pads: Pads
    dilation: Shape
    ceil_mode: bool
    count_include_pad: bool
    auto_pad: str | None
    norm: float
    layout: str
    # This says that `pads` holds what `auto_pad` gave. It is a field so that dataclasses.replace
    # works on what resolve() returns.
    _resolved: bool = field(repr=False, compare=False)

    def __init__(
        self,
        kernel: Ints,
        stride: Ints | None = None,
        pads: int | Sequence[Ints] = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        auto_pad: str | None = None,
        norm: float = 2,
        layout: str = "BCHW",
        profile: str | Profile = "canonical",
        *,
        _resolved: bool = False,
    ) -> None:
        one_of("layout", layout, LAYOUTS)
        if not isinstance(norm, int | float | Real) or not 1 <= norm < math.inf:
            raise invalid("norm", norm, "must be finite and at least 1")
        self._store(
            kernel=per_axis("kernel", kernel, layout),
            stride=per_axis("stride", kernel if stride is None else stride, layout),
            pads=_pad_pairs(pads, layout),
            dilation=per_axis("dilation", dilation, layout),
            ceil_mode=flag("ceil_mode", ceil_mode),
            count_include_pad=flag("count_include_pad", count_include_pad),
            auto_pad=auto_pad,
            norm=int(norm) if norm == int(norm) else float(norm),
            layout=layout,
            profile=as_profile(profile),
            _resolved=_resolved,
        )
        if auto_pad is not None:
            one_of("auto_pad", auto_pad, ("same_upper", "same_lower"))
            if ceil_mode:
                raise invalid("auto_pad", auto_pad, "cannot be combined with ceil_mode")
            if not _resolved and any(map(any, self.pads)):
                raise invalid("auto_pad", auto_pad, f"cannot be combined with pads={pads}")

    def resolve(self, shape: Sequence[int]) -> Self:
        """Return these parameters with the pads that `auto_pad` gives for this input shape."""
        if self.auto_pad is None:
            return self
        size = spatial_size(shape, self.layout)
        axes = zip(size, self.kernel, self.stride, self.dilation, strict=True)
        return replace(
            self, pads=tuple(same_pads(*axis, self.auto_pad) for axis in axes), _resolved=True
        )

    def axes(self, shape: Sequence[int]) -> tuple[Axis, ...]:
        """Return the geometry of each spatial axis, in (D, H, W) order."""
        pads = self.pads if self._resolved else self.resolve(shape).pads
        size = spatial_size(shape, self.layout)
        return slide_all(
            size, self.kernel, self.stride, self.dilation, pads, self.profile, self.ceil_mode
        )

    def output_shape(self, shape: Sequence[int]) -> Shape:
        outputs = [axis.outputs for axis in self.axes(shape)]
        return with_sizes(shape, spatial_axes(self.layout), outputs)


@dataclass(frozen=True, init=False)
class SumPool(Pool):
    """The arguments of `Pool`, and one divisor for every window."""

    divisor: int

    def __init__(self, *window: Any, divisor: int = 1, **more: Any) -> None:
        super().__init__(*window, **more)
        self._store(divisor=integer("divisor", divisor, minimum=1))


@dataclass(frozen=True, init=False)
class QuantizedPool(Pool):
    """The arguments of `Pool`, and what the stored integers mean.

    `rescale` is the input's scale over the output's. `clamp` is (lowest, highest), in stored units.
    """

    zero_point: int
    out_zero_point: int
    rescale: float
    clamp: tuple[int, int] | None

    def __init__(
        self,
        *window: Any,
        zero_point: int = 0,
        out_zero_point: int | None = None,
        rescale: float = 1.0,
        clamp: Sequence[int] | None = None,
        **more: Any,
    ) -> None:
        super().__init__(*window, **more)
        if out_zero_point is None:
            out_zero_point = zero_point
        self._store(
            zero_point=integer("zero_point", zero_point),
            out_zero_point=integer("out_zero_point", out_zero_point),
            rescale=positive("rescale", rescale),
            clamp=as_clamp(clamp),
        )

    @property
    def dtypes(self) -> tuple[str, ...]:
        """Return the quantised dtypes that can store the zero points and the clamp."""
        return quantized_dtypes(self.zero_point, self.out_zero_point, *(self.clamp or ()))

    @property
    def keeps_units(self) -> bool:
        """Return whether the output has the input's scale and zero point, and no clamp."""
        return (self.rescale, self.out_zero_point, self.clamp) == (1, self.zero_point, None)

    def limits(self, x: Array) -> tuple[int, int]:
        """Return the lowest and the highest result allowed, or raise if x's dtype is unfit."""
        return result_limits("x", x, self.dtypes, self.clamp)


def _pad_pairs(pads: Any, layout: str) -> Pads:
    """Return any accepted form of `pads` as a (before, after) pair for each spatial axis."""
    rank = len(layout) - 2
    entries = pads if hasattr(pads, "__len__") else [pads] * rank
    pairs = []
    for pad in entries:
        pair = integers("pads", pad) if hasattr(pad, "__len__") else (integer("pads", pad),) * 2
        if len(pair) != 2:
            raise invalid("pads", pads, "each entry must be an integer or a (before, after) pair")
        pairs.append((pair[0], pair[1]))
    if len(pairs) != rank:
        raise invalid("pads", pads, f"layout {layout} needs one entry per spatial axis ({rank})")
    return tuple(pairs)


@dataclass(frozen=True, init=False)
class _Resize(Params):
    """Parameters of an op whose output has a given spatial `size`."""

    size: Shape
    layout: str

    def __init__(
        self, size: Ints, layout: str = "BCHW", profile: str | Profile = "canonical"
    ) -> None:
        one_of("layout", layout, LAYOUTS)
        self._store(size=per_axis("size", size, layout), layout=layout, profile=as_profile(profile))

    def output_shape(self, shape: Sequence[int]) -> Shape:
        if min(self.size) < 1:  # An invalid call has bypassed __init__.
            raise invalid("size", self.size, "must be at least 1")
        if min(spatial_size(shape, self.layout)) < 1:
            raise invalid("shape", tuple(shape), "each spatial axis needs a cell")
        return with_sizes(shape, spatial_axes(self.layout), self.size)


class Adaptive(_Resize):
    """Parameters of adaptive pooling: `size` windows along (D, H, W). 1 is global pooling."""


class Unpool(_Resize):
    """Parameters of `max_unpool`: the (D, H, W) size of the planes that it writes into."""

    def require_indices(self, x: Array, indices: Array) -> None:
        """Raise unless `indices` has, for each element of x, -1 or a position in a plane."""
        require_shape("indices", indices, x.shape)
        if indices.dtype.kind not in "iu":
            raise invalid("indices.dtype", str(indices.dtype), "must be an integer type")
        cells = math.prod(self.size)
        for index in (int(indices.min(initial=0)), int(indices.max(initial=0))):
            if not -1 <= index < cells:
                raise invalid("indices", index, f"must be -1, or in a plane of {cells} cells")


@dataclass(frozen=True, init=False)
class ChannelPool(Params):
    """Parameters of a window that slides along the channels, in floor mode.

    `pad` defaults to size // 2.
    """

    size: int
    stride: int
    pad: int
    reducer: str
    layout: str

    def __init__(
        self,
        size: int,
        stride: int = 1,
        pad: int | None = None,
        reducer: str = "sum",
        layout: str = "BCHW",
        profile: str | Profile = "canonical",
    ) -> None:
        size = integer("size", size, minimum=1)
        self._store(
            size=size,
            stride=integer("stride", stride, minimum=1),
            pad=size // 2 if pad is None else integer("pad", pad, minimum=0),
            reducer=one_of("reducer", reducer, ("sum", "max")),
            layout=one_of("layout", layout, LAYOUTS),
            profile=as_profile(profile),
        )

    @property
    def channel_axis(self) -> int:
        return self.layout.index("C")

    def geometry(self, shape: Sequence[int]) -> Axis:
        """Return where the windows lie along the channel axis, or raise if none fits."""
        spatial_size(shape, self.layout)  # This raises if the shape does not fit the layout.
        channels = shape[self.channel_axis]
        if channels < 1:
            raise invalid("shape", tuple(shape), "needs a channel")
        if self.size > channels + 2 * self.pad and self.profile.short_input == "formula":
            raise invalid("size", self.size, f"must fit {channels} channels with pad {self.pad}")
        pads = (self.pad, self.pad)
        return slide(channels, self.size, self.stride, dilation=1, pads=pads, profile=self.profile)

    def output_shape(self, shape: Sequence[int]) -> Shape:
        return with_sizes(shape, [self.channel_axis], [self.geometry(shape).outputs])
