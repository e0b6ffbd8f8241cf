"""The work that `poolcert bench` times: layers of well-known networks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ....backends.runtimes.onnx_nodes import CHANNELS_FIRST
from ....reference import Adaptive, Elementwise, Pool, Profile, QuantizedPool, Reduce
from ....reference.arrays import Shape
from ...ops.case import Case
from ...ops.table import OPS

LAYOUTS = ("BCHW", "BHWC")


@dataclass(frozen=True)
class Pooling:
    """A pooling layer, which can be timed in either layout."""

    reducer: str  # "max" or "avg"
    shape: Shape  # with the channels first
    window: tuple[int, int, int] | None = None  # kernel, stride and pad; None is the whole plane
    dtype: str = "float32"

    @property
    def name(self) -> str:
        window = "k{} s{} p{}".format(*self.window).removesuffix(" p0") if self.window else "global"
        return f"{self.reducer} {window}, {_shape_text(self.shape)}"

    @property
    def op(self) -> str:
        if self.dtype == "int8":
            return f"quantized_{self.reducer}_pool"
        return f"{self.reducer}_pool" if self.window else f"adaptive_{self.reducer}_pool"

    def case(self, op: str, layout: str, profile: str | Profile) -> Case:
        """Return this layer as a case of `op`, which is its own op or that op's gradient."""
        channels_first = CHANNELS_FIRST[len(self.shape) - 3]
        layout = channels_first if layout == "BCHW" else layout
        shape = tuple(self.shape[channels_first.index(letter)] for letter in layout)
        params_class = QuantizedPool if self.dtype == "int8" else Pool
        p = (
            params_class(*self.window, layout=layout, profile=profile)
            if self.window
            else Adaptive(1, layout, profile)
        )
        return Case(op, p, (shape,), self.dtype, "uniform")


@dataclass(frozen=True)
class Broadcasting:
    """An elementwise layer whose operands differ in shape. `purpose` is its use in a network."""

    purpose: str
    op: str
    shapes: tuple[Shape, Shape]

    @property
    def name(self) -> str:
        return f"{self.purpose}, {' by '.join(map(_shape_text, self.shapes))}"

    def case(self, op: str, layout: str, profile: str | Profile) -> Case:
        return Case(op, Elementwise(profile), self.shapes, "float32", "uniform")


@dataclass(frozen=True)
class Reducing:
    """A reduction over some axes. `purpose` is its use in a network."""

    purpose: str
    op: str
    shape: Shape
    axes: Shape

    @property
    def name(self) -> str:
        axes = ", ".join(map(str, self.axes))
        return f"{self.purpose}, {self.op.partition('_')[0]} of {_shape_text(self.shape)} on {axes}"

    def case(self, op: str, layout: str, profile: str | Profile) -> Case:
        return Case(op, Reduce(self.axes, profile=profile), (self.shape,), "float32", "uniform")


Layer = Pooling | Broadcasting | Reducing


@dataclass(frozen=True)
class Group:
    """Layers that are reported together, with one mean of their time ratios.

    Each direction and layout is a section of its own, and fills in the `title`.
    """

    title: str
    layers: Sequence[Layer]
    layouts: Sequence[str] = LAYOUTS
    directions: Sequence[str] = ("forward", "backward")


GROUPS = (
    Group(
        "{direction}, {layout}",
        (
            Pooling("max", (8, 64, 112, 112), (3, 2, 1)),
            Pooling("max", (4, 64, 224, 224), (2, 2, 0)),
            Pooling("avg", (8, 256, 35, 35), (3, 1, 1)),
            Pooling("avg", (8, 128, 56, 56), (2, 2, 0)),
            Pooling("max", (4, 512, 20, 20), (13, 1, 6)),
            Pooling("avg", (8, 2048, 7, 7)),
        ),
    ),
    # These have other kernels and strides, so they show better what any layer would get.
    Group(
        "further layers, {direction}, {layout}",
        (
            Pooling("max", (8, 96, 55, 55), (3, 2, 0)),
            Pooling("max", (8, 192, 28, 28), (3, 1, 1)),
            Pooling("max", (8, 256, 20, 20), (5, 1, 2)),
            Pooling("avg", (8, 768, 17, 17), (5, 3, 0)),
            Pooling("avg", (8, 96, 73, 73), (3, 2, 1)),
        ),
        directions=["forward"],
    ),
    Group(
        "1-D and 3-D, {direction}",
        (
            Pooling("max", (8, 128, 4000), (2, 2, 0)),
            Pooling("max", (1, 128, 16, 56, 56), (2, 2, 0)),
        ),
        layouts=["BCHW"],
    ),
    Group(
        "int8, {direction}, {layout}",
        (
            Pooling("max", (8, 64, 111, 111), (3, 2, 0), "int8"),
            Pooling("avg", (8, 128, 56, 56), (2, 2, 0), "int8"),
        ),
        layouts=["BHWC"],
        directions=["forward"],
    ),
    Group(
        "broadcasts, {direction}",
        (
            Broadcasting("bias", "broadcast_add", ((8, 64, 56, 56), (64, 1, 1))),
            Broadcasting("excite", "broadcast_mul", ((8, 240, 28, 28), (8, 240, 1, 1))),
            Broadcasting("mask", "broadcast_add", ((8, 12, 128, 128), (8, 1, 1, 128))),
        ),
        layouts=["BCHW"],
    ),
    Group(
        "reductions, {direction}",
        (
            Reducing("norm", "mean_axes", (8, 256, 768), (2,)),
            Reducing("softmax", "max_axes", (8, 12, 128, 128), (3,)),
            Reducing("tokens", "sum_axes", (32, 128, 384), (1,)),
            Reducing("class", "argmax_axis", (1024, 1000), (1,)),
        ),
        layouts=["BCHW"],
        directions=["forward"],
    ),
)


@dataclass(frozen=True)
class Work:
    """One row of the benchmark: a layer in one layout, forward or backward."""

    section: str
    layer: Layer
    layout: str  # BCHW stands for channels first in any rank
    backward: bool

    @property
    def op(self) -> str:
        return str(OPS[self.layer.op].gradient) if self.backward else self.layer.op

    @property
    def with_forward(self) -> bool:
        """Return whether the forward pass is timed together with this backward pass.

        That makes max pooling comparable: torch finds the maxima going forward, and a backend finds
        them again going back.
        """
        return self.backward and self.layer.op == "max_pool"

    @property
    def name(self) -> str:
        return f"{self.layer.name}, with forward" if self.with_forward else self.layer.name

    def case(self, profile: str | Profile = "canonical") -> Case:
        return self.layer.case(self.op, self.layout, profile)


def all_work(groups: Sequence[Group]) -> Iterator[Work]:
    for group in groups:
        for direction in group.directions:
            for layout in group.layouts:
                section = group.title.format(direction=direction, layout=layout)
                for layer in group.layers:
                    yield Work(section, layer, layout, direction == "backward")


def _shape_text(shape: Shape) -> str:
    return "×".join(map(str, shape))
